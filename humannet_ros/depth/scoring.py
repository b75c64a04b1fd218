"""The detection score, computed from the confidences of both depth networks."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class ScoreCalibration:
    """A piecewise linear map from the geometric mean of the two confidences to a probability.

    The clipping confidence also reflects the uncertainty of the box center, so the mean stays
    below 1 even for fully visible people. The map raises scores above 0.88 and is the identity
    below. Its values are hand-tuned to stay under the precision on simulated scenes, because real
    rooms contain more objects that resemble people.
    `python -m humannet_ros.evaluation.fitting DATA --fit depth_score` measures that precision.

    Attributes:
        raw_scores: Increasing knots, 0 to 1.
        probabilities: The increasing value at each knot.
    """

    raw_scores: tuple[float, ...] = (0.0, 0.88, 0.94, 0.97, 1.0)
    probabilities: tuple[float, ...] = (0.0, 0.88, 0.97, 0.995, 1.0)

    def compute_probabilities(self, raw_scores: np.ndarray) -> np.ndarray:
        """Apply the map to `raw_scores`."""
        return np.interp(raw_scores, self.raw_scores, self.probabilities)

    def compute_raw_scores(self, probabilities: np.ndarray | float) -> np.ndarray:
        """Apply the inverse map to `probabilities`."""
        return np.asarray(np.interp(probabilities, self.probabilities, self.raw_scores))


CALIBRATION = ScoreCalibration()


def compute_scores(box_scores: np.ndarray, reconstruction_scores: np.ndarray) -> list[float]:
    """Return the probability that each detection is a person."""
    return CALIBRATION.compute_probabilities(np.sqrt(box_scores * reconstruction_scores)).tolist()


def compute_min_box_score(min_score: float) -> float:
    """Return the box score below which no detection can reach `min_score`."""
    return float(CALIBRATION.compute_raw_scores(min_score)) ** 2

"""The color detection score: a logistic model of the detector and part model outputs."""

import math
from dataclasses import astuple, dataclass, replace

import numpy as np
from scipy.special import expit, logit

from humannet_ros.color.keypoints.detector_scheduler import DetectorBox
from humannet_ros.color.keypoints.keypoints_2d import Keypoints2D


@dataclass(frozen=True)
class ColorScoreWeights:
    """Log odds per unit of each of `compute_score_features`, with no intercept.

    Treat the values as hand-tuned: `python -m humannet_ros.evaluation.fitting DATA --fit
    color_score` gives different ones, which docs/model-card.md lists.

    Attributes:
        detector_log_odds: Weight of the detector's log odds.
        part_log_odds: Weight of the part model's log odds.
        mean_visibility: Weight of the mean joint visibility, 0 to 1.
        log_size: Weight of log(longer box side / longer image side).
    """

    detector_log_odds: float = 0.55
    part_log_odds: float = 0.12
    mean_visibility: float = 2.0
    log_size: float = 1.1


SCORE_WEIGHTS = ColorScoreWeights()
_WEIGHT_VECTOR = np.array(astuple(SCORE_WEIGHTS))
_MAX_PART_SCORE = 0.9995  # the highest part model score that `can_reach_score` assumes


def compute_score_features(
    detector_score: float,
    part_score: float,
    mean_visibility: float,
    box: np.ndarray,
    image: np.ndarray,
) -> tuple[float, ...]:
    """Return the features of a detection in the order of the `ColorScoreWeights` fields."""
    left, top, right, bottom = box.tolist()
    size = max(right - left, bottom - top) / max(image.shape[:2])
    log_odds = (logit(min(max(score, 1e-5), 1 - 1e-5)) for score in (detector_score, part_score))
    return *log_odds, mean_visibility, math.log(min(max(size, 1e-3), 1))


def rescore_keypoints(
    keypoints: Keypoints2D, detector_score: float, box: np.ndarray, image: np.ndarray
) -> Keypoints2D:
    """Replace the part model's `keypoints.score` by the combined detection score."""
    visibility = keypoints.visibility.mean()
    features = compute_score_features(detector_score, keypoints.score, visibility, box, image)
    return replace(keypoints, score=float(expit(_WEIGHT_VECTOR @ features)))


def can_reach_score(detection: DetectorBox, min_score: float, image: np.ndarray) -> bool:
    """Return whether the best part model output would give `detection` at least `min_score`."""
    features = compute_score_features(detection.score, _MAX_PART_SCORE, 1.0, detection.box, image)
    return bool(expit(_WEIGHT_VECTOR @ features) >= min_score)

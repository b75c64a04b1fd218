"""Calibration of detection scores and of covariances."""

import numpy as np

from humannet_ros.evaluation.metrics import Metrics
from humannet_ros.geometry.boxes import compute_upright_axes

_SCORE_BIN_COUNT = 20
_CONFIDENCE_LEVELS = np.array([0.1, 0.3, 0.5, 0.7, 0.9, 0.95, 0.99])


def compute_chi_squared_quantile(level: np.ndarray | float) -> np.ndarray:
    """Return the squared Mahalanobis radius of the 2D ellipse with probability `level`."""
    return -2 * np.log(1 - level)


_SQUARED_RADII = compute_chi_squared_quantile(_CONFIDENCE_LEVELS)


def compute_squared_mahalanobis(error: np.ndarray, covariance: np.ndarray, up: np.ndarray) -> float:
    """Return that distance for the horizontal part of a (3,) `error` with (3, 3) `covariance`."""
    axes = compute_upright_axes(np.eye(3)[np.abs(up).argmin()], up)[:, :2]
    horizontal_error = error @ axes
    return float(horizontal_error @ np.linalg.solve(axes.T @ covariance @ axes, horizontal_error))


class Reliability:
    """A reliability diagram: the fraction of true positives in each bin of the score."""

    def __init__(self) -> None:
        self._bins = np.zeros((_SCORE_BIN_COUNT, 3))  # count, sum of scores, true positive count
        self._squared_error = 0.0

    def add(self, score: float, *, is_true: bool) -> None:
        """Add one detection; `is_true` says that it is a true positive."""
        self._bins[min(int(score * _SCORE_BIN_COUNT), _SCORE_BIN_COUNT - 1)] += 1, score, is_true
        self._squared_error += (score - is_true) ** 2

    def summarize(self) -> Metrics:
        """Return the nonempty bins, the expected calibration error and the Brier score."""
        counts, score_sums, true_counts = self._bins.T
        total = int(counts.sum())
        absolute_error = np.abs(score_sums - true_counts).sum()
        return {
            "count": total,
            "calibration_error": float(absolute_error / total) if total else None,
            "brier": float(self._squared_error / total) if total else None,
            "bins": [
                {"count": int(count), "score": score_sum / count, "real": true_count / count}
                for count, score_sum, true_count in self._bins.tolist()
                if count
            ],
        }


class Coverage:
    """Counts how often the ground truth is inside a covariance's horizontal confidence ellipses."""

    def __init__(self) -> None:
        self._count, self._inside_counts = 0, np.zeros(len(_CONFIDENCE_LEVELS))

    def add(self, error: np.ndarray, covariance: np.ndarray, up: np.ndarray) -> None:
        """Add a (3,) `error` and the (3, 3) `covariance` that was reported with it."""
        self._inside_counts += compute_squared_mahalanobis(error, covariance, up) <= _SQUARED_RADII
        self._count += 1

    def summarize(self) -> Metrics:
        """Return each ellipse's nominal fraction ("expected") and measured fraction ("held")."""
        measured = (self._inside_counts / self._count).tolist() if self._count else None
        return {"count": self._count, "expected": _CONFIDENCE_LEVELS.tolist(), "held": measured}

"""Maximum likelihood estimators for the fits."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from humannet_ros.errors import InputError

_L2_PENALTY = 1e-4  # on the summed loss; keeps the weights finite if the classes are separable
_MIN_STDDEV = 1e-4  # m


def compute_log_loss(log_odds: np.ndarray, labels: np.ndarray) -> float:
    """Return the mean binary cross-entropy of (N,) `log_odds` against (N,) boolean `labels`."""
    return float(np.mean(np.logaddexp(0, log_odds) - labels * log_odds))


def fit_logistic_regression(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the (K,) weights for (N, K) `features`, which include any constant column.

    Raises:
        InputError: `labels` lacks one of the two classes.
    """
    labels = np.asarray(labels, float)
    if len(np.unique(labels)) < 2:
        raise InputError(
            f"a logistic regression needs both classes, but {labels.sum():.0f} of "
            f"{len(labels)} samples are positive; increase --size"
        )

    def compute_loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_odds = features @ weights
        loss = len(labels) * compute_log_loss(log_odds, labels) + _L2_PENALTY * weights @ weights
        return loss, (expit(log_odds) - labels) @ features + 2 * _L2_PENALTY * weights

    return minimize(compute_loss, np.zeros(features.shape[1]), jac=True).x


def compute_gaussian_loss(stddevs: np.ndarray, squared_errors: np.ndarray) -> float:
    """Return the mean negative log likelihood per axis, less its constant. Both are (N,)."""
    stddevs = np.maximum(stddevs, _MIN_STDDEV)
    return float(np.mean(np.log(stddevs) + squared_errors / (2 * stddevs**2)))


def fit_stddev_model(
    features: np.ndarray, squared_errors: np.ndarray, initial_weights: np.ndarray
) -> np.ndarray:
    """Fit zero-mean Gaussian errors whose standard deviation is `features @ weights`.

    Args:
        features: (N, K).
        squared_errors: (N,) mean squared error per axis.
        initial_weights: (K,) starting point, with positive standard deviations.

    Raises:
        InputError: There are fewer samples than weights.
    """
    if len(squared_errors) < len(initial_weights):
        raise InputError(f"{len(squared_errors)} samples are too few to fit; increase --size")
    return minimize(
        lambda weights: compute_gaussian_loss(features @ weights, squared_errors),
        initial_weights,
        method="Nelder-Mead",
        options={"xatol": 1e-5, "fatol": 1e-8},
    ).x

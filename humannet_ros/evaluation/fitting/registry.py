"""The fits by name."""

from collections.abc import Callable

from humannet_ros.evaluation.fitting.color_range import fit_color_range
from humannet_ros.evaluation.fitting.color_score import fit_color_score
from humannet_ros.evaluation.fitting.depth_score import fit_depth_score
from humannet_ros.evaluation.fitting.fusion import fit_joint_errors
from humannet_ros.evaluation.fitting.results import FitResult, FittingContext
from humannet_ros.evaluation.fitting.tracker import (
    collect_samples,
    fit_covariance,
    fit_measurement_noise,
    fit_reacquisition,
)

FITS: dict[str, Callable[[FittingContext], FitResult]] = {
    "depth_score": fit_depth_score,
    "color_score": fit_color_score,
    "color_range": fit_color_range,
    "measurement_noise": lambda context: fit_measurement_noise(collect_samples(context)),
    "reacquisition": lambda context: fit_reacquisition(collect_samples(context)),
    "covariance": lambda context: fit_covariance(collect_samples(context)),
    "fusion": fit_joint_errors,
}

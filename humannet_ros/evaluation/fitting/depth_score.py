"""Fit of the depth score calibration, on simulated scenes of the training split."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import logit

from humannet_ros.depth.estimator import DepthEstimator
from humannet_ros.depth.scoring import CALIBRATION, ScoreCalibration
from humannet_ros.errors import InputError
from humannet_ros.evaluation.fitting.regression import compute_log_loss
from humannet_ros.evaluation.fitting.results import (
    TRAINING_SEED,
    Comparison,
    FitResult,
    FittingContext,
)
from humannet_ros.evaluation.metrics.bodies import match_people
from humannet_ros.geometry.skeleton import JOINTS
from humannet_ros.pipeline.devices import select_device
from humannet_ros.synthetic.simulator import Simulator

_SCENE_COUNT = 1500
_PROBABILITY_LIMITS = (1e-4, 1 - 1e-4)


def fit_depth_score(context: FittingContext) -> FitResult:
    """Refit the probabilities of `ScoreCalibration` from its first nonzero knot upward."""
    raw_scores, labels = _collect_detections(context)
    refitted = fit_calibration(raw_scores, labels)
    knots = zip(
        CALIBRATION.raw_scores, CALIBRATION.probabilities, refitted.probabilities, strict=True
    )
    losses = (_compute_loss(each, raw_scores, labels) for each in (CALIBRATION, refitted))
    return FitResult(
        sample_count=len(labels),
        coefficients={f"probability_at_{x}": Comparison(a, b) for x, a, b in knots if x > 0},
        metrics={"log_loss": Comparison(*losses)},
    )


def fit_calibration(raw_scores: np.ndarray, labels: np.ndarray) -> ScoreCalibration:
    """Return the maximum likelihood probabilities at the shipped knots; 0 still maps to 0."""
    if not len(labels):
        raise InputError("there are no detections to fit the depth score to; increase --size")

    def create_calibration(values: np.ndarray) -> ScoreCalibration:
        return replace(CALIBRATION, probabilities=(0.0, *values.tolist()))

    initial = np.clip(CALIBRATION.probabilities[1:], *_PROBABILITY_LIMITS)
    result = minimize(
        lambda values: len(labels) * _compute_loss(create_calibration(values), raw_scores, labels),
        initial,
        bounds=[_PROBABILITY_LIMITS] * len(initial),
    )
    return create_calibration(result.x)


def _compute_loss(
    calibration: ScoreCalibration, raw_scores: np.ndarray, labels: np.ndarray
) -> float:
    probabilities = calibration.compute_probabilities(raw_scores).clip(*_PROBABILITY_LIMITS)
    return compute_log_loss(logit(probabilities), labels)


def _collect_detections(context: FittingContext) -> tuple[np.ndarray, np.ndarray]:
    """Return the raw score of each detection from the first nonzero knot, and if it is true."""
    simulator = Simulator.load(context.data_directory, split="training")
    estimator = DepthEstimator.from_loader(select_device(context.config)[0])
    scores: list[float] = []
    labels: list[bool] = []
    indices = range(context.scale_count(_SCENE_COUNT))
    for index in context.progress(indices, description="depth score"):
        scene = simulator.sample_scene((TRAINING_SEED, index))
        people = estimator.estimate(
            *scene.camera.undistort(scene.depth),
            min_score=CALIBRATION.probabilities[1],
            max_people=context.config.max_people,
        ).people
        joints = np.reshape([person.joints for person in scene.people], (-1, len(JOINTS), 3))
        matching = match_people(people, joints, np.array([p.visible for p in scene.people]))
        scores += [person.score for person in people]
        labels += [rank not in matching.false_positives for rank in range(len(people))]
    return CALIBRATION.compute_raw_scores(np.array(scores)), np.array(labels)

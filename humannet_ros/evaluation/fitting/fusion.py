"""Fit of the depth estimator's limb joint errors, by which fusion weights depth against color."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from humannet_ros.evaluation.fitting.regression import compute_gaussian_loss, fit_stddev_model
from humannet_ros.evaluation.fitting.results import (
    TRAINING_SEED,
    Comparison,
    FitResult,
    FittingContext,
)
from humannet_ros.evaluation.metrics.bodies import GroundTruthPerson, match_people
from humannet_ros.fusion.person_fusion import FUSION_PARAMETERS
from humannet_ros.geometry.skeleton import JOINTS
from humannet_ros.pipeline.pipeline import Pipeline
from humannet_ros.structures.person import Person
from humannet_ros.synthetic.simulator import Simulator

_SCENE_COUNT = 500
_CORRECTED_JOINTS = [
    index for index, name in enumerate(JOINTS) if name.endswith(("elbow", "wrist", "knee", "ankle"))
]


def sample_joint_errors(
    detections: Sequence[Person], people: Sequence[GroundTruthPerson]
) -> list[tuple[float, float]]:
    """Return the visibility and squared error of each matched person's corrected joints.

    The error is per axis, in m^2, and perpendicular to the camera ray, which is what color sees.
    """
    joints = np.reshape([person.joints for person in people], (-1, len(JOINTS), 3))
    matching = match_people(detections, joints, np.array([person.visible for person in people]))
    samples: list[tuple[float, float]] = []
    for row, column in matching.pairs.items():
        expected, detection = joints[row, _CORRECTED_JOINTS], detections[column]
        rays = expected / np.linalg.norm(expected, axis=1, keepdims=True)
        squared_errors = np.square(np.cross(detection.joints[_CORRECTED_JOINTS], rays)).sum(axis=1)
        samples += zip(detection.visibility[_CORRECTED_JOINTS], squared_errors / 2, strict=True)
    return samples


def fit_joint_errors(context: FittingContext) -> FitResult:
    """Fit `FusionParameters`' two joint errors on simulated scenes of the training split."""
    simulator = Simulator.load(context.data_directory, split="training")
    pipeline = Pipeline(replace(context.config, mode="depth"))
    samples = []
    for index in context.progress(range(context.scale_count(_SCENE_COUNT)), description="scenes"):
        scene = simulator.sample_scene((TRAINING_SEED, index))
        detections = pipeline.perceive(scene.depth, scene.camera).people
        samples += sample_joint_errors(detections, scene.people)
    visibility, errors = np.reshape(samples, (-1, 2)).T
    names = ("visible_joint_error", "occluded_joint_error")
    features = np.column_stack([visibility, 1 - visibility])
    shipped = np.array([getattr(FUSION_PARAMETERS, name) for name in names])
    refitted = fit_stddev_model(features, errors, shipped)
    losses = (compute_gaussian_loss(features @ weights, errors) for weights in (shipped, refitted))
    coefficients = dict(zip(names, map(Comparison, shipped, refitted), strict=True))
    return FitResult(len(errors), coefficients, {"gaussian_loss": Comparison(*losses)})

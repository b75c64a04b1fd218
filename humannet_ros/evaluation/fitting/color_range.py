"""Fit of the range stddev of color detections, on simulated adults of the training split."""

import numpy as np

from humannet_ros.color.lifting.lifter import Lifter
from humannet_ros.color.scale_estimate import estimate_scale
from humannet_ros.errors import InputError
from humannet_ros.evaluation.fitting.results import (
    TRAINING_SEED,
    Comparison,
    FitResult,
    FittingContext,
)
from humannet_ros.evaluation.protocols.lifting import (
    CAMERA,
    KEYPOINT_NOISE,
    RANGE_LIMITS,
    project_with_noise,
)
from humannet_ros.geometry.floor import Floor
from humannet_ros.geometry.mounting import LEVEL_UP
from humannet_ros.inference.weights import resolve_weights_directory
from humannet_ros.pipeline.devices import select_device
from humannet_ros.synthetic.bodies.actor import create_actor
from humannet_ros.synthetic.bodies.skeleton_sampler import SkeletonSampler, make_camera_rotations

_PERSON_COUNT = 1000
_MIN_ADULT_AGE = 18  # years
_CAMERA_HEIGHTS = (0.15, 2.5)  # meters
_FLOOR_TILT_STDDEV, _FLOOR_HEIGHT_STDDEV = 0.01, 0.015  # radians and meters of simulated error


def fit_color_range(context: FittingContext) -> FitResult:
    """Fit one factor on `ScaleEstimate.range_stddev` per source; the shipped factors are 1."""
    z_scores = _collect_z_scores(context)
    coefficients, metrics = {}, {}
    for source, values in z_scores.items():
        if not values:
            raise InputError(f"no simulated range came from {source!r}; increase --size")
        factor = float(np.sqrt(np.mean(np.square(values))))  # maximum likelihood for a Gaussian
        coefficients[f"{source}_stddev_factor"] = Comparison(1.0, factor)
        coverage = (float(np.mean(np.abs(values) < 2 * each)) for each in (1.0, factor))
        metrics[f"{source}_within_2_stddevs"] = Comparison(*coverage)
    return FitResult(sum(map(len, z_scores.values())), coefficients, metrics)


def _collect_z_scores(context: FittingContext) -> dict[str, list[float]]:
    """Return the range errors in units of `range_stddev`, by `ScaleEstimate.source`."""
    config, rng = context.config, np.random.default_rng(TRAINING_SEED)
    joints, statures, camera_heights = _simulate_adults(context, rng)
    weights_directory = resolve_weights_directory(config.weights)
    lifter = Lifter(select_device(config)[0], config.enabled_stages, weights_directory)
    z_scores: dict[str, list[float]] = {"height": [], "floor": []}
    for index, keypoints in enumerate(project_with_noise(joints, statures, KEYPOINT_NOISE)):
        tilt = rng.normal(0, _FLOOR_TILT_STDDEV)
        up = np.cos(tilt) * LEVEL_UP + (0, 0, np.sin(tilt))
        floor = Floor(up, camera_heights[index] + rng.normal(0, _FLOOR_HEIGHT_STDDEV))
        (pose,) = lifter.lift_poses([keypoints], CAMERA, perspective=True, up=up, previous=[None])
        scale = estimate_scale(pose, keypoints, floor if index % 2 else None, config.person_height)
        error = scale.stature * pose.joints[0, 2] / joints[index, 0, 2] - 1
        z_scores[scale.source].append(error / scale.range_stddev)
    return z_scores


def _simulate_adults(context: FittingContext, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Return (N, 15, 3) joints seen by level cameras, (N,) statures and (N,) camera heights."""
    sampler = SkeletonSampler.load(context.data_directory, "training")
    bank, count = sampler.bank, context.scale_count(_PERSON_COUNT)
    joints: list[np.ndarray] = []
    statures = []
    while len(joints) < count:
        body = bank.sample_body(rng)
        if bank.get_traits(body.shape).age >= _MIN_ADULT_AGE:
            pose = rng.choice(sampler.recorded).astype(float)
            joints.append(create_actor(bank, body, pose).joints)
            statures.append(np.ptp(body.vertices[:, 2]))
    world, camera_heights = np.array(joints), rng.uniform(*_CAMERA_HEIGHTS, count)
    world[..., 2] -= camera_heights[:, None]
    azimuths, zeros = rng.uniform(0, 2 * np.pi, count), np.zeros(count)
    optical = world @ make_camera_rotations(azimuths, zeros, zeros).swapaxes(1, 2)
    optical[..., 2] += rng.uniform(*RANGE_LIMITS, (count, 1))
    return optical, np.array(statures), camera_heights

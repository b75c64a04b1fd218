"""The `placing` protocol: range error from color, and skinning error, on simulated people."""

import time
from pathlib import Path

import numpy as np

from humannet_ros.color.lifting.lifter import Lifter
from humannet_ros.color.scale_estimate import estimate_scale
from humannet_ros.color.skinner import Skinner
from humannet_ros.config import Config
from humannet_ros.evaluation.protocols.lifting import (
    CAMERA,
    KEYPOINT_NOISE,
    RANGE_LIMITS,
    project_with_noise,
)
from humannet_ros.geometry.floor import Floor
from humannet_ros.geometry.skeleton import JOINTS
from humannet_ros.inference.weights import resolve_weights_directory
from humannet_ros.pipeline.devices import select_device
from humannet_ros.synthetic.bodies.actor import Actor, create_actor
from humannet_ros.synthetic.bodies.skeleton_sampler import (
    SkeletonSampler,
    make_axis_rotations,
    make_camera_rotations,
)

_CAMERA_HEIGHTS = (0.15, 0.5, 1.2, 2.5)  # meters
_UNKNOWN_FLOOR_CAMERA_HEIGHT = 1.2  # meters
_FLOOR_TILT_STDDEV, _FLOOR_HEIGHT_STDDEV = 0.01, 0.015  # radians and meters of error in the floor


def evaluate_range_error(
    data_directory: Path, config: Config, *, count: int
) -> dict[str, dict[str, float]]:
    """Score `count` people of all ages in recorded poses on the floor, with a fixed seed."""
    sampler, load = SkeletonSampler.load(data_directory, "validation"), select_device(config)[0]
    rng, bank = np.random.default_rng(0), sampler.bank
    bodies = [bank.sample_body(rng) for _ in range(count)]
    poses = rng.choice(sampler.recorded, count).astype(np.float64)
    actors = [create_actor(bank, body, pose) for body, pose in zip(bodies, poses, strict=True)]
    statures = np.array([np.ptp(body.vertices[:, 2]) for body in bodies])
    lifter = Lifter(load, config.enabled_stages, resolve_weights_directory(config.weights))
    heights = {"no floor": None, **{f"lens at {height} m": height for height in _CAMERA_HEIGHTS}}
    scores = {
        name: _score_ranges(lifter, config, actors, statures, height)
        for name, height in heights.items()
    }
    return {**scores, "skinning": _score_skinning(Skinner(load), sampler, actors)}


def _score_ranges(
    lifter: Lifter,
    config: Config,
    actors: list[Actor],
    statures: np.ndarray,
    camera_height: float | None,
) -> dict[str, float]:
    """Estimate ranges from a level camera at `camera_height`; None means an unknown floor."""
    rng, count = np.random.default_rng(0), len(actors)
    camera_origin = (0, 0, camera_height or _UNKNOWN_FLOOR_CAMERA_HEIGHT)
    azimuths = rng.uniform(0, 2 * np.pi, count)
    rotations = make_camera_rotations(azimuths, np.zeros(count), np.zeros(count))
    joints = (np.array([a.joints for a in actors]) - camera_origin) @ rotations.swapaxes(1, 2)
    joints[..., 2] += rng.uniform(*RANGE_LIMITS, (count, 1))
    ups = -make_axis_rotations(0, rng.normal(0, _FLOOR_TILT_STDDEV, count))[:, 1]
    inputs, rows = project_with_noise(joints, statures, KEYPOINT_NOISE), []
    for keypoints, up, pelvis in zip(inputs, ups, joints[:, 0], strict=True):
        (pose,) = lifter.lift_poses([keypoints], CAMERA, perspective=True, up=up, previous=[None])
        floor = None
        if camera_height:
            floor = Floor(up, camera_height + rng.normal(0, _FLOOR_HEIGHT_STDDEV))
        scale = estimate_scale(pose, keypoints, floor, config.person_height)
        true_over_estimated = pelvis[2] / (scale.stature * pose.joints[0, 2])
        error = abs(1 / true_over_estimated - 1)
        rows.append(
            (
                error,
                scale.source == "floor",
                error < 2 * scale.range_stddev,
                true_over_estimated > scale.near_scale,
                scale.near_scale,
            )
        )
    keys = ("range_error", "by_floor", "within_2_deviations", "beyond_near_bound", "near_scale")
    return dict(zip(keys, np.mean(rows, axis=0).tolist(), strict=True))


def _score_skinning(
    skinner: Skinner, sampler: SkeletonSampler, actors: list[Actor]
) -> dict[str, float]:
    """Skin the ground truth joints, and compare with corresponding points of the clothed body."""
    distances, cosines, durations = [], [], []
    for actor in actors:
        start_time = time.process_time()
        (rotations,), (body,) = skinner.skin_skeletons(actor.joints[None])
        durations.append(time.process_time() - start_time)
        expected = sampler.bank.surface @ actor.body.vertices
        distances.append(np.linalg.norm(body.T - expected, axis=1).mean())
        cosines.append(((rotations * actor.pose[: len(JOINTS)]).sum(axis=(1, 2)) - 1) / 2)
    return {
        "body_mm": 1000 * float(np.mean(distances)),
        "turn_degrees": float(np.degrees(np.arccos(np.clip(cosines, -1, 1))).mean()),
        "cpu_ms": 1000 * float(np.median(durations)),
    }

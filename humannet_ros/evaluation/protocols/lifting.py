"""The `lifting` protocol: 3D joint error from noisy 2D joints, on the validation split."""

import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from humannet_ros.color.keypoints.keypoints_2d import Keypoints2D
from humannet_ros.color.lifting.lifter import LiftedPose, Lifter
from humannet_ros.config import Config
from humannet_ros.evaluation.defaults import SYNTHETIC_SCENE_COUNT
from humannet_ros.geometry.camera import Camera
from humannet_ros.inference.registry import NetworkLoader
from humannet_ros.inference.weights import resolve_weights_directory
from humannet_ros.pipeline.devices import select_device
from humannet_ros.synthetic.bodies.skeleton_sampler import (
    SkeletonSampler,
    find_self_occluded_joints,
    make_camera_rotations,
)

KEYPOINT_NOISE = 0.02
"""Standard deviation along each image axis, as a fraction of the projected stature."""
CAMERA = Camera(1280, 960, 800.0, 800.0, 639.5, 479.5)
RANGE_LIMITS = (2.0, 8.0)  # meters
_ELEVATION_LIMITS, _MAX_ROLL = np.radians((-15, 45)), np.radians(10)
_MAX_OFF_AXIS_TANGENT = 0.25
_CLIP_FRAME_COUNT = 24
_OCCLUDED_VISIBILITY = 0.25  # a value near 0 would mean that the joint's position is unknown
_SOLVER_STAGES = "+refinement,+sparsity,+limb_lengths,+proportions,+occlusion_order"
_CONSTRAINTS = ("sparsity", "limb_lengths", "proportions", "occlusion_order")


@dataclass(frozen=True)
class Ablation:
    """One configuration of the lifter and of its input.

    Attributes:
        stages: Appended to `Config.stages`.
        perspective: Use full instead of weak perspective.
        known_up: Give the lifter the up vector.
        occlusion_flags: Mark the self-occluded joints.
        noise: As `KEYPOINT_NOISE`.
        video: Use clips of consecutive frames.
        warm_start: Initialize each frame of a clip from the previous one.
    """

    stages: str = ""
    perspective: bool = True
    known_up: bool = False
    occlusion_flags: bool = False
    noise: float = KEYPOINT_NOISE
    video: bool = False
    warm_start: bool = False


def _build_ablations() -> dict[str, Ablation]:
    ablations = {
        "refined": Ablation(_SOLVER_STAGES),
        "weak perspective": Ablation(perspective=False),
        "up known": Ablation(known_up=True),
        "occlusion flags": Ablation(occlusion_flags=True),
        "0.5% noise": Ablation(noise=0.005),
        "0.5% noise, refined": Ablation(_SOLVER_STAGES, noise=0.005),
        "video, each frame alone": Ablation(video=True),
        "video, warm start": Ablation(video=True, warm_start=True),
    }

    def configure_solver(initializers: str) -> Ablation:
        return Ablation(f"{_SOLVER_STAGES},{initializers}", occlusion_flags=True)

    for initializer, other in (("learned", "viewpoint"), ("viewpoint", "learned")):
        base = configure_solver(f"+{initializer}_start,-{other}_start")
        ablations[f"{initializer} start, all constraints"] = base
        for disabled in (*_CONSTRAINTS, "limb_lengths,-proportions", "refinement"):
            name = f"{initializer} start, no {disabled.replace(',-', ' or ')}"
            ablations[name] = replace(base, stages=f"{base.stages},-{disabled}")
        ablations[f"{initializer} start, weak perspective"] = replace(base, perspective=False)
    ablations["both starts"] = configure_solver("+learned_start,+viewpoint_start")
    ablations["random start"] = configure_solver("-learned_start,-viewpoint_start")
    return ablations


ABLATIONS = _build_ablations()
"""Layered Pose, Table 3, and further rows. The names are report keys."""


def sample_people(
    sampler: SkeletonSampler, count: int, clip_length: int = 1
) -> tuple[np.ndarray, ...]:
    """Sample recorded poses with a fixed seed. Each clip has one body and one viewpoint.

    Returns:
        (N, 15, 3) joints in meters in the optical frame, (N,) statures and (N, 3) up vectors.
    """
    rng, clip_count = np.random.default_rng(0), -(-count // clip_length)

    def sample_uniform(low: float, high: float) -> np.ndarray:
        return rng.uniform(low, high, clip_count).repeat(clip_length)

    starts = rng.integers(len(sampler.recorded) - clip_length + 1, size=clip_count)
    poses = sampler.recorded[(starts[:, None] + np.arange(clip_length)).ravel()]
    body_indices = rng.integers(len(sampler.bank.shapes), size=clip_count).repeat(clip_length)
    skeletons = sampler.pose_skeletons(poses, body_indices)
    rotations = make_camera_rotations(
        sample_uniform(0, 2 * np.pi),
        sample_uniform(*_ELEVATION_LIMITS),
        sample_uniform(-_MAX_ROLL, _MAX_ROLL),
    )
    tangents = [sample_uniform(-_MAX_OFF_AXIS_TANGENT, _MAX_OFF_AXIS_TANGENT) for _ in "xy"]
    positions = (np.array([*tangents, np.ones(len(poses))]) * sample_uniform(*RANGE_LIMITS)).T
    joints = skeletons.joints @ rotations.swapaxes(1, 2) + positions[:, None]
    return joints, skeletons.statures, rotations[:, :, 2]


def project_with_noise(
    joints: np.ndarray, statures: np.ndarray, noise: float, *, flags: bool = False
) -> list[Keypoints2D]:
    """Project (N, 15, 3) `joints` with `CAMERA`, and add Gaussian noise of `noise` statures.

    With `flags`, self-occluded joints get a low visibility.
    """
    stddevs = np.ones(joints.shape[:2]) * (noise * CAMERA.fy * statures / joints[:, 0, 2])[:, None]
    unit_noise = np.random.default_rng(1).standard_normal((*stddevs.shape, 2))
    pixels = CAMERA.project(joints) + stddevs[..., None] * unit_noise
    occluded = flags & find_self_occluded_joints(joints / statures[:, None, None])
    visibility = np.where(occluded, _OCCLUDED_VISIBILITY, 1.0)
    return [Keypoints2D(*fields, 1.0) for fields in zip(pixels, stddevs, visibility, strict=True)]


def compute_aligned_errors(
    predicted: np.ndarray, expected: np.ndarray, *, scale: bool
) -> np.ndarray:
    """Return (N, 15) joint errors after Procrustes alignment: rigid, or with `scale` similarity."""
    predicted, expected = (
        joints - joints.mean(axis=1, keepdims=True) for joints in (predicted, expected)
    )
    left, _, right = np.linalg.svd(predicted.swapaxes(1, 2) @ expected)
    left[:, :, 2] *= np.linalg.det(left @ right)[:, None]  # excludes reflections
    aligned = predicted @ left @ right
    if scale:
        factors = (aligned * expected).sum(axis=(1, 2)) / np.square(aligned).sum(axis=(1, 2))
        aligned *= factors[:, None, None]
    return np.linalg.norm(aligned - expected, axis=2)


def run_ablation(
    sampler: SkeletonSampler, load: NetworkLoader, config: Config, ablation: Ablation, count: int
) -> dict[str, float]:
    """Lift `count` people, one at a time.

    Returns:
        Mean joint errors in millimeters: `rigid_mm` after rigid alignment, at the true stature;
        `prior_rigid_mm` the same at `person_height`; `similarity_mm` with the scale fitted too;
        `unturned_mm` after translation only. Also the mean relative `range_error` at the true
        stature, and the median `cpu_ms` per person.
    """
    clip_length = _CLIP_FRAME_COUNT if ablation.video else 1
    expected, statures, ups = sample_people(sampler, count, clip_length)
    inputs = project_with_noise(expected, statures, ablation.noise, flags=ablation.occlusion_flags)
    stages = replace(config, stages=f"{config.stages},{ablation.stages}").enabled_stages
    lifter = Lifter(load, stages, resolve_weights_directory(config.weights))
    poses: list[LiftedPose] = []
    durations = []
    for index, keypoints in enumerate(inputs):
        up = ups[index] if ablation.known_up else None
        previous = poses[-1] if ablation.warm_start and index % clip_length else None
        start_time = time.process_time()
        poses += lifter.lift_poses(
            [keypoints], CAMERA, perspective=ablation.perspective, up=up, previous=[previous]
        )
        durations.append(time.process_time() - start_time)
    unit_joints = np.array([pose.joints for pose in poses])
    predicted = unit_joints * statures[:, None, None]
    at_prior_stature = unit_joints * config.person_height
    offsets = predicted - expected
    errors = {
        "rigid_mm": compute_aligned_errors(predicted, expected, scale=False),
        "prior_rigid_mm": compute_aligned_errors(at_prior_stature, expected, scale=False),
        "similarity_mm": compute_aligned_errors(predicted, expected, scale=True),
        "unturned_mm": np.linalg.norm(offsets - offsets.mean(axis=1, keepdims=True), axis=2),
    }
    return {
        **{name: 1000 * float(meters.mean()) for name, meters in errors.items()},
        "range_error": float(np.abs(offsets[:, 0, 2] / expected[:, 0, 2]).mean()),
        "cpu_ms": 1000 * float(np.median(durations)),
    }


def evaluate_lifting(
    data_directory: Path,
    config: Config,
    *,
    count: int = SYNTHETIC_SCENE_COUNT,
    ablations: bool = False,
) -> dict[str, dict[str, float]]:
    """Return `run_ablation` for "default", which is the protocol, and optionally `ABLATIONS`."""
    sampler, load = SkeletonSampler.load(data_directory, "validation"), select_device(config)[0]
    selected = {"default": Ablation(), **(ABLATIONS if ablations else {})}
    return {name: run_ablation(sampler, load, config, a, count) for name, a in selected.items()}

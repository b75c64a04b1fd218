"""Lifting of 2D keypoints to a 3D skeleton, after Eqs. 5 to 9 of Layered Pose."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from humannet_ros.color.keypoints.keypoints_2d import Keypoints2D
from humannet_ros.color.lifting.normalized_keypoints import NormalizedKeypoints, normalize_keypoints
from humannet_ros.color.lifting.parameters import LIFTING
from humannet_ros.color.lifting.pose_basis import MIN_JOINT_DEPTH, PoseBasis, clamp_bones
from humannet_ros.color.paper.pose_templates import (
    PoseTemplates,
    align_poses,
    compute_reprojection_error,
)
from humannet_ros.color.paper.solver import SOLVER_STAGES, PoseSolver
from humannet_ros.errors import WeightsError
from humannet_ros.geometry.camera import Camera
from humannet_ros.geometry.skeleton import JOINTS
from humannet_ros.inference.registry import NetworkLoader
from humannet_ros.inference.weights import find_weights, read_weights
from humannet_ros.jit import (
    BoolArray,
    Float32Array2D,
    Float32Array3D,
    Float64Array1D,
    Float64Array2D,
    Float64Array3D,
    kernel,
)
from humannet_ros.models.shapes import BASIS_SHAPES

_INITIALIZER_STAGES = frozenset({"viewpoint_start", "learned_start"})
_MAX_RAY_TANGENT, _STDDEV_LIMITS = 20.0, (1e-6, 100.0)  # normalized image coordinates
_STDDEV_PER_MEAN_ERROR = 1.25  # sqrt(pi / 2), for a normal distribution
_JOINT_COUNT = len(JOINTS)
_ZERO_POSE = np.zeros((_JOINT_COUNT, 3))
_PRIOR_STDDEV_RATIOS = np.array(LIFTING.prior_stddev_ratios)


@dataclass(frozen=True, eq=False)
class LiftedPose:
    """A person of stature 1. Scaling about the camera origin by the stature gives meters.

    Attributes:
        joints: (15, 3) in the optical frame.
        range_stddev: Relative standard deviation of the range, given the true stature.
        coefficients: Of the basis poses, for a warm start; None if the solver did not run.
    """

    joints: np.ndarray
    range_stddev: float = LIFTING.default_range_stddev
    coefficients: np.ndarray | None = None


class Lifter:
    """Lifts a batch of 2D poses.

    Attributes:
        stages: The entries of `config.STAGES` that run. Constraints run only with `refinement`.
    """

    def __init__(
        self, load: NetworkLoader, stages: frozenset[str], weights_directory: Path
    ) -> None:
        refines = "refinement" in stages
        self.stages = stages & (
            _INITIALIZER_STAGES | SOLVER_STAGES if refines else _INITIALIZER_STAGES
        )
        self._network = load("lifting", threads=1) if "learned_start" in stages else None
        basis = _read_basis(weights_directory)
        self._templates = PoseTemplates(basis)
        self._solver = PoseSolver(basis, stages) if refines else None
        relaxed = refines and "limb_lengths" not in stages
        self._length_limits = basis.lengths * (LIFTING.relaxed_length_factors if relaxed else 1)

    def lift_poses(
        self,
        keypoints: Sequence[Keypoints2D],
        camera: Camera,
        *,
        perspective: bool,
        up: np.ndarray | None,
        previous: Sequence[LiftedPose | None],
    ) -> list[LiftedPose]:
        """Return each pose: finite, in front of the camera, and with plausible bone lengths.

        Args:
            keypoints: One entry per person, in the pixels of `camera`.
            camera: Pinhole intrinsics.
            perspective: False selects weak perspective, for uncalibrated intrinsics.
            up: (3,) up vector in the optical frame, if known.
            previous: Each person's pose in the previous frame, or None.
        """
        if not keypoints:
            return []
        normalized, visibility = _normalize_inputs(keypoints, camera, perspective, up)
        joints, precisions, range_stddevs = self._initialize_poses(normalized, previous)
        coefficients: Sequence[None] | np.ndarray = [None] * len(keypoints)
        if self._solver is not None:
            coefficients = self._solver.refine_poses(
                joints,
                precisions,
                normalized,
                visibility,
                [pose.coefficients if pose else None for pose in previous],
                perspective=perspective,
            )
        clamp_bones(joints, self._length_limits)
        joints = joints @ normalized.axes
        joints[..., 2] += np.maximum(MIN_JOINT_DEPTH - joints[..., 2].min(axis=1, keepdims=True), 0)
        return list(map(LiftedPose, joints, range_stddevs.tolist(), coefficients))

    def _initialize_poses(
        self, normalized: NormalizedKeypoints, previous: Sequence[LiftedPose | None]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return (N, 15, 3) virtual-frame joints, their (N, 45) precisions, and range stddevs."""
        has_previous = np.array([pose is not None for pose in previous])
        previous_joints = np.array([pose.joints if pose else _ZERO_POSE for pose in previous])
        previous_joints = previous_joints @ normalized.axes.swapaxes(1, 2)
        if self._network is None:
            joints = self._initialize_from_templates(normalized, previous_joints, has_previous)
            range_stddevs = np.full(len(joints), LIFTING.default_range_stddev)
            return joints, np.zeros((len(joints), 3 * _JOINT_COUNT)), range_stddevs

        predicted, errors, extents = self._network(normalized.features)
        joints, precisions = _smooth_predictions(
            predicted,
            errors,
            extents,
            previous_joints,
            has_previous,
            normalized.weights,
            normalized.sizes,
            LIFTING.max_smoothing,
            _PRIOR_STDDEV_RATIOS,
        )
        if "viewpoint_start" in self.stages:
            templates = self._templates.find_nearest(normalized)
            template_errors = compute_reprojection_error(templates, normalized)
            learned_errors = compute_reprojection_error(joints, normalized)
            is_better = LIFTING.max_error_ratio * template_errors < learned_errors
            joints[is_better], precisions[is_better] = templates[is_better], 0
        return joints, precisions, _STDDEV_PER_MEAN_ERROR * extents[:, 1]

    def _initialize_from_templates(
        self, normalized: NormalizedKeypoints, previous_joints: np.ndarray, has_previous: np.ndarray
    ) -> np.ndarray:
        """Return the nearest or a random template, or the previous pose where it still fits."""
        if "viewpoint_start" in self.stages:
            joints = self._templates.find_nearest(normalized)
        else:
            joints = self._templates.sample_random(normalized)
        if has_previous.any():
            aligned = align_poses(previous_joints, normalized, roll=False)
            max_errors = LIFTING.max_error_ratio * compute_reprojection_error(joints, normalized)
            fits = has_previous & (compute_reprojection_error(aligned, normalized) < max_errors)
            joints[fits] = aligned[fits]
        return joints


def _read_basis(weights_directory: Path) -> PoseBasis:
    path = find_weights(weights_directory, "lifting")
    arrays = read_weights(path, "lifting")
    for name, shape in BASIS_SHAPES.items():
        if np.shape(arrays.get(f"basis.{name}", ())) != shape:
            raise WeightsError(
                f"{path} does not fit the lifting network: basis.{name} must have shape {shape}"
            )
    return PoseBasis(*(arrays[f"basis.{name}"].astype(np.float64) for name in PoseBasis._fields))


def _normalize_inputs(
    keypoints: Sequence[Keypoints2D], camera: Camera, perspective: bool, up: np.ndarray | None
) -> tuple[NormalizedKeypoints, np.ndarray]:
    """Return the normalized keypoints and their visibility. Non-finite joints count as unknown."""
    pixels = np.array([each.pixels for each in keypoints], np.float64)
    stddevs = np.array([each.stddevs for each in keypoints], np.float64)
    visibility = np.array([each.visibility for each in keypoints], np.float64)
    rays = np.ascontiguousarray(camera.backproject(pixels[..., 0], pixels[..., 1])[..., :2])
    stddevs /= (camera.fx + camera.fy) / 2
    is_unknown = ~np.isfinite(rays.sum(axis=2) + stddevs + visibility)
    if is_unknown.any():
        rays[is_unknown], stddevs[is_unknown], visibility[is_unknown] = 0, np.inf, 0
    ups = np.zeros((len(keypoints), 3))
    ups[:] = 0 if up is None else up
    rays, stddevs = rays.clip(-_MAX_RAY_TANGENT, _MAX_RAY_TANGENT), stddevs.clip(*_STDDEV_LIMITS)
    perspective_flags = np.full(len(keypoints), 1.0 * perspective)
    return normalize_keypoints(rays, stddevs, visibility, perspective_flags, ups), visibility


@kernel
def _smooth_predictions(
    predicted: Float32Array3D,
    errors: Float32Array3D,
    extents: Float32Array2D,
    previous: Float64Array3D,
    has_previous: BoolArray,
    weights: Float64Array2D,
    sizes: Float64Array1D,
    max_smoothing: float,
    prior_stddev_ratios: Float64Array1D,
) -> tuple[np.ndarray, np.ndarray]:
    """Smooth `predicted` toward `previous` and add its range; return joints and precisions."""
    joints, precisions = np.empty(predicted.shape), np.empty((len(sizes), 3 * _JOINT_COUNT))
    for n, axis in np.ndindex(len(sizes), 3):
        translation = 0.0
        for j in range(_JOINT_COUNT):
            translation += weights[n, j] * (previous[n, j, axis] - predicted[n, j, axis])
        for j in range(_JOINT_COUNT):
            # A change within the predicted error is probably noise; a larger one is motion.
            change = previous[n, j, axis] - predicted[n, j, axis] - translation
            error = errors[n, j, axis // 2]
            smoothing = has_previous[n] * max_smoothing * change / (1 + (change / error) ** 2 / 8)
            distance = extents[n, 0] / sizes[n] if axis == 2 else 0.0
            joints[n, j, axis] = predicted[n, j, axis] + smoothing + distance
            precisions[n, 3 * j + axis] = 1 / (prior_stddev_ratios[axis] * error) ** 2
    return joints, precisions

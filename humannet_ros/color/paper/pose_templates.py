"""Layered Pose's initializer: basis poses from several viewpoints, aligned to the keypoints."""

from functools import cached_property
from itertools import product

import numpy as np
from scipy.spatial.transform import Rotation

from humannet_ros.color.lifting.normalized_keypoints import NormalizedKeypoints
from humannet_ros.color.lifting.pose_basis import MIN_JOINT_DEPTH, PoseBasis
from humannet_ros.models.shapes import BASIS_POSE_COUNT

_AZIMUTHS, _ELEVATIONS = range(0, 360, 30), (-20, 10, 45)  # degrees
_ROLL_PENALTY = 0.5  # the cost is multiplied by 1 + this * (1 - cos(roll))


def _convert_to_complex(points: np.ndarray) -> np.ndarray:
    return points[..., 0] + 1j * points[..., 1]


def _subtract_mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return values - (weights * values).sum(axis=1, keepdims=True)


def align_poses(joints: np.ndarray, keypoints: NormalizedKeypoints, *, roll: bool) -> np.ndarray:
    """Translate (N, 15, 3) `joints` to match `keypoints` in position and size, and also `roll`."""
    weights, target = keypoints.weights, _convert_to_complex(keypoints.points)
    planar = _subtract_mean(_convert_to_complex(joints), weights)
    if roll:
        correlation = (weights * planar.conj() * target).sum(axis=1, keepdims=True)
        planar *= np.exp(1j * np.angle(correlation))
    extent = np.sqrt((weights * np.abs(planar) ** 2).sum(axis=1))
    depths = _subtract_mean(joints[..., 2], weights) + (extent / keypoints.sizes)[:, None]
    return np.stack([planar.real, planar.imag, depths], axis=2)


def compute_reprojection_error(joints: np.ndarray, keypoints: NormalizedKeypoints) -> np.ndarray:
    """Return the (N,) mean reprojection error of `joints`, as a fraction of the pose size."""
    projected = _convert_to_complex(joints) / np.maximum(joints[..., 2], MIN_JOINT_DEPTH)
    errors = np.abs(projected - _convert_to_complex(keypoints.points))
    return (keypoints.weights * errors).sum(axis=1) / keypoints.sizes


class PoseTemplates:
    """Every basis pose from each of 36 viewpoints."""

    def __init__(self, basis: PoseBasis) -> None:
        self._basis, self._rng = basis, np.random.default_rng(0)

    @cached_property
    def _skeletons(self) -> np.ndarray:
        angles = [(yaw, 90 + pitch) for yaw, pitch in product(_AZIMUTHS, _ELEVATIONS)]
        rotations = Rotation.from_euler("zx", angles, degrees=True).as_matrix()
        poses = (self._basis.mean + self._basis.poses).reshape(BASIS_POSE_COUNT, 1, -1, 3)
        return (poses @ rotations.swapaxes(1, 2)).reshape(-1, *poses.shape[2:])

    @cached_property
    def _projections(self) -> tuple[np.ndarray, np.ndarray]:
        """The conjugated (15, template_count) orthographic projections, and their squared norms."""
        planar = _convert_to_complex(self._skeletons).conj().T.astype(np.complex64, order="C")
        return planar, np.abs(planar) ** 2

    def find_nearest(self, keypoints: NormalizedKeypoints) -> np.ndarray:
        """Return the aligned (N, 15, 3) templates that best match `keypoints`, at any roll."""
        (planar, norms_squared), weights = self._projections, keypoints.weights.astype(np.float32)
        target = _subtract_mean(_convert_to_complex(keypoints.points), weights)
        correlation = (weights * (target / keypoints.sizes[:, None])).astype(np.complex64) @ planar
        variance = weights @ norms_squared - np.abs(weights @ planar) ** 2 + 1e-6
        magnitude = np.abs(correlation) + 1e-9
        roll_factor = 1 + _ROLL_PENALTY * (1 - correlation.real / magnitude)
        costs = (1 - magnitude**2 / variance) * roll_factor
        return align_poses(self._skeletons[costs.argmin(axis=1)], keypoints, roll=True)

    def sample_random(self, keypoints: NormalizedKeypoints) -> np.ndarray:
        """Return aligned random templates, which is the paper's baseline."""
        templates = self._rng.choice(self._skeletons, len(keypoints.sizes))
        return align_poses(templates, keypoints, roll=True)

"""Batched sampling of posed skeletons, without skinning."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator

from humannet_ros.geometry.skeleton import JOINTS
from humannet_ros.jit import lazy_kernel
from humannet_ros.synthetic.bodies import rig
from humannet_ros.synthetic.bodies.body_bank import BodyBank, Split
from humannet_ros.synthetic.bodies.motion import MOTION_ARCHIVE, load_poses
from humannet_ros.synthetic.bodies.posture_sampler import PostureSampler

_GENERATED_POSTURES = {"recorded": 0.45, "seated": 0.37, "floor": 0.08, "lying": 0.1}
_GENERATED_FRACTION = 0.3
_GENERATED_PER_RECORDED = 0.15
_ARM_SWAP_FRACTION = 0.3
_ARM_BONES = [3, 4, 5, 9, 10, 11, rig.LEFT_COLLAR, rig.RIGHT_COLLAR]
# Occluders for the torso, head and limbs: two joint indices and a radius in statures.
_CAPSULES = (
    *((0, 1, 0.07), (2, 2, 0.055), (3, 4, 0.028), (4, 5, 0.022), (9, 10, 0.028), (10, 11, 0.022)),
    *((6, 7, 0.042), (7, 8, 0.03), (12, 13, 0.042), (13, 14, 0.03)),
)
_MIN_OCCLUSION_DEPTH = 0.03  # statures behind a capsule's axis


@dataclass(frozen=True)
class SkeletonBatch:
    """N skeletons, each relative to its pelvis, z up.

    Attributes:
        joints: (N, 15, 3) meters.
        poses: (N, 19, 3, 3) bone frames.
        shapes: (N, 40) coefficients in the body bank.
        statures: (N,) meters.
    """

    joints: np.ndarray
    poses: np.ndarray
    shapes: np.ndarray
    statures: np.ndarray


@lazy_kernel()
def _pose_pivots(pivots: np.ndarray, rotations: np.ndarray) -> np.ndarray:
    posed, no_vertices = np.empty_like(pivots), np.empty((0, 3))
    for n in range(len(pivots)):
        posed[n] = rig.skin_vertices(no_vertices, pivots[n], no_vertices, rotations[n])[1]
    return posed


@lazy_kernel(fastmath=True)
def find_self_occluded_joints(joints: np.ndarray) -> np.ndarray:
    """Return the (N, 15) self-occlusion mask of (N, 15, 3) optical-frame `joints` in statures."""
    occluded = np.zeros((len(joints), len(JOINTS)), np.bool_)
    for n in range(len(joints)):
        x, y, z = joints[n, :, 0], joints[n, :, 1], np.maximum(joints[n, :, 2], 0.05)
        for a, b, radius in _CAPSULES:
            u, v = x[a] / z[a], y[a] / z[a]
            du, dv = x[b] / z[b] - u, y[b] / z[b] - v
            for j in range(len(JOINTS)):
                ju, jv = x[j] / z[j] - u, y[j] / z[j] - v
                along = min(max((ju * du + jv * dv) / (du * du + dv * dv + 1e-12), 0.0), 1.0)
                depth = z[a] + along * (z[b] - z[a])
                squared_distance = ((ju - along * du) ** 2 + (jv - along * dv) ** 2) * depth**2
                if (
                    j not in (a, b)
                    and squared_distance < radius**2
                    and z[j] > depth + _MIN_OCCLUSION_DEPTH
                ):
                    occluded[n, j] = True
    return occluded


class SkeletonSampler:
    """Combines one split's poses with its body shapes."""

    def __init__(self, recorded: np.ndarray, split: Split = "training") -> None:
        """Take (F, 19, 3, 3) `recorded` poses in clip order."""
        self.recorded, self.bank = recorded, BodyBank(split)
        bank, count = self.bank, len(self.bank.weights)
        rest = bank.mean + (bank.shapes @ bank.basis).reshape(len(bank.shapes), -1, 3)
        self._pivots = rest[:, count:].astype(np.float64)
        self._statures = np.ptp(rest[:, :count, 2], axis=1).astype(np.float64)
        rng, postures = np.random.default_rng(list(split.encode())), PostureSampler(recorded)
        size = int(_GENERATED_PER_RECORDED * len(recorded)) + 1
        posture_names = rng.choice(
            list(_GENERATED_POSTURES), size, p=list(_GENERATED_POSTURES.values())
        )
        self._generated = np.array(
            [postures.sample_pose(rng, name) for name in posture_names], np.float32
        )

    @classmethod
    def load(cls, data: Path, split: Split = "training") -> "SkeletonSampler":
        """Create a sampler from the motion in data directory `data`."""
        return cls(load_poses(data / MOTION_ARCHIVE, split), split)

    def pose_skeletons(self, poses: np.ndarray, body_indices: np.ndarray) -> SkeletonBatch:
        """Apply (N, 19, 3, 3) `poses` to the bank's bodies at (N,) `body_indices`."""
        poses = poses.astype(np.float32, copy=False)
        rotations = poses @ np.ascontiguousarray(self.bank.frames.swapaxes(1, 2), np.float32)
        joints = rig.extract_joints(_pose_pivots(self._pivots[body_indices], rotations))
        return SkeletonBatch(
            joints, poses, self.bank.shapes[body_indices], self._statures[body_indices]
        )

    def sample_batch(self, rng: Generator, count: int) -> SkeletonBatch:
        """Sample `count` recorded and generated poses, some mirrored or with arms from another."""
        generated = int(_GENERATED_FRACTION * count)
        sources = ((self.recorded, count - generated), (self._generated, generated))
        poses = np.concatenate([pool[rng.integers(len(pool), size=n)] for pool, n in sources])
        poses = poses[rng.permutation(count)]
        swap_count = int(_ARM_SWAP_FRACTION * count)
        targets, arm_sources = poses[:swap_count], poses[count - swap_count :]
        target_from_source = targets[:, rig.CHEST] @ arm_sources[:, rig.CHEST].swapaxes(1, 2)
        targets[:, _ARM_BONES] = target_from_source[:, None] @ arm_sources[:, _ARM_BONES]
        poses[::2] = rig.mirror_pose(poses[::2].swapaxes(0, 1)).swapaxes(0, 1)
        body_indices = rng.integers(len(self._statures), size=count)
        return self.pose_skeletons(poses[rng.permutation(count)], body_indices)


def make_axis_rotations(axis: int, angles: np.ndarray) -> np.ndarray:
    """Return (N, 3, 3) rotations by `angles` about coordinate axis `axis`."""
    i, j = (axis + 1) % 3, (axis + 2) % 3
    matrices = np.zeros((len(angles), 3, 3))
    matrices[:, axis, axis] = 1
    matrices[:, i, i] = matrices[:, j, j] = np.cos(angles)
    matrices[:, j, i] = np.sin(angles)
    matrices[:, i, j] = -matrices[:, j, i]
    return matrices


def make_camera_rotations(
    azimuths: np.ndarray, elevations: np.ndarray, rolls: np.ndarray
) -> np.ndarray:
    """Return (N, 3, 3) optical_from_world rotations; positive `elevations` look down."""
    return (
        make_axis_rotations(2, rolls)
        @ make_axis_rotations(0, elevations + np.pi / 2)
        @ make_axis_rotations(2, azimuths)
    )

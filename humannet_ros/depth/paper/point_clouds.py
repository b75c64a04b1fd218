"""Sampling and clipping of the point clouds that HumanNet's original networks take.

Clouds are (N, 3) float32 meters in the level frame: the optical frame rotated so that y is down.
"""

from dataclasses import dataclass

import numpy as np

from humannet_ros.depth.paper.farthest_point_sampling import sample_farthest_points
from humannet_ros.geometry.camera import Camera
from humannet_ros.geometry.vectors import unit_cross
from humannet_ros.models.shapes import SCENE_POINT_COUNT

_MAX_PIXEL_COUNT = 320 * 240  # sampling more pixels is slower and selects nearly the same points
_CENTER_POINT_COUNT = 512


@dataclass(frozen=True)
class BoxClippingParameters:
    """Offsets of the six clipping planes from the predicted box.

    Attributes:
        margin: Meters outward, for all planes but the bottom one.
        floor_clearance: Meters by which the bottom plane is raised, to remove the floor.
    """

    margin: float = 0.15
    floor_clearance: float = 0.04


_CLIPPING = BoxClippingParameters()


def compute_level_axes(up: np.ndarray) -> np.ndarray:
    """Return the level frame's (3, 3) axes, as columns in the optical frame."""
    right = unit_cross(np.array([0.0, 0.0, 1.0]), up)
    return np.array([right, -up, unit_cross(up, right)], np.float32).T


def sample_scene(depth: np.ndarray, camera: Camera, axes: np.ndarray) -> np.ndarray | None:
    """Sample 2048 points of `depth` (meters); return None if it has no valid depth."""
    stride = max(round((depth.size / _MAX_PIXEL_COUNT) ** 0.5), 1)
    subsampled = depth[::stride, ::stride]
    height, width = subsampled.shape
    intrinsics = np.array([camera.fx, camera.fy, camera.cx, camera.cy]) / stride
    cloud = Camera(width, height, *intrinsics.tolist()).compute_cloud(subsampled) @ axes
    return cloud[sample_farthest_points(cloud, SCENE_POINT_COUNT)] if len(cloud) else None


def clip_to_box(cloud: np.ndarray, center: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Return the points of `cloud` inside the box's six clipping planes."""
    margin = _CLIPPING.margin
    low = center - size / 2 - margin
    high = center + size / 2 + (margin, -_CLIPPING.floor_clearance, margin)
    inside = (cloud > low.astype(np.float32)) & (cloud < high.astype(np.float32))
    return cloud[inside[:, 0] & inside[:, 1] & inside[:, 2]]


def center_cloud(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Center a farthest point `sample`; return it and a center independent of its length."""
    center = sample[:_CENTER_POINT_COUNT].mean(axis=0)
    return sample - center, center


def sample_merged_indices(coarse: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """Return `len(coarse)` farthest point indices into the concatenation of both clouds."""
    return sample_farthest_points(np.concatenate([coarse, measured]), len(coarse))

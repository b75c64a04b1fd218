"""The reconstruction network's view of a proposal: a level camera aimed at the box center."""

from collections.abc import Sequence

import numpy as np

from humannet_ros.depth.parameters import CROPS
from humannet_ros.depth.proposals import BoxProposal
from humannet_ros.geometry.camera import Camera
from humannet_ros.geometry.vectors import dot, load_vector, rotate_vector, subtract, unit_cross
from humannet_ros.jit import (
    Float32Array2D,
    Float32Array3D,
    Float64Array1D,
    Float64Array2D,
    Float64Array3D,
    fastmath_kernel,
    kernel,
)
from humannet_ros.models.shapes import CROP_GEOMETRY_SIZE, DEPTH_CROP_SIZE, OUTSIDE_DEPTH


class VirtualCamera:
    """The reconstruction network's frame: origin at the box center, z along the view, y down.

    Attributes:
        axes: (3, 3) its axes, as columns in the optical frame.
        origin: (3,) meters in the optical frame.
        geometry: (14,) network input. The real camera's optical axis, up, the box size and the
            seed in this frame; then the distance to `origin` and tan(field of view / 2).
    """

    def __init__(self, proposal: BoxProposal, *, mirrored: bool = False) -> None:
        self.origin = proposal.center
        half_width = CROPS.size_gain * max(proposal.size.tolist()) + CROPS.margin
        self.axes, self.geometry = _compute_view_geometry(
            proposal.center,
            proposal.size,
            proposal.up,
            proposal.seed,
            mirrored,
            min(max(half_width, CROPS.min_half_width), CROPS.max_half_width),
            CROPS.max_tan_half_fov,
        )

    def crop_image(self, image: np.ndarray, camera: Camera) -> np.ndarray:
        """Resample the full-size float32 `image` to this camera's (96, 96) pixels."""
        tan_half_fov = float(self.geometry[-1])
        return _resample_nearest(
            image, self.axes, tan_half_fov, camera.fx, camera.fy, camera.cx, camera.cy
        )

    def from_optical(self, points: np.ndarray) -> np.ndarray:
        """Transform (..., 3) `points` from the optical frame to this frame."""
        return (points - self.origin) @ self.axes


def transform_to_optical(
    cameras: Sequence[VirtualCamera], joints: np.ndarray, rotations: np.ndarray, bodies: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Transform each camera's (15, 3) joints, (15, 3, 3) frames and (3, P) body to optical.

    `bodies` is modified in place.
    """
    axes = np.array([camera.axes for camera in cameras])
    origins = np.array([camera.origin for camera in cameras])
    _transform_bodies(bodies, axes, origins)
    joints = joints @ axes.swapaxes(1, 2) + origins[:, None]
    return joints.astype(np.float32), axes[:, None] @ rotations, bodies


@kernel
def _compute_view_geometry(
    center: Float64Array1D,
    size: Float64Array1D,
    up: Float64Array1D,
    seed: Float64Array1D,
    mirrored: bool,
    half_width: float,
    max_tan_half_fov: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return `VirtualCamera.axes` and `VirtualCamera.geometry`; `half_width` is in meters."""
    distance = max(np.sqrt(dot(center, center)), 1e-3)
    forward = center[0] / distance, center[1] / distance, center[2] / distance
    right = unit_cross(forward, up)
    down = unit_cross(forward, right)
    axes, geometry = np.empty((3, 3)), np.empty(CROP_GEOMETRY_SIZE, np.float32)
    for i in range(3):
        axes[i, 0] = -right[i] if mirrored else right[i]
        axes[i, 1], axes[i, 2] = down[i], forward[i]
    for i in range(3):
        geometry[i], geometry[3 + i], geometry[6 + i] = axes[2, i], dot(up, axes[:, i]), size[i]
        geometry[9 + i] = dot(subtract(seed, center), axes[:, i])
    geometry[12], geometry[13] = distance, min(half_width / distance, max_tan_half_fov)
    return axes, geometry


@kernel
def _resample_nearest(
    image: Float32Array2D,
    axes: Float64Array2D,
    tan_half_fov: float,
    fx: float,
    fy: float,
    cx: float,
    cy: float,
) -> np.ndarray:
    (height, width), step = image.shape, 2 * tan_half_fov / DEPTH_CROP_SIZE
    crop = np.empty((DEPTH_CROP_SIZE, DEPTH_CROP_SIZE), np.float32)
    pixels, indices = image.ravel(), np.empty(DEPTH_CROP_SIZE, np.int32)
    right_x, right_y, right_z = load_vector(axes[:, 0])
    for row in range(DEPTH_CROP_SIZE):
        x, y, z = rotate_vector(axes, (0.0, row * step - tan_half_fov, 1.0))
        for column in range(DEPTH_CROP_SIZE):  # separate from the gather, so that it vectorizes
            ray_x = column * step - tan_half_fov
            scale = 1 / (z + ray_x * right_z)
            u = np.rint((x + ray_x * right_x) * scale * fx + cx)
            v = np.rint((y + ray_x * right_y) * scale * fy + cy)
            inside = (u >= 0) & (u < width) & (v >= 0) & (v < height)
            indices[column] = v * width + u if inside else -1.0
        for column in range(DEPTH_CROP_SIZE):
            crop[row, column] = pixels[indices[column]] if indices[column] >= 0 else OUTSIDE_DEPTH
    return crop


@fastmath_kernel
def _transform_bodies(
    bodies: Float32Array3D, axes: Float64Array3D, origins: Float64Array2D
) -> None:
    for n in range(len(bodies)):
        xs, ys, zs = bodies[n, 0], bodies[n, 1], bodies[n, 2]
        a, b, c = load_vector(axes[n, 0]), load_vector(axes[n, 1]), load_vector(axes[n, 2])
        x, y, z = origins[n]
        for i in range(len(xs)):
            point = xs[i], ys[i], zs[i]
            xs[i], ys[i], zs[i] = dot(a, point) + x, dot(b, point) + y, dot(c, point) + z

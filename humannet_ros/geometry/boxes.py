"""Oriented boxes, whose six faces are the planes that clip a cloud."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from humannet_ros.errors import InputError
from humannet_ros.geometry.transforms import convert_to_quaternions, convert_to_rotation
from humannet_ros.geometry.vectors import store_vector, unit_cross
from humannet_ros.jit import (
    Float32Array3D,
    Float64Array1D,
    Float64Array2D,
    Float64Array3D,
    fastmath_kernel,
    kernel,
)

_CORNER_SIGNS = np.array([[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)])
EDGES = tuple((a, a | bit) for a in range(8) for bit in (1, 2, 4) if not a & bit)
"""The 12 edges, as pairs of indices into `Box.corners`."""


@kernel
def _compute_upright_axes(headings: Float64Array2D, up: Float64Array1D) -> np.ndarray:
    axes = np.empty((len(headings), 3, 3))
    for n in range(len(headings)):
        left = unit_cross(up, headings[n])
        store_vector(axes[n, :, 0], unit_cross(left, up))
        store_vector(axes[n, :, 1], left)
        store_vector(axes[n, :, 2], up)
    return axes


def compute_upright_axes(heading: np.ndarray, up: np.ndarray) -> np.ndarray:
    """Return (..., 3, 3) columns forward, left and up; forward is `heading` made horizontal."""
    return _compute_upright_axes(np.array(heading, float, ndmin=2), up.astype(float)).reshape(
        *heading.shape, 3
    )


@dataclass(frozen=True, eq=False)
class Box:
    """A box with x forward, y left and z up.

    Attributes:
        center: (3,) meters.
        size: (3,) full extents along the box's own axes, meters.
        orientation: (4,) xyzw rotation from the box's axes to the frame of `center`.
    """

    center: np.ndarray
    size: np.ndarray
    orientation: np.ndarray

    @classmethod
    def from_points(cls, points: np.ndarray, axes: np.ndarray, padding: ArrayLike = 0.0) -> "Box":
        """Fit the box with the given `axes` to (N, 3) points, and add `padding` to its size."""
        cloud = np.array(points.T, np.float32, order="C")  # kernels reject read-only arrays
        return fit_boxes(cloud[None], axes.astype(float)[None], padding)[0]

    @cached_property
    def axes(self) -> np.ndarray:
        """(3, 3) matrix whose columns are the box's axes."""
        return convert_to_rotation(self.orientation)

    @property
    def corners(self) -> np.ndarray:
        """(8, 3) corners, in the frame of `center`."""
        return self.center + (_CORNER_SIGNS * self.size / 2) @ self.axes.T

    def contains(self, points: np.ndarray, *, margin: float = 0.0) -> np.ndarray:
        """Return a mask of the (N, 3) points inside the box, enlarged by `margin` on each side."""
        return (np.abs((points - self.center) @ self.axes) <= self.size / 2 + margin).all(axis=1)


@fastmath_kernel
def _compute_extents(clouds: Float32Array3D, axes: Float64Array3D) -> tuple[np.ndarray, np.ndarray]:
    centers, sizes = np.zeros((len(clouds), 3)), np.empty((len(clouds), 3))
    for n, axis in np.ndindex(len(clouds), 3):
        direction, (xs, ys, zs) = axes[n, :, axis], (clouds[n, 0], clouds[n, 1], clouds[n, 2])
        x, y, z = np.float32(direction[0]), np.float32(direction[1]), np.float32(direction[2])
        low = high = x * xs[0] + y * ys[0] + z * zs[0]
        for point in range(len(xs)):
            projection = x * xs[point] + y * ys[point] + z * zs[point]
            low, high = min(low, projection), max(high, projection)
        sizes[n, axis] = high - low
        for i in range(3):
            centers[n, i] += direction[i] * (low + high) / 2
    return centers, sizes


def fit_boxes(clouds: np.ndarray, axes: np.ndarray, padding: ArrayLike = 0.0) -> list[Box]:
    """Do as `Box.from_points` for a batch of (N, 3, P) clouds and their (N, 3, 3) axes."""
    if clouds.shape[1] != 3 or not clouds.shape[2] or axes.shape != (len(clouds), 3, 3):
        raise InputError(
            "a box needs (N, 3) points, N > 0, and (3, 3) axes, "
            f"not {clouds.shape[:0:-1]} and {axes.shape[1:]}"
        )
    centers, sizes = _compute_extents(np.ascontiguousarray(clouds, np.float32), axes)
    boxes = list(map(Box, centers, sizes + padding, convert_to_quaternions(axes)))
    for box, box_axes in zip(boxes, axes, strict=True):
        vars(box)["axes"] = box_axes
    return boxes

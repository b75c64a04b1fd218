"""Arithmetic on 3-vectors for kernels. They are arrays or tuples, and results are tuples."""

import math
from typing import Any

from humannet_ros.jit import jitable

Vector3 = tuple[float, float, float]


@jitable
def load_vector(array: Any) -> Vector3:
    """Copy a (3,) array, so that a loop may keep it in registers."""
    return array[0], array[1], array[2]


@jitable
def dot(a: Any, b: Any) -> float:
    """Return the scalar product."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@jitable
def horizontal_norm_squared(vector: Any, up: Any) -> float:
    """Return the squared norm of the part of `vector` that is perpendicular to unit `up`."""
    return dot(vector, vector) - dot(vector, up) ** 2


@jitable
def unit_cross(a: Any, b: Any) -> Vector3:
    """Return the normalized cross product; it stays finite for parallel vectors."""
    x, y, z = a[1] * b[2] - a[2] * b[1] + 1e-9, a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]
    length = math.sqrt(x * x + y * y + z * z)
    return x / length, y / length, z / length


@jitable
def rotate_vector(matrix: Any, vector: Any) -> Vector3:
    """Apply a (3, 3) rotation, or that of a (4, 4) transform."""
    return dot(matrix[0], vector), dot(matrix[1], vector), dot(matrix[2], vector)


@jitable
def add_scaled(a: Any, factor: Any, b: Any) -> Vector3:
    """Return `a + factor * b`."""
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@jitable
def subtract(a: Any, b: Any) -> Vector3:
    """Return `a - b`."""
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@jitable
def store_vector(array: Any, vector: Any) -> None:
    """Overwrite a (3,) array. Assigning to a slice takes numba seconds to compile."""
    array[0], array[1], array[2] = vector[0], vector[1], vector[2]

"""Triangle meshes of primitive solids, in meters, for building furniture and accessories."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

Vector = Sequence[float] | np.ndarray


class Mesh(NamedTuple):
    """(V, 3) float64 vertices and (F, 3) int32 triangles."""

    vertices: np.ndarray
    faces: np.ndarray

    def transform(self, offset: Vector = (0, 0, 0), matrix: np.ndarray | None = None) -> "Mesh":
        """Return a copy multiplied by (3, 3) `matrix`, then translated by `offset`."""
        vertices = self.vertices if matrix is None else self.vertices @ matrix.T
        return Mesh(vertices + offset, self.faces)


def merge_meshes(meshes: Iterable[Mesh]) -> Mesh:
    """Merge meshes into one."""
    vertices, faces, vertex_count = [], [], 0
    for mesh in meshes:
        vertices.append(mesh.vertices)
        faces.append(mesh.faces + np.int32(vertex_count))
        vertex_count += len(mesh.vertices)
    return Mesh(np.concatenate(vertices), np.concatenate(faces))


@cache
def _make_grid_faces(rows: int, columns: int) -> np.ndarray:
    index = np.arange(rows * columns, dtype=np.int32).reshape(rows, columns)
    a, b, c, d = index[:-1, :-1], index[:-1, 1:], index[1:, :-1], index[1:, 1:]
    return np.stack([a, b, c, b, d, c], axis=-1).reshape(-1, 3)


def make_grid_surface(points: np.ndarray) -> Mesh:
    """Triangulate a (rows, columns, 3) grid of `points`."""
    return Mesh(points.reshape(-1, 3), _make_grid_faces(*points.shape[:2]))


@cache
def make_circle(side_count: int) -> np.ndarray:
    """Return (side_count + 1, 3) points of the closed unit circle in the xy plane."""
    angles = np.linspace(0, 2 * np.pi, side_count + 1) + np.pi / side_count
    return np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1)


def revolve_profile(radii: Vector, heights: Vector, side_count: int = 12) -> Mesh:
    """Revolve the profile given by `radii` and `heights` about the z axis."""
    points = np.asarray(radii, dtype=float)[:, None, None] * make_circle(side_count)
    points[..., 2] = np.asarray(heights)[:, None]
    return make_grid_surface(points)


_CUBE = revolve_profile(np.array([0, 1, 1, 0]) * 0.5**0.5, [-0.5, -0.5, 0.5, 0.5], side_count=4)
_LATITUDES = np.linspace(-np.pi / 2, np.pi / 2, 8)
_SPHERE = revolve_profile(np.cos(_LATITUDES), np.sin(_LATITUDES))


def make_box(center: Vector, size: Vector) -> Mesh:
    """Make an axis-aligned box."""
    return Mesh(_CUBE.vertices * size + center, _CUBE.faces)


def make_superellipsoid(center: Vector, size: Vector, roundness: float = 0.5) -> Mesh:
    """Make a superellipsoid: an ellipsoid at `roundness` 1, approaching a box toward 0."""
    unit = np.sign(_SPHERE.vertices) * np.abs(_SPHERE.vertices.round(9)) ** roundness
    return Mesh(unit * size / 2 + center, _SPHERE.faces)


def make_tube(start: Vector, end: Vector, radius: float, end_radius: float | None = None) -> Mesh:
    """Make an open tube between two points."""
    x, y, z = np.subtract(end, start) + 1e-6
    basis = np.array([[-y, x, 0], [-x * z, -y * z, x * x + y * y]])
    ring = make_circle(6)[:, :2] @ (basis / np.linalg.norm(basis, axis=1, keepdims=True))
    return make_grid_surface(np.stack([ring * radius + start, ring * (end_radius or radius) + end]))

"""The floor: the lowest horizontal surface in view."""

from dataclasses import dataclass

import numpy as np

from humannet_ros.geometry.camera import Camera


@dataclass(frozen=True)
class FloorFitParameters:
    """Tuned values of `fit_floor`."""

    column_count: int = 40  # of the sampling grid
    max_depth: float = 6.0  # m; noise dominates the normals beyond it
    min_normal_cosine: float = 0.9  # to up, of a horizontal sample
    min_fraction: float = 0.02  # of the image, which the floor must cover
    inlier_distances: tuple[float, ...] = (0.15, 0.08, 0.04)  # m, in successive refits
    table_clearance: float = 0.3  # m; a plane with points this far below it is a table
    max_below_fraction: float = 0.05  # of the valid samples
    min_height: float = 0.03  # m


_PARAMETERS = FloorFitParameters()


@dataclass(frozen=True, eq=False)
class Floor:
    """A plane in the optical frame: its (3,) upward normal, and the camera's height above it."""

    up: np.ndarray
    height: float


def get_configured_floor(camera_height: float, up: np.ndarray | None) -> Floor | None:
    """Return the floor that the setting `camera_height` implies, if that and up are known."""
    return None if up is None or camera_height <= 0 else Floor(np.asarray(up, float), camera_height)


def fit_floor(depth: np.ndarray, camera: Camera, up: np.ndarray) -> Floor | None:
    """Fit the floor in an undistorted image of meters, given up to within about 15 degrees."""
    parameters = _PARAMETERS
    step = max(camera.width // parameters.column_count, 1)
    z = depth[::step, ::step]
    columns, rows = np.arange(0, camera.width, step), np.arange(0, camera.height, step)[:, None]
    grid, valid = camera.backproject(columns, rows, z), (z > 0) & (z < parameters.max_depth)
    points = grid[:-1, :-1]
    normals = np.cross(grid[1:, :-1] - points, grid[:-1, 1:] - points)
    normals /= np.linalg.norm(normals, axis=-1, keepdims=True) + 1e-9
    is_horizontal = (
        valid[:-1, :-1]
        & valid[1:, :-1]
        & valid[:-1, 1:]
        & (normals @ up > parameters.min_normal_cosine)
    )
    min_count = max(round(parameters.min_fraction * z.size), 3)
    if is_horizontal.sum() < min_count:
        return None
    points, up = points[is_horizontal], np.median(normals[is_horizontal], axis=0)
    up /= np.linalg.norm(up)
    height = -np.sort(points @ up)[min_count // 2]
    for distance in parameters.inlier_distances:
        inliers = points[np.abs(points @ up + height) < distance]
        if len(inliers) < min_count:
            return None
        centroid = inliers.mean(axis=0)
        normal = np.linalg.eigh((inliers - centroid).T @ (inliers - centroid))[1][:, 0]
        up = normal * np.sign(normal @ up)
        height = -centroid @ up
    is_table = (
        grid[valid] @ up + height < -parameters.table_clearance
    ).mean() > parameters.max_below_fraction
    return None if is_table or height < parameters.min_height else Floor(up, float(height))

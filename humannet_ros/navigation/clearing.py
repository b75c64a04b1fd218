"""The measured points whose rays clear a costmap's cells."""

from dataclasses import dataclass

import numpy as np

from humannet_ros.jit import Float32Array2D, kernel
from humannet_ros.navigation.depth_points import backproject_pixels
from humannet_ros.navigation.inverse_depth_grid import is_portrait
from humannet_ros.structures.perception import Perception


@dataclass(frozen=True)
class ClearingParameters:
    """Tuned parameters of the clearing rays."""

    min_bearing_count: int = 200  # adjacent rays of a 90 degree lens are then 5 cm apart at 5 m
    band_count: int = 4  # rays per bearing, so that no costmap cell falls between bearings
    samples_per_band: int = 24
    max_invalid_border: float = 0.1  # fraction of the bearings
    edge_margin: float = 0.08  # m inside the outermost rays, which miss some cells that they graze


_PARAMETERS = ClearingParameters()


@dataclass(frozen=True, eq=False)
class ClearingRays:
    """The farthest valid depth in each bearing. A bearing without valid depth has no point.

    Attributes:
        points: (N, 3) end points in the optical frame, in meters.
        horizontal_axis: The optical axis closest to horizontal: 0, or 1 on a portrait mount.
        slopes: That coordinate over z at the two sides of the view; None without depth.
    """

    points: np.ndarray
    horizontal_axis: int
    slopes: tuple[float, float] | None

    @classmethod
    def from_perception(cls, perception: Perception) -> "ClearingRays":
        """Compute the rays of `perception.depth`."""
        axis = int(is_portrait(perception))
        if perception.depth is None:
            return cls(np.empty((0, 3), np.float32), axis, None)
        image = perception.depth.T if axis else perception.depth  # (elevation, bearing)
        height, width = image.shape
        band_count = _PARAMETERS.band_count
        column_step = max(width // _PARAMETERS.min_bearing_count, 1)
        row_step = max(height // (band_count * _PARAMETERS.samples_per_band), 1)
        columns, rows = _find_farthest_samples(image[::row_step, ::column_step].copy(), band_count)
        columns, rows = columns * column_step, rows * row_step
        points = backproject_pixels(perception, *((columns, rows) if axis else (rows, columns)))
        # A stereo camera has an invalid border on one side. A wider gap is not the view's edge.
        border = round(_PARAMETERS.max_invalid_border * width)
        first = int(columns.min(initial=border))
        last = int(columns.max(initial=width - 1 - border))
        camera = perception.camera
        focal_length, center = (camera.fy, camera.cy) if axis else (camera.fx, camera.cx)
        return cls(points, axis, ((first - center) / focal_length, (last - center) / focal_length))

    def contains(self, points: np.ndarray) -> np.ndarray:
        """Return the mask of (N, 3) points between the outermost rays; all true without depth."""
        if self.slopes is None:
            return np.ones(len(points), bool)
        lateral, z, margin = points[:, self.horizontal_axis], points[:, 2], _PARAMETERS.edge_margin
        return (lateral > self.slopes[0] * z + margin) & (lateral < self.slopes[1] * z - margin)


@kernel
def _find_farthest_samples(
    samples: Float32Array2D, max_band_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the column and row of the farthest valid depth in each band of each column."""
    band_count, count = min(max_band_count, len(samples)), 0
    band_height = len(samples) // band_count
    indices = np.empty((2, samples.shape[1] * band_count), np.int64)
    for column, band in np.ndindex(samples.shape[1], band_count):
        best_row, max_depth = -1, np.float32(0)
        for row in range(band * band_height, (band + 1) * band_height):
            best_row = row if samples[row, column] > max_depth else best_row
            max_depth = max(max_depth, samples[row, column])
        indices[0, count], indices[1, count] = column, best_row
        count += best_row >= 0
    return indices[0, :count], indices[1, :count]

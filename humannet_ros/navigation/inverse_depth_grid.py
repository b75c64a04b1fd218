"""A subsampled inverse depth image, small enough to warp into another view in every frame."""

import cv2
import numpy as np

from humannet_ros.structures.perception import Perception

_MIN_COLUMN_COUNT, _MIN_ROW_COUNT = 160, 48  # a person who enters the view is narrow but tall
_MIN_DIVISOR = 1e-3


def is_portrait(perception: Perception) -> bool:
    """Return whether the image's y axis is closer to horizontal than its x axis."""
    return bool(abs(perception.up[0]) > abs(perception.up[1]))


class InverseDepthGrid:
    """The sampling grid of one camera, transposed if needed so that its rows are horizontal.

    Attributes:
        rays: (3, cells) points at depth 1 in the optical frame.
        focal_length: Along a row, in cells.
        cell_area: Square meters that a cell covers at depth 1.
    """

    def __init__(self, perception: Perception) -> None:
        self._camera = camera = perception.camera
        self._is_portrait = is_portrait(perception)
        matrix, width, height = camera.matrix, camera.width, camera.height
        if self._is_portrait:
            matrix, width, height = matrix[[1, 0, 2]], height, width
        column_step = max(width // _MIN_COLUMN_COUNT, 1)
        row_step = max(height // _MIN_ROW_COUNT, 1)
        self._slices = np.s_[::row_step, ::column_step]
        self._matrix = matrix / np.array([[column_step], [row_step], [1]])
        columns, rows = np.meshgrid(range(0, width, column_step), range(0, height, row_step))
        self._shape = rows.shape
        self._points = np.ones((4, rows.size), np.float32)  # homogeneous: ray, inverse depth
        self._points[:3] = np.linalg.solve(matrix, [columns.ravel(), rows.ravel(), self._points[3]])
        self.rays = self._points[:3]
        self.focal_length = (camera.fy if self._is_portrait else camera.fx) / column_step
        self.cell_area = column_step * row_step / (camera.fx * camera.fy)

    def matches_frame(self, perception: Perception) -> bool:
        """Return whether `perception` has this grid's intrinsics and orientation."""
        return perception.camera == self._camera and is_portrait(perception) == self._is_portrait

    def sample_depth(self, depth: np.ndarray) -> np.ndarray:
        """Return (rows, columns) inverse depth in 1/m of an image in meters, 0 where invalid."""
        meters = np.ascontiguousarray((depth.T if self._is_portrait else depth)[self._slices])
        return (meters > 0) / np.maximum(meters, _MIN_DIVISOR, dtype=np.float32)

    def flip_upright(self, values: np.ndarray, up: np.ndarray) -> np.ndarray:
        """Return a view of (rows, columns) values whose last row is the lowest along `up`."""
        return values[::-1] if up[0 if self._is_portrait else 1] > 0 else values

    def warp_cells(
        self,
        inverse_depth: np.ndarray | float,
        target_from_source: np.ndarray,
        indices: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the cells' (2, rows, columns) grid coordinates and inverse depth in another view.

        `target_from_source` is (4, 4). With flat cell `indices` it is (N, 4, 4), and row n of the
        result holds those cells under transform n.
        """
        points = self._points if indices is None else self._points.take(indices, axis=1)
        points[3] = np.ravel(inverse_depth)
        warped = (self._matrix @ target_from_source[..., :3, :]).astype(np.float32) @ points
        warped = warped.reshape(3, *self._shape) if indices is None else warped.swapaxes(0, 1)
        scales = 1 / np.maximum(warped[2], _MIN_DIVISOR)
        return warped[:2] * scales, inverse_depth * scales


def sample_grid(values: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    """Read `values` at the coordinates from `warp_cells`; infinity outside the grid."""
    return cv2.remap(
        values, coordinates[0], coordinates[1], cv2.INTER_NEAREST, borderValue=(np.inf,)
    )

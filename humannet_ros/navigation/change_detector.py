"""Detection of anything that moves into measured free space, without recognizing it.

The networks need valid depth on a third of a body or more. This finds a person who is still mostly
behind a door frame, or who steps from the side into the sensor's minimum range.
"""

import math
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from humannet_ros.geometry.transforms import invert_transform
from humannet_ros.navigation.alignment import refine_rotation
from humannet_ros.navigation.inverse_depth_grid import InverseDepthGrid, sample_grid
from humannet_ros.structures.perception import Perception
from humannet_ros.tracking.depth_evidence import (
    FREE_SPACE_MARGIN,
    MAX_STABLE_RANGE,
    NEAR_RANGE,
    SNAPSHOT_INTERVAL,
)


@dataclass(frozen=True)
class ChangeParameters:
    """Tuned parameters of the change detector."""

    noise_range: float = 3.0  # m beyond which depth changes estimate the sensor's noise
    noise_factor: float = 2.5  # on the upper quartile of those changes
    min_noise: float = 0.015  # 1/m
    max_noise: float = 0.1  # 1/m
    rotation_slip: float = 0.05  # odometry's error, as a fraction of the rotation
    odometry_latency: float = 0.04  # s
    max_rotation_error: float = 0.3  # rad
    min_frame_interval: float = 0.01  # s; bounds the angular speed
    flying_pixel_step: float = 0.05  # relative difference from both horizontal neighbors
    min_area: float = 0.04  # m^2
    min_height: float = 0.4  # m
    min_cell_count: int = 12
    min_close_fraction: float = 0.04  # of the image; suffices within NEAR_RANGE, at any size
    occluder_ranges: tuple[float, ...] = (0.25, 0.5, 1.0, 2.0)  # m; for objects without depth
    bottom_cell_count: int = 4  # lowest valid cells of a column
    min_unchanged_fraction: float = 0.25  # of the reference's valid cells; less is a scene cut
    min_cover_fraction: float = 0.4  # of the image; changed within NEAR_RANGE, it is never a cut
    max_frame_gap: float = 2.0  # s
    max_hold_distance: float = 1.0  # m of camera motion


_PARAMETERS = ChangeParameters()
_VERTICAL_KERNEL, _SQUARE_KERNEL = np.ones((3, 1), np.uint8), np.ones((5, 5), np.uint8)
_NEIGHBOR_OFFSETS = np.array([[-1], [1]])
_NO_POINTS = np.empty((0, 3), np.float32)


class _Snapshot(NamedTuple):
    camera_from_fixed: np.ndarray
    angular_speed: float  # rad/s
    inverse_depth: np.ndarray  # 1/m, 0 where invalid
    invalid_offset: np.ndarray  # infinite where invalid, else 0


class ChangeDetector:
    """Compares each frame of one camera, in order, with a reference from 0.3 to 0.6 s before.

    While a change is within `NEAR_RANGE` the reference is held, so a person who stops there
    remains an obstacle until they leave.
    """

    def __init__(self) -> None:
        self._snapshots: deque[_Snapshot] = deque(maxlen=2)  # the older is the reference
        self._grid: InverseDepthGrid | None = None
        self._stamp, self._fixed_from_camera, self._angular_speed = 0.0, np.eye(4), 0.0
        self._is_holding = False
        self._snapshot_stamp = 0.0  # when a snapshot was last taken or held

    def detect_changes(
        self,
        perception: Perception,
        stamp: float,
        fixed_from_camera: np.ndarray | None,
        max_range: float = MAX_STABLE_RANGE,
    ) -> np.ndarray:
        """Return (N, 3) changed points in the optical frame, up to a depth of `max_range` meters.

        `fixed_from_camera` is the (4, 4) pose at `stamp`. Without it only a held change is found.
        """
        if perception.depth is None or not max_range:
            return _NO_POINTS
        if self._grid is None or not self._grid.matches_frame(perception):
            self._grid, self._is_holding = InverseDepthGrid(perception), False
            self._snapshots.clear()
        interval, self._stamp = stamp - self._stamp, stamp
        is_continuous = fixed_from_camera is not None and 0 <= interval < _PARAMETERS.max_frame_gap
        if not (self._is_holding or is_continuous):
            self._snapshots.clear()
        if fixed_from_camera is not None:
            self._update_pose(fixed_from_camera, interval)
        elif not self._is_holding:
            return _NO_POINTS
        inverse_depth, points = self._grid.sample_depth(perception.depth), _NO_POINTS
        if self._snapshots:
            reference_from_camera = self._snapshots[0].camera_from_fixed @ self._fixed_from_camera
            points = self._align_and_compare(
                self._grid, inverse_depth, reference_from_camera, perception.up
            )
            is_close = len(points) > 0 and points[:, 2].min() < NEAR_RANGE
            translation = reference_from_camera[:3, 3]
            self._is_holding = bool(
                is_close and translation @ translation < _PARAMETERS.max_hold_distance**2
            )
        self._update_snapshots(inverse_depth, stamp)
        return points.compress(points[:, 2] < max_range, axis=0)

    def _update_pose(self, fixed_from_camera: np.ndarray, interval: float) -> None:
        rotation = fixed_from_camera[:3, :3].T @ self._fixed_from_camera[:3, :3]
        angle = _compute_rotation_angle(rotation) if self._snapshots else 0.0
        self._angular_speed = angle / max(interval, _PARAMETERS.min_frame_interval)
        self._fixed_from_camera = fixed_from_camera

    def _update_snapshots(self, inverse_depth: np.ndarray, stamp: float) -> None:
        if self._is_holding:
            self._snapshot_stamp = stamp
        elif not (self._snapshots and 0 <= stamp - self._snapshot_stamp < SNAPSHOT_INTERVAL):
            self._snapshot_stamp = stamp
            camera_from_fixed = invert_transform(self._fixed_from_camera)
            invalid_offset = np.where(inverse_depth > 0, np.float32(0), np.float32(np.inf))
            self._snapshots.append(
                _Snapshot(camera_from_fixed, self._angular_speed, inverse_depth, invalid_offset)
            )

    def _align_and_compare(
        self,
        grid: InverseDepthGrid,
        inverse_depth: np.ndarray,
        reference_from_camera: np.ndarray,
        up: np.ndarray,
    ) -> np.ndarray:
        """Return the changed points. If odometry yields any, refine its rotation and repeat."""
        points = self._compare_with_reference(grid, inverse_depth, reference_from_camera, up)
        if len(points):
            reference = self._snapshots[0].inverse_depth
            refined = refine_rotation(grid, inverse_depth, reference, reference_from_camera, up)
            if np.abs(refined - reference_from_camera).max() > 1e-6:
                return self._compare_with_reference(grid, inverse_depth, refined, up)
        return points

    def _compare_with_reference(
        self,
        grid: InverseDepthGrid,
        inverse_depth: np.ndarray,
        reference_from_camera: np.ndarray,
        up: np.ndarray,
    ) -> np.ndarray:
        reference = self._snapshots[0]
        nearest = self._dilate_reference(grid, reference_from_camera)
        coordinates, warped = grid.warp_cells(inverse_depth, reference_from_camera)
        expected = sample_grid(nearest, coordinates)
        increase = warped - expected

        points = _NO_POINTS
        is_closer = (increase > _PARAMETERS.min_noise) & (inverse_depth > 1 / MAX_STABLE_RANGE)
        if np.count_nonzero(is_closer) >= _PARAMETERS.min_cell_count:
            is_distant = (inverse_depth > 0) & (expected < 1 / _PARAMETERS.noise_range)
            margin = FREE_SPACE_MARGIN * warped * np.minimum(expected, warped)  # in 1/m
            is_closer &= increase > np.maximum(margin, _estimate_noise(increase[is_distant]))
            points = _extract_large_components(grid, is_closer, inverse_depth, up)

        is_lost = (inverse_depth == 0) & (reference.inverse_depth > 0)
        if np.count_nonzero(is_lost) > _PARAMETERS.min_close_fraction * is_lost.size:
            is_lost &= _find_occluded_columns(
                grid.flip_upright(is_lost, up), grid.flip_upright(reference.inverse_depth, up)
            )
            occluders = _compute_occluder_points(grid, is_lost, nearest, reference_from_camera)
            points = np.concatenate([points, occluders])

        if len(points) and not self._is_holding:
            is_unchanged = (np.abs(increase) < _PARAMETERS.max_noise) & (inverse_depth > 0)
            is_cover = is_closer & (inverse_depth > 1 / NEAR_RANGE)
            if _is_scene_cut(is_unchanged, is_cover, reference.inverse_depth):
                self._snapshots.clear()
                return _NO_POINTS
        return points

    def _dilate_reference(
        self, grid: InverseDepthGrid, reference_from_camera: np.ndarray
    ) -> np.ndarray:
        """Return the reference's maximum within odometry's error; infinite where it is invalid."""
        reference = self._snapshots[0]
        slip = _PARAMETERS.rotation_slip * _compute_rotation_angle(reference_from_camera)
        lag = _PARAMETERS.odometry_latency * (self._angular_speed + reference.angular_speed)
        radius = 1 + round(min(slip + lag, _PARAMETERS.max_rotation_error) * grid.focal_length)
        kernel = np.ones((3, 2 * radius + 1), np.uint8)
        return cv2.dilate(reference.inverse_depth, kernel) + reference.invalid_offset


def _compute_rotation_angle(transform: np.ndarray) -> float:
    return math.acos(min(max((transform[:3, :3].trace() - 1) / 2, -1), 1))


def _estimate_noise(distant_changes: np.ndarray) -> float:
    """Return the sensor's noise in 1/m, from (N,) changes of distant inverse depth."""
    index = 3 * len(distant_changes) // 4
    quartile = np.partition(np.abs(distant_changes), index)[index] if len(distant_changes) else 0.0
    return min(_PARAMETERS.noise_factor * quartile, _PARAMETERS.max_noise)


def _is_scene_cut(is_unchanged: np.ndarray, is_cover: np.ndarray, reference: np.ndarray) -> bool:
    """Return whether nearly all cells changed, as at a cut in a recording or an odometry jump.

    A large, close, measured surface is an obstacle however suddenly it appears. A sudden loss of
    depth counts as a cut here, and `ImageHealthCheck` reports it.
    """
    min_unchanged_count = _PARAMETERS.min_unchanged_fraction * np.count_nonzero(reference)
    return bool(
        np.count_nonzero(is_unchanged) < min_unchanged_count
        and np.count_nonzero(is_cover) < _PARAMETERS.min_cover_fraction * is_cover.size
    )


def _extract_large_components(
    grid: InverseDepthGrid, mask: np.ndarray, inverse_depth: np.ndarray, up: np.ndarray
) -> np.ndarray:
    """Return (N, 3) points of the components of `mask` that are large enough for a person."""
    opened = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, _VERTICAL_KERNEL)
    indices = np.flatnonzero(opened.view(bool))
    if len(indices) < _PARAMETERS.min_cell_count:
        return _NO_POINTS
    labels: np.ndarray = cv2.connectedComponents(opened)[1].take(indices) - 1
    values = inverse_depth.take(indices)
    points = grid.rays.take(indices, axis=1) / values
    heights, counts = up.astype(np.float32) @ points, np.bincount(labels)
    mean_heights = np.bincount(labels, heights) / counts
    # The length of a uniform distribution with the same variance.
    extents = np.sqrt(12 * np.bincount(labels, (heights - mean_heights[labels]) ** 2) / counts)
    areas = np.bincount(labels, points[2] ** 2) * grid.cell_area
    # The floor appears to rise when the robot pitches, but it has no vertical extent.
    is_large = (
        (counts >= _PARAMETERS.min_cell_count)
        & (areas > _PARAMETERS.min_area)
        & (extents > _PARAMETERS.min_height)
    )
    close_counts = np.bincount(labels, points[2] < NEAR_RANGE)
    is_close = close_counts > _PARAMETERS.min_close_fraction * mask.size
    steps = np.abs(inverse_depth.take(indices + _NEIGHBOR_OFFSETS, mode="clip") - values)
    is_on_surface = steps.min(axis=0) < _PARAMETERS.flying_pixel_step * values
    return points.compress((is_large | is_close)[labels] & is_on_surface, 1).T


def _find_occluded_columns(is_lost: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return the mask of columns that have lost most of their lowest valid cells.

    A person inside the minimum range occludes the floor too. A person who leaves a background
    without depth also leaves invalid cells, but the floor remains valid below them.
    """
    cell_count = _PARAMETERS.bottom_cell_count
    is_bottom = np.cumsum(reference[::-1] > 0, axis=0) <= cell_count
    return np.count_nonzero(is_lost[::-1] & is_bottom, axis=0) > cell_count / 2


def _compute_occluder_points(
    grid: InverseDepthGrid,
    is_lost: np.ndarray,
    nearest: np.ndarray,
    reference_from_camera: np.ndarray,
) -> np.ndarray:
    """Return (N, 3) points at the first of `occluder_ranges`, for large components of `is_lost`."""
    mask: np.ndarray = cv2.morphologyEx(is_lost.view(np.uint8), cv2.MORPH_OPEN, _SQUARE_KERNEL)
    min_count = _PARAMETERS.min_close_fraction * mask.size
    if np.count_nonzero(mask) < min_count:
        return _NO_POINTS
    # Black furniture has no depth either, but it was already somewhere along these rays.
    for depth in _PARAMETERS.occluder_ranges:
        coordinates, assumed = grid.warp_cells(1 / depth, reference_from_camera)
        mask &= sample_grid(nearest, coordinates) < (assumed if depth < NEAR_RANGE else np.inf)
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(mask)
    is_large = statistics[:, cv2.CC_STAT_AREA] > min_count
    is_large[0] = False  # the background
    rays = grid.rays.compress(is_large[labels.astype(int).ravel()], axis=1)
    return rays.T * np.float32(_PARAMETERS.occluder_ranges[0])

"""Measured points from part of a depth image, without back-projecting the rest."""

import numpy as np

from humannet_ros.geometry.boxes import Box
from humannet_ros.geometry.camera import MIN_DEPTH
from humannet_ros.structures.perception import Perception


def backproject_pixels(perception: Perception, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return (N, 3) float32 points in the optical frame for (N,) pixels of `perception.depth`."""
    assert perception.depth is not None
    return perception.camera.backproject(columns, rows, perception.depth[rows, columns], np.float32)


def crop_points_to_box(
    perception: Perception, box: Box, margin: float, *, step: int = 1
) -> np.ndarray:
    """Return the (N, 3) points within `margin` meters of `box`, from every `step`th pixel."""
    if perception.depth is None:
        return np.empty((0, 3), np.float32)
    camera, half_size = perception.camera, box.size / 2 + margin
    corners = Box(box.center, 2 * half_size, box.orientation).corners
    min_z, max_z = corners[:, 2].min(), corners[:, 2].max()
    (left, top), (right, bottom) = (0, 0), (camera.width, camera.height)
    if min_z > MIN_DEPTH:  # otherwise the projected corners do not bound the box
        pixels = np.clip(camera.project(corners), 0, (right, bottom)).astype(int)
        (left, top), (right, bottom) = pixels.min(axis=0), pixels.max(axis=0) + 1
    roi = perception.depth[top:bottom:step, left:right:step]
    candidates = np.flatnonzero((roi > max(float(min_z), 0)) & (roi < float(max_z)))
    rows, columns = np.divmod(candidates, roi.shape[1])
    points = backproject_pixels(perception, top + step * rows, left + step * columns).T
    in_box_frame = box.axes.T.astype(np.float32) @ (points - box.center[:, None].astype(np.float32))
    return points.compress((np.abs(in_box_frame) <= half_size[:, None]).all(axis=0), axis=1).T

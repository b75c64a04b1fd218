"""Part model inference on regions of an image, and the distance between the resulting poses."""

from collections.abc import Sequence

import numpy as np

from humannet_ros.color.keypoints.keypoints_2d import Keypoints2D
from humannet_ros.color.keypoints.parameters import KEYPOINTS
from humannet_ros.color.keypoints.rotated_roi import ImagePyramid, RotatedRoi
from humannet_ros.geometry.skeleton import JOINTS, MIRRORED, prepend_midpoints
from humannet_ros.geometry.vectors import dot
from humannet_ros.inference.registry import Runner
from humannet_ros.jit import Float32Array1D, Float32Array2D, Float64Array2D, kernel
from humannet_ros.models.shapes import COLOR_CROP_SIZE

MATCH_DISTANCE = 0.2
"""`compute_pose_distances` below which keypoints and a depth skeleton may be the same person."""
_MIRRORED = list(MIRRORED)
_JOINTS_FROM_HEATMAP_JOINTS = prepend_midpoints(np.eye(len(JOINTS) - 2))  # (15, 13)


def infer_keypoints(
    part_model: Runner, pyramid: ImagePyramid, rois: Sequence[RotatedRoi]
) -> list[Keypoints2D]:
    """Estimate one person per ROI. Each score is the part model's alone."""
    if not rois:
        return []
    crops = np.array([roi.crop_image(pyramid) for roi in rois])
    outputs = part_model(crops, np.array([roi.edges for roi in rois]))
    estimates, (height, width) = [], pyramid[0].shape[:2]
    occluded_stddev = COLOR_CROP_SIZE * KEYPOINTS.occluded_stddev
    for roi, pixels, stddevs, visibility, score in zip(rois, *outputs, strict=True):
        rows = _transform_to_image(
            pixels, stddevs, visibility, roi.image_from_crop, width, height, occluded_stddev
        )
        keypoints = Keypoints2D(rows[:, :2], rows[:, 2], rows[:, 3], float(score))
        estimates.append(keypoints.swap_sides() if roi.mirrored else keypoints)
    return estimates


@kernel
def _transform_to_image(
    crop_pixels: Float32Array2D,
    crop_stddevs: Float32Array1D,
    crop_visibility: Float32Array1D,
    affine: Float64Array2D,
    width: int,
    height: int,
    occluded_stddev: float,
) -> np.ndarray:
    """Convert 13 joints in crop pixels to (15, 4) rows of image x, y, stddev and visibility."""
    rows = np.zeros((len(_JOINTS_FROM_HEATMAP_JOINTS), 4))
    scale = np.hypot(affine[0, 0], affine[1, 0])
    for j in range(len(crop_pixels)):
        pixel = crop_pixels[j, 0], crop_pixels[j, 1], 1.0
        x, y = dot(affine[0], pixel), dot(affine[1], pixel)
        visibility = crop_visibility[j] if -1 < x < width and -1 < y < height else 0.0
        stddev = np.hypot(crop_stddevs[j], occluded_stddev * (1 - visibility) ** 4) * scale
        for row in range(len(rows)):
            for column, value in enumerate((x, y, stddev, visibility)):
                rows[row, column] += _JOINTS_FROM_HEATMAP_JOINTS[row, j] * value
    return rows


def compute_pose_distances(
    keypoints: Sequence[Keypoints2D], skeletons: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Compare N `keypoints` with M (15, 2) `skeletons`, allowing a swap of left and right.

    Returns:
        The (N, M) median distances of the reliable joints as a fraction of the pose size, and an
        (N, M) mask of the pairs that match better with the sides swapped.
    """
    pixels, others = np.array([each.pixels for each in keypoints])[:, None], np.array(skeletons)
    reliable = np.array([each.reliable for each in keypoints])[:, None]
    offsets = np.array([others, others[:, _MIRRORED]])[:, None] - pixels
    distances = np.hypot(offsets[..., 0], offsets[..., 1]) * reliable
    is_swapped = np.less(*distances.sum(axis=3)[::-1])
    # Unreliable joints have distance 0, so they sort first and the median is indexed from the end.
    distances = np.sort(np.where(is_swapped[..., None], distances[1], distances[0]))
    medians = distances[np.arange(len(pixels)), :, -reliable.sum(axis=(1, 2)) // 2]
    sizes = [
        np.where(reliable[..., None], points, -np.inf).max(axis=2)
        - np.where(reliable[..., None], points, np.inf).min(axis=2)
        for points in (pixels, others)
    ]
    return medians / np.maximum(*sizes).max(axis=2, initial=1), is_swapped

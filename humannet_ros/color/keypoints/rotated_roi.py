"""The rotated square region of interest (ROI) from which the part model's crop is sampled."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from humannet_ros.color.keypoints.keypoints_2d import Keypoints2D
from humannet_ros.color.keypoints.parameters import ROI
from humannet_ros.models.shapes import COLOR_CROP_SIZE

MIN_ROI_EXTENT = 8.0
"""Pixels: lower limit on the person size from which an ROI is computed."""
UNBOUNDED = 1e6
"""Pixels: the magnitude of an entry of `RotatedRoi.bounds` that imposes no limit."""
_UNBOUNDED_EDGES = np.array([[0, 0, 1]] * 4, np.float32)


class ImagePyramid:
    """An image and its lazily computed half-size levels, which prevent aliasing in large ROIs."""

    def __init__(self, image: np.ndarray) -> None:
        self._levels = [image]

    def __getitem__(self, level: int) -> np.ndarray:
        while len(self._levels) <= level:
            coarsest = self._levels[-1]
            if min(coarsest.shape[:2]) < 2:
                return np.zeros_like(coarsest)
            self._levels.append(
                cv2.resize(coarsest, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            )
        return self._levels[level]


@dataclass(frozen=True, eq=False)
class RotatedRoi:
    """A square region, in image pixels.

    Attributes:
        center: (2,) position.
        side: Edge length.
        angle: Radians, clockwise, from the image's up direction to the ROI's.
        bounds: (4,) left, top, right and bottom limits of this person's joints, if known.
        mirrored: The crop is flipped horizontally.
        size: Side length of the crop, in crop pixels.
    """

    center: np.ndarray
    side: float
    angle: float = 0.0
    bounds: np.ndarray | None = None
    mirrored: bool = False
    size: int = COLOR_CROP_SIZE

    @classmethod
    def from_box(cls, box: np.ndarray, bounds: np.ndarray | None = None) -> "RotatedRoi":
        """Enclose `box`, given as left, top, right and bottom."""
        side = ROI.box_scale * max(*(box[2:] - box[:2]), MIN_ROI_EXTENT)
        return cls((box[:2] + box[2:]) / 2, float(side), 0.0, bounds)

    @classmethod
    def from_joints(cls, pixels: np.ndarray, bounds: np.ndarray | None = None) -> "RotatedRoi":
        """Enclose (15, 2) joints as BlazePose expects: pelvis at the center, spine upright."""
        offsets = pixels - pixels[0]
        radii = np.hypot(offsets[:, 0], offsets[:, 1])
        side = 2 * max(ROI.torso_scale * radii[1], ROI.joint_scale * radii.max(), MIN_ROI_EXTENT)
        spine_x, spine_y = offsets[1] + offsets[2]
        return cls(pixels[0], float(side), math.atan2(spine_x, -spine_y), bounds)

    @cached_property
    def image_from_crop(self) -> np.ndarray:
        """(2, 3) affine transform from crop pixels to image pixels."""
        scale = self.side / self.size
        cos, sin = scale * math.cos(self.angle), scale * math.sin(self.angle)
        flip, (x, y), crop_center = -1 if self.mirrored else 1, self.center, (self.size - 1) / 2
        rows = (flip * cos, -sin, x), (flip * sin, cos, y)
        return np.array([(a, b, offset - (a + b) * crop_center) for a, b, offset in rows])

    @property
    def edges(self) -> np.ndarray:
        """(4, 3) lines that map crop pixels (x, y, 1) to their signed distance inside `bounds`."""
        if self.bounds is None:
            return _UNBOUNDED_EDGES
        lines = np.vstack([self.image_from_crop, -self.image_from_crop])
        lines[:, 2] -= self.bounds * (1, 1, -1, -1)
        return (lines * self.size / self.side).astype(np.float32)

    def crop_image(self, pyramid: ImagePyramid) -> np.ndarray:
        """Resample the image to this ROI's (size, size, 3) crop."""
        level = max(int(math.log2(self.side / self.size) + 0.3), 0)
        affine = self.image_from_crop / 2**level
        affine[:, 2] += (0.5**level - 1) / 2
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(pyramid[level], affine, (self.size, self.size), flags=flags)

    def to_image(self, pixels: np.ndarray) -> np.ndarray:
        """Transform (..., 2) crop `pixels` to image pixels."""
        affine = self.image_from_crop
        return pixels @ affine[:, :2].T + affine[:, 2]

    def from_image(self, pixels: np.ndarray) -> np.ndarray:
        """Transform (..., 2) image `pixels` to crop pixels."""
        affine = self.image_from_crop
        return (pixels - affine[:, 2]) @ affine[:, :2] * (self.size / self.side) ** 2


def compute_joint_bounds(box: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Return `RotatedRoi.bounds` for a detector `box`; sides at the image border are unbounded."""
    margin = ROI.bounds_margin * (box[2:] - box[:2]).max()
    low, high = box[:2] - margin, box[2:] + margin
    low = np.where(low < -margin / 2, -UNBOUNDED, low)
    high = np.where(high > np.array(image.shape[1::-1]) + margin / 2, UNBOUNDED, high)
    return np.concatenate([low, high])


def compute_next_roi(
    keypoints: Keypoints2D, bounds: np.ndarray | None, previous_side: float
) -> RotatedRoi:
    """Return the ROI around `keypoints` for the next inference, limiting how fast it shrinks."""
    roi = _enclose_keypoints(keypoints, bounds)
    return replace(roi, side=max(roi.side, ROI.min_shrink_ratio * previous_side))


def _enclose_keypoints(keypoints: Keypoints2D, bounds: np.ndarray | None) -> RotatedRoi:
    is_used, (pelvis, neck, head) = keypoints.reliable.copy(), keypoints.pixels[:3]
    if not is_used[1:3].any():
        return RotatedRoi.from_box(keypoints.bounding_box, bounds)
    if not is_used[0]:  # BlazePose expects the pelvis at the center, even if it is out of view
        shoulder_width = np.linalg.norm(keypoints.pixels[3] - keypoints.pixels[9])
        neck_length = np.linalg.norm(neck - head) + 1e-6
        length = max(ROI.torso_per_neck * neck_length, ROI.torso_per_shoulders * shoulder_width)
        direction = (neck - head) / neck_length + (0, ROI.downward_bias)
        pelvis = neck + length * direction / np.linalg.norm(direction)
    is_used[:3] = False, True, True
    return RotatedRoi.from_joints(np.where(is_used[:, None], keypoints.pixels, pelvis), bounds)

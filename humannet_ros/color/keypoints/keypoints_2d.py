"""One person's joints in the image plane: the part model's output and the input of lifting."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from humannet_ros.color.keypoints.parameters import KEYPOINTS
from humannet_ros.geometry.skeleton import MIRRORED


@dataclass(frozen=True, eq=False)
class Keypoints2D:
    """Per-joint arrays follow `geometry.skeleton.JOINTS`.

    Attributes:
        pixels: (15, 2) in the undistorted image; they may lie outside it.
        stddevs: (15,) standard deviation of `pixels` per axis, in pixels.
        visibility: (15,) probability that the joint is unoccluded and inside the image.
        score: Confidence that this is a person, 0 to 1.
    """

    pixels: np.ndarray
    stddevs: np.ndarray
    visibility: np.ndarray
    score: float

    @cached_property
    def reliable(self) -> np.ndarray:
        """(15,) mask of visible or precise joints; it always includes the three most precise."""
        size = max(max(values) - min(values) for values in self.pixels.T.tolist())
        max_stddev = max(sorted(self.stddevs.tolist())[2], KEYPOINTS.reliable_stddev * size)
        return (self.visibility > 0.5) | (self.stddevs <= max_stddev)

    @cached_property
    def bounding_box(self) -> np.ndarray:
        """(4,) left, top, right and bottom around the reliable joints, padded like a detector's."""
        xs, ys = self.pixels[self.reliable].T.tolist()
        left, top, right, bottom = min(xs), min(ys), max(xs), max(ys)
        margin = KEYPOINTS.box_margin * max(right - left, bottom - top) + 1
        return np.array([left - margin, top - margin, right + margin, bottom + margin])

    def swap_sides(self) -> "Keypoints2D":
        """Return a copy with the left and right joints exchanged."""
        order = list(MIRRORED)
        return Keypoints2D(
            self.pixels[order], self.stddevs[order], self.visibility[order], self.score
        )

"""Test-time augmentation: the part model runs on several crops of a box, which are merged."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from humannet_ros.color.keypoints.detector_scheduler import DetectorBox
from humannet_ros.color.keypoints.keypoint_inference import infer_keypoints
from humannet_ros.color.keypoints.keypoint_track import KeypointTrack
from humannet_ros.color.keypoints.keypoints_2d import Keypoints2D
from humannet_ros.color.keypoints.parameters import MULTI_CROP
from humannet_ros.color.keypoints.rotated_roi import (
    MIN_ROI_EXTENT,
    UNBOUNDED,
    ImagePyramid,
    RotatedRoi,
    compute_joint_bounds,
    compute_next_roi,
)
from humannet_ros.color.keypoints.scoring import rescore_keypoints
from humannet_ros.geometry.matching import compute_iou
from humannet_ros.geometry.skeleton import prepend_midpoints
from humannet_ros.inference.registry import Runner

_HEAD_AND_SHOULDERS = [2, 3, 9]
# The arms and the legs, left then right, as indices into the 13 heatmap joints.
_LIMB_PAIRS = np.array([[1, 2, 3, 7, 8, 9], [4, 5, 6, 10, 11, 12]])


class CropVariant(NamedTuple):
    """The deviation of a crop from the ROI around the current keypoints."""

    scale: float = 1.0  # factor on the side length
    rotation: float = 0.0  # radians
    mirrored: bool = False


STILL_CROP_ROUNDS = (
    [CropVariant(scale=1.18)],
    [CropVariant(mirrored=True)],
    [
        CropVariant(scale=1.15, mirrored=True),
        CropVariant(rotation=0.25),
        CropVariant(rotation=-0.25, mirrored=True),
    ],
)
"""Additional crops for a still image. Each round is centered on the merged earlier results."""


class MultiCropEstimate:
    """One detector box, and the keypoints from each of its crops so far."""

    def __init__(self, detection: DetectorBox, roi: RotatedRoi, keypoints: Keypoints2D) -> None:
        self.detection, self._initial_roi, self.estimates = detection, roi, [keypoints]

    def compute_roi(self, variant: CropVariant) -> RotatedRoi:
        """Return the ROI around the merged keypoints, modified by `variant`."""
        initial = self._initial_roi
        roi = compute_next_roi(merge_estimates(self.estimates), initial.bounds, initial.side)
        return replace(
            roi,
            side=variant.scale * roi.side,
            angle=roi.angle + variant.rotation,
            mirrored=variant.mirrored,
        )

    def create_track(self, image: np.ndarray) -> KeypointTrack:
        """Merge the estimates and compute their combined score."""
        box, detector_score = self.detection.box, self.detection.score
        keypoints = _rescale_if_collapsed(merge_estimates(self.estimates), box)
        keypoints = rescore_keypoints(keypoints, detector_score, box, image)
        return KeypointTrack(keypoints, detector_score, self._initial_roi.side)


def run_initial_crops(
    part_model: Runner, pyramid: ImagePyramid, detections: Sequence[DetectorBox]
) -> list[MultiCropEstimate]:
    """Crop each box as a full body and, if few joints are visible, also as an upper body.

    Given only an upper body, the part model fits a complete, too small skeleton into it.
    """
    image = pyramid[0]
    rois = [RotatedRoi.from_box(d.box, compute_joint_bounds(d.box, image)) for d in detections]
    estimates = infer_keypoints(part_model, pyramid, rois)
    alternatives = [
        (index, _compute_upper_body_roi(detections[index].box, image, scale))
        for index, keypoints in enumerate(estimates)
        if keypoints.visibility.mean() < MULTI_CROP.min_full_body_visibility
        for scale in MULTI_CROP.upper_body_scales
    ]
    results = infer_keypoints(part_model, pyramid, [roi for _, roi in alternatives])
    for (index, roi), keypoints in zip(alternatives, results, strict=True):
        box = detections[index].box
        if _compute_fit_cost(keypoints, box) < _compute_fit_cost(estimates[index], box):
            rois[index], estimates[index] = roi, keypoints
    return list(map(MultiCropEstimate, detections, rois, estimates))


def run_additional_crops(
    part_model: Runner,
    pyramid: ImagePyramid,
    candidates: Sequence[MultiCropEstimate],
    variants: Iterable[CropVariant],
) -> None:
    """Append one estimate per variant to each of `candidates`."""
    crops = [(c, c.compute_roi(variant)) for variant in variants for c in candidates]
    results = infer_keypoints(part_model, pyramid, [roi for _, roi in crops])
    for (candidate, _), keypoints in zip(crops, results, strict=True):
        candidate.estimates.append(keypoints)


def merge_estimates(estimates: Sequence[Keypoints2D]) -> Keypoints2D:
    """Place each joint at the mode of `estimates`, weighted by their precision."""
    pixels = np.array([estimate.pixels[2:] for estimate in estimates])
    stddevs = np.array([estimate.stddevs[2:] for estimate in estimates])
    if len(estimates) > 1:
        _align_sides(pixels, stddevs)
    distances_squared = np.square(pixels[:, None] - pixels).sum(axis=3)
    # support[i, k, j] is the support of estimate k for joint j of estimate i.
    support = np.exp(-distances_squared / (stddevs[:, None] ** 2 + stddevs**2))
    support = support / stddevs**MULTI_CROP.precision_exponent
    weights = np.take_along_axis(support, support.sum(axis=1).argmax(axis=0)[None, None], 0)[0]
    weights /= weights.sum(axis=0)
    return Keypoints2D(
        pixels=prepend_midpoints((weights[..., None] * pixels).sum(axis=0)),
        stddevs=prepend_midpoints((weights * stddevs).sum(axis=0)),
        visibility=np.mean([estimate.visibility for estimate in estimates], axis=0),
        score=float(np.mean([estimate.score for estimate in estimates])),
    )


def _align_sides(pixels: np.ndarray, stddevs: np.ndarray) -> None:
    """Swap left and right arms or legs, in place, in estimates that disagree with the consensus.

    Choosing the side per joint could put both ankles on one leg.
    """
    for joints in _LIMB_PAIRS:
        opposite = np.roll(joints, 3)
        reference, variances = pixels[:, joints], stddevs[:, joints] ** 2
        same, swapped = (
            np.exp(
                -np.square(pixels[:, None, order] - reference).sum(axis=3)
                / (4 * (stddevs[:, None, order] ** 2 + variances))
            ).sum(axis=2)
            for order in (joints, opposite)
        )
        weights = stddevs[:, joints].mean(axis=1) ** -MULTI_CROP.precision_exponent
        best = ((same - swapped) @ weights).argmax()
        rows = np.flatnonzero(swapped[:, best] > same[:, best])[:, None]
        pixels[rows, joints] = pixels[rows, opposite]
        stddevs[rows, joints] = stddevs[rows, opposite]


def _compute_fit_cost(keypoints: Keypoints2D, box: np.ndarray) -> float:
    """Return a cost that grows with the head and shoulder stddevs and falls with the box IoU."""
    iou = compute_iou(keypoints.bounding_box, box)[0, 0]
    return float(keypoints.stddevs[_HEAD_AND_SHOULDERS].prod() / (iou + 0.02))


def _rescale_if_collapsed(keypoints: Keypoints2D, box: np.ndarray) -> Keypoints2D:
    """Scale up `keypoints` that are much smaller than `box`; their range would be too large."""
    low, high = keypoints.pixels.min(axis=0), keypoints.pixels.max(axis=0)
    scale = MULTI_CROP.box_fill * (box[2:] - box[:2]).max() / ((high - low).max() + 1)
    if scale < MULTI_CROP.max_shrinkage:
        return keypoints
    pixels = (keypoints.pixels - (low + high) / 2) * scale + (box[:2] + box[2:]) / 2
    return replace(keypoints, pixels=pixels, stddevs=keypoints.stddevs * scale)


def _compute_upper_body_roi(box: np.ndarray, image: np.ndarray, scale: float) -> RotatedRoi:
    """Return the ROI of a body that continues, occluded or truncated, below `box`."""
    left, top, right, bottom = box
    side = scale * max(bottom - top, MULTI_CROP.upper_body_aspect * (right - left), MIN_ROI_EXTENT)
    center = np.array([(left + right) / 2, top + MULTI_CROP.head_top_offset * side])
    bounds = compute_joint_bounds(box, image)
    bounds[3] = UNBOUNDED
    return RotatedRoi(center, float(side), 0.0, bounds)

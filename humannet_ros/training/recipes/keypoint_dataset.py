"""Crops of labeled photos, with geometric, photometric, occlusion and truncation augmentation."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from humannet_ros.color.keypoints.rotated_roi import ImagePyramid, RotatedRoi
from humannet_ros.datasets.coco_keypoints import (
    HIDDEN,
    UNLABELED,
    VISIBLE,
    PersonAnnotation,
    read_labeled_photos,
)
from humannet_ros.geometry.skeleton import MIRRORED, TORSO, prepend_midpoints
from humannet_ros.io.images.photos import read_photo
from humannet_ros.models.shapes import COLOR_CROP_SIZE

_DATASET_FRACTIONS = {"lsp": 0.34, "lspet": 0.5, "coco": 0.16}
_NEGATIVE_FRACTION = 0.08
_MIRRORED_JOINTS = np.array(MIRRORED[2:]) - 2
_DILATION_KERNEL = np.ones((3, 3), np.uint8)
_SIDE_SWAPPED_DATASET = "lspet"  # left and right are swapped for about 1 in 8 of its people
_ARMS_AND_LEGS = [1, 2, 3, 7, 8, 9], [4, 5, 6, 10, 11, 12]
_SIDE_SWAP_MARGIN = 5.0  # logits
_TORSO_KEYPOINTS = np.array(TORSO[2:]) - 2  # keypoints omit the pelvis and the neck


@dataclass(frozen=True)
class KeypointSample:
    """A (256, 256, 3) crop, with (13, 2) joints in its pixel coordinates.

    Attributes:
        labeled: (13,) whether each joint's position is known.
        visible: (13,) whether each joint is unoccluded.
        may_be_swapped: Whether the source dataset often swaps left and right labels.
    """

    crop: np.ndarray
    pixels: np.ndarray
    labeled: np.ndarray
    visible: np.ndarray
    may_be_swapped: bool = False

    def correct_sides(self, heatmaps: np.ndarray) -> "KeypointSample":
        """Swap suspect arm or leg labels if the backbone's (13, 64, 64) logits favor the swap."""
        columns, rows = (
            (self.pixels * heatmaps.shape[1] / COLOR_CROP_SIZE)
            .clip(0, heatmaps.shape[1] - 1)
            .astype(int)
            .T
        )
        logits, swapped_logits = (
            heatmaps[j, rows, columns].clip(min=-8) for j in (np.arange(13), _MIRRORED_JOINTS)
        )
        order = np.arange(13)
        for limbs in _ARMS_AND_LEGS if self.may_be_swapped else ():
            if ((swapped_logits - logits) * self.labeled)[limbs].sum() > _SIDE_SWAP_MARGIN:
                order[limbs] = _MIRRORED_JOINTS[limbs]
        return KeypointSample(
            self.crop, self.pixels[order], self.labeled[order], self.visible[order]
        )


class KeypointDataset:
    """One split's photos, in memory. Validation uses only LSP, with no augmentation but jitter."""

    def __init__(self, data: Path, split: str) -> None:
        self.augment = split != "validation"
        self._subjects: dict[str, list[tuple[ImagePyramid, PersonAnnotation]]] = {}
        for name in _DATASET_FRACTIONS if self.augment else ["lsp"]:
            self._subjects[name] = []
            for photo in read_labeled_photos(data, name, split):
                image = ImagePyramid(read_photo(photo.path))
                self._subjects[name] += [
                    (image, annotation)
                    for annotation in photo.annotations
                    if (annotation.flags > 0).sum() >= 4
                ]
        negative_paths = [photo.path for photo in read_labeled_photos(data, "negatives", split)]
        if self.augment:
            negative_paths += sorted(data.glob("depth/backgrounds/*/color/*"))
        self._negatives = [ImagePyramid(read_photo(path)) for path in negative_paths]

    def sample_crop(self, rng: Generator) -> KeypointSample:
        """Sample a crop of a person, or a negative with probability `_NEGATIVE_FRACTION`."""
        if rng.random() < _NEGATIVE_FRACTION:
            no_joints = np.zeros(13, bool)
            sample = KeypointSample(
                self._sample_negative_crop(rng), np.zeros((13, 2)), no_joints, no_joints
            )
            for _ in range(rng.choice([0, 0, 2, 5])):
                sample = _truncate_crop(rng, sample)
        else:
            sample = self._sample_person(rng)
            # Most photos are cropped tightly; fill the black padding so that it is not a cue.
            if self.augment and rng.random() < 0.5:
                outside = cv2.dilate(
                    cv2.inRange(sample.crop, (0, 0, 0), (0, 0, 0)), _DILATION_KERNEL
                )
                cv2.copyTo(self._sample_negative_crop(rng), cv2.medianBlur(outside, 5), sample.crop)
            if self.augment and rng.random() < 0.25:
                sample = self._add_occluder(rng, sample)
        if not self.augment:
            return sample
        if rng.random() < 0.2:
            sample = _truncate_crop(rng, sample)
        return replace(sample, crop=_augment_color(rng, sample.crop))

    def _sample_negative_crop(self, rng: Generator) -> np.ndarray:
        image = self._negatives[rng.integers(len(self._negatives))]
        size = np.array(image[0].shape[1::-1])
        center, side = size * rng.uniform(0.15, 0.85, 2), size.min() * rng.uniform(0.2, 1.3)
        return RotatedRoi(center, side, rng.normal(0, 0.3)).crop_image(image)

    def _sample_person(self, rng: Generator) -> KeypointSample:
        name = "lsp"
        if self.augment:
            name = str(rng.choice([*_DATASET_FRACTIONS], p=[*_DATASET_FRACTIONS.values()]))
        image, annotation = self._subjects[name][rng.integers(len(self._subjects[name]))]
        labeled = annotation.flags != UNLABELED
        roi = _jitter_roi(rng, _compute_roi(rng, annotation), 1 if self.augment else 0.5)
        roi = replace(roi, mirrored=self.augment and rng.random() < 0.5)
        crop, pixels = roi.crop_image(image), roi.from_image(annotation.pixels)
        visible = annotation.flags == VISIBLE
        if roi.mirrored:
            pixels = pixels[_MIRRORED_JOINTS]
            labeled = labeled[_MIRRORED_JOINTS]
            visible = visible[_MIRRORED_JOINTS]
        inside = ((pixels > 0) & (pixels < COLOR_CROP_SIZE - 1)).all(axis=1)
        return KeypointSample(
            crop, pixels, labeled & inside, visible & inside, name == _SIDE_SWAPPED_DATASET
        )

    def _add_occluder(self, rng: Generator, sample: KeypointSample) -> KeypointSample:
        """Paste another person, a desk-like rectangle or ellipses over the crop."""
        mask, occluder_choice = np.zeros((COLOR_CROP_SIZE, COLOR_CROP_SIZE), np.uint8), rng.random()
        occluder = self._sample_negative_crop(rng)
        if occluder_choice < 0.3:
            other = self._sample_person(rng)
            shift = np.array([rng.choice([-1, 1]) * rng.uniform(35, 90), rng.normal(0, 20)])
            occluder = cv2.warpAffine(other.crop, np.column_stack([np.eye(2), shift]), mask.shape)
            joints = (other.pixels + shift).round().astype(np.int32)
            for chain in (
                [0, 1, 4, 10, 7, 0, 4, 7, 1, 10],
                [1, 2, 3],
                [7, 8, 9],
                [4, 5, 6],
                [10, 11, 12],
            ):
                line = joints[chain][other.labeled[chain]]
                cv2.polylines(mask, [line], False, (1,), 24 if chain[0] == 0 else 16)
        elif occluder_choice < 0.55:
            left, right = (
                (0, COLOR_CROP_SIZE)
                if rng.random() < 0.5
                else np.sort(rng.integers(COLOR_CROP_SIZE, size=2))
            )
            top = rng.integers(95, 200)
            mask[top : top + rng.integers(25, 200), left:right] = 1
        else:
            for _ in range(rng.integers(1, 3)):
                center = sample.pixels[rng.integers(13)] + rng.normal(0, 12, 2)
                shape = center.tolist(), rng.uniform(15, 80, 2).tolist(), rng.uniform(0, 180)
                cv2.ellipse(mask, shape, (1,), -1)
        return _paste_occluder(sample, mask, occluder)


def _compute_roi(rng: Generator, annotation: PersonAnnotation) -> RotatedRoi:
    """Return the ROI as inference computes it: from the joints, or from a detector's box."""
    labeled = annotation.flags >= HIDDEN
    if labeled[_TORSO_KEYPOINTS].sum() >= 3 and rng.random() < 0.7:
        pixels = np.where(labeled[:, None], annotation.pixels, annotation.pixels[_MIRRORED_JOINTS])
        known = labeled | labeled[_MIRRORED_JOINTS]
        pixels[~known] = pixels[[1, 7]].mean(axis=0)
        return RotatedRoi.from_joints(prepend_midpoints(pixels))
    margin = 0.04 * (annotation.box[2:] - annotation.box[:2]).max()
    return RotatedRoi.from_box(annotation.box + margin * np.array([-1, -1, 1, 1]))


def _jitter_roi(rng: Generator, roi: RotatedRoi, strength: float) -> RotatedRoi:
    shift = strength * rng.normal(0, 0.035, 2)
    (zoom, rotation) = strength * rng.normal(0, (0.12, 0.22))
    return RotatedRoi(roi.center + roi.side * shift, roi.side * np.exp(zoom), roi.angle + rotation)


def _paste_occluder(
    sample: KeypointSample, mask: np.ndarray, occluder: np.ndarray
) -> KeypointSample:
    columns, rows = sample.pixels.round().clip(0, COLOR_CROP_SIZE - 1).astype(int).T
    visible = sample.visible & (mask[rows, columns] == 0)
    if visible.sum() < 3 <= sample.visible.sum():
        return sample
    return replace(sample, crop=cv2.copyTo(occluder, mask, sample.crop), visible=visible)


def _truncate_crop(rng: Generator, sample: KeypointSample) -> KeypointSample:
    """Zero the pixels beyond a random image edge, most often the one that removes the legs."""
    edge_angle = rng.choice([0, 0, 0, 2, 2, 1, 3]) * np.pi / 2 + rng.normal(0, 0.12)
    offsets = np.arange(COLOR_CROP_SIZE, dtype=np.float32) - COLOR_CROP_SIZE / 2
    outside = np.sin(edge_angle) * offsets + np.cos(edge_angle) * offsets[:, None] > rng.uniform(
        -30, 65
    )
    return _paste_occluder(sample, outside.view(np.uint8), np.zeros_like(sample.crop))


def _augment_color(rng: Generator, crop: np.ndarray) -> np.ndarray:
    """Randomize exposure and color, and add motion blur to some samples."""
    if rng.random() < 0.1:
        crop = cv2.cvtColor(cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    elif rng.random() < 0.2:
        crop = cv2.cvtColor(crop, cv2.COLOR_RGB2BGR)
    if rng.random() < 0.15:
        crop = cv2.blur(crop, (2 * int(rng.integers(5)) + 1, 2 * int(rng.integers(3)) + 1))
    gain = np.exp(rng.normal(-0.1, 0.3) + rng.normal(0, 0.07, 3))
    curve = np.linspace(0, 1, 256)[:, None, None] ** np.exp(rng.normal(0, 0.25)) * gain
    return cv2.LUT(crop, (255 * curve.clip(0, 1)).astype(np.uint8))

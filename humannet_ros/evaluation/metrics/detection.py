"""Recall and precision against bounding boxes in the image."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from humannet_ros.datasets.depth_labels import SCORED_JOINT_INDICES, LabeledBox
from humannet_ros.geometry.matching import compute_iou, solve_assignment
from humannet_ros.geometry.skeleton import JOINTS
from humannet_ros.structures.person import Person

BOX_GROWTH = 0.10  # fraction of a labeled box's size
RANGE_TOLERANCE = 0.5  # meters
JOINT_BOX_PADDING = 5  # pixels
MIN_IOU = 0.05
_RANGE_JOINT_INDICES = [JOINTS.index(name) for name in ("neck", "left_hip", "right_hip")]


@dataclass(frozen=True)
class DetectionScore:
    """Counts over a set of frames. The field names are report keys.

    A ratio with a zero denominator is 0, so that a detector that finds nothing scores 0.
    """

    frames: int
    people: int
    found: int
    false: int
    recall: float
    precision: float


def score_detections(
    frames: Iterable[tuple[Sequence[Person], Sequence[LabeledBox]]],
) -> DetectionScore:
    """Score each frame's detections against its labeled boxes."""
    counter = DetectionCounter()
    for detections, labels in frames:
        counter.add(detections, labels)
    return counter.compute_score()


class DetectionCounter:
    """Accumulates a `DetectionScore`, one frame at a time."""

    def __init__(self) -> None:
        self._frame_count = self._person_count = self._found_count = self._false_count = 0

    def add(
        self, detections: Sequence[Person], labels: Sequence[LabeledBox]
    ) -> tuple[list[tuple[int, int]], list[int]]:
        """Count one frame, and return the result of `match_boxes`."""
        pairs, false_positives = match_boxes(detections, labels)
        self._frame_count += 1
        self._person_count += sum(not label.ignore for label in labels)
        self._found_count += len(pairs)
        self._false_count += len(false_positives)
        return pairs, false_positives

    def compute_score(self) -> DetectionScore:
        """Return the score of all frames so far."""
        people, found, false = self._person_count, self._found_count, self._false_count
        recall, precision = found / max(people, 1), found / max(found + false, 1)
        return DetectionScore(self._frame_count, people, found, false, recall, precision)


def match_boxes(
    detections: Sequence[Person], labels: Sequence[LabeledBox]
) -> tuple[list[tuple[int, int]], list[int]]:
    """Return one frame's (detection, label) index pairs, and the indices of false positives."""
    inside = np.array([[_is_in_box(d, label) for label in labels] for d in detections], bool)
    inside = inside.reshape(len(detections), len(labels))
    joint_boxes = np.array([_compute_joint_box(detection) for detection in detections])
    ious = compute_iou(joint_boxes, np.array([label.box for label in labels]))
    ignored = np.array([label.ignore for label in labels], bool)
    pairs = solve_assignment(-ious, inside & ~ignored & (ious > MIN_IOU))
    is_false = ~(inside & ignored).any(axis=1)
    is_false[[detection for detection, _ in pairs]] = False
    return pairs, np.flatnonzero(is_false).tolist()


def is_facing_away(person: Person) -> bool:
    """Return whether the person's forward axis points away from the camera."""
    return bool(person.box.axes[:, 0] @ person.box.center > 0)


def _is_in_box(person: Person, label: LabeledBox) -> bool:
    """Return whether two joints project into the grown box, with the neck or a hip in its range."""
    low, high = np.reshape(label.box, (2, 2))
    half_size = (high - low) * (1 + BOX_GROWTH) / 2
    offsets = person.pixels[SCORED_JOINT_INDICES] - (low + high) / 2
    inside = (np.abs(offsets) <= half_size).all(axis=1)
    z, (near, far) = person.joints[_RANGE_JOINT_INDICES, 2], label.range or (-np.inf, np.inf)
    in_range = (z >= near - RANGE_TOLERANCE) & (z <= far + RANGE_TOLERANCE)
    return bool(inside.sum() >= 2 and in_range.any())


def _compute_joint_box(person: Person) -> np.ndarray:
    pixels = person.pixels[SCORED_JOINT_INDICES]
    return np.r_[pixels.min(axis=0) - JOINT_BOX_PADDING, pixels.max(axis=0) + JOINT_BOX_PADDING]

"""Matching of detections to simulated people, and their joint and body errors without alignment."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from humannet_ros.geometry.matching import solve_assignment
from humannet_ros.geometry.skeleton import JOINTS
from humannet_ros.structures.person import Person

MAX_RANGE = 6.0
"""Maximum distance from the camera to a required person's pelvis, meters."""
MIN_VISIBLE_FRACTION = 0.3
"""Minimum visible fraction of a required person."""
MATCH_DISTANCE = 0.5
"""Maximum distance between a detection and its ground truth person, meters."""
_PELVIS = JOINTS.index("pelvis")


class GroundTruthPerson(Protocol):
    """A simulated person: `joints` and `body` as in `Person`, and the `visible` fraction."""

    @property
    def joints(self) -> np.ndarray: ...

    @property
    def body(self) -> np.ndarray: ...

    @property
    def visible(self) -> float: ...


@dataclass(frozen=True)
class BodyScore:
    """Mean errors in millimeters, or None without samples. The field names are report keys.

    Attributes:
        scenes: Number of scenes.
        people: Number of required people.
        found: Fraction of them that match a detection.
        joint_error_mm: Over all 15 joints of the matched people, including occluded joints.
        body_error_mm: Between corresponding points, over the matched people.
        joint_error_with_missed_mm: Including each missed person against the nearest detection.
        without_detection: People excluded from that error because their scene has no detection.
        false_per_scene: Detections that match no person, required or not.
    """

    scenes: int
    people: int
    found: float
    joint_error_mm: float | None
    body_error_mm: float | None
    joint_error_with_missed_mm: float | None
    without_detection: int
    false_per_scene: float


@dataclass(frozen=True, eq=False)
class Matching:
    """The matching of one frame's detections to its ground truth people.

    Attributes:
        distances: (people, detections) mean joint distances, meters.
        required: Indices of the people who are near and visible enough to be required.
        pairs: Detection index by person index, for the required people who have one.
        false_positives: Indices of the detections that match no person, required or not.
    """

    distances: np.ndarray
    required: list[int]
    pairs: dict[int, int]
    false_positives: list[int]

    @property
    def missed(self) -> list[int]:
        """Indices of the required people without a detection."""
        return [index for index in self.required if index not in self.pairs]


def compute_required_mask(joints: np.ndarray, visible_fractions: np.ndarray) -> np.ndarray:
    """Return the (N,) mask of people who must be detected, from their (N, 15, 3) `joints`."""
    ranges = np.linalg.norm(joints[:, _PELVIS], axis=1)
    return (ranges <= MAX_RANGE) & (visible_fractions >= MIN_VISIBLE_FRACTION)


def match_people(
    detections: Sequence[Person], joints: np.ndarray, visible_fractions: np.ndarray
) -> Matching:
    """Match `detections` one to one to (N, 15, 3) ground truth `joints`, by mean joint distance."""
    detected = np.reshape([detection.joints for detection in detections], (-1, len(JOINTS), 3))
    distances = np.linalg.norm(joints[:, None] - detected, axis=-1).mean(axis=-1)
    allowed = distances <= MATCH_DISTANCE
    required = np.flatnonzero(compute_required_mask(joints, visible_fractions)).tolist()
    required_pairs = solve_assignment(distances[required], allowed[required])
    pairs = {required[row]: column for row, column in required_pairs}
    true_positives = {column for _, column in solve_assignment(distances, allowed)}
    return Matching(distances, required, pairs, sorted(set(range(len(detected))) - true_positives))


def score_bodies(
    scenes: Iterable[tuple[Sequence[Person], Sequence[GroundTruthPerson]]],
) -> BodyScore:
    """Score each scene's detections against all of its ground truth people."""
    joint_errors: list[float] = []
    body_errors: list[float] = []
    missed_errors: list[float] = []
    scene_count = person_count = false_count = 0
    for detections, people in scenes:
        joints = np.reshape([person.joints for person in people], (-1, len(JOINTS), 3))
        matching = match_people(detections, joints, np.array([p.visible for p in people]))
        for row, column in matching.pairs.items():
            joint_errors.append(matching.distances[row, column])
            point_errors = np.linalg.norm(people[row].body - detections[column].body, axis=-1)
            body_errors.append(float(point_errors.mean()))
        if detections:
            missed_errors += [matching.distances[row].min() for row in matching.missed]
        false_count += len(matching.false_positives)
        person_count += len(matching.required)
        scene_count += 1
    return BodyScore(
        scenes=scene_count,
        people=person_count,
        found=len(joint_errors) / max(person_count, 1),
        joint_error_mm=_compute_mean_mm(joint_errors),
        body_error_mm=_compute_mean_mm(body_errors),
        joint_error_with_missed_mm=_compute_mean_mm(joint_errors + missed_errors),
        without_detection=person_count - len(joint_errors) - len(missed_errors),
        false_per_scene=false_count / max(scene_count, 1),
    )


def _compute_mean_mm(errors_meters: list[float]) -> float | None:
    return 1000 * float(np.mean(errors_meters)) if errors_meters else None

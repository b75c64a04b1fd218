"""Selection and visualization of the worst frames of an evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import cv2
import numpy as np

from humannet_ros.datasets.ground_truth import FrameGroundTruth
from humannet_ros.datasets.surface_sampling import sample_surface
from humannet_ros.evaluation.metrics.bodies import Matching
from humannet_ros.evaluation.metrics.unlabeled import DepthFit
from humannet_ros.geometry.boxes import compute_upright_axes
from humannet_ros.geometry.camera import MIN_DEPTH
from humannet_ros.geometry.skeleton import BONES
from humannet_ros.io.calibration.camera_file import resize_camera
from humannet_ros.structures.frame import Frame
from humannet_ros.structures.person import Person
from humannet_ros.visualization.overlay import draw_people

MIN_CASE_SPACING = 30
"""Frames of a sequence between two failure cases."""
_MAX_CASE_COUNT = 6
_IMAGE_HEIGHT = 480  # pixels
_SIDE_VIEW_WIDTH, _SIDE_VIEW_HEIGHT = 1.8, 2.4  # meters along the line of sight, and vertically
_SIDE_VIEW_HALF_THICKNESS = 0.5  # meters to either side of the person
_GROUND_TRUTH_BGR, _MISSED_BGR = (60, 160, 0), (40, 40, 230)
_DETECTION_BGR, _DEPTH_BGR = (200, 60, 170), (140, 140, 140)


@dataclass(frozen=True, eq=False)
class FailureCase:
    """A candidate for the worst frames.

    Attributes:
        severity: Sort key; higher is worse.
        reason: A short description of the error.
        frame: The input, with depth.
        people: The reported people.
        focus: (3,) pelvis of the person with the error.
        ground_truth: If the dataset has any.
        missed: Indices of the missed people in `ground_truth`.
    """

    severity: float
    reason: str
    frame: Frame
    people: Sequence[Person]
    focus: np.ndarray
    ground_truth: FrameGroundTruth | None = None
    missed: Sequence[int] = ()


def build_labeled_case(
    frame: Frame, people: Sequence[Person], ground_truth: FrameGroundTruth, matching: Matching
) -> FailureCase | None:
    """Rate a frame by its misses and false positives, then by its largest joint error."""
    errors = {row: matching.distances[row, column] for row, column in matching.pairs.items()}
    missed, false_positives = matching.missed, matching.false_positives
    skeletons = [ground_truth.joints[index] for index in missed]
    skeletons += [people[index].joints for index in false_positives]
    counts = {"missed": len(missed), "false": len(false_positives)}
    reasons = [f"{count} {name}" for name, count in counts.items() if count]
    severity = float(len(skeletons))
    if errors:
        worst_index = max(errors, key=errors.__getitem__)
        skeletons.append(ground_truth.joints[worst_index])
        reasons.append(f"joint error up to {1000 * errors[worst_index]:.0f} mm")
        severity += errors[worst_index]
    if not skeletons:
        return None
    reason, pelvis = ", ".join(reasons), skeletons[0][0]
    return FailureCase(severity, reason, frame, people, pelvis, ground_truth, missed)


def build_unlabeled_case(
    frame: Frame, people: Sequence[Person], fits: dict[Person, DepthFit]
) -> FailureCase | None:
    """Rate a frame by the body that fits its depth image worst."""
    if not fits:
        return None
    person, fit = max(fits.items(), key=lambda item: item[1].severity)
    reason = (
        f"#{person.id} is {1000 * fit.error:.0f} mm from the measured depth, "
        f"{fit.seen_through:.0%} of which is behind the body"
    )
    return FailureCase(fit.severity, reason, frame, people, person.joints[0])


class _RatedCase(Protocol):
    @property
    def severity(self) -> float: ...


_Case = TypeVar("_Case", bound=_RatedCase)


@dataclass(frozen=True, eq=False)
class _CaseEntry(Generic[_Case]):
    recording: str
    frame_index: int
    case: _Case


class WorstCases(Generic[_Case]):
    """Retains the most severe failure cases."""

    def __init__(self) -> None:
        self._entries: list[_CaseEntry[_Case]] = []

    def add(self, case: _Case, recording: str, frame_index: int, min_spacing: int) -> None:
        """Add a candidate. Of one recording's cases within `min_spacing` frames, one is kept."""
        neighbors = [
            entry
            for entry in self._entries
            if entry.recording == recording and frame_index - entry.frame_index < min_spacing
        ]
        if all(case.severity > entry.case.severity for entry in neighbors):
            entries = [entry for entry in self._entries if entry not in neighbors]
            entries.append(_CaseEntry(recording, frame_index, case))
            self._entries = sorted(entries, key=lambda e: -e.case.severity)[:_MAX_CASE_COUNT]

    def list_cases(self) -> list[tuple[str, _Case]]:
        """Return each case with its recording's name, worst first."""
        return [(entry.recording, entry.case) for entry in self._entries]


def draw_failure_case(case: FailureCase) -> bytes:
    """Return a JPEG of the annotated depth image, with a side view of `case.focus` on its right."""
    frame, ground_truth = case.frame, case.ground_truth
    assert frame.depth is not None
    assert frame.camera is not None
    depth, pinhole = frame.camera.undistort(frame.depth, frame.depth_scale)
    scale = min(_IMAGE_HEIGHT / pinhole.height, 2 * _IMAGE_HEIGHT / pinhole.width)
    size = [max(round(scale * side), 1) for side in (pinhole.width, pinhole.height)]
    resized_depth = cv2.resize(depth, size, interpolation=cv2.INTER_NEAREST_EXACT)
    camera = resize_camera(pinhole, resized_depth)
    front = draw_people(resized_depth, camera, case.people)
    for index, joints in enumerate(ground_truth.joints if ground_truth else ()):
        if index in case.missed or (ground_truth and ground_truth.visible[index] > 0):
            pixels = np.rint(camera.project(joints).clip(-1e5, 1e5)).astype(np.int32)
            bones = [pixels[[a, b]] for a, b in BONES if joints[[a, b], 2].min() > MIN_DEPTH]
            color, thickness = (_MISSED_BGR, 3) if index in case.missed else (_GROUND_TRUTH_BGR, 2)
            cv2.polylines(front, bones, False, color, thickness, cv2.LINE_AA)
    front = cv2.copyMakeBorder(front, 0, _IMAGE_HEIGHT - len(front), 0, 0, cv2.BORDER_CONSTANT)
    image = np.hstack([front, _draw_side_view(case, pinhole.compute_cloud(depth))])
    return cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, 85))[1].tobytes()


def _draw_side_view(case: FailureCase, cloud: np.ndarray) -> np.ndarray:
    """Draw an orthographic view perpendicular to the line of sight, with the camera on the left."""
    ground_truth, pixels_per_meter = case.ground_truth, _IMAGE_HEIGHT / _SIDE_VIEW_HEIGHT
    up = ground_truth.up if ground_truth else case.people[0].box.axes[:, 2]
    axes = compute_upright_axes(case.focus, up)
    rng, layers = np.random.default_rng(0), [(cloud, _DEPTH_BGR)]
    if ground_truth:
        layers += [
            (sample_surface(rng, vertices, ground_truth.faces), _GROUND_TRUTH_BGR)
            for vertices in ground_truth.vertices
        ]
    layers += [(person.body, _DETECTION_BGR) for person in case.people]
    width = round(pixels_per_meter * _SIDE_VIEW_WIDTH)
    image = np.full((_IMAGE_HEIGHT, width, 3), 250, np.uint8)
    for points, color in layers:
        forward, lateral, height = ((points - case.focus) @ axes).T
        columns = np.rint(pixels_per_meter * (forward + _SIDE_VIEW_WIDTH / 2))
        rows = np.rint(pixels_per_meter * (_SIDE_VIEW_HEIGHT / 2 - height))
        inside = np.abs(lateral) < _SIDE_VIEW_HALF_THICKNESS
        inside &= (columns >= 0) & (columns < width) & (rows >= 0) & (rows < _IMAGE_HEIGHT)
        image[rows[inside].astype(int), columns[inside].astype(int)] = color
    return image

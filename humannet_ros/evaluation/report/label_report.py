"""The part of a report that compares the results with labeled boxes."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from humannet_ros.datasets.depth_labels import LabeledBox
from humannet_ros.evaluation.metrics import Metrics
from humannet_ros.evaluation.metrics.detection import DetectionCounter
from humannet_ros.evaluation.metrics.histogram import Histogram
from humannet_ros.evaluation.metrics.identity import (
    IdentityFrame,
    IdentityMatcher,
    compare_boxes,
    import_motrics,
    score_sequences,
)
from humannet_ros.evaluation.metrics.labeled_boxes import LabelView, compare_with_labels
from humannet_ros.evaluation.report.box_pictures import (
    BoxSnapshot,
    draw_detection_errors,
    draw_switch,
)
from humannet_ros.evaluation.report.failure_cases import WorstCases
from humannet_ros.geometry.matching import compute_iou
from humannet_ros.structures.frame import Frame
from humannet_ros.structures.person import Person

MAX_SWITCH_PICTURE_COUNT = 48
_MAX_SNAPSHOT_COUNT = 64  # people whose latest match is kept for a picture; each holds a frame


@dataclass(frozen=True, eq=False)
class _DetectionCase:
    severity: int
    snapshot: BoxSnapshot
    missed: list[int]
    false_positives: list[int]


class LabelReport:
    """Scores labeled frames, and keeps pictures of the identity switches and the worst frames.

    Args:
        identities: Whether the labels have ids and the frames are tracked.
        case_spacing: Minimum difference between the indices of two of the worst frames.

    Raises:
        MissingExtraError: `identities` is set, and motrics is not installed.
    """

    def __init__(self, *, identities: bool, case_spacing: int) -> None:
        if identities:
            import_motrics()
        self._identities, self._case_spacing = identities, case_spacing
        self._detections, self._box_ious = DetectionCounter(), Histogram()
        self._worst_cases = WorstCases[_DetectionCase]()
        self._identity_frames: list[IdentityFrame] = []
        self._matcher = IdentityMatcher()
        self._true_ids: dict[int | str | None, int] = {}  # an integer for each label's id
        self._last_frame_names: dict[int, str] = {}
        self._last_matches: dict[int, tuple[BoxSnapshot, int, int]] = {}  # oldest first
        self._switches: list[Metrics] = []
        self._switch_pictures: list[bytes] = []

    def add(
        self,
        frame: Frame,
        frame_index: int,
        people: Sequence[Person],
        labels: Sequence[LabeledBox],
        view: LabelView,
    ) -> None:
        """Score the reported `people` of the next labeled frame."""
        comparison = compare_with_labels(people, labels, view)
        snapshot = BoxSnapshot(frame, view, comparison)
        pairs, false_positives = self._detections.add(comparison.people, comparison.labels)
        ious = compute_iou(comparison.person_boxes, comparison.label_boxes)
        for pair in pairs:
            self._box_ious.add(float(ious[pair]))
        found = {label_index for _, label_index in pairs}
        missed = [
            i for i, label in enumerate(comparison.labels) if not (label.ignore or i in found)
        ]
        if severity := len(missed) + len(false_positives):
            case = _DetectionCase(severity, snapshot, missed, false_positives)
            self._worst_cases.add(case, "", frame_index, self._case_spacing)
        if self._identities:
            self._add_identities(snapshot)

    def summarize(self) -> Metrics:
        """Return the metrics, every identity switch, and the worst frames."""
        score = score_sequences([self._identity_frames]) if self._identities else None
        return {
            **asdict(self._detections.compute_score()),
            "box_iou": self._box_ious.summarize(),
            "identities": score and asdict(score),
            "switches": self._switches,
            "worst": [
                {
                    "frame": case.snapshot.frame.name,
                    "missed": len(case.missed),
                    "false": len(case.false_positives),
                }
                for _, case in self._worst_cases.list_cases()
            ],
        }

    def draw_pictures(self) -> dict[str, list[bytes]]:
        """Return JPEG images for "worst" in `summarize`, and for the first of its "switches"."""
        worst = [
            draw_detection_errors(case.snapshot, case.missed, case.false_positives)
            for _, case in self._worst_cases.list_cases()
        ]
        return {"switches": self._switch_pictures, "worst": worst}

    def _add_identities(self, snapshot: BoxSnapshot) -> None:
        comparison = snapshot.comparison
        true_ids = [
            -1 if label.ignore else self._true_ids.setdefault(label.id, len(self._true_ids))
            for label in comparison.labels
        ]
        frame = compare_boxes(
            true_ids,
            comparison.label_boxes,
            [person.id for person in comparison.people],
            comparison.person_boxes,
            ignored=[label.ignore for label in comparison.labels],
        )
        self._identity_frames.append(frame)
        for match in self._matcher.match_frame(frame):
            label_index = true_ids.index(match.true_id)
            before = self._last_matches.pop(match.true_id, None)
            after = self._last_matches[match.true_id] = snapshot, label_index, match.track_id
            if match.is_switch:
                self._switches.append(
                    {
                        "label_id": comparison.labels[label_index].id,
                        "previous_frame": self._last_frame_names[match.true_id],
                        "previous_id": match.previous_track_id,
                        "frame": snapshot.frame.name,
                        "id": match.track_id,
                    }
                )
                if len(self._switch_pictures) < MAX_SWITCH_PICTURE_COUNT:
                    self._switch_pictures.append(
                        draw_switch([before, after] if before else [after])
                    )
            self._last_frame_names[match.true_id] = snapshot.frame.name
        for true_id in list(self._last_matches)[:-_MAX_SNAPSHOT_COUNT]:
            del self._last_matches[true_id]

"""Per-frame accuracy against ground truth: recall, precision, and box, surface and joint errors."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from humannet_ros.datasets.ground_truth import FrameGroundTruth
from humannet_ros.datasets.surface_sampling import sample_surface
from humannet_ros.evaluation.metrics import Metrics, surfaces
from humannet_ros.evaluation.metrics.bodies import MATCH_DISTANCE, Matching, match_people
from humannet_ros.evaluation.metrics.calibration import Reliability
from humannet_ros.evaluation.metrics.groups import Group, assign_groups
from humannet_ros.evaluation.metrics.histogram import Histogram
from humannet_ros.geometry.skeleton import JOINTS
from humannet_ros.structures.person import Person

MISS_VALUES = {
    "box_iou": 0.0,
    "chamfer": MATCH_DISTANCE,
    "emd": MATCH_DISTANCE,
    "point_to_surface": MATCH_DISTANCE,
    "joint_error": MATCH_DISTANCE,
}
"""The per-person metrics, and the value of each for a missed person. Distances are in meters."""
_GOLDEN_RATIO_FRACTION = 0.618


@dataclass(frozen=True)
class MetricBudget:
    """Limits the expensive metrics.

    Attributes:
        frame_count: Number of frames that will be scored.
        emd_count: Maximum number of people with an exact EMD, spread evenly over the frames.
        surface_stride: Boxes and surfaces are compared in every nth frame; 0 disables them.
        point_to_surface: Whether to compute the point-to-surface distance, which needs Open3D.
    """

    frame_count: int
    emd_count: int = 0
    surface_stride: int = 1
    point_to_surface: bool = False


class _GroupMetrics:
    """The per-person metrics of one group of ground truth people."""

    def __init__(self) -> None:
        self.person_count = self.found_count = 0
        self.histograms = {name: Histogram() for name in MISS_VALUES}

    def add(self, values: dict[str, float] | None) -> None:
        """Add one person's metrics, or None for a miss."""
        self.person_count += 1
        if values is not None:
            self.found_count += 1
            for name, value in values.items():
                self.histograms[name].add(value)

    def summarize(self) -> Metrics:
        return {
            "people": self.person_count,
            "recall": self.found_count / self.person_count,
            **{name: {"count": h.count, "mean": h.mean} for name, h in self.histograms.items()},
        }

    def compute_mean_with_misses(self, name: str) -> float | None:
        """Weight `MISS_VALUES` by the miss rate of all people, not only of those measured."""
        recall, mean = self.found_count / max(self.person_count, 1), self.histograms[name].mean
        if not self.person_count or (mean is None and self.found_count):
            return None
        return recall * (mean or 0) + (1 - recall) * MISS_VALUES[name]


class AccuracyMetrics:
    """Accumulates the metrics that need ground truth but no tracking, in bounded memory."""

    def __init__(self, architecture: str, budget: MetricBudget) -> None:
        self._architecture, self._budget = architecture, budget
        self._frame_count = self._false_count = 0
        self._overall = _GroupMetrics()
        self._breakdowns: dict[str, dict[Group, _GroupMetrics]] = defaultdict(
            lambda: defaultdict(_GroupMetrics)
        )
        self._lower_bounds = {"emd": Histogram(), "chamfer": Histogram()}
        self._joint_errors = np.zeros((2, 2, len(JOINTS)))  # hidden or visible, sum or count, joint
        self._reliability = Reliability()

    def add(self, people: Sequence[Person], ground_truth: FrameGroundTruth) -> Matching:
        """Score the next frame, and return its matching."""
        matching = match_people(people, ground_truth.joints, ground_truth.visible)
        for index in matching.required:
            values = None
            if index in matching.pairs:
                values = self._score_person(people[matching.pairs[index]], ground_truth, index)
            self._overall.add(values)
            for breakdown, group in assign_groups(ground_truth, index).items():
                self._breakdowns[breakdown][group].add(values)
        for index, person in enumerate(people):
            if person.motion is None or person.motion.seen:
                self._reliability.add(person.score, is_true=index not in matching.false_positives)
        self._false_count += len(matching.false_positives)
        self._frame_count += 1
        return matching

    def summarize(self) -> Metrics:
        """Return the metrics of all frames so far."""
        overall, found_count = self._overall, self._overall.found_count
        hidden, visible = self._joint_errors.sum(axis=2)
        error_sums, counts = self._joint_errors.sum(axis=0)
        return {
            "frames": self._frame_count,
            "people": overall.person_count,
            "found": found_count,
            "false": self._false_count,
            "recall": _divide(found_count, overall.person_count),
            "precision": _divide(found_count, found_count + self._false_count),
            **{
                name: {"with_missed": overall.compute_mean_with_misses(name), **each.summarize()}
                for name, each in overall.histograms.items()
            },
            "perfect_body": {name: each.mean for name, each in self._lower_bounds.items()},
            "joints": {
                "seen": _divide(*visible),
                "hidden": _divide(*hidden),
                "each": dict(zip(JOINTS, map(_divide, error_sums, counts), strict=True)),
            },
            "breakdowns": {
                breakdown: {group.name: groups[group].summarize() for group in sorted(groups)}
                for breakdown, groups in self._breakdowns.items()
            },
            "reliability": self._reliability.summarize(),
        }

    def _score_person(
        self, person: Person, ground_truth: FrameGroundTruth, index: int
    ) -> dict[str, float]:
        errors = np.linalg.norm(person.joints - ground_truth.joints[index], axis=1)
        visible = ground_truth.visibility[index].astype(bool)
        self._joint_errors += [(errors * mask, mask) for mask in (~visible, visible)]
        values, stride = {"joint_error": float(errors.mean())}, self._budget.surface_stride
        if stride and self._frame_count % stride == 0:
            values |= self._compare_surfaces(person, ground_truth, index)
        return values

    def _compare_surfaces(
        self, person: Person, ground_truth: FrameGroundTruth, index: int
    ) -> dict[str, float]:
        rng = np.random.default_rng((self._frame_count, index))
        vertices, faces, body = ground_truth.vertices[index], ground_truth.faces, person.body
        if ground_truth.points is None:
            points = sample_surface(rng, vertices, faces)
        else:
            points = ground_truth.points[index]
        joints, rotations = ground_truth.joints[index], ground_truth.rotations[index]
        box = surfaces.fit_ground_truth_box(
            vertices, joints, rotations, ground_truth.up, self._architecture
        )
        values = {
            "box_iou": surfaces.compute_box_iou(person.box, box),
            "chamfer": surfaces.compute_chamfer_distance(body, points),
        }
        if self._budget.point_to_surface:
            values["point_to_surface"] = surfaces.compute_point_to_surface(body, vertices, faces)
        if self._is_emd_due():
            ideal = surfaces.sample_ideal_body(rng, vertices, faces)
            values["emd"] = surfaces.compute_emd(body, points)
            self._lower_bounds["emd"].add(surfaces.compute_emd(ideal, points))
            self._lower_bounds["chamfer"].add(surfaces.compute_chamfer_distance(ideal, points))
        return values

    def _is_emd_due(self) -> bool:
        """Select one person in each of `emd_count` equal intervals, at a varying offset.

        A fixed offset would sample the `paper` preset's turntable at the same few angles.
        """
        budget, done_count = self._budget, self._lower_bounds["emd"].count
        if done_count >= budget.emd_count:
            return False
        interval = done_count + done_count * _GOLDEN_RATIO_FRACTION % 1
        return self._frame_count >= int(interval * budget.frame_count / budget.emd_count)


def _divide(numerator: float, denominator: float) -> float | None:
    return float(numerator / denominator) if denominator else None

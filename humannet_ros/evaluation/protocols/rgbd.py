"""The `rgbd` protocol: what color adds to depth on real frames, and its own range error."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from humannet_ros.datasets.depth_labels import read_boxes
from humannet_ros.errors import InputError
from humannet_ros.evaluation.fault_log import FaultLog
from humannet_ros.evaluation.metrics import Metrics
from humannet_ros.evaluation.metrics.detection import score_detections
from humannet_ros.evaluation.protocols.validation_sets import (
    ProgressDisplay,
    check_labels,
    count_false_positives,
    hide_progress,
    list_validation_sets,
    summarize_detections,
    summarize_false_positives,
)
from humannet_ros.geometry.floor import fit_floor
from humannet_ros.geometry.matching import solve_assignment
from humannet_ros.geometry.skeleton import TORSO
from humannet_ros.io.images.directories import open_depth_images
from humannet_ros.io.images.image_sources import DepthImageSource
from humannet_ros.pipeline.pipeline import Pipeline
from humannet_ros.structures.frame import Frame
from humannet_ros.structures.perception import Perception
from humannet_ros.structures.person import Person

MAX_LATERAL_DISTANCE = 0.3
"""Distance perpendicular to the line of sight within which two torsos match, meters."""

PersonPair = tuple[Person, Person]
"""One person as detected in color only, and in depth only."""


@dataclass(frozen=True)
class RgbdEvaluation:
    """Runs a pipeline in mode rgbd on independent frames: on both images, and on each alone.

    Attributes:
        data_directory: Contains `depth/people` and `depth/empty`.
        pipeline: Its `camera_height` is changed for single frames, and restored.
        progress: Wraps each set's frames.
        faults: Receives the input faults of the runs on both images.
    """

    data_directory: Path
    pipeline: Pipeline
    progress: ProgressDisplay = hide_progress
    faults: FaultLog = field(default_factory=FaultLog)

    def evaluate_rgbd(self) -> Metrics:
        """Return detection scores with and without color, range errors and false positives."""
        fused_scores, depth_scores, ranges = {}, {}, defaultdict(list)
        for directory, source in self._open_color_sets("people"):
            labels, fused_results, depth_results = read_boxes(directory), [], []
            check_labels(directory, source, labels)
            for frame in self.progress(source, description=directory.name):
                if frame.name not in labels:
                    continue
                depth_only = self.pipeline.perceive_frame(replace(frame, color=None))
                fused = self._perceive_both(frame, directory.name)
                depth_results.append((depth_only.people, labels[frame.name]))
                fused_results.append((fused.people, labels[frame.name]))
                for estimated, measured in self._match_color_only(frame, depth_only):
                    ranges[estimated.range_from].append(_compute_ranges(estimated, measured))
            fused_scores[directory.name] = score_detections(fused_results)
            depth_scores[directory.name] = score_detections(depth_results)
        if not fused_scores:
            parent = self.data_directory / "depth" / "people"
            raise InputError(f"no set in {parent} has a color directory")
        return {
            **summarize_detections(fused_scores),
            "depth_alone": summarize_detections(depth_scores),
            "color_range": {
                source: _summarize_ranges(np.array(ranges[source])) for source in sorted(ranges)
            },
            "empty": self._evaluate_empty(),
        }

    def _evaluate_empty(self) -> Metrics:
        counts: dict[str, list[int]] = {}
        for directory, source in self._open_color_sets("empty"):
            name = directory.name
            counts[name] = [
                count_false_positives(self._perceive_both(frame, name), f"{name}/{frame.name}")
                for frame in self.progress(source, description=name)
            ]
        return summarize_false_positives(counts)

    def _open_color_sets(self, category: str) -> Iterator[tuple[Path, DepthImageSource]]:
        for directory in list_validation_sets(self.data_directory, category):
            if (directory / "color").is_dir():
                yield directory, open_depth_images(directory, color=True)

    def _perceive_both(self, frame: Frame, set_name: str) -> Perception:
        name = f"{set_name}/{frame.name}"
        if frame.color is None:
            raise InputError(f"frame {name} has no color image, although its set has color")
        return self.faults.record(self.pipeline.perceive_frame(frame), name)

    def _match_color_only(self, frame: Frame, depth_only: Perception) -> Iterator[PersonPair]:
        """Match color's people to depth's: first without the camera mount, then with it.

        The floor that is fitted to the depth image substitutes for a measured mount.
        """
        if not depth_only.people or depth_only.depth is None:
            return
        pipeline, config = self.pipeline, self.pipeline.config
        color_frame = replace(frame, depth=None)
        people = pipeline.perceive_frame(color_frame).people
        yield from match_by_direction(people, depth_only.people)
        if floor := fit_floor(depth_only.depth, depth_only.camera, depth_only.up):
            pipeline.configure(replace(config, camera_height=floor.height))
            try:
                people = pipeline.perceive_frame(replace(color_frame, up=floor.up)).people
            finally:
                pipeline.configure(config)
            pairs = match_by_direction(people, depth_only.people)
            yield from (pair for pair in pairs if pair[0].range_from == "floor")


def match_by_direction(estimated: list[Person], measured: list[Person]) -> list[PersonPair]:
    """Match people one to one by the direction of their torsos, ignoring `estimated` ranges."""
    rays, positions = (
        np.reshape([_compute_torso_center(person) for person in people], (-1, 3))
        for people in (estimated, measured)
    )
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    distances = np.linalg.norm(np.cross(rays[:, None], positions), axis=2)
    pairs = solve_assignment(distances, distances <= MAX_LATERAL_DISTANCE)
    return [(estimated[row], measured[column]) for row, column in pairs]


def _compute_torso_center(person: Person) -> np.ndarray:
    return person.joints[TORSO].mean(axis=0)


def _compute_ranges(estimated: Person, measured: Person) -> tuple[float, ...]:
    """Return both ranges, and the estimate's standard deviation and near bound, in meters."""
    estimate, reference = (
        float(np.linalg.norm(_compute_torso_center(person))) for person in (estimated, measured)
    )
    stddev, near_bound = estimated.range_deviation * estimate, estimated.near_scale * estimate
    return estimate, reference, stddev, near_bound


def _summarize_ranges(rows: np.ndarray) -> Metrics:
    estimates, references, stddevs, near_bounds = rows.T
    errors = estimates - references
    return {
        "people": len(rows),
        "median_error": float(np.median(np.abs(errors))),
        "median_share": float(np.median(np.abs(errors) / references)),
        "percentile_95_share": float(np.percentile(np.abs(errors) / references, 95)),
        "bias_share": float(np.median(errors / references)),
        "within_two_deviations": float(np.mean(np.abs(errors) <= 2 * stddevs)),
        "near_bound_holds": float(np.mean(near_bounds <= references)),
    }

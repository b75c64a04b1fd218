"""The single-frame depth protocols: `joints`, `people`, `five`, `empty` and `synthetic`."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TypeVar

import numpy as np

from humannet_ros.datasets.depth_labels import (
    SCORED_JOINT_INDICES,
    read_boxes,
    read_kinect_joints,
)
from humannet_ros.evaluation.defaults import SYNTHETIC_SCENE_COUNT
from humannet_ros.evaluation.fault_log import FaultLog
from humannet_ros.evaluation.metrics import Metrics
from humannet_ros.evaluation.metrics.bodies import score_bodies
from humannet_ros.evaluation.metrics.detection import is_facing_away, score_detections
from humannet_ros.evaluation.metrics.joints import score_joints
from humannet_ros.evaluation.protocols.validation_sets import (
    VALIDATION_SEED,
    ProgressDisplay,
    check_labels,
    count_false_positives,
    find_validation_set,
    hide_progress,
    list_validation_sets,
    summarize_detections,
    summarize_false_positives,
)
from humannet_ros.io.images.directories import open_depth_images
from humannet_ros.structures.frame import Frame
from humannet_ros.structures.perception import Perception
from humannet_ros.structures.person import Person

Label = TypeVar("Label")


@dataclass(frozen=True)
class DepthEvaluation:
    """Runs a detector on independent frames. Each `evaluate_` method is one protocol.

    Attributes:
        data_directory: Contains `depth/joints`, `depth/people` and `depth/empty`.
        perceive_frame: The detector, such as `Pipeline.perceive_frame`.
        scene_count: Number of scenes that `evaluate_synthetic` simulates.
        progress: Wraps each set's frames.
        faults: Receives the input faults.
    """

    data_directory: Path
    perceive_frame: Callable[[Frame], Perception]
    scene_count: int = SYNTHETIC_SCENE_COUNT
    progress: ProgressDisplay = hide_progress
    faults: FaultLog = field(default_factory=FaultLog)

    def evaluate_joints(self) -> Metrics:
        """Score the highest-scoring person's joints against the Kinect tracker's."""
        directory = find_validation_set(self.data_directory, "joints/utd_mhad")
        predicted, reference, subjects = [], [], []
        for people, label in self._detect_in_labeled(directory, read_kinect_joints(directory)):
            best = max(people, key=lambda person: person.score, default=None)
            missed = np.full_like(label.joints, np.nan)
            predicted.append(best.joints[SCORED_JOINT_INDICES] if best else missed)
            reference.append(label.joints)
            subjects.append(label.subject)
        return asdict(score_joints(np.array(predicted), np.array(reference), np.array(subjects)))

    def evaluate_people(self) -> Metrics:
        """Return recall and precision for each set, and their means over the larger sets."""
        scores = {
            directory.name: score_detections(
                self._detect_in_labeled(directory, read_boxes(directory))
            )
            for directory in list_validation_sets(self.data_directory, "people")
        }
        return summarize_detections(scores)

    def evaluate_five(self) -> Metrics:
        """Count the people, and those facing away, in the frame of five people from behind."""
        directory = find_validation_set(self.data_directory, "people/pcl_five_people")
        people = self._perceive(next(iter(open_depth_images(directory))), directory.name).people
        return {"count": len(people), "facing_away": sum(map(is_facing_away, people))}

    def evaluate_empty(self) -> Metrics:
        """Return false positives per frame in empty rooms, for each set and over all frames."""
        counts: dict[str, list[int]] = {}
        for directory in list_validation_sets(self.data_directory, "empty"):
            name = directory.name
            counts[name] = [
                count_false_positives(self._perceive(frame, name), f"{name}/{frame.name}")
                for frame in self.progress(open_depth_images(directory), description=name)
            ]
        return summarize_false_positives(counts)

    def evaluate_synthetic(self) -> Metrics:
        """Return joint and body errors on simulated scenes of the validation split."""
        from humannet_ros.synthetic.simulator import Simulator

        simulator = Simulator.load(self.data_directory, split="validation")

        def run_scene(index: int) -> tuple[list[Person], list]:
            scene = simulator.sample_scene((VALIDATION_SEED, index))
            frame = Frame(name=str(index), depth=scene.depth, camera=scene.camera)
            return self._perceive(frame, "synthetic").people, scene.people

        indices = self.progress(range(self.scene_count), description="synthetic")
        return asdict(score_bodies(map(run_scene, indices)))

    def _perceive(self, frame: Frame, set_name: str) -> Perception:
        return self.faults.record(self.perceive_frame(frame), f"{set_name}/{frame.name}")

    def _detect_in_labeled(
        self, directory: Path, labels: Mapping[str, Label]
    ) -> Iterator[tuple[list[Person], Label]]:
        source = open_depth_images(directory)
        check_labels(directory, source, labels)
        for frame in self.progress(source, description=directory.name):
            if frame.name in labels:
                yield self._perceive(frame, directory.name).people, labels[frame.name]

"""The tracking protocols. All except `two` run on simulated sequences."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np

from humannet_ros.datasets.presets import SEQUENCE_PRESETS
from humannet_ros.evaluation.defaults import DRIVING_MINUTES
from humannet_ros.evaluation.fault_log import FaultLog
from humannet_ros.evaluation.metrics import Metrics
from humannet_ros.evaluation.metrics.bodies import MATCH_DISTANCE, compute_required_mask
from humannet_ros.evaluation.metrics.ghosts import has_duplicate
from humannet_ros.evaluation.metrics.tracking import (
    CovarianceCoverage,
    TrackComparison,
    compare_tracks,
    count_frames_to_obstacle,
    score_identities,
    score_velocities,
)
from humannet_ros.evaluation.protocols.sequence_scores import (
    SequenceMonitor,
    SequenceResults,
    compare_rig_tracks,
    compute_joint_errors,
    summarize_joint_errors,
)
from humannet_ros.evaluation.protocols.validation_sets import (
    VALIDATION_SEED,
    ProgressDisplay,
    find_validation_set,
    hide_progress,
)
from humannet_ros.geometry.skeleton import TORSO
from humannet_ros.geometry.transforms import transform_points
from humannet_ros.io.images.directories import open_depth_images
from humannet_ros.navigation.change_detector import ChangeDetector
from humannet_ros.navigation.clearing import ClearingRays
from humannet_ros.navigation.obstacles import compute_obstacle_points
from humannet_ros.pipeline.pipeline import Pipeline
from humannet_ros.structures.frame import NOMINAL_RATE, Frame
from humannet_ros.structures.perception import Perception
from humannet_ros.synthetic.scenarios.scenarios import DRIVE_DURATION, Scenarios
from humannet_ros.synthetic.scenarios.world import SimulatedFrame

_MAX_APPROACH_DISTANCE = 3.0  # horizontal meters from which `approach` is scored
_MIN_CHANGE_GAP = 1.0  # seconds between two changes that count as separate false obstacles


@dataclass(frozen=True)
class SequenceEvaluation:
    """Runs a pipeline with tracking. Each `evaluate_` method is one protocol.

    Attributes:
        data_directory: Contains `motion.tar.xz` and `depth/people`.
        pipeline: Is reset before each sequence.
        repeats: Factor on the number of sequences, except in `driving`, `ghosts` and `two`.
        driving_minutes: Duration of `driving` and of `ghosts`, rounded up to whole rooms.
        progress: Wraps each protocol's sequences.
        faults: Receives the input faults.
    """

    data_directory: Path
    pipeline: Pipeline
    repeats: int = 1
    driving_minutes: float = DRIVING_MINUTES
    progress: ProgressDisplay = hide_progress
    faults: FaultLog = field(default_factory=FaultLog)

    def evaluate_walks(self) -> Metrics:
        """Return MOTA, IDF1, velocity error and coverage for people who cross a robot's path."""
        reported: list[list[TrackComparison]] = []
        confirmed: list[list[TrackComparison]] = []
        coverage, monitor = CovarianceCoverage(), SequenceMonitor()
        for sequence in self._run_sequences("walks", 6 * self.repeats):
            reported.append([])
            confirmed.append([])
            for perception, frame in monitor.monitor_sequence(sequence):
                reported[-1].append(compare_tracks(perception.people, frame))
                confirmed[-1].append(compare_tracks(perception.people, frame, confirmed_only=True))
                coverage.add(reported[-1][-1], frame.odom_from_camera[2, :3])
        return {
            "reported": asdict(score_identities(reported)),
            "obstacles": asdict(score_identities(confirmed)),
            "velocity_error": asdict(score_velocities(chain(*reported), walking=True)),
            **coverage.summarize(),
            **monitor.summarize(),
        }

    def evaluate_turning(self) -> Metrics:
        """Return the speed that is reported for standing people while the robot rotates."""
        results = chain.from_iterable(self._run_sequences("turning", 3 * self.repeats))
        comparisons = (compare_tracks(perception.people, frame) for perception, frame in results)
        return asdict(score_velocities(comparisons, walking=False))

    def evaluate_entering(self) -> Metrics:
        """Return the frames from a person's entry to confirmation, and to an obstacle point."""
        confirmation_delays, point_delays = [], []
        for sequence in map(list, self._run_sequences("entering", 12 * self.repeats)):
            tracks = ((perception.people, frame) for perception, frame in sequence)
            confirmation_delays.append(count_frames_to_obstacle(tracks))
            point_delays.append(_count_frames_to_point(sequence))
        first_point = _summarize_delays(point_delays)
        return {**_summarize_delays(confirmation_delays), "first_point": first_point}

    def evaluate_approach(self) -> Metrics:
        """Return the fraction of frames in which a person who approaches is an obstacle."""
        hits_by_sequence = [
            [
                bool(compare_tracks(perception.people, frame, confirmed_only=True).pairs)
                for perception, frame in sequence
                if _compute_horizontal_range(frame) <= _MAX_APPROACH_DISTANCE
            ]
            for sequence in self._run_sequences("approach", 3 * self.repeats)
        ]
        hits = list(chain(*hits_by_sequence))
        fractions = [float(np.mean(each)) for each in hits_by_sequence]
        return {"frames": len(hits), "share": float(np.mean(hits)), "films": fractions}

    def evaluate_driving(self) -> Metrics:
        """Count the false obstacles and the false input faults in furnished, empty rooms."""
        room_count, earlier_fault_count = self._room_count, self.faults.frame_count
        counts = [_count_obstacles(each) for each in self._run_sequences("driving", room_count)]
        minutes, total = room_count * DRIVE_DURATION / 60, sum(counts)
        rate = 10 * total / minutes
        return {
            "minutes": minutes,
            "false": total,
            "per_10_minutes": rate,
            "rooms": counts,
            "fault_frames": self.faults.frame_count - earlier_fault_count,
        }

    def evaluate_ghosts(self) -> Metrics:
        """Count the ghosts and false falls while the robot drives in a crowd, with drift."""
        monitor = SequenceMonitor()
        monitor.add_sequences(self._run_sequences("drifting", self._room_count))
        return monitor.summarize()

    def evaluate_falls(self) -> Metrics:
        """Return the falls and raised hands that are found, and the false ones."""
        monitor = SequenceMonitor()
        monitor.add_sequences(self._run_sequences("falls", 12 * self.repeats))
        monitor.add_sequences(self._run_sequences("activities", 10 * self.repeats))
        events = {
            name: monitor.summarize_events(name) for name in ("fell", "got_up", "hand_raised")
        }
        return events | monitor.summarize()

    def evaluate_rig(self) -> Metrics:
        """Return IDF1, and the frames in which somebody is reported twice, for three cameras."""
        monitor = SequenceMonitor()
        comparisons = [
            list(compare_rig_tracks(monitor.monitor_sequence(sequence)))
            for sequence in self._run_sequences("rig", 6 * self.repeats)
        ]
        duplicates = [has_duplicate(frame) for frame in chain(*comparisons)]
        return {
            **asdict(score_identities(comparisons)),
            "frames": len(duplicates),
            "duplicate_fraction": float(np.mean(duplicates)),
            **monitor.summarize(),
        }

    def evaluate_opposite(self) -> Metrics:
        """Return the joint error with two opposite cameras, and with each alone on its frames."""
        errors = []
        for index in self.progress(range(6 * self.repeats), description="opposite"):
            frames, name = list(self._simulate("opposite", index)), f"opposite {index}"
            one_camera: dict[tuple[str, float, int], float] = {}
            for camera_name in dict.fromkeys(frame.camera_name for frame in frames):
                own_frames = (frame for frame in frames if frame.camera_name == camera_name)
                one_camera |= compute_joint_errors(self._run_frames(own_frames, name))
            two_cameras = compute_joint_errors(self._run_frames(frames, name))
            errors += [(one_camera[key], error) for key, error in two_cameras.items()]
        return summarize_joint_errors(np.reshape(errors, (-1, 2)))

    def evaluate_two(self) -> Metrics:
        """Return the ids that are assigned to two people in a real RealSense recording."""
        source = open_depth_images(find_validation_set(self.data_directory, "people/realsense_two"))
        self.pipeline.reset()
        ids_by_frame = []
        for index, frame in enumerate(self.progress(source, description="two")):
            perception = self._perceive(replace(frame, stamp=index / NOMINAL_RATE), "realsense_two")
            ids_by_frame.append({person.id for person in perception.people})
        id_counts = Counter(chain(*ids_by_frame))
        main_ids = {track_id for track_id, _ in id_counts.most_common(2)}
        exact_count = ids_by_frame.count(main_ids) if len(main_ids) == 2 else 0
        return {"frames": len(ids_by_frame), "ids": sorted(id_counts), "exactly_two": exact_count}

    @cached_property
    def _scenarios(self) -> Scenarios:
        return Scenarios.load(self.data_directory, VALIDATION_SEED)

    @property
    def _room_count(self) -> int:
        return int(np.ceil(self.driving_minutes * 60 / DRIVE_DURATION))

    def _simulate(self, preset: str, sequence_index: int) -> Iterator[SimulatedFrame]:
        return getattr(self._scenarios, f"simulate_{SEQUENCE_PRESETS[preset]}")(sequence_index)

    def _run_sequences(self, preset: str, sequence_count: int) -> Iterator[SequenceResults]:
        """Yield lazy results. Consume each sequence before the next, which resets the pipeline."""
        for index in self.progress(range(sequence_count), description=preset):
            yield self._run_frames(self._simulate(preset, index), f"{preset} {index}")

    def _run_frames(self, frames: Iterable[SimulatedFrame], sequence_name: str) -> SequenceResults:
        self.pipeline.reset()
        for index, simulated in enumerate(frames):
            yield self._perceive(simulated.create_frame(str(index)), sequence_name), simulated

    def _perceive(self, frame: Frame, sequence_name: str) -> Perception:
        perception = self.pipeline.perceive_frame(frame)
        return self.faults.record(perception, f"{sequence_name}/{frame.name}")


def _summarize_delays(delays: list[int | None]) -> Metrics:
    finite = [delay for delay in delays if delay]
    return {
        "frames": delays,
        "never": len(delays) - len(finite),
        "mean": float(np.mean(finite)) if finite else None,
        "median": float(np.median(finite)) if finite else None,
        "worst": max(finite, default=None),
    }


def _count_frames_to_point(sequence: SequenceResults) -> int | None:
    """Count as `count_frames_to_obstacle` does, until `~/obstacles` has a point on the person."""
    change_detector, count = ChangeDetector(), 0
    for perception, frame in sequence:
        changes = change_detector.detect_changes(perception, frame.stamp, frame.odom_from_camera)
        count += bool(count or compute_required_mask(frame.joints, frame.visible)[0])
        clearing = ClearingRays.from_perception(perception)
        points = compute_obstacle_points(perception, clearing, changes)
        offsets = (points - frame.joints[0, TORSO].mean(axis=0)) @ frame.odom_from_camera[:2, :3].T
        if count and (np.linalg.norm(offsets, axis=1) < MATCH_DISTANCE).any():
            return count
    return None


def _count_obstacles(sequence: SequenceResults) -> int:
    """Count the confirmed tracks, and the detected changes more than `_MIN_CHANGE_GAP` apart."""
    change_detector, ids, change_stamps = ChangeDetector(), set[int](), [-np.inf]
    for perception, frame in sequence:
        ids |= {p.id for p in perception.people if p.motion and p.motion.confirmed}
        if len(change_detector.detect_changes(perception, frame.stamp, frame.odom_from_camera)):
            change_stamps.append(frame.stamp)
    return len(ids) + int(np.count_nonzero(np.diff(change_stamps) > _MIN_CHANGE_GAP))


def _compute_horizontal_range(frame: SimulatedFrame) -> float:
    """Return the horizontal distance from the camera to the first person's pelvis, meters."""
    pelvis = transform_points(frame.odom_from_camera, frame.joints[0, 0])
    return float(np.linalg.norm((pelvis - frame.odom_from_camera[:3, 3])[:2]))

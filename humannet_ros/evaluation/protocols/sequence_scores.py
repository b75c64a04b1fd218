"""Scores of simulated sequences for the protocols `ghosts`, `falls`, `rig` and `opposite`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from humannet_ros.evaluation.metrics import Metrics
from humannet_ros.evaluation.metrics.ghosts import GhostCounter
from humannet_ros.evaluation.metrics.tracking import TrackComparison, compare_tracks
from humannet_ros.geometry.skeleton import TORSO
from humannet_ros.structures.event import Event
from humannet_ros.structures.perception import Perception
from humannet_ros.synthetic.bodies.actions import FALLING, GETTING_UP, RAISING_HAND
from humannet_ros.synthetic.scenarios.world import SimulatedFrame

MAX_EVENT_DELAY = 1.0
"""Seconds from the end of a motion, such as the impact of a fall, within which it is found."""
_EVENT_MOTIONS = {"fell": FALLING, "got_up": GETTING_UP, "hand_raised": RAISING_HAND}
_MAX_EVENT_DISTANCE = 1.0  # horizontal meters from an event to its person's torso

SequenceResults = Iterable[tuple[Perception, SimulatedFrame]]
"""The pipeline's result and the ground truth, for each frame of a sequence."""


@dataclass
class _EventCounts:
    """One event type's `delays` in seconds (None for a missed motion), and its false events."""

    delays: list[float | None] = field(default_factory=list)
    false_count: int = 0


class SequenceMonitor:
    """Counts ghosts, and found and false events, in the sequences that pass through it."""

    def __init__(self) -> None:
        self._duration, self._ghost_counts = 0.0, list[int]()
        self._events = {event_type: _EventCounts() for event_type in _EVENT_MOTIONS}

    def monitor_sequence(self, sequence: SequenceResults) -> SequenceResults:
        """Yield `sequence` unchanged. A person performs each motion at most once in it."""
        ghosts, stamp = GhostCounter(), 0.0
        end_stamps: dict[tuple[str, int], float] = {}  # by event type and person index
        event_stamps: dict[tuple[str, int], float] = {}
        for perception, frame in sequence:
            stamp = frame.stamp
            ghosts.add(compare_tracks(perception.all_people, frame), stamp)
            for event_type, label in _EVENT_MOTIONS.items():
                indices = (index for index, action in enumerate(frame.actions) if action == label)
                end_stamps |= {(event_type, index): stamp for index in indices}
            for event in perception.events:
                key = (event.type, _find_person_index(event, frame))
                if key in end_stamps and key not in event_stamps:
                    event_stamps[key] = stamp
                elif event.type in self._events:
                    self._events[event.type].false_count += 1
            yield perception, frame
        self._duration += stamp
        self._ghost_counts.append(ghosts.count)
        for key, end_stamp in end_stamps.items():
            delay = round(event_stamps[key] - end_stamp, 3) if key in event_stamps else None
            self._events[key[0]].delays.append(delay)

    def add_sequences(self, sequences: Iterable[SequenceResults]) -> None:
        """Consume `sequences`."""
        for sequence in sequences:
            for _ in self.monitor_sequence(sequence):
                pass

    def summarize(self) -> Metrics:
        """Return the simulated duration, and the ghosts and false falls in it."""
        minutes, ghost_count = self._duration / 60, sum(self._ghost_counts)
        false_fall_count = self._events["fell"].false_count
        return {
            "minutes": minutes,
            "ghosts": ghost_count,
            "ghosts_per_minute": ghost_count / minutes,
            "ghosts_by_sequence": self._ghost_counts,
            "false_falls": false_fall_count,
            "false_falls_per_minute": false_fall_count / minutes,
        }

    def summarize_events(self, event_type: str) -> Metrics:
        """Return how many of the motions of `event_type` have an event within `MAX_EVENT_DELAY`."""
        counts = self._events[event_type]
        delays = [delay for delay in counts.delays if delay is not None]
        found_count = sum(delay <= MAX_EVENT_DELAY for delay in delays)
        return {
            "count": len(counts.delays),
            "found": found_count,
            "found_fraction": found_count / len(counts.delays) if counts.delays else None,
            "late": len(delays) - found_count,
            "false": counts.false_count,
            "median_delay": float(np.median(delays)) if delays else None,
            "delays": counts.delays,
        }


def _find_person_index(event: Event, frame: SimulatedFrame) -> int:
    """Return the index of the person nearest to `event`, or -1 if nobody is near."""
    offsets = frame.joints[:, TORSO].mean(axis=1) - event.position
    distances = np.linalg.norm(offsets @ frame.world_from_camera[:2, :3].T, axis=1)
    return int(distances.argmin()) if (distances <= _MAX_EVENT_DISTANCE).any() else -1


def compare_rig_tracks(sequence: SequenceResults) -> Iterator[TrackComparison]:
    """Compare all of the robot's tracks in each frame, requiring whom any camera requires."""
    required_by_camera = {}
    for perception, frame in sequence:
        comparison = compare_tracks(perception.all_people, frame)
        required_by_camera[frame.camera_name] = comparison.required
        yield replace(comparison, required=np.any(list(required_by_camera.values()), axis=0))


def compute_joint_errors(sequence: SequenceResults) -> dict[tuple[str, float, int], float]:
    """Return the mean joint error in meters of each person whom a frame's camera requires.

    The keys are the camera name, the stamp and the person index. A missed person's error is NaN.
    """
    errors = {}
    for perception, frame in sequence:
        people = [person for person in perception.all_people if person.motion]
        comparison = compare_tracks(people, frame)
        track_indices = dict(comparison.pairs)
        for index in np.flatnonzero(comparison.required).tolist():
            error = np.nan
            if index in track_indices:
                offsets = people[track_indices[index]].joints - frame.joints[index]
                error = np.linalg.norm(offsets, axis=1).mean()
            errors[frame.camera_name, frame.stamp, index] = float(error)
    return errors


def summarize_joint_errors(errors: np.ndarray) -> Metrics:
    """Summarize (N, 2) paired `compute_joint_errors`, with one camera and with two."""
    is_found = np.isfinite(errors)
    paired = errors[is_found.all(axis=1)]
    means = (1000 * paired.mean(axis=0)).tolist() if len(paired) else None
    return {
        "people": len(errors),
        "paired": len(paired),
        **{
            name: {
                "found": float(is_found[:, column].mean()),
                "joint_error_mm": means[column] if means else None,
            }
            for column, name in enumerate(("one_camera", "two_cameras"))
        },
        "error_reduction": 1 - means[1] / means[0] if means else None,
    }

"""The `returns` protocol: real people in RGB-D who return after 20 s, in dimmer light.

The networks run once over each recording, and once over its dimmed copy. A trial then feeds a new
tracker a *first visit* from the original detections, 20 s without frames, and a *second visit*
from the dimmed ones. An id belongs to the person on whom it is reported most in the first visit.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from humannet_ros.config import Config
from humannet_ros.datasets.depth_labels import LabeledBox, read_boxes
from humannet_ros.evaluation.fault_log import FaultLog
from humannet_ros.evaluation.metrics import Metrics
from humannet_ros.evaluation.metrics.detection import match_boxes
from humannet_ros.evaluation.protocols.identity_labels import UNKNOWN_IDENTITY, get_identity
from humannet_ros.evaluation.protocols.validation_sets import (
    ProgressDisplay,
    check_labels,
    find_validation_set,
    hide_progress,
)
from humannet_ros.io.images.directories import open_depth_images
from humannet_ros.pipeline.pipeline import Pipeline
from humannet_ros.structures.perception import Perception
from humannet_ros.structures.person import Person
from humannet_ros.tracking.sensor_state import SensorState

ABSENCE = 20.0
"""Seconds between the visits."""
DIM_GAINS = (0.62, 0.6, 0.55)
"""Factors on the encoded red, green and blue values: a third of the light, and warmer."""
MIN_FRAME_COUNT = 5
"""Frames of a visit in which a person must be reported to count as present."""
FRAME_RATES = {"ist_crowd": 5.0, "ist_walker": 5.0, "realsense_two": 10.0}
"""Assumed frames per second; the recordings have no stamps."""


class Clip(NamedTuple):
    """Frames `start` to `stop` - 1 of a recording."""

    set_name: str
    start: int
    stop: int


VisitPair = tuple[Sequence[Clip], Sequence[Clip]]
"""The clips of the first visit, and those of the second."""

OTHER_FRAME_TRIALS: tuple[VisitPair, ...] = (
    ([Clip("ist_crowd", 0, 70)], [Clip("ist_crowd", 75, 149)]),
    ([Clip("ist_crowd", 75, 149)], [Clip("ist_crowd", 0, 70)]),
    ([Clip("ist_crowd", 0, 95)], [Clip("ist_crowd", 100, 149)]),
    ([Clip("ist_crowd", 50, 149)], [Clip("ist_crowd", 0, 45)]),
    ([Clip("ist_crowd", 0, 149)], [Clip("ist_walker", 0, 38)]),
    ([Clip("ist_walker", 0, 38)], [Clip("ist_crowd", 0, 70)]),
    ([Clip("realsense_two", 22, 40)], [Clip("realsense_two", 0, 18)]),
)
"""The visits share no frame."""
SAME_FRAME_TRIALS: tuple[VisitPair, ...] = (
    ([Clip("ist_crowd", 0, 149)], [Clip("ist_crowd", 75, 149), Clip("ist_crowd", 0, 75)]),
    (
        [Clip("ist_walker", 0, 38), Clip("realsense_two", 0, 40)],
        [Clip("realsense_two", 0, 40), Clip("ist_walker", 0, 38)],
    ),
)
"""The second visit repeats the frames of the first, in another order."""
_LEAVE_ONE_OUT_TRIALS = OTHER_FRAME_TRIALS[:4]
_COST_PERSON_COUNT = 5


@dataclass(frozen=True, eq=False)
class LabeledFrame:
    """A frame's untracked detections, its boxes, and the identity of each box."""

    perception: Perception
    boxes: Sequence[LabeledBox]
    identities: Sequence[str]

    def identify_people(self, people: Sequence[Person]) -> list[tuple[Person, str]]:
        """Return those of `people` who match a box with a known identity, with that identity."""
        camera = self.perception.camera
        projected = [person.updated(pixels=camera.project(person.joints)) for person in people]
        pairs = [(people[i], self.identities[b]) for i, b in match_boxes(projected, self.boxes)[0]]
        return [pair for pair in pairs if pair[1] != UNKNOWN_IDENTITY]

    def remove_person(self, identity: str) -> "LabeledFrame":
        """Return a copy with only the detections that are known to be somebody else."""
        pairs = self.identify_people(self.perception.people)
        people = [person for person, other in pairs if other != identity]
        return replace(self, perception=replace(self.perception, people=people))


Recordings = Mapping[str, Sequence[LabeledFrame]]
IdHistory = dict[str, list[int]]
"""The id reported for each identity, in each frame that reports them."""


@dataclass
class ReturnCounts:
    """Counts of people, summed over trials.

    Attributes:
        returning: Present in both visits.
        kept: Of those, with one of their own ids in most frames of the second visit.
        recalled: With one of their own ids in its last frame.
        confused: With somebody else's id in any frame of it.
        delays: Frames before the first own id, of each person who gets one.
        newcomers: Present in the second visit, and never reported in the first.
        merged_newcomers: Of those, with an id of the first visit in any frame.
    """

    returning: int = 0
    kept: int = 0
    recalled: int = 0
    confused: int = 0
    delays: list[int] = field(default_factory=list)
    newcomers: int = 0
    merged_newcomers: int = 0

    def add_trial(self, first: IdHistory, second: IdHistory) -> None:
        """Count the people of `second`, given the ids of `first`."""
        frame_counts = Counter((i, identity) for identity, ids in first.items() for i in ids)
        owners = {i: identity for (i, identity), _ in reversed(frame_counts.most_common())}
        for identity, ids in second.items():
            if len(ids) < MIN_FRAME_COUNT:
                continue
            is_own = [owners.get(i) == identity for i in ids]
            has_foreign_id = any(owners.get(i, identity) != identity for i in ids)
            if identity not in first:
                self.newcomers += 1
                self.merged_newcomers += has_foreign_id
            elif len(first[identity]) >= MIN_FRAME_COUNT:
                self.returning += 1
                self.kept += 2 * sum(is_own) > len(ids)
                self.recalled += is_own[-1]
                self.confused += has_foreign_id
                self.delays += [is_own.index(True)] if any(is_own) else []

    def summarize(self) -> Metrics:
        """Return the counts, with the median delay in place of `delays`."""
        counts = {name: value for name, value in vars(self).items() if name != "delays"}
        return {
            **counts,
            "kept_fraction": self.kept / max(self.returning, 1),
            "median_delay_frames": float(np.median(self.delays)) if self.delays else None,
        }


def evaluate_returns(
    data_directory: Path, pipeline: Pipeline, progress: ProgressDisplay, faults: FaultLog
) -> Metrics:
    """Run every trial with `pipeline`, whose mode must be rgbd."""
    original, dimmed = (
        {
            name: detect_recording(data_directory, name, gains, pipeline, faults, progress)
            for name in FRAME_RATES
        }
        for gains in ((1.0, 1.0, 1.0), DIM_GAINS)
    )
    return score_returns(original, dimmed, pipeline.config)


def detect_recording(
    data_directory: Path,
    set_name: str,
    gains: Sequence[float],
    pipeline: Pipeline,
    faults: FaultLog,
    progress: ProgressDisplay = hide_progress,
) -> list[LabeledFrame]:
    """Run the networks over a recording whose color channels are multiplied by `gains`."""
    directory = find_validation_set(data_directory, f"people/{set_name}")
    source, labels = open_depth_images(directory, color=True), read_boxes(directory)
    check_labels(directory, source, labels)
    pipeline.reset()
    frames = []
    for index, frame in enumerate(progress(source, description=set_name)):
        color = None if frame.color is None else cv2.transform(frame.color, np.diag(gains))
        stamp = index / FRAME_RATES[set_name]
        detected = pipeline.detect_frame(replace(frame, color=color, stamp=stamp))
        faults.record(pipeline.track_frame(detected), f"{set_name}/{frame.name}")
        boxes = labels.get(frame.name, [])
        identities = [get_identity(set_name, index, box) for box in range(len(boxes))]
        frames.append(LabeledFrame(detected.perception, boxes, identities))
    return frames


def score_returns(original: Recordings, dimmed: Recordings, config: Config) -> Metrics:
    """Score the trials on the results of `detect_recording`."""
    results = {}
    for name, trials in (("other_frames", OTHER_FRAME_TRIALS), ("same_frames", SAME_FRAME_TRIALS)):
        counts = ReturnCounts()
        for trial in trials:
            counts.add_trial(*run_trial(trial, original, dimmed, config))
        results[name] = counts.summarize()

    # Each person in turn is removed from the first visit, and so is new among people who return.
    counts, crowd = ReturnCounts(), original["ist_crowd"]
    for identity in sorted({i for frame in crowd for i in frame.identities} - {UNKNOWN_IDENTITY}):
        reduced = {"ist_crowd": [frame.remove_person(identity) for frame in crowd]}
        for trial in _LEAVE_ONE_OUT_TRIALS:
            first, second = run_trial(trial, reduced, dimmed, config)
            counts.add_trial(first, {identity: second.get(identity, [])})
    results["leave_one_out"] = {
        "newcomers": counts.newcomers,
        "merged_newcomers": counts.merged_newcomers,
    }
    results["cost"] = measure_cost(crowd, config)
    return results


def measure_cost(frames: Sequence[LabeledFrame], config: Config) -> Metrics:
    """Return the median CPU time that re-identification adds to a frame with five detections."""
    durations = []
    for settings in (config, replace(config, reid_timeout=0.0)):
        sensor, seconds = SensorState(), []
        for index, frame in enumerate([*frames, *frames]):
            start = time.thread_time()
            sensor.track_frame(frame.perception, index / FRAME_RATES["ist_crowd"], None, settings)
            if len(frame.perception.people) == _COST_PERSON_COUNT:
                seconds.append(time.thread_time() - start)
        durations.append(seconds)
    added = np.subtract(durations[0], durations[1])
    return {"frames": len(added), "ms": 1000 * float(np.median(added)) if len(added) else None}


def run_trial(
    trial: VisitPair, original: Recordings, dimmed: Recordings, config: Config
) -> tuple[IdHistory, IdHistory]:
    """Track both visits with one new tracker. `ABSENCE` also separates the clips of a visit."""
    sensor, stamp = SensorState(), 0.0

    def track_visit(clips: Iterable[Clip], recordings: Recordings) -> IdHistory:
        nonlocal stamp
        history = defaultdict(list)
        for set_name, start, stop in clips:
            stamp += ABSENCE
            for frame in recordings[set_name][start:stop]:
                stamp += 1 / FRAME_RATES[set_name]
                people = sensor.track_frame(frame.perception, stamp, None, config).people
                detected = [person for person in people if person.motion and person.motion.seen]
                for person, identity in frame.identify_people(detected):
                    history[identity].append(person.id)
        return dict(history)

    return track_visit(trial[0], original), track_visit(trial[1], dimmed)

"""The `pets` protocol: identities on PETS 2009 S2.L1, against ByteTrack on the same detections.

The video is run as a user would run it: color only, without a calibration, at its stored rate.
The labels give a person who returns a new id, so a correct re-identification counts as an error.
The `short_memory` result therefore limits `reid_timeout` to `track_timeout`. The `by_person`
results score the default settings against labels in which each person keeps one id.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from humannet_ros.config import Config
from humannet_ros.datasets.box_labels import read_box_labels
from humannet_ros.evaluation.fault_log import FaultLog
from humannet_ros.evaluation.metrics import Metrics
from humannet_ros.evaluation.metrics.identity import compare_boxes, score_sequences
from humannet_ros.evaluation.metrics.labeled_boxes import compute_image_boxes
from humannet_ros.evaluation.protocols.identity_labels import PETS_PEOPLE
from humannet_ros.evaluation.protocols.validation_sets import ProgressDisplay
from humannet_ros.extras import import_extra
from humannet_ros.io.sources import open_source
from humannet_ros.pipeline.pipeline import Pipeline
from humannet_ros.structures.perception import Perception
from humannet_ros.tracking.sensor_state import SensorState

_TrackedBoxes = tuple[Sequence[int], np.ndarray]
"""One frame's N ids, and their (N, 4) boxes in pixels."""


def evaluate_pets(
    data_directory: Path, pipeline: Pipeline, progress: ProgressDisplay, faults: FaultLog
) -> Metrics:
    """Run the networks once with `pipeline`, whose mode must be color, and score each tracker."""
    import_extra("trackers", "the protocol pets")
    directory = data_directory / "color" / "pets_s2l1"
    source, frames = open_source(directory / "video.avi", mode="color"), []
    pipeline.reset()
    for frame in progress(source, description="pets"):
        detected = pipeline.detect_frame(frame)
        faults.record(pipeline.track_frame(detected), frame.name)
        frames.append(detected.perception)
    return score_trackers(frames, source.rate, directory / "gt.txt", pipeline.config)


def score_trackers(
    frames: Sequence[Perception], rate: float, labels_path: Path, config: Config
) -> Metrics:
    """Score each tracker on the untracked `frames`, which have `rate` frames per second."""
    labels = read_box_labels(labels_path).frames

    def score_boxes(results: Iterable[_TrackedBoxes], aliases: Mapping[Any, int]) -> Metrics:
        comparisons = []
        for index, (ids, boxes) in enumerate(results):
            people = labels.get(index, [])
            true_ids = [aliases.get(person.id, person.id) for person in people]
            true_boxes = [person.box for person in people]
            ignored = [person.ignore for person in people]
            comparisons.append(compare_boxes(true_ids, true_boxes, ids, boxes, ignored))
        return asdict(score_sequences([comparisons]))

    short_memory = replace(config, reid_timeout=min(config.reid_timeout, config.track_timeout))
    tracks, baseline = list(_run_tracker(frames, rate, config)), list(_run_bytetrack(frames, rate))
    person_ids = {label_id: ids[0] for ids in PETS_PEOPLE for label_id in ids}
    return {
        "humannet": score_boxes(tracks, {}),
        "short_memory": score_boxes(_run_tracker(frames, rate, short_memory), {}),
        "bytetrack": score_boxes(baseline, {}),
        "by_person": {
            "humannet": score_boxes(tracks, person_ids),
            "bytetrack": score_boxes(baseline, person_ids),
        },
    }


def _run_tracker(
    frames: Iterable[Perception], rate: float, config: Config
) -> Iterator[_TrackedBoxes]:
    """Yield everybody reported, including unconfirmed and coasting people."""
    sensor = SensorState()
    for index, frame in enumerate(frames):
        people = sensor.track_frame(frame, index / rate, None, config).people
        yield [person.id for person in people], compute_image_boxes(people, frame.camera)


def _run_bytetrack(frames: Iterable[Perception], rate: float) -> Iterator[_TrackedBoxes]:
    """Yield the tracks of Roboflow's ByteTrack, with its default settings."""
    trackers, supervision = (
        import_extra(name, "the protocol pets") for name in ("trackers", "supervision")
    )
    tracker = trackers.ByteTrackTracker(frame_rate=rate)
    for frame in frames:
        boxes = compute_image_boxes(frame.people, frame.camera)
        scores = np.array([person.score for person in frame.people])
        tracks = tracker.update(supervision.Detections(boxes, confidence=scores))
        has_id = tracks.tracker_id >= 0
        yield tracks.tracker_id[has_id], tracks.xyxy[has_id]

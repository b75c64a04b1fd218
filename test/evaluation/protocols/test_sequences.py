"""The tracking protocols, on shortened sequences and with a detector that knows the answer."""

import json
from functools import cache, partial
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest

from humannet_ros import Config
from humannet_ros.datasets.presets import SEQUENCE_PRESETS
from humannet_ros.evaluation.protocols.sequences import SequenceEvaluation
from humannet_ros.evaluation.report.tables import tabulate_protocol
from humannet_ros.geometry.skeleton import TORSO
from humannet_ros.geometry.transforms import invert_transform, transform_points
from humannet_ros.structures.perception import Perception
from humannet_ros.tracking.sensor_state import SensorState
from humannet_ros.tracking.tracker import Tracker

FRAME_COUNT = 8


class OraclePipeline:
    """Tracks the people of `simulated_frames`, and one false positive 30 m away."""

    def __init__(self, make_person):
        self._make_person, self.simulated_frames, self.fault = make_person, {}, ""

    def reset(self):
        tracker = Tracker()
        self._get_sensor = cache(lambda camera_name: SensorState(tracker, camera_name))

    def perceive_frame(self, frame):
        pose, positions = frame.fixed_from_camera, [(0, 0, 30), (0, 0, 3)]
        if simulated_frame := self.simulated_frames.get((frame.camera_name, frame.stamp)):
            false_position = transform_points(invert_transform(pose), (30, 0, 1))
            positions = [false_position, *simulated_frame.joints[:, TORSO].mean(axis=1)]
        perception = Perception(
            people=[self._make_person(position, score=1.0) for position in positions],
            depth=frame.depth,
            camera=frame.camera,
            up=np.array([0.0, -1, 0]),
            fault=self.fault,
        )
        return self._get_sensor(frame.camera_name).track_frame(
            perception, frame.stamp, pose, Config()
        )


@pytest.fixture
def evaluation(paper_spec, make_person, make_depth_directory, tmp_path):
    pipeline = OraclePipeline(make_person)

    def simulate_start(method_name, sequence_index):
        frames = getattr(paper_spec._scenarios, method_name)(sequence_index)
        for frame in islice(frames, FRAME_COUNT):
            pipeline.simulated_frames[frame.camera_name, frame.stamp] = frame
            yield frame

    make_depth_directory(relative_path="depth/people/realsense_two")
    evaluation = SequenceEvaluation(tmp_path, pipeline, driving_minutes=0.5)
    names = [f"simulate_{name}" for name in SEQUENCE_PRESETS.values()]
    methods = {name: partial(simulate_start, name) for name in names}
    vars(evaluation)["_scenarios"] = SimpleNamespace(**methods)
    return evaluation


def run_protocol(evaluation, protocol):
    metrics = json.loads(json.dumps(getattr(evaluation, f"evaluate_{protocol}")()))
    assert tabulate_protocol(protocol, metrics).row_count
    return metrics


def test_walks_counts_the_false_positive(evaluation):
    pytest.importorskip("motrics")
    metrics = run_protocol(evaluation, "walks")
    assert (metrics["reported"]["false"], metrics["reported"]["missed"]) == (6 * FRAME_COUNT, 0)
    assert metrics["position_coverage"]["count"] == metrics["reported"]["people"]
    assert metrics["velocity_coverage"]["count"] > metrics["walkers_velocity_coverage"]["count"]


def test_two_counts_the_frames_with_both_ids(evaluation):
    assert run_protocol(evaluation, "two") == {"frames": 3, "ids": [1, 2], "exactly_two": 3}


def test_turning_gives_standing_people_no_speed(evaluation):
    assert run_protocol(evaluation, "turning")["mean"] < 0.05


def test_entering_reports_both_delays_for_each_sequence(evaluation):
    metrics = run_protocol(evaluation, "entering")
    assert len(metrics["frames"]) == len(metrics["first_point"]["frames"]) == 12


def test_driving_counts_false_obstacles_and_faults(evaluation):
    evaluation.pipeline.fault = "the camera is blind"
    metrics = run_protocol(evaluation, "driving")
    assert (metrics["rooms"], metrics["per_10_minutes"]) == ([1, 1], 30)
    assert metrics["fault_frames"] == 2 * FRAME_COUNT


def test_ghosts_reports_the_simulated_duration(evaluation):
    metrics = run_protocol(evaluation, "ghosts")
    assert metrics["minutes"] == pytest.approx(2 * FRAME_COUNT / 15 / 60)
    assert metrics["ghosts_by_sequence"] == [0, 0]  # the false positive lasts under 1 s


def test_falls_has_no_fraction_before_anybody_falls(evaluation):
    metrics = run_protocol(evaluation, "falls")
    assert len(metrics["ghosts_by_sequence"]) == 22
    assert (metrics["fell"]["found_fraction"], metrics["false_falls"]) == (None, 0)


def test_rig_scores_every_frame_of_every_camera(evaluation):
    pytest.importorskip("motrics")
    metrics = run_protocol(evaluation, "rig")
    assert (metrics["frames"], metrics["missed"]) == (6 * FRAME_COUNT, 0)
    assert metrics["false"] >= metrics["frames"]


def test_opposite_pairs_the_errors_of_the_same_people(evaluation):
    metrics = run_protocol(evaluation, "opposite")
    assert metrics["paired"] == metrics["people"] > 6 * FRAME_COUNT
    assert metrics["one_camera"]["joint_error_mm"] > 0

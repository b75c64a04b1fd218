"""The content of a report."""

import pickle
from dataclasses import replace

import numpy as np

from humannet_ros import Config
from humannet_ros.evaluation.report.report_builder import ReportBuilder
from humannet_ros.evaluation.report.tables import tabulate_protocol
from humannet_ros.structures.frame import Frame
from humannet_ros.structures.perception import Perception


def make_perception(*people, fault=""):
    return Perception(people=list(people), depth=None, camera=None, up=None, fault=fault)


def test_failure_cases_are_sorted_by_severity(labeled_frame, make_detection):
    frame, ground_truth = labeled_frame
    builder = ReportBuilder(Config(), frame_count=9, tracking=False, emd_count=0)
    for index, x in enumerate((0.01, 0.2, 0.02, 2, 0.03, 0.1, 0.04, 0.05, 0.06)):
        perception = make_perception(make_detection((x, 0, 0)))
        named = replace(frame, name=str(index))
        builder.add(named, perception, processing_time=0.01, ground_truth=ground_truth)
    cases = builder.summarize()["worst"]
    assert [case["frame"] for case in cases] == list("315876")
    assert cases[0]["reason"] == "1 missed, 1 false"


def test_faulty_frame_without_people_is_a_miss_but_not_an_empty_room(labeled_frame, make_detection):
    frame, ground_truth = labeled_frame
    builder = ReportBuilder(Config(), frame_count=2, tracking=False, emd_count=0)
    for people in ([make_detection()], []):
        perception = make_perception(*people, fault="blind")
        builder.add(frame, perception, processing_time=0.01, ground_truth=ground_truth)
    report = builder.summarize()
    assert (report["people_per_frame"]["frames_with"], report["truth"]["recall"]) == ([0, 1], 0.5)
    assert report["faults"] == [
        {"message": "blind", "first_frame": frame.name, "frames": 2, "without_people": 1}
    ]


def test_memory_is_independent_of_the_frame_count(make_person, add_motion):
    builder, rng = ReportBuilder(Config(), frame_count=0, tracking=True), np.random.default_rng(0)
    person, sizes = add_motion(make_person()), []
    for index in range(10_000):
        tracked = replace(person, id=index // 10 % 255, score=rng.uniform(0.7, 1))
        frame, duration = Frame(stamp=index / 30), rng.uniform(0.01, 0.02)
        builder.add(frame, make_perception(tracked), processing_time=duration)
        if index in (999, 9999):
            sizes.append(len(pickle.dumps(builder)))
    assert sizes[1] < 1.1 * sizes[0]
    assert builder.summarize()["people_per_frame"]["timeline"] == [1] * 313


def test_protocol_without_a_formatter_gets_one_row_per_value():
    assert tabulate_protocol("new", {"fraction": 0.5, "sets": {"a": 1, "b": None}}).row_count == 4

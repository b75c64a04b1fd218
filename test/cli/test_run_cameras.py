"""`humannet run` on bags with several cameras."""

import json
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from humannet_ros import Camera
from humannet_ros.errors import SetupError
from humannet_ros.io.bags.reader import BagReader
from humannet_ros.structures.event import Event

CAMERA = Camera(64, 48, 52.0, 52.0, 31.5, 23.5)
DEPTH, COLOR = np.full((48, 64), 2002, np.uint16), np.full((48, 64, 3), 90, np.uint8)
OPTICAL_ROTATION = (-0.5, 0.5, -0.5, 0.5)
TWO_CAMERAS = ("--depth-topic", "/front/depth/image", "--depth-topic", "/rear/depth/image")


@pytest.fixture
def add_camera(recorder):
    """Record a camera for the given seconds. `latency` is the receive time minus the stamp."""

    def add(
        name, start=0.0, end=1.0, rate=10, *, streams=("depth",), parent="base_link", latency=0
    ):
        if parent:
            recorder.time = 100.0
            recorder.add_transform("/tf_static", parent, name, (0, 0, 1), OPTICAL_ROTATION)
        for stamp in 100 + start + np.arange(round((end - start) * rate)) / rate:
            recorder.time = stamp + latency
            for stream in streams:
                recorder.add_info(f"/{name}/{stream}/camera_info", CAMERA, name, stamp)
                add_image = recorder.add_depth if stream == "depth" else recorder.add_color
                add_image(
                    f"/{name}/{stream}/image", DEPTH if stream == "depth" else COLOR, name, stamp
                )

    return add


@pytest.fixture
def add_odometry(recorder):
    def add(start=0.0, end=1.1):
        for time in np.arange(start, end, 0.05):
            recorder.time = 100 + time
            recorder.add_transform("/tf", "odom", "base_link", (5, 0, 0))

    return add


def read_lines(path="a.jsonl"):
    return [*map(json.loads, Path(path).read_text().splitlines())]


def read_topic(topic):
    return [message for *_, message in BagReader(Path("out")).read_messages([topic])]


def test_unsynchronized_cameras_give_one_line_per_frame_in_stamp_order(
    humannet, recorder, add_camera, add_odometry
):
    add_camera("front", latency=0.3)
    add_camera("rear", start=0.013, end=1.013, rate=25)
    add_odometry(start=0.25)  # a recorder subscribes gradually
    result = humannet("run", recorder.save(), *TWO_CAMERAS, "--jsonl", "a.jsonl")
    lines = read_lines()
    assert result.status == 0
    assert Counter(line["camera"] for line in lines) == {"front": 10, "rear": 25}
    assert [line["stamp"] for line in lines] == sorted(line["stamp"] for line in lines)
    assert [line["frame"] for line in lines if line["camera"] == "rear"][-1] == "000024"
    assert {line["fixed_from_camera"][0][3] for line in lines} == {5}


@pytest.mark.parametrize(
    "options",
    [
        (
            "-d /front/depth/image -d /rear/depth/image -d none "
            "-c none -c /rear/color/image -c /side/color/image"
        ),
        "-d /front/depth/image -d /rear/depth/image -c none -c auto -c /side/color/image",
    ],
)
def test_depth_rgbd_and_color_cameras_mix(humannet, pipeline, recorder, add_camera, options):
    add_camera("front", streams=("depth", "color"))
    add_camera("rear", streams=("depth", "color"))
    add_camera("side", streams=("color",))
    add_camera("top")
    arguments = options.replace("-d", "--depth-topic").replace("-c ", "--color-topic ").split()
    result = humannet("run", recorder.save(), *arguments)
    streams = {(f.camera_name, f.depth is not None, f.color is not None) for f in pipeline.calls}
    assert (result.status, len(pipeline.calls)) == (0, 30)
    assert streams == {("front", True, False), ("rear", True, True), ("side", False, True)}
    assert "/top/depth/image is not used" in result.err


def test_camera_that_waits_for_its_color_stays_in_order(humannet, pipeline, recorder, add_camera):
    add_camera("front", end=5)
    add_camera("front", end=0.5, streams=("color",))
    add_camera("rear", start=0.05, end=5.05)
    assert humannet("run", recorder.save(), *TWO_CAMERAS).status == 0
    assert [frame.camera_name for frame in pipeline.calls] == ["front", "rear"] * 50


def test_camera_on_another_clock_is_merged_by_receive_time(
    humannet, pipeline, recorder, add_camera
):
    add_camera("front")
    add_camera("rear", start=-49.95, end=-48.95, latency=50)
    assert humannet("run", recorder.save(), *TWO_CAMERAS, "--bag", "out").status == 0
    assert [frame.camera_name for frame in pipeline.calls] == ["front", "rear"] * 10
    assert {message.header.stamp.sec for message in read_topic("/humannet/people")} == {100}


def test_stopped_camera_is_named_and_the_other_continues(humannet, recorder, add_camera):
    add_camera("front", end=3)
    add_camera("rear", end=1)
    outputs = ("--jsonl", "a.jsonl", "--bag", "out", "--video", "a.mp4", "--picture", "a.png")
    result = humannet("run", recorder.save(), *TWO_CAMERAS, *outputs)
    assert (result.status, len(read_lines())) == (0, 40)
    assert result.err.count("camera rear has stopped after its frame 000009") == 1
    health = [message.data for message in read_topic("/humannet/healthy")]
    assert (health[25], health[-1]) == (True, False)
    assert "rear" in read_topic("/diagnostics")[-1].status[0].name
    assert cv2.imread("a.png").shape == (504, 1280, 3)
    video = cv2.VideoCapture("a.mp4")
    assert (video.get(cv2.CAP_PROP_FRAME_COUNT), video.get(cv2.CAP_PROP_FRAME_WIDTH)) == (30, 1280)


@pytest.mark.parametrize("faulty_names", [["rear"], ["front", "rear"]])
def test_setup_error_disables_only_its_camera(
    humannet, pipeline, recorder, add_camera, faulty_names
):
    def perceive_frames(frames):
        for frame in list(frames):  # reads ahead, like the real pipeline
            if frame.camera_name in faulty_names and frame.name == "000002":
                raise SetupError("set depth_scale")
            yield pipeline.perceive_frame(frame)

    pipeline.perceive_frames = perceive_frames
    add_camera("front")
    add_camera("rear", start=0.05, end=1.05)
    outputs = ("--jsonl", "a.jsonl", "--bag", "out", "--video", "a.mp4")
    result = humannet("run", recorder.save(), *TWO_CAMERAS, *outputs)
    assert re.search("camera rear.*set depth_scale", result.err)
    assert result.status == (3 if len(faulty_names) == 1 else 1)
    if result.status == 3:
        lines = read_lines()
        assert [line["camera"] for line in lines] == ["front", "rear"] * 10
        assert [len(line["people"]) for line in lines] == [1] * 4 + [1, 0] * 8
        assert all(line["people"] or line["fault"] for line in lines)


@pytest.mark.parametrize("parent", [None, "rear_link"])
def test_camera_without_tf_is_an_error_that_names_both_frames(
    humannet, recorder, add_camera, add_odometry, parent
):
    add_camera("front")
    add_camera("rear", parent=parent)
    add_odometry()
    result = humannet("run", recorder.save(), *TWO_CAMERAS, "--jsonl", "a.jsonl")
    assert (result.status, Path("a.jsonl").exists()) == (1, False)
    assert re.search("frame 'rear'.*frame 'front'", result.err)


@pytest.mark.parametrize(
    ("parent", "expected"), [("base_link", "base_link"), ("rig", "rig"), (None, "humannet_rig")]
)
def test_cameras_without_odometry_share_a_frame_with_z_up(
    humannet, pipeline, recorder, add_camera, parent, expected
):
    add_camera("front", parent=parent)
    add_camera("rear", parent=None)
    recorder.add_transform("/tf_static", "front", "rear", (0, 0, 2))  # after the images
    result = humannet("run", recorder.save(), *TWO_CAMERAS)
    assert f"tracked in {expected!r}" in result.err
    front, rear = (frame.fixed_from_camera for frame in pipeline.calls[:2])
    np.testing.assert_allclose(front[2, :3], (0, -1, 0), atol=1e-9)
    np.testing.assert_allclose(rear[:3, 3] - front[:3, 3], (2, 0, 0), atol=1e-9)


def test_outputs_hold_the_people_of_all_cameras_and_the_events(
    humannet, pipeline, recorder, add_camera, add_odometry, make_person
):
    perceive_frame = pipeline.perceive_frame
    pipeline.perceive_frame = lambda frame: replace(
        perceive_frame(frame),
        other_people=[make_person((0, 0, -3), id=7)],
        fixed_from_camera=frame.fixed_from_camera,
        events=(Event("fell", 7, frame.stamp, np.array([0, 1, -3.0])),)
        * (len(pipeline.calls) == 2),
    )
    add_camera("front")
    add_camera("rear")
    add_odometry()
    humannet("run", recorder.save(), *TWO_CAMERAS, "--jsonl", "a.jsonl", "--bag", "out")
    lines = read_lines()
    assert {len(line["people"]) for line in lines} == {1}
    events = [event for line in lines for event in line["events"]]
    assert events == [{"type": "fell", "id": 7, "position": [0, 1, -3]}]
    (event,) = read_topic("/humannet/events")
    markers = [marker for array in read_topic("/humannet/markers") for marker in array.markers]
    (marker,) = (marker for marker in markers if marker.ns == "events")
    assert (event.header.frame_id, event.type, event.id) == ("odom", "fell", 7)
    assert (event.position.x, marker.pose.position.x) == pytest.approx((2, 2))
    arrays = read_topic("/humannet/people")
    assert {(a.header.frame_id, *(p.id for p in a.people)) for a in arrays} == {("odom", 1, 7)}
    links = [link for message in read_topic("/tf") for link in message.transforms]
    assert {each.header.frame_id for each in links if each.child_frame_id == "body_7"} == {"odom"}


@pytest.mark.parametrize(
    ("command", "options", "cause"),
    [
        ("run", ("--info-topic", "/x"), "--info-topic needs one value per camera (2)"),
        ("run", ("--depth-topic", "/x/image"), "no images on /x/image"),
        ("run", ("--mode", "rgbd"), "camera front: no images in a color encoding"),
        ("run", ("--mode", "color", "--color-topic", "none"), "mode color requires color"),
        ("run", ("--no-tracking", "--bag", "out"), "omit --no-tracking"),
        ("evaluate", (), "evaluate each camera separately"),
    ],
)
def test_invalid_options_are_rejected(humannet, recorder, add_camera, command, options, cause):
    add_camera("front")
    add_camera("rear")
    result = humannet(command, recorder.save(), *TWO_CAMERAS, *options)
    assert result.status == 1
    assert cause in result.err

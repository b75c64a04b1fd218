"""The contents of result bags."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from rosbags.highlevel import AnyReader
from rosbags.typesys import get_types_from_msg

from humannet_ros.geometry.transform_buffer import Transform, TransformBuffer
from humannet_ros.io.writers.result_bag import MESSAGE_DEFINITIONS, open_result_bag
from humannet_ros.structures.frame import Frame
from humannet_ros.structures.perception import Perception

ODOM_FROM_CAMERA = np.array([[0, 0, 1, 5], [-1, 0, 0, 0], [0, -1, 0, 1.2], [0, 0, 0, 1.0]])


@pytest.fixture
def write_results(tmp_path, camera):
    """Write one 30 Hz frame per dict of `Perception` fields, and return the messages by topic."""

    def write(*results):
        with open_result_bag(tmp_path / "result", {"": 30}, "/odom", 0.5) as write_frame:
            for index, fields in enumerate(results):
                perception = Perception(
                    depth=None, camera=camera, up=np.array([0, -1, 0]), **fields
                )
                write_frame(Frame(stamp=50 + index / 30, frame_id="optical"), perception)
        messages = defaultdict(list)
        with AnyReader([tmp_path / "result/result.mcap"]) as reader:  # only embedded definitions
            for connection, _, data in reader.messages():
                messages[connection.topic].append(reader.deserialize(data, connection.msgtype))
        return messages

    return write


def test_embedded_definitions_equal_the_msg_files():
    files = (Path(__file__).parents[3] / "msg").glob("*.msg")
    texts = {f"humannet_ros/msg/{file.stem}": file.read_text() for file in files}
    assert texts.keys() == MESSAGE_DEFINITIONS.keys()
    for name, text in texts.items():
        assert get_types_from_msg(text, name) == get_types_from_msg(MESSAGE_DEFINITIONS[name], name)


def test_people_markers_bodies_and_joint_frames_agree(write_results, make_person):
    result = {
        "people": [make_person(), make_person((1, 0, 3), id=2)],
        "fixed_from_camera": ODOM_FROM_CAMERA,
    }
    bag = write_results(result, result)
    people, markers, bodies = (bag[f"/humannet/{n}"][-1] for n in ("people", "markers", "bodies"))
    assert (people.header.frame_id, people.header.stamp.nanosec) == ("odom", 33_333_333)
    pelvis = people.people[1].joints[0].pose.position
    assert (pelvis.x, pelvis.y, pelvis.z) == pytest.approx((8, -1, 1.2))
    assert {marker.ns for marker in markers.markers} == {"boxes", "skeletons", "labels"}
    assert (bodies.header.frame_id, bodies.width) == ("optical", 2 * 4096)
    buffer = TransformBuffer()
    for topic in ("/tf", "/tf_static"):
        for message in bag[topic]:
            buffer.add(map(Transform.from_message, message.transforms), static=topic != "/tf")
    np.testing.assert_allclose(
        buffer.lookup("odom", "body_2", None)[:3, 3], (8, -1, 1.2), atol=1e-6
    )
    np.testing.assert_allclose(buffer.lookup("odom", "humannet_view", None)[:3, :3], np.eye(3))


def test_faulty_frame_is_not_stored_as_an_empty_room(write_results, make_person):
    bag = write_results(
        {"people": [], "fault": "blind"},
        {"people": [make_person()], "fault": "blind"},
        {"people": []},
        {"people": []},
    )
    assert [message.data for message in bag["/humannet/healthy"]] == [False, False, True, True]
    assert [len(message.people) for message in bag["/humannet/people"]] == [1, 0, 0]
    statuses = [message.status[0] for message in bag["/diagnostics"]]
    assert [(s.level, s.message) for s in statuses] == [(2, "blind"), (2, "blind"), (0, "ok")]

"""`humannet run` compared with the node, on the same frames."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from rclpy.serialization import deserialize_message
from rosbags.highlevel import AnyReader
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from driver import DEMO_MOUNT, Driver, render_empty_room
from graph import import_message_type
from humannet_ros.cli import main
from humannet_ros.geometry.transforms import convert_to_quaternions
from humannet_ros.io.bags.writer import write_bag
from humannet_ros.io.sources import open_source
from humannet_ros.msg import PersonArray
from humannet_ros.ros.transforms import TF_STATIC_QOS, create_transform_message


def get_coordinates(person):
    points = [person.position, person.velocity, *(joint.pose.position for joint in person.joints)]
    return [(point.x, point.y, point.z) for point in points]


def test_result_bag_equals_the_nodes_output(graph, demo_bag, tmp_path):
    frames = [
        replace(frame, fixed_from_camera=DEMO_MOUNT) for frame in islice(open_source(demo_bag), 5)
    ]
    write_bag(tmp_path / "in", frames)
    with pytest.raises(SystemExit, match="0"):
        main(["run", str(tmp_path / "in"), "--bag", str(tmp_path / "out"), "--device", "cpu"])
    with AnyReader([tmp_path / "out"]) as reader:
        written = [
            deserialize_message(bytes(data), import_message_type(connection.msgtype))
            for connection, _, data in reader.messages()
        ]
    arrays = [message for message in written if isinstance(message, PersonArray)]

    received = graph.record_topic(PersonArray, "humannet/people")
    graph.start_node("perception", device="cpu")
    # The pose is latched, since a busy machine may deliver /tf too late for its image.
    pose = DEMO_MOUNT[:3, 3].tolist(), convert_to_quaternions(DEMO_MOUNT[:3, :3]).tolist()
    transform = create_transform_message(Header(frame_id="odom"), frames[0].frame_id, *pose)
    static = graph.node.create_publisher(TFMessage, "/tf_static", TF_STATIC_QOS)
    static.publish(TFMessage(transforms=[transform]))
    driver = Driver(graph, render_empty_room(frames[0]), adds_noise=False)
    graph.spin_until(lambda: received and received[-1].header.frame_id == "odom")
    driver.timer.cancel()

    def publish_and_wait(stamp):
        driver.publish_frame(stamp)
        graph.spin_until(lambda: received[-1].header.stamp == driver.image.header.stamp)

    publish_and_wait(frames[0].stamp - 0.1)  # resets the tracker's time to the recording's
    for frame, offline in zip(frames, arrays, strict=True):
        driver.set_frame(frame)
        publish_and_wait(frame.stamp)
        assert received[-1].header.frame_id == offline.header.frame_id
        assert [p.id for p in received[-1].people] == [p.id for p in offline.people] != []
        for live, recorded in zip(received[-1].people, offline.people, strict=True):
            np.testing.assert_allclose(
                get_coordinates(live), get_coordinates(recorded), atol=1e-3, err_msg=frame.name
            )

"""The installed `replay` executable."""

import json
import shutil

import numpy as np
import pytest
from rclpy.serialization import serialize_message
from rclpy.time import Time
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from driver import DEMO_MOUNT
from humannet_ros import Camera
from humannet_ros.cli import main
from humannet_ros.geometry.transforms import convert_to_quaternions, transform_points
from humannet_ros.messages.camera_info import decode_camera_info
from humannet_ros.messages.encodings import decode_depth
from humannet_ros.msg import PersonArray
from humannet_ros.ros.replay import create_depth_messages
from humannet_ros.ros.transforms import TF_STATIC_QOS, create_transform_message
from humannet_ros.structures.frame import Frame

CAMERA = Camera(32, 24, 30.0, 30.0, 15.5, 11.5)
DEPTHS = (1000, 2000, 3000)


def get_seconds(header):
    return Time.from_msg(header.stamp).nanoseconds / 1e9


def create_header(time, frame_id):
    return Header(stamp=Time(seconds=time).to_msg(), frame_id=frame_id)


def create_tf_message(
    time, parent, child, translation=(1.0, 2.0, 3.0), rotation=(0.0, 0.0, 0.0, 1.0)
):
    return TFMessage(
        transforms=[
            create_transform_message(create_header(time, parent), child, translation, rotation)
        ]
    )


def write_messages(path, messages):
    """Write (topic, message) pairs 30 ms apart."""
    store, connections = get_typestore(Stores.ROS2_HUMBLE), {}
    with Writer(path, version=8) as writer:
        for index, (topic, message) in enumerate(messages):
            type_name = f"{type(message).__module__.split('.')[0]}/msg/{type(message).__name__}"
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, type_name, typestore=store)
            writer.write(connections[topic], index * 30_000_000, serialize_message(message))
    return path


@pytest.fixture
def bag(tmp_path):
    """Three frames 0.1 s apart, each 0.02 s after a transform, and two static transforms."""
    messages = [
        ("/tf_static", create_tf_message(0, "base", "mast")),
        ("/tf_static", create_tf_message(0, "mast", "lens")),
    ]
    for index, depth in enumerate(DEPTHS):
        time = 100 + index / 10
        frame = Frame(depth=np.full((24, 32), depth, np.uint16), camera=CAMERA)
        image, info = create_depth_messages(create_header(time, "lens"), frame)
        messages.append(("/tf", create_tf_message(time - 0.02, "odom", "base")))
        messages += [("/camera/depth/camera_info", info), ("/camera/depth/image_raw", image)]
    return write_messages(tmp_path / "bag", messages)


def test_replay_and_the_command_line_agree_in_odom(graph, demo_frame, tmp_path):
    mount = DEMO_MOUNT[:3, 3].tolist(), convert_to_quaternions(DEMO_MOUNT[:3, :3]).tolist()
    messages = [("/tf_static", create_tf_message(0, "base_link", "lens", *mount))]
    for index in range(13):
        time = 100 + index / 5
        messages.append(
            ("/tf", create_tf_message(time - 0.1, "odom", "base_link", (5 + index / 30, 0.0, 0.0)))
        )
        if index < 12:
            image, info = create_depth_messages(create_header(time, "lens"), demo_frame)
            messages += [("/depth/camera_info", info), ("/depth/image", image)]
    bag, jsonl = write_messages(tmp_path / "bag", messages), tmp_path / "people.jsonl"
    with pytest.raises(SystemExit, match="0"):
        main(["run", str(bag), "--jsonl", str(jsonl)])
    offline = json.loads(jsonl.read_text("utf-8").splitlines()[-1])
    best = offline["people"][0]
    expected = transform_points(np.array(offline["fixed_from_camera"]), np.array(best["position"]))

    people = graph.record_topic(PersonArray, "humannet/people")
    graph.start_node_on_replay(tf_timeout=1.0)  # each frame's later pose follows it by 0.1 s
    source = graph.node.resolve_topic_name("replay/depth/image")
    graph.spin_until(lambda: graph.node.count_subscribers(source))
    player = graph.start_node("replay", path=bag)
    graph.spin_until(lambda: people)  # subscribing earlier would start playback without the node
    images = graph.record_topic(Image, "replay/depth/image")
    graph.spin_until(lambda: player.process.poll() == 0 and images)
    graph.spin_until(lambda: people[-1].header.stamp == images[-1].header.stamp)
    assert people[-1].header.frame_id == "odom"
    positions = [(p.position.x, p.position.y, p.position.z) for p in people[-1].people]
    assert np.linalg.norm(positions - expected, axis=1).min() < 0.05


def test_bag_is_played_once_and_completely(graph, bag):
    images = graph.record_topic(Image, "replay/depth/image")
    infos = graph.record_topic(CameraInfo, "replay/depth/camera_info")
    player = graph.start_node("replay", path=bag)
    graph.spin_until(lambda: player.process.poll() == 0 and len(images) == len(infos) == 3)
    assert tuple(decode_depth(image)[0, 0] for image in images) == DEPTHS
    assert [info.header for info in infos] == [image.header for image in images]
    assert (images[0].header.frame_id, decode_camera_info(infos[0])) == ("lens", CAMERA)


def test_depth_scale_is_applied_by_converting_to_meters(graph, bag):
    images = graph.record_topic(Image, "replay/depth/image")
    graph.start_node("replay", path=bag, depth_scale=0.00025)
    graph.spin_until(lambda: images)
    assert (images[0].encoding, decode_depth(images[0])[0, 0]) == ("32FC1", pytest.approx(0.25))


def test_loop_keeps_stamps_increasing_with_tf_and_uses_only_private_topics(graph, bag):
    images, tf = (
        graph.record_topic(Image, "replay/depth/image"),
        graph.record_topic(TFMessage, "replay/tf"),
    )
    start = graph.node.get_clock().now().nanoseconds / 1e9
    player = graph.start_node("replay", path=bag, loop=True)
    graph.spin_until(lambda: len(images) > 7 and len(tf) > 7)
    static = graph.record_topic(TFMessage, "replay/tf_static", TF_STATIC_QOS)
    graph.spin_until(lambda: static)

    stamps = np.array([get_seconds(image.header) for image in images])
    assert (np.diff([start, *stamps]) > 0).all()
    assert np.abs(stamps - get_seconds(tf[3].transforms[0].header) - 0.02).min() < 1e-4
    assert {link.child_frame_id for link in static[0].transforms} == {"mast", "lens"}

    namespace = graph.node.get_namespace()
    topics = dict(graph.node.get_publisher_names_and_types_by_node("replay", namespace))
    public = {topic for topic in topics if not topic.startswith(f"{namespace}/replay/")}
    assert public <= {"/rosout", "/parameter_events"}
    assert player.stop() == 0


def test_invalid_parameters_end_startup_with_the_reason(graph, bag, tmp_path):
    corrupt = shutil.copytree(bag, tmp_path / "corrupt")
    next(corrupt.glob("*.db3")).write_bytes(b"not a database")
    requests = {
        "path is required": {},
        "does not exist": {"path": tmp_path / "absent"},
        "cannot read the bag": {"path": corrupt},
        "speed must be above 0": {"path": bag, "speed": 0},
        "loop must be of type bool": {"path": bag, "loop": "often"},
    }
    players = {text: graph.start_node("replay", **options) for text, options in requests.items()}
    for text, player in players.items():
        assert player.process.wait(timeout=120) == 1
        assert text in player.log
        assert "Traceback" not in player.log

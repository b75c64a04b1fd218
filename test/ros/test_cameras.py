"""The installed node on each camera preset, with the messages that its driver publishes."""

import gzip
import runpy
import struct
from array import array
from dataclasses import astuple, replace

import cv2
import numpy as np
import pytest
from ament_index_python.packages import get_package_share_path
from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.time import Time
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from humannet_ros import Pipeline
from humannet_ros.geometry.distortion import DistortedCamera
from humannet_ros.geometry.transforms import transform_points
from humannet_ros.msg import PersonArray
from humannet_ros.ros.replay import create_depth_messages
from humannet_ros.ros.transforms import TF_STATIC_QOS, create_transform_message

SHARE = get_package_share_path("humannet_ros")
LAUNCH = runpy.run_path(str(SHARE / "launch" / "pipeline.launch.py"))


@pytest.fixture(scope="module")
def pelvis(demo_frame):
    """The (3,) pelvis position of the highest-scoring person, in the optical frame."""
    return Pipeline().process(demo_frame.depth, demo_frame.camera)[0].joints[0]


class LaunchedNode:
    """The node as the launch file starts it, with its topics moved into the test's namespace."""

    def __init__(self, graph, **arguments):
        defaults = {name: default for name, (default, _) in LAUNCH["ARGUMENTS"].items()}
        (options,) = LAUNCH["create_node_options"](defaults | arguments, SHARE)
        remappings = [(old, new.lstrip("/")) for old, new in options["remappings"]]
        remappings += [("/tf", "tf"), ("/tf_static", "tf_static")]
        graph.start_node(
            "perception", remappings=remappings, frozen_timeout=0.0, **options["parameters"][1]
        )
        self.graph, self.people = graph, graph.record_topic(PersonArray, "humannet/people")
        self.messages, self.publishers = {}, {}
        self.time, self.info_skew, self.image_stride = None, 0.0, 1
        self._tick_count = 0
        graph.node.create_timer(0.1, self._publish_messages)

    def set_messages(self, messages):
        """Publish `messages`, by topic, repeatedly, and destroy the other publishers."""
        node = self.graph.node
        for topic in self.publishers.keys() - messages.keys():
            node.destroy_publisher(self.publishers.pop(topic))
        for topic in messages.keys() - self.publishers.keys():
            self.publishers[topic] = node.create_publisher(type(messages[topic]), topic, 10)
        self.messages = messages

    def measure_pelvis_error(self, pelvis, frame_id):
        """Wait for people in `frame_id`; return the distance from `pelvis` to the nearest one."""
        self.people.clear()
        self.graph.spin_until(lambda: self.people and self.people[-1].header.frame_id == frame_id)
        positions = [person.joints[0].pose.position for person in self.people[-1].people]
        return np.linalg.norm([(p.x, p.y, p.z) for p in positions] - pelvis, axis=1).min()

    def _publish_messages(self):
        self._tick_count += 1
        now = self.graph.node.get_clock().now().nanoseconds / 1e9
        self.time = self.time and self.time + 0.1
        for topic, message in self.messages.items():
            is_info = isinstance(message, CameraInfo)
            message.header.stamp = Time(
                seconds=(self.time or now) + is_info * self.info_skew
            ).to_msg()
            if is_info or self._tick_count % self.image_stride == 0:
                self.publishers[topic].publish(message)


def create_messages(frame, frame_id):
    image, info = create_depth_messages(Header(frame_id=frame_id), frame)
    info.header = Header(frame_id=frame_id)
    return image, info


def convert_to_float_meters(frame):
    invalid = np.random.default_rng(0).choice([np.nan, np.inf, -np.inf], frame.depth.shape)
    return replace(frame, depth=np.where(frame.depth > 0, frame.depth / 1000, invalid))


def test_zed_preset_accepts_old_and_new_topic_names(
    graph, demo_frame, pelvis, wait_for_status, tmp_path
):
    node = LaunchedNode(graph, camera="zed", models=str(tmp_path))
    for color_topic, frame_id in {
        "rgb/image_rect_color": "zed_left_camera_optical_frame",
        "rgb/color/rect/image": "zed_left_camera_frame_optical",
    }.items():
        image, info = create_messages(convert_to_float_meters(demo_frame), frame_id)
        color = Image(width=4, height=4, step=16, encoding="bgra8", data=array("B", bytes(64)))
        topics = {"depth/depth_registered": image, "depth/camera_info": info, color_topic: color}
        node.set_messages({f"zed/zed_node/{topic}": message for topic, message in topics.items()})
        assert node.measure_pelvis_error(pelvis, frame_id) < 0.02
        # Missing models are a warning only where the node has found a color topic.
        wait_for_status("humannet download", lambda s: s["level"] == DiagnosticStatus.WARN, "color")


def test_gazebo_preset_handles_a_link_frame_and_a_clock_reset(graph, demo_frame, pelvis):
    node = LaunchedNode(graph, camera="gazebo", optical_frame="optical")
    transforms = [
        create_transform_message(
            Header(frame_id="odom"), "link", (1.0, 0.0, 1.2), (0.0, 0.05, 0.0, 0.99875)
        ),
        create_transform_message(
            Header(frame_id="link"), "optical", (0.0,) * 3, (-0.5, 0.5, -0.5, 0.5)
        ),
    ]
    static = graph.node.create_publisher(TFMessage, "tf_static", TF_STATIC_QOS)
    static.publish(TFMessage(transforms=transforms))
    image, info = create_messages(convert_to_float_meters(demo_frame), "link")
    node.time = 50.0
    node.set_messages({"rgbd_camera/depth_image": image, "rgbd_camera/camera_info": info})
    sine, cosine = np.sin(0.1), np.cos(0.1)
    pose = np.array([[0, -sine, cosine, 1], [-1, 0, 0, 0], [0, -cosine, -sine, 1.2]])
    assert node.measure_pelvis_error(transform_points(pose, pelvis), "odom") < 0.1

    node.time = 1.0
    graph.spin_until(lambda: node.people[-1].header.stamp.sec < 50)
    before, after = ({p.id for p in node.people[index].people} for index in (0, -1))
    assert after
    assert not before & after


def test_azure_kinect_preset_undistorts_every_transport(graph, demo_frame, pelvis, wait_for_status):
    coefficients = (-0.4, 0.15, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    camera = DistortedCamera(*astuple(demo_frame.camera)[:6], coefficients, "rational_polynomial")
    matrix = np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])
    pixels = np.mgrid[:640, :480].T.reshape(-1, 1, 2).astype(np.float32)
    sources = cv2.undistortPoints(pixels, matrix, np.array(coefficients), P=matrix)
    depth = cv2.remap(demo_frame.depth, sources.reshape(480, 640, 2), None, cv2.INTER_NEAREST)
    image, info = create_messages(replace(demo_frame, depth=depth, camera=camera), "raw")
    info.p[0] = info.p[5] = 300.0  # of the rectified image, which this is not

    def create_compressed(frame_id, format_name, data):
        return CompressedImage(
            header=Header(frame_id=frame_id), format=format_name, data=array("B", data)
        )

    png = struct.pack("<iff", 0, 0, 0) + cv2.imencode(".png", depth)[1].tobytes()
    jpeg = cv2.imencode(".jpg", depth.clip(0, 255).astype(np.uint8))[1].tobytes()
    node, topic = LaunchedNode(graph, camera="azure_kinect"), "depth/image_raw"
    messages = {"depth/camera_info": info}
    messages[f"{topic}/compressed"] = create_compressed(
        "jpeg", "16UC1; jpeg compressed mono8", jpeg
    )
    node.set_messages(dict(messages))
    wait_for_status("use the image's compressedDepth topic")
    messages[f"{topic}/compressedDepth"] = create_compressed("png", "16UC1; compressedDepth", png)
    node.set_messages(dict(messages))
    assert node.measure_pelvis_error(pelvis, "png") < 0.06
    header = struct.pack("<IIBII", image.height, image.width, 0, image.step, 5) + b"16UC1"
    zstd = create_compressed("zstd", "zstd", header + gzip.compress(depth.tobytes(), 1))
    node.set_messages({"depth/camera_info": info, f"{topic}/zstd": zstd})
    assert node.measure_pelvis_error(pelvis, "zstd") < 0.06
    node.set_messages(messages | {topic: image})
    assert node.measure_pelvis_error(pelvis, "raw") < 0.06


def test_realsense_preset_reports_another_topic_name_and_bad_timing(
    graph, demo_frame, pelvis, wait_for_status
):
    node = LaunchedNode(graph, camera="realsense")
    image, info = create_messages(demo_frame, "optical")
    node.set_messages({"camera/depth/image_rect_raw": image})
    wait_for_status(f"depth_topic:={graph.node.get_namespace()}/camera/depth/image_rect_raw")

    prefix = "camera/camera/depth"
    node.info_skew = 3.0
    node.set_messages({f"{prefix}/image_rect_raw": image, f"{prefix}/camera_info": info})
    assert node.measure_pelvis_error(pelvis, "optical") < 0.02

    def reports_the_skew(status):
        return abs(int(status["measured"].split()[0]) - 3000) < 300

    assert "ms apart" in wait_for_status("unpaired stamps", reports_the_skew, "timing")["measured"]
    node.info_skew, node.image_stride = 0.0, 3
    assert "%" in wait_for_status("frames are lost", name="timing")["measured"]

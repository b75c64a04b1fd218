"""The `replay` executable: plays a bag, directory, image or video onto private topics."""

import math
import threading
import time
from array import array
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.time import Time
from sensor_msgs.msg import CameraInfo, Image, RegionOfInterest
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from humannet_ros.config import Config
from humannet_ros.errors import ConfigError, InputError
from humannet_ros.geometry.camera import Camera
from humannet_ros.geometry.transform_buffer import Transform
from humannet_ros.geometry.transforms import convert_to_quaternions, invert_transform
from humannet_ros.io.bags.source import BagSource, TransformMessage
from humannet_ros.io.sources import open_source
from humannet_ros.messages.camera_info import encode_camera_info
from humannet_ros.messages.encodings import encode_color, encode_depth
from humannet_ros.ros.dds_profiles import set_default_profile
from humannet_ros.ros.process import run_process
from humannet_ros.ros.transforms import TF_QOS, TF_STATIC_QOS, create_transform_message
from humannet_ros.structures.frame import Frame

NODE_NAME = "replay"
_TOPIC_PARAMETERS = {
    "depth_topic": "A bag's depth topic, if it has several.",
    "info_topic": "The depth CameraInfo topic, if it is not beside the images.",
    "color_topic": "A bag's color topic, if it has several.",
    "color_info_topic": "The color CameraInfo topic, if it is not beside the images.",
}
# Seconds for which a subscriber must stay before playback starts. That lets its other
# subscriptions connect, and outlasts the perception node's discovery probe.
_SUBSCRIBER_SETTLE_TIME = 1.0
_MAX_STAMP_GAP = 5.0  # seconds; a larger step between stamps is a jump of the recorded clock
_MAX_CATCH_UP = 0.5  # seconds of delay that are made up for, so that stamps keep their intervals


def create_depth_messages(header: Header, frame: Frame) -> tuple[Image, CameraInfo]:
    """Return a frame's depth as a driver publishes it, in a unit that REP-118 allows."""
    assert frame.depth is not None
    return _create_messages(header, encode_depth(frame.depth, frame.depth_scale), frame.camera)


def create_color_messages(header: Header, frame: Frame) -> tuple[Image, CameraInfo]:
    """Return a frame's color. Without a calibration the matrices are zero, like a webcam's."""
    assert frame.color is not None
    return _create_messages(header, encode_color(frame.color), frame.color_camera or frame.camera)


def get_color_frame_id(frame: Frame) -> str:
    """Return the TF name of the color camera, generating one if it is separate but unnamed."""
    is_separate = frame.color_from_camera is not None
    return frame.color_frame_id or (f"{frame.frame_id}_color" if is_separate else frame.frame_id)


def _create_messages(
    header: Header, image_fields: dict[str, Any], camera: Camera | None
) -> tuple[Image, CameraInfo]:
    # `array` is the only type that rclpy accepts without checking each element.
    image_fields["data"], info_fields = array("B", image_fields["data"].tobytes()), {}
    if camera:
        info_fields = encode_camera_info(camera, RegionOfInterest)
        info_fields["d"] = info_fields["d"].tolist()
    return Image(header=header, **image_fields), CameraInfo(header=header, **info_fields)


class ReplayNode(Node):
    """Publishes only private topics, TF included, so that it cannot feed a robot by accident.

    Stamps are shifted to the present, so subscribers need no simulated time, and they keep
    increasing across loops.
    """

    def __init__(self, stop_event: threading.Event) -> None:
        # This node never spins, so parameter services would go unanswered.
        super().__init__(NODE_NAME, start_parameter_services=False)
        self._stop_event = stop_event
        path = self._read_parameter("path", "", "The bag, directory, image or video to play.")
        self._loop = self._read_parameter("loop", False, "Restart at the end.")
        self._speed = self._read_parameter("speed", 1.0, "Multiple of the recorded rate.")
        self._config = Config(
            mode=self._read_parameter("mode", "auto", "Which images to play."),
            depth_scale=self._read_parameter(
                "depth_scale", 0.0, "Meters per stored depth unit; 0 is as the recording states."
            ),
        )
        topics: dict[str, Any] = {
            name: self._read_parameter(name, "", description) or None
            for name, description in _TOPIC_PARAMETERS.items()
        }
        lens = self._read_parameter("lens", "auto", "Whether a bag's images are raw or rectified.")
        if not path:
            raise ConfigError("the parameter path is required: --ros-args -p path:=RECORDING")
        if not 0 < self._speed < math.inf:
            raise ConfigError(f"speed must be above 0, not {self._speed}")
        self._source = open_source(
            Path(path).expanduser(),
            mode=self._config.mode,
            lens=lens,
            on_bad_frame=lambda error: self.get_logger().warning(f"skipped {error}", once=True),
            on_note=lambda note: self.get_logger().info(note),
            **topics,
        )
        modality = self._source.modality
        streams = ("depth", "color") if modality == "rgbd" else (modality,)
        self._image_publishers = {
            stream: self.create_publisher(Image, f"~/{stream}/image", 10) for stream in streams
        }
        self._info_publishers = {
            stream: self.create_publisher(CameraInfo, f"~/{stream}/camera_info", 10)
            for stream in streams
        }
        self._tf_publisher = self.create_publisher(TFMessage, "~/tf", TF_QOS)
        self._static_publisher = self.create_publisher(TFMessage, "~/tf_static", TF_STATIC_QOS)
        self._static_transforms: dict[str, Transform] = {}
        # The last frame's recorded stamp, and its scheduled time by `time.monotonic`.
        self._last_stamp = self._last_due_time = 0.0
        self._wall_clock_offset = time.time() - time.monotonic()

    def play(self) -> None:
        """Wait for a subscriber, then publish until the end or until the stop event is set."""
        if not self._wait_for_subscribers():
            return
        self.get_logger().info(f"playing {len(self._source)} frames")
        self._play_once()
        while self._loop and not self._stop_event.is_set():
            self._play_once()
        for publisher in (*self._image_publishers.values(), self._tf_publisher):
            publisher.wait_for_all_acked(Duration(seconds=1))

    def _read_parameter(self, name: str, default: Any, description: str) -> Any:
        descriptor = ParameterDescriptor(description=description, dynamic_typing=True)
        value = self.declare_parameter(name, default, descriptor).value
        if not isinstance(value, (int, float) if isinstance(default, float) else type(default)):
            raise ConfigError(f"{name} must be of type {type(default).__name__}, not {value!r}")
        return value

    def _wait_for_subscribers(self) -> bool:
        """Wait for any stream's subscriber, or all in mode rgbd. Return False if stopped first."""
        publishers = self._image_publishers.values()
        combine, separator = (all, " and ") if self._config.mode == "rgbd" else (any, " or ")
        topics = separator.join(publisher.topic_name for publisher in publishers)
        self.get_logger().info(f"waiting for a subscriber to {topics}")
        unsubscribed_time = time.monotonic()
        while time.monotonic() - unsubscribed_time < _SUBSCRIBER_SETTLE_TIME:
            if self._stop_event.wait(0.05):
                return False
            if not combine(publisher.get_subscription_count() for publisher in publishers):
                unsubscribed_time = time.monotonic()
        return True

    def _read_events(self) -> Iterator[Frame | TransformMessage]:
        source = self._source
        return source.read_with_transforms() if isinstance(source, BagSource) else iter(source)

    def _play_once(self) -> None:
        frame_count = 0
        pending: list[Transform] = []  # held until the next frame determines their time
        for event in self._read_events():
            if self._stop_event.is_set():
                return
            if isinstance(event, Frame):
                self._play_frame(event, pending)
                frame_count, pending = frame_count + 1, []
            elif event.static:
                self._add_static_transforms(event.transforms)
            elif frame_count and not pending and self._are_near_last_frame(event.transforms):
                # The subscriber's TF lookup for the last frame is waiting for these.
                self._publish_transforms(self._tf_publisher, event.transforms)
            else:
                pending += event.transforms
        if not frame_count:
            raise InputError("the recording has no usable frame")
        self._publish_transforms(self._tf_publisher, pending)

    def _are_near_last_frame(self, transforms: list[Transform]) -> bool:
        return all(abs(each.stamp - self._last_stamp) < _MAX_STAMP_GAP for each in transforms)

    def _play_frame(self, frame: Frame, transforms: list[Transform]) -> None:
        self._schedule_frame(frame.stamp)
        messages = {}  # color first, so that depth does not wait for it
        if frame.color is not None:
            header = self._create_header(self._last_stamp, get_color_frame_id(frame))
            messages["color"] = create_color_messages(header, frame)
        if frame.depth is not None:
            header = self._create_header(self._last_stamp, frame.frame_id)
            scaled = replace(frame, depth_scale=self._config.depth_scale or frame.depth_scale)
            messages["depth"] = create_depth_messages(header, scaled)
        if frame.color_from_camera is not None and not isinstance(self._source, BagSource):
            mount = invert_transform(frame.color_from_camera)  # a directory has no TF of its own
            translation = tuple(mount[:3, 3].tolist())
            rotation = tuple(convert_to_quaternions(mount[:3, :3]).tolist())
            self._add_static_transforms(
                [Transform(0.0, frame.frame_id, get_color_frame_id(frame), translation, rotation)]
            )
        self._stop_event.wait(self._last_due_time - time.monotonic())
        self._publish_transforms(self._tf_publisher, transforms)
        for stream, (image, info) in messages.items():
            self._info_publishers[stream].publish(info)
            self._image_publishers[stream].publish(image)

    def _schedule_frame(self, stamp: float | None) -> None:
        """Advance `_last_stamp` and `_last_due_time` to the next frame."""
        period = 1 / self._source.rate
        stamp = self._last_stamp + period if stamp is None else stamp
        gap = stamp - self._last_stamp
        due_time = self._last_due_time + (gap if 0 < gap < _MAX_STAMP_GAP else period) / self._speed
        now = time.monotonic()
        self._last_stamp = stamp
        self._last_due_time = now if due_time < now - _MAX_CATCH_UP else due_time

    def _add_static_transforms(self, transforms: list[Transform]) -> None:
        # Only the last message is latched, so it must hold every static transform.
        merged = self._static_transforms | {t.child: replace(t, stamp=0.0) for t in transforms}
        if merged != self._static_transforms:
            self._static_transforms = merged
            restamped = [replace(each, stamp=self._last_stamp) for each in merged.values()]
            self._publish_transforms(self._static_publisher, restamped)

    def _publish_transforms(self, publisher: Publisher, transforms: list[Transform]) -> None:
        messages = [
            create_transform_message(
                self._create_header(t.stamp, t.parent), t.child, t.translation, t.rotation
            )
            for t in transforms
        ]
        if messages:
            publisher.publish(TFMessage(transforms=messages))

    def _create_header(self, recorded_stamp: float, frame_id: str) -> Header:
        """Return a header with `recorded_stamp` converted to wall-clock time."""
        offset = (recorded_stamp - self._last_stamp) / self._speed
        stamp = max(self._wall_clock_offset + self._last_due_time + offset, 0.0)
        return Header(stamp=Time(nanoseconds=round(stamp * 1e9)).to_msg(), frame_id=frame_id)


def _run_node(stop_event: threading.Event) -> int:
    node = ReplayNode(stop_event)
    try:
        node.play()
    finally:
        node.destroy_node()
    return 0


def main() -> int:
    """Play the recording that the `path` parameter names."""
    set_default_profile("large_images.xml")  # otherwise color lags behind depth under CPU load
    return run_process(NODE_NAME, _run_node)

"""The per-pixel outputs, built on their own thread so that they delay no frame."""

import posixpath
import threading
import traceback
from dataclasses import replace

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import Image, PointCloud2
from std_msgs.msg import Header

from humannet_ros.geometry.camera import Camera
from humannet_ros.geometry.transform_buffer import convert_to_seconds
from humannet_ros.messages.cdr_writer import serialize_image
from humannet_ros.messages.point_cloud import serialize_clipped_points
from humannet_ros.ros.latest_value_queue import LatestValueQueue
from humannet_ros.ros.publishers.publisher_group import PublisherGroup
from humannet_ros.structures.perception import Perception
from humannet_ros.structures.person import Person, transform_people
from humannet_ros.visualization.overlay import draw_people
from humannet_ros.visualization.recent_events import RecentEvents

DEBUG_TOPICS = {"clipped": PointCloud2, "debug_image": Image}


class DebugPublisher:
    """Publishes one camera's newest submitted frame, and drops frames while it is busy."""

    def __init__(self, node: Node, camera_name: str) -> None:
        prefix = posixpath.join("~", camera_name, "")
        self._publishers = PublisherGroup(node, DEBUG_TOPICS, topic_prefix=prefix)
        self._logger, self._recent_events = node.get_logger(), RecentEvents()
        self._queue: LatestValueQueue[tuple[Header, Perception]] = LatestValueQueue()
        self._thread = threading.Thread(target=self._consume_queue, name="debug", daemon=True)
        self._thread.start()

    def submit_frame(self, header: Header, perception: Perception) -> None:
        if any(map(self._publishers.has_subscriber, DEBUG_TOPICS)):
            events = self._recent_events.update(perception.events, convert_to_seconds(header.stamp))
            self._queue.put((header, replace(perception, events=tuple(events))))

    def close(self) -> None:
        self._queue.close()
        self._thread.join()
        self._publishers.close()

    def _consume_queue(self) -> None:
        while item := self._queue.get():
            try:
                self._publish_frame(*item)
            except Exception:  # noqa: BLE001 (one failed frame must not end the thread)
                self._logger.error(traceback.format_exc(), throttle_duration_sec=10)

    def _publish_frame(self, header: Header, perception: Perception) -> None:
        publish = self._publishers.publish_if_subscribed
        if perception.depth is not None:
            publish("clipped", lambda: serialize_clipped_points(header, perception))
        publish("debug_image", lambda: serialize_image(header, _draw_overlay(perception), "bgr8"))


def _draw_overlay(perception: Perception) -> np.ndarray:
    """Draw the people over the color image, or over depth if the frame has no color."""
    if perception.color is None:
        assert perception.depth is not None
        return draw_people(
            perception.depth, perception.camera, perception.people, perception.events
        )
    return draw_people(*get_color_view(perception, perception.people), perception.events)


def get_color_view(
    perception: Perception, people: list[Person]
) -> tuple[np.ndarray, Camera, list[Person]]:
    """Return the color image, its camera, and `people` in that camera's optical frame."""
    assert perception.color is not None
    if perception.color_from_camera is not None:
        people = transform_people(people, perception.color_from_camera)
    return perception.color, perception.color_camera or perception.camera, people

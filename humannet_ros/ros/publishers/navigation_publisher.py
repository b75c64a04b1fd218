"""The point clouds for Nav2: `~/obstacles`, `~/clearing` and `~/predicted`."""

import posixpath
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2

from humannet_ros.geometry.transform_buffer import convert_to_seconds
from humannet_ros.geometry.transforms import invert_transform, transform_points
from humannet_ros.messages.point_cloud import serialize_points
from humannet_ros.navigation.change_detector import ChangeDetector
from humannet_ros.navigation.obstacles import compute_obstacle_points, compute_predicted_points
from humannet_ros.ros.parameters import NodeConfig
from humannet_ros.ros.publishers.frame_result import FrameResult
from humannet_ros.ros.publishers.publisher_group import PublisherGroup

NAVIGATION_TOPICS = dict.fromkeys(("~/obstacles", "~/predicted", "~/clearing"), PointCloud2)


class _StoredCloud(NamedTuple):
    points: np.ndarray  # (N, 3) in the fixed frame
    expiry: float  # `time.monotonic` seconds


class NavigationPublisher:
    """Publishes the Nav2 clouds. A faulty image may add obstacles, but never clears space.

    Nav2 keeps only the latest cloud of a topic. So `~/obstacles` and `~/predicted` hold the latest
    points of every camera. Each named camera also has `~/<name>/clearing`, because rays start at
    their own camera, and `~/<name>/obstacles`, which goes stale when that camera fails.
    """

    def __init__(self, node: Node, camera_names: Sequence[str]) -> None:
        camera_topics = {
            f"~/{name}/{topic}": PointCloud2
            for name in filter(None, camera_names)
            for topic in ("obstacles", "clearing")
        }
        self._publishers = PublisherGroup(node, NAVIGATION_TOPICS | camera_topics)
        self._change_detectors = {name: ChangeDetector() for name in camera_names}
        self._stored_clouds: dict[str, dict[str, _StoredCloud]] = defaultdict(dict)  # topic, camera

    def publish(self, result: FrameResult, config: NodeConfig) -> None:
        has_subscriber, perception = self._publishers.has_subscriber, result.perception
        own_topic = posixpath.join("~", perception.camera_name, "obstacles")
        if has_subscriber("~/obstacles") or has_subscriber(own_topic):
            self._publish_obstacles(result, config)
        if perception.fault:
            return
        if perception.depth is not None:
            for topic in {"~/clearing", posixpath.join("~", perception.camera_name, "clearing")}:
                self._publishers.publish_if_subscribed(
                    topic, lambda: serialize_points(result.header, result.clearing_rays.points)
                )
        if has_subscriber("~/predicted"):
            points = compute_predicted_points(
                perception, result.clearing_rays, result.lookup_robot_center(), config.robot_radius
            )
            self._publish_merged("~/predicted", points, result, config)

    def reset(self) -> None:
        """Discard the reference images and the stored clouds."""
        self._change_detectors = {name: ChangeDetector() for name in self._change_detectors}
        self._stored_clouds.clear()

    def close(self) -> None:
        self._publishers.close()

    def _publish_obstacles(self, result: FrameResult, config: NodeConfig) -> None:
        """Publish confirmed people, and anything else that has moved into free space."""
        perception, stamp = result.perception, convert_to_seconds(result.header.stamp)
        changed_points = self._change_detectors[perception.camera_name].detect_changes(
            perception, stamp, result.current_fixed_from_camera, config.intrusion_range
        )
        points = compute_obstacle_points(
            perception, result.clearing_rays, changed_points, depth_faulty=bool(perception.fault)
        )
        # An empty cloud means "clear", which a faulty image cannot show.
        if len(points) or not perception.fault:
            self._publish_merged("~/obstacles", points, result, config)
            if name := perception.camera_name:
                self._publishers.publish_if_subscribed(
                    f"~/{name}/obstacles", lambda: serialize_points(result.header, points)
                )
        else:
            self._stored_clouds["~/obstacles"].pop(perception.camera_name, None)

    def _publish_merged(
        self, topic: str, points: np.ndarray, result: FrameResult, config: NodeConfig
    ) -> None:
        """Publish (N, 3) optical-frame `points` together with the other cameras' latest points."""
        name, pose = result.perception.camera_name, result.perception.fixed_from_camera
        if len(self._change_detectors) > 1 and pose is not None:
            clouds, now = self._stored_clouds[topic], time.monotonic()
            expiry = now + config.stall_timeout + config.min_frame_interval
            clouds[name] = _StoredCloud(transform_points(pose, points), expiry)
            current = [cloud.points for cloud in clouds.values() if cloud.expiry > now]
            points = transform_points(invert_transform(pose), np.concatenate(current))
            if not len(points) and len(current) < len(self._change_detectors):
                return  # a failed camera's view is not known to be clear
        self._publishers.publish(topic, serialize_points(result.header, points))

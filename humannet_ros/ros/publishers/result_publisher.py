"""Distributes each frame's result to the node's topics."""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace

from geometry_msgs.msg import PoseArray
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import MarkerArray

from humannet_ros.geometry.transform_buffer import convert_to_seconds
from humannet_ros.messages.frame_names import FrameNames
from humannet_ros.messages.markers import MarkerSerializer
from humannet_ros.messages.people import (
    serialize_event,
    serialize_joint_transforms,
    serialize_person_array,
    serialize_pose_array,
)
from humannet_ros.messages.point_cloud import serialize_body_points
from humannet_ros.msg import Event, PersonArray
from humannet_ros.navigation.obstacles import select_confirmed_people
from humannet_ros.ros.parameters import NodeConfig
from humannet_ros.ros.publishers.debug_publisher import DebugPublisher
from humannet_ros.ros.publishers.frame_result import FrameResult
from humannet_ros.ros.publishers.hri_publisher import HriPublisher
from humannet_ros.ros.publishers.navigation_publisher import NAVIGATION_TOPICS, NavigationPublisher
from humannet_ros.ros.publishers.optional_messages import (
    import_optional_messages,
    serialize_detections,
    serialize_social_people,
)
from humannet_ros.ros.publishers.publisher_group import PublisherGroup
from humannet_ros.ros.publishers.target_publisher import TargetPublisher
from humannet_ros.ros.transforms import TF_QOS, TF_STATIC_QOS, create_view_transform

_PEOPLE_TOPICS = {
    "~/people": PersonArray,
    "~/poses": PoseArray,
    "~/bodies": PointCloud2,
    "~/markers": MarkerArray,
}
RESULT_TOPICS = NAVIGATION_TOPICS | _PEOPLE_TOPICS
"""Message class of each topic that needs no optional package and is published for every frame."""
_EVENT_QUEUE_DEPTH = 100  # a crowd can enter in one frame
_MAX_CAMERA_SKEW = 1.0  # seconds; a stamp further back is a jump in time


class ResultPublisher:
    """Publishes each frame in order of urgency: Nav2 clouds, people, then visualization.

    Attributes:
        lock: Held by each camera's thread while it tracks and publishes a frame.
        target_publisher: Owns the selection of the person to follow.
    """

    def __init__(self, node: Node, camera_names: Sequence[str] = ("",)) -> None:
        self.lock, self.target_publisher = threading.Lock(), TargetPublisher(node)
        self._has_several_cameras, self._newest_stamp = len(camera_names) > 1, -math.inf
        self._events = PublisherGroup(node, {"~/events": Event}, _EVENT_QUEUE_DEPTH)
        self._frame_names = FrameNames(node.get_namespace())
        self._navigation_publisher = NavigationPublisher(node, camera_names)
        self._vision_msgs = import_optional_messages("vision_msgs")
        self._people_msgs = import_optional_messages("people_msgs")
        message_types = dict(_PEOPLE_TOPICS)
        if self._vision_msgs:
            message_types["~/detections"] = self._vision_msgs.Detection3DArray
        if self._people_msgs:
            message_types["people"] = self._people_msgs.People
        self._publishers = PublisherGroup(node, message_types)
        self._tf = PublisherGroup(node, {"/tf": TFMessage}, TF_QOS)
        self._tf_static = PublisherGroup(node, {"/tf_static": TFMessage}, TF_STATIC_QOS)
        hri_msgs = import_optional_messages("hri_msgs")
        self._hri_publisher = HriPublisher(node, hri_msgs, self._frame_names) if hri_msgs else None
        self._marker_serializer = MarkerSerializer()
        self._debug_publishers = {name: DebugPublisher(node, name) for name in camera_names}
        self._view_parent_frame = ""

    def publish(self, result: FrameResult, config: NodeConfig) -> None:
        """Publish on every topic that has a subscriber."""
        if self._has_several_cameras:
            stamp = convert_to_seconds(result.header.stamp)
            if 0 <= self._newest_stamp - stamp < _MAX_CAMERA_SKEW:
                result = replace(result, is_newest=False)
            else:
                self._newest_stamp = stamp
        self._publish_view_frame(result)
        if result.publishes_nav2_clouds:
            self._navigation_publisher.publish(result, config)
        self.target_publisher.publish(result)
        for event in result.perception.events:
            pose = result.perception.fixed_from_camera
            self._events.publish(
                "~/events", serialize_event(result.header_and_people[0], event, pose)
            )
        # A faulty image must not report that nobody is there.
        people = result.perception.people
        if (
            not result.perception.fault
            or select_confirmed_people(people)
            or any(person.seen_by != "depth" for person in people)
        ):
            self._publish_people(result, config)
            self._publish_hri_bodies(result, config)
        self._publish_visualization(result, config)

    def reset(self) -> None:
        """Discard the state that belongs to the tracks and images of one activation."""
        self.target_publisher.reset()
        self._navigation_publisher.reset()

    def close(self) -> None:
        for publisher in (
            *self._debug_publishers.values(),
            self.target_publisher,
            self._events,
            self._navigation_publisher,
            self._publishers,
            self._tf,
            self._tf_static,
            self._hri_publisher,
        ):
            if publisher:
                publisher.close()

    def _publish_view_frame(self, result: FrameResult) -> None:
        if self._has_several_cameras and self._view_parent_frame:
            return  # it stays at the first camera
        if result.header.frame_id != self._view_parent_frame:
            self._view_parent_frame = result.header.frame_id
            message = create_view_transform(result.header, self._frame_names.view_frame)
            self._tf_static.publish("/tf_static", message)

    def _publish_people(self, result: FrameResult, config: NodeConfig) -> None:
        publish, names = self._publishers.publish_if_subscribed, self._frame_names
        header, people = result.header, result.perception.all_people
        publish("~/people", lambda: serialize_person_array(*result.header_and_people))
        publish("~/poses", lambda: serialize_pose_array(*result.header_and_people))
        if self._people_msgs:
            publish("people", lambda: serialize_social_people(*result.header_and_people, names))
        if self._vision_msgs:
            publish("~/detections", lambda: serialize_detections(*result.header_and_people, names))
        publish("~/bodies", lambda: serialize_body_points(header, people))
        self._publish_joint_frames(result, config, names.get_person_id)

    def _publish_hri_bodies(self, result: FrameResult, config: NodeConfig) -> None:
        if not self._hri_publisher:
            return
        self._hri_publisher.publish(result.header, result.perception)
        # ROS4HRI looks frames up by the id in its topic names, which may differ from the person id.
        names = self._frame_names
        if names.get_topic_id(1) != names.get_person_id(1) and self._hri_publisher.has_subscriber:
            self._publish_joint_frames(result, config, names.get_topic_id, confirmed_only=True)

    def _publish_joint_frames(
        self,
        result: FrameResult,
        config: NodeConfig,
        get_suffix: Callable[[int], str],
        *,
        confirmed_only: bool = False,
    ) -> None:
        """Publish on /tf, which needs one parent and advancing stamps for each frame name."""
        header, people = result.header, result.perception.people
        if self._has_several_cameras:
            header, people = result.header_and_people
        if confirmed_only:
            people = [person for person, _ in select_confirmed_people(people)]
        if result.is_newest and (people := people[: config.max_tf_people]):
            self._tf.publish_if_subscribed(
                "/tf", lambda: serialize_joint_transforms(header, people, get_suffix)
            )

    def _publish_visualization(self, result: FrameResult, config: NodeConfig) -> None:
        header, people = result.header, result.perception.all_people
        lifetime = config.timeout + config.min_frame_interval
        self._publishers.publish_if_subscribed(
            "~/markers",
            lambda: self._marker_serializer.serialize(
                header, people, lifetime, result.perception.events
            ),
        )
        self._debug_publishers[result.perception.camera_name].submit_frame(
            header, result.perception
        )

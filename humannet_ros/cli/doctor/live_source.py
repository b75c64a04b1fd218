"""The doctor's `TopicSource` for a running ROS graph. It only subscribes."""

import os
import posixpath
import time
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any

import rclpy
from ament_index_python.packages import PackageNotFoundError
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node

from humannet_ros.diagnostics.remedies import describe_qos_mismatch
from humannet_ros.messages.presets import get_base_topic
from humannet_ros.messages.topic_selection import (
    CAMERA_INFO_TYPE,
    COMPRESSED_IMAGE_TYPE,
    IMAGE_TYPE,
    find_tf_topics,
)
from humannet_ros.ros.dds_profiles import select_node_profile, set_default_profile
from humannet_ros.ros.subscribers.matched_subscription import (
    MatchedSubscription,
    get_published_types,
    is_reliable,
)
from humannet_ros.ros.subscribers.transform_listener import TransformListener
from humannet_ros.structures.diagnostic import Diagnostic, Level

_NODE_NAME = "humannet"
_DISCOVERY_SETTLE_TIME, _DISCOVERY_TIMEOUT = 1.5, 10.0  # s without a new topic, and in total
_FIRST_MESSAGE_TIMEOUT = 3.0  # s; a driver may start its sensor only once it has a subscriber


class LiveTopicSource:
    """A `TopicSource` over the graph of `node`, which it destroys on `close`."""

    def __init__(self, node: Node) -> None:
        self._node, self._executor = node, SingleThreadedExecutor(context=node.context)
        self._executor.add_node(node)
        self._queue: deque[tuple[str, float, Any]] = deque()
        self.bag_path = self.tf_namespace = ""
        self.transforms = TransformListener(node)
        # The private topics of a humannet node are its outputs, not a camera's streams.
        self.topic_types = {
            topic: message_type
            for topic, message_type in self._discover_topics().items()
            if not posixpath.dirname(get_base_topic(topic)).endswith(f"/{_NODE_NAME}")
        }

    def read_first_messages(self, topics: Collection[str]) -> dict[str, Any]:
        messages: dict[str, Any] = {}
        deadline = time.monotonic() + _FIRST_MESSAGE_TIMEOUT
        pending = self._subscribe(topics)
        while pending and time.monotonic() < deadline:
            for topic, _, message in self._poll_messages():
                messages[topic] = message
                pending.pop(topic).close()
        for subscription in pending.values():
            subscription.close()
        return messages

    def read_messages(self, topics: list[str], duration: float) -> Iterator[tuple[str, float, Any]]:
        self._select_tf_namespace(topics[0])
        subscriptions = self._subscribe(topics)
        deadline, has_started = time.monotonic() + _FIRST_MESSAGE_TIMEOUT, False
        while time.monotonic() < deadline:
            for topic, receive_time, message in self._poll_messages():
                if topic == topics[0] and not has_started:
                    deadline, has_started = time.monotonic() + duration, True
                yield topic, receive_time, message
        for subscription in subscriptions.values():
            subscription.close()

    def read_depth_scale(self, _depth_topic: str) -> float | None:
        return None  # no standard message carries the unit

    def list_node_subscriptions(self) -> tuple[list[str], list[str]]:
        for name, namespace in sorted(self._node.get_node_names_and_namespaces()):
            if name == _NODE_NAME:
                subscriptions = self._node.get_subscriber_names_and_types_by_node(name, namespace)
                # While a stream has no publisher, the node subscribes to each of its transports.
                images = {
                    get_base_topic(topic)
                    for topic, types in subscriptions
                    if types[0] in (IMAGE_TYPE, COMPRESSED_IMAGE_TYPE)
                }
                infos = [topic for topic, types in subscriptions if types[0] == CAMERA_INFO_TYPE]
                return sorted(images), infos
        return [], []

    def describe_unsupported_topics(self) -> str:
        return ""

    def check_qos(self, topic: str) -> Iterator[Diagnostic]:
        if all(map(is_reliable, self._node.get_publishers_info_by_topic(topic))):
            return
        for subscriber in filter(is_reliable, self._node.get_subscriptions_info_by_topic(topic)):
            name = f"{subscriber.node_namespace.rstrip('/')}/{subscriber.node_name}"
            level = Level.ERROR if subscriber.node_name == _NODE_NAME else Level.WARNING
            yield Diagnostic(level, describe_qos_mismatch(topic, name), name="QoS")

    def close(self) -> None:
        self._executor.shutdown()
        self._node.destroy_node()

    def _discover_topics(self) -> dict[str, str]:
        """Return the type of each published topic, once the graph has stopped changing."""
        topic_types: dict[str, str] = {}
        start_time = change_time = time.monotonic()
        while time.monotonic() < min(
            change_time + _DISCOVERY_SETTLE_TIME, start_time + _DISCOVERY_TIMEOUT
        ):
            self._spin_for(0.1)
            if (latest := get_published_types(self._node)) != topic_types:
                topic_types, change_time = latest, time.monotonic()
        return topic_types

    def _select_tf_namespace(self, image_topic: str) -> None:
        """Listen to the TF topics in the nearest namespace of `image_topic` that has them."""
        tf_topic = next(iter(find_tf_topics(self.topic_types, image_topic)), "/tf")
        if namespace := posixpath.dirname(tf_topic).rstrip("/"):
            self.transforms.close()
            self.tf_namespace, self.transforms = namespace, TransformListener(self._node, namespace)

    def _subscribe(self, topics: Collection[str]) -> dict[str, MatchedSubscription]:
        return {
            topic: MatchedSubscription(
                self._node, {topic: self.topic_types[topic]}, partial(self._on_message, topic)
            )
            for topic in topics
        }

    def _on_message(self, topic: str, message: Any) -> None:
        self._queue.append((topic, time.time(), message))

    def _poll_messages(self) -> Iterator[tuple[str, float, Any]]:
        self._executor.spin_once(timeout_sec=0.05)
        while self._queue:
            yield self._queue.popleft()

    def _spin_for(self, duration: float) -> None:
        deadline = time.monotonic() + duration
        while (remaining_time := deadline - time.monotonic()) > 0:
            self._executor.spin_once(timeout_sec=remaining_time)


@contextmanager
def open_live_source() -> Iterator[LiveTopicSource]:
    """Join the graph for the duration of a `with` block."""
    # With the node's DDS profile, the doctor loses the frames that the node would lose.
    with suppress(PackageNotFoundError):  # without the package there is no node to match
        set_default_profile(select_node_profile())
    # A Discovery Server tells an ordinary client only about the topics that it subscribes to.
    # Without ROS_DISCOVERY_SERVER, this has no effect.
    os.environ["ROS_SUPER_CLIENT"] = "TRUE"
    context = rclpy.Context()
    context.init(args=[])
    try:
        name = f"humannet_doctor_{os.getpid()}"
        node = Node(name, context=context, enable_rosout=False, start_parameter_services=False)
        with closing(LiveTopicSource(node)) as source:
            yield source
    finally:
        context.try_shutdown()

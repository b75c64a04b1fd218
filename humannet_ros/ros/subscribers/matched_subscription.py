"""Subscriptions that adapt to the transport and QoS of their publishers."""

from collections.abc import Callable, Mapping, Set
from itertools import takewhile
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from humannet_ros.diagnostics.remedies import describe_qos_mismatch, describe_wrong_type
from humannet_ros.messages.topic_selection import (
    CAMERA_INFO_TYPE,
    COMPRESSED_IMAGE_TYPE,
    IMAGE_TYPE,
)

# Callbacks only forward messages, so this queue adds no latency; it lets drops be counted.
_QUEUE_DEPTH = 10
_PROBE_QOS = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)  # matches any publisher
_MESSAGE_CLASSES = {
    IMAGE_TYPE: Image,
    COMPRESSED_IMAGE_TYPE: CompressedImage,
    CAMERA_INFO_TYPE: CameraInfo,
}


def get_published_types(node: Node, only_types: Set[str] | None = None) -> dict[str, str]:
    """Return the message type of every topic that has a publisher, or of those in `only_types`."""
    return {
        topic: publishers[0].topic_type
        for topic, types in node.get_topic_names_and_types()
        if (only_types is None or not only_types.isdisjoint(types))
        and (publishers := node.get_publishers_info_by_topic(topic))
    }


def is_reliable(endpoint: Any) -> bool:
    """Return whether a `TopicEndpointInfo` has reliable QoS."""
    return bool(endpoint.qos_profile.reliability == ReliabilityPolicy.RELIABLE)


class TopicFinder:
    """Finds the most preferred candidate topic that has a publisher.

    A Fast DDS Discovery Server announces a publisher only to the subscribers of its topic, so
    `update_probes` subscribes to the candidates that are still awaited. A probe is removed once
    its topic has a publisher, so that it causes no traffic and no compression in the driver.

    Args:
        node: Owner of the probe subscriptions.
        candidates: Message type of each fully qualified topic, most preferred first.
    """

    def __init__(self, node: Node, candidates: Mapping[str, str]) -> None:
        self._node, self._candidates = node, candidates
        self._probes: dict[str, Subscription] = {}

    def find_publishers(self) -> tuple[str, list[Any]]:
        """Return a topic and its publishers; the first candidate and [] if none is published."""
        for topic in self._candidates:
            if publishers := self._node.get_publishers_info_by_topic(topic):
                return topic, publishers
        return next(iter(self._candidates)), []

    def update_probes(self, subscribed_topic: str = "") -> None:
        """Probe the candidates ranked above the best published one, except `subscribed_topic`."""
        unpublished = takewhile(
            lambda topic: not self._node.count_publishers(topic), self._candidates
        )
        self._set_probes(set(unpublished) - {subscribed_topic})

    def remove_probes(self) -> None:
        self._set_probes(set())

    def _set_probes(self, topics: set[str]) -> None:
        for topic in self._probes.keys() - topics:
            self._node.destroy_subscription(self._probes.pop(topic))
        for topic in topics - self._probes.keys():
            message_class = _MESSAGE_CLASSES[self._candidates[topic]]
            self._probes[topic] = self._node.create_subscription(
                message_class, topic, lambda _: None, _PROBE_QOS, raw=True
            )


class MatchedSubscription:
    """A subscription to the best published candidate, with its publishers' QoS.

    No fixed reliability works: a reliable subscriber receives nothing from a best-effort
    publisher, and a best-effort subscriber loses most large images.

    Args:
        node: Owner of the subscription.
        candidates: Message type of each fully qualified topic, most preferred first.
        callback: Called with each message.
        reliability: "auto", "reliable" or "best_effort".

    Attributes:
        topic: The candidate that is subscribed to.
    """

    def __init__(
        self,
        node: Node,
        candidates: Mapping[str, str],
        callback: Callable[[Any], None],
        reliability: str = "auto",
    ) -> None:
        self._node, self._candidates = node, candidates
        self._callback, self._reliability = callback, reliability
        self._finder = TopicFinder(node, candidates)
        self.topic, self._publishers = self._finder.find_publishers()
        self._qos = self._select_qos()
        self._subscription = self._create_subscription()

    @property
    def has_publisher(self) -> bool:
        return bool(self._publishers)

    def match_publishers(self) -> None:
        """Resubscribe if the current publishers require another topic or QoS."""
        topic, self._publishers = self._finder.find_publishers()
        qos = self._select_qos()
        if self._publishers and (topic, qos) != (self.topic, self._qos):
            self._node.destroy_subscription(self._subscription)
            self.topic, self._qos = topic, qos
            self._subscription = self._create_subscription()
        self._finder.update_probes(self.topic)

    def describe_mismatch(self) -> str:
        """Return why an existing publisher cannot match the subscription, or "" if it can."""
        expected_type = self._candidates[self.topic]
        for publisher in self._publishers:
            if publisher.topic_type != expected_type:
                return describe_wrong_type(self.topic, publisher.topic_type, expected_type)
            if self._reliability == "reliable" and not is_reliable(publisher):
                return describe_qos_mismatch(self.topic, self._node.get_fully_qualified_name())
        return ""

    def close(self) -> None:
        self._finder.remove_probes()
        self._node.destroy_subscription(self._subscription)

    def _create_subscription(self) -> Subscription:
        message_class = _MESSAGE_CLASSES[self._candidates[self.topic]]
        return self._node.create_subscription(message_class, self.topic, self._callback, self._qos)

    def _select_qos(self) -> QoSProfile:
        reliable = self._reliability == "reliable" or (
            self._reliability == "auto" and all(map(is_reliable, self._publishers))
        )
        durabilities = {publisher.qos_profile.durability for publisher in self._publishers}
        latched = durabilities == {DurabilityPolicy.TRANSIENT_LOCAL}
        return QoSProfile(
            depth=_QUEUE_DEPTH,
            reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
        )

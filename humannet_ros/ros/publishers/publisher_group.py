"""A group of publishers whose messages are built only while they have a subscriber."""

from collections.abc import Callable, Mapping
from typing import Any

from rclpy.node import Node
from rclpy.publisher import PublisherEventCallbacks
from rclpy.qos import QoSProfile

QUEUE_DEPTH = 5


class PublisherGroup:
    """Reliable publishers, which match a subscriber of any reliability. Not thread-safe.

    Args:
        node: Owner of the publishers.
        message_types: Message class of each topic.
        qos: Profile or queue depth of every publisher.
        topic_prefix: Prepended to each topic; the methods take topics without it.
    """

    def __init__(
        self,
        node: Node,
        message_types: Mapping[str, type],
        qos: QoSProfile | int = QUEUE_DEPTH,
        topic_prefix: str = "",
    ) -> None:
        self._node = node
        # With the default callbacks, the executor waits on publishers that another thread destroys.
        no_callbacks = PublisherEventCallbacks(use_default_callbacks=False)
        self._publishers = {
            topic: node.create_publisher(
                message_type, topic_prefix + topic, qos, event_callbacks=no_callbacks
            )
            for topic, message_type in message_types.items()
        }

    def has_subscriber(self, topic: str) -> bool:
        return self._publishers[topic].get_subscription_count() > 0

    def publish(self, topic: str, message: Any) -> None:
        """Publish a message object or its serialized bytes."""
        self._publishers[topic].publish(message)

    def publish_if_subscribed(self, topic: str, build_message: Callable[[], Any]) -> None:
        """Call `build_message` and publish its result only if `topic` has a subscriber."""
        if self.has_subscriber(topic):
            self.publish(topic, build_message())

    def close(self) -> None:
        for publisher in self._publishers.values():
            self._node.destroy_publisher(publisher)

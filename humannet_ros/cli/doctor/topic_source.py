"""The interface through which the doctor reads a live graph or a bag."""

from collections.abc import Collection, Iterator
from typing import Any, Protocol

from humannet_ros.geometry.transform_buffer import TransformSource
from humannet_ros.structures.diagnostic import Diagnostic


class TopicSource(Protocol):
    """Read-only access to topics.

    Attributes:
        bag_path: The recording's path; empty for a live graph.
        topic_types: The type of every topic that has a publisher or recorded messages.
        tf_namespace: The node's `tf_namespace` for the first topic of `read_messages`.
    """

    bag_path: str
    topic_types: dict[str, str]
    tf_namespace: str

    @property
    def transforms(self) -> TransformSource:
        """TF up to the end of `read_messages`."""

    def read_first_messages(self, topics: Collection[str]) -> dict[str, Any]:
        """Return one message of each topic that delivers any."""

    def read_messages(self, topics: list[str], duration: float) -> Iterator[tuple[str, float, Any]]:
        """Yield topic, receive time and message, for `duration` seconds of `topics[0]`."""

    def read_depth_scale(self, depth_topic: str) -> float | None:
        """Return the meters per stored unit, if the source states them."""

    def list_node_subscriptions(self) -> tuple[list[str], list[str]]:
        """Return the image and CameraInfo topics of a running humannet node, if there is one."""

    def describe_unsupported_topics(self) -> str:
        """Return why recorded point clouds or video cannot replace images; otherwise empty."""

    def check_qos(self, topic: str) -> Iterator[Diagnostic]:
        """Report the subscribers of `topic` whose QoS is incompatible with its publisher's."""

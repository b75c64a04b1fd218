"""The doctor's `TopicSource` for a bag."""

import math
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from humannet_ros.geometry.transform_buffer import Transform, TransformBuffer
from humannet_ros.io.bags.reader import BagReader
from humannet_ros.io.bags.realsense import read_depth_scale
from humannet_ros.io.bags.unused_topics import describe_unsupported_topics
from humannet_ros.messages.topic_selection import find_tf_topics
from humannet_ros.structures.diagnostic import Diagnostic


class BagTopicSource:
    """A `TopicSource` over the start of a recording."""

    def __init__(self, path: Path) -> None:
        self._reader = BagReader(path)
        self.bag_path, self.topic_types = str(path), self._reader.topic_types
        self.transforms = TransformBuffer()
        self.tf_namespace = ""  # the replay node publishes on /tf

    def read_first_messages(self, topics: Collection[str]) -> dict[str, Any]:
        return {topic: self._reader.read_first_message(topic) for topic in topics}

    def read_messages(self, topics: list[str], duration: float) -> Iterator[tuple[str, float, Any]]:
        end_time, is_static = math.inf, dict[str, bool]()
        for topic in topics:
            is_static |= find_tf_topics(self.topic_types, topic)
        for topic, receive_time, message in self._reader.read_messages({*topics, *is_static}):
            if receive_time > end_time:
                return
            if topic == topics[0]:
                end_time = min(end_time, receive_time + duration)
            if topic in topics:
                yield topic, receive_time, message
            else:
                transforms = map(Transform.from_message, message.transforms)
                self.transforms.add(transforms, static=is_static[topic])

    def read_depth_scale(self, depth_topic: str) -> float | None:
        return read_depth_scale(self._reader, depth_topic)

    def list_node_subscriptions(self) -> tuple[list[str], list[str]]:
        return [], []

    def describe_unsupported_topics(self) -> str:
        return describe_unsupported_topics(self._reader)

    def check_qos(self, _topic: str) -> Iterator[Diagnostic]:
        return iter(())  # a recording has no subscribers

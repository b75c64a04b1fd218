"""The subscriptions to one image stream and its CameraInfo."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from humannet_ros.diagnostics import remedies
from humannet_ros.diagnostics.timing import check_timing
from humannet_ros.geometry.transform_buffer import convert_to_seconds
from humannet_ros.io.synchronizer import StampResolver
from humannet_ros.messages.presets import (
    get_base_topic,
    get_info_topic,
    list_color_topic_candidates,
    list_transport_topics,
)
from humannet_ros.messages.topic_selection import (
    CAMERA_INFO_TYPE,
    COMPRESSED_IMAGE_TYPE,
    IMAGE_TYPE,
    list_image_topics,
)
from humannet_ros.ros.cameras import CameraSettings
from humannet_ros.ros.subscribers.matched_subscription import (
    MatchedSubscription,
    get_published_types,
)
from humannet_ros.structures.diagnostic import Diagnostic

_TIMING_WINDOW = 60  # number of recent messages that the timing checks use
_OPTIONAL_INFO_TIMEOUT = 1.0  # seconds


class CameraTopicCandidates(NamedTuple):
    """Message type of each topic that may carry a stream, most preferred first."""

    images: dict[str, str]
    infos: dict[str, str]


def get_depth_topics(node: Node, camera: CameraSettings) -> CameraTopicCandidates:
    """Resolve a camera's depth topic, with its transports, and its CameraInfo topic."""
    image_topics = list_transport_topics(node.resolve_topic_name(camera.depth_topic))
    return _create_candidates(image_topics, [node.resolve_topic_name(camera.info_topic)])


def get_color_topics(node: Node, camera: CameraSettings) -> CameraTopicCandidates:
    """Resolve the same for color. A CameraInfo beside the image follows its alternative names."""
    image_topics = list_color_topic_candidates(node.resolve_topic_name(camera.color_topic))
    info_topic = node.resolve_topic_name(camera.color_info_topic)
    sibling_topics = [get_info_topic(topic) for topic in image_topics]
    is_sibling = info_topic == sibling_topics[0]
    return _create_candidates(image_topics, sibling_topics if is_sibling else [info_topic])


def _create_candidates(
    image_topics: Iterable[str], info_topics: Iterable[str]
) -> CameraTopicCandidates:
    images = {
        topic: IMAGE_TYPE if topic == get_base_topic(topic) else COMPRESSED_IMAGE_TYPE
        for topic in image_topics
    }
    return CameraTopicCandidates(images, dict.fromkeys(info_topics, CAMERA_INFO_TYPE))


class ReceivedImage(NamedTuple):
    """An undecoded image and the latest CameraInfo.

    Attributes:
        message: The image. A zero or constant header stamp is replaced by the receive time.
        info: None if the stream has no CameraInfo.
        topic: The image's topic.
        info_topic: The topic on which CameraInfo is expected.
        stamp: The header stamp in seconds.
        arrival: Receive time by `time.monotonic`, in seconds.
    """

    message: Image | CompressedImage
    info: CameraInfo | None
    topic: str
    info_topic: str
    stamp: float
    arrival: float

    @property
    def frame_id(self) -> str:
        return str(self.message.header.frame_id).lstrip("/")


class CameraSubscriber:
    """Joins each image with the latest CameraInfo, which some drivers publish only once.

    Args:
        node: Owner of the subscriptions.
        candidates: The topics to choose from.
        on_image: Called on the executor thread with each image.
        reliability: "auto", "reliable" or "best_effort".
        requires_info: If False, images are forwarded without CameraInfo after one second.

    Attributes:
        image_times: Original stamp of each recent image, and its receive time by the node's clock.
        last_arrival: `time.monotonic` of the last image, or else of the construction.
    """

    def __init__(
        self,
        node: Node,
        candidates: CameraTopicCandidates,
        on_image: Callable[[ReceivedImage], None],
        reliability: str,
        *,
        requires_info: bool = True,
    ) -> None:
        self._node, self._forward_image = node, on_image
        self._info_timeout = math.inf if requires_info else _OPTIONAL_INFO_TIMEOUT
        self._stamp_resolver = StampResolver()
        self._info: CameraInfo | None = None
        self._last_image: ReceivedImage | None = None
        self._last_header_stamp = 0.0
        self._is_image_pending = False
        self._first_arrival: float | None = None
        self.last_arrival = time.monotonic()
        self.image_times: deque[tuple[float, float]] = deque(maxlen=_TIMING_WINDOW)
        self._info_times: deque[tuple[float, float]] = deque(maxlen=_TIMING_WINDOW)
        self._last_checked_times: tuple[float, float] | None = None
        self.infos = MatchedSubscription(node, candidates.infos, self._on_info, reliability)
        self.images = MatchedSubscription(node, candidates.images, self._on_image, reliability)

    def match_publishers(self) -> None:
        """Adapt to publishers that have appeared or disappeared."""
        self.infos.match_publishers()
        self.images.match_publishers()
        self._forward_pending_image()

    def describe_missing_frames(self) -> str:
        """Return the most likely reason why no image is forwarded, with the remedy."""
        images, infos = self.images, self.infos
        if not images.has_publisher:
            other_topics = list_image_topics(get_published_types(self._node))
            return remedies.describe_missing_publisher(images.topic, other_topics)
        if self._is_image_pending:
            return infos.describe_mismatch() or remedies.describe_missing_camera_info(infos.topic)
        return images.describe_mismatch() or remedies.describe_missing_images(images.topic)

    def check_timing(self) -> list[Diagnostic]:
        """Check the recent stamps. They are discarded if no image came since the last call."""
        if self.image_times and self.image_times[-1] is self._last_checked_times:
            self.image_times.clear()
            self._info_times.clear()
        self._last_checked_times = self.image_times[-1] if self.image_times else None
        return check_timing(self.image_times, self._info_times, check_clock=True)

    def close(self) -> None:
        self.infos.close()
        self.images.close()

    def _on_image(self, message: Image | CompressedImage) -> None:
        now, header_stamp = self._node.get_clock().now(), convert_to_seconds(message.header.stamp)
        receive_time = now.nanoseconds / 1e9
        self.image_times.append((header_stamp, receive_time))
        last_image = self._last_image
        is_repeated_stamp = header_stamp != 0 and header_stamp == self._last_header_stamp
        if last_image and is_repeated_stamp and message.data == last_image.message.data:
            # A duplicate message must not get a new stamp, which would hide a frozen camera.
            message.header.stamp = last_image.message.header.stamp
        elif self._stamp_resolver.resolve(header_stamp, receive_time) != header_stamp:
            message.header.stamp = now.to_msg()
        self._last_header_stamp, self.last_arrival = header_stamp, time.monotonic()
        self._first_arrival = self._first_arrival or self.last_arrival
        stamp = convert_to_seconds(message.header.stamp)
        self._last_image = ReceivedImage(
            message, None, self.images.topic, self.infos.topic, stamp, self.last_arrival
        )
        self._is_image_pending = True
        self._forward_pending_image()

    def _on_info(self, info: CameraInfo) -> None:
        self._info = info
        receive_time = self._node.get_clock().now().nanoseconds / 1e9
        self._info_times.append((convert_to_seconds(info.header.stamp), receive_time))
        self._forward_pending_image()

    def _forward_pending_image(self) -> None:
        if not (self._is_image_pending and self._last_image and self._first_arrival):
            return
        if self._info is not None or time.monotonic() - self._first_arrival > self._info_timeout:
            self._is_image_pending = False
            self._forward_image(self._last_image._replace(info=self._info))

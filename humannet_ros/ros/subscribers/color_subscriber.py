"""The node's optional color stream: its subscription and its diagnostic status."""

import time
from collections import deque
from collections.abc import Callable

from rclpy.node import Node

from humannet_ros.diagnostics.remedies import describe_missing_color_publisher
from humannet_ros.diagnostics.timing import diagnose_unpaired_streams
from humannet_ros.ros.parameters import NodeConfig
from humannet_ros.ros.pipeline_loader import PipelineLoader
from humannet_ros.ros.subscribers.camera_subscriber import (
    CameraSubscriber,
    CameraTopicCandidates,
    ReceivedImage,
)
from humannet_ros.ros.subscribers.matched_subscription import TopicFinder
from humannet_ros.structures.diagnostic import Diagnostic, Level

_PAIRING_WINDOW = 10  # consecutive depth frames without color that cause a warning


class ColorSubscriber:
    """Requests the color networks once color is published, and subscribes once they are loaded.

    Attributes:
        camera_subscriber: None until the networks are loaded.
        pairing_history: Whether each recent depth frame had a color image.
    """

    def __init__(
        self,
        node: Node,
        candidates: CameraTopicCandidates,
        pipeline_loader: PipelineLoader,
        on_image: Callable[[ReceivedImage], None],
        reliability: str,
    ) -> None:
        self._node, self._loader = node, pipeline_loader
        self._on_image, self._reliability = on_image, reliability
        self._candidates = candidates
        self._topic_finder = TopicFinder(node, self._candidates.images)
        self.camera_subscriber: CameraSubscriber | None = None
        self.pairing_history: deque[bool] = deque(maxlen=_PAIRING_WINDOW)
        self._has_had_publisher = False
        self.match_publishers()

    def match_publishers(self) -> None:
        """Adapt to publishers that have appeared or disappeared, and to loaded networks."""
        if self.camera_subscriber:
            self.camera_subscriber.match_publishers()
        elif self._loader.is_color_loaded:
            self.camera_subscriber = CameraSubscriber(
                self._node, self._candidates, self._on_image, self._reliability, requires_info=False
            )
        else:
            if self._topic_finder.find_publishers()[1]:
                self._has_had_publisher = True
                self._loader.request_color()
            if self._loader.is_color_requested:
                self._topic_finder.remove_probes()
            else:
                self._topic_finder.update_probes()

    def describe_missing_frames(self) -> str:
        """Return the most likely reason why no color image arrives, with the remedy."""
        if self.camera_subscriber and self.camera_subscriber.images.has_publisher:
            return self.camera_subscriber.describe_missing_frames()
        return describe_missing_color_publisher(next(iter(self._candidates.images)))

    def get_status(
        self, config: NodeConfig, depth_subscriber: CameraSubscriber | None, last_error: str
    ) -> Diagnostic:
        """Return the status `color`, given why the last color image was unusable, if it was.

        A camera without color is OK only in mode auto.
        """
        loader, subscriber = self._loader, self.camera_subscriber
        level = Level.ERROR if config.mode == "color" else Level.WARNING
        topic, publishers = self._topic_finder.find_publishers()
        self._has_had_publisher |= bool(publishers)
        is_expected = config.mode != "auto" or self._has_had_publisher
        if loader.color_error:
            prefix = f"{topic} is not used: " if publishers else ""
            return Diagnostic(level if is_expected else Level.OK, prefix + loader.color_error)
        if not is_expected:
            return Diagnostic(Level.OK, f"depth only: {self.describe_missing_frames()}")
        if subscriber is None:
            return Diagnostic(Level.WARNING, "loading the color networks; depth is used meanwhile")
        if time.monotonic() - subscriber.last_arrival > config.timeout:
            return Diagnostic(level, self.describe_missing_frames())
        history = list(self.pairing_history)
        is_unpaired = history.count(False) == _PAIRING_WINDOW
        if depth_subscriber and is_unpaired and len(subscriber.image_times) > 2:
            return diagnose_unpaired_streams(depth_subscriber.image_times, subscriber.image_times)
        if last_error:
            return Diagnostic(Level.WARNING, f"{subscriber.images.topic}: {last_error}")
        if not subscriber.image_times:
            return Diagnostic(Level.WARNING, "waiting for the first color image")
        values = {}
        if depth_subscriber and history:
            values["paired_share"] = f"{sum(history) / len(history):.2f}"
        return Diagnostic(Level.OK, f"using color from {subscriber.images.topic}", values)

    def close(self) -> None:
        self._topic_finder.remove_probes()
        if self.camera_subscriber:
            self.camera_subscriber.close()

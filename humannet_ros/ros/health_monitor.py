"""Derives each camera's health and its statuses on `/diagnostics`."""

from collections.abc import Sequence
from dataclasses import replace

from rclpy.node import Node

from humannet_ros.diagnostics.remedies import MISSING_DEPTH
from humannet_ros.messages.presets import get_base_topic
from humannet_ros.messages.topic_selection import (
    COMPRESSED_IMAGE_TYPE,
    IMAGE_TYPE,
    POINT_CLOUD_TYPE,
    list_image_topics,
)
from humannet_ros.pipeline.pipeline import Pipeline
from humannet_ros.ros.camera_pose_monitor import CameraPoseMonitor
from humannet_ros.ros.cameras import CameraSettings
from humannet_ros.ros.frame_processor import FrameProcessor
from humannet_ros.ros.frame_statistics import FrameStatistics
from humannet_ros.ros.parameters import NodeConfig, NodeParameters
from humannet_ros.ros.subscribers.camera_subscriber import (
    CameraSubscriber,
    get_color_topics,
    get_depth_topics,
)
from humannet_ros.ros.subscribers.color_subscriber import ColorSubscriber
from humannet_ros.ros.subscribers.matched_subscription import get_published_types
from humannet_ros.structures.diagnostic import Diagnostic, Level

_OUTPUT_SUFFIXES = (  # images and clouds of any perception node
    *("/debug_image", "/cropped", "/obstacles", "/predicted", "/clearing", "/bodies", "/clipped"),
)


class HealthMonitor:
    """Reads the state of one camera's components, on the executor thread."""

    def __init__(
        self,
        camera: CameraSettings,
        *,
        parameters: NodeParameters,
        pipeline: Pipeline,
        statistics: FrameStatistics,
        processor: FrameProcessor,
        pose_monitor: CameraPoseMonitor,
        depth_subscriber: CameraSubscriber | None,
        color_subscriber: ColorSubscriber | None,
    ) -> None:
        self._camera, self._parameters, self._pipeline = camera, parameters, pipeline
        self._statistics, self._processor, self._pose_monitor = statistics, processor, pose_monitor
        self._depth_subscriber, self._color_subscriber = depth_subscriber, color_subscriber
        # In mode color the networks load on configure, so the camera subscriber exists.
        primary = depth_subscriber or (color_subscriber and color_subscriber.camera_subscriber)
        assert primary
        self._primary_subscriber = primary

    @property
    def primary_topic(self) -> str:
        """The depth topic, or the color topic of a camera without depth."""
        return self._primary_subscriber.images.topic

    @property
    def optical_frame(self) -> str:
        """The frame of the depth images; empty until one has been processed."""
        reference = self._processor.reference_camera
        return reference.optical_frame if reference else ""

    def is_healthy(self) -> bool:
        config = self._parameters.get_active_config()
        return self._statistics.is_healthy(config.stall_timeout + config.min_frame_interval)

    def get_statuses(self) -> dict[str, Diagnostic]:
        """Return the statuses since the last call, by name."""
        config = self._camera.apply_overrides(self._parameters.get_active_config())
        statuses = {"perception": self._get_perception_status(config)}
        if self._color_subscriber:
            statuses["color"] = self._color_subscriber.get_status(
                config, self._depth_subscriber, self._processor.color_error
            )
        timing_warnings = self._primary_subscriber.check_timing()
        statuses["timing"] = next(iter(timing_warnings), Diagnostic(Level.OK, "stamps are valid"))
        return statuses | self._pose_monitor.statuses

    def _get_perception_status(self, config: NodeConfig) -> Diagnostic:
        subscriber = self._depth_subscriber or self._color_subscriber
        assert subscriber
        status = self._statistics.create_report(
            subscriber.describe_missing_frames, config.timeout, config.min_frame_interval
        )
        level, message = status.level, status.message
        if message == MISSING_DEPTH:
            message = f"{message}: {subscriber.describe_missing_frames()}"
            if config.mode == "auto" and self._processor.reference_camera is None:
                level = Level.WARNING
                message = f"{message}. For a camera without depth, set mode to color"
        values = {
            **status.values,
            "healthy": str(self.is_healthy()).lower(),
            "device": self._pipeline.device,
            "device_reason": self._pipeline.device_reason,
        }
        return replace(status, level=level, message=message, values=values)


def get_streams_status(
    node: Node, cameras: Sequence[CameraSettings], config: NodeConfig
) -> Diagnostic:
    """Name each published stream that is not an input of the node, with the reason."""
    stream_types = {IMAGE_TYPE, COMPRESSED_IMAGE_TYPE, POINT_CLOUD_TYPE}
    types = {
        topic: message_type
        for topic, message_type in get_published_types(node, stream_types).items()
        if not topic.endswith(_OUTPUT_SUFFIXES)
    }
    input_reasons = {}  # by base topic; empty for an input that is used
    for camera in cameras:
        mode = camera.apply_overrides(config).mode
        for get_topics, excluding_mode in (get_depth_topics, "color"), (get_color_topics, "depth"):
            for topic in get_topics(node, camera).images:
                input_reasons[get_base_topic(topic)] = f"mode is {mode}" * (mode == excluding_mode)
    unselected = "not selected by depth_topic or color_topic"
    reasons = {
        t: input_reasons.get(get_base_topic(t), unselected) for t in list_image_topics(types)
    }
    for topic, message_type in types.items():
        if message_type == POINT_CLOUD_TYPE:
            reasons[topic] = "a point cloud, not an image"
    listing = ", ".join(f"{topic} ({why})" for topic, why in sorted(reasons.items()) if why)
    return Diagnostic(Level.OK, f"unused streams: {listing or 'none'}")

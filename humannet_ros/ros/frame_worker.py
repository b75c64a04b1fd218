"""One camera: receives images on the executor thread and processes them on a worker thread."""

import threading
import time
import traceback
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from rclpy.node import Node

from humannet_ros.diagnostics.timing import check_output_age
from humannet_ros.errors import HumanNetError, SetupError
from humannet_ros.io.synchronizer import Synchronizer
from humannet_ros.ros.camera_pose_monitor import CameraPoseMonitor
from humannet_ros.ros.cameras import CameraSettings
from humannet_ros.ros.frame_processor import FrameProcessor, ProcessedFrame
from humannet_ros.ros.frame_statistics import FrameStatistics
from humannet_ros.ros.health_monitor import HealthMonitor
from humannet_ros.ros.latest_value_queue import LatestValueQueue, RateLimiter
from humannet_ros.ros.parameters import NodeConfig, NodeParameters
from humannet_ros.ros.pipeline_loader import PipelineLoader
from humannet_ros.ros.publishers.result_publisher import ResultPublisher
from humannet_ros.ros.subscribers.camera_subscriber import (
    CameraSubscriber,
    ReceivedImage,
    get_color_topics,
    get_depth_topics,
)
from humannet_ros.ros.subscribers.color_subscriber import ColorSubscriber
from humannet_ros.ros.subscribers.transform_listener import TransformListener


class _QueuedImage(NamedTuple):
    image: ReceivedImage
    is_depth: bool


class FrameWorker:
    """Subscribes to one camera and processes its newest frame, from construction until `close`.

    Attributes:
        health: The camera's health and diagnostic statuses.
    """

    def __init__(
        self,
        node: Node,
        camera: CameraSettings,
        *,
        pipeline_loader: PipelineLoader,
        transform_listener: TransformListener,
        result_publisher: ResultPublisher,
        parameters: NodeParameters,
    ) -> None:
        self._node, self._pipeline, self._parameters = node, pipeline_loader.pipeline, parameters
        self._camera = camera
        self._config = config = camera.apply_overrides(parameters.get_active_config())
        self._pipeline_settings: tuple[NodeConfig, bool] | None = None
        self._rate_limiter = RateLimiter(config.min_frame_interval)
        self._queue: LatestValueQueue[_QueuedImage] = LatestValueQueue()
        self._synchronizer: Synchronizer[ReceivedImage] = Synchronizer()
        self._statistics = FrameStatistics()
        pose_monitor = CameraPoseMonitor(transform_listener, config)
        self._processor = FrameProcessor(
            camera.name, self._pipeline, pose_monitor, result_publisher
        )

        self._depth_subscriber: CameraSubscriber | None = None
        self._color_subscriber: ColorSubscriber | None = None
        if config.mode != "color":
            self._depth_subscriber = CameraSubscriber(
                node, get_depth_topics(node, camera), self._on_depth_image, config.reliability
            )
        if config.mode != "depth":
            self._color_subscriber = ColorSubscriber(
                node,
                get_color_topics(node, camera),
                pipeline_loader,
                self._on_color_image,
                config.reliability,
            )
        self._subscribers = [s for s in (self._depth_subscriber, self._color_subscriber) if s]

        self.health = HealthMonitor(
            camera,
            parameters=parameters,
            pipeline=self._pipeline,
            statistics=self._statistics,
            processor=self._processor,
            pose_monitor=pose_monitor,
            depth_subscriber=self._depth_subscriber,
            color_subscriber=self._color_subscriber,
        )
        self._thread = threading.Thread(target=self._consume_queue, name=f"camera {camera.name}")
        self._thread.start()

    def match_publishers(self) -> None:
        """Adapt to publishers that have appeared or disappeared."""
        for subscriber in self._subscribers:
            subscriber.match_publishers()

    def close(self) -> None:
        """Finish the current frame, and unsubscribe."""
        self._queue.close()
        self._thread.join()
        for subscriber in self._subscribers:
            subscriber.close()

    # Executor thread

    def _on_depth_image(self, image: ReceivedImage) -> None:
        self._synchronizer.add_depth(image.stamp, image.arrival)
        self._enqueue_image(image, is_depth=True)

    def _on_color_image(self, image: ReceivedImage) -> None:
        """Store color for its depth image. It is a frame by itself only when there is no depth."""
        if self._depth_subscriber:
            has_depth_stopped = self._synchronizer.add_color(image, image.stamp, image.arrival)
            if not has_depth_stopped:
                return
        self._enqueue_image(image, is_depth=False)

    def _enqueue_image(self, image: ReceivedImage, *, is_depth: bool) -> None:
        min_interval = self._parameters.get_active_config().min_frame_interval
        if self._rate_limiter.period != min_interval:
            self._rate_limiter = RateLimiter(min_interval)
        is_admitted = self._rate_limiter.try_acquire(time.monotonic())
        replaced_older = is_admitted and self._queue.put(_QueuedImage(image, is_depth))
        self._statistics.record_received(skipped=not is_admitted, dropped=replaced_older)

    # Worker thread

    def _consume_queue(self) -> None:
        """Process each queued image, and record the outcome for the health monitor."""
        while item := self._queue.get():
            image, config = item.image, self._update_config()
            try:
                color_image = self._match_color(item, config)
                start_time = time.perf_counter()
                if item.is_depth:
                    perception, fault = self._process_depth(image, color_image, config)
                else:
                    perception, fault = self._processor.process_color(image, config)
            except HumanNetError as error:
                reason = f"cannot use {image.topic} with {image.info_topic}: {error}"
                self._statistics.record_rejected(reason, is_fault=isinstance(error, SetupError))
            except Exception:  # noqa: BLE001 (a dead worker would leave a live node without output)
                self._statistics.record_rejected(f"internal error: {traceback.format_exc()}")
            else:
                if perception.late:
                    continue
                age = self._node.get_clock().now().nanoseconds / 1e9 - image.stamp
                self._statistics.record_processed(
                    perception,
                    duration=time.perf_counter() - start_time,
                    age=age,
                    fault=fault or check_output_age(age, config.max_age),
                )

    def _update_config(self) -> NodeConfig:
        """Return this camera's settings; reconfigure the pipeline if a parameter has changed."""
        config = self._parameters.get_active_config()
        use_sim_time = bool(self._node.get_parameter("use_sim_time").value)
        if (config, use_sim_time) != self._pipeline_settings:
            self._pipeline_settings = config, use_sim_time
            self._config = self._camera.apply_overrides(config)
            limits = config.get_health_limits(use_sim_time=use_sim_time)
            # Each frame carries its own camera's depth_scale, which the pipeline's would override.
            self._pipeline.configure(replace(config, depth_scale=0.0), limits)
        return self._config

    def _match_color(self, item: _QueuedImage, config: NodeConfig) -> ReceivedImage | None:
        """Return a depth image's color image, waiting up to `color_wait` seconds for it."""
        image, color_image = item.image, None
        if item.is_depth:
            color_image = self._synchronizer.match_color(
                image.stamp, image.arrival, config.color_wait
            )
        if self._color_subscriber and self._color_subscriber.camera_subscriber:
            has_color = color_image is not None or not item.is_depth
            self._color_subscriber.pairing_history.append(has_color)
        return color_image

    def _process_depth(
        self, depth_image: ReceivedImage, color_image: ReceivedImage | None, config: NodeConfig
    ) -> ProcessedFrame:
        try:
            return self._processor.process_depth(depth_image, color_image, config)
        except HumanNetError:
            if color_image:  # people who are visible in color are still published
                with suppress(HumanNetError):
                    restamped = color_image._replace(stamp=depth_image.stamp)
                    self._processor.process_color(restamped, config)
            raise

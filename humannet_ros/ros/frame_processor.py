"""Processes one frame: decode the messages, look up TF, run the pipeline, publish."""

from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from std_msgs.msg import Header

from humannet_ros.diagnostics import remedies
from humannet_ros.errors import InputError
from humannet_ros.geometry.camera import Camera
from humannet_ros.io.calibration.camera_file import match_camera_to_image
from humannet_ros.messages.camera_info import decode_camera_info, is_calibrated
from humannet_ros.messages.encodings import decode_color, decode_depth
from humannet_ros.messages.presets import resolve_lens
from humannet_ros.pipeline.pipeline import Pipeline
from humannet_ros.ros.camera_pose_monitor import CameraPoseMonitor
from humannet_ros.ros.parameters import NodeConfig
from humannet_ros.ros.publishers.frame_result import FrameResult
from humannet_ros.ros.publishers.result_publisher import ResultPublisher
from humannet_ros.ros.subscribers.camera_subscriber import ReceivedImage
from humannet_ros.structures.frame import Frame
from humannet_ros.structures.perception import Perception

_COLOR_IMAGE_NAME = "the color image"


class ProcessedFrame(NamedTuple):
    """A frame's result, and why a robot must not rely on it ("" if it may)."""

    perception: Perception
    fault: str


@dataclass(frozen=True, eq=False)
class ReferenceCamera:
    """The depth camera. Results stay in its frame and its pixels, even after depth has stopped.

    Attributes:
        frame_id: From its image headers, without a leading slash.
        optical_frame: `frame_id`, or the parameter that overrides it.
        camera: Its intrinsics.
    """

    frame_id: str
    optical_frame: str
    camera: Camera


class FrameProcessor:
    """Runs on the worker thread. An unusable frame raises `InputError`.

    Attributes:
        reference_camera: None until a depth image has been processed.
        color_error: What was wrong with the last color image; empty if nothing.
    """

    def __init__(
        self,
        camera_name: str,
        pipeline: Pipeline,
        pose_monitor: CameraPoseMonitor,
        result_publisher: ResultPublisher,
    ) -> None:
        self._pipeline, self._pose_monitor = pipeline, pose_monitor
        self._camera_name, self._result_publisher = camera_name, result_publisher
        self.reference_camera: ReferenceCamera | None = None
        self.color_error = ""

    def process_depth(
        self, depth_image: ReceivedImage, color_image: ReceivedImage | None, config: NodeConfig
    ) -> ProcessedFrame:
        """Process a depth image, together with its color image if that is usable."""
        optical_frame = _resolve_optical_frame(depth_image, config)
        depth = decode_depth(depth_image.message)
        camera = _decode_camera(depth_image, config)
        frame = Frame(depth=depth, camera=camera, stamp=depth_image.stamp, frame_id=optical_frame)
        reference = ReferenceCamera(depth_image.frame_id, optical_frame, camera)
        if color_image:
            try:
                color_frame = _decode_color_frame(color_image, config)
                frame = self._attach_color(frame, color_frame, reference, color_image)
            except InputError as error:
                self.color_error = f"{error}. Continuing with depth only"
            else:
                self.color_error = ""
        perception = self._perceive_and_publish(
            frame, depth_image, config, publishes_nav2_clouds=True
        )
        self.reference_camera = reference
        return ProcessedFrame(perception, perception.fault)

    def process_color(self, color_image: ReceivedImage, config: NodeConfig) -> ProcessedFrame:
        """Process a color image without depth, in the depth camera's frame if there was one."""
        frame = _decode_color_frame(color_image, config)
        error = "" if frame.camera else _describe_missing_calibration(color_image)
        if reference := self.reference_camera:
            depthless = Frame(
                camera=reference.camera, stamp=frame.stamp, frame_id=reference.optical_frame
            )
            try:
                frame, error = self._attach_color(depthless, frame, reference, color_image), ""
            except InputError as attach_error:
                error = str(attach_error)
        else:
            frame = replace(frame, frame_id=_resolve_optical_frame(color_image, config))
        if not frame.frame_id:
            raise InputError(remedies.MISSING_FRAME_ID)
        # Outside mode color, a robot expects depth and must not drive on without it.
        is_color_mode = config.mode == "color"
        perception = self._perceive_and_publish(
            frame, color_image, config, publishes_nav2_clouds=is_color_mode and not error
        )
        self.color_error = perception.fault or error
        return ProcessedFrame(
            perception, self.color_error if is_color_mode else remedies.MISSING_DEPTH
        )

    def _perceive_and_publish(
        self, frame: Frame, image: ReceivedImage, config: NodeConfig, *, publishes_nav2_clouds: bool
    ) -> Perception:
        """Add the camera's pose to `frame`, run the pipeline, and publish the result."""
        monitor, optical_frame = self._pose_monitor, frame.frame_id
        pose = monitor.lookup_pose(optical_frame, image.stamp, config.tf_timeout)
        detected = self._pipeline.detect_frame(
            replace(
                frame,
                camera_name=self._camera_name,
                depth_scale=config.depth_scale or None,
                fixed_from_camera=pose.fixed_from_camera,
                up=pose.up,
            )
        )
        with self._result_publisher.lock:  # all cameras publish in the order of tracking
            perception = self._pipeline.track_frame(detected)
            if perception.late:
                return perception  # newer color frames have already been published
            result = FrameResult(
                perception=perception,
                header=Header(stamp=image.message.header.stamp, frame_id=optical_frame),
                fixed_frame=monitor.fixed_frame,
                current_fixed_from_camera=pose.fixed_from_camera
                if monitor.fixed_frame
                else np.eye(4),
                lookup_robot_center=cache(partial(monitor.lookup_robot_center, optical_frame)),
                # Faulty depth can still show what blocks the lens; faulty color shows nothing.
                publishes_nav2_clouds=publishes_nav2_clouds
                and (frame.depth is not None or not perception.fault),
            )
            self._result_publisher.publish(result, config)
        if not perception.fault:
            monitor.update_statuses(perception, pose, optical_frame)
        return perception

    def _attach_color(
        self, frame: Frame, color_frame: Frame, reference: ReferenceCamera, image: ReceivedImage
    ) -> Frame:
        """Return `frame` with the image, intrinsics and extrinsics of `color_frame`.

        Raises:
            InputError: The color camera's intrinsics or extrinsics are unknown.
        """
        color, color_camera, color_from_camera = color_frame.color, color_frame.camera, None
        assert color is not None
        if color_frame.frame_id in (reference.frame_id, reference.optical_frame):
            # Uncalibrated color in the depth camera's frame is registered to depth.
            color_camera = color_camera or match_camera_to_image(
                color, reference.camera, _COLOR_IMAGE_NAME
            )
        elif color_camera is None:
            raise InputError(_describe_missing_calibration(image))
        else:
            frame_ids = color_frame.frame_id, reference.optical_frame
            color_from_camera = self._pose_monitor.lookup_latest(*frame_ids)
            if color_from_camera is None:
                raise InputError(remedies.describe_missing_color_transform(*frame_ids))
        return replace(
            frame, color=color, color_camera=color_camera, color_from_camera=color_from_camera
        )


def _decode_color_frame(image: ReceivedImage, config: NodeConfig) -> Frame:
    """Decode a color image. `camera` is None if its CameraInfo is absent or all zeros."""
    color, camera = decode_color(image.message), None
    if image.info is not None and is_calibrated(image.info):
        camera = match_camera_to_image(color, _decode_camera(image, config), _COLOR_IMAGE_NAME)
    return Frame(color=color, camera=camera, stamp=image.stamp, frame_id=image.frame_id)


def _decode_camera(image: ReceivedImage, config: NodeConfig) -> Camera:
    return decode_camera_info(image.info, resolve_lens(image.topic, config.lens))


def _describe_missing_calibration(image: ReceivedImage) -> str:
    return remedies.describe_missing_color_calibration(image.info_topic)


def _resolve_optical_frame(image: ReceivedImage, config: NodeConfig) -> str:
    if optical_frame := config.optical_frame.lstrip("/") or image.frame_id:
        return optical_frame
    raise InputError(remedies.MISSING_FRAME_ID)

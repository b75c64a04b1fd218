"""The doctor's checks of CameraInfo, and of the transform between color and depth."""

from typing import Any

import numpy as np

from humannet_ros.cli.doctor.stream_capture import StreamCapture
from humannet_ros.cli.doctor.topic_selection import CameraTopics
from humannet_ros.diagnostics.remedies import (
    describe_missing_camera_info,
    describe_missing_color_calibration,
    describe_missing_color_transform,
)
from humannet_ros.errors import InputError
from humannet_ros.geometry.camera import Camera, check_intrinsics
from humannet_ros.geometry.distortion import DistortedCamera
from humannet_ros.geometry.transform_buffer import TransformError, TransformSource
from humannet_ros.io.calibration.camera_file import match_camera_to_image
from humannet_ros.io.frame_source import check_image_size
from humannet_ros.messages.camera_info import decode_camera_info
from humannet_ros.messages.presets import get_info_topic, resolve_lens
from humannet_ros.structures.diagnostic import Diagnostic, Level

_MIN_USUAL_FOV, _MAX_USUAL_FOV = 20, 150  # degrees, horizontal


def check_depth_calibration(
    topics: CameraTopics, info: Any, depth: StreamCapture, lens: str
) -> tuple[Diagnostic, Camera | None]:
    """Check a CameraInfo, or None, against the depth images; also return its camera if usable."""
    if info is None:
        message = describe_missing_camera_info(topics.info)
        return Diagnostic(Level.ERROR, message, name="calibration"), None
    try:
        camera = decode_camera_info(info, resolve_lens(topics.depth, lens))
        camera.project(np.ones(3))  # raises for an unsupported distortion model
        if depth.latest_image is not None:
            check_image_size(camera, depth.latest_image)
    except InputError as error:
        return Diagnostic(Level.ERROR, f"{topics.info}: {error}", name="calibration"), None

    fov = 2 * np.degrees(np.arctan(camera.width / 2 / camera.fx))
    distortion = (
        "distortion is corrected" if isinstance(camera, DistortedCamera) else "no distortion"
    )
    level = Level.OK
    message = f"{topics.info}: {camera.width}x{camera.height}, {fov:.0f} degrees wide, {distortion}"
    info_frame = info.header.frame_id.lstrip("/")
    if info_frame and depth.frame_id and info_frame != depth.frame_id:
        level = Level.WARNING
        message = (
            f"{topics.info} has frame_id {info_frame!r}, but the images have {depth.frame_id!r}; "
            "it may be another sensor's"
        )
    elif not _MIN_USUAL_FOV < fov < _MAX_USUAL_FOV:
        level, message = Level.WARNING, f"{message}; that is unusual, so calibrate the camera"
    return Diagnostic(level, message, name="calibration"), camera


def check_color_calibration(
    topics: CameraTopics, info: Any, image: np.ndarray, lens: str
) -> Diagnostic:
    """Check a CameraInfo, or None, against a color image."""
    if info is None:
        info_topic = topics.color_info or get_info_topic(topics.color)
        message = describe_missing_color_calibration(info_topic)
        return Diagnostic(Level.WARNING, message, name="color")
    try:
        camera = decode_camera_info(info, resolve_lens(topics.color, lens))
        check_intrinsics(match_camera_to_image(image, camera, "the color image"))
    except InputError as error:
        # Next to depth the node continues without color.
        level = Level.WARNING if topics.depth else Level.ERROR
        return Diagnostic(level, f"{topics.color_info}: {error}", name="color")
    message = f"{topics.color_info}: {camera.width}x{camera.height}"
    return Diagnostic(Level.OK, message, name="color")


def check_color_transform(
    transforms: TransformSource, color_frame: str, depth_frame: str
) -> Diagnostic:
    """Check that TF joins the color frame to the depth frame."""
    if color_frame == depth_frame or not (color_frame and depth_frame):
        return Diagnostic(Level.OK, "in the depth images' frame", name="color")
    try:
        baseline = np.linalg.norm(transforms.lookup(color_frame, depth_frame, None)[:3, 3])
    except TransformError:
        message = describe_missing_color_transform(color_frame, depth_frame)
        return Diagnostic(Level.WARNING, message, name="color")
    message = f"{color_frame} is {1000 * baseline:.0f} mm from {depth_frame}"
    return Diagnostic(Level.OK, message, name="color")

"""Conversions between `Camera` and sensor_msgs CameraInfo, from rclpy or rosbags."""

from collections.abc import Callable
from typing import Any

import numpy as np

from humannet_ros.geometry.camera import Camera, check_intrinsics
from humannet_ros.geometry.distortion import FISHEYE, DistortedCamera

# The RealSense SDK's model names, mapped as realsense2_camera maps them.
_MODEL_ALIASES = {
    **dict.fromkeys(
        ("", "None", "Brown Conrady", "Modified Brown Conrady", "Inverse Brown Conrady"),
        "plumb_bob",
    ),
    "Kannala Brandt4": FISHEYE,
}


def is_calibrated(info: Any) -> bool:
    """Return whether a CameraInfo holds a calibration; by convention, K[0] is 0 if it does not."""
    return bool(_get_matrices(info)[0][0])


def decode_camera_info(info: Any, lens: str = "auto") -> Camera:
    """Return the camera of the images that a CameraInfo describes, after its ROI and binning.

    Args:
        info: The message, which describes both the raw and the rectified image.
        lens: "raw" uses K and D, and "rectified" uses P. "auto" uses P if it differs from K, as
            depth_image_proc does; a driver that only copies K into P does not rectify.

    Raises:
        InputError: The intrinsics are zero, or impossible for the sensor's size.
    """
    k, p, d = _get_matrices(info)
    raw = [float(k[index]) for index in (0, 4, 2, 5)]
    rectified = [float(p[index]) for index in (0, 5, 2, 6)] if k[0] and p[0] else raw
    is_raw = lens == "raw" or (lens == "auto" and rectified == raw)
    fx, fy, cx, cy = raw if is_raw else rectified
    roi, binning_x, binning_y = info.roi, max(info.binning_x, 1), max(info.binning_y, 1)
    width, height = roi.width or info.width, roi.height or info.height
    is_roi = bool(roi.x_offset or roi.y_offset or (width, height) != (info.width, info.height))
    pinhole = (
        width // binning_x,
        height // binning_y,
        fx / binning_x,
        fy / binning_y,
        (cx - roi.x_offset) / binning_x,
        (cy - roi.y_offset) / binning_y,
    )
    model = _MODEL_ALIASES.get(info.distortion_model, info.distortion_model)
    if is_raw and (any(d) or model == FISHEYE):
        camera: Camera = DistortedCamera(*pinhole, tuple(d), model, is_roi=is_roi)
    else:
        camera = Camera(*pinhole, is_roi=is_roi)
    # A region's principal point may be anywhere, but that of the sensor which contains it may not.
    if is_roi and roi.x_offset + width <= info.width and roi.y_offset + height <= info.height:
        check_intrinsics(Camera(info.width, info.height, fx, fy, cx, cy))
    check_intrinsics(camera)
    return camera


def encode_camera_info(
    camera: Camera, create_roi: Callable[..., Any] | None = None
) -> dict[str, Any]:
    """Return the size, distortion and matrix fields of a ROS 2 CameraInfo.

    With `create_roi`, the constructor of RegionOfInterest, the fields include `roi`. A camera that
    `is_roi` is then described as a region of a sensor that is centered on its principal point.
    """
    k, size = camera.matrix, np.array([camera.width, camera.height])
    sensor_size, offset, roi_size = size, np.zeros(2, int), np.zeros(2, int)
    if create_roi and vars(camera)["is_roi"]:
        center = np.rint(k[:2, 2]).astype(int)
        half_size = np.maximum(center, size - center) + 1
        sensor_size, offset, roi_size = 2 * half_size, half_size - center, size
        k[:2, 2] += offset
    distorted = camera if isinstance(camera, DistortedCamera) else None
    fields = {
        "height": int(sensor_size[1]),
        "width": int(sensor_size[0]),
        "distortion_model": distorted.model if distorted else "plumb_bob",
        "d": np.array(distorted.coefficients) if distorted else np.zeros(5),
        "k": k.ravel(),
        "r": np.eye(3).ravel(),
        "p": np.column_stack([k, np.zeros(3)]).ravel(),
    }
    if create_roi:
        (x, y), (width, height) = offset.tolist(), roi_size.tolist()
        fields["roi"] = create_roi(
            x_offset=x, y_offset=y, width=width, height=height, do_rectify=False
        )
    return fields


def _get_matrices(info: Any) -> tuple[Any, Any, Any]:
    """Return K, P and D, whose field names are upper case in ROS 1."""
    return (info.k, info.p, info.d) if hasattr(info, "k") else (info.K, info.P, info.D)

"""Validation of a frame's arguments, before any network runs."""

import math
from dataclasses import dataclass

import numpy as np

from humannet_ros.color.view import ColorView
from humannet_ros.config import Config
from humannet_ros.errors import InputError
from humannet_ros.geometry.camera import Camera, check_intrinsics, get_default_depth_scale
from humannet_ros.geometry.transforms import validate_direction, validate_transform
from humannet_ros.structures.frame import Frame


@dataclass(frozen=True, kw_only=True, eq=False)
class ValidatedFrame:
    """The parts of a `Frame` that the configured mode uses. It has depth, color or both.

    Attributes:
        depth: As stored.
        depth_scale: Meters per unit of `depth`.
        depth_scale_assumed: Neither the settings nor the input state `depth_scale`.
        camera: The camera in whose optical frame and pixels results are given.
        color: The undistorted color image.
        color_from_camera: As given.
        stamp: Finite seconds, or None for a frame that is not tracked.
        fixed_from_camera: (4, 4) rigid transform.
        up: (3,) unit vector from the pose or as given.
        frame_id: TF name of the optical frame, for error messages.
        camera_name: As given.
        quarter_turns: The rotation that makes the images upright while `up` is None.
    """

    depth: np.ndarray | None
    depth_scale: float
    depth_scale_assumed: bool
    camera: Camera
    color: ColorView | None
    color_from_camera: np.ndarray | None
    stamp: float | None
    fixed_from_camera: np.ndarray | None
    up: np.ndarray | None
    frame_id: str
    camera_name: str = ""
    quarter_turns: int = 0


def validate_frame(frame: Frame, config: Config, color_reason: str) -> ValidatedFrame:
    """Check `frame`, and drop the images that are not used.

    Args:
        frame: The input.
        config: Holds `mode` and `depth_scale`.
        color_reason: Why color cannot be used although `mode` allows it; otherwise empty.
    """
    stamp = None if frame.stamp is None else float(frame.stamp)
    if stamp is not None and not math.isfinite(stamp):
        raise InputError(f"the frame's stamp is {stamp}")
    if frame.depth_scale is not None and not 0 < frame.depth_scale <= 1:
        raise InputError(
            f"depth_scale is meters per unit, above 0 and at most 1, not {frame.depth_scale}"
        )
    up = None if frame.up is None else validate_direction(frame.up, "up")
    if (pose := frame.fixed_from_camera) is not None:
        pose = validate_transform(pose, "fixed_from_camera")
        up = pose[2, :3]

    camera, color = frame.camera, None
    depth = None if config.mode == "color" else frame.depth
    if camera:
        check_intrinsics(camera)
    if frame.color is not None and config.mode != "depth" and not color_reason:
        if color_camera := frame.color_camera or camera:
            check_intrinsics(color_camera)
        color = ColorView.from_image(frame.color, color_camera, frame.color_from_camera)
        if depth is None:
            camera = camera or color_camera or color.camera
    if depth is None and color is None:
        raise InputError(_describe_missing_image(frame, config.mode, color_reason))
    if camera is None:
        raise InputError("a depth image needs its camera")

    stated_scale = config.depth_scale or frame.depth_scale
    return ValidatedFrame(
        depth=depth,
        depth_scale=stated_scale or (1.0 if depth is None else get_default_depth_scale(depth)),
        depth_scale_assumed=not stated_scale,
        camera=camera,
        color=color,
        color_from_camera=frame.color_from_camera,
        stamp=stamp,
        fixed_from_camera=pose,
        up=up,
        frame_id=frame.frame_id,
        camera_name=frame.camera_name,
    )


def _describe_missing_image(frame: Frame, mode: str, color_reason: str) -> str:
    if frame.color is not None and color_reason:
        return f"the frame has only color, but {color_reason}"
    expected = mode if mode in ("depth", "color") else "depth or color"
    return f"mode is {mode}, but the frame has no {expected} image"

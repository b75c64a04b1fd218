"""One frame of input: what every source yields and the pipeline takes."""

from dataclasses import dataclass

import numpy as np

from humannet_ros.errors import InputError
from humannet_ros.geometry.camera import Camera

DEFAULT_FRAME_ID, COLOR_FRAME_ID = "camera_depth_optical_frame", "camera_color_optical_frame"
NOMINAL_RATE = 10.0
"""Frames per second assumed for frames without stamps."""
FALLBACK_FRAME_INTERVAL = 1 / 30
"""Seconds assumed between frames whose stamps do not advance."""


@dataclass(frozen=True, eq=False)
class Frame:
    """A depth image, a color image or both, with their calibration.

    Attributes:
        name: The file's stem, or the six-digit index in a bag or video.
        stamp: Acquisition time in seconds. The pipeline tracks only frames that have one.
        depth: (height, width) uint16 or float distance along z, as stored.
            Zero, NaN and infinity are invalid.
        camera: Intrinsics of `depth`, or of `color` in an input without depth; None if unknown.
            Results are in its optical frame and its pixels.
        frame_id: TF name of `camera`'s optical frame.
        fixed_from_camera: (4, 4) pose of the optical frame at `stamp`, in a frame with z up
            that does not move with the robot.
        up: (3,) vector of any length in the optical frame, for when the pose is unknown.
        color: (height, width, 3) uint8 RGB.
        color_camera: Intrinsics of `color`, if they are not `camera`'s.
        color_from_camera: (4, 4) transform to the color camera's optical frame, if it differs.
        color_frame_id: TF name of that frame, if a bag gives one.
        downscale_factor: The factor by which a photo was shrunk to fit the limits of `Camera`.
        depth_scale: Meters per unit of `depth`, if the input states it. Otherwise uint16 is in
            millimeters and float is in meters.
        camera_name: Distinguishes the cameras of one robot, whose people share their ids.
    """

    name: str = ""
    stamp: float | None = None
    depth: np.ndarray | None = None
    camera: Camera | None = None
    frame_id: str = DEFAULT_FRAME_ID
    fixed_from_camera: np.ndarray | None = None
    up: np.ndarray | None = None
    color: np.ndarray | None = None
    color_camera: Camera | None = None
    color_from_camera: np.ndarray | None = None
    color_frame_id: str = ""
    downscale_factor: int = 1
    depth_scale: float | None = None
    camera_name: str = ""

    def get_depth_meters(self) -> np.ndarray:
        """Return `depth` as float32 meters with 0 where invalid, still distorted."""
        if self.depth is None or self.camera is None:
            raise InputError(f"frame {self.name} has no calibrated depth image")
        return self.camera.convert_to_meters(self.depth, self.depth_scale)

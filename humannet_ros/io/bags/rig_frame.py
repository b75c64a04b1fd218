"""Selects the one TF frame in which the cameras of a bag are tracked."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from humannet_ros.diagnostics.remedies import describe_disconnected_cameras
from humannet_ros.errors import SetupError
from humannet_ros.geometry.transform_buffer import TransformBuffer, TransformError
from humannet_ros.geometry.transforms import invert_transform
from humannet_ros.io.bags.source import TransformMessage

OPTICAL_FROM_VIEW = np.array([[0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1.0]])
"""The pose of a frame at the camera origin with x forward and z up."""
_LEVEL_CAMERA_FRAME = "humannet_rig"
_BASE_FRAMES = ("base_footprint", "base_link")
_FIXED_FRAME_TIMEOUT = 10.0  # seconds of TF within which the fixed frame must appear
_MIN_UP_COSINE = 0.5  # between the z axis of TF's root and the first image's up direction


@dataclass(frozen=True, kw_only=True, eq=False)
class RigFrame:
    """A frame with z up that TF connects to every camera.

    Attributes:
        name: Its TF name.
        initial_transforms: The bag's TF up to the time at which this frame was selected.
        level_camera: If TF has no frame with z up, the optical frame that is assumed to be level.
        error: Why this is not the requested fixed frame, if one was requested.
    """

    name: str
    initial_transforms: TransformBuffer
    level_camera: str = ""
    error: TransformError | None = None

    def lookup_pose(
        self, transforms: TransformBuffer, frame_id: str, stamp: float | None
    ) -> np.ndarray:
        """Return the (4, 4) pose of the optical frame `frame_id` in this frame."""
        pose = transforms.lookup(self.level_camera or self.name, frame_id, stamp)
        return invert_transform(OPTICAL_FROM_VIEW) @ pose if self.level_camera else pose


def select_rig_frame(
    messages: Iterable[tuple[float, TransformMessage]],
    frame_ids: Mapping[str, str],
    fixed_frame: str,
) -> RigFrame:
    """Return `fixed_frame`, or else a frame that moves with the cameras.

    Args:
        messages: The bag's TF, with receive times. It is consumed only until the result is known.
        frame_ids: The optical frame of each camera, by name.
        fixed_frame: The requested frame; empty for none.

    Raises:
        SetupError: TF never connects two of the cameras.
    """
    transforms, deadline = TransformBuffer(), None
    first_frame = next(iter(frame_ids.values()))
    for receive_time, message in messages:
        transforms.add(message.transforms, static=message.static)
        deadline = deadline or receive_time + _FIXED_FRAME_TIMEOUT
        roots = set(map(transforms.get_root, frame_ids.values()))
        has_fixed_frame = transforms.get_root(fixed_frame) in roots
        if len(roots) == 1 and (has_fixed_frame or receive_time > deadline):
            break
    if disconnections := describe_disconnected_cameras(transforms, frame_ids):
        raise SetupError(disconnections[0])
    try:
        transforms.lookup(fixed_frame, first_frame, None)
    except TransformError as error:
        rig_frame = _select_moving_frame(transforms, first_frame)
        return replace(rig_frame, error=error if fixed_frame else None)
    return RigFrame(name=fixed_frame, initial_transforms=transforms)


def _select_moving_frame(transforms: TransformBuffer, optical_frame: str) -> RigFrame:
    """Return the robot's base, or else TF's root if its z axis points up, or else the camera."""
    root = transforms.get_root(optical_frame)
    for name in _BASE_FRAMES:
        if transforms.get_root(name) == root:
            return RigFrame(name=name, initial_transforms=transforms)
    root_up, known_up = (
        transforms.lookup(root, optical_frame, None)[2, :3],
        transforms.lookup_up(optical_frame),
    )
    if root_up @ (OPTICAL_FROM_VIEW[:3, 2] if known_up is None else known_up) > _MIN_UP_COSINE:
        return RigFrame(name=root, initial_transforms=transforms)
    return RigFrame(
        name=_LEVEL_CAMERA_FRAME, initial_transforms=transforms, level_camera=optical_frame
    )

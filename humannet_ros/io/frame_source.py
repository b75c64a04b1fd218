"""The interface of every source of recorded frames."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Protocol

import numpy as np

from humannet_ros.errors import InputError
from humannet_ros.geometry.camera import Camera
from humannet_ros.structures.frame import Frame


class FrameSource(Protocol):
    """Frames that are read one at a time. It can be iterated repeatedly."""

    @property
    def files(self) -> list[Path]:
        """Every file that is read, so that callers can avoid overwriting one."""

    @property
    def rate(self) -> float:
        """Mean frames per second."""

    @property
    def modality(self) -> str:
        """The images that are read: "depth", "color" or "rgbd"."""

    @property
    def is_sequence(self) -> bool:
        """Whether the frames are consecutive, which photos are not."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Frame]: ...


class ColorError(InputError):
    """A frame's color is unusable but its depth is usable, so the frame is still yielded."""


BadFrameHandler = Callable[[InputError], None]
"""Called for each unusable frame. If it returns, the source continues with the next frame."""


def raise_error(error: InputError) -> None:
    """Stop at the first unusable frame; the default `BadFrameHandler`."""
    raise error


def ignore_note(_note: str) -> None:
    """Discard a warning about how an input is read."""


def check_image_size(camera: Camera, image: np.ndarray, name: str = "the depth image") -> None:
    """Raise `InputError` if the size of `image` is not that of `camera`."""
    height, width = image.shape[:2]
    if (width, height) != (camera.width, camera.height):
        raise InputError(
            f"{name} is {width}x{height}, "
            f"but the camera's calibration is for {camera.width}x{camera.height}"
        )

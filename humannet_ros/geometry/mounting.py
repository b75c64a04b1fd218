"""Upright images from cameras that are rolled by 90, 180 or 270 degrees."""

import numpy as np

from humannet_ros.geometry.camera import Camera

LEVEL_UP = np.array([0.0, -1.0, 0.0])
"""Up in the optical frame of a level, upright camera."""
_QUARTER_TURN = np.array([[0.0, 1, 0], [-1, 0, 0], [0, 0, 1]])  # `np.rot90`'s effect on points


def count_quarter_turns(up: np.ndarray | None) -> int:
    """Return how many `np.rot90` turns, 0 to 3, bring (3,) `up` nearest to the image's top."""
    if up is None or np.hypot(up[0], up[1]) <= 0.5:  # a vertical optical axis has no roll
        return 0
    return round(np.arctan2(up[0], -up[1]) / (np.pi / 2)) % 4


def rotate_by_quarter_turns(
    image: np.ndarray, camera: Camera, quarter_turns: int
) -> tuple[np.ndarray, Camera, np.ndarray]:
    """Rotate a pinhole image counterclockwise.

    Returns:
        The image, its camera, and the (3, 3) rotation from the given optical frame to the new one.
    """
    rotation = np.eye(3)
    for _ in range(quarter_turns):
        old = camera
        camera = Camera(old.height, old.width, old.fy, old.fx, old.cy, old.width - 1 - old.cx)
        image, rotation = np.rot90(image), _QUARTER_TURN @ rotation
    return np.ascontiguousarray(image), camera, rotation


def rotate_upright(
    image: np.ndarray, camera: Camera, up: np.ndarray | None
) -> tuple[np.ndarray, Camera, np.ndarray]:
    """Do as `rotate_by_quarter_turns`, until (3,) `up` points nearest to the image's top."""
    return rotate_by_quarter_turns(image, camera, count_quarter_turns(up))

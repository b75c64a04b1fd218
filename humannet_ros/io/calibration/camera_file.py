"""Reads the calibration files of images and videos, and adapts a camera to an image's size."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from humannet_ros import parsing
from humannet_ros.errors import InputError
from humannet_ros.geometry.camera import Camera
from humannet_ros.geometry.transforms import validate_transform
from humannet_ros.io.calibration.camera_formats import (
    CAMERA_KEYS,
    list_unread_keys,
    normalize_keys,
    parse_camera,
    parse_depth_scale,
)
from humannet_ros.io.calibration.file_storage import is_file_storage, parse_file_storage
from humannet_ros.io.frame_source import check_image_size, ignore_note

CAMERA_FILE, COLOR_CAMERA_FILE = "camera.json", "color_camera.json"
CALIBRATION_HINT = f"create one with the keys {', '.join(CAMERA_KEYS)}, or pass --camera FILE"
_ASPECT_RATIO_TOLERANCE = 0.01


def read_camera(
    path: Path, lens: str = "auto", on_note: Callable[[str], None] = ignore_note
) -> Camera:
    """Read the camera from a JSON, YAML or FileStorage file with the keys of `camera_formats`."""
    with _open_calibration(path) as values:
        camera = parse_camera(values, lens)
    if lens != "rectified" and (keys := list_unread_keys(values)):
        on_note(
            f"{path} has {', '.join(keys)}, which is not read; "
            "state lens distortion as dist_coeffs: [k1, k2, p1, p2, k3]"
        )
    return camera


def read_depth_scale(path: Path) -> float | None:
    """Return the meters per stored depth unit, if the calibration file states them."""
    with _open_calibration(path) as values:
        return parse_depth_scale(values)


def read_color_extrinsics(path: Path) -> np.ndarray | None:
    """Return the (4, 4) `color_from_camera` of a color camera's file, if it has one."""
    with _open_calibration(path) as values:
        rows = values.get("color_from_camera")
        return None if rows is None else validate_transform(rows, "color_from_camera")


def match_camera_to_image(image: np.ndarray, camera: Camera, name: str) -> Camera:
    """Return `camera` scaled to a color image with its field of view. Errors refer to `name`."""
    height, width = image.shape[:2]
    if abs(width * camera.height / (height * camera.width) - 1) > _ASPECT_RATIO_TOLERANCE:
        check_image_size(camera, image, name)  # raises: this is another field of view
    return resize_camera(camera, image)


def resize_camera(camera: Camera, image: np.ndarray) -> Camera:
    """Return the camera with the same field of view at the resolution of `image`."""
    height, width = image.shape[:2]
    if (width, height) == (camera.width, camera.height):
        return camera
    scale_x, scale_y = width / camera.width, height / camera.height
    return replace(
        camera,
        width=width,
        height=height,
        fx=camera.fx * scale_x,
        fy=camera.fy * scale_y,
        cx=(camera.cx + 0.5) * scale_x - 0.5,
        cy=(camera.cy + 0.5) * scale_y - 0.5,
    )


@contextmanager
def _open_calibration(path: Path) -> Iterator[dict[str, Any]]:
    """Yield the file's values under normalized keys, and prefix errors in them with `path`."""
    if path.suffix.lower() not in (".yaml", ".yml", ".xml"):
        document = parsing.load_json(path)
    elif is_file_storage(text := parsing.read_text(path)):
        document = parse_file_storage(text, path)
    else:
        document = parsing.parse_yaml(text, path)
    if not isinstance(document, dict):
        raise InputError(f"{path} must hold an object with the keys {', '.join(CAMERA_KEYS)}")
    try:
        yield normalize_keys(document)
    except InputError as error:
        raise type(error)(f"{path}: {error}") from error

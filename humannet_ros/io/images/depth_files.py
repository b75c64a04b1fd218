"""Reads one depth image from a PNG, EXR, TIFF, PGM or NumPy file."""

from pathlib import Path

import cv2
import numpy as np

from humannet_ros.errors import InputError
from humannet_ros.geometry.camera import Camera
from humannet_ros.io.frame_source import check_image_size
from humannet_ros.io.images.photos import open_image
from humannet_ros.messages.compressed import decode_depth_png, get_gray_png_bit_depth

PRIMARY_DEPTH_SUFFIXES = (".png", ".exr")
"""Preferred where a frame is stored in two formats."""
_PILLOW_SUFFIXES = (".tif", ".tiff", ".pgm")
DEPTH_SUFFIXES = (*PRIMARY_DEPTH_SUFFIXES, *_PILLOW_SUFFIXES, ".npy")
_MIN_IMAGE_SIDE = 32  # pixels; a narrower array holds poses or intrinsics


def read_depth(path: Path, camera: Camera, *, use_jit: bool = False) -> np.ndarray:
    """Return an image of `camera` as (height, width) uint16 or float32, in its stored unit.

    `use_jit` is as in `decode_depth_png`.
    """
    suffix = path.suffix.lower()
    try:
        if suffix == ".png":
            depth = decode_depth_png(path.read_bytes(), str(path), use_jit=use_jit)
        elif suffix == ".exr":
            from humannet_ros.io.images.exr import read_exr

            depth = read_exr(path)
        elif suffix == ".npy":
            depth = _map_npy(path)
        elif suffix in _PILLOW_SUFFIXES:
            depth = _read_tiff_or_pgm(path)
        else:
            raise InputError(f"{path} is not in a depth format: {', '.join(DEPTH_SUFFIXES)}")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if depth.ndim != 2:
        raise InputError(f"{path} has shape {depth.shape}; depth must be (height, width)")
    check_image_size(camera, depth, str(path))
    return depth if suffix in PRIMARY_DEPTH_SUFFIXES else _convert_dtype(depth, path)


def get_gray_bit_depth(path: Path) -> int:
    """Return the bits per pixel of a single-channel depth format from its header, or else 0."""
    suffix = path.suffix.lower()
    try:
        if suffix == ".png":
            with path.open("rb") as file:
                return get_gray_png_bit_depth(file.read(26))
        if suffix == ".npy":
            array = _map_npy(path)
            is_image = array.ndim == 2 and min(array.shape) >= _MIN_IMAGE_SIDE
            return 8 * array.itemsize if is_image else 0
        if suffix in _PILLOW_SUFFIXES:
            with open_image(path) as image:
                return 16 if image.mode.startswith("I") else 32 if image.mode == "F" else 0
    except (OSError, InputError):
        return 0  # reported when the frame is read
    return 32 if suffix == ".exr" else 0


def _map_npy(path: Path) -> np.ndarray:
    """Memory-map an array, so that its shape can be checked before it is read."""
    try:
        return np.lib.format.open_memmap(path, mode="r").squeeze()
    except Exception as error:  # a corrupt header also raises SyntaxError and TokenError
        raise InputError(f"cannot read {path} as a NumPy array: {error}") from error


def _read_tiff_or_pgm(path: Path) -> np.ndarray:
    with open_image(path) as image:
        if getattr(image, "is_animated", False):
            raise InputError(f"{path} has several pages; save one depth image per file")
    # Pillow would rescale a PGM by its maximum value.
    depth = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if depth is None:
        raise InputError(f"{path} is corrupt or truncated")
    return depth


def _convert_dtype(depth: np.ndarray, path: Path) -> np.ndarray:
    if depth.dtype.kind == "f":
        with np.errstate(over="ignore"):  # infinity is invalid depth too
            return np.array(depth, np.float32, order="C")
    if depth.dtype.kind not in "iu" or depth.itemsize == 1:
        raise InputError(f"{path} holds {depth.dtype}; depth must be 16-bit integers or floats")
    if depth.max() > np.iinfo(np.uint16).max:
        raise InputError(f"{path} holds {depth.max()}; integer depth must fit in 16 bits")
    return np.array(depth.clip(0), np.uint16, order="C")  # negative values mark invalid pixels

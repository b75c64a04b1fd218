"""Conversions between arrays and sensor_msgs Image or CompressedImage, from rclpy or rosbags."""

from collections.abc import Collection
from typing import Any, NamedTuple

import cv2
import numpy as np

from humannet_ros.errors import InputError
from humannet_ros.geometry.camera import check_size_limits
from humannet_ros.messages.compressed import decode_compressed_depth, decode_jpeg_or_png
from humannet_ros.messages.zstd import decompress_zstd_image, read_zstd_header


class _PixelFormat(NamedTuple):
    """An encoding's layout, and its `cv2.cvtColor` code to RGB (None if it is RGB)."""

    channel_count: int
    conversion: int | None
    dtype: type = np.uint8


DEPTH_ENCODINGS: dict[str, np.dtype] = {
    "16UC1": np.dtype(np.uint16),
    "mono16": np.dtype(np.uint16),
    "32FC1": np.dtype(np.float32),
}
# ROS names a Bayer pattern by its first row, and OpenCV by the second row's columns 2 and 3.
_BAYER_CONVERSIONS = {
    "bayer_rggb": cv2.COLOR_BayerBG2RGB,
    "bayer_bggr": cv2.COLOR_BayerRG2RGB,
    "bayer_gbrg": cv2.COLOR_BayerGR2RGB,
    "bayer_grbg": cv2.COLOR_BayerGB2RGB,
}
_CHANNEL_ORDERS = {
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    **{name: (1, conversion) for name, conversion in _BAYER_CONVERSIONS.items()},
}
COLOR_ENCODINGS = {
    **{f"{name}8": _PixelFormat(*layout) for name, layout in _CHANNEL_ORDERS.items()},
    **{f"{name}16": _PixelFormat(*layout, np.uint16) for name, layout in _CHANNEL_ORDERS.items()},
    "mono8": _PixelFormat(1, cv2.COLOR_GRAY2RGB),
    # cv_bridge's passthrough encodings state no channel order; OpenCV's own is assumed.
    "8UC1": _PixelFormat(1, cv2.COLOR_GRAY2RGB),
    "8UC3": _PixelFormat(3, cv2.COLOR_BGR2RGB),
    "8UC4": _PixelFormat(4, cv2.COLOR_BGRA2RGB),
    **dict.fromkeys(("yuyv", "yuv422_yuy2", "YUYV"), _PixelFormat(2, cv2.COLOR_YUV2RGB_YUY2)),
    **dict.fromkeys(("uyvy", "yuv422"), _PixelFormat(2, cv2.COLOR_YUV2RGB_UYVY)),
    "nv12": _PixelFormat(1, cv2.COLOR_YUV2RGB_NV12),
    "nv21": _PixelFormat(1, cv2.COLOR_YUV2RGB_NV21),
    "nv24": _PixelFormat(1, cv2.COLOR_YCrCb2RGB),
}
GRAY_ENCODINGS = ("mono8", "8UC1")
_SEMI_PLANAR_ROW_RATIOS = {"nv12": 1.5, "nv21": 1.5, "nv24": 3.0}  # rows of data per image row
_BIT_DEPTH_PERCENTILE = 99.9  # brighter pixels count as hot pixels
_BIT_DEPTH_STRIDE = 3  # pixels between samples; odd, so that every Bayer site is sampled


def get_encoding(image: Any) -> str:
    """Return the encoding of an Image, or the source encoding of a CompressedImage."""
    if not _is_compressed(image):
        return str(image.encoding)
    if _is_zstd(image):
        try:
            return read_zstd_header(image).encoding
        except InputError:
            return "corrupt zstd"
    return str(image.format.partition(";")[0].strip())


def decode_depth(image: Any) -> np.ndarray:
    """Decode an Image or CompressedImage to (height, width) uint16 or float32, in stored units.

    The array shares an Image's memory, unless rows are padded or bytes must be swapped.
    """
    if _is_zstd(image):
        image = decompress_zstd_image(image)
    elif _is_compressed(image):
        return decode_compressed_depth(image)
    _check_encoding(image, "depth", DEPTH_ENCODINGS)
    return _read_pixels(image, DEPTH_ENCODINGS[image.encoding], 1)[..., 0]


def decode_color(image: Any) -> np.ndarray:
    """Decode an Image, or a JPEG, PNG or zstd CompressedImage, to (height, width, 3) RGB uint8."""
    if _is_zstd(image):
        image = decompress_zstd_image(image)
    elif _is_compressed(image):
        return _decode_compressed_color(image)
    _check_encoding(image, "color", COLOR_ENCODINGS)
    channel_count, conversion, dtype = COLOR_ENCODINGS[image.encoding]
    if channel_count == 2 and image.width % 2:
        raise InputError(f"a {image.encoding} image must have an even width, not {image.width}")
    if image.encoding in _SEMI_PLANAR_ROW_RATIOS:
        pixels = _read_semi_planar(image)
    else:
        pixels = convert_to_uint8(_read_pixels(image, np.dtype(dtype), channel_count))
    return pixels if conversion is None else cv2.cvtColor(pixels, conversion)


def convert_to_uint8(pixels: np.ndarray) -> np.ndarray:
    """Scale (height, width, ...) uint16 `pixels` to uint8; uint8 is returned unchanged.

    Sensors store 10, 12 or 14 bits in the low bits, so the bit depth is estimated from the values.
    """
    if pixels.dtype == np.uint8:
        return pixels
    samples = pixels[::_BIT_DEPTH_STRIDE, ::_BIT_DEPTH_STRIDE]
    bit_depth = int(np.percentile(samples, _BIT_DEPTH_PERCENTILE, method="lower")).bit_length()
    shift = max(bit_depth + bit_depth % 2 - 8, 0)
    return np.minimum(pixels >> shift, 255).astype(np.uint8)


def encode_depth(depth: np.ndarray, depth_scale: float | None = None) -> dict[str, Any]:
    """Return the fields of an Image, except its header; `data` is a flat uint8 array.

    An Image cannot state a unit, so depth with a `depth_scale` (meters per stored unit) is
    converted to 32FC1 meters, unless that is the unit which its encoding implies.
    """
    is_float = depth.dtype.kind == "f"
    if depth_scale and depth_scale != (1.0 if is_float else 0.001):
        depth, is_float = np.multiply(depth, depth_scale, dtype=np.float32), True
    encoding = "32FC1" if is_float else "16UC1"
    stored_dtype = DEPTH_ENCODINGS[encoding].newbyteorder("<")
    pixels = depth.astype(stored_dtype, order="C", casting="same_kind", copy=False)
    return {
        "height": depth.shape[0],
        "width": depth.shape[1],
        "encoding": encoding,
        "is_bigendian": 0,
        "step": depth.shape[1] * stored_dtype.itemsize,
        "data": pixels.view(np.uint8).ravel(),
    }


def encode_color(color: np.ndarray) -> dict[str, Any]:
    """Return the fields of an Image, except its header, for (height, width, 3) RGB uint8."""
    height, width, _ = color.shape
    layout = {"height": height, "width": width, "step": 3 * width}
    return layout | {"encoding": "rgb8", "is_bigendian": 0, "data": color.ravel()}


def _is_compressed(image: Any) -> bool:
    return hasattr(image, "format")


def _is_zstd(image: Any) -> bool:
    return getattr(image, "format", "") == "zstd"


def _check_encoding(image: Any, modality: str, supported: Collection[str]) -> None:
    if image.encoding not in supported:
        raise InputError(
            f"unknown {modality} encoding {image.encoding[:80]!r}; "
            f"expected one of {', '.join(supported)}"
        )


def _decode_compressed_color(image: Any) -> np.ndarray:
    pixels = convert_to_uint8(decode_jpeg_or_png(bytes(image.data), "the compressed image"))
    if pixels.ndim == 3:
        return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
    # image_transport compresses a Bayer mosaic as a grayscale image.
    pattern = get_encoding(image).removesuffix("8").removesuffix("16")
    return cv2.cvtColor(pixels, _BAYER_CONVERSIONS.get(pattern, cv2.COLOR_GRAY2RGB))


def _read_semi_planar(image: Any) -> np.ndarray:
    """Return a luma plane and its interleaved chroma plane in the layout that `cvtColor` takes."""
    width, height, row_ratio = image.width, image.height, _SEMI_PLANAR_ROW_RATIOS[image.encoding]
    is_subsampled = image.encoding != "nv24"
    if is_subsampled and (width % 2 or height % 2):
        raise InputError(f"a {image.encoding} image must have even sides, not {width}x{height}")
    # Some drivers set `step` to len(data) / height, as for a packed encoding.
    step = int(image.step / row_ratio) if len(image.data) == image.step * height else image.step
    rows = _read_pixels(image, np.dtype(np.uint8), 1, step, int(row_ratio * height))[..., 0]
    if is_subsampled:
        return rows
    chroma = np.ndarray((height, width, 2), np.uint8, image.data, step * height, (2 * step, 2, 1))
    return np.dstack([rows[:height], chroma[..., ::-1]])


def _read_pixels(
    image: Any, dtype: np.dtype, channel_count: int, step: int | None = None, row_count: int = 0
) -> np.ndarray:
    """Return an Image's data as (row_count, width, channel_count), without row padding.

    `step` and `row_count` default to the Image's `step` and `height`.
    """
    width, row_count = image.width, row_count or image.height
    step = image.step if step is None else step
    check_size_limits(width, image.height, f"the {image.encoding} image")
    name = f"the {width}x{image.height} {image.encoding} image"
    if step < (row_size := width * channel_count * dtype.itemsize):
        raise InputError(f"{name} has a step of {step} bytes, but a row needs {row_size}")
    if len(image.data) < step * row_count:
        raise InputError(
            f"{name} is truncated: it has {len(image.data)} of {step * row_count} bytes"
        )
    stored_dtype = dtype.newbyteorder(">" if image.is_bigendian else "<")
    strides = (step, channel_count * dtype.itemsize, dtype.itemsize)
    rows = np.ndarray((row_count, width, channel_count), stored_dtype, image.data, strides=strides)
    return np.ascontiguousarray(rows, dtype=dtype)

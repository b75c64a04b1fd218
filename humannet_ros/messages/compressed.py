"""Decoders for PNG, JPEG and compressedDepth.

The size in the header is checked first, because a small file can decompress to gigabytes.
"""

import struct
from typing import Any

import cv2
import numpy as np

from humannet_ros.errors import InputError
from humannet_ros.geometry.camera import check_size_limits

_PNG_START, _PNG_END = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", b"IEND\xaeB`\x82"
_PNG_HEADER = struct.Struct(">16sIIBBxxB")  # start, width, height, bit depth, color type, interlace
_PNG_GRAYSCALE = 0
_JPEG_START, _JPEG_END = b"\xff\xd8\xff", b"\xff\xd9"
_JPEG_SEGMENT = struct.Struct(">BBHxHH")  # 0xff, marker, length; in a frame header, height, width
_JPEG_FRAME_MARKERS = {0xC0, 0xC1, 0xC2}  # baseline, extended, progressive
_JPEG_SKIPPED_MARKERS = {0xC4, 0xDB, 0xDD, 0xFE, *range(0xE0, 0xF0)}  # tables, comments, metadata
_JPEG_MAX_SEGMENTS = 1000
_DEPTH_HEADER = struct.Struct("<4xff")  # a and b of the inverse depth quantization z = a / (q - b)
_DEPTH_CODECS = {"": "png", "compressedDepth": "png"} | {
    f"compressedDepth {codec}": codec for codec in ("png", "rvl")
}


def decode_depth_png(data: bytes, name: str, *, use_jit: bool = True) -> np.ndarray:
    """Decode a 16-bit grayscale PNG to (height, width) uint16.

    Args:
        data: The file's contents.
        name: The image's name in error messages.
        use_jit: Use the compiled decoder, whose load time is recovered after about 200 images.
    """
    width, height, bit_depth, color_type, interlaced = _read_png_header(data, name)
    if (bit_depth, color_type) != (16, _PNG_GRAYSCALE):
        pixel_type = "grayscale" if color_type == _PNG_GRAYSCALE else "color"
        raise InputError(f"{name} is {bit_depth}-bit {pixel_type}; depth must be 16-bit grayscale")
    if use_jit and not interlaced:
        from humannet_ros.messages.png import decode_gray16  # numba is slow to import

        return decode_gray16(data, width, height, name)
    return _decode_with_opencv(data, cv2.IMREAD_ANYDEPTH, name)


def get_gray_png_bit_depth(header: bytes) -> int:
    """Return the bit depth of a grayscale PNG from its first 26 bytes; 0 for any other file."""
    is_gray_png = header.startswith(_PNG_START) and header[25:26] == bytes([_PNG_GRAYSCALE])
    return header[24] if is_gray_png else 0


def decode_jpeg_or_png(data: bytes, name: str) -> np.ndarray:
    """Decode to (height, width) grayscale or (height, width, 3) BGR, as uint8 or uint16.

    The EXIF orientation is ignored, because the calibration describes the stored pixels.
    """
    if data.startswith(_JPEG_START):
        _check_jpeg(data, name)
    elif data.startswith(_PNG_START):
        _read_png_header(data, name)
    else:
        raise InputError(f"{name} is neither JPEG nor PNG")
    return _decode_with_opencv(data, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH, name)


def decode_compressed_depth(message: Any) -> np.ndarray:
    """Decode a CompressedImage to (height, width) uint16 as stored, or float32 meters."""
    data = bytes(message.data)
    encoding, _, transport = (part.strip() for part in message.format.partition(";"))
    if data.startswith(_JPEG_START):
        raise InputError(
            "the depth image is JPEG, whose 8 bits cannot hold distances; "
            "use the image's compressedDepth topic instead of compressed"
        )
    if data.startswith(_PNG_START):  # the `compressed` transport, which has no header
        return decode_depth_png(data, "the compressed image")
    if transport not in _DEPTH_CODECS or encoding not in ("16UC1", "mono16", "32FC1"):
        raise InputError(
            f"unknown depth format {message.format[:80]!r}; "
            "expected 16UC1, mono16 or 32FC1 as compressedDepth png or rvl"
        )
    payload = data[_DEPTH_HEADER.size :]
    if _DEPTH_CODECS[transport] == "rvl":
        from humannet_ros.messages.rvl import decode_rvl  # numba is slow to import

        values = decode_rvl(payload)
    else:
        values = decode_depth_png(payload, "the compressedDepth image")
    if encoding != "32FC1":
        return values  # the header is uninitialized memory
    a, b = _DEPTH_HEADER.unpack_from(data)
    if not (0 < a < np.inf and np.isfinite(b)):
        raise InputError(f"the compressedDepth header is corrupt: its quantization is {a}, {b}")
    with np.errstate(divide="ignore", over="ignore"):
        meters = np.float32(a) / (values.astype(np.float32) - np.float32(b))
    meters[values == 0] = np.nan
    return meters


def _read_png_header(data: bytes, name: str) -> tuple[int, ...]:
    """Validate a PNG's size and completeness, and return the integers of `_PNG_HEADER`."""
    if len(data) < _PNG_HEADER.size or not data.startswith(_PNG_START):
        raise InputError(f"{name} is not a PNG image")
    _, width, height, *pixel_format = _PNG_HEADER.unpack_from(data)
    check_size_limits(width, height, name)
    if data.rfind(_PNG_END) < 0:  # libpng would also print its own message to stderr
        raise InputError(f"{name} is truncated")
    return width, height, *pixel_format


def _check_jpeg(data: bytes, name: str) -> None:
    """Validate a JPEG's size and completeness."""
    offset = 2
    for _ in range(_JPEG_MAX_SEGMENTS):
        if offset + _JPEG_SEGMENT.size > len(data):
            raise InputError(f"{name} is truncated")
        prefix, marker, length, height, width = _JPEG_SEGMENT.unpack_from(data, offset)
        if prefix == 0xFF and marker in _JPEG_FRAME_MARKERS:
            check_size_limits(width, height, name)
            if data.rfind(_JPEG_END) < offset:  # libjpeg would fill the missing rows with gray
                raise InputError(f"{name} is truncated")
            return
        if prefix != 0xFF or marker not in {0xFF, *_JPEG_SKIPPED_MARKERS}:
            break
        offset += 1 if marker == 0xFF else 2 + length  # 0xff may be repeated as padding
    raise InputError(f"{name} is corrupt")


def _decode_with_opencv(data: bytes, flags: int, name: str) -> np.ndarray:
    image = cv2.imdecode(np.frombuffer(data, np.uint8), flags | cv2.IMREAD_IGNORE_ORIENTATION)
    if image is None:
        raise InputError(f"{name} is corrupt")
    return image

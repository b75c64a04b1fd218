"""A decoder for 16-bit grayscale PNG, on which libpng takes three times as long."""

import struct
from contextlib import suppress
from typing import Any

import deflate
import numpy as np

from humannet_ros.errors import InputError
from humannet_ros.jit import lazy_kernel

_CHUNK_HEADER = struct.Struct(">I4s")  # data length, chunk type; a CRC follows the data
_NONE, _SUB, _UP, _AVERAGE, _PAETH = range(5)  # PNG filter types


def decode_gray16(data: bytes, width: int, height: int, name: str) -> np.ndarray:
    """Decode a non-interlaced 16-bit grayscale PNG to (height, width) uint16.

    The caller has read `width` and `height` from the header. `name` appears in error messages.
    """
    view, offset, payloads = memoryview(data), 8, []
    while offset + _CHUNK_HEADER.size <= len(data):
        length, chunk_type = _CHUNK_HEADER.unpack_from(data, offset)
        offset += _CHUNK_HEADER.size
        if chunk_type == b"IDAT":
            payloads.append(view[offset : offset + length])
        offset += length + 4
    size, pixels = height * (1 + 2 * width), np.empty((height, width), np.uint16)
    with suppress(deflate.DeflateError):  # the zlib checksum makes the chunk CRCs redundant
        rows = np.frombuffer(deflate.zlib_decompress(b"".join(payloads), size), np.uint8)
        if len(rows) == size and _unfilter_rows(rows.reshape(height, -1), pixels):
            return pixels
    raise InputError(f"{name} is corrupt")


@lazy_kernel(inline="always")
def _split_bytes(pixel: Any) -> tuple[Any, Any]:
    signed = np.int64(pixel)  # numba promotes mixed signed and unsigned integers to float
    return signed >> 8, signed & 255


@lazy_kernel(inline="always")
def _predict_paeth(left: int, above: int, corner: int) -> int:
    """Return the neighbor nearest to left + above - corner. Branchless, to avoid mispredictions."""
    threshold, low, high = 3 * corner - left - above, min(left, above), max(left, above)
    inner = low if high <= threshold else corner
    return high if threshold <= low else inner


@lazy_kernel(nogil=True)
def _unfilter_rows(rows: np.ndarray, pixels: np.ndarray) -> bool:
    """Reverse each row's filter, on high and low bytes separately; False for an unknown filter."""
    previous = np.zeros_like(pixels[0])
    for y in range(len(pixels)):
        filter_type, row, out = rows[y, 0], rows[y, 1:], pixels[y]
        high = low = high_corner = low_corner = 0
        if filter_type == _SUB:
            for x in range(len(out)):
                high, low = (row[2 * x] + high) & 255, (row[2 * x + 1] + low) & 255
                out[x] = high << 8 | low
        elif filter_type == _PAETH:
            for x in range(len(out)):
                high_above, low_above = _split_bytes(previous[x])
                high = (row[2 * x] + _predict_paeth(high, high_above, high_corner)) & 255
                low = (row[2 * x + 1] + _predict_paeth(low, low_above, low_corner)) & 255
                out[x], high_corner, low_corner = high << 8 | low, high_above, low_above
        elif filter_type in (_NONE, _UP, _AVERAGE):
            # Weights of the left and upper neighbors, in units of 1/2.
            left, up = (1, 1) if filter_type == _AVERAGE else (0, 2 if filter_type == _UP else 0)
            for x in range(len(out)):
                high_above, low_above = _split_bytes(previous[x])
                high = (row[2 * x] + ((left * high + up * high_above) >> 1)) & 255
                low = (row[2 * x + 1] + ((left * low + up * low_above) >> 1)) & 255
                out[x] = high << 8 | low
        else:
            return False
        previous = out
    return True

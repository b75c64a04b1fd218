"""The RVL depth codec (Wilson, 2017), in the framing of compressed_depth_image_transport."""

import struct

import numpy as np

from humannet_ros.errors import InputError
from humannet_ros.geometry.camera import check_size_limits
from humannet_ros.jit import lazy_kernel

_HEADER = struct.Struct("<II")  # width, height
_ZERO_COUNT, _NONZERO_COUNT, _DELTA = range(3)  # decoder states: the meaning of the next integer


def decode_rvl(data: bytes) -> np.ndarray:
    """Decode RVL `data` to (height, width) uint16."""
    if len(data) < _HEADER.size:
        raise InputError(f"the RVL image is truncated: it has {len(data)} bytes")
    width, height = _HEADER.unpack_from(data)
    check_size_limits(width, height, "the RVL image")
    words = np.frombuffer(data, "<u4", (len(data) - _HEADER.size) // 4, _HEADER.size)
    pixels = np.zeros(width * height, np.uint16)
    if not _decode_words(words, pixels):
        raise InputError(f"the {width}x{height} RVL image is truncated or corrupt")
    return pixels.reshape(height, width)


@lazy_kernel(nogil=True)
def _decode_words(words: np.ndarray, pixels: np.ndarray) -> bool:
    """Fill the zeroed `pixels`, and return whether `words` encodes exactly that many."""
    state, pixel_index, delta_count, previous, value, shift = _ZERO_COUNT, 0, 0, 0, 0, 0
    for nibble_index in range(8 * len(words)):
        nibble = (words[nibble_index >> 3] >> (28 - 4 * (nibble_index & 7))) & 15
        value |= (nibble & 7) << shift
        shift += 3
        if shift > 33:
            return False
        if nibble & 8:  # continuation bit
            continue
        if state == _DELTA:
            previous += (value >> 1) ^ -(value & 1)  # zigzag decoding
            pixels[pixel_index] = previous & 0xFFFF
            pixel_index, delta_count = pixel_index + 1, delta_count - 1
        elif value > len(pixels) - pixel_index:
            return False
        elif state == _ZERO_COUNT:
            pixel_index += value
        else:
            delta_count = value
        state = _NONZERO_COUNT if state == _ZERO_COUNT else _DELTA if delta_count else _ZERO_COUNT
        if pixel_index == len(pixels):
            return True
        value = shift = 0
    return False

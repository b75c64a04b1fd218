"""The compiled 16-bit grayscale PNG decoder, compared with libpng."""

import struct
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from humannet_ros.errors import InputError
from humannet_ros.messages.compressed import decode_depth_png


def make_png(rows, size, interlaced=False):
    def make_chunk(chunk_type, data):
        checksum = zlib.crc32(chunk_type + data)
        return struct.pack(f">I4s{len(data)}sI", len(data), chunk_type, data, checksum)

    stream = zlib.compress(rows.tobytes())
    chunks = [
        (b"IHDR", struct.pack(">IIBxxx?", *size, 16, interlaced)),
        (b"tEXt", b"a\0IDAT"),
        (b"IDAT", stream[:9]),
        (b"IDAT", stream[9:]),
        (b"IEND", b""),
    ]
    return b"\x89PNG\r\n\x1a\n" + b"".join(make_chunk(*chunk) for chunk in chunks)


def make_rows(filter_types, width, level_count=256, seed=0):
    shape = (len(filter_types), 1 + 2 * width)
    rows = np.random.default_rng(seed).integers(0, level_count, shape, np.uint8)
    rows[:, 0] = filter_types
    return rows


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(
    filter_types=st.lists(st.integers(0, 4), min_size=1, max_size=30),
    width=st.integers(1, 300),
    level_count=st.sampled_from([2, 256]),  # 2 levels make the Paeth predictor tie
    seed=st.integers(0, 100),
)
def test_every_filter_agrees_with_libpng(filter_types, width, level_count, seed):
    data = make_png(make_rows(filter_types, width, level_count, seed), (width, len(filter_types)))
    expected = decode_depth_png(data, "", use_jit=False)
    np.testing.assert_array_equal(decode_depth_png(data, ""), expected)


def test_interlaced_image_is_decoded():
    passes = np.array([0, 0, 1, 0, 0, 2, 0, 0, 3, 0, 4], np.uint8)
    data = make_png(passes, (2, 2), interlaced=True)
    assert decode_depth_png(data, "").tolist() == [[1, 2], [3, 4]]


def test_corrupt_data_is_rejected():
    size = (100, 50)
    bit_flipped = bytearray(make_png(make_rows([0] * 50, 100), size))
    bit_flipped[5000] ^= 1
    unknown_filter, too_short, too_long = (
        make_png(make_rows(filter_types, 100), size)
        for filter_types in ([5] * 50, [0] * 49, [0] * 99)
    )
    for data in (unknown_filter, too_short, too_long, bytes(bit_flipped)):
        with pytest.raises(InputError, match=r"a\.png is corrupt"):
            decode_depth_png(data, "a.png")

"""compressedDepth, JPEG and PNG messages: wire format vectors and property-based tests."""

import struct
import tracemalloc
from array import array
from contextlib import suppress
from itertools import groupby
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from humannet_ros.errors import InputError
from humannet_ros.messages.encodings import decode_color, decode_depth

VALUES = np.array([[0, 0, 1000], [1001, 999, 0]], np.uint16)
HEADER = struct.pack("<iff", 0, 10100, -1009)
RVL = struct.pack("<II", 3, 2) + bytes.fromhex("23f38a23 00000010")
PNG = cv2.imencode(".png", VALUES)[1].tobytes()
ORANGE = (250, 120, 10)
JPEG = cv2.imencode(".jpg", np.full((16, 24, 3), ORANGE[::-1], np.uint8))[1].tobytes()
PAYLOADS = {
    "; compressedDepth png": PNG,
    "; compressedDepth rvl": RVL,
    "; compressedDepth": PNG,
    "": PNG,
}
SEEDED = settings(derandomize=True, deadline=None, database=None)


def make_message(image_format, data):
    return SimpleNamespace(format=image_format, data=array("B", data))


def encode_rvl(depth):
    """Encode alternating runs of zeros and of zigzag deltas as variable-length nibbles."""
    integers, previous = [0] if depth.flat[0] else [], 0
    for is_valid, run in groupby(depth.ravel().tolist(), bool):
        values = list(run)
        integers.append(len(values))
        for value in values if is_valid else ():
            integers.append(
                2 * (value - previous) if value >= previous else 2 * (previous - value) - 1
            )
            previous = value
    digits = ""
    for integer in integers:
        *low_digits, high_digit = reversed(f"{integer:o}")
        digits += "".join(f"{int(digit) | 8:x}" for digit in low_digits) + high_digit
    words = np.frombuffer(bytes.fromhex(digits + "0" * (-len(digits) % 8)), ">u4")
    return struct.pack("<II", *depth.shape[::-1]) + words.astype("<u4").tobytes()


@pytest.mark.parametrize("transport", PAYLOADS)
def test_uint16_depth_ignores_the_uninitialized_header(transport):
    depth = decode_depth(make_message("16UC1" + transport, b"\xff" * 12 + PAYLOADS[transport]))
    assert (depth.dtype, depth.tolist()) == (np.uint16, VALUES.tolist())


@pytest.mark.parametrize("transport", PAYLOADS)
def test_float_depth_is_dequantized_from_inverse_depth(transport):
    depth = decode_depth(make_message("32FC1" + transport, HEADER + PAYLOADS[transport]))
    assert depth.dtype == np.float32
    expected = [[np.nan, np.nan, 5.02738], [5.02488, 5.02988, np.nan]]
    np.testing.assert_allclose(depth, expected, atol=1e-5)


@SEEDED
@given(
    hnp.arrays(
        np.uint16,
        hnp.array_shapes(min_dims=2, max_dims=2, max_side=12),
        elements=st.just(0) | st.integers(0, 65535),
    )
)
def test_rvl_and_png_round_trip(depth):
    for codec, data in (("rvl", encode_rvl(depth)), ("png", bytes(cv2.imencode(".png", depth)[1]))):
        message = make_message(f"16UC1; compressedDepth {codec}", HEADER + data)
        np.testing.assert_array_equal(decode_depth(message), depth)


@pytest.mark.parametrize("transport", PAYLOADS)
def test_every_truncation_is_rejected(transport):
    data = HEADER + PAYLOADS[transport]
    for length in range(len(data)):
        with pytest.raises(InputError):
            decode_depth(make_message("16UC1" + transport, data[:length]))


def test_png_depth_on_the_compressed_transport_is_decoded():
    assert decode_depth(make_message("16UC1; png compressed ", PNG)).tolist() == VALUES.tolist()


@pytest.mark.parametrize(
    ("image_format", "data", "cause"),
    [
        ("16UC1; jpeg compressed mono8", JPEG, "JPEG.*compressedDepth"),
        ("jpeg", JPEG, "JPEG.*compressedDepth"),
        ("16UC1; compressedDepth zstd", HEADER + PNG, "unknown depth format '16UC1; .* zstd'"),
        ("32FC1; compressedDepth", bytes(12) + PNG, "header is corrupt"),
        ("16UC1; compressedDepth rvl", HEADER + RVL[:8] + b"\0\0\0\x70", "corrupt"),
    ],
    ids=["jpeg", "bare_jpeg", "codec", "header", "overrun"],
)
def test_unusable_depth_is_rejected_with_the_cause(image_format, data, cause):
    with pytest.raises(InputError, match=cause):
        decode_depth(make_message(image_format, data))


@pytest.mark.parametrize("size", [(8193, 1), (5000, 5000), (65535, 65535), (0, 1)])
def test_size_beyond_the_limits_is_rejected_before_allocation(size):
    decode_depth(make_message("16UC1; compressedDepth rvl", HEADER + RVL))  # imports numba
    size_offset = JPEG.index(b"\xff\xc0") + 5
    png = PNG[:16] + struct.pack(">II", *size) + PNG[24:]
    jpeg = JPEG[:size_offset] + struct.pack(">HH", *size) + JPEG[size_offset + 4 :]
    rvl = struct.pack("<II", *size) + RVL[8:]
    tracemalloc.start()
    for decode, message in [
        (decode_depth, make_message("16UC1; compressedDepth png", HEADER + png)),
        (decode_depth, make_message("16UC1; compressedDepth rvl", HEADER + rvl)),
        (decode_depth, make_message("zstd", struct.pack("<IIBII", *size, 0, 2**31, 0))),
        (decode_color, make_message("png", png)),
        (decode_color, make_message("jpeg", jpeg)),
    ]:
        with pytest.raises(InputError, match="1 to 8192 pixels"):
            decode(message)
    peak_size = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_size < 5e6


def test_jpeg_decodes_to_rgb_unless_it_is_truncated():
    rgb = decode_color(make_message("rgb8; jpeg compressed bgr8", JPEG))
    np.testing.assert_allclose(rgb, np.tile(ORANGE, (16, 24, 1)), atol=3)
    with pytest.raises(InputError, match="truncated"):
        decode_color(make_message("jpeg", JPEG[:-10]))


@pytest.mark.parametrize("channel_count", [1, 3, 4])
def test_png_of_any_channel_count_decodes_to_rgb(channel_count):
    png = cv2.imencode(".png", np.full((2, 3, channel_count), 70, np.uint8))[1]
    np.testing.assert_array_equal(
        decode_color(make_message("png", bytes(png))), np.full((2, 3, 3), 70)
    )


@pytest.mark.parametrize(
    ("decode", "image_format", "data"),
    [
        (decode_depth, "32FC1; compressedDepth rvl", HEADER + RVL + bytes(range(64))),
        (decode_depth, "32FC1; compressedDepth png", HEADER + PNG),
        (decode_color, "jpeg", JPEG),
        (decode_color, "png", PNG),
    ],
    ids=["rvl", "depth_png", "jpeg", "png"],
)
@pytest.mark.filterwarnings("error")
@settings(SEEDED, max_examples=250)
@given(
    edits=st.lists(
        st.tuples(st.integers(0, 999), st.integers(0, 3), st.binary(max_size=2)),
        min_size=1,
        max_size=3,
    )
)
def test_mutated_data_decodes_or_is_rejected(decode, image_format, data, edits):
    mutated = bytearray(data)
    for index, length, replacement in edits:
        mutated[index % len(data) : index % len(data) + length] = replacement
    with suppress(InputError):
        assert decode(make_message(image_format, mutated)).ndim == (
            2 if decode is decode_depth else 3
        )

"""Image messages of each encoding, raw and on the zstd transport, built from their wire layout."""

import gzip
import struct
import subprocess
import sys
import tracemalloc
from array import array
from contextlib import suppress
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from humannet_ros.errors import InputError
from humannet_ros.messages.encodings import (
    COLOR_ENCODINGS,
    DEPTH_ENCODINGS,
    convert_to_uint8,
    decode_color,
    decode_depth,
    encode_depth,
    get_encoding,
)
from humannet_ros.messages.zstd import zstd

ORANGE = (250, 120, 10)
SEEDED = settings(derandomize=True, deadline=None, database=None)
SIZES = st.sampled_from([1, 2, 3, 4, 8, 17, 0, 8192, 2**32 - 1])


def make_image(data, **overrides):
    fields = {"encoding": "16UC1", "width": 2, "height": 2, "step": 4, "is_bigendian": 0}
    return SimpleNamespace(data=array("B", data), **fields | overrides)


def make_zstd_image(image, compress=gzip.compress):
    layout = image.height, image.width, image.is_bigendian, image.step, len(image.encoding)
    header = struct.pack("<IIBII", *layout) + image.encoding.encode()
    return SimpleNamespace(format="zstd", data=array("B", header + compress(bytes(image.data))))


@pytest.mark.parametrize(
    ("data", "overrides"),
    [
        ("e803 d007 0000 0100", {}),
        ("e803 d007 0000 0100", {"encoding": "mono16"}),
        ("03e8 07d0 0000 0001", {"is_bigendian": 1}),
        ("e803 d007 ff 0000 0100 ff", {"step": 5}),
    ],
)
def test_uint16_depth_decodes_in_any_layout(data, overrides):
    depth = decode_depth(make_image(bytes.fromhex(data), **overrides))
    assert depth.dtype == np.uint16
    assert depth.tolist() == [[1000, 2000], [0, 1]]


@pytest.mark.parametrize("byte_order", "<>")
def test_float_depth_keeps_its_invalid_values(byte_order):
    values = np.array([[1.5, np.nan], [np.inf, -np.inf]], f"{byte_order}f4")
    image = make_image(values.tobytes(), encoding="32FC1", step=8, is_bigendian=byte_order == ">")
    assert decode_depth(image).dtype == np.float32
    np.testing.assert_array_equal(decode_depth(image), values)


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"encoding": "rgb8"}, "unknown depth encoding 'rgb8'"),
        ({"height": 3}, "8 of 12 bytes"),
        ({"step": 3}, "step of 3 bytes"),
        ({"width": 0}, "1 to 8192"),
        ({"height": 2**31}, "1 to 8192"),
    ],
)
def test_invalid_image_is_rejected_with_the_cause(overrides, cause):
    with pytest.raises(InputError, match=cause):
        decode_depth(make_image(bytes(8), **overrides))


@pytest.mark.parametrize("dtype", ["<u2", ">u2", "f4", "f8"])
def test_depth_round_trips(dtype):
    depth = np.arange(12).astype(dtype).reshape(3, 4).T
    np.testing.assert_array_equal(decode_depth(SimpleNamespace(**encode_depth(depth))), depth)


@pytest.mark.parametrize(
    ("encoding", "row", "expected"),
    [
        ("rgb8", "fa780a fa780a", ORANGE),
        ("bgr8", "0a78fa 0a78fa", ORANGE),
        ("8UC3", "0a78fa 0a78fa", ORANGE),
        ("rgba8", "fa780a00 fa780aff", ORANGE),
        ("bgra8", "0a78fa00 0a78faff", ORANGE),
        ("8UC4", "0a78fa00 0a78faff", ORANGE),
        ("rgb16", "00fa0078000a 00fa0078000a", ORANGE),
        ("bgr16", "a0008007a00f a0008007a00f", ORANGE),
        ("mono8", "40 40", (64, 64, 64)),
        ("8UC1", "40 40", (64, 64, 64)),
        ("yuv422_yuy2", "8e388ec1", ORANGE),
        ("yuyv", "8e388ec1", ORANGE),
        ("yuv422", "388ec18e", ORANGE),
        ("uyvy", "388ec18e", ORANGE),
    ],
)
def test_packed_color_with_padded_rows_decodes_to_rgb(encoding, row, expected):
    row = bytes.fromhex(row) + b"pad"
    rgb = decode_color(make_image(2 * row, encoding=encoding, step=len(row)))
    assert (rgb.shape, rgb.dtype) == ((2, 2, 3), np.uint8)
    np.testing.assert_allclose(rgb, np.tile(expected, (2, 2, 1)), atol=9 if "y" in encoding else 0)


@pytest.mark.parametrize(
    ("encoding", "data", "step"),
    [
        ("nv12", "8e8e 8e8e 38c1", 2),
        ("nv21", "8e8e 8e8e c138", 2),
        ("nv21", "8e8e0000 8e8e0000 c1380000", 4),
        ("nv21", "8e8e 8e8e c138", 3),
        ("nv24", "9292 9292 33ca33ca 33ca33ca", 2),
    ],
    ids=["nv12", "nv21", "padded", "step_of_all_planes", "nv24"],
)
def test_semi_planar_color_decodes_to_rgb(encoding, data, step):
    rgb = decode_color(make_image(bytes.fromhex(data), encoding=encoding, step=step))
    np.testing.assert_allclose(rgb, np.tile(ORANGE, (2, 2, 1)), atol=9)


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
@pytest.mark.parametrize(("dtype", "gain"), [(np.uint8, 1), (np.uint16, 16), (np.uint16, 256)])
def test_bayer_is_demosaiced_raw_and_compressed(pattern, dtype, gain):
    cell = np.reshape([gain * ORANGE["rgb".index(site)] for site in pattern], (2, 2))
    mosaic = np.tile(cell, (4, 4)).astype(dtype)
    encoding = f"bayer_{pattern}{8 * mosaic.itemsize}"
    raw = make_image(mosaic.tobytes(), encoding=encoding, width=8, height=8, step=mosaic[0].nbytes)
    png = SimpleNamespace(
        format=f"{encoding}; png compressed ", data=cv2.imencode(".png", mosaic)[1]
    )
    for image in (raw, png, make_zstd_image(raw)):
        np.testing.assert_array_equal(decode_color(image), np.tile(ORANGE, (8, 8, 1)))


def test_hot_pixel_does_not_change_the_estimated_bit_depth():
    pixels = np.full((120, 120), 1000, np.uint16)
    pixels[0, 0] = 65535
    assert convert_to_uint8(pixels)[0, :2].tolist() == [255, 250]


@SEEDED
@given(
    hnp.arrays(st.sampled_from([np.uint16, np.float32]), hnp.array_shapes(min_dims=2, max_dims=2)),
    st.sampled_from([gzip.compress, zstd.compress]),
)
def test_zstd_transport_round_trips(depth, compress):
    image = SimpleNamespace(**encode_depth(depth))
    message = make_zstd_image(image, compress)
    assert get_encoding(message) == image.encoding
    np.testing.assert_array_equal(decode_depth(message), depth)


@pytest.mark.parametrize("compress", [gzip.compress, zstd.compress])
def test_zstd_image_that_is_truncated_or_exceeds_its_header_is_rejected(compress):
    data = make_zstd_image(make_image(bytes(8)), compress).data
    for length in range(len(data)):
        with pytest.raises(InputError, match=r"truncated|corrupt"):
            decode_depth(SimpleNamespace(format="zstd", data=data[:length]))
    oversized = make_zstd_image(make_image(bytes(10**7)), compress)
    tracemalloc.start()
    with pytest.raises(InputError, match="more data than its header"):
        decode_depth(oversized)
    peak_size = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_size < 1e6


@pytest.mark.filterwarnings("error")
@settings(SEEDED, max_examples=600)
@given(
    encoding=st.sampled_from([*DEPTH_ENCODINGS, *COLOR_ENCODINGS]),
    sizes=st.tuples(SIZES, SIZES, SIZES),
    data_size=st.integers(0, 400),
    is_zstd=st.booleans(),
)
def test_any_image_layout_decodes_to_its_size_or_is_rejected(encoding, sizes, data_size, is_zstd):
    width, height, step = sizes
    image = make_image(bytes(data_size), encoding=encoding, width=width, height=height, step=step)
    decode = decode_depth if encoding in DEPTH_ENCODINGS else decode_color
    with suppress(InputError):
        assert decode(make_zstd_image(image) if is_zstd else image).shape[:2] == (height, width)


def test_decoders_import_no_ros():
    script = "import sys, humannet_ros.io.sources; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"cv_bridge", "rclpy"} & set(modules)

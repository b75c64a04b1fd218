"""Depth file formats and units."""

import json
from dataclasses import asdict

import cv2
import numpy as np
import OpenEXR
import pytest

from humannet_ros.errors import InputError
from humannet_ros.io.images.exr import read_exr, write_exr
from humannet_ros.io.sources import open_source

DEPTH = np.tile(np.arange(2000, 2320, dtype=np.uint16), (240, 1))


def test_exr_round_trip_is_lossless(make_depth_directory):
    directory = make_depth_directory([])
    meters = np.random.default_rng(0).uniform(0, 9, (240, 320)).astype(np.float32)
    meters[0, :2] = np.nan, np.inf
    write_exr(directory / "depth/a.EXR", meters)
    (frame,) = open_source(directory, mode="auto")
    np.testing.assert_array_equal(frame.depth, meters, strict=True)


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        ({"R": 2, "G": 2, "B": 2, "A": 1}, 2),
        ({"ViewLayer.Depth.Z": 3, "ViewLayer.Normal.Z": 1}, 3),
        ({"R": 1, "G": 2, "B": 3}, None),
    ],
)
def test_exr_depth_is_read_from_the_channels_that_renderers_use(tmp_path, levels, expected):
    channels = {name: np.full((4, 6), level, np.float16) for name, level in levels.items()}
    OpenEXR.File({}, channels).write(str(tmp_path / "a.exr"))
    if expected:
        np.testing.assert_array_equal(read_exr(tmp_path / "a.exr"), np.full((4, 6), expected))
    else:
        with pytest.raises(InputError, match="no channel Z"):
            read_exr(tmp_path / "a.exr")


@pytest.mark.parametrize("length", [0, 100, 900])
def test_truncated_exr_is_named(tmp_path, length):
    path = tmp_path / "a.exr"
    write_exr(path, np.random.default_rng(0).random((48, 64)))
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match=r"a\.exr"):
        read_exr(path)


def write_array(path, array):
    if path.suffix == ".npy":
        np.save(path, array)
    else:
        cv2.imwrite(str(path), array)


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("a.tiff", DEPTH),
        ("a.tif", DEPTH / np.float32(1000)),
        ("a.pgm", DEPTH),
        ("a.npy", DEPTH.astype(">u2")[..., None]),
        ("a.npy", np.asfortranarray(DEPTH, np.int64)),
        ("a.npy", DEPTH / 1000),
    ],
)
def test_other_formats_are_depth_with_a_calibration(tmp_path, camera, name, stored):
    write_array(tmp_path / name, stored)
    (tmp_path / "Camera.JSON").write_text(json.dumps(asdict(camera)))
    for path in (tmp_path, tmp_path / name):
        (frame,) = open_source(path, mode="auto", on_note=pytest.fail)
        np.testing.assert_allclose(frame.get_depth_meters(), DEPTH / 1000, atol=1e-6)


def test_16_bit_tiff_is_a_photo_without_a_calibration_or_in_color_mode(tmp_path, camera):
    write_array(tmp_path / "a.tif", DEPTH)
    assert open_source(tmp_path, mode="auto").modality == "color"
    (tmp_path / "camera.json").write_text(json.dumps(asdict(camera)))
    assert [frame.camera for frame in open_source(tmp_path, mode="color")] == [camera]


@pytest.mark.parametrize(
    ("stored", "cause"),
    [
        (np.array([{}]), "as a NumPy array"),
        (np.stack([DEPTH, DEPTH]), r"shape \(2, 240, 320\)"),
        (DEPTH.T, "240x320"),
        (DEPTH.astype(np.uint8), "uint8"),
        (DEPTH.astype(np.int32) * 100, "fit in 16 bits"),
    ],
)
def test_invalid_array_is_rejected(make_depth_directory, stored, cause):
    directory = make_depth_directory([])
    np.save(directory / "depth/0.npy", stored)
    with pytest.raises(InputError, match=rf"0\.npy.*{cause}"):
        list(open_source(directory))


def test_stated_scale_applies_to_every_frame_except_float_meters(make_depth_directory, camera):
    directory = make_depth_directory([])
    (directory / "camera.json").write_text(json.dumps(asdict(camera) | {"depth_scale": 5000}))
    write_array(directory / "depth/0.png", DEPTH * 5)
    write_exr(directory / "depth/1.exr", DEPTH * 5)
    write_exr(directory / "depth/2.exr", DEPTH / 1000)
    meters = [frame.get_depth_meters() for frame in open_source(directory)]
    np.testing.assert_allclose(meters, [DEPTH / 1000] * 3, atol=1e-6)

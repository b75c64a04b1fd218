"""CameraInfo messages: regions of interest, binning, rectification and invalid values."""

from contextlib import suppress
from dataclasses import astuple, replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from humannet_ros import Camera
from humannet_ros.errors import InputError
from humannet_ros.geometry.camera import check_intrinsics
from humannet_ros.geometry.distortion import DistortedCamera
from humannet_ros.messages.camera_info import decode_camera_info, encode_camera_info
from humannet_ros.messages.presets import DEPTH_PRESETS, resolve_lens

VGA = Camera(640, 480, 525.0, 525.0, 319.5, 239.5)


def make_info(camera, roi=None, **overrides):
    fields = encode_camera_info(camera, SimpleNamespace) | {"binning_x": 0, "binning_y": 0}
    if roi:
        names = ("x_offset", "y_offset", "width", "height")
        fields["roi"] = SimpleNamespace(**dict(zip(names, roi, strict=True)))
    return SimpleNamespace(**fields | overrides)


def test_camera_round_trips(camera):
    assert decode_camera_info(make_info(camera)) == camera


def test_roi_is_applied_before_binning(camera):
    info = make_info(camera, roi=(20, 10, 200, 120), binning_x=2, binning_y=4)
    assert decode_camera_info(info) == Camera(100, 30, 130.0, 65.5, 69.75, 27.375)


@pytest.mark.parametrize("roi", [(0, 0, 320, 240), (160, 120, 480, 360), (400, 300, 240, 180)])
def test_roi_may_put_the_principal_point_anywhere(roi):
    camera = decode_camera_info(make_info(VGA, roi))
    assert (camera.cx, camera.cy) == (319.5 - roi[0], 239.5 - roi[1])
    check_intrinsics(camera)
    assert decode_camera_info(make_info(camera)) == camera


@pytest.mark.parametrize("roi", [None, (0, 0, 640, 480), (10, 10, 320, 240)])
def test_principal_point_of_another_resolution_is_rejected(roi):
    with pytest.raises(InputError, match="principal point cx=160"):
        decode_camera_info(make_info(replace(VGA, cx=160.0, cy=120.0), roi))


def test_projection_matrix_is_preferred_when_it_is_set(camera):
    rectified = Camera(320, 240, 250.0, 250.0, 160.0, 120.0)
    assert decode_camera_info(make_info(camera, p=encode_camera_info(rectified)["p"])) == rectified
    assert decode_camera_info(make_info(camera, p=np.zeros(12))) == camera


def test_zero_intrinsics_are_rejected(camera):
    with pytest.raises(InputError, match=r"zero.*calibrate"):
        decode_camera_info(make_info(camera, k=np.zeros(9)))


@pytest.mark.parametrize(
    ("topic", "has_distinct_p", "expected_lens"),
    [
        (DEPTH_PRESETS["realsense"], False, "rectified"),
        (DEPTH_PRESETS["zed"], False, "rectified"),
        (DEPTH_PRESETS["oak"], False, "rectified"),
        (DEPTH_PRESETS["orbbec"], True, "raw"),
        (DEPTH_PRESETS["azure_kinect"] + "/compressedDepth", True, "raw"),
        ("/depth/image", True, "rectified"),
        ("/depth/image", False, "raw"),
    ],
)
def test_topic_name_and_then_p_select_the_lens(camera, topic, has_distinct_p, expected_lens):
    rectified = Camera(320, 240, 250.0, 250.0, 160.0, 120.0) if has_distinct_p else camera
    info = make_info(camera, d=[0.1] * 8, p=encode_camera_info(rectified)["p"])
    cameras = {"raw": DistortedCamera(*astuple(camera), (0.1,) * 8), "rectified": rectified}
    assert decode_camera_info(info, resolve_lens(topic)) == cameras[expected_lens]
    for lens, expected in cameras.items():
        assert decode_camera_info(info, resolve_lens(topic, lens)) == expected
        assert decode_camera_info(make_info(expected)) == expected


@pytest.mark.filterwarnings("error")
@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(
    changes=st.lists(
        st.tuples(st.sampled_from("kdp"), st.integers(0, 7), st.floats() | st.floats(-50, 50)),
        max_size=3,
    ),
    model=st.sampled_from(["plumb_bob", "rational_polynomial", ""]),
    x_offset=st.sampled_from([0, 2**32 - 1]),
    binning=st.sampled_from([0, 2, 99]),
)
def test_any_calibration_gives_finite_points_or_is_rejected(changes, model, x_offset, binning):
    info = make_info(
        Camera(16, 12, 13.0, 13.0, 7.5, 5.5),
        (x_offset, 0, 0, 0),
        d=np.full(8, 0.01),
        distortion_model=model,
        binning_x=binning,
    )
    for name, index, value in changes:
        getattr(info, name)[index] = value
    with suppress(InputError):
        camera = decode_camera_info(info, "raw")
        depth = np.ones((camera.height, camera.width), np.float32)
        assert np.isfinite(camera.compute_cloud(depth)).all()

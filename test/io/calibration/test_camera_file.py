"""Calibration files in the formats that users and their tools write."""

import json
from contextlib import suppress
from dataclasses import asdict, astuple, replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from humannet_ros import Camera
from humannet_ros.errors import InputError
from humannet_ros.geometry.camera import check_intrinsics
from humannet_ros.geometry.distortion import DistortedCamera
from humannet_ros.io.bags.writer import write_bag
from humannet_ros.io.calibration.camera_file import read_camera, read_depth_scale, resize_camera
from humannet_ros.io.sources import open_source

ROS_CALIBRATION = """\
image_width: 320
image_height: 240
camera_name: narrow_stereo
camera_matrix:
  rows: 3
  cols: 3
  data: [260.     ,   0.     , 159.5,
           0.     , 262.     , 119.5,
           0.     ,   0.     ,   1.     ]
distortion_model: plumb_bob
distortion_coefficients:
  rows: 1
  cols: 5
  data: [-0.1, 2e-2, 0.000000, 0.000000, 0.000000]
projection_matrix:
  rows: 3
  cols: 4
  data: [250., 0., 159.5, 0., 0., 250., 119.5, 0., 0., 0., 1., 0.]
"""
CAMERA_INFO = """\
header:
  frame_id: lens
height: 480
width: 640
distortion_model: plumb_bob
d: []
k: [520.0, 0.0, 319.0, 0.0, 524.0, 239.0, 0.0, 0.0, 1.0]
p: [520.0, 0.0, 319.0, 0.0, 0.0, 524.0, 239.0, 0.0, 0.0, 0.0, 1.0, 0.0]
binning_x: 2
binning_y: 2
roi:
  x_offset: 0
  do_rectify: false
---
"""
FILE_STORAGE = """\
%YAML:1.0
---
image_width: 320
image_height: 240
cameraMatrix: !!opencv-matrix
   rows: 3
   cols: 3
   dt: d
   data: [ 260., 0., 1.595e+02, 0., 262.,
       119.5, 0., 0., 1. ]
"""
MATRIX = [[260, 0, 159.5], [0, 262, 119.5], [0, 0, 1]]
SIZE = '"width": 320, "height": 240'
FILES = {
    "echoed.yaml": CAMERA_INFO,
    "ros1.YML": CAMERA_INFO.replace("k:", "K:").replace("\np:", "\nP:"),
    "plain.yaml": "width: 320\nheight: 240\nfx: 260\nfy: 262\ncx: 159.5  # pixels\ncy: 119.5\n",
    "cased.json": '{"Width": 320, "Height": 240, "FX": 260, "FY": 262, "Cx": 159.5, "Cy": 119.5}',
    "quoted.json": f'{{{SIZE}, "fx": "260", "fy": "262.0", "cx": "159.5", "cy": "119.5"}}',
    "open3d.json": f'{{{SIZE}, "intrinsic_matrix": [260, 0, 0, 0, 262, 0, 159.5, 119.5, 1]}}',
    "rows.json": f'{{{SIZE}, "K": [[260, 0, 159.5], [0, 262, 119.5], [0, 0, 1]]}}',
    "row_major.json": f'{{{SIZE}, "intrinsic_matrix": [260, 0, 159.5, 0, 262, 119.5, 0, 0, 1]}}',
    "column_major.json": '{"w": 320, "h": 240, "K": [260, 0, 0, 0, 262, 0, 159.5, 119.5, 1]}',
    "opencv.yml": FILE_STORAGE,
    "headerless.yml": FILE_STORAGE.removeprefix("%YAML:1.0\n---\n"),
    "realsense.json": f'{{{SIZE}, "fx": 260, "fy": 262, "ppx": 159.5, "ppy": 119.5, '
    '"coeffs": [0, 0, 0, 0, 0], "depth_scale": 0.0010000000474974513}',
}


@pytest.fixture
def write_camera(tmp_path, camera):
    """Write `camera` with additional or replaced keys, and return the path."""

    def write_file(**values):
        (tmp_path / "mine.json").write_text(json.dumps(asdict(camera) | values))
        return tmp_path / "mine.json"

    return write_file


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_each_format_gives_the_camera_in_any_text_encoding(tmp_path, camera, name, encoding):
    (tmp_path / name).write_text(FILES[name], encoding=encoding, newline="\r\n")
    assert read_camera(tmp_path / name, on_note=pytest.fail) == camera


@pytest.mark.parametrize("source", ["frames", "bag"])
def test_ros_calibration_requires_the_lens_option(make_depth_directory, tmp_path, camera, source):
    write_bag(tmp_path / "bag", open_source(make_depth_directory()))
    (file := tmp_path / "ost.yaml").write_text(ROS_CALIBRATION)

    def open_camera(lens):
        return next(iter(open_source(tmp_path / source, camera_file=file, lens=lens))).camera

    assert open_camera("raw") == DistortedCamera(*astuple(camera), (-0.1, 0.02))
    assert open_camera("rectified") == replace(camera, fx=250, fy=250)
    with pytest.raises(InputError, match=r"ost\.yaml.*--lens raw or --lens rectified"):
        open_camera("auto")


@pytest.mark.parametrize("suffix", [".yml", ".xml", ".json"])
def test_file_written_by_opencv_gives_the_distorted_camera(tmp_path, camera, suffix):
    path = tmp_path / f"calibration{suffix}"
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    storage.write("image_width", 320)
    storage.write("image_height", 240)
    storage.write("camera_matrix", np.array(MATRIX))
    storage.write("distortion_coefficients", np.array([[-0.25], [0.125], [0], [0], [0]]))
    storage.write("image_points", -np.ones((30, 54, 2), np.float32))
    storage.release()
    assert read_camera(path) == DistortedCamera(*astuple(camera), (-0.25, 0.125))


@pytest.mark.parametrize(
    ("values", "model"),
    [
        ({"dist_coeffs": [[-0.2, 0.1, 0, 0, 0]]}, "plumb_bob"),
        ({"distCoeffs": [-0.2, 0.1, 0, 0]}, "plumb_bob"),
        ({"k1": -0.2, "k2": "0.1", "p1": 0}, "plumb_bob"),
        ({"distortion": {"k1": -0.2, "k2": 0.1}}, "plumb_bob"),
        ({"coeffs": [-0.2, 0.1, 0, 0, 0], "model": "distortion.brown_conrady"}, "plumb_bob"),
        ({"D": [-0.2, 0.1, 0, 0], "distortion_model": "fisheye"}, "equidistant"),
    ],
)
@pytest.mark.parametrize("intrinsics", [{}, {"camera_matrix": MATRIX}])
def test_distortion_is_applied_unless_rectified(write_camera, camera, values, model, intrinsics):
    path = write_camera(**values, **intrinsics)
    if intrinsics:
        path.write_text(path.read_text().replace('"fx"', '"unused"'))
    expected = DistortedCamera(*astuple(camera), (-0.2, 0.1), model)
    assert read_camera(path, on_note=pytest.fail) == expected
    assert read_camera(path, "rectified", on_note=pytest.fail) == camera


def test_unknown_distortion_key_is_reported(write_camera):
    notes = []
    read_camera(write_camera(radial_distortion=[0, 0.1], max_distance=5), on_note=notes.append)
    (note,) = notes
    assert "has radial_distortion, which is not read" in note


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({}, None),
        ({"depth_scale": 5000}, 0.0002),
        ({"depthScale": "0.00025"}, 0.00025),
        ({"depth_units": 9.999999747378752e-05}, 0.0001),
        ({"DepthMapFactor": 1000.0}, 0.001),
        ({"depth_unit": "cm"}, 0.01),
        ({"depth_scale": 4000, "depth_unit": "meters"}, 0.00025),
        ({"depth_scale": 1.0}, None),
        ({"depth_scale": None}, None),
    ],
)
def test_depth_scale_is_read_in_either_convention(write_camera, values, expected):
    assert read_depth_scale(write_camera(**values)) == expected


@pytest.mark.parametrize("value", [0, -1000, 0.25, 10, 1e9, float("nan"), True, "feet", [1]])
def test_ambiguous_depth_scale_is_rejected(write_camera, value):
    with pytest.raises(InputError, match=r"mine\.json: depth_scale"):
        read_depth_scale(write_camera(depth_scale=value))


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"cx": 0.5, "cy": 0.5}, "cx=0.5"),
        ({"fy": 4.8}, "fy=4.8"),
        ({"fx": 62.7, "fy": 49.1}, "fx=62.7"),
        ({"k1": 0.1, "k4": 0.1}, "set distortion_model"),
        ({"d": [0.1], "model": "ftheta"}, "ftheta"),
    ],
)
def test_implausible_values_are_named(write_camera, values, cause):
    with pytest.raises(InputError, match=rf"mine\.json.*{cause}"):
        read_camera(write_camera(**values))


def test_region_of_interest_allows_any_principal_point_also_after_resizing(write_camera):
    camera = read_camera(write_camera(cx=0.5, cy=0.5, is_roi=True))
    resized = resize_camera(camera, np.zeros((120, 160)))
    check_intrinsics(resized)
    assert resized.cx == 0


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("260.0", "0", "intrinsics are zero"),
        ("260.0", "3.6", "fx=3.6.*must be in pixels"),
        ("260.0", '"260,0"', "fx must be a number"),
        ("260.0", "260,0", "as JSON"),
        ('"fx"', '"focal"', "no 'fx'"),
        ('"fx"', '"K"', "k or camera_matrix must hold 9 numbers"),
        ("320", "320.5", "width must be an integer"),
        ("320", "NaN", "width must be an integer"),
    ],
)
def test_invalid_camera_is_rejected_with_file_and_cause(tmp_path, camera, old, new, cause):
    path = tmp_path / "mine.json"
    path.write_text(json.dumps(asdict(camera)).replace(old, new))
    with pytest.raises(InputError, match=rf"mine\.json.*{cause}"):
        read_camera(path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        pytest.param(CAMERA_INFO.replace("  frame_id", "\tframe_id"), "line 2.*tab", id="tab"),
        pytest.param("%YAML 2.0\n---\n" + CAMERA_INFO, "version", id="version"),
        pytest.param(FILE_STORAGE.replace("   rows", "\trows"), "line 6: Tabs", id="OpenCV tab"),
        pytest.param(FILE_STORAGE[:-30], "FileStorage", id="truncated"),
        pytest.param(FILE_STORAGE + "a: " + "[" * 100_000, "more than 1000", id="nested"),
        pytest.param(FILE_STORAGE.replace("0., 0., 1.", "7., 0., 1."), "transpose", id="not K"),
    ],
)
def test_invalid_yaml_is_rejected_with_file_and_cause(tmp_path, text, cause):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(InputError, match=rf"a\.yaml.*{cause}"):
        read_camera(tmp_path / "a.yaml")


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(st.floats(200, 900), st.floats(0.9, 1.1), st.floats(-9, 9), st.booleans(), st.booleans())
def test_matrix_order_does_not_matter(tmp_path_factory, fx, ratio, offset, transpose, flatten):
    camera = Camera(320, 240, fx, fx * ratio, 160 + offset, 120 - offset)
    matrix = camera.matrix.T if transpose else camera.matrix
    path = tmp_path_factory.getbasetemp() / "matrix.json"
    path.write_text(f'{{{SIZE}, "K": {(matrix.ravel() if flatten else matrix).tolist()}}}')
    assert read_camera(path) == camera


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(
    st.sampled_from([name for name in FILES if name.endswith(".json")]),
    st.dictionaries(
        st.sampled_from(
            ["width", "fx", "K", "P", "D", "k1", "model", "roi", "binning_x", "depth_scale"]
        ),
        st.recursive(
            st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
            lambda children: (
                st.lists(children) | st.dictionaries(st.sampled_from(["data", "width"]), children)
            ),
            max_leaves=12,
        ),
        max_size=2,
    ),
)
def test_arbitrary_values_give_a_valid_camera_or_input_error(tmp_path_factory, name, changes):
    path = tmp_path_factory.getbasetemp() / "arbitrary.json"
    path.write_text(json.dumps(json.loads(FILES[name]) | changes))
    with suppress(InputError):
        assert np.isfinite(read_camera(path).matrix).all()
        assert 1e-5 <= (read_depth_scale(path) or 0.001) <= 0.01

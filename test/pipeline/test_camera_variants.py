"""One scene through the real networks, as different cameras would deliver it."""

from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from humannet_ros import Camera, Config, Pipeline
from humannet_ros.geometry.distortion import DistortedCamera
from humannet_ros.geometry.skeleton import BONES, JOINTS
from humannet_ros.messages.camera_info import decode_camera_info, encode_camera_info
from humannet_ros.messages.encodings import decode_depth, encode_depth
from humannet_ros.pipeline.devices import load_check_frame

DEPTH, CAMERA = load_check_frame()


@pytest.fixture(scope="module")
def pipeline():
    return Pipeline(Config(device="cpu", mode="depth"))


@pytest.fixture(scope="module")
def best(pipeline):
    return pipeline.process(DEPTH, CAMERA)[0]


def find_nearest(people, joints):
    """Return the person nearest to (15, 3) joints, and their mean distance."""
    distances = [np.linalg.norm(person.joints - joints, axis=1).mean() for person in people]
    return people[np.argmin(distances)], min(distances)


def resample_scene(camera, coefficients=None):
    """Resample the scene into another camera at the same pose."""
    pixels = np.mgrid[: camera.width, : camera.height].T.reshape(-1, 1, 2).astype(np.float32)
    matrix, scene = (encode_camera_info(each)["k"].reshape(3, 3) for each in (camera, CAMERA))
    sources = cv2.undistortPoints(pixels, matrix, coefficients, P=scene)
    return cv2.remap(DEPTH, sources.reshape(camera.height, -1, 2), None, cv2.INTER_NEAREST)


@pytest.mark.parametrize("encoding", ["16UC1", "mono16", "32FC1"])
def test_boxes_agree_within_a_centimeter_in_every_encoding(pipeline, best, encoding):
    depth = DEPTH
    if encoding == "32FC1":
        invalid = np.random.default_rng(0).choice([np.nan, np.inf, -np.inf], DEPTH.shape)
        depth = np.where(DEPTH > 0, DEPTH / 1000, invalid)
    image = SimpleNamespace(**encode_depth(depth) | {"encoding": encoding})
    person, _ = find_nearest(pipeline.process(decode_depth(image), CAMERA), best.joints)
    np.testing.assert_allclose(person.box.corners, best.box.corners, atol=0.01)


@pytest.mark.parametrize("size", [(320, 240), (480, 360), (640, 576), (848, 480), (1280, 720)])
def test_the_result_is_the_same_at_any_resolution(pipeline, best, size):
    width, height = size
    focal = CAMERA.fx * min(width / CAMERA.width, height / CAMERA.height)
    camera = Camera(width, height, focal, focal, (width - 1) / 2, (height - 1) / 2)
    assert find_nearest(pipeline.process(resample_scene(camera), camera), best.joints)[1] < 0.06


def test_the_result_is_the_same_with_binning_and_a_region(pipeline, best):
    roi = SimpleNamespace(x_offset=24, y_offset=8, width=600, height=464)
    info = SimpleNamespace(**encode_camera_info(CAMERA), binning_x=2, binning_y=2, roi=roi)
    people = pipeline.process(DEPTH[8:472:2, 24:624:2], decode_camera_info(info))
    assert find_nearest(people, best.joints)[1] < 0.06


def test_distortion_is_undone_and_pixels_stay_in_the_raw_image(pipeline, best):
    coefficients = np.array([-0.3, 0.08, 0.0, 0.0, 0.0])
    camera = DistortedCamera(640, 480, 525, 525, 319.5, 239.5, tuple(coefficients))
    person, distance = find_nearest(
        pipeline.process(resample_scene(camera, coefficients), camera), best.joints
    )
    assert distance < 0.06
    matrix, zero = encode_camera_info(camera)["k"].reshape(3, 3), np.zeros(3)
    pixels, _ = cv2.projectPoints(person.joints.astype(float), zero, zero, matrix, coefficients)
    np.testing.assert_allclose(person.pixels, pixels[:, 0], atol=0.01)


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
@pytest.mark.parametrize("given", ["up", "fixed_from_camera", None])
def test_portrait_and_upside_down_mounts_give_the_same_person(pipeline, quarter_turns, given):
    upright = pipeline.perceive(DEPTH, CAMERA)
    expected = upright.people[0]
    rotation = np.linalg.matrix_power([[0, 1, 0], [-1, 0, 0], [0, 0, 1]], quarter_turns)
    depth, up = np.rot90(DEPTH, quarter_turns), rotation @ upright.up
    height, width = depth.shape
    camera = replace(CAMERA, width=width, height=height, cx=(width - 1) / 2, cy=(height - 1) / 2)
    pose, forward = np.eye(4), np.cross(up, (0, 0, 1)) / np.hypot(*up[:2])
    pose[:3, :3] = forward, np.cross(up, forward), up
    arguments = {"up": up, "fixed_from_camera": pose}
    frame = pipeline.perceive(depth, camera, **({given: arguments[given]} if given else {}))
    person, distance = find_nearest(frame.people, expected.joints @ rotation.T)
    assert distance < 0.03
    assert not frame.up_disputed
    assert person.box.axes[:, 2] @ up > 0.99


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_person_on_the_border_is_placed_correctly(pipeline, best, side):
    column = round(best.pixels[0, 0])
    start, stop = (column - 12, CAMERA.width) if side == "left" else (0, column + 12)
    camera = replace(CAMERA, width=stop - start, cx=CAMERA.cx - start)
    person, _ = find_nearest(pipeline.process(DEPTH[:, start:stop], camera), best.joints)
    assert np.linalg.norm(person.joints[0] - best.joints[0]) < 0.2


@pytest.mark.parametrize("millimeters", [0, 6000])
def test_a_hole_or_the_background_under_a_wrist_keeps_a_track_s_bones(pipeline, best, millimeters):
    pipeline.reset()
    for index in range(10):
        pipeline.process(DEPTH, CAMERA, stamp=index / 10)
    depth = DEPTH.copy()
    for wrist in ("left_wrist", "right_wrist"):
        x, y = np.rint(best.pixels[JOINTS.index(wrist)]).astype(int)
        depth[y - 8 : y + 9, x - 8 : x + 9] = millimeters
    person, _ = find_nearest(pipeline.process(depth, CAMERA, stamp=1.0), best.joints)
    lengths = [
        [np.linalg.norm(p.joints[a] - p.joints[b]) for a, b in BONES] for p in (person, best)
    ]
    np.testing.assert_allclose(*lengths, rtol=0.15)
    assert np.linalg.norm(person.joints, axis=1).min() > 1

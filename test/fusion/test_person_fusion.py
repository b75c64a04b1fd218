"""Fusion of constructed depth people and color detections, without networks or real data."""

from dataclasses import replace

import numpy as np
import pytest

from humannet_ros.color.estimator import ColorDetection
from humannet_ros.color.keypoints.keypoints_2d import Keypoints2D
from humannet_ros.color.scale_estimate import ScaleEstimate
from humannet_ros.color.view import ColorView
from humannet_ros.fusion.person_fusion import fuse_people
from humannet_ros.geometry.skeleton import JOINTS, MIRRORED, POINT_PARTS, TORSO
from humannet_ros.geometry.transforms import transform_points
from humannet_ros.structures.perception import Perception

STATURE = 1.7
PRIOR = ScaleEstimate(stature=1.5, source="height", range_stddev=0.1, near_scale=0.6)
WRIST = JOINTS.index("left_wrist")


class JointSkinner:
    """Puts each part's points at its joint."""

    def skin_skeletons(self, joints):
        bodies = joints[:, POINT_PARTS % len(JOINTS)].swapaxes(1, 2)
        rotations = np.tile(np.eye(3), (*joints.shape[:2], 1, 1))
        return rotations, np.ascontiguousarray(bodies, np.float32)


@pytest.fixture(params=[0.0, 0.3], ids=["aligned", "offset color camera"])
def view(camera, request):
    color_from_camera = np.eye(4)
    color_from_camera[0, 3] = request.param
    image = np.zeros((camera.height, camera.width, 3), np.uint8)
    return ColorView(image, camera, color_from_camera, True)


@pytest.fixture
def detect_in_color(view):
    """Return the exact color detection of a person, with `stddev` pixels of stated error."""

    def detect(person, *, score=0.8, stddev=1.0):
        pixels, ones = view.project_points(person.joints), np.ones(len(JOINTS))
        unit_joints = transform_points(view.from_camera, person.joints) / STATURE
        return ColorDetection(Keypoints2D(pixels, stddev * ones, ones, score), unit_joints, PRIOR)

    return detect


@pytest.fixture
def fuse(camera, view):
    """Fuse people and detections. `depth` is an image, or the meters to a frontal plane."""

    def call(people, detections, depth=None):
        if depth is not None:
            depth = np.full((camera.height, camera.width), depth, np.float32)
        frame = Perception(people=people, depth=depth, camera=camera, up=np.array([0.0, -1, 0]))
        return fuse_people(frame, detections, view, JointSkinner())

    return call


def render_depth(camera, person, background):
    """Return the depth image of `person.body` in front of `background`, in meters."""
    depth = np.full((camera.height, camera.width), background, np.float32)
    points = person.body[np.argsort(-person.body[:, 2])]
    for (column, row), z in zip(camera.project(points).astype(int), points[:, 2], strict=True):
        depth[row - 1 : row + 2, column - 1 : column + 2] = z
    return depth


def lean_backward(person):
    """Give a stick figure the relief of a real body, whose joints do not lie in one plane."""
    joints, body = person.joints.copy(), person.body.copy()
    for points in (joints, body):
        points[:, 2] += 0.3 * np.abs(points[:, 1])
    return replace(person, joints=joints, body=body)


def test_agreeing_detections_merge_without_moving_the_person(fuse, detect_in_color, make_person):
    left, right = make_person((-0.8, 0, 3)), make_person((0.8, 0, 3))
    merged, depth_only = fuse([left, right], [detect_in_color(left)])
    assert (merged.seen_by, merged.range_from, depth_only) == ("both", "depth", right)
    assert merged.score == pytest.approx(36 / 37)  # odds of 9 and 4
    assert merged.joints == pytest.approx(left.joints, abs=1e-6)
    assert merged.body == pytest.approx(left.body, abs=1e-5)


def test_low_color_score_does_not_reduce_the_depth_score(fuse, detect_in_color, make_person):
    person = make_person()
    assert fuse([person], [detect_in_color(person, score=0.2)])[0].score == person.score


@pytest.mark.parametrize(("stddev", "is_corrected"), [(1.0, True), (60.0, False)])
def test_only_a_precise_keypoint_corrects_a_wrist(
    fuse, detect_in_color, make_person, stddev, is_corrected
):
    expected = make_person()
    joints = expected.joints.copy()
    joints[WRIST, 1] -= 0.4
    (merged,) = fuse([replace(expected, joints=joints)], [detect_in_color(expected, stddev=stddev)])
    error = np.linalg.norm(merged.joints[WRIST] - expected.joints[WRIST])
    assert error < 0.05 if is_corrected else error > 0.35
    assert merged.joints[TORSO] == pytest.approx(expected.joints[TORSO])


def test_offset_between_the_images_does_not_move_the_limbs(fuse, detect_in_color, make_person):
    person = make_person()
    (merged,) = fuse([person], [detect_in_color(make_person((0.08, 0, 3)))])
    assert merged.joints == pytest.approx(person.joints, abs=1e-6)


@pytest.mark.parametrize(("stddev", "is_swapped"), [(1.0, True), (10.0, False)])
def test_only_precise_keypoints_swap_left_and_right(
    fuse, detect_in_color, make_person, stddev, is_swapped
):
    expected = make_person()
    mirrored = replace(expected, joints=expected.joints[list(MIRRORED)])
    (merged,) = fuse([mirrored], [detect_in_color(expected, stddev=stddev)])
    assert merged.joints == pytest.approx((expected if is_swapped else mirrored).joints, abs=1e-6)


@pytest.mark.parametrize("background", [0.0, 3.3, 6.0], ids=["invalid", "close wall", "far wall"])
def test_color_only_person_takes_the_range_from_depth(
    camera, fuse, detect_in_color, make_person, background
):
    expected = lean_backward(make_person())
    (person,) = fuse([], [detect_in_color(expected)], render_depth(camera, expected, background))
    assert (person.seen_by, person.range_from, person.range_deviation) == ("color", "depth", 0)
    assert person.joints == pytest.approx(expected.joints, abs=0.04)
    assert person.score > 0.8


@pytest.mark.parametrize("plane_depth", [None, 0.0], ids=["no image", "invalid"])
def test_color_only_person_without_depth_on_the_body_keeps_the_prior(
    fuse, detect_in_color, make_person, plane_depth
):
    (person,) = fuse([], [detect_in_color(make_person())], plane_depth)
    assert (person.range_from, person.range_deviation, person.near_scale) == ("height", 0.1, 0.6)
    assert (person.joints[0, 2], person.score) == pytest.approx((3 * PRIOR.stature / STATURE, 0.8))


def test_body_that_depth_sees_through_is_dropped(camera, fuse, detect_in_color, make_person):
    clutter = np.random.default_rng(0).uniform(4.5, 9, (camera.height // 16, camera.width // 16))
    assert fuse([], [detect_in_color(make_person())], np.kron(clutter, np.ones((16, 16)))) == []


def test_person_without_valid_depth_before_a_wall_is_kept(
    camera, fuse, detect_in_color, make_person
):
    expected = make_person()
    is_body = render_depth(camera, expected, 0.0) > 0
    (person,) = fuse([], [detect_in_color(expected)], np.where(is_body, 0, 5.0))
    assert (person.range_from, person.score) == ("height", 0.8)


def test_distant_person_whom_depth_merges_with_the_background_is_kept(
    fuse, detect_in_color, make_person
):
    assert fuse([], [detect_in_color(make_person((0, 0, 9)))], 15.0)[0].score == 0.8


@pytest.mark.parametrize("surface", ["wall", "screen", "board", "cutout"])
def test_picture_of_a_person_is_dropped(camera, fuse, detect_in_color, make_person, surface):
    person = make_person()
    plane = np.tile(1 / np.linspace(0.28, 0.39, camera.width), (camera.height, 1))
    plane += np.random.default_rng(0).normal(0, 0.005, plane.shape)
    depth = {
        "wall": plane,
        "screen": plane / 2,
        "board": np.where(np.abs(np.arange(camera.width) - camera.cx) < 45, plane, 6.0),
        "cutout": np.where(render_depth(camera, person, 0.0) > 0, plane, 6.0),
    }[surface]
    assert fuse([], [detect_in_color(person)], depth) == []


def test_too_small_body_gets_a_low_score(camera, fuse, detect_in_color, make_person):
    ridges = np.tile([0.55, 0.71], camera.width // 16).repeat(8)  # not flat, so not a picture
    (person,) = fuse([], [detect_in_color(make_person((0.3, 0, 3)))], ridges)
    assert person.score == pytest.approx(0.4, abs=0.05)  # a stature of 0.4 m halves the score


def test_unmatched_skeletons_on_one_body_are_one_person(camera, fuse, detect_in_color, make_person):
    expected = lean_backward(make_person())
    depth = render_depth(camera, expected, 6.0)
    wrong_skeleton = replace(expected, joints=make_person((1.5, 0, 3)).joints)
    (person,) = fuse([wrong_skeleton], [detect_in_color(expected)], depth)
    assert (person.seen_by, person.score) == ("both", pytest.approx(0.983, abs=0.001))
    assert len(fuse([make_person((1.5, 0, 3))], [detect_in_color(expected)], depth)) == 2

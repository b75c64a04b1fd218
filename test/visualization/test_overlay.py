"""Drawing people on an image."""

from dataclasses import replace

import numpy as np
import pytest

from humannet_ros.geometry.skeleton import JOINTS
from humannet_ros.structures.person import Motion
from humannet_ros.visualization.overlay import LEFT_COLOR, RIGHT_COLOR, draw_people

WALL = np.full((240, 320), 4000, np.uint16)


@pytest.mark.parametrize("facing_away", [False, True])
def test_limb_color_follows_the_persons_own_side(camera, make_person, facing_away):
    person = make_person(facing_away=facing_away)
    picture = draw_people(WALL, camera, [person])
    assert (picture.shape, picture.dtype) == ((240, 320, 3), np.uint8)
    for joint, color in (("left_wrist", LEFT_COLOR), ("right_wrist", RIGHT_COLOR)):
        x, y = np.rint(person.pixels[JOINTS.index(joint)]).astype(int)
        np.testing.assert_allclose(picture[y, x], color, atol=20)


@pytest.mark.parametrize("valid", [False, True])
def test_only_a_valid_velocity_is_drawn_as_an_arrow(camera, make_person, valid):
    person, velocity = make_person(), np.array([1.0, 0, 0])
    motion = Motion(
        position=person.box.center,
        velocity=velocity,
        covariance=np.eye(6),
        velocity_valid=valid,
        path=np.zeros((6, 3)),
        confirmed=True,
        seen=True,
    )
    x, y = np.rint(camera.project(np.array([0.8, 0.925, 3]))).astype(int)
    moving, still = (
        draw_people(WALL, camera, [p]) for p in (replace(person, motion=motion), person)
    )
    assert (moving[y, x] != still[y, x]).any() == valid


def test_invalid_depth_is_dark_in_either_unit(camera):
    millimeters, meters = WALL.copy(), WALL * np.float32(0.001)
    millimeters[:50], meters[:25], meters[25:50] = 0, np.nan, np.inf
    picture = draw_people(millimeters, camera, [])
    np.testing.assert_array_equal(picture, draw_people(meters, camera, []))
    assert picture[:50].max() < 40 < picture[50:].min()


@pytest.mark.parametrize("pelvis", [(1.8, 0, 3), (9, 0, 2), (0, 0, 0.12), (0, 0, -1)])
def test_person_outside_the_image_still_has_a_label(camera, make_person, pelvis):
    assert (draw_people(WALL, camera, [make_person(pelvis)]) != draw_people(WALL, camera, [])).any()

"""Selection of the person to follow."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from humannet_ros.errors import InputError
from humannet_ros.geometry.skeleton import JOINTS
from humannet_ros.navigation.following import TargetSelector
from humannet_ros.structures.event import Event, IdChange
from humannet_ros.structures.perception import Perception
from humannet_ros.structures.person import Motion

ODOM_FROM_CAMERA = np.array([[0.0, 0, 1, 10], [-1, 0, 0, 0], [0, -1, 0, 0.925], [0, 0, 0, 1]])


@pytest.fixture
def selector():
    return TargetSelector()


@pytest.fixture
def make_track(make_person):
    def make(person_id, x=0.0, z=3.0, *, confirmed=True, seen=True, raised=False):
        person = make_person((x, 0, z), id=person_id)
        if raised:
            person.joints[JOINTS.index("left_wrist"), 1] = -1.0
        motion = Motion(
            position=np.array([x, -0.25, z]),
            velocity=np.zeros(3),
            covariance=np.eye(6),
            velocity_valid=True,
            path=np.zeros((6, 3)),
            confirmed=confirmed,
            seen=seen,
        )
        return replace(person, motion=motion)

    return make


@pytest.fixture
def update(selector, camera):
    """Give the selector `frame_count` equal frames at 10 Hz, and return the last target."""
    stamps = iter(np.arange(0, 100, 0.1))

    def call(*people, frame_count=1, robot_position=None, **fields):
        perception = Perception(
            people=list(people),
            depth=None,
            camera=camera,
            up=np.array([0.0, -1, 0]),
            fixed_from_camera=ODOM_FROM_CAMERA,
            **fields,
        )
        for _ in range(frame_count):
            target = selector.update(perception, next(stamps), robot_position)
        return target

    return call


def test_target_is_on_the_floor_and_faces_away_from_the_robot(selector, update, make_track):
    person = make_track(4, x=-2, z=1)
    assert update(person) is None
    selector.follow_id(4)
    target = update(person, robot_position=np.array([0, 0.9, -1]))
    assert (target.person_id, selector.state) == (4, "following")
    assert target.position == pytest.approx((11, 2, 0))
    angles = Rotation.from_quat(target.orientation).as_euler("xyz", degrees=True)
    assert angles == pytest.approx((0, 0, 45), abs=1e-4)
    selector.stop_following()
    assert (update(person), selector.state) == (None, "idle")


def test_nearest_is_chosen_once_among_the_confirmed_of_all_cameras(selector, update, make_track):
    behind = make_track(2, z=-2)
    update(make_track(1), make_track(3, z=1, confirmed=False), other_people=[behind])
    assert selector.follow_nearest() == 2
    assert update(make_track(1, z=0.5), other_people=[behind]).person_id == 2


def test_rejected_request_keeps_the_selection(selector, update, make_track):
    with pytest.raises(InputError, match="no confirmed person is in view"):
        selector.follow_nearest()
    update(make_track(1), make_track(2))
    selector.follow_id(1)
    with pytest.raises(InputError, match="has id 7; the current ids are: 1, 2"):
        selector.follow_id(7)
    assert update(make_track(1)).person_id == 1


def test_lost_target_returns_only_after_verification(selector, update, make_track):
    update(make_track(1))
    selector.follow_nearest()
    assert update(make_track(1, seen=False)).person_id == 1
    assert (update(make_track(2), frame_count=200), selector.state) == (None, "lost")
    assert update(make_track(1, confirmed=False), frame_count=20) is None
    assert update(make_track(1), frame_count=3) is None
    assert update(make_track(1), frame_count=4).person_id == 1


def test_reallocated_id_is_not_followed(selector, update, make_track):
    update(make_track(1))
    selector.follow_id(1)
    update(make_track(1), id_changes=(IdChange(0, 1),))
    assert update(make_track(1), frame_count=20) is None
    assert (selector.state, selector.person_id) == ("lost", 0)


def test_target_keeps_through_a_restored_id(selector, update, make_track):
    update(make_track(9))
    selector.follow_id(9)
    assert update(make_track(2), id_changes=(IdChange(9, 2),)).person_id == 2


@pytest.mark.parametrize("is_raised_first", [False, True])
def test_raised_hand_selects_once(selector, update, make_track, is_raised_first):
    def raise_hand(person_id):
        people = [make_track(i, z=i, raised=i == person_id) for i in (1, 2, 3)]
        return update(*people, events=(Event("hand_raised", person_id, 0.0, np.zeros(3)),))

    raise_hand(1)
    update(make_track(1))  # lowered again
    if is_raised_first:
        raise_hand(3)
        assert selector.follow_raised_hand() == 3
    else:
        assert (selector.follow_raised_hand(), selector.state) == (0, "waiting")
        assert raise_hand(3).person_id == 3
    assert raise_hand(2).person_id == 3

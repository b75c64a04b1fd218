"""One tracker for several cameras: shared ids, fusion, triangulation, and one camera's faults."""

import numpy as np
import pytest

from humannet_ros import Config
from humannet_ros.errors import SetupError
from humannet_ros.geometry.skeleton import JOINTS, MIRRORED
from humannet_ros.geometry.transforms import invert_transform
from humannet_ros.structures.perception import Perception
from humannet_ros.synthetic.bodies.rig import make_rotation
from humannet_ros.tracking.range_scale import scale_person
from humannet_ros.tracking.sensor_state import SensorState
from humannet_ros.tracking.tracker import Tracker

WRIST = JOINTS.index("left_wrist")
ODOM_FROM_FRONT = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0.9], [0, 0, 0, 1]])


def make_transform(x, z, yaw=0.0):
    transform = np.eye(4)
    transform[:3, :3], transform[:3, 3] = make_rotation(y=yaw), (x, 0, z)
    return transform


FRONT_FROM_CAMERA = {
    "front": np.eye(4),
    "opposite": make_transform(0, 6, np.pi),
    "side": make_transform(3, 3, -np.pi / 2),
    "rear": make_transform(0, -0.2, np.pi),
}


class SimulatedRig:
    """Cameras that share a tracker. People go in and out in the front camera's optical frame."""

    def __init__(self, camera, template):
        self.camera, self._template = camera, template
        self._tracker, self._sensors = Tracker(), {}

    def make_detection(self, x, z, *, yaw=0.0, score=0.99, **fields):
        return self._template.transformed(make_transform(x, z, yaw)).updated(score=score, **fields)

    def track_frame(self, name, stamp, *people, range_factor=None, has_pose=True):
        """Return `all_people`. With `range_factor`, ranges are estimates that are wrong by it."""
        front_from_camera = FRONT_FROM_CAMERA[name]
        people = [person.transformed(invert_transform(front_from_camera)) for person in people]
        if range_factor:
            fields = {"range_from": "height", "range_deviation": 0.08, "near_scale": 0.5}
            people = [
                scale_person(person, range_factor).updated(seen_by="color", **fields)
                for person in people
            ]
        frame = Perception(people=people, depth=None, camera=self.camera, up=ODOM_FROM_FRONT[2, :3])
        sensor = self._sensors.setdefault(name, SensorState(self._tracker, name))
        pose = ODOM_FROM_FRONT @ front_from_camera if has_pose else None
        self.frame = sensor.track_frame(frame, stamp, pose, Config(), f"{name}_optical")
        return [person.transformed(front_from_camera) for person in self.frame.all_people]


@pytest.fixture
def rig(camera, make_person):
    return SimulatedRig(camera, make_person((0, 0, 0)))


@pytest.mark.parametrize("delay", [0.0, -0.013, 0.15], ids=["synchronous", "later", "delayed"])
@pytest.mark.parametrize("extrinsic_error", [0.0, 0.2])
def test_overlapping_cameras_report_a_walker_once(rig, delay, extrinsic_error):
    for time in np.arange(45) / 30:
        rig.track_frame("front", 100 + time, rig.make_detection(time - 1, 3))
        x = time - delay - 1
        detection = rig.make_detection(x, 3 + extrinsic_error)
        (person,) = rig.track_frame("side", 100 + time - delay, detection)
        assert person.id == 1
    assert person.motion.velocity == pytest.approx((1, 0, 0), abs=0.05)
    assert person.motion.position[::2] == pytest.approx((x, 3 + extrinsic_error / 2), abs=0.03)
    assert person.joints[0, ::2] == pytest.approx((x, 3 + extrinsic_error / 2), abs=0.04)


def test_camera_that_cannot_see_a_track_counts_no_miss(rig):
    confirmed = []
    for time in np.arange(30) / 30:
        rig.track_frame("front", time, rig.make_detection(0, 3, score=0.89))
        _, other = rig.track_frame("rear", time + 0.01, rig.make_detection(0, -3))
        assert (other.id, other.motion.seen, other.visibility.min()) == (1, True, 0.9)
        confirmed.append(other.motion.confirmed)
    assert confirmed.index(True) == 2
    assert [person.id for person in rig.frame.people] == [2]
    assert other.joints[0] == pytest.approx((0, 0, 3), abs=1e-3)


def test_walker_keeps_their_id_from_one_camera_to_the_next(rig):
    for time in np.arange(90) / 30:
        detection = rig.make_detection(2, 1.5 - time)
        rig.track_frame("front", time, *[detection] * bool(time < 1.2))
        people = rig.track_frame("rear", time + 0.01, *[detection] * bool(time > 1.6))
        assert [person.id for person in people] == [1]


def test_duplicate_tracks_merge_into_the_older_id(rig):
    for time, error in zip(np.arange(40) / 30, np.linspace(1.3, 0, 40), strict=True):
        rig.track_frame("front", time, rig.make_detection(0, 3))
        people = rig.track_frame("side", time + 0.01, rig.make_detection(0, 3 + error))
        assert len(people) == 2 or error < 0.6
    assert [person.id for person in people] == [1]


def test_neighbors_whom_one_camera_sees_together_do_not_merge(rig):
    first, second = rig.make_detection(0, 3), rig.make_detection(0.4, 3)
    for time in np.arange(30) / 30:
        rig.track_frame("front", time, first, second)
        assert len(rig.track_frame("side", time + 0.01, second)) == 2


def test_joint_comes_from_the_camera_that_sees_it(rig):
    expected = rig.make_detection(0, 3)
    joints, visibility = expected.joints.copy(), expected.visibility.copy()
    joints[WRIST, 2], visibility[WRIST] = 3.2, 0.0
    for time in np.arange(20) / 30:
        rig.track_frame("opposite", time, expected)
        occluded = expected.updated(joints=joints, visibility=visibility)
        (person,) = rig.track_frame("front", time + 0.01, occluded)
    assert person.joints[WRIST] == pytest.approx(expected.joints[WRIST], abs=0.075)
    assert person.visibility[WRIST] == 0.9


def test_view_with_left_and_right_exchanged_is_mirrored(rig):
    expected, flipped = rig.make_detection(0, 3), rig.make_detection(0, 3, yaw=np.pi, score=0.98)
    assert flipped.joints[list(MIRRORED)] == pytest.approx(expected.joints, abs=1e-6)
    for time in np.arange(10) / 30:
        rig.track_frame("front", time, expected)
        (person,) = rig.track_frame("opposite", time + 0.01, flipped)
        assert person.joints == pytest.approx(expected.joints, abs=0.01)
        assert abs(person.orientations[0] @ expected.orientations[0]) == pytest.approx(1)


@pytest.mark.parametrize(("front_factor", "side_factor"), [(1.15, 0.9), (1.5, 1.5), (1.2, None)])
def test_color_range_is_triangulated_with_another_camera(rig, front_factor, side_factor):
    detections = rig.make_detection(0, 3), rig.make_detection(-1.5, 4.5)
    for time in np.arange(20) / 30:
        rig.track_frame("front", time, *detections, range_factor=front_factor)
        people = rig.track_frame("side", time + 0.01, *detections, range_factor=side_factor)
        assert [person.id for person in people] == [1, 2]
    for person, expected in zip(people, detections, strict=True):
        assert (person.range_from, person.range_deviation) == ("depth", 0)
        assert person.joints == pytest.approx(expected.joints, abs=0.05)
        assert np.linalg.norm(person.motion.velocity) < 0.1


def test_parallel_rays_leave_the_range_estimated_and_steady(rig):
    for time in np.arange(30) / 30:
        rig.track_frame("front", time, rig.make_detection(0, 3), range_factor=1.1)
        detection = rig.make_detection(0, 3)
        (person,) = rig.track_frame("opposite", time + 0.01, detection, range_factor=1.1)
    assert person.range_from == "height"
    assert np.linalg.norm(person.motion.velocity) < 0.05


def test_people_of_a_dead_camera_expire_and_the_others_stay(rig):
    for time in np.arange(160) / 10:
        if time < 1:
            rig.track_frame("rear", time, rig.make_detection(0, -3), rig.make_detection(0, -0.9))
        people = rig.track_frame("front", time + 0.01, rig.make_detection(0, 3))
        if 2 < time < 12:
            assert [(p.id, p.motion.seen) for p in people] == [(3, True), (2, False)]
    assert [person.id for person in people] == [3]


@pytest.mark.parametrize("jump", [-50.0, -0.3, 1000.0, None], ids=str)
def test_time_jump_or_stuck_stamp_of_one_camera_harms_no_track(rig, jump):
    for time in np.arange(120) / 30:
        stamp = min(time, 1) if jump is None else time + jump * (time > 1)
        rig.track_frame("rear", 100 + stamp, rig.make_detection(0, -3))
        walker, other = rig.track_frame("front", 100.01 + time, rig.make_detection(time - 2, 3))
        assert (walker.id, other.id) == (2, 1)
        if time > 0.9:
            assert walker.motion.velocity == pytest.approx((1, 0, 0), abs=0.1)


@pytest.mark.parametrize("jump", [-50.0, 1000.0])
def test_time_jump_of_all_cameras_ends_the_tracks(rig, jump):
    for time in np.arange(60) / 30:
        stamp = 100 + time + jump * (time > 1)
        rig.track_frame("rear", stamp, *[rig.make_detection(0, -3)] * bool(time <= 1))
        people = rig.track_frame("front", stamp + 0.01, rig.make_detection(time, 3))
        assert len(people) == (2 if time <= 1 else 1)
    assert people[0].id > 2
    assert people[0].motion.velocity == pytest.approx((1, 0, 0), abs=0.1)


@pytest.mark.parametrize("has_front_pose", [True, False])
def test_camera_without_a_pose_is_rejected_with_both_frames(rig, has_front_pose):
    rig.track_frame("front", 0.0, rig.make_detection(0, 3), has_pose=has_front_pose)
    with pytest.raises(SetupError, match=r"'rear_optical'.*'front_optical'"):
        rig.track_frame("rear", 0.01, has_pose=False)
    (person,) = rig.track_frame("front", 0.03, rig.make_detection(0, 3), has_pose=has_front_pose)
    assert person.id == 1


def test_camera_with_a_pose_displaces_an_earlier_one_without(rig):
    rig.track_frame("front", 0.0, rig.make_detection(0, 3), has_pose=False)
    assert rig.track_frame("rear", 0.01) == []
    with pytest.raises(SetupError, match=r"'front_optical'.*'rear_optical'"):
        rig.track_frame("front", 0.03, has_pose=False)


def test_camera_that_loses_its_pose_moves_with_the_others(rig, monkeypatch):
    for step in range(30):
        if step > 5:  # the robot drives forward
            for name in ("front", "side"):
                moved = make_transform(0, 0.06) @ FRONT_FROM_CAMERA[name]
                monkeypatch.setitem(FRONT_FROM_CAMERA, name, moved)
        rig.track_frame("front", step / 30, rig.make_detection(0, 4))
        (person,) = rig.track_frame("side", step / 30, rig.make_detection(0, 4), has_pose=step < 5)
    assert person.joints[0] == pytest.approx((0, 0, 4), abs=0.01)


def test_person_who_has_left_a_dead_camera_is_not_held(rig):
    rig.track_frame("rear", 0.0, rig.make_detection(0, -0.6))
    for time in np.arange(1, 40) / 10:
        people = rig.track_frame(
            "side", time, *[rig.make_detection(0, time - 0.6)] * bool(time < 3)
        )
        assert len(people) == 1 or time > 3.3
    assert people == []

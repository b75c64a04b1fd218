"""Events from constructed detections, through the tracker."""

from dataclasses import replace

import numpy as np
import pytest

from humannet_ros.geometry.posture import classify_posture
from humannet_ros.geometry.skeleton import JOINTS
from humannet_ros.structures.person import MAX_ID
from humannet_ros.synthetic.bodies.rig import make_rotation

UP = np.array([0.0, -1, 0])
WRIST = JOINTS.index("left_wrist")


class EventRecorder:
    """Tracks frames at 15 Hz, and collects their events."""

    def __init__(self, robot):
        self.robot, self.events = robot, []

    def make_pose(self, pelvis_height=0.9, tilt=0.0, x=0.0):
        """Return a straight body, rotated sideways about the pelvis by `tilt` degrees."""
        transform = np.eye(4)
        transform[:3, :3] = make_rotation(z=np.radians(tilt))
        transform[:3, 3] = (x, 0.9 - pelvis_height, 3)
        person = self.robot.make_detection(0, 0, score=0.99).transformed(transform)
        return replace(person, posture=classify_posture(person.joints, UP))

    def hold(self, duration, *people):
        for _ in range(round(15 * duration)):
            self.robot.track_frame(*people, step=1 / 15)
            self.events += self.robot.frame.events

    def move(self, duration, start, end):
        for arguments in np.linspace(start, end, round(15 * duration)):
            self.hold(1 / 15, self.make_pose(*arguments))

    def pop_events(self):
        events, self.events = self.events, []
        return [(event.type, event.person_id) for event in events]


@pytest.fixture(params=[0.9, 0.0], ids=["known floor", "unknown floor"])
def recorder(robot, request):
    """A recorder in which person 1 has entered, and stands."""
    robot.config = replace(robot.config, camera_height=request.param)
    recorder = EventRecorder(robot)
    recorder.hold(1, recorder.make_pose())
    assert recorder.pop_events() == [("entered", 1)]
    return recorder


def move_wrist(person, offset_from_head):
    joints = person.joints.copy()
    joints[WRIST] = joints[JOINTS.index("head")] + offset_from_head
    return replace(person, joints=joints)


def test_short_occlusion_is_no_exit(recorder):
    recorder.hold(1.5)
    recorder.hold(1, recorder.make_pose())
    assert recorder.pop_events() == []


def test_exit_has_the_last_position_in_the_current_frame(recorder):
    recorder.robot.yaw = np.pi / 2
    recorder.hold(4)
    (event,) = recorder.events
    assert (event.type, event.person_id) == ("left", 1)
    assert event.position == pytest.approx((3, -0.25, 0), abs=0.1)
    assert event.stamp == pytest.approx(103.5, abs=0.15)


def test_brief_or_unconfirmed_detection_has_no_events(robot):
    recorder = EventRecorder(robot)
    recorder.hold(0.15, recorder.make_pose())
    recorder.hold(4, replace(recorder.make_pose(x=2), score=0.6))
    recorder.hold(4)
    assert recorder.pop_events() == []


def test_faulty_camera_reports_no_exit(recorder, monkeypatch):
    sensor = recorder.robot.sensor
    track_frame = sensor.track_frame
    with monkeypatch.context() as patch:
        patch.setattr(
            sensor,
            "track_frame",
            lambda frame, *arguments: track_frame(replace(frame, fault="blind"), *arguments),
        )
        recorder.hold(5)
    assert recorder.pop_events() == []
    recorder.hold(3)
    assert recorder.pop_events() == [("left", 1)]


def test_fall_and_recovery_are_reported_once(recorder):
    recorder.move(0.7, (0.9, 0), (0.12, 90))
    recorder.hold(0.6, recorder.make_pose(0.12, 90))
    assert recorder.pop_events() == [("fell", 1)]
    recorder.hold(3, recorder.make_pose(0.12, 90))
    recorder.move(1, (0.12, 90), (0.9, 0))
    recorder.hold(2, recorder.make_pose())
    assert recorder.pop_events() == [("got_up", 1)]


@pytest.mark.parametrize(
    "pose", [(0.55, 90), (0.5, 0), (0.15, 10), (0.85, 100)], ids=["bed", "chair", "floor", "bent"]
)
def test_other_descents_are_not_falls(recorder, pose):
    recorder.move(1.2, (0.9, 0), pose)
    recorder.hold(2, recorder.make_pose(*pose))
    recorder.hold(3)
    assert recorder.pop_events() == [("left", 1)]


def test_person_who_is_found_lying_has_not_fallen(robot):
    robot.config = replace(robot.config, camera_height=0.9)
    recorder = EventRecorder(robot)
    recorder.hold(3, recorder.make_pose(0.12, 90))
    assert recorder.pop_events() == [("entered", 1)]


def test_fall_that_ends_in_a_dropout(recorder):
    recorder.move(0.55, (0.9, 0), (0.3, 70))
    recorder.hold(1)
    assert recorder.pop_events() == [("fell", 1)]
    recorder.hold(10)  # longer than `track_timeout`
    assert recorder.pop_events() == []
    recorder.hold(3, recorder.make_pose(x=0.5))
    assert sorted(recorder.pop_events()) == [("entered", 2), ("got_up", 2), ("left", 1)]


def test_one_wrong_detection_before_a_dropout_is_no_fall(recorder):
    recorder.hold(1 / 15, recorder.make_pose(0.3, 90))
    recorder.hold(3)
    assert ("fell", 1) not in recorder.pop_events()


def test_a_lying_guess_of_a_torso_outside_the_image_is_no_fall(recorder):
    recorder.hold(0.5, recorder.make_pose(0.12, 90).updated(visibility=np.full(15, 0.1)))
    recorder.hold(3)
    assert ("fell", 1) not in recorder.pop_events()


def test_newcomer_beside_a_fallen_person_is_no_recovery(recorder):
    recorder.move(0.7, (0.9, 0), (0.12, 90))
    recorder.hold(1, lying := recorder.make_pose(0.12, 90))
    recorder.hold(2, recorder.make_pose(x=1.0), lying)
    assert recorder.pop_events() == [("fell", 1), ("entered", 2)]


def test_fall_that_continues_in_a_new_track(recorder):
    recorder.hold(0.3)
    recorder.hold(0.7, recorder.make_pose(0.12, 90, x=1.1))
    assert [event_type for event_type, _ in recorder.pop_events()].count("fell") == 1


def test_raised_hand_needs_lowering_before_it_repeats(recorder):
    person = recorder.make_pose()
    raised, at_eye_level = (move_wrist(person, (0.3, y, 0)) for y in (-0.25, 0.1))
    recorder.hold(0.25, raised)
    recorder.hold(1, person)
    assert recorder.pop_events() == []
    for pose in (raised, at_eye_level, raised):
        recorder.hold(1, pose)
    assert recorder.pop_events() == [("hand_raised", 1)]
    for pose in (person, raised):
        recorder.hold(1, pose)
    assert recorder.pop_events() == [("hand_raised", 1)]


def test_hand_on_the_head_or_occluded_is_not_raised(recorder):
    person = recorder.make_pose()
    recorder.hold(1.5, move_wrist(person, (0.1, -0.08, 0)))
    occluded = replace(move_wrist(person, (0.3, -0.25, 0)), visibility=np.full(len(JOINTS), 0.1))
    recorder.hold(1.5, occluded)
    assert recorder.pop_events() == []


def test_entries_and_exits_alternate_when_ids_wrap(robot):
    robot.config = replace(robot.config, track_timeout=0.1)
    people = [robot.make_detection(x, 3, score=0.99) for x in range(-20, 20, 2)]
    present_ids, entry_count = set(), 0
    for frame_people in ([people] * 5 + [[]] * 2) * 14 + [[]] * 40:
        robot.track_frame(*frame_people, step=0.09)
        for event in robot.frame.events:
            assert (event.person_id in present_ids) == (event.type == "left")
            present_ids ^= {event.person_id}
            entry_count += event.type == "entered"
    assert entry_count == 280 > MAX_ID
    assert not present_ids

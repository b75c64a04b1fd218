"""Turns the tracked people of successive frames into events, with hysteresis."""

import math
from dataclasses import dataclass, field

import numpy as np

from humannet_ros.geometry.floor import Floor
from humannet_ros.geometry.skeleton import JOINTS, TORSO
from humannet_ros.geometry.transforms import transform_points
from humannet_ros.structures.event import Event, IdChange
from humannet_ros.structures.perception import Perception
from humannet_ros.structures.person import Person
from humannet_ros.tracking.camera_state import CameraState
from humannet_ros.tracking.falls import FALL_PARAMETERS, FallState, TorsoSample
from humannet_ros.tracking.gestures import are_hands_lowered, has_raised_hand

_PELVIS, _NECK, *_ANKLES = map(JOINTS.index, ("pelvis", "neck", "left_ankle", "right_ankle"))


@dataclass(frozen=True)
class EventParameters:
    """Tuned durations in seconds, and lengths in meters."""

    entry_duration: float = 0.3  # from the first detection
    exit_timeout: float = 2.0  # for which a person is not reported
    fallen_exit_timeout: float = 30.0  # the same after a fall: a lying body is often undetected
    hand_duration: float = 0.5  # for which a hand is raised, or both are lowered
    max_gesture_gap: float = 0.25  # of contrary or missing frames within that duration
    handover_distance: float = 1.5  # horizontally, from a lost person to their possible new track
    handover_duration: float = 1.0  # from the start of that track
    handover_overlap: float = 0.3  # for which both tracks may have been detected
    min_torso_visibility: float = 0.5  # of any torso joint, for a sample of the fall detector
    ankle_height: float = 0.08  # locates the floor if no camera has measured it


_PARAMETERS = EventParameters()


@dataclass(eq=False)
class _PersonState:
    """What is known about one id. Times are on the tracker's clock.

    Attributes:
        start_time: Of the first report.
        report_time: Of the last report, or of the last faulty frame of `camera_name`.
        detection_time: Of the last detection.
        position: (3,) last center of the torso, in the optical frame of `camera`.
        camera: The frame of the last report.
        camera_name: The camera that saw the person last.
        handover_deadline: Until when the track may inherit the fall of a lost person.
        foot_level: Height in the fixed frame of the floor on which the person last stood.
        hand_times: First and last time of the detections that contradict `is_hand_raised`.
    """

    start_time: float
    report_time: float
    detection_time: float
    position: np.ndarray
    camera: CameraState
    camera_name: str
    handover_deadline: float
    has_entered: bool = False
    foot_level: float | None = None
    is_hand_raised: bool = False
    hand_times: tuple[float, float] | None = None
    fall: FallState = field(default_factory=FallState)

    def compute_fixed_position(self) -> np.ndarray:
        return transform_points(self.camera.fixed_from_camera, self.position)


class EventDetector:
    """Detects the events of one tracker. It holds at most one bounded state per id."""

    def __init__(self) -> None:
        self._states: dict[int, _PersonState] = {}
        self._time = -math.inf
        self._floor_level: float | None = None  # in the fixed frame, as last measured by any camera

    def change_frame(self, new_from_old: np.ndarray) -> None:
        """Transform the stored positions to another fixed frame, and discard the heights."""
        self._floor_level = None
        for state in self._states.values():
            camera = state.camera
            pose = new_from_old @ camera.fixed_from_camera
            state.camera, state.foot_level = CameraState(camera.stamp, pose, camera.up), None
            state.fall.clear_samples()

    def update(
        self, perception: Perception, camera: CameraState, stamp: float, floor: Floor | None
    ) -> tuple[Event, ...]:
        """Return the events of one tracked frame of any camera.

        Args:
            perception: The tracker's result, with `all_people`, `id_changes` and `fault`.
            camera: Its time on the tracker's clock, and its pose.
            stamp: Its own stamp, for `Event.stamp`.
            floor: The last floor that this camera has measured, if any.
        """
        self._time = max(self._time, camera.stamp)
        camera_level = float(camera.origin @ camera.fixed_up)
        if floor:
            self._floor_level = camera_level - floor.height
        elif self._floor_level is not None and camera.is_world_fixed:
            floor = Floor(camera.up, camera_level - self._floor_level)

        changes = [each for change in perception.id_changes for each in self._change_id(change)]
        for person, state in [(p, self._record_report(p, camera)) for p in perception.all_people]:
            if person.motion and person.motion.seen:
                types = self._process_detection(person, state, camera, floor, camera_level)
                changes += [(event_type, person.id, state) for event_type in types]
        for person in perception.people:
            self._states[person.id].camera_name = camera.name
        for person_id, state in list(self._states.items()):
            if state.detection_time < self._time:
                is_blind = bool(perception.fault) and state.camera_name == camera.name
                types = self._process_miss(person_id, state, is_blind=is_blind)
                changes += [(event_type, person_id, state) for event_type in types]

        return tuple(
            Event(
                event_type,
                person_id,
                stamp,
                transform_points(camera.camera_from_fixed, state.compute_fixed_position()),
            )
            for event_type, person_id, state in changes
        )

    def _change_id(self, change: IdChange) -> list[tuple[str, int, _PersonState]]:
        """End the id that no longer refers to its person. Return its "left" event, if any."""
        ended_id = change.old_id or change.new_id
        if (state := self._states.pop(ended_id, None)) is None:
            return []
        events = [("left", ended_id, state)] if state.has_entered else []
        if change.old_id:
            other = self._states.get(change.new_id)
            state.has_entered = bool(other and other.has_entered)
            if other and other.start_time < state.start_time and not state.fall.is_fallen:
                state.fall, state.foot_level = other.fall, other.foot_level
                state.is_hand_raised |= other.is_hand_raised
            self._states[change.new_id] = state
        return events

    def _record_report(self, person: Person, camera: CameraState) -> _PersonState:
        assert person.motion
        time, position = self._time, person.motion.position
        if (state := self._states.get(person.id)) is None:
            deadline = time + _PARAMETERS.handover_duration
            state = _PersonState(time, time, time, position, camera, camera.name, deadline)
            self._states[person.id] = state
        state.report_time, state.position, state.camera = time, position, camera
        if person.motion.seen:
            state.detection_time = time
        return state

    def _process_detection(
        self,
        person: Person,
        state: _PersonState,
        camera: CameraState,
        floor: Floor | None,
        camera_level: float,
    ) -> list[str]:
        """Update `state` from a detected `person`, and return the types of their events."""
        assert person.motion
        time = self._time
        up = floor.up if floor else camera.up
        heights = (person.joints @ up).tolist()
        if not floor and person.posture == "standing":
            state.foot_level = camera_level + min(heights) - _PARAMETERS.ankle_height

        if time <= state.handover_deadline and not state.fall.is_fallen:
            self._inherit_fall(person, state)
        fall_type = ""
        # The pose of a torso that has left the image is a guess, and often a lying one.
        is_torso_seen = person.visibility[TORSO].max() > _PARAMETERS.min_torso_visibility
        if is_torso_seen and floor:
            fall_type = state.fall.add_sample(_sample_torso(person, heights, floor.height, time))
        elif is_torso_seen and state.foot_level is not None:
            offset = camera_level - state.foot_level
            fall_type = state.fall.add_sample(_sample_torso(person, heights, offset, time))

        types = []
        is_established = time - state.start_time >= _PARAMETERS.entry_duration - 1e-6
        is_real = state.fall.is_fallen or (is_established and person.motion.confirmed)
        if is_real and not state.has_entered:
            state.has_entered = True
            types.append("entered")
        if fall_type:
            types.append(fall_type)
        if self._update_hand(person, state, heights, up):
            types.append("hand_raised")
        return types

    def _inherit_fall(self, person: Person, state: _PersonState) -> None:
        """Give a new track the fall state of the nearest lost person whom it may continue."""
        candidates = [each for each in self._states.values() if _may_continue(person, state, each)]
        if not candidates:
            return
        position = state.compute_fixed_position()
        offsets = np.array([other.compute_fixed_position() - position for other in candidates])
        distances = np.linalg.norm(offsets @ state.camera.horizontal_projection, axis=1)
        if distances.min() < _PARAMETERS.handover_distance:
            other = candidates[distances.argmin()]
            state.fall, other.fall, state.foot_level = other.fall, FallState(), other.foot_level
            state.handover_deadline = -math.inf

    def _update_hand(
        self, person: Person, state: _PersonState, heights: list[float], up: np.ndarray
    ) -> bool:
        """Update `state.is_hand_raised`, and return whether it has become true."""
        is_lowered = are_hands_lowered(heights)
        if state.is_hand_raised:
            is_changing = is_lowered
        else:
            is_changing = not is_lowered and has_raised_hand(person, up)
        time = self._time
        first_time, last_time = state.hand_times or (time, time)
        if not is_changing:
            if time - last_time > _PARAMETERS.max_gesture_gap:
                state.hand_times = None
            return False
        state.hand_times = first_time, time
        if time - first_time < _PARAMETERS.hand_duration - 1e-6 or not state.has_entered:
            return False
        state.is_hand_raised, state.hand_times = not state.is_hand_raised, None
        return state.is_hand_raised

    def _process_miss(self, person_id: int, state: _PersonState, *, is_blind: bool) -> list[str]:
        """Update an undetected person, and return the types of their events."""
        if is_blind:  # a faulty camera is no evidence of absence
            state.report_time = self._time
        if self._time - state.detection_time > _PARAMETERS.max_gesture_gap:
            state.hand_times = None
        if state.has_entered and (fall_type := state.fall.check_dropout(self._time)):
            return [fall_type]
        timeout = (
            _PARAMETERS.fallen_exit_timeout if state.fall.is_fallen else _PARAMETERS.exit_timeout
        )
        if self._time - state.report_time < timeout:
            return []
        del self._states[person_id]
        return ["left"] if state.has_entered else []


def _may_continue(person: Person, state: _PersonState, other: _PersonState) -> bool:
    """Return whether the new track `person`, with `state`, may continue the fall of `other`."""
    assert person.motion
    gap = state.detection_time - other.detection_time
    is_concurrent = other.detection_time > state.start_time + _PARAMETERS.handover_overlap
    if is_concurrent or gap <= 0 or not other.has_entered:
        return False
    is_lying = person.posture == "lying"
    if other.fall.is_fallen:  # somebody who comes to help must not end the fall
        return is_lying or gap > _PARAMETERS.exit_timeout
    # Furniture is often taken for somebody lying, but is seldom confirmed.
    is_credible = person.motion.confirmed or other.fall.is_descending
    return is_lying and is_credible and gap < FALL_PARAMETERS.descent_duration


def _sample_torso(person: Person, heights: list[float], offset: float, time: float) -> TorsoSample:
    """Describe the torso, given the joints' `heights` above a camera `offset` m above the floor."""
    joints, pelvis_height, neck_height = person.joints.tolist(), heights[_PELVIS], heights[_NECK]
    spine_length = math.dist(joints[_PELVIS], joints[_NECK]) + 1e-9
    squared_extent = min(
        math.dist(joints[_NECK], joints[ankle]) ** 2 - (neck_height - heights[ankle]) ** 2
        for ankle in _ANKLES
    )
    return TorsoSample(
        time=time,
        pelvis_height=pelvis_height + offset,
        neck_height=neck_height + offset,
        spine_cosine=(neck_height - pelvis_height) / spine_length,
        extent=math.sqrt(max(squared_extent, 0)),
    )

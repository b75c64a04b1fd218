"""Selects one person to follow, and gives their pose for as long as their identity is certain."""

import math
from dataclasses import dataclass

import numpy as np

from humannet_ros.errors import InputError
from humannet_ros.geometry.transforms import convert_to_quaternions, transform_points
from humannet_ros.structures.perception import Perception
from humannet_ros.structures.person import Person
from humannet_ros.tracking.gestures import are_hands_lowered


@dataclass(frozen=True)
class FollowingParameters:
    """Tuned parameters of `TargetSelector`."""

    verification_duration: float = 0.5  # s of detections after a loss; lets appearance split an id
    max_stamp_step: float = 0.25  # s that one frame contributes to that duration
    min_distance: float = 1e-3  # m from the robot, below which the bearing is undefined


_PARAMETERS = FollowingParameters()


@dataclass(frozen=True, eq=False)
class Target:
    """The pose to follow, in the fixed frame; without a camera pose, in the optical frame.

    Attributes:
        person_id: `Person.id`.
        position: (3,) meters, below the torso at the level of the feet.
        orientation: (4,) xyzw. Its x axis points from the robot to the person, and its z axis up.
    """

    person_id: int
    position: np.ndarray
    orientation: np.ndarray


class TargetSelector:
    """Holds the choice of a person. Only a `follow_*` call ever selects somebody else.

    Call `update` with every tracked frame of every camera, also while nobody is followed. The
    class is not thread-safe, and ids belong to one tracker: make a new one after `Pipeline.reset`.

    Attributes:
        state: "idle", "waiting" for a raised hand, "following" or "lost".
        person_id: The selected person's current id; 0 if there is none, or if it has expired.
    """

    def __init__(self) -> None:
        self.state, self.person_id = "idle", 0
        self._distances: dict[int, float] = {}  # from the robot to each confirmed person, by id
        self._raised_hand_ids: set[int] = set()
        self._stamp, self._verified_duration = -math.inf, 0.0

    def follow_id(self, person_id: int) -> int:
        """Select the person who has `person_id` in the last frame, and return that id.

        Raises:
            InputError: No confirmed person has it. The previous selection stays.
        """
        if person_id not in self._distances:
            ids = ", ".join(map(str, sorted(self._distances))) or "none"
            raise InputError(f"no confirmed person has id {person_id}; the current ids are: {ids}")
        self.state, self.person_id = "following", person_id
        return person_id

    def follow_nearest(self) -> int:
        """Select the person nearest to the robot in the last frame, and return their id.

        Raises:
            InputError: There is no confirmed person. The previous selection stays.
        """
        if not self._distances:
            raise InputError("cannot follow the nearest person: no confirmed person is in view")
        return self.follow_id(min(self._distances, key=self._distances.__getitem__))

    def follow_raised_hand(self) -> int:
        """Select the nearest person whose hand is raised, or else the next who raises one.

        Returns:
            Their id, or 0 while waiting.
        """
        self.state, self.person_id = "waiting", 0
        if ids := self._raised_hand_ids & self._distances.keys():
            self.follow_id(min(ids, key=self._distances.__getitem__))
        return self.person_id

    def stop_following(self) -> None:
        """Discard the selection."""
        self.state, self.person_id = "idle", 0

    def update(
        self, perception: Perception, stamp: float, robot_position: np.ndarray | None = None
    ) -> Target | None:
        """Return the target in one frame; None unless `state` is "following".

        Args:
            perception: A tracked frame of any camera.
            stamp: Its stamp, seconds.
            robot_position: (3,) in its optical frame. Defaults to the camera's position.
        """
        if perception.late:
            return None
        step = min(max(stamp - self._stamp, 0.0), _PARAMETERS.max_stamp_step)
        # Cameras are slightly out of order; only a large backward step is a new time base.
        self._stamp = stamp if stamp < self._stamp - 1 else max(stamp, self._stamp)
        up = perception.up
        origin = np.zeros(3) if robot_position is None else robot_position
        people, offsets = {}, {}
        for person in perception.all_people:
            if person.motion and person.motion.confirmed:
                offset = person.motion.position - origin
                people[person.id], offsets[person.id] = person, offset - (offset @ up) * up
        self._distances = {key: math.hypot(*offset) for key, offset in offsets.items()}
        self._apply_id_changes(perception)
        self._update_raised_hands(perception, people)
        if self.state == "waiting":
            self.follow_raised_hand()
        if self.state in ("following", "lost"):
            self._update_state(people.get(self.person_id), step)
        if self.state != "following":
            return None
        return _build_target(people[self.person_id], offsets[self.person_id], perception)

    def _apply_id_changes(self, perception: Perception) -> None:
        for old_id, new_id in perception.id_changes:
            if old_id == 0:
                self._raised_hand_ids.discard(new_id)
                if self.person_id == new_id:  # a stranger has the id now
                    self.person_id = 0
                continue
            if old_id in self._raised_hand_ids:
                self._raised_hand_ids.add(new_id)
            if self.person_id == old_id:
                self.person_id = new_id

    def _update_raised_hands(self, perception: Perception, people: dict[int, Person]) -> None:
        """Keep the ids with a "hand_raised" event until they lower their hands."""
        self._raised_hand_ids = {
            key
            for key in self._raised_hand_ids & people.keys()
            if not are_hands_lowered((people[key].joints @ perception.up).tolist())
        } | {event.person_id for event in perception.events if event.type == "hand_raised"}

    def _update_state(self, person: Person | None, step: float) -> None:
        """Lose the target at once, and regain it after `verification_duration` of detections."""
        if person is None:
            self.state, self._verified_duration = "lost", 0.0
        elif self.state == "lost" and person.motion and person.motion.seen:
            self._verified_duration += step
            if self._verified_duration > _PARAMETERS.verification_duration:
                self.state = "following"


def _build_target(person: Person, offset: np.ndarray, perception: Perception) -> Target:
    """Return the pose of `person`, whose horizontal `offset` from the robot is (3,) meters."""
    assert person.motion
    up, box, position = perception.up, person.box, person.motion.position
    position = position + ((box.center - position) @ up - box.size[2] / 2) * up
    forward = offset if math.hypot(*offset) > _PARAMETERS.min_distance else box.axes[:, 0]
    left = np.cross(up, forward)
    left /= np.linalg.norm(left)
    rotation = np.column_stack([np.cross(left, up), left, up])
    if (pose := perception.fixed_from_camera) is not None:
        position, rotation = transform_points(pose, position), pose[:3, :3] @ rotation
    return Target(person.id, position, convert_to_quaternions(rotation))

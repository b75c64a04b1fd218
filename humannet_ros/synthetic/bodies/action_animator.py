"""Keyframe animation that interrupts a walk."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from humannet_ros.synthetic.bodies import rig
from humannet_ros.synthetic.bodies.actor import Actor
from humannet_ros.synthetic.bodies.gait import WalkAnimator

_ANKLES = [leg + 2 for leg in rig.LEGS]


@dataclass(frozen=True, eq=False)
class Keyframe:
    """A pose, and the transition that ends in it.

    Attributes:
        pose: (19, 3, 3) bone frames, for a person whose heading is +x.
        duration: Seconds of the transition.
        label: The ground truth during the transition, such as "falling".
        accelerates: Whether it ends at full speed, as in free fall; otherwise it ends at rest.
        pelvis_height: Minimum height in meters, for a body on a seat; the floor supports any other.
        pelvis_shift: Meters that the pelvis moves along the heading; None keeps the feet fixed.
    """

    pose: np.ndarray
    duration: float
    label: str = ""
    accelerates: bool = False
    pelvis_height: float = 0.0
    pelvis_shift: float | None = None


class ActionAnimator:
    """Animates a walk until `start_action`, and from then on the keyframes.

    Attributes:
        walk: The animator of the walk, which also has the body.
        label: `Keyframe.label` of the current transition; empty before and after the action.
        is_acting: Whether `start_action` was called.
        velocity: (2,) m/s of the pelvis in the world frame, while `is_acting`.
    """

    def __init__(self, walk: WalkAnimator) -> None:
        self.walk, self.label, self.is_acting, self.velocity = walk, "", False, np.zeros(2)
        self._keyframes: deque[Keyframe] = deque()
        self._time = self._heading = 0.0
        self._actor: Actor | None = None

    def start_action(self, keyframes: Iterable[Keyframe]) -> None:
        """Play `keyframes` from the pose of the last `step`, which must have been called."""
        assert self._actor is not None
        self.is_acting, self._keyframes, self._time = True, deque(keyframes), 0.0
        self._start = Keyframe(rig.make_rotation(z=-self._heading) @ self._actor.pose, 0.0)
        self._start_actor = self._actor

    def step(self, position: np.ndarray, heading: float, speed: float, elapsed: float) -> Actor:
        """Do as `WalkAnimator.step`; an action ignores `position`, `heading` and `speed`."""
        if not self.is_acting or self._actor is None:
            self._actor, self._heading = self.walk.step(position, heading, speed, elapsed), heading
            return self._actor
        self._time += elapsed
        while self._keyframes and self._time >= self._keyframes[0].duration:
            self._start_actor = self._interpolate(self._keyframes[0], 1.0)
            self._start = self._keyframes.popleft()
            self._time -= self._start.duration
        actor, self.label = self._start_actor, ""
        if self._keyframes:
            target = self._keyframes[0]
            fraction = self._time / target.duration
            eased = fraction**2 * (1 if target.accelerates else 3 - 2 * fraction)
            actor, self.label = self._interpolate(target, eased), target.label
        self.velocity = (actor.joints[0, :2] - self._actor.joints[0, :2]) / elapsed
        self._actor = actor
        return actor

    def _interpolate(self, target: Keyframe, fraction: float) -> Actor:
        """Pose the body at `fraction` of the transition from the last keyframe to `target`."""
        start, start_joints = self._start, self._start_actor.joints
        rotations = Rotation.from_matrix(target.pose @ start.pose.swapaxes(1, 2)).as_rotvec()
        pose = Rotation.from_rotvec(fraction * rotations).as_matrix() @ start.pose
        actor = self.walk.create_actor(pose)
        world_from_heading = rig.make_rotation(z=self._heading)
        if target.pelvis_shift is None:
            ankle_offset = world_from_heading @ actor.joints[_ANKLES].mean(axis=0)
            x, y, _ = start_joints[_ANKLES].mean(axis=0) - ankle_offset
        else:
            x, y, _ = start_joints[0] + fraction * target.pelvis_shift * world_from_heading[:, 0]
        min_height = start.pelvis_height + fraction * (target.pelvis_height - start.pelvis_height)
        return actor.transform(x, y, self._heading, z=max(min_height - actor.joints[0, 2], 0))

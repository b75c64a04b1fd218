"""Procedural falls, and the activities that a fall detector must not mistake for one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.random import Generator

from humannet_ros.synthetic.bodies import rig
from humannet_ros.synthetic.bodies.action_animator import Keyframe
from humannet_ros.synthetic.bodies.gait import WalkAnimator
from humannet_ros.synthetic.bodies.posture_sampler import set_arm
from humannet_ros.synthetic.bodies.rig import make_rotation
from humannet_ros.synthetic.bodies.scripted_poses import build_pose, sample_squatting_pose
from humannet_ros.synthetic.meshes import Mesh, make_box, make_superellipsoid
from humannet_ros.synthetic.scenes import furniture

FALLING, GETTING_UP, RAISING_HAND = "falling", "getting_up", "raising_hand"
"""The `Keyframe.label` of each motion that causes an event. `FALLING` ends at the impact."""
_PELVIS_ABOVE_SEAT = 0.09  # meters
_HOLD_DURATION_RANGE = (2.0, 3.0)  # seconds


@dataclass(frozen=True, eq=False)
class Action:
    """The motion and the furniture of one action, for a person at the origin who faces +x.

    Attributes:
        keyframes: They end in the standing pose.
        center: (2,) approximate center of the floor area that the action needs, meters.
        props: A seat or a bed.
        starts_walking: Whether it interrupts a walk; otherwise the person stands before it.
    """

    keyframes: list[Keyframe]
    center: tuple[float, float] = (0.0, 0.0)
    props: tuple[Mesh, ...] = ()
    starts_walking: bool = True

    @property
    def duration(self) -> float:
        """Seconds."""
        return sum(keyframe.duration for keyframe in self.keyframes)


def _sample_pose(
    rng: Generator, hip: float, knee: float, shoulder: float, lean: float = 0.0
) -> np.ndarray:
    """Sample an asymmetric pose about the given flexions, in radians."""
    return build_pose(
        hips=hip + rng.normal(0, 0.06, 2),
        knees=np.abs(knee + rng.normal(0, 0.08, 2)),
        shoulders=shoulder + rng.normal(0, 0.12, 2),
        elbows=rng.uniform(0.1, 0.7, 2),
        lean=lean,
        leg_abduction=rng.uniform(0.03, 0.15),
        arm_abduction=rng.uniform(0.1, 0.3),
    )


def _sample_floor_pose(rng: Generator, direction: np.ndarray) -> np.ndarray:
    """Sample a lying pose whose head points along (2,) unit `direction`: prone for +x."""
    is_on_side = abs(direction[1]) > 0.7
    flexion = rng.uniform(0.2, 0.8) if is_on_side else rng.uniform(0, 0.12)
    pose = _sample_pose(rng, flexion, 1.6 * flexion, 0.0)
    for arm, sign in zip(rig.ARMS, (1, -1), strict=True):
        if is_on_side:
            shoulder = make_rotation(y=-rng.uniform(0.5, 1.5))
        else:
            shoulder = make_rotation(x=sign * rng.uniform(0.2, 2.2))
        set_arm(pose, arm, shoulder, rng.uniform(0, 1.0 if is_on_side else 0.2))
    return make_rotation(*np.pi / 2 * np.array([-direction[1], direction[0]])) @ pose


def _sample_fall(
    rng: Generator, walk: WalkAnimator, *, bearings: tuple[float, ...], collapses: bool = False
) -> Action:
    """Sample a fall toward one of `bearings`, radians from the heading, and the recovery."""
    bearing = rng.choice(bearings) + rng.uniform(-0.2, 0.2)
    direction = np.array([np.cos(bearing), np.sin(bearing)])
    lying = _sample_floor_pose(rng, direction)
    if collapses:  # the knees buckle, and then the torso topples
        buckled = _sample_pose(rng, 1.1, 2.2, 0.2, lean=0.3)
        fall = [
            Keyframe(buckled, rng.uniform(0.5, 0.9), FALLING, accelerates=True),
            Keyframe(lying, rng.uniform(0.5, 0.8), FALLING, accelerates=True),
        ]
    else:
        fall = [Keyframe(lying, rng.uniform(0.7, 1.1), FALLING, accelerates=True)]
    recovery = [
        Keyframe(lying, rng.uniform(*_HOLD_DURATION_RANGE), "fallen"),
        Keyframe(sample_squatting_pose(rng), rng.uniform(1.0, 1.6), GETTING_UP),
        Keyframe(walk.stance, rng.uniform(0.7, 1.1), GETTING_UP),
    ]
    return Action(fall + recovery, (0.75 * direction[0], 0.75 * direction[1]))


def _hold_pose(rng: Generator, walk: WalkAnimator, keyframe: Keyframe) -> list[Keyframe]:
    """Return the keyframes that reach `keyframe`, hold it and return to the standing pose."""
    hold = replace(keyframe, duration=rng.uniform(*_HOLD_DURATION_RANGE))
    return [keyframe, hold, Keyframe(walk.stance, rng.uniform(0.8, 1.3))]


def _sample_bend(rng: Generator, walk: WalkAnimator) -> Action:
    pose = _sample_pose(rng, 0.35, 0.4, 0.2, lean=rng.uniform(1.1, 1.9))
    return Action(_hold_pose(rng, walk, Keyframe(pose, rng.uniform(0.6, 1.3), "bending")))


def _sample_crouch(rng: Generator, walk: WalkAnimator) -> Action:
    pose = _sample_pose(rng, rng.uniform(1.6, 1.9), rng.uniform(2.2, 2.5), 0.7, rng.uniform(0.4, 1))
    return Action(_hold_pose(rng, walk, Keyframe(pose, rng.uniform(0.6, 1.3), "crouching")))


def _sample_raised_hand(rng: Generator, walk: WalkAnimator) -> Action:
    pose, side = walk.stance.copy(), rng.integers(2)
    elevation, azimuth = rng.uniform(2.3, 2.9), rng.uniform(0.2, 1.4)
    lift = make_rotation((1, -1)[side] * elevation * np.sin(azimuth), -elevation * np.cos(azimuth))
    set_arm(pose, rig.ARMS[side], lift, rng.uniform(0.1, 0.6))
    rise, hold, lower = _hold_pose(rng, walk, Keyframe(pose, rng.uniform(0.5, 0.9), RAISING_HAND))
    return Action([rise, replace(hold, label="hand_raised"), lower])


def _sample_seated_pose(rng: Generator, walk: WalkAnimator) -> tuple[np.ndarray, float, float]:
    """Return a seated pose, and its pelvis's x and height in meters if the feet stay fixed."""
    pose = _sample_pose(rng, 1.5, 1.45, 0.4, lean=rng.uniform(-0.05, 0.2))
    joints, ankles = walk.create_actor(pose).joints, [leg + 2 for leg in rig.LEGS]
    return pose, -float(joints[ankles, 0].mean()), float(joints[0, 2])


def _sample_sit(rng: Generator, walk: WalkAnimator) -> Action:
    pose, x, height = _sample_seated_pose(rng, walk)
    make_seat = furniture.make_sofa if rng.random() < 0.35 else furniture.make_chair
    scale = np.diag([min(-x / 0.45, 1), 1, (height - _PELVIS_ABOVE_SEAT) / furniture.SEAT_HEIGHT])
    seat = make_seat(rng).transform((x - 0.03, 0, 0), scale)
    keyframes = _hold_pose(rng, walk, Keyframe(pose, rng.uniform(0.6, 1.4), "sitting"))
    return Action(keyframes, (x, 0.0), (seat,), starts_walking=False)


def _sample_lie_on_bed(rng: Generator, walk: WalkAnimator) -> Action:
    """Sample a person who sits on the edge of a bed 0.4 to 0.6 m high, and lies down along it."""
    seated_pose, x, _ = _sample_seated_pose(rng, walk)
    bed_height, width, side = rng.uniform(0.4, 0.6), rng.uniform(0.9, 1.6), rng.choice([-1, 1])
    if rng.random() < 0.5:
        lying_pose = _sample_floor_pose(rng, np.array([0, side]))
    else:
        supine = make_rotation(y=-np.pi / 2) @ _sample_pose(rng, 0.1, 0.15, 0.1)
        lying_pose = make_rotation(z=-side * np.pi / 2) @ supine
    height, shift = bed_height + _PELVIS_ABOVE_SEAT, 0.25
    seated = Keyframe(seated_pose, rng.uniform(0.8, 1.4), "sitting", pelvis_height=height)
    lying = Keyframe(lying_pose, rng.uniform(1.0, 2.0), "lying_on_bed", pelvis_height=height)
    keyframes = [
        seated,
        replace(seated, duration=rng.uniform(0.1, 0.8)),
        replace(lying, pelvis_shift=-shift),
        replace(lying, duration=rng.uniform(*_HOLD_DURATION_RANGE)),
        replace(seated, pelvis_shift=shift),
        Keyframe(walk.stance, rng.uniform(0.8, 1.3)),
    ]
    bed_x = x + 0.2 - width / 2
    mattress = make_superellipsoid((bed_x, 0, bed_height / 2), (width, 2.1, bed_height), 0.15)
    headboard = make_box((bed_x, 1.05 * side, 0.4), (width, 0.06, 0.8))
    return Action(keyframes, (x - shift, 0.0), (mattress, headboard), starts_walking=False)


_FALL_SAMPLERS: dict[str, Callable[[Generator, WalkAnimator], Action]] = {
    "forward": partial(_sample_fall, bearings=(0.0,)),
    "backward": partial(_sample_fall, bearings=(np.pi,)),
    "sideways": partial(_sample_fall, bearings=(np.pi / 2, -np.pi / 2)),
    "collapsing": partial(_sample_fall, bearings=(0.0, np.pi / 2, -np.pi / 2), collapses=True),
}
_ACTIVITY_SAMPLERS: dict[str, Callable[[Generator, WalkAnimator], Action]] = {
    "sitting": _sample_sit,
    "bending": _sample_bend,
    "crouching": _sample_crouch,
    "lying_on_bed": _sample_lie_on_bed,
    "raising_hand": _sample_raised_hand,
}
FALLS, ACTIVITIES = tuple(_FALL_SAMPLERS), tuple(_ACTIVITY_SAMPLERS)


def sample_action(rng: Generator, walk: WalkAnimator, name: str) -> Action:
    """Sample the action `name`, one of `FALLS` or `ACTIVITIES`, for the body of `walk`."""
    return (_FALL_SAMPLERS | _ACTIVITY_SAMPLERS)[name](rng, walk)

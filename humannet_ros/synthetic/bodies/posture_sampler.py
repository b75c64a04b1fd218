"""Pose sampling: recorded poses, and procedural ones for postures that the clips lack."""

import numpy as np

from humannet_ros.synthetic.bodies import rig
from humannet_ros.synthetic.bodies.rig import make_rotation

POSTURE_FRACTIONS = {
    "recorded": 0.76,
    "seated": 0.17,
    "wheelchair": 0.02,
    "floor": 0.02,
    "lying": 0.03,
}
"""Fraction of people in each posture."""
_UPPER_BODY = [1, 2, 3, 4, 5, 9, 10, 11, 15, 16, 17, 18]
_SIDE_SIGNS = (1, -1)  # left, right


class PostureSampler:
    """Samples poses that face +x from (F, 19, 3, 3) recorded poses."""

    def __init__(self, recorded: np.ndarray) -> None:
        self._recorded = recorded
        upright = recorded[:, [rig.HIPS, rig.CHEST, 6, 7, 12, 13], 2, 2].min(axis=1) > 0.7
        self._upright_indices = np.flatnonzero(upright)
        arms_down = recorded[:, rig.ARMS, 2, 2].min(axis=1) > 0.85
        self._relaxed_indices = np.flatnonzero(upright & arms_down)

    def sample_pose(self, rng: np.random.Generator, posture: str) -> np.ndarray:
        """Sample a (19, 3, 3) pose for `posture`, a key of `POSTURE_FRACTIONS`."""
        if posture != "recorded":
            pose = self.sample_recorded_pose(rng, self._upright_indices)
        else:  # the clips overrepresent sport and dance relative to standing and walking
            pose = self.sample_recorded_pose(
                rng, self._relaxed_indices if rng.random() < 0.35 else None
            )
        if rng.random() < 0.25:
            _apply_gesture(rng, pose)
        if posture == "lying":
            _bend_legs(rng, pose, hip=rng.uniform(0, 0.9), knee=rng.uniform(0, 1.3))
            on_side = make_rotation(
                z=rng.choice([0, np.pi / 2, -np.pi / 2, np.pi]) + rng.normal(0, 0.2)
            )
            pose = make_rotation(y=-np.pi / 2) @ on_side @ pose
        elif posture != "recorded":
            _apply_sitting_pose(rng, pose, on_floor=posture == "floor")
        pose[rig.HEAD] = pose[rig.HEAD] @ make_rotation(*rng.normal(0, (0.06, 0.17, 0.25)))
        return pose

    def sample_recorded_pose(
        self, rng: np.random.Generator, indices: np.ndarray | None = None
    ) -> np.ndarray:
        """Sample a recorded pose from `indices` (default: all), mirrored with probability 0.5."""
        index = rng.integers(len(self._recorded if indices is None else indices))
        pose = self._recorded[index if indices is None else indices[index]].astype(np.float64)
        left = pose[rig.HIPS, :, 1]
        pose = make_rotation(z=-np.arctan2(-left[0], left[1])) @ pose
        return rig.mirror_pose(pose) if rng.random() < 0.5 else pose


def set_arm(pose: np.ndarray, bone: int, shoulder: np.ndarray, elbow: float) -> None:
    """Set upper arm `bone` to frame `shoulder` in the chest frame, and flex by `elbow` radians."""
    wrist = pose[bone + 1].T @ pose[bone + 2]
    pose[bone] = pose[rig.CHEST] @ shoulder
    pose[bone + 1] = pose[bone] @ make_rotation(y=-elbow)
    pose[bone + 2] = pose[bone + 1] @ wrist


def _apply_gesture(rng: np.random.Generator, pose: np.ndarray) -> None:
    """Give one or both arms a random reachable pose, such as waving, pointing or folded."""
    sides = ([0], [1], [0, 1], [0, 1])[rng.integers(4)]
    for side in sides:
        if side == sides[0] or rng.random() < 0.5:  # otherwise the arms are symmetric
            elevation, azimuth = 2.9 * rng.beta(1.2, 2.0), rng.uniform(-0.45, 1.8)
            twist, elbow = rng.uniform(-0.5, 1.4) - 0.4 * elevation, rng.uniform(0, 2.5)
        sign = _SIDE_SIGNS[side]
        lift = make_rotation(sign * elevation * np.sin(azimuth), -elevation * np.cos(azimuth))
        set_arm(
            pose,
            rig.ARMS[side],
            make_rotation(x=sign * 0.12) @ lift @ make_rotation(z=-sign * twist),
            elbow,
        )
        shrug = make_rotation(x=sign * 0.2 * max(elevation - 1, 0))
        pose[rig.LEFT_COLLAR + side] = pose[rig.CHEST] @ shrug


def _bend_legs(rng: np.random.Generator, pose: np.ndarray, *, hip: float, knee: float) -> None:
    abduction = rng.uniform(-0.05, 0.35)
    for bone, sign in zip(rig.LEGS, _SIDE_SIGNS, strict=True):
        leg_yaw, twist = sign * (abduction + rng.normal(0, 0.07)), sign * rng.normal(0.05, 0.15)
        pose[bone] = (
            make_rotation(z=leg_yaw)
            @ make_rotation(y=-hip + rng.normal(0, 0.08))
            @ make_rotation(z=twist)
        )
        pose[bone + 1] = pose[bone] @ make_rotation(y=max(knee + rng.normal(0, 0.15), 0))
        pose[bone + 2] = pose[bone + 1] @ make_rotation(y=rng.normal(0.1, 0.15))


def _apply_sitting_pose(rng: np.random.Generator, pose: np.ndarray, *, on_floor: bool) -> None:
    lean = rng.normal(-0.03, 0.22)
    pose[_UPPER_BODY] = make_rotation(y=lean) @ pose[_UPPER_BODY]
    pose[rig.HIPS] = make_rotation(y=lean / 2 - 0.2)
    for bone, sign in zip(rig.ARMS, _SIDE_SIGNS, strict=True):
        if pose[bone + 1, 2, 2] > 0.6:  # move a hanging forearm to lap or desk height
            shoulder = make_rotation(sign * rng.uniform(0.05, 0.35), -rng.uniform(0, 0.7))
            inward = make_rotation(z=-sign * rng.uniform(0, 0.8))
            set_arm(pose, bone, shoulder @ inward, rng.uniform(0.6, 1.6))
    if not on_floor:
        _bend_legs(rng, pose, hip=rng.uniform(1.2, 1.6), knee=rng.uniform(0.9, 1.8))
    elif rng.random() < 0.6:
        elevation = rng.uniform(0, 0.8)
        _bend_legs(rng, pose, hip=1.5 + elevation, knee=2.3 * elevation)
    else:  # cross-legged
        for bone, sign in zip(rig.LEGS, _SIDE_SIGNS, strict=True):
            pose[bone] = (
                make_rotation(z=sign * 0.75) @ make_rotation(y=-1.7) @ make_rotation(z=sign * 1.25)
            )
            pose[bone + 1 : bone + 3] = pose[bone] @ make_rotation(y=rng.uniform(2.1, 2.5))

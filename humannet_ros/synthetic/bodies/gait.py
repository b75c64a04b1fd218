"""Walk animation from recorded gait cycles. The phase follows distance, so feet do not slide."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.random import Generator
from scipy.interpolate import interp1d

from humannet_ros.errors import InputError
from humannet_ros.synthetic.bodies import rig
from humannet_ros.synthetic.bodies.actor import Actor, add_accessories, create_actor
from humannet_ros.synthetic.bodies.body_bank import BodyBank, RestBody

_PHASE_COUNT = 48
_FULL_STRIDE_SPEED = 1.3  # m/s; the stride shortens below this speed
_SWAY_AMPLITUDE = 0.02  # meters of lateral pelvis motion toward the stance foot


@dataclass(frozen=True)
class GaitCycle:
    """One stride along +x: (48, 19, 3, 3) equidistant `poses`, and `stride` in leg lengths."""

    poses: np.ndarray
    stride: float


def compute_yaw(poses: np.ndarray) -> np.ndarray:
    """Return the hip heading of (..., 19, 3, 3) `poses`, in radians from +x."""
    return np.arctan2(-poses[..., rig.HIPS, 0, 1], poses[..., rig.HIPS, 1, 1])


def _compute_ankle_offsets(poses: np.ndarray, yaws: np.ndarray) -> np.ndarray:
    """Return the (F, 2) hip-to-ankle offsets along `yaws`, in leg lengths."""
    bones = -poses[..., :2, 2]
    legs = (bones[:, rig.LEGS] + bones[:, np.add(rig.LEGS, 1)]) / 2
    return legs[..., 0] * np.cos(yaws)[:, None] + legs[..., 1] * np.sin(yaws)[:, None]


def _orthonormalize(matrices: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(matrices)
    return left @ right


def _extract_cycle(segment: np.ndarray) -> GaitCycle | None:
    """Close the poses of one stride into a loop; return None unless they are a steady walk."""
    yaws = np.unwrap(compute_yaw(segment))
    linear_yaws = np.linspace(yaws[0], yaws[-1], len(segment))
    segment = (
        np.array([rig.make_rotation(z=-yaw) for yaw in linear_yaws + (yaws - linear_yaws).mean()])[
            :, None
        ]
        @ segment
    )
    loop_error = segment[-1] - segment[0]
    upright = segment[:, [rig.HIPS, rig.CHEST], 2, 2].min() > 0.9
    limbs_down = segment[:, [*rig.LEGS, *rig.ARMS], 2, 2].min() > 0.76
    smooth = np.abs(np.diff(segment, axis=0)).max() < 0.35 and np.abs(loop_error).max() < 0.5
    if not (upright and limbs_down and smooth and abs(yaws[-1] - yaws[0]) < 0.4):
        return None
    segment = segment - np.linspace(0, 1, len(segment))[:, None, None, None] * loop_error
    # The pelvis advances by the backward displacement of the stance foot.
    advances = -np.diff(_compute_ankle_offsets(segment, np.zeros(len(segment))), axis=0).min(axis=1)
    if advances.sum() < 1.1 or advances.min() <= 0:
        return None
    distances = np.append(0, np.cumsum(advances))
    poses = interp1d(distances, segment, axis=0)(
        np.linspace(0, distances[-1], _PHASE_COUNT, endpoint=False)
    )
    return GaitCycle(_orthonormalize(poses), float(distances[-1]))


class GaitLibrary:
    """The gait cycles and standing poses found in (F, 19, 3, 3) poses recorded at 24 Hz."""

    def __init__(self, recorded: np.ndarray) -> None:
        poses = recorded.astype(np.float64)
        ankle_lead = np.subtract(*_compute_ankle_offsets(poses, compute_yaw(poses)).T)
        crossings = np.flatnonzero((ankle_lead[:-1] < 0) & (ankle_lead[1:] >= 0))
        segments = (poses[a : b + 1] for a, b in pairwise(crossings))
        self.cycles = [
            cycle
            for segment in segments
            if 20 < len(segment) < 42 and (cycle := _extract_cycle(segment))
        ]
        straight = poses[:, [rig.HIPS, rig.CHEST, 6, 7, 12, 13], 2, 2].min(axis=1) > 0.96
        arms_down = poses[:, rig.ARMS, 2, 2].min(axis=1) > 0.85
        self.stances = poses[straight & arms_down & (np.abs(ankle_lead) < 0.1)]
        if not (self.cycles and len(self.stances)):
            raise InputError(
                f"the motion clips must contain walking and standing, but have "
                f"{len(self.cycles)} gait cycles and {len(self.stances)} standing poses"
            )


class WalkAnimator:
    """Animates one body with a randomly chosen gait cycle, standing pose and accessories.

    Attributes:
        stance: The (19, 3, 3) standing pose, facing +x.
    """

    def __init__(
        self, rng: Generator, gaits: GaitLibrary, bank: BodyBank, rest_body: RestBody
    ) -> None:
        self._bank, self._rest_body = bank, rest_body
        self._cycle = gaits.cycles[rng.integers(len(gaits.cycles))]
        stance = gaits.stances[rng.integers(len(gaits.stances))]
        self.stance = rig.make_rotation(z=-float(compute_yaw(stance))) @ stance
        self._phase, self._accessory_seed = rng.random(), rng.integers(2**32)
        hip = rig.LEGS[0]
        self._leg_length = np.linalg.norm(
            np.diff(rest_body.pivots[hip : hip + 3], axis=0), axis=1
        ).sum()

    def step(self, position: np.ndarray, heading: float, speed: float, elapsed: float) -> Actor:
        """Advance by `elapsed` seconds at `speed` (0 = standing) and pose at (2,) `position`."""
        amplitude = min(speed / _FULL_STRIDE_SPEED, 1) ** 0.5
        if amplitude:
            self._phase += speed * elapsed / (amplitude * self._cycle.stride * self._leg_length)
        index, fraction = divmod(self._phase * _PHASE_COUNT, 1)
        before, after = self._cycle.poses.take([int(index), int(index) + 1], axis=0, mode="wrap")
        walking = before + fraction * (after - before)
        pose = _orthonormalize(self.stance + amplitude * (walking - self.stance))
        sway = _SWAY_AMPLITUDE * amplitude * np.cos(2 * np.pi * self._phase)
        x, y = position + sway * np.array([np.sin(heading), -np.cos(heading)])
        return self.create_actor(pose).transform(x, y, heading)

    def create_actor(self, pose: np.ndarray) -> Actor:
        """Pose this body, with its accessories, on the floor above the origin."""
        actor = create_actor(self._bank, self._rest_body, pose)
        add_accessories(np.random.default_rng(self._accessory_seed), actor, self._rest_body.scale)
        return actor

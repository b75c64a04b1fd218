"""Procedural walking, standing, bending and squatting poses, for use without motion capture."""

import numpy as np
from numpy.random import Generator

from humannet_ros.synthetic.bodies import rig
from humannet_ros.synthetic.bodies.rig import make_rotation

_UPPER_TORSO_BONES = [rig.CHEST, rig.HEAD, rig.NECK, rig.LEFT_COLLAR, rig.RIGHT_COLLAR]
_SIDE_SIGNS = np.array([1, -1])  # left, right


def generate_scripted_poses() -> np.ndarray:
    """Return a fixed set of (F, 19, 3, 3) poses at 24 Hz, in the format of `load_poses`."""
    rng = np.random.default_rng(0)
    walks = [pose for _ in range(10) for pose in _sample_walk(rng)]
    return np.array(
        walks
        + [
            sample(rng)
            for sample in (_sample_standing_pose, _sample_bending_pose, sample_squatting_pose)
            for _ in range(150)
        ]
    )


def build_pose(
    *,
    hips: np.ndarray,
    knees: np.ndarray,
    shoulders: np.ndarray,
    elbows: np.ndarray,
    lean: float = 0.0,
    twist: float = 0.0,
    leg_abduction: float = 0.03,
    arm_abduction: float = 0.13,
) -> np.ndarray:
    """Build a pose facing +x. Pairs are left and right flexions from upright, in radians."""
    pose = np.tile(np.eye(3), (rig.BONE_COUNT, 1, 1))
    pose[rig.HIPS] = make_rotation(y=0.6 * lean)
    pose[rig.ABDOMEN] = make_rotation(y=0.8 * lean) @ make_rotation(z=twist / 2)
    pose[_UPPER_TORSO_BONES] = make_rotation(y=lean) @ make_rotation(z=twist)
    for side, (arm, leg, sign) in enumerate(zip(rig.ARMS, rig.LEGS, _SIDE_SIGNS, strict=True)):
        pose[arm] = (
            make_rotation(z=twist)
            @ make_rotation(x=sign * arm_abduction)
            @ make_rotation(y=-shoulders[side])
        )
        pose[arm + 1 : arm + 3] = pose[arm] @ make_rotation(y=-elbows[side])
        pose[leg] = make_rotation(x=sign * leg_abduction) @ make_rotation(y=-hips[side])
        pose[leg + 1] = pose[leg] @ make_rotation(y=knees[side])
        pose[leg + 2] = make_rotation(
            y=0.5 * max(knees[side] - hips[side] - 0.4, 0)
        )  # the heel lifts
    return pose


def _sample_walk(rng: Generator) -> list[np.ndarray]:
    """Sample three strides of one gait."""
    period, hip_amplitude, arm_amplitude, elbow, lean = rng.uniform(
        (25, 0.32, 0.1, 0.15, 0.0), (32, 0.42, 0.35, 0.45, 0.1)
    )
    poses = []
    for phase in np.arange(0, 6 * np.pi, 2 * np.pi / period):
        leg_phase, knee_phase = _SIDE_SIGNS * np.sin(phase), _SIDE_SIGNS * np.cos(phase + 0.4)
        poses.append(
            build_pose(
                hips=0.12 + hip_amplitude * leg_phase,
                knees=0.12 + 0.85 * np.maximum(knee_phase, 0) ** 2,
                shoulders=-arm_amplitude * leg_phase,
                elbows=elbow - 0.1 * leg_phase,
                lean=lean,
                twist=0.08 * leg_phase[0],
            )
        )
    return poses


def _sample_standing_pose(rng: Generator) -> np.ndarray:
    knees = rng.uniform(0, 0.2, 2)
    return build_pose(
        hips=knees / 2 + rng.normal(0, 0.04, 2),
        knees=knees,
        shoulders=rng.normal(0, 0.12, 2),
        elbows=rng.uniform(0.1, 0.7, 2),
        lean=rng.normal(0, 0.04),
        twist=rng.normal(0, 0.15),
        leg_abduction=rng.uniform(0, 0.14),
        arm_abduction=rng.uniform(0.1, 0.25),
    )


def _sample_bending_pose(rng: Generator) -> np.ndarray:
    """Sample a leaning, lunging or reaching pose."""
    hips = rng.uniform(0.1, 0.4) + _SIDE_SIGNS * rng.uniform(-0.4, 0.4)
    return build_pose(
        hips=hips,
        knees=np.maximum(hips, 0) + rng.uniform(0, 0.3),
        shoulders=rng.uniform(-0.3, 1.7, 2),
        elbows=rng.uniform(0.1, 1.3, 2),
        lean=rng.uniform(0, 1.1),
        twist=rng.normal(0, 0.3),
        leg_abduction=rng.uniform(0.02, 0.2),
        arm_abduction=rng.uniform(0.1, 0.7),
    )


def sample_squatting_pose(rng: Generator) -> np.ndarray:
    """Sample a half to full squat that faces +x."""
    depth = rng.uniform(0.5, 1)
    return build_pose(
        hips=np.full(2, 1.75 * depth),
        knees=np.full(2, 2.3 * depth),
        shoulders=rng.uniform(0.2, 1.3, 2),
        elbows=rng.uniform(0.2, 1.5, 2),
        lean=depth * rng.uniform(0.4, 0.8),
        leg_abduction=rng.uniform(0.1, 0.3),
        arm_abduction=rng.uniform(0.15, 0.4),
    )

"""Posture classification of poses that the simulator generates."""

import numpy as np
import pytest

from humannet_ros.geometry.posture import classify_posture
from humannet_ros.synthetic.bodies import rig
from humannet_ros.synthetic.bodies.body_bank import BodyBank
from humannet_ros.synthetic.bodies.posture_sampler import PostureSampler

UP = np.array([0.0, 0, 1])
UPRIGHT = np.tile(np.eye(3), (rig.BONE_COUNT, 1, 1))


@pytest.fixture(scope="module")
def bank():
    return BodyBank("validation")


@pytest.mark.parametrize(
    ("generated", "expected"),
    [("recorded", "standing"), ("seated", "sitting"), ("floor", "sitting"), ("lying", "lying")],
)
def test_generated_postures_are_classified(bank, generated, expected):
    rng, sampler = np.random.default_rng(0), PostureSampler(UPRIGHT[None])
    skeletons = (
        bank.pose_body(bank.sample_body(rng), sampler.sample_pose(rng, generated))[1]
        for _ in range(100)
    )
    assert [classify_posture(joints, UP) for joints in skeletons].count(expected) >= 90


@pytest.mark.parametrize(
    ("torso", "thigh", "shin", "expected"),
    [(0.6, -1.5, 0.6, "crouching"), (0, 0, 1.57, "crouching"), (1.4, 0, 0, "standing")],
    ids=["squatting", "kneeling", "bending over"],
)
def test_bent_postures_are_classified(bank, torso, thigh, shin, expected):
    pose = rig.make_rotation(y=torso) @ UPRIGHT
    for leg in rig.LEGS:
        pose[leg : leg + 3] = rig.make_rotation(y=thigh), rig.make_rotation(y=shin), np.eye(3)
    _, joints = bank.pose_body(bank.sample_body(np.random.default_rng(0)), pose)
    assert classify_posture(joints, UP) == expected

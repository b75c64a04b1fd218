"""Training augmentation of hands, arms and poses."""

import numpy as np

from humannet_ros.synthetic.bodies import pose_augmentation, rig
from humannet_ros.synthetic.bodies.arm_augmentation import augment_arms


def test_hands_range_from_flat_to_fist_and_stay_attached(standing_simulator):
    bank, rng = standing_simulator.bank, np.random.default_rng(0)
    rest_body, hand = bank.sample_body(rng), bank.weights[:, 11] > 0.5
    not_arm = bank.weights[:, [3, 4, 5, 9, 10, 11]].sum(axis=1) == 0

    def compute_wrist_distances(rest_body):
        return np.linalg.norm(rest_body.vertices[hand] - rest_body.pivots[11], axis=1)

    augmented = [augment_arms(rng, bank, rest_body) for _ in range(40)]
    lengths = (
        np.array([compute_wrist_distances(body).max() for body in augmented])
        / compute_wrist_distances(rest_body).max()
    )
    assert 0.5 < lengths.min() < 0.75
    assert 0.95 < lengths.max() < 1.05
    for body in augmented:
        assert (
            abs(compute_wrist_distances(body).min() - compute_wrist_distances(rest_body).min())
            < 0.015
        )
        assert np.array_equal(body.vertices[not_arm], rest_body.vertices[not_arm])


def test_arm_ik_reaches_target_with_requested_elbow_direction(standing_simulator):
    bank, rng = standing_simulator.bank, np.random.default_rng(0)
    rest_body, pose = bank.sample_body(rng), standing_simulator.postures.sample_recorded_pose(rng)
    for arm, sign in zip(rig.ARMS, (1, -1), strict=True):
        target = rest_body.scale * np.array([0.25, 0.1 * sign, -0.25])
        pose_augmentation._solve_arm_ik(rest_body, pose, arm, target, np.array([0, sign, 0.0]))
        joints = bank.pose_body(rest_body, pose)[1]
        shoulder, elbow, wrist = (joints[arm : arm + 3] - joints[1]) @ pose[rig.CHEST]
        np.testing.assert_allclose(wrist, target, atol=0.05)
        assert sign * elbow[1] > sign * shoulder[1]

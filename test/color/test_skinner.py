"""Skinning with the bundled weights, on simulated people."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from humannet_ros.color.skinner import Skinner
from humannet_ros.synthetic.bodies.actor import create_actor


def test_skin_matches_ground_truth_at_any_scale_and_in_any_frame(
    load_cached_network, skeleton_sampler
):
    skinner, bank = Skinner(load_cached_network), skeleton_sampler.bank
    rng = np.random.default_rng(0)
    poses = skeleton_sampler.sample_batch(rng, 12).poses.astype(float)
    actors = [create_actor(bank, bank.sample_body(rng), pose) for pose in poses]
    joints = np.array([actor.joints for actor in actors])
    rotations, bodies = skinner.skin_skeletons(joints)
    assert bodies.dtype == np.float32
    expected = np.array([bank.surface @ actor.body.vertices for actor in actors])
    assert np.linalg.norm(bodies.swapaxes(1, 2) - expected, axis=2).mean() < 0.03
    assert np.abs(rotations - [actor.pose[:15] for actor in actors]).mean() < 0.1
    np.testing.assert_allclose(np.linalg.det(rotations), 1, atol=1e-3)

    rotation = Rotation.from_rotvec((2, -1, 0.5)).as_matrix()
    moved_rotations, moved_bodies = skinner.skin_skeletons(joints @ rotation.T + 30)
    np.testing.assert_allclose(moved_rotations, rotation @ rotations, atol=2e-3)
    np.testing.assert_allclose(moved_bodies, rotation @ bodies + 30, atol=2e-3)
    heights = np.ptp(expected[..., 2], axis=1)
    for scale in (0.2, 3):  # the predicted shape depends on the stature, but the height still fits
        scaled = skinner.skin_skeletons(scale * joints)[1] / scale
        assert np.ptp(scaled[:, 2], axis=1) == pytest.approx(heights, rel=0.1)
    assert np.isfinite(skinner.skin_skeletons(np.zeros((1, 15, 3)))[1]).all()

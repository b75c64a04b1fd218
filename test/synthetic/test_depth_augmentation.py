"""Training augmentation of depth images."""

import numpy as np

from humannet_ros.synthetic.depth_augmentation import augment_depth


def test_augmentation_perturbs_depth_and_keeps_ground_truth(standing_simulator):
    changed_count = 0
    for seed in range(12):
        scene = standing_simulator.sample_scene(seed, people=2)
        before = scene.depth.copy()
        augmented = augment_depth(np.random.default_rng(seed), scene)
        valid = (before > 0) & (augmented.depth > 0)
        assert np.array_equal(scene.depth, before)
        assert augmented.people is scene.people
        assert augmented.depth.dtype == np.float32
        assert np.median(np.abs(augmented.depth[valid] / before[valid] - 1)) < 0.02
        changed_count += not np.allclose(augmented.depth, before, atol=1e-3)
    assert changed_count > 6

"""The samples and losses of the default networks' recipes."""

from itertools import count, islice

import numpy as np
import pytest
import torch

from humannet_ros.geometry.skeleton import POINT_PARTS
from humannet_ros.inference.networks import create_network
from humannet_ros.inference.weights import get_weights_path, read_weights
from humannet_ros.synthetic.bodies.skeleton_sampler import SkeletonSampler
from humannet_ros.training import trainer
from humannet_ros.training.recipes import lifting, parts, reconstruction
from humannet_ros.training.recipes.registry import get_recipe
from humannet_ros.training.recipes.sampling import replay_items


def test_replay_buffer_yields_each_item_about_reuse_count_times():
    counter = count()
    items = replay_items(
        np.random.default_rng(0), lambda: [next(counter)], reuse_count=4, capacity=50
    )
    assert len(set(islice(items, 4000))) == pytest.approx(1000, rel=0.05)


def test_mirrored_crops_have_consistent_labels(standing_simulator, tmp_path):
    samples = reconstruction.generate_samples(
        np.random.default_rng(0), standing_simulator, reuse_count=1, output_directory=tmp_path
    )
    for sample in islice((sample for sample in samples if sample["is_person"]), 16):
        joints, hip_frame = sample["joints"], sample["rotations"][0]
        assert np.linalg.det(hip_frame) > 0.99
        assert (joints[6] - joints[12]) @ hip_frame[:, 1] > 0.03  # y points to the person's left
        left_hand = sample["body"][:, POINT_PARTS == 5].mean(axis=1)
        assert np.linalg.norm(left_hand - joints[5]) < 0.15


@pytest.mark.parametrize("name", ["lifting", "skinning"])
def test_skeleton_network_fits_one_batch(monkeypatch, name):
    monkeypatch.setattr(lifting, "_BASIS_SAMPLE_COUNT", 3000)
    sampler = SkeletonSampler(np.tile(np.eye(3), (600, 19, 1, 1)), "validation")
    torch.manual_seed(0)
    network, recipe = create_network(name), get_recipe(name)
    recipe.initialize_network(network, sampler)
    assert all(buffer.any() for buffer in network.buffers())
    sample = next(recipe.generate_samples(np.random.default_rng(0), sampler, reuse_count=1))
    batch = {key: torch.tensor(value[None, :64]) for key, value in sample.items()}
    optimizer, losses = torch.optim.Adam(network.parameters(), 1e-3), []
    for _ in range(12):
        loss = recipe.compute_loss(network, batch)[0]
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < 0.95 * losses[0]


@pytest.mark.usefixtures("color_models")
def test_part_model_trains_and_saves_no_backbone_weights(data_dir, tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "BATCH_SIZE", 4)
    dataset = parts.load_source(data_dir, "validation")
    config = trainer.TrainingConfig(network_name="parts", output_directory=tmp_path, minutes=1e-9)
    (progress,) = trainer.Trainer(config, dataset, dataset).train()
    assert progress.validation["right"] > 0.7
    keys = read_weights(get_weights_path(tmp_path, "parts"), "parts")
    assert not any(key.startswith("backbone.") for key in keys)

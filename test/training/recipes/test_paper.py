"""The HumanNet paper's losses, compared with exact solvers and with its equations."""

from itertools import islice

import numpy as np
import pytest
import torch
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist
from torch.utils.data import default_collate

from humannet_ros.evaluation.metrics import surfaces
from humannet_ros.models.paper.clipping import PAPER_ANCHORS, PaperClipping
from humannet_ros.models.paper.pointnet import PointNet
from humannet_ros.models.paper.reconstruction import PaperReconstruction
from humannet_ros.training.optimizer import Optimizer
from humannet_ros.training.recipes.paper import clipping as paper_clipping
from humannet_ros.training.recipes.paper import cloud_losses
from humannet_ros.training.recipes.paper import reconstruction as paper_reconstruction


@pytest.mark.parametrize(("count", "offset"), [(16, 0), (256, 0), (576, 0.05), (256, 0.5)])
def test_training_emd_is_within_1_mm_of_exact_assignment(count, offset):
    a, b = np.random.default_rng(count).normal(0, (0.1, 0.5, 0.1), (2, count, 3))
    a[: count // 4] = a[0]  # an untrained network outputs coincident points
    exact = surfaces.compute_emd(a, b + offset)
    actual = cloud_losses.compute_emd(torch.tensor(a[None]), torch.tensor(b[None] + offset)).item()
    assert exact - 1e-6 <= actual <= exact + 0.001


def test_expansion_penalty_sums_long_spanning_tree_edges():
    patches = np.random.default_rng(0).normal(size=(16, 25, 3)) ** 3
    trees = [minimum_spanning_tree(cdist(patch, patch)).data for patch in patches]
    expected = sum(edges[edges >= 1.5 * edges.mean()].sum() for edges in trees) / (16 * 25)
    actual = cloud_losses.compute_expansion_penalty(torch.tensor(patches.reshape(1, -1, 3)))
    assert actual.item() == pytest.approx(expected)


def test_sparse_pooling_gradient_matches_dense_pooling():
    torch.manual_seed(0)
    encoder, points, output_gradient = PointNet(3, 1.0), torch.randn(3, 50, 3), torch.randn(3, 1024)
    encoder.norm = torch.nn.Identity()
    sparse, dense = (
        torch.autograd.grad(
            encoder.train(mode)(points)[1], list(encoder.parameters()), output_gradient
        )
        for mode in (True, False)
    )
    torch.testing.assert_close(sparse, dense, atol=1e-3, rtol=1e-3)


def test_box_loss_uses_nearest_anchor_and_skips_empty_scenes():
    network, box = PaperClipping(), torch.tensor([[0, 0, 4.5, *PAPER_ANCHORS[2]]] * 2)
    codes = torch.zeros(2, 4, 7)
    codes[:, 0, :6], codes[:, 2, 0], codes[:, 2, 3] = 9, 0.5, 0.05
    actual = paper_clipping.compute_clipping_loss(network, codes, box, torch.tensor([1.0, 0.0]))
    box_terms = (0.5 - 0.05) / 3 + 0.5 * 0.05**2 / 0.1 / 3  # Eqs. 5 and 6
    assert actual.tolist() == pytest.approx([box_terms + np.log(2), np.log(2)])


def create_batch(recipe, simulator, output_directory):
    samples = recipe.generate_samples(
        np.random.default_rng(0), simulator, reuse_count=1, output_directory=output_directory
    )
    return recipe.subsample_batch(default_collate(list(islice(samples, 4))), 0)


def test_surface_loss_is_gated_by_clipping_loss(standing_simulator, tmp_path):
    batch = create_batch(paper_reconstruction, standing_simulator, tmp_path)
    for loss, has_gradient in ((0.31, False), (0.29, True)):
        network = PaperReconstruction()
        batch["loss"][:] = loss
        paper_reconstruction.compute_loss(network, batch)[0].backward()
        for layer in (network.decoders.points, network.residual.offset_head):
            assert layer.weight.grad.any() == has_gradient


@pytest.mark.parametrize(
    ("recipe", "network_class"),
    [(paper_clipping, PaperClipping), (paper_reconstruction, PaperReconstruction)],
)
def test_new_network_fits_one_batch(standing_simulator, tmp_path, recipe, network_class):
    torch.manual_seed(0)
    network, batch = network_class(), create_batch(recipe, standing_simulator, tmp_path)
    recipe.initialize_network(network, standing_simulator)
    optimizer, losses = Optimizer(network, ("encoder.", *recipe.OUTPUT_LAYERS)), []
    for _ in range(4):
        losses.append(recipe.compute_loss(network, batch)[0])
        optimizer.learning_rate.fill_(3e-4)
        optimizer.step(losses[-1])
    assert losses[-1] < losses[0]

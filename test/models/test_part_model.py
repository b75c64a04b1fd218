"""The layers of the part model, against their definitions in Layered Pose."""

import cv2
import numpy as np
import pytest
import torch

from humannet_ros.inference.weights import ASSETS_DIRECTORY, get_weights_path, read_weights
from humannet_ros.models.color.mrf import SpatialMrf, compute_cell_centers, find_candidates
from humannet_ros.models.color.part_hierarchy import (
    HEATMAP_JOINTS,
    LEVEL_SIZES,
    LEVELS,
    REST_POSE,
    PartVisibility,
    compute_part_membership,
)
from humannet_ros.models.paper.fourier_hog import FourierHog


@pytest.mark.parametrize(("degrees", "tolerance"), [(90, 0.001), (37, 0.25), (200, 0.25)])
def test_fourier_channels_are_rotation_invariant(degrees, tolerance):
    noise = np.random.default_rng(0).random((128, 128), np.float32)
    luma, center = 8 * cv2.GaussianBlur(noise, (0, 0), 3), (64.5, 64.5)  # of cell (16, 16)

    def compute_features(angle, shift=0):
        matrix = cv2.getRotationMatrix2D(center, angle, 1) + np.array([0, 0, shift])
        rotated = torch.tensor(cv2.warpAffine(luma, matrix, (128, 128)))
        return FourierHog()(rotated[None, None])[0, :, 16, 16]

    # The cell grid is square, so only quarter rotations are exact.
    change_by_shift = (compute_features(0, shift=20) - compute_features(0)).norm()
    assert (compute_features(degrees) - compute_features(0)).norm() < tolerance * change_by_shift


def test_hierarchy_has_26_distinct_parts_in_four_levels():
    assert LEVEL_SIZES == [8, 6, 7, 5]
    assert len({frozenset(part) for level in LEVELS for part in level}) == 26


def test_visibility_follows_equations_1_and_2():
    torch.manual_seed(0)
    model, scores = PartVisibility(), torch.randn(3, 26)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter)
    unary = model.gains * scores + model.biases
    level_1 = unary[:, :8].sigmoid()
    level_2 = (unary[:, 8:14] + level_1 @ model.couplings[0]).sigmoid()
    torch.testing.assert_close(model(scores).sigmoid()[:, :14], torch.cat([level_1, level_2], 1))


def test_rbm_couples_an_arm_to_its_two_segments():
    torch.manual_seed(0)
    visible_joints = (torch.rand(1500, 13) < 0.8).float()
    model = PartVisibility()
    model.pretrain_as_rbm((visible_joints @ compute_part_membership().T > 0.99).float())
    left_arm_couplings = model.couplings[0][:, 0]
    assert left_arm_couplings[:2].min() > left_arm_couplings[2:].max() + 0.5


def test_candidates_are_distinct_peaks_with_subpixel_positions():
    centers = compute_cell_centers(torch.device("cpu"))
    peaks = {(61.0, 100.3): 0.6, (180.4, 47.0): 0.4}
    heatmap = sum(
        weight * (-((centers - x) ** 2 + (centers[:, None] - y) ** 2) / 24).exp()
        for (x, y), weight in peaks.items()
    )
    pixels, mass = find_candidates((heatmap / heatmap.sum())[None, None])
    np.testing.assert_allclose(pixels[0, 0, :2], list(peaks), atol=0.3)
    np.testing.assert_allclose(mass[0, 0], [0.6, 0.4, 0, 0], atol=0.02)


def test_trained_mrf_prefers_a_weaker_knee_candidate_that_fits_the_body():
    arrays = read_weights(get_weights_path(ASSETS_DIRECTORY, "parts"), "parts")
    model = SpatialMrf(13)
    model.load_state_dict({key: torch.tensor(arrays[f"mrf.{key}"]) for key in model.state_dict()})
    pixels = (16 * torch.tensor(REST_POSE) + 127.5)[None, :, None].repeat(1, 1, 2, 1)
    mass = torch.tensor([0.9, 0.01]).repeat(1, 13, 1)
    knee = HEATMAP_JOINTS.index("left_knee")
    pixels[0, knee, 0], mass[0, knee] = torch.tensor([20.0, 30.0]), torch.tensor([0.55, 0.4])
    selected = model(pixels, mass)[0].argmax(dim=1)
    assert selected.tolist() == [int(joint == knee) for joint in range(13)]

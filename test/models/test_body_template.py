"""The body template, against the simulator's body model."""

import numpy as np
import pytest
import torch

from humannet_ros.geometry.skeleton import POINT_PARTS
from humannet_ros.models.body_template import BodyTemplate
from humannet_ros.models.depth.reconstruction import ALL_POINTS
from humannet_ros.models.shapes import SHAPE_COEFFICIENT_COUNT
from humannet_ros.synthetic.bodies.body_bank import BodyBank, RestBody, compute_part_weights
from humannet_ros.synthetic.bodies.rig import make_rotation
from humannet_ros.training.recipes.reconstruction import fill_template


@pytest.fixture(scope="module")
def bank():
    return BodyBank()


def test_template_skinning_matches_the_simulator(bank):
    template = BodyTemplate()
    fill_template(template, bank)
    shape = bank.shapes[0, :SHAPE_COEFFICIENT_COUNT]
    rest = bank.mean + (shape @ bank.basis[:SHAPE_COEFFICIENT_COUNT]).reshape(-1, 3)
    pose = np.tile(make_rotation(0.3, -0.2, 1.0), (19, 1, 1))
    pose[4:6], pose[12:15] = pose[0] @ make_rotation(y=-1.2), pose[0] @ make_rotation(y=-0.8)
    vertices, joints = bank.pose_body(RestBody(rest[:-20], rest[-20:].astype(float), shape), pose)
    inputs = [torch.tensor(array[None]).float() for array in (joints, pose[:16], shape)]
    body, _ = template(*inputs, ALL_POINTS)
    errors = np.linalg.norm(body[0].numpy().T - bank.surface @ vertices, axis=1)
    assert errors.mean() < 0.001
    assert errors.max() < 0.02  # at bent joints, skinning and interpolation do not commute


def test_point_labels_match_the_body_bank(bank):
    parts = (bank.surface @ compute_part_weights(bank.weights)).argmax(axis=1)
    np.testing.assert_array_equal(POINT_PARTS, parts)

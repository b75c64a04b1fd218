"""Shared by the HumanNet paper's recipes: scene sampling and encoder initialization."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from humannet_ros.depth.paper.point_clouds import compute_level_axes
from humannet_ros.geometry.camera import Camera
from humannet_ros.geometry.mounting import LEVEL_UP
from humannet_ros.models.paper.pointnet import GLOBAL_FEATURE_COUNT, PointNet
from humannet_ros.synthetic.scenes.turntable import Turntable
from humannet_ros.synthetic.simulator import SimulatedPerson, Simulator

SUBSAMPLING_END = 0.88
"""Fraction of a run after which clouds are no longer subsampled."""
NO_BOX = np.array([0, 0, 4.5, 1, 1, 1], np.float32)
_EMPTY_TURNTABLE_FRACTION, _EMPTY_ROOM_FRACTION = 0.03, 0.4
_MIN_VISIBLE_FRACTION = 0.4


class SinglePersonScene(NamedTuple):
    """A frame with at most one person, the level frame's `axes`, and the (6,) `box` in them."""

    depth: np.ndarray
    camera: Camera
    axes: np.ndarray
    person: SimulatedPerson | None
    box: np.ndarray


def sample_single_person_scene(
    rng: Generator, simulator: Simulator, *, room: bool
) -> SinglePersonScene:
    """Sample a turntable scene, or if `room` is set a furnished room with sensor noise."""
    while True:
        seed = rng.integers(2**62, size=2).tolist()
        if room:
            scene = simulator.sample_scene(seed, people=int(rng.random() > _EMPTY_ROOM_FRACTION))
        else:
            scene = Turntable(simulator).sample_training_scene(
                seed, empty=rng.random() < _EMPTY_TURNTABLE_FRACTION
            )
        # Without TF, the camera is assumed to be level.
        axes = compute_level_axes(
            scene.up if rng.random() < 0.5 or scene.up[1] > -0.97 else LEVEL_UP
        )
        if not scene.people:
            return SinglePersonScene(scene.depth, scene.camera, axes, None, NO_BOX)
        person, depth = scene.people[0], scene.depth
        if person.visible >= _MIN_VISIBLE_FRACTION:
            if room and rng.random() < 0.3:  # some sensors and datasets remove the background
                depth = np.where(scene.instance_map == 0, depth, np.float32(0))
            vertices = axes.T @ person.vertices.T
            low, high = vertices.min(axis=1), vertices.max(axis=1)
            return SinglePersonScene(
                depth, scene.camera, axes, person, np.r_[(low + high) / 2, high - low]
            )


@torch.no_grad()
def initialize_encoder(encoder: PointNet, points: Tensor, centers: Tensor) -> None:
    """Initialize each feature to the distance from one of (M, 3) `centers` to the cloud.

    With random weights, max pooling selects only the cloud's outermost points, and interior points
    get no gradient. `points` are (N, 3) example inputs of the encoder.
    """
    centers = centers[torch.randint(len(centers), (GLOBAL_FEATURE_COUNT,))] + 0.15 * torch.randn(
        GLOBAL_FEATURE_COUNT, 3
    )
    hidden, proximity = encoder.compute_point_features(points)[1], -torch.cdist(points, centers)
    hidden, proximity = hidden - hidden.mean(dim=0), proximity - proximity.mean(dim=0)
    gram = hidden.T @ hidden + 1e-3 * len(points) * torch.eye(hidden.shape[1])
    weight = torch.linalg.solve(gram, hidden.T @ proximity).T
    encoder.linear3.weight.copy_(0.15 * weight / weight.std())

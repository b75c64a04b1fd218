"""Shared by the depth recipes: scene sampling, ground truth boxes and a replay buffer."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np
from numpy.random import Generator

from humannet_ros.geometry.boxes import Box, compute_upright_axes
from humannet_ros.synthetic.depth_augmentation import augment_depth
from humannet_ros.synthetic.scenes.hard_scenes import sample_hard_scene
from humannet_ros.synthetic.simulator import Scene, SimulatedPerson, Simulator

Sample = dict[str, np.ndarray]
Item = TypeVar("Item")
_HARD_SCENE_FRACTION, _DEPTH_AUGMENTATION_FRACTION = 0.36, 0.3
MIN_VISIBLE_FRACTION = 0.06
"""People with a smaller visible fraction are neither positives nor negatives."""


def sample_training_scene(rng: Generator, simulator: Simulator) -> Scene:
    """Sample a regular or a hard scene, with depth augmentation in some samples."""
    seed = rng.integers(2**62, size=2).tolist()
    scene = (
        sample_hard_scene(simulator, seed)
        if rng.random() < _HARD_SCENE_FRACTION
        else simulator.sample_scene(seed)
    )
    return augment_depth(rng, scene) if rng.random() < _DEPTH_AUGMENTATION_FRACTION else scene


def compute_ground_truth_box(
    person: SimulatedPerson, up: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the center and size of the upright box around `person` that faces the camera."""
    box = Box.from_points(person.vertices, compute_upright_axes(person.joints[0], up))
    return box.center, box.size


def replay_items(
    rng: Generator, generate_items: Callable[[], Sequence[Item]], *, reuse_count: int, capacity: int
) -> Iterator[Item]:
    """Yield each item of `generate_items` about `reuse_count` times, from a replay buffer."""
    buffer: list[Item] = []
    while True:
        for item in generate_items():
            if len(buffer) < capacity:
                buffer.append(item)
            else:
                buffer[rng.integers(capacity)] = item
            yield item
            for _ in range((reuse_count - 1) * len(buffer) // capacity):
                yield buffer[rng.integers(len(buffer))]

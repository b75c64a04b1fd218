"""Training-only scenes of frequent false negatives and false positives. No protocol uses them."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from humannet_ros.synthetic.scenes.hard_scenes.home import sample_home_scene
from humannet_ros.synthetic.scenes.hard_scenes.occlusion import (
    sample_doorway_scene,
    sample_real_furniture_scene,
)
from humannet_ros.synthetic.scenes.hard_scenes.office import sample_office_scene
from humannet_ros.synthetic.simulator import Scene, Simulator

_RARE_POSTURE_FRACTIONS = {
    "recorded": 0.35,
    "seated": 0.1,
    "wheelchair": 0.15,
    "floor": 0.2,
    "lying": 0.2,
}
_CHILD_FRACTION = 0.35


def sample_rare_posture_scene(simulator: Simulator, rng: Generator) -> Scene:
    """Sample a regular room with more children, wheelchairs and people on the floor."""
    seed = rng.integers(2**62, size=2).tolist()
    return simulator.sample_scene(
        seed, postures=_RARE_POSTURE_FRACTIONS, child_fraction=_CHILD_FRACTION
    )


_SAMPLER_FRACTIONS = {
    sample_rare_posture_scene: 0.28,
    sample_office_scene: 0.22,
    sample_home_scene: 0.18,
    sample_real_furniture_scene: 0.17,
    sample_doorway_scene: 0.15,
}


def sample_hard_scene(simulator: Simulator, seed: int | Sequence[int]) -> Scene:
    """Sample a scene from a randomly chosen sampler of this package."""
    rng = np.random.default_rng(seed)
    return list(_SAMPLER_FRACTIONS)[
        rng.choice(len(_SAMPLER_FRACTIONS), p=list(_SAMPLER_FRACTIONS.values()))
    ](simulator, rng)

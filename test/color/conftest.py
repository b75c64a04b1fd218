"""Fixtures of the lifting and skinning tests."""

from functools import cache

import numpy as np
import pytest

from humannet_ros import Config
from humannet_ros.pipeline.devices import create_network_loader
from humannet_ros.synthetic.bodies.skeleton_sampler import SkeletonSampler


@pytest.fixture(scope="session")
def load_cached_network():
    return cache(create_network_loader(Config(device="cpu", threads=1), "cpu"))


@pytest.fixture(scope="session")
def skeleton_sampler():
    """Samples the rest pose, and the gestures and seated poses generated from it."""
    return SkeletonSampler(np.tile(np.eye(3), (600, 19, 1, 1)), "validation")

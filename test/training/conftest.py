"""Fixtures that make training runs small."""

from contextlib import contextmanager
from resource import RLIMIT_FSIZE, getrlimit, setrlimit

import numpy as np
import pytest

from humannet_ros.synthetic.pack import PACK_FILE, write_pack
from humannet_ros.training import trainer
from humannet_ros.training.recipes import clipping, reconstruction


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(trainer, "_VALIDATION_BATCHES", 2)
    monkeypatch.setattr(trainer, "_WARMUP_STEPS", 2)
    for recipe in (clipping, reconstruction):
        monkeypatch.setattr(recipe, "BATCH_SIZE", 6)


@pytest.fixture(scope="session")
def pack_directory(tmp_path_factory):
    """A data directory whose only recorded pose is standing."""
    directory, poses = tmp_path_factory.mktemp("pack"), np.tile(np.eye(3), (1, 19, 1, 1))
    write_pack(directory / PACK_FILE, {"training": poses, "validation": poses}, [])
    return directory


@pytest.fixture
def limit_file_size():
    """A context in which writes beyond `byte_count` fail, as on a full disk."""

    @contextmanager
    def apply_limit(byte_count):
        previous = getrlimit(RLIMIT_FSIZE)
        setrlimit(RLIMIT_FSIZE, (byte_count, previous[1]))
        try:
            yield
        finally:
            setrlimit(RLIMIT_FSIZE, previous)

    return apply_limit

"""The training loop, with a clock that advances 1 s per step."""

import shutil
import signal
from itertools import count

import numpy as np
import pytest
import torch

from humannet_ros.errors import ConfigError, WeightsError
from humannet_ros.inference.networks import load_network
from humannet_ros.inference.weights import ASSETS_DIRECTORY, get_weights_path, read_weights
from humannet_ros.training.metrics_logger import MetricsLogger, TrainingProgress
from humannet_ros.training.stop_request import StopRequest
from humannet_ros.training.trainer import Trainer, TrainingConfig

pytestmark = pytest.mark.usefixtures("small_batches")
DEPTH_NETWORKS = ("clipping", "reconstruction")


@pytest.fixture
def create_trainer(standing_simulator, tmp_path):
    def create(name, step_count, **options):
        minutes = (step_count - 0.5) / 60
        config = TrainingConfig(
            network_name=name, output_directory=tmp_path, minutes=minutes, **options
        )
        return Trainer(config, standing_simulator, standing_simulator)

    return create


@pytest.fixture
def run_training(create_trainer):
    def run(*arguments, **options):
        return list(create_trainer(*arguments, **options).train(clock=count().__next__))

    return run


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.mark.parametrize("name", DEPTH_NETWORKS)
def test_loss_decreases_from_scratch_and_run_resumes(run_training, tmp_path, name):
    first = run_training(name, 2, initial_weights=None)
    resumed = run_training(name, 30, initial_weights=None)
    assert [step.samples for step in first + resumed] == list(range(6, 186, 6))
    assert resumed[-1].validation["loss"] < 0.97 * first[-1].validation["loss"]
    assert run_training(name, 30) == []
    load_network(get_weights_path(tmp_path, name), name)


@pytest.mark.parametrize("name", DEPTH_NETWORKS)
def test_run_starts_from_shipped_weights(run_training, tmp_path, name):
    run_training(name, 1, learning_rate=1e-3)
    before = read_weights(get_weights_path(ASSETS_DIRECTORY, name), name)
    after = read_weights(get_weights_path(tmp_path, name), name)
    for key in ("vote_head.weight", "backbone.merge.0.0.weight"):  # AdamW, Muon
        assert 0 < np.abs(after[key] - before[key]).max() < 0.02


@pytest.mark.parametrize("version", [1, 2])
def test_checkpoint_of_earlier_format_resumes(run_training, tmp_path, version):
    run_training("reconstruction", 1)
    path = tmp_path / "reconstruction.checkpoint"
    state = torch.load(path)
    points = state["network"]["template.points"]
    state["network"] = {
        key.replace("backbone.", "trunk.").replace("vote_head.", "cells."): tensor
        for key, tensor in state["network"].items()
    }
    state["format"] = "2"
    if version == 1:
        del state["format"]
        points = points[..., np.load(ASSETS_DIRECTORY / "format_1_rows.npy").tolist()]
        assert not torch.equal(points, state["network"]["template.points"])
    torch.save(state, path)
    assert [step.samples for step in run_training("reconstruction", 2)] == [12]
    assert torch.equal(torch.load(path)["network"]["template.points"], points)


def test_weights_without_checkpoint_are_not_overwritten(run_training, tmp_path):
    shutil.copy(get_weights_path(ASSETS_DIRECTORY, "clipping"), tmp_path)
    with pytest.raises(ConfigError, match="would overwrite"):
        run_training("clipping", 1)


@pytest.mark.parametrize("content", [b"", b"corrupt"])
def test_corrupt_checkpoint_error_names_the_file(run_training, tmp_path, content):
    (tmp_path / "clipping.checkpoint").write_bytes(content)
    with pytest.raises(WeightsError, match=r"cannot resume from .*clipping\.checkpoint"):
        run_training("clipping", 1)


def test_finished_checkpoint_restores_missing_or_stale_weights(run_training, tmp_path):
    run_training("clipping", 1)
    path = get_weights_path(tmp_path, "clipping")
    expected = read_weights(path, "clipping")
    shipped_path = get_weights_path(ASSETS_DIRECTORY, "clipping")
    for invalidate_weights in (path.unlink, lambda: shutil.copy(shipped_path, path)):
        invalidate_weights()
        assert run_training("clipping", 1) == []
        np.testing.assert_equal(read_weights(path, "clipping"), expected)


def test_full_disk_keeps_previous_files(create_trainer, tmp_path, limit_file_size):
    trainer = create_trainer("clipping", 1)
    trainer.save_state()
    expected = read_files(tmp_path)
    trainer.sample_count += 1
    with pytest.raises(OSError, match=r"cannot write .*\.checkpoint"), limit_file_size(100_000):
        trainer.save_state()
    assert read_files(tmp_path) == expected


@pytest.mark.parametrize("validation", [{}, {"loss": 1.0}], ids=["tensorboard", "jsonl"])
def test_full_disk_leaves_no_partial_log_record(tmp_path, limit_file_size, validation):
    progress = TrainingProgress(1.0, 6, {"loss": 2.0}, validation)
    logger = MetricsLogger(tmp_path, "clipping", tensorboard=not validation)
    for _ in range(20):
        logger.log_step(progress, 1e-3)
    (path,) = (path for path in tmp_path.rglob("*") if path.is_file())
    expected = path.read_bytes()
    with pytest.raises(OSError, match=path.name), limit_file_size(len(expected) + 10):
        logger.log_step(progress, 1e-3)
    assert path.read_bytes() == expected


def test_diverged_network_does_not_replace_previous_files(create_trainer, tmp_path):
    trainer = create_trainer("clipping", 1)
    trainer.save_state()
    expected = read_files(tmp_path)
    next(trainer.network.parameters()).data.fill_(1e6)  # overflows float16
    with pytest.raises(WeightsError, match=r"diverged.*--rate"):
        trainer.save_state()
    assert read_files(tmp_path) == expected


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_saves_the_last_step(create_trainer, run_training, tmp_path, signal_number):
    stop, previous_handler = StopRequest(), signal.getsignal(signal_number)
    with stop.handle_signals():
        for progress in create_trainer("clipping", 3).train(stop, count().__next__):
            if progress.samples == 12:
                signal.raise_signal(signal_number)
    assert stop.signal_number == signal_number
    assert signal.getsignal(signal_number) is previous_handler
    load_network(get_weights_path(tmp_path, "clipping"), "clipping")
    assert [step.samples for step in run_training("clipping", 3)] == [18]

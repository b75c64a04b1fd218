"""`humannet train`, on a pack whose only recorded pose is standing."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from humannet_ros.inference.weights import get_weights_path, read_weights
from humannet_ros.synthetic.pack import PACK_FILE, write_pack
from humannet_ros.training import trainer
from humannet_ros.training.recipes import clipping, reconstruction

# The command with small batches; it prints a line after each step.
SCRIPT = """
import sys
from humannet_ros.cli import main
from humannet_ros.training.metrics_logger import MetricsLogger
from humannet_ros.training.recipes import clipping

if __name__ == "__main__":
    clipping.BATCH_SIZE = 2
    MetricsLogger.log_step = lambda *_: print("step", flush=True)
    main(sys.argv[1:])
"""
OPTIONS = ("train", ".", "--device=cpu", "--output=run")


@pytest.fixture(autouse=True)
def _write_standing_pack(tmp_path):
    poses = np.tile(np.eye(3), (1, 19, 1, 1))
    write_pack(tmp_path / PACK_FILE, {"training": poses, "validation": poses}, [])


def test_command_trains_both_depth_networks(real_humannet, monkeypatch):
    monkeypatch.setattr(trainer, "_VALIDATION_BATCHES", 1)
    for recipe in (clipping, reconstruction):
        monkeypatch.setattr(recipe, "BATCH_SIZE", 4)
    result = real_humannet(*OPTIONS, "--minutes=0.001")
    assert result.status == 0
    assert result.err.count("validation: loss") == 2
    assert "Use the result with --weights run" in result.err
    for name in ("clipping", "reconstruction"):
        read_weights(get_weights_path(Path("run"), name), name)


@pytest.mark.parametrize("minutes", ["0", "nan", "inf"])
def test_invalid_minutes_are_rejected(real_humannet, minutes):
    result = real_humannet(*OPTIONS, "--minutes", minutes)
    assert result.status == 1
    assert "--minutes must be finite and above 0" in result.err


def test_sigterm_to_process_group_saves_despite_dead_workers(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    with subprocess.Popen(
        [sys.executable, "script.py", *OPTIONS, "--workers=1"],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            process.stdout.readline()
            os.killpg(process.pid, signal.SIGTERM)
            messages = process.communicate(timeout=120)[1]
        finally:
            process.kill()
    assert process.returncode == 128 + signal.SIGTERM, messages
    assert "Stopped by SIGTERM" in messages
    assert "Traceback" not in messages
    assert "Use the result" not in messages
    assert torch.load(tmp_path / "run/clipping.checkpoint")["samples"] >= 2
    read_weights(get_weights_path(tmp_path / "run", "clipping"), "clipping")

"""Two CPU ranks under torchrun, on loopback."""

import json
import os
import socket
import subprocess
import sys

import numpy as np
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from humannet_ros.inference.weights import ASSETS_DIRECTORY, find_weights, read_weights

# The command with small batches; each rank also saves its first batch and final weights.
SCRIPT = """
import os, sys, torch
from humannet_ros.cli import main
from humannet_ros.training import trainer
from humannet_ros.training.recipes import clipping

trainer._VALIDATION_BATCHES, trainer._WARMUP_STEPS, clipping.BATCH_SIZE = 1, 1, 2
compute_loss, recorded = clipping.compute_loss, {}

def record_and_compute_loss(network, batch):
    recorded.setdefault("depth", batch["depth"])
    recorded["weights"] = list(network.parameters())
    return compute_loss(network, batch)

clipping.compute_loss = record_and_compute_loss
try:
    main(sys.argv[1:])
finally:
    torch.save(recorded, f"rank{os.environ['RANK']}.pt")
"""


def test_two_ranks_get_different_batches_and_equal_weights(pack_directory, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    launch_options = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    train = [
        "train",
        pack_directory,
        "--tier=clipping",
        "--device=cpu",
        "--minutes=0.002",
        "--output=run",
    ]
    result = subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", *launch_options, "script.py", *train],
        cwd=tmp_path,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("clipping on cpu in 2 processes") == 1
    first, second = (torch.load(tmp_path / f"rank{rank}.pt") for rank in (0, 1))
    assert not first["depth"].equal(second["depth"])
    assert all(a.equal(b) for a, b in zip(first["weights"], second["weights"], strict=True))

    output_directory = tmp_path / "run"
    before, after = (
        read_weights(find_weights(directory, "clipping"), "clipping")
        for directory in (ASSETS_DIRECTORY, output_directory)
    )
    assert (before["vote_head.weight"] != after["vote_head.weight"]).any()
    (line,) = map(json.loads, (output_directory / "clipping.jsonl").read_text().splitlines())
    (point,) = (
        EventAccumulator(str(output_directory / "tensorboard/clipping"))
        .Reload()
        .Scalars("validation/loss")
    )
    assert (point.step, point.value) == (line["samples"], np.float32(line["validation"]["loss"]))
    assert line["samples"] % 4 == 0

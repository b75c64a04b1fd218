"""The torch backend. Nothing here needs OpenVINO, and only the "cuda" cases need a GPU."""

import subprocess
import sys
import traceback
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

from humannet_ros import Config, Pipeline
from humannet_ros.depth.estimator import DepthEstimator
from humannet_ros.inference.networks import create_network, set_precision
from humannet_ros.inference.pretrained import list_missing_models
from humannet_ros.inference.registry import NETWORKS
from humannet_ros.pipeline import devices

requires_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
TORCH_DEVICES = ["cpu", pytest.param("cuda", marks=requires_gpu)]
NETWORK_OPTIONS = {
    "parts": [{"fourier": False}, {"heavy": True}],
    "paper_reconstruction": [{}, {"residual": True}],
}
CAPTURED_NETWORKS = [
    (name, options)
    for name, spec in NETWORKS.items()
    for options in NETWORK_OPTIONS.get(name, [{}])
    if spec.batch_sizes
]


class HostTransferRecorder(TorchFunctionMode):
    """Records the source lines that would copy a constant, an index list or an array to a GPU."""

    def __init__(self):
        super().__init__()
        self.source_lines = []

    def __torch_function__(self, function, _types, args=(), kwargs=None):
        name = function.__name__
        index = args[1] if name in ("__getitem__", "__setitem__") else ()
        indices = index if isinstance(index, tuple) else (index,)
        if (
            name in ("tensor", "as_tensor", "new_tensor")
            or any(isinstance(part, (list, np.ndarray)) for part in indices)
            or any(torch.is_tensor(x) and x.is_cpu and x.ndim for x in (*args, *indices))
        ):
            self.source_lines.append(traceback.format_stack(limit=2)[0])
        return function(*args, **(kwargs or {}))


def list_host_transfers(network, inputs):
    """Run `network` on the meta device, which also raises on any synchronization."""
    inputs = [tensor.to("meta") for tensor in inputs]
    with torch.no_grad(), HostTransferRecorder() as recorder:
        network(*inputs)
    return recorder.source_lines


@pytest.mark.parametrize(("name", "options"), CAPTURED_NETWORKS)
def test_network_has_no_host_transfer_or_synchronization(name, options, monkeypatch):
    if NETWORKS[name].pretrained and list_missing_models(""):
        pytest.skip("needs `humannet download`")
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # unsupported on meta
    network = create_network(name, **options).eval()
    set_precision(network, torch.float16)
    assert list_host_transfers(network.to("meta"), network.create_example_inputs()) == []


def test_recorder_detects_an_index_list():
    assert list_host_transfers(lambda x: x[[1, 0]], [torch.ones(2)])


@pytest.mark.parametrize("device", TORCH_DEVICES)
def test_output_does_not_depend_on_the_batch(device):
    run_network = devices.create_torch_loader(Config(), device)("reconstruction")
    crops = np.random.default_rng(0).uniform(2.8, 3.2, (3, 96, 96)).astype(np.float32)
    geometry = np.tile(np.float32([0, 0, 1, 0, -1, 0, 0.5, 0.6, 1.7, 0, 0, 0, 3, 0.35]), (3, 1))
    batched, single = run_network(crops, geometry)[2], run_network(crops[2:], geometry[2:])[2]
    np.testing.assert_allclose(batched[2], single[0], atol=0.01)
    assert np.abs(batched[0] - batched[2]).max() > 0.01


@pytest.mark.parametrize("device", TORCH_DEVICES)
def test_float16_matches_float32(device, detect_check_people):
    float16 = DepthEstimator.from_loader(devices.create_torch_loader(Config(), device))
    float32 = DepthEstimator.from_loader(devices.create_torch_loader(Config(), "cpu", dtype=None))
    for actual, expected in zip(*map(detect_check_people, (float16, float32)), strict=True):
        assert abs(actual.score - expected.score) < 0.01
        assert np.linalg.norm(actual.body - expected.body, axis=1).mean() < 0.01


@requires_gpu
@pytest.mark.parametrize("device", ["auto", "cuda"])
def test_pipeline_runs_on_the_gpu(device):
    pipeline = Pipeline(Config(device=device, mode="depth"))
    assert (pipeline.device, pipeline.device_reason) == ("cuda", "")
    assert len(pipeline.process(*devices.load_check_frame())) == 3


WITHOUT_OPENVINO_SCRIPT = """
import sys
sys.modules["openvino"] = None
import torch
from humannet_ros import Config, HumanNetError, Pipeline
from humannet_ros.pipeline import devices

if not torch.cuda.is_available():  # run the CUDA code path on torch's CPU device
    create_loader = devices.create_torch_loader
    devices.create_torch_loader = lambda config, *_, **__: create_loader(config, "cpu", dtype=None)
    devices._check_cuda_available = lambda: ""
for device in ("cuda", "auto", "cpu"):
    try:
        pipeline = Pipeline(Config(device=device, mode="depth"))
        print(pipeline.device, len(pipeline.process(*devices.load_check_frame())))
    except HumanNetError as error:
        print(error)
"""


def test_only_the_cpu_device_needs_openvino():
    output = subprocess.check_output([sys.executable, "-c", WITHOUT_OPENVINO_SCRIPT], text=True)
    cuda_result, auto_result, cpu_result = output.splitlines()
    assert cuda_result == auto_result == "cuda 3"
    assert "pip install openvino" in cpu_result

"""Device selection, and the fallback from a faulty GPU."""

from dataclasses import replace

import numpy as np
import pytest

from humannet_ros import Config, Pipeline
from humannet_ros.depth.estimator import DepthEstimator
from humannet_ros.errors import ConfigError
from humannet_ros.pipeline import devices


def shift_joints(outputs):
    return [*outputs[:2], outputs[2] + 0.1, *outputs[3:]]


def raise_cuda_error(_outputs):
    raise RuntimeError("no kernel image is available")


@pytest.mark.parametrize(
    ("apply_fault", "reason"),
    [
        (shift_joints, "mm from the CPU's"),
        (lambda outputs: [output * np.nan for output in outputs], "finds 0 people"),
        (raise_cuda_error, "no kernel image"),
    ],
)
def test_auto_falls_back_from_a_faulty_gpu_with_the_reason(monkeypatch, apply_fault, reason):
    correct = DepthEstimator.from_loader(devices.create_network_loader(Config(), "cpu"))
    faulty = replace(correct, reconstruction=lambda *x: apply_fault(correct.reconstruction(*x)))

    def create_loader(_config, device, **_):
        return lambda name, **_: getattr(faulty if device == "cuda" else correct, name)

    monkeypatch.setattr(devices, "_check_cuda_available", lambda: "")
    monkeypatch.setattr(devices, "create_torch_loader", create_loader)
    pipeline = Pipeline(Config(device="auto"))
    assert pipeline.device == "cpu"
    assert reason in pipeline.device_reason
    assert len(pipeline.process(*devices.load_check_frame())) == 3


@pytest.mark.skipif(not devices._check_cuda_available(), reason="needs a machine without a GPU")
def test_requesting_an_unavailable_gpu_is_an_error():
    with pytest.raises(ConfigError, match="device is cuda, but"):
        Pipeline(Config(device="cuda"))

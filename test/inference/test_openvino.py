"""The OpenVINO backend: agreement with torch, the export cache, and process-wide side effects."""

import locale
import os
import platform
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch

from humannet_ros import Config
from humannet_ros.depth.estimator import DepthEstimator
from humannet_ros.errors import ConfigError, WeightsError
from humannet_ros.inference import openvino_export, openvino_runner
from humannet_ros.inference.networks import load_network, set_precision
from humannet_ros.inference.registry import NETWORKS
from humannet_ros.inference.weights import (
    ASSETS_DIRECTORY,
    get_weights_path,
    read_weights,
    write_weights,
)
from humannet_ros.jit.kernel_cache import get_kernel_directory
from humannet_ros.pipeline import devices

# pytest.importorskip would import OpenVINO with its telemetry enabled.
pytestmark = pytest.mark.skipif(not find_spec("openvino"), reason="OpenVINO is not installed")


def create_estimator(**config):
    return DepthEstimator.from_loader(devices.create_network_loader(Config(**config), "cpu"))


def load_lifting_network(**config):
    """Load the network that is the fastest to compile."""
    return devices.create_network_loader(Config(**config), "cpu")("lifting")


@pytest.fixture(scope="module")
def estimator():
    return create_estimator()


@pytest.fixture
def temporary_cache(tmp_path, monkeypatch):
    """An empty cache, in which exporting the lifting network copies it from the real cache."""
    weights_path = get_weights_path(ASSETS_DIRECTORY, "lifting")
    precisions = openvino_runner._detect_fast_precisions()
    source = openvino_export.ensure_exported(weights_path, "lifting", **precisions)

    def copy_export(_weights_path, _name, output_directory, **_):
        shutil.copytree(source, output_directory, dirs_exist_ok=True)

    monkeypatch.setattr(openvino_export, "_export_network", copy_export)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "humannet_ros"


def test_exported_graph_matches_torch(estimator, detect_check_people):
    reference = DepthEstimator.from_loader(devices.create_torch_loader(Config(), "cpu", dtype=None))
    assert devices.compare_estimators(estimator, reference) == ""
    for actual, expected in zip(*map(detect_check_people, (estimator, reference)), strict=True):
        assert abs(actual.score - expected.score) < 0.01
        assert np.linalg.norm(actual.body - expected.body, axis=1).mean() < 0.02  # int8


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 runs in int8")
def test_exported_graph_matches_quantized_torch_closely(estimator, detect_check_people):
    network = load_network(get_weights_path(ASSETS_DIRECTORY, "reconstruction"), "reconstruction")
    set_precision(network, None, int8=True)

    @torch.no_grad()
    def run_quantized(*inputs):
        return [output.numpy() for output in network(*map(torch.tensor, inputs))]

    reference = replace(estimator, reconstruction=run_quantized)
    for actual, expected in zip(*map(detect_check_people, (estimator, reference)), strict=True):
        assert np.linalg.norm(actual.body - expected.body, axis=1).mean() < 0.008


def test_thread_count_does_not_change_the_result(estimator, detect_check_people):
    estimators = create_estimator(threads=1), estimator
    for actual, expected in zip(*map(detect_check_people, estimators), strict=True):
        np.testing.assert_allclose(actual.body, expected.body, atol=1e-5)


AUDITED_START_SCRIPT = """
import sys
events = []
sys.addaudithook(lambda name, _: name.startswith(("socket.", "urllib.")) and events.append(name))
from humannet_ros import Config, Pipeline
from humannet_ros.pipeline.devices import load_check_frame
people = Pipeline(Config(device="cpu")).process(*load_check_frame())
imported = [name for name in ("torch", "humannet_ros.training", "rclpy") if name in sys.modules]
print(len(people), sorted(set(events) - {"socket.gethostname"}), imported)
"""


def test_start_opens_no_socket_and_a_warm_start_does_not_import_torch(tmp_path):
    # OpenVINO's telemetry is disabled when CI is set, and writes a consent file to HOME.
    environment = {k: v for k, v in os.environ.items() if k not in ("CI", "XDG_CACHE_HOME")}
    environment |= {"HOME": str(tmp_path), "NUMBA_CACHE_DIR": str(get_kernel_directory())}
    command = [sys.executable, "-c", AUDITED_START_SCRIPT]
    cold, warm = (subprocess.check_output(command, env=environment, text=True) for _ in range(2))
    assert cold.strip() == "3 [] ['torch']"
    assert warm.strip() == "3 [] []"
    assert [path.name for path in tmp_path.iterdir()] == [".cache"]


def test_loading_restores_the_locale():
    previous_locale = locale.setlocale(locale.LC_ALL)
    try:
        expected = locale.setlocale(locale.LC_ALL, "C.UTF-8")
        create_estimator()
        assert locale.setlocale(locale.LC_ALL) == expected
    finally:
        locale.setlocale(locale.LC_ALL, previous_locale)


def test_signal_is_handled_after_networks_are_freed():
    first, second, received = load_lifting_network(), load_lifting_network(), []
    del first
    del second
    previous_handler = signal.signal(signal.SIGUSR1, lambda number, _: received.append(number))
    signal.raise_signal(signal.SIGUSR1)
    signal.signal(signal.SIGUSR1, previous_handler)
    assert received == [signal.SIGUSR1]


def test_custom_weights_are_exported_and_used(estimator, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    arrays = read_weights(get_weights_path(ASSETS_DIRECTORY, "clipping"), "clipping")
    arrays["vote_head.bias"] = arrays["vote_head.bias"] - 50  # every confidence is near zero
    write_weights(get_weights_path(tmp_path, "clipping"), "clipping", arrays)
    clipping = devices.create_network_loader(Config(weights=str(tmp_path)), "cpu")("clipping")
    difference = devices.compare_estimators(replace(estimator, clipping=clipping), estimator)
    assert "finds 0 people in the check frame, and the CPU 3" in difference


def test_unwritable_cache_error_gives_the_remedy(tmp_path, monkeypatch):
    (tmp_path / "file").touch()  # unlike permissions, this also stops root
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    with pytest.raises(ConfigError, match="set XDG_CACHE_HOME"):
        load_lifting_network()


@pytest.mark.parametrize(
    ("pattern", "corrupt"),
    [
        pytest.param("*/*", lambda _: b"", id="all files empty"),
        pytest.param("*/*.b*", lambda data: data[:4096].ljust(len(data), b"\0"), id="zero weights"),
        pytest.param(
            "*/*.blob", lambda data: data[:9999] + bytes(99999) + data[109998:], id="blob"
        ),
    ],
)
def test_corrupt_cache_is_regenerated(temporary_cache, pattern, corrupt):
    network = load_network(get_weights_path(ASSETS_DIRECTORY, "lifting"), "lifting")
    random = np.random.default_rng(0)
    inputs = [random.random(t.shape, np.float32) for t in network.create_example_inputs()]
    expected = load_lifting_network()(*inputs)
    paths = list(temporary_cache.glob(pattern))
    assert paths
    for path in paths:
        path.write_bytes(corrupt(path.read_bytes()))
    np.testing.assert_equal(load_lifting_network()(*inputs), expected)


def test_export_that_does_not_compile_is_reported_and_discarded(temporary_cache, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(openvino_export, "_export_network", lambda *_, **__: None)
        with pytest.raises(WeightsError, match="cannot compile the lifting network") as raised:
            load_lifting_network()
    assert str(temporary_cache) in str(raised.value)
    load_lifting_network()


def test_source_scan_follows_every_form_of_import(tmp_path):
    sources = {
        "network.py": "from humannet_ros.blocks import (\n    Block,\n    stem,\n)\n"
        "def build():\n    import humannet_ros.late\n",
        "blocks/__init__.py": "from humannet_ros.shapes import SIZE\n",
        "blocks/stem.py": "from humannet_ros.network import build\n",
        "late.py": "",
        "shapes.py": "",
    }
    (tmp_path / "humannet_ros" / "blocks").mkdir(parents=True)
    for name, source in (sources | {"blocks/unused.py": ""}).items():
        (tmp_path / "humannet_ros" / name).write_text(source)
    paths = openvino_export.find_source_files("humannet_ros.network", tmp_path)
    assert paths == {tmp_path / "humannet_ros" / name for name in sources}


@pytest.mark.parametrize("name", NETWORKS)
def test_cache_key_covers_the_module_of_each_network(name):
    module_name = f"humannet_ros.{NETWORKS[name].class_path}".rpartition(".")[0]
    assert Path(find_spec(module_name).origin) in openvino_export.find_source_files(module_name)

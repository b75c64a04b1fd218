"""Selection of the inference device, and the network loader for each device."""

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from humannet_ros.config import Config
from humannet_ros.depth.estimator import DepthEstimator
from humannet_ros.errors import ConfigError
from humannet_ros.geometry.camera import Camera
from humannet_ros.inference.openvino_runner import OpenVinoRunner
from humannet_ros.inference.registry import NETWORKS, NetworkLoader, Runner
from humannet_ros.inference.weights import ASSETS_DIRECTORY, find_weights, resolve_weights_directory
from humannet_ros.structures.person import Person

_MAX_JOINT_ERROR = 0.03  # meters, mean over joints; int8 quantization alone causes 0.01


def select_device(config: Config) -> tuple[NetworkLoader, str, str]:
    """Return the network loader, its device, and the reason if `auto` fell back to the CPU."""
    device, reason = "cpu", ""
    if config.device != "cpu":
        reason = _check_cuda_available()
        if reason and config.device == "cuda":
            raise ConfigError(f"device is cuda, but {reason}")
        if not reason and config.device == "auto":
            reason = _check_cuda_results(config)
        device = "cpu" if reason else "cuda"
    return create_network_loader(config, device), device, reason and f"CUDA is not used: {reason}"


def create_network_loader(config: Config, device: str) -> NetworkLoader:
    """Return a loader that uses OpenVINO on `device` "cpu", and torch on "cuda"."""
    if device == "cpu":
        return _create_loader(config, partial(OpenVinoRunner, threads=config.threads))
    return create_torch_loader(config, device)


def create_torch_loader(config: Config, device: str, **runner_options: Any) -> NetworkLoader:
    """Return a loader that uses torch on any `device`. `runner_options` go to `TorchRunner`."""
    from humannet_ros.inference.torch_runner import TorchRunner

    return _create_loader(config, partial(TorchRunner, device=device, **runner_options))


def load_depth_estimator(load_network: NetworkLoader, config: Config) -> Any:
    """Load the depth estimator that `config.architecture` selects."""
    if config.architecture == "paper":
        from humannet_ros.depth.paper.estimator import PaperDepthEstimator

        return PaperDepthEstimator.from_loader(load_network)
    return DepthEstimator.from_loader(load_network)


def load_check_frame() -> tuple[np.ndarray, Camera]:
    """Return the bundled simulated depth image of three people, and its camera."""
    with np.load(ASSETS_DIRECTORY / "check_frame.npz") as frame:
        depth, intrinsics = frame["depth"], frame["intrinsics"]
    return depth, Camera(depth.shape[1], depth.shape[0], *intrinsics.tolist())


def compare_estimators(candidate: DepthEstimator, reference: DepthEstimator) -> str:
    """Return how `candidate` fails or differs from `reference` on the check frame, or ""."""
    depth, camera = load_check_frame()

    def detect_people(estimator: DepthEstimator) -> list[Person]:
        depth_meters = camera.convert_to_meters(depth)
        return estimator.estimate(depth_meters, camera, min_score=0.6, max_people=3).people

    expected = detect_people(reference)
    try:
        actual = detect_people(candidate)
    except (RuntimeError, ValueError) as error:
        return f"it failed on the check frame: {error}"
    if len(actual) != len(expected):
        return f"it finds {len(actual)} people in the check frame, and the CPU {len(expected)}"
    for person in expected:
        distances = np.linalg.norm(person.joints - [other.joints for other in actual], axis=2)
        joint_error = distances.mean(axis=1).min()
        if not joint_error < _MAX_JOINT_ERROR:
            return f"its joints in the check frame are {1000 * joint_error:.0f} mm from the CPU's"
    return ""


def _create_loader(config: Config, create_runner: Callable[..., Runner]) -> NetworkLoader:
    directory = resolve_weights_directory(config.weights)

    def load_network(name: str, **options: Any) -> Runner:
        weights_path = find_weights(directory, name) if NETWORKS[name].trained else None
        return create_runner(weights_path, name, models=config.models, **options)

    return load_network


def _check_cuda_available() -> str:
    """Return why CUDA is unavailable, or ""."""
    try:
        ctypes.CDLL("libcuda.so.1")  # importing torch to find out would cost a second and 200 MB
    except OSError:
        return "no NVIDIA driver is installed"
    import torch

    return "" if torch.cuda.is_available() else f"torch {torch.__version__} finds no CUDA device"


def _check_cuda_results(config: Config) -> str:
    """Return how CUDA fails or differs from float32 torch on the CPU, or ""."""
    try:
        candidate = DepthEstimator.from_loader(create_torch_loader(config, "cuda"))
    except RuntimeError as error:
        return f"it failed to start: {error}"
    reference = DepthEstimator.from_loader(create_torch_loader(config, "cpu", dtype=None))
    return compare_estimators(candidate, reference)

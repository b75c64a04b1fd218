"""Construction of the torch networks. Importing this module imports torch."""

from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import torch

from humannet_ros.errors import WeightsError
from humannet_ros.inference.pretrained import find_model
from humannet_ros.inference.registry import NETWORKS
from humannet_ros.inference.weights import read_weights


def create_network(name: str, *, models: str = "", **options: Any) -> Any:
    """Construct network `name` with its pretrained parts loaded and the rest untrained.

    Args:
        name: A key of `NETWORKS`.
        models: The value of `Config.models`.
        **options: Keyword arguments of the network's constructor.
    """
    spec = NETWORKS[name]
    pretrained_paths = [find_model(model_name, models) for model_name in spec.pretrained]
    return resolve_name(f"humannet_ros.{spec.class_path}")(*pretrained_paths, **options)


def load_network(path: Path | None, name: str, **options: Any) -> Any:
    """Construct network `name` in float32 and evaluation mode, with the weights at `path`.

    `path` is None for a network that is entirely pretrained.
    """
    network = create_network(name, **options)
    if path is not None:
        arrays = read_weights(path, name)
        try:
            network.load_state_dict({key: torch.tensor(array) for key, array in arrays.items()})
        except RuntimeError as error:
            raise WeightsError(f"{path} does not fit the {name} network: {error}") from error
    return network.eval()


def set_precision(network: Any, dtype: torch.dtype | None, *, int8: bool = False) -> None:
    """Convert each submodule to int8 if it supports that, or else to the 16-bit `dtype`."""
    for module in list(network.modules()):
        if int8 and hasattr(module, "quantize"):
            module.quantize()
        elif dtype and hasattr(module, "freeze_as"):
            module.freeze_as(dtype)

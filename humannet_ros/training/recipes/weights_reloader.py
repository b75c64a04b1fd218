"""Provides the boxes of a clipping network that may still be training."""

from pathlib import Path
from typing import Any

import torch

from humannet_ros.depth.proposals import BoxProposal, cluster_votes, resample_to_grid
from humannet_ros.inference.networks import load_network
from humannet_ros.inference.weights import ASSETS_DIRECTORY, get_weights_path
from humannet_ros.synthetic.simulator import Scene


class WeightsReloader:
    """Returns network `name` from `output_directory` or the assets; reloads a changed file."""

    def __init__(self, output_directory: Path, name: str) -> None:
        self._name = name
        directories = output_directory, ASSETS_DIRECTORY
        self._paths = [get_weights_path(directory, name) for directory in directories]
        self._loaded_version: tuple[Path, int] | None = None

    def __call__(self) -> Any:
        path = next(path for path in self._paths if path.exists())
        if self._loaded_version != (version := (path, path.stat().st_mtime_ns)):
            self._network, self._loaded_version = load_network(path, self._name), version
        return self._network


class ProposalGenerator:
    """Returns the proposals of the latest clipping weights for a scene."""

    def __init__(self, output_directory: Path) -> None:
        self._network = WeightsReloader(output_directory, "clipping")

    def __call__(self, scene: Scene) -> list[BoxProposal]:
        depth, intrinsics = resample_to_grid(scene.depth, scene.camera)
        with torch.inference_mode():
            votes, up = self._network()(torch.tensor(depth[None]), torch.tensor(intrinsics[None]))
        return cluster_votes(votes[0].numpy(), up[0].double().numpy(), min_score=0.15)

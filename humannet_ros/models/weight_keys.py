"""Migration of `state_dict` keys from weight formats 1 and 2 to the current attribute names.

Only names differ: shapes and parameter order are the same, so optimizer state needs no migration.
This module does not import torch.
"""

from collections.abc import Mapping
from typing import TypeVar

Value = TypeVar("Value")

_RESIDUAL_STAGE = {"down": "downsample", "first": "conv1", "second": "conv2"}
_UNET = {"trunk": "backbone", "narrow": "reduce", **_RESIDUAL_STAGE}
_POINTNET = {"first": "linear1", "second": "linear2", "third": "linear3"}
_RENAMED_ATTRIBUTES: dict[str, dict[str, str]] = {
    "clipping": {**_UNET, "cells": "vote_head", "upward": "up_head"},
    "reconstruction": {
        **_UNET,
        "cells": "vote_head",
        "describe": "embedding",
        "reason": "blocks",
        "fitter": "joint_refiner",
        "identities": "joint_embeddings",
        "look": "input_layer",
        "think": "mlp",
        "move": "offset_head",
        "refiner": "point_refiner",
        "places": "point_embeddings",
    },
    "parts": {
        **_RESIDUAL_STAGE,
        "spatial.trust": "mrf.unary_weights",  # must precede "spatial" and "trust"
        "spatial": "mrf",
        "trust": "backbone_gains",
        "gather": "feature_stem",
        "gather_heat": "heatmap_stem",
        "invariant": "fourier_stem",
        "join": "fuse_fine",
        "halve": "downsample",
        "join_middle": "lateral_middle",
        "look": "middle_conv",
        "whole": "coarse_stage",
        "join_coarse": "fuse_coarse",
        "mix": "coarse_conv",
        "narrow": "reduce",
        "to_parts": "part_projection",
        "parts": "part_filters",
        "heat": "heatmap_head",
        "heat_of_parts": "part_heatmap_head",
        "judge": "confidence_head",
        "identities": "joint_embeddings",
        "describe": "embedding",
        "think": "mlp",
        "local": "joint_head",
        "verdict": "global_head",
    },
    "lifting": {"describe": "embedding", "centres": "poses"},
    "skinning": {"describe": "embedding"},
    "paper_clipping": {**_POINTNET, "boxes": "box_head"},
    "paper_reconstruction": {
        **_POINTNET,
        "summarize": "embedding",
        "from_code": "code_projection",
        "from_grid": "grid_projection",
        "from_cloud": "global_projection",
        "shift": "offset_head",
    },
}
"""For each network, the current name of each attribute, wherever it occurs in a dotted key."""


def migrate_keys(network_name: str, tensors: Mapping[str, Value]) -> dict[str, Value]:
    """Return `tensors` in the same order with current keys. Current keys are left unchanged."""
    renamed = _RENAMED_ATTRIBUTES.get(network_name, {})
    return {_rename_key(key, renamed): tensor for key, tensor in tensors.items()}


def _rename_key(key: str, renamed: dict[str, str]) -> str:
    key = f".{key}."
    for old_name, new_name in renamed.items():
        key = key.replace(f".{old_name}.", f".{new_name}.")
    return key[1:-1]

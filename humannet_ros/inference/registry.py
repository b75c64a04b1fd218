"""The registry of networks by name. Importing this module does not import torch."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Runner = Callable[..., list[np.ndarray]]
"""A network loaded on a device: maps input batches to float32 output batches."""
NetworkLoader = Callable[..., Runner]
"""Loads a network by name. Keywords other than `stream_count` go to the network's constructor."""


@dataclass(frozen=True)
class NetworkSpec:
    """How to construct and run a network.

    Attributes:
        class_path: The `nn.Module` subclass, as `package.module.Class` under `humannet_ros`. It
            defines `create_example_inputs()`. Submodules that can run in 16 bits define
            `freeze_as(dtype)`, and those that can run in int8 define `quantize()`.
        batch_sizes: The batch sizes compiled for the CPU. Empty means one input of any size.
        pretrained: The keys in `PRETRAINED_MODELS` of the files that the constructor takes.
        trained: Whether the network has a weight file from `humannet train`.
    """

    class_path: str
    batch_sizes: tuple[int, ...] = (1,)
    pretrained: tuple[str, ...] = ()
    trained: bool = True


NETWORKS = {
    "clipping": NetworkSpec("models.depth.clipping.ClippingNetwork"),
    "reconstruction": NetworkSpec("models.depth.reconstruction.ReconstructionNetwork", (1, 3, 5)),
    "paper_clipping": NetworkSpec("models.paper.clipping.PaperClipping"),
    "paper_reconstruction": NetworkSpec("models.paper.reconstruction.PaperReconstruction"),
    "detector": NetworkSpec(
        "models.color.detr.DetrDetector", (), pretrained=("detr",), trained=False
    ),
    "backbone": NetworkSpec(
        "models.color.blazepose.BlazePoseBackbone", pretrained=("blazepose",), trained=False
    ),
    "parts": NetworkSpec(
        "models.color.part_model.PartModel", (1, 2), pretrained=("blazepose", "blazepose_heavy")
    ),
    "lifting": NetworkSpec("models.color.lifting.LiftingNetwork", (1, 4)),
    "skinning": NetworkSpec("models.color.skinning.SkinningNetwork", (1, 2, 6)),
}
TRAINED_NETWORKS = tuple(name for name, spec in NETWORKS.items() if spec.trained)

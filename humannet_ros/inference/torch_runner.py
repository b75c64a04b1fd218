"""The CUDA backend: torch networks, batched over people and replayed as CUDA graphs."""

import threading
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from humannet_ros.inference.batching import BatchBinding, run_in_batches
from humannet_ros.inference.cuda_graphs import capture_graph
from humannet_ros.inference.networks import load_network, set_precision
from humannet_ros.inference.registry import NETWORKS

_BATCH_SIZES = (1, 2, 4, 8, 16)
_DEVICE_LOCK = threading.Lock()  # a binding has one set of buffers, and capture must be exclusive


class TorchRunner:
    """Runs a network in torch. With `device` "cpu" it runs the same code without graph capture.

    `dtype` is the precision of the submodules that support 16 bits; None keeps float32.
    `stream_count` is accepted as by `OpenVinoRunner`, but calls are serialized.
    """

    def __init__(
        self,
        weights_path: Path | None,
        name: str,
        device: str,
        dtype: torch.dtype | None = torch.float16,
        stream_count: int = 1,  # noqa: ARG002
        **options: Any,
    ) -> None:
        network = load_network(weights_path, name, **options)
        batch_sizes = NETWORKS[name].batch_sizes
        if batch_sizes:  # the detector has a dynamic input size and runs rarely, so in float32
            set_precision(network, dtype)
        self._device, self._network = device, network.to(device)
        for layer in network.modules():
            if isinstance(layer, torch.nn.Conv2d):  # or cuDNN reorders the weights on every call
                layer.to(memory_format=torch.channels_last)
        with _DEVICE_LOCK:
            self._bindings = {
                batch_size: self._create_binding(batch_size)
                for batch_size in (_BATCH_SIZES if len(batch_sizes) > 1 else batch_sizes)
            }

    def _create_binding(self, batch_size: int) -> BatchBinding:
        is_cuda = self._device == "cuda"

        def copy_to_host(tensor: Tensor) -> Tensor:
            return torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=is_cuda).copy_(tensor)

        host_inputs = [
            copy_to_host(tensor.expand(batch_size, *tensor.shape[1:]))
            for tensor in self._network.create_example_inputs()
        ]
        host_outputs: list[Tensor] = []

        @torch.no_grad()
        def run_forward() -> None:
            outputs = self._network(*(t.to(self._device, non_blocking=True) for t in host_inputs))
            if not host_outputs:
                host_outputs.extend(map(copy_to_host, outputs))
            for host_output, output in zip(host_outputs, outputs, strict=True):
                host_output.copy_(output, non_blocking=True)

        launch_graph = capture_graph(run_forward, self._device)  # includes both transfers

        def run_inference() -> list[np.ndarray]:
            launch_graph()
            if is_cuda:
                torch.cuda.current_stream().synchronize()
            return [output.numpy() for output in host_outputs]

        return BatchBinding([tensor.numpy() for tensor in host_inputs], run_inference)

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        """Run the network. Axis 0 of every input and output is the batch."""
        if self._bindings:
            with _DEVICE_LOCK:
                return run_in_batches(self._bindings, inputs)
        with torch.no_grad():
            outputs = self._network(*(torch.from_numpy(x).to(self._device) for x in inputs))
            return [output.cpu().numpy() for output in outputs]

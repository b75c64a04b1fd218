"""CUDA graph capture, which replaces hundreds of small kernel launches with one."""

from collections.abc import Callable
from functools import cache
from typing import TypeVar

import torch

Result = TypeVar("Result")


@cache
def _get_capture_stream() -> torch.cuda.Stream:
    """Return the stream that all captures share, since cuBLAS allocates 32 MB per stream."""
    return torch.cuda.Stream()


def capture_graph(function: Callable[[], Result], device: str) -> Callable[[], Result]:
    """Return a callable that replays `function` on the same tensors.

    On any `device` other than "cuda", this is `function` itself.
    """
    if device != "cuda":
        return function
    stream, graph = _get_capture_stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        function()  # warm-up: the initialization of cuDNN and cuBLAS cannot be captured
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        result = function()

    def replay_graph() -> Result:
        graph.replay()
        return result

    return replay_graph

"""The CPU backend: exported graphs run by OpenVINO."""

import locale
import os
import platform
import shutil
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import numpy as np

from humannet_ros.cache import ensure_cache_entry
from humannet_ros.errors import ConfigError, WeightsError
from humannet_ros.inference.batching import BatchBinding, run_in_batches
from humannet_ros.inference.openvino_export import ensure_exported, get_graph_paths, import_openvino
from humannet_ros.inference.registry import NETWORKS


class OpenVinoRunner:
    """Runs a network at a few fixed batch sizes.

    A batch shares one pass over the weights, and a graph with a dynamic batch size is half as fast.
    Calls are thread-safe: up to `stream_count` run concurrently and divide `threads` among them.
    """

    def __init__(
        self,
        weights_path: Path | None,
        name: str,
        threads: int,
        stream_count: int = 1,
        **options: Any,
    ) -> None:
        directory = ensure_exported(weights_path, name, **_detect_fast_precisions(), **options)
        thread_count = min(threads, len(os.sched_getaffinity(0)))
        try:
            models = _load_models(name, directory, thread_count, min(stream_count, thread_count))
        except RuntimeError as error:
            shutil.rmtree(directory, ignore_errors=True)
            raise WeightsError(
                f"cannot compile the {name} network from the cache directory {directory}: {error}; "
                "check the free disk space, and start again to re-export it"
            ) from error
        batch_sizes = NETWORKS[name].batch_sizes
        self._idle_streams: SimpleQueue[Callable[[Any], list[np.ndarray]]] = SimpleQueue()
        for _ in range(stream_count):
            requests = [model.create_infer_request() for model in models]
            if batch_sizes:
                bindings = dict(zip(batch_sizes, map(_create_binding, requests), strict=True))
                self._idle_streams.put(partial(run_in_batches, bindings))
            else:
                self._idle_streams.put(partial(_run_dynamic_shape, *requests))

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        """Run the network. Axis 0 of every input and output is the batch."""
        run_stream = self._idle_streams.get()
        try:
            return run_stream(inputs)
        finally:
            self._idle_streams.put(run_stream)


@cache
def _get_core() -> Any:
    """Return the only `Core`: each installs a signal stack, and freeing one crashes on SIGINT."""
    return import_openvino().Core()


def _detect_fast_precisions() -> dict[str, bool]:
    """Return which reduced precisions are faster than float32 on this CPU."""
    capabilities = _get_core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return {"bfloat16": "BF16" in capabilities, "int8": platform.machine() == "x86_64"}


def _load_models(name: str, directory: Path, thread_count: int, stream_count: int) -> list[Any]:
    """Compile the graphs in `directory` through OpenVINO's blob cache, which halves the time."""
    properties = {
        "INFERENCE_NUM_THREADS": thread_count,
        "NUM_STREAMS": stream_count,
        "ENABLE_HYPER_THREADING": True,
        "ENABLE_CPU_PINNING": False,
        # Keeps the graph's own types; the default mode would round meters to centimeters.
        "EXECUTION_MODE_HINT": "ACCURACY",
    }
    graph_paths = get_graph_paths(directory, name).values()
    models: list[Any] = []

    def compile_with_cache(blob_directory: Path | str) -> None:
        models[:] = _compile_graphs(graph_paths, properties | {"CACHE_DIR": str(blob_directory)})

    # The blobs are a cache entry too, because OpenVINO does not detect corrupt weights in them.
    blob_entry = f"{directory.name}-compiled-{thread_count}-{stream_count}"
    try:
        blob_directory: Path | str = ensure_cache_entry(blob_entry, compile_with_cache)
    except ConfigError:  # a read-only cache that was filled with other thread counts
        blob_directory = ""
    if not models:
        compile_with_cache(blob_directory)
    return models


def _compile_graphs(graph_paths: Iterable[Path], properties: dict[str, Any]) -> list[Any]:
    core, previous_locale = _get_core(), locale.setlocale(locale.LC_ALL)
    try:
        with ThreadPoolExecutor() as pool:  # compilation dominates a warm start
            return list(pool.map(lambda p: core.compile_model(p, "CPU", properties), graph_paths))
    finally:
        locale.setlocale(locale.LC_ALL, previous_locale)  # the threads race to set and restore it


def _create_binding(request: Any) -> BatchBinding:
    buffers = [tensor.data for tensor in request.input_tensors]
    for buffer in buffers:
        buffer[:] = 1  # the unused rows of a batch are computed too
    return BatchBinding(buffers, lambda: request.infer(share_outputs=True).to_tuple())


def _run_dynamic_shape(request: Any, inputs: tuple[np.ndarray, ...]) -> list[np.ndarray]:
    return list(request.infer(inputs, share_inputs=True).values())

"""Export of the torch networks to OpenVINO graphs, cached so that later starts need no torch."""

import hashlib
import logging
import re
import sys
import warnings
from functools import partial
from pathlib import Path
from typing import Any

from humannet_ros.cache import ensure_cache_entry
from humannet_ros.errors import ConfigError
from humannet_ros.inference.pretrained import PRETRAINED_MODELS
from humannet_ros.inference.registry import NETWORKS

_SOURCE_ROOT = Path(__file__).parents[2]
_IMPORT_STATEMENT = re.compile(
    r"^ *(?:from|import) (humannet_ros[\w.]*)(?: import (\([^)]*\)|.*))?", re.MULTILINE
)
_IMAGE_SIZE_AXES = (1, 2)


def import_openvino() -> Any:
    """Import OpenVINO with its telemetry disabled. The CUDA backend never calls this."""
    # OpenVINO reports usage on import, unless its telemetry package cannot be imported.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    try:
        import openvino
    except ImportError as error:
        raise ConfigError(
            f"running on the CPU needs openvino, which cannot be imported ({error}); "
            "run `pip install openvino`, or set device to cuda"
        ) from error
    return openvino


def ensure_exported(weights_path: Path | None, name: str, **options: Any) -> Path:
    """Return the cache directory of network `name`'s graphs, exporting them on a cache miss.

    The cache key covers the weights, the `options`, the OpenVINO version and the source code of
    the network and of the exporter.
    """
    key_options = sorted(option for option in options.items() if option[0] != "models")
    checksums = [PRETRAINED_MODELS[model_name].sha256 for model_name in NETWORKS[name].pretrained]
    version, batch_sizes = import_openvino().get_version(), NETWORKS[name].batch_sizes
    digest = hashlib.sha256(f"{version} {key_options} {checksums} {batch_sizes}".encode())
    sources = find_source_files(f"humannet_ros.{NETWORKS[name].class_path.rpartition('.')[0]}")
    exporter_sources = Path(__file__), Path(__file__).with_name("networks.py")
    for path in (*filter(None, [weights_path]), *exporter_sources, *sorted(sources)):
        digest.update(path.read_bytes())
    export = partial(_export_network, weights_path, name, **options)
    return ensure_cache_entry(f"{name}-{digest.hexdigest()[:16]}", export)


def get_graph_paths(directory: Path, name: str) -> dict[int, Path]:
    """Return the graph file in `directory` for each batch size of network `name`."""
    return {size: directory / f"{size}.xml" for size in NETWORKS[name].batch_sizes or (1,)}


def find_source_files(module_name: str, source_root: Path = _SOURCE_ROOT) -> set[Path]:
    """Return the file of `module_name` and of each project module that it imports, transitively.

    The source is scanned as text, because importing a network's module would import torch.
    """
    source_files: set[Path] = set()
    pending = [module_name]
    while pending:
        stem = source_root / pending.pop().replace(".", "/")
        path = next(filter(Path.is_file, (stem / "__init__.py", stem.with_suffix(".py"))), None)
        if path is not None and path not in source_files:
            source_files.add(path)
            for imported, names in _IMPORT_STATEMENT.findall(path.read_text("utf-8")):
                # In `from package import name`, the name may be a module too.
                pending += [imported, *(f"{imported}.{n}" for n in re.findall(r"\w+", names))]
    return source_files


def _export_network(
    weights_path: Path | None,
    name: str,
    output_directory: Path,
    *,
    bfloat16: bool,
    int8: bool,
    **options: Any,
) -> None:
    logging.getLogger(__name__).warning("Compiling the %s network; this happens once.", name)
    import torch

    from humannet_ros.inference.networks import load_network, set_precision

    network = load_network(weights_path, name, **options)
    set_precision(network, torch.bfloat16 if bfloat16 else None, int8=int8)
    dynamic_axes = () if NETWORKS[name].batch_sizes else _IMAGE_SIZE_AXES
    for batch_size, path in get_graph_paths(output_directory, name).items():
        inputs = tuple(
            t.repeat_interleave(batch_size, dim=0) for t in network.create_example_inputs()
        )
        with torch.no_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the tracer warns about static shapes, as intended
            graph = _convert_network(network, inputs, dynamic_axes)
        import_openvino().save_model(graph, path, compress_to_fp16=False)


def _convert_network(network: Any, inputs: tuple[Any, ...], dynamic_axes: tuple[int, ...]) -> Any:
    """Convert a torch network to an OpenVINO graph whose inputs have any size on `dynamic_axes`."""
    import torch

    convert_model = import_openvino().convert_model
    shapes = [[-1 if axis in dynamic_axes else n for axis, n in enumerate(t.shape)] for t in inputs]
    # torch 2.16 has no jit.trace; the torch and OpenVINO of Humble and JetPack fail on export.
    if trace := getattr(torch.jit, "trace", None):
        traced = trace(network, inputs, check_trace=False)
        return convert_model(traced, example_input=inputs, input=shapes)
    dynamic_shapes = [dict.fromkeys(dynamic_axes, torch.export.Dim.AUTO)] if dynamic_axes else None
    program = torch.export.export(network, inputs, dynamic_shapes=dynamic_shapes, strict=False)
    # Decomposition flattens the autocast subgraphs, whose weights OpenVINO assigns incorrectly.
    return convert_model(program.run_decompositions({}), input=shapes)

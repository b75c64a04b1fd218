"""Weight files: one float16 safetensors file per network, in one directory."""

from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from humannet_ros.atomic import write_atomically
from humannet_ros.errors import WeightsError
from humannet_ros.inference.registry import TRAINED_NETWORKS
from humannet_ros.models.weight_keys import migrate_keys

ASSETS_DIRECTORY = Path(__file__).parents[1] / "assets"
FORMAT_VERSION = "3"
_PER_POINT_KEYS = ("template.points", "template.normals", "template.weights", "refiner.places")


def get_weights_path(directory: Path, network_name: str) -> Path:
    """Return the path of a network's weight file in `directory`."""
    return directory / f"{network_name}.safetensors"


def resolve_weights_directory(weights: str) -> Path:
    """Return the directory that `Config.weights` names; empty selects the bundled weights."""
    try:
        return Path(weights).expanduser() if weights else ASSETS_DIRECTORY
    except RuntimeError as error:
        raise WeightsError(f"the weights path {weights} has an unknown home directory") from error


def find_weights(directory: Path, network_name: str) -> Path:
    """Return a network's weight file in `directory`, or the bundled file if it has none."""
    if not any(get_weights_path(directory, name).is_file() for name in TRAINED_NETWORKS):
        raise WeightsError(
            f"{directory} is not a directory of weight files from `humannet train`, "
            "such as clipping.safetensors or reconstruction.safetensors"
        )
    path = get_weights_path(directory, network_name)
    return path if path.is_file() else get_weights_path(ASSETS_DIRECTORY, network_name)


def read_weights(path: Path, network_name: str) -> dict[str, np.ndarray]:
    """Read a network's arrays in the current format, rejecting any other type of file."""
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("network") != network_name:
                raise WeightsError(
                    f"{path} does not hold the weights of the {network_name} network"
                )
            if metadata.get("format") not in ("1", "2", FORMAT_VERSION):
                raise WeightsError(
                    f"{path} has format {metadata.get('format')}, "
                    f"but this release reads formats up to {FORMAT_VERSION}"
                )
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError) as error:
        raise WeightsError(f"cannot read the weights {path}: {error}") from error
    for key, array in arrays.items():
        # NaN scores pass no threshold, so such a network would report an empty room.
        if not np.isfinite(array).all():
            raise WeightsError(
                f"{path} has NaN or infinity in {key}; if training diverged, lower its --rate"
            )
    if metadata["format"] == "1":
        arrays = migrate_format_1(arrays)
    return migrate_keys(network_name, arrays)


def migrate_format_1(arrays: dict[str, Any]) -> dict[str, Any]:
    """Reindex per-point arrays: each body point takes the nearest format 1 point of its part."""
    rows = np.load(ASSETS_DIRECTORY / "format_1_rows.npy").tolist()
    return {
        key: array[..., rows] if key in _PER_POINT_KEYS and array.shape[-1] == len(rows) else array
        for key, array in arrays.items()
    }


def write_weights(
    path: Path, network_name: str, arrays: dict[str, np.ndarray], **metadata: str
) -> None:
    """Write a network's arrays atomically, with floats as float16. Raises OSError on failure."""
    stored_arrays = {
        key: array.astype(np.float16 if array.dtype.kind == "f" else array.dtype, order="C")
        for key, array in arrays.items()
    }
    header = {"network": network_name, "format": FORMAT_VERSION, **metadata}
    write_atomically(path, save(stored_arrays, header))

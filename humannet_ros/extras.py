"""Imports of the optional libraries that the extras in pyproject.toml provide."""

from importlib import import_module
from typing import Any

from humannet_ros.errors import MissingExtraError

EXTRA_BY_MODULE = {
    "anny": "train",
    "fpsample": "evaluate",
    "jinja2": "evaluate",
    "matplotlib": "evaluate",
    "motrics": "evaluate",
    "open3d": "ply",
    "ot": "evaluate",
    "pybvh": "train",
    "supervision": "compare",
    "tensorboard": "train",
    "trackers": "compare",
}


def import_extra(module_name: str, feature: str) -> Any:
    """Import an optional module, or raise `MissingExtraError` with the install command.

    Args:
        module_name: A key of `EXTRA_BY_MODULE`, or one of its submodules.
        feature: What requires the module, as a singular noun phrase such as "PLY output".
    """
    package_name = module_name.partition(".")[0]
    extra = EXTRA_BY_MODULE[package_name]
    try:
        return import_module(module_name)
    except (ImportError, OSError) as error:  # OSError: a system library such as libGL is missing
        raise MissingExtraError(
            f"{feature} needs {package_name}, which cannot be imported ({error}); "
            f"in the humannet_ros source directory, run: pip install '.[{extra}]'"
        ) from error

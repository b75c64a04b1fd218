"""People perception for ROS 2: depth or color in, whole people out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from humannet_ros.config import Config
    from humannet_ros.errors import HumanNetError
    from humannet_ros.geometry.camera import Camera
    from humannet_ros.pipeline.pipeline import Pipeline
    from humannet_ros.structures.person import Person

__all__ = ["Camera", "Config", "HumanNetError", "Person", "Pipeline"]

_MODULES = {
    "Camera": "geometry.camera",
    "Config": "config",
    "HumanNetError": "errors",
    "Person": "structures.person",
    "Pipeline": "pipeline.pipeline",
}


def __getattr__(name: str) -> Any:
    """Import on first use: `ros2 topic echo` loads our messages without our dependencies."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

"""The node's cameras: one unnamed camera by default, or those that `cameras` lists."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from humannet_ros.config import MAX_CAMERA_COUNT
from humannet_ros.errors import ConfigError
from humannet_ros.messages.presets import get_info_topic
from humannet_ros.ros.parameters import NodeConfig

_TOPIC_KEYS = ("depth_topic", "info_topic", "color_topic", "color_info_topic")
_OVERRIDE_KEYS = ("mode", "optical_frame", "lens", "depth_scale", "reliability")


@dataclass(frozen=True)
class CameraSettings:
    """One camera's input topics, before remapping, and its own settings.

    Attributes:
        name: Empty for the only camera of a node without `cameras`.
        overrides: Values that replace the node's for this camera.
    """

    name: str = ""
    depth_topic: str = "depth/image"
    info_topic: str = "depth/camera_info"
    color_topic: str = "color/image"
    color_info_topic: str = "color/camera_info"
    overrides: dict[str, Any] = field(default_factory=dict)

    def apply_overrides(self, config: NodeConfig) -> NodeConfig:
        """Return the node's `config` with this camera's values."""
        return replace(config, **self.overrides) if self.overrides else config


def declare_cameras(node: Node) -> None:
    """Declare the parameter `cameras`, which may be a list or a comma-separated string."""
    description = "Names of several cameras, each set up by NAME.depth_topic and so on."
    descriptor = ParameterDescriptor(description=description, dynamic_typing=True, read_only=True)
    if node.has_parameter("cameras"):
        node.undeclare_parameter("cameras")
    node.declare_parameter("cameras", "", descriptor)


def read_cameras(node: Node, config: NodeConfig) -> list[CameraSettings]:
    """Return the settings of each camera, or raise `ConfigError` for an invalid parameter."""
    value = node.get_parameter("cameras").value
    names = value if isinstance(value, list) else str(value or "").replace(",", " ").split()
    if len(names) > MAX_CAMERA_COUNT or len(set(names)) < len(names):
        raise ConfigError(f"cameras must be up to {MAX_CAMERA_COUNT} distinct names, not {names}")
    if len(names) > 1 and config.optical_frame:
        raise ConfigError(
            f"optical_frame would give every camera one pose; set {names[0]}.optical_frame instead"
        )
    if len(names) > 1 and not config.fixed_frame:
        raise ConfigError("several cameras need a fixed_frame, such as their common parent in TF")
    return [_read_camera(node, name, config) for name in names] or [CameraSettings()]


def _read_camera(node: Node, name: str, config: NodeConfig) -> CameraSettings:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*", str(name)):
        raise ConfigError(f"the name {name!r} in cameras must be valid as part of a topic name")
    values = {key: p.value for key, p in node.get_parameters_by_prefix(name).items()}
    if unknown := values.keys() - {*_TOPIC_KEYS, *_OVERRIDE_KEYS}:
        raise ConfigError(
            f"there is no parameter {name}.{min(unknown)}; "
            f"a camera has {', '.join(_TOPIC_KEYS + _OVERRIDE_KEYS)}"
        )
    topics = {key: str(values.pop(key)) for key in _TOPIC_KEYS if key in values}
    for key, topic in topics.items():
        try:
            node.resolve_topic_name(topic or name)
        except RuntimeError as error:  # the base of RCLError
            raise ConfigError(f"{name}.{key} is not a valid topic name: {topic!r}") from error
    if topics.get("color_topic") and not topics.get("depth_topic"):
        values.setdefault("mode", "color")
    depth_topic = topics.get("depth_topic") or f"{name}/depth/image"
    color_topic = topics.get("color_topic") or f"{name}/color/image"
    camera = CameraSettings(
        name,
        depth_topic,
        topics.get("info_topic") or get_info_topic(depth_topic),
        color_topic,
        topics.get("color_info_topic") or get_info_topic(color_topic),
        values,
    )
    try:
        mode = camera.apply_overrides(config).mode
    except ConfigError as error:
        raise ConfigError(f"camera {name}: {error}") from error
    if config.mode in ("depth", "color") and mode != config.mode:
        raise ConfigError(f"camera {name} needs mode {mode}, but mode is {config.mode}; use auto")
    return camera

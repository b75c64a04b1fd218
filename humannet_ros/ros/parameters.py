"""The node's ROS parameters: every field of `Config`, and those that only the node needs."""

from dataclasses import Field, dataclass, fields, replace
from difflib import get_close_matches

from rcl_interfaces.msg import (
    FloatingPointRange,
    IntegerRange,
    ParameterDescriptor,
    SetParametersResult,
)
from rclpy.exceptions import InvalidParameterValueException
from rclpy.node import Node
from rclpy.parameter import Parameter

from humannet_ros.config import Config, define_setting
from humannet_ros.errors import ConfigError
from humannet_ros.messages.presets import LENSES
from humannet_ros.pipeline.health import HealthLimits
from humannet_ros.tracking.depth_evidence import MAX_STABLE_RANGE

_DEFAULT_HEALTH_LIMITS = HealthLimits()


@dataclass(frozen=True, kw_only=True)
class NodeConfig(Config):
    """A `Config` with the node's own settings, which are validated in the same way."""

    max_rate: float = define_setting(
        0.0, "Maximum frames processed per second; 0 is unlimited.", range=(0, 1000)
    )
    reliability: str = define_setting(
        "auto",
        "QoS reliability of the inputs; auto matches their publishers.",
        choices=("auto", "reliable", "best_effort"),
    )
    lens: str = define_setting("auto", "Whether the images are raw or rectified.", choices=LENSES)
    optical_frame: str = define_setting(
        "", "The camera's optical frame; empty means the image's frame_id."
    )
    fixed_frame: str = define_setting("odom", "Frame to track in; empty for a stationary camera.")
    robot_frame: str = define_setting("base_link", "Frame at the center of the robot's footprint.")
    robot_radius: float = define_setting(
        0.5, "Radius in meters around robot_frame that encloses the footprint.", range=(0, 10)
    )
    intrusion_range: float = define_setting(
        MAX_STABLE_RANGE,
        "Range in meters within which anything that enters free space is an obstacle; 0 is off.",
        range=(0, MAX_STABLE_RANGE),
    )
    tf_timeout: float = define_setting(0.1, "Seconds to wait for a frame's TF.", range=(0, 2))
    max_tf_people: int = define_setting(
        32, "Maximum number of people with joint frames on /tf.", range=(0, 256)
    )
    min_depth_share: float = define_setting(
        _DEFAULT_HEALTH_LIMITS.min_depth_share,
        "Fraction of pixels with valid depth below which the camera is blind.",
        range=(0, 1),
    )
    stall_timeout: float = define_setting(
        0.5, "Seconds without a usable frame before ~/healthy turns false.", range=(0.05, 600)
    )
    max_age: float = define_setting(
        1.0,
        "Seconds from stamp to output above which ~/healthy is false; 0 is unlimited.",
        range=(0, 60),
    )
    frozen_timeout: float = define_setting(
        _DEFAULT_HEALTH_LIMITS.frozen_timeout,
        "Seconds of identical images before ~/healthy turns false; off if 0 or with use_sim_time.",
        range=(0, 600),
    )
    color_wait: float = define_setting(
        0.03, "Maximum seconds that a depth image waits for its color image.", range=(0, 1)
    )
    timeout: float = define_setting(
        2.0, "Seconds without an image before diagnostics report an error.", range=(0.1, 600)
    )

    @property
    def min_frame_interval(self) -> float:
        """Seconds between processed frames that `max_rate` requires."""
        return 1 / self.max_rate if self.max_rate else 0.0

    def get_health_limits(self, *, use_sim_time: bool) -> HealthLimits:
        """Return the limits of the image checks. A simulator at rest may repeat its image."""
        return HealthLimits(
            min_depth_share=self.min_depth_share,
            frozen_timeout=0.0 if use_sim_time else self.frozen_timeout,
        )


class NodeParameters:
    """Declares `NodeConfig` on a node, and rejects an invalid change with the reason.

    The node must declare its overrides automatically, so that misspelled names can be found.

    Attributes:
        active_config: The settings of a configured node, replaced as a whole on each change;
            None while the node is unconfigured.
    """

    def __init__(self, node: Node) -> None:
        self.active_config: NodeConfig | None = None
        self._node = node
        self._fields = {field.name: field for field in fields(NodeConfig)}
        for name in sorted(node.get_parameters_by_prefix("")):
            if "." in name:  # a camera's; see `read_cameras`
                continue
            for closest_name in get_close_matches(name.lower(), self._fields, n=1, cutoff=0.8):
                node.undeclare_parameter(name)  # it is declared below, with its descriptor
                if name != closest_name:  # only a warning: a file's `/**` may serve other nodes
                    node.get_logger().warning(
                        f"there is no parameter {name}; did you mean {closest_name}?"
                    )
        for name, field in self._fields.items():
            try:
                node.declare_parameter(name, field.default, _create_descriptor(field))
            except InvalidParameterValueException as error:
                raise ConfigError(str(error)) from error
        node.add_on_set_parameters_callback(self._on_set_parameters)

    def read_config(self) -> NodeConfig:
        """Return the current values, or raise `ConfigError` for an invalid override."""
        return NodeConfig(**{name: self._node.get_parameter(name).value for name in self._fields})

    def get_active_config(self) -> NodeConfig:
        """Return `active_config` of a configured node."""
        assert self.active_config is not None
        return self.active_config

    def _on_set_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        values = {p.name: p.value for p in parameters if p.name in self._fields}
        try:
            new_config = replace(self.active_config or NodeConfig(), **values)
        except ConfigError as error:
            return SetParametersResult(successful=False, reason=str(error))
        if self.active_config:
            if camera_parameters := [p.name for p in parameters if "." in p.name]:
                return _reject_static_change(camera_parameters[0])
            for name, value in values.items():
                if value != getattr(self.active_config, name) and not _is_dynamic(
                    self._fields[name]
                ):
                    return _reject_static_change(name)
            self.active_config = new_config
        return SetParametersResult(successful=True)


def _reject_static_change(name: str) -> SetParametersResult:
    reason = f"{name} is read on configure; deactivate and clean up the node first"
    return SetParametersResult(successful=False, reason=reason)


def _is_dynamic(field: Field) -> bool:
    """Return whether a setting may change at run time: every number except `threads`."""
    return "range" in field.metadata and field.name != "threads"


def _create_descriptor(field: Field) -> ParameterDescriptor:
    metadata = field.metadata
    choices, limits = metadata.get("choices", ()), metadata.get("range", ())
    # NodeConfig checks the types itself, and accepts `max_rate: 10`, which ROS would reject.
    descriptor = ParameterDescriptor(
        description=metadata["description"],
        additional_constraints=", ".join(choices) or " to ".join(map(str, limits)),
        dynamic_typing=True,
    )
    if limits:
        low, high = limits
        if isinstance(field.default, int):
            descriptor.integer_range = [IntegerRange(from_value=low, to_value=high, step=1)]
        else:
            descriptor.floating_point_range = [
                FloatingPointRange(from_value=float(low), to_value=float(high))
            ]
    return descriptor

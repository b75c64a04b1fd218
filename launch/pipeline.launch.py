"""Start the perception node on a camera or a recording, and optionally RViz.

`ros2 launch` may run under a Python without this package's dependencies, so the modules imported
here need only PyYAML, which `launch` requires too.
"""

import posixpath
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from humannet_ros.messages.frame_names import FrameNames
from humannet_ros.messages.presets import (
    DEPTH_PRESETS,
    get_info_topic,
    get_preset_color_topic,
    get_preset_depth_topic,
)
from humannet_ros.parsing import check_yaml, read_text

PACKAGE = "humannet_ros"
_STRING_OVERRIDES = (
    *("mode", "architecture", "stages", "weights", "models", "device"),
    *("lens", "fixed_frame", "optical_frame"),
)
ARGUMENTS = {
    "camera": ("", f"Use this driver's default topics: {', '.join(DEPTH_PRESETS)}."),
    "depth_topic": ("", "The depth topic, live or in the bag; it may end in /compressedDepth."),
    "info_topic": ("", "The depth CameraInfo topic, if it is not camera_info beside the images."),
    "color_topic": ("", "The color topic, live or in the bag; it may end in /compressed."),
    "color_info_topic": ("", "The color CameraInfo topic, if it is not beside the images."),
    "cameras": ("", "Names of several cameras, such as front,rear; set front.depth_topic etc."),
    "depth_scale": ("", "Meters per stored depth unit, such as 0.0001; overrides the parameter."),
    "bag": ("", "Play this bag, directory, image or video instead of using a camera."),
    "loop": ("true", "Repeat the bag; if false, the launch ends with it."),
    "rviz": ("false", "Open RViz on the outputs."),
    "params_file": ("", "Parameters of the node; see config/humannet.yaml."),
    **dict.fromkeys(_STRING_OVERRIDES, ("", "Overrides the parameter of this name.")),
    "namespace": ("", "Namespace of every node."),
    "tf_namespace": ("", "Namespace of the robot's tf and tf_static topics; empty is the root."),
    "use_sim_time": ("", "Follow /clock; by default only for gazebo. Ignored with a bag."),
}
"""Default value and description of each launch argument."""
_SINGLE_CAMERA_ARGUMENTS = (
    *("bag", "camera", "depth_topic", "info_topic", "color_topic", "color_info_topic"),
)
_INPUT_TOPICS = ("depth/image", "depth/camera_info", "color/image", "color/camera_info")
_TF_TOPICS = ("/tf", "/tf_static")
# Outputs that a robot may act on. With a bag they move under replay/, and each REP-155 body's
# topics move with the list of bodies.
_ROBOT_TOPICS = (
    *(f"humannet/{name}" for name in ("obstacles", "predicted", "clearing", "poses", "detections")),
    *(
        "humannet/target",
        "humannet/events",
        "humannet/healthy",
        "humannet/unhealthy",
        "people",
        "/humans/bodies/tracked",
    ),
    *_TF_TOPICS,
    "/diagnostics",
)
_RESPAWN_DELAY = 1.0  # seconds


def generate_launch_description() -> Any:
    """Declare the arguments, and start the nodes that `create_node_options` returns."""
    # Imported here so that `create_node_options` can be tested where launch is not installed.
    from ament_index_python.packages import get_package_share_path
    from launch import LaunchDescription
    from launch.actions import DeclareLaunchArgument, GroupAction, OpaqueFunction, Shutdown
    from launch_ros.actions import Node

    def create_nodes(context: Any) -> list[Node]:
        arguments = context.launch_configurations
        # A replay ends when any of its nodes exits; on a robot, the other nodes must keep running.
        return [
            Node(**options, on_exit=[Shutdown()] if arguments["bag"] else None)
            for options in create_node_options(arguments, get_package_share_path(PACKAGE))
        ]

    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in ARGUMENTS.items()
    ]
    # Launch configurations are global. Without this scope, the defaults of `params_file` and
    # `use_sim_time` would override those of a file that is included later, such as Nav2's.
    scope = GroupAction([*declarations, OpaqueFunction(function=create_nodes)], scoped=True)
    return LaunchDescription([scope])


def create_node_options(
    arguments: Mapping[str, str], share_directory: Path
) -> list[dict[str, Any]]:
    """Return the keyword arguments of each `launch_ros.actions.Node` to start."""
    is_replay, config_directory = bool(arguments["bag"]), share_directory / "config"
    params_file = Path(arguments["params_file"] or config_directory / "humannet.yaml").expanduser()
    if not params_file.is_file():
        raise ValueError(f"params_file {params_file} does not exist")
    check_yaml(read_text(params_file), params_file)
    use_sim_time = arguments["camera"] == "gazebo"
    if arguments["use_sim_time"]:
        use_sim_time = _parse_bool(arguments, "use_sim_time")
    clock = {"use_sim_time": use_sim_time and not is_replay}

    overrides = _select_given(arguments, *_STRING_OVERRIDES) | clock
    if arguments["depth_scale"]:
        # The replay node converts to meters, so the perception node must not scale again.
        overrides["depth_scale"] = 0.0 if is_replay else _parse_float(arguments, "depth_scale")
    overrides |= _create_camera_parameters(arguments)
    shared_remappings = _create_shared_remappings(arguments)
    nodes: list[dict[str, Any]] = [
        {
            "executable": "perception",
            "name": "humannet",
            "parameters": [str(params_file), overrides],
            "remappings": [*_create_input_remappings(arguments), *shared_remappings],
            "respawn": not is_replay,
            "respawn_delay": _RESPAWN_DELAY,
        }
    ]
    if is_replay:
        parameters = [_create_replay_parameters(arguments)]
        nodes.append({"executable": "replay", "name": "replay", "parameters": parameters})
    if _parse_bool(arguments, "rviz"):
        # PushRosNamespace in an including launch file sets ros_namespace.
        namespace = posixpath.join("/", arguments.get("ros_namespace", ""), arguments["namespace"])
        view_frame = FrameNames(posixpath.normpath(namespace)).view_frame
        nodes.append(
            {
                "package": "rviz2",
                "executable": "rviz2",
                "arguments": ["-d", str(config_directory / "humannet.rviz"), "-f", view_frame],
                "parameters": [clock],
                "remappings": shared_remappings,
            }
        )
    defaults = {"package": PACKAGE, "namespace": arguments["namespace"], "output": "screen"}
    return [defaults | options for options in nodes]


def _create_camera_parameters(arguments: Mapping[str, str]) -> dict[str, Any]:
    """Return `cameras` and each `NAME.key` argument, which cannot be declared in advance."""
    names = arguments["cameras"].replace(",", " ").split()
    if not names:
        return {}
    if conflicts := _select_given(arguments, *_SINGLE_CAMERA_ARGUMENTS):
        raise ValueError(
            f"{min(conflicts)} is for one camera, not for cameras; give {names[0]}.depth_topic and "
            "so on, and play a bag with `ros2 bag play`"
        )
    parameters: dict[str, Any] = {"cameras": ",".join(names)}
    for key, value in arguments.items():
        name, _, setting = key.partition(".")
        if name in names and setting and value:
            parameters[key] = _parse_float(arguments, key) if setting == "depth_scale" else value
    return parameters


def _create_input_remappings(arguments: Mapping[str, str]) -> list[tuple[str, str]]:
    """Connect the perception node's inputs to the camera or to the replay node."""
    if arguments["bag"]:
        return [(topic, f"replay/{topic}") for topic in _INPUT_TOPICS]
    preset_depth_topic = get_preset_depth_topic(arguments["camera"])
    preset_color_topic = get_preset_color_topic(arguments["camera"])
    depth_topic = arguments["depth_topic"] or preset_depth_topic or "depth/image"
    color_topic = arguments["color_topic"] or preset_color_topic or "color/image"
    sources = (
        *(depth_topic, arguments["info_topic"] or get_info_topic(depth_topic)),
        *(color_topic, arguments["color_info_topic"] or get_info_topic(color_topic)),
    )
    return list(zip(_INPUT_TOPICS, sources, strict=True))


def _create_shared_remappings(arguments: Mapping[str, str]) -> list[tuple[str, str]]:
    """Return the remappings that the perception node and RViz both need."""
    if arguments["bag"]:
        return [(topic, f"replay/{topic.lstrip('/')}") for topic in _ROBOT_TOPICS]
    if tf_namespace := arguments["tf_namespace"].strip("/"):
        return [(topic, f"/{tf_namespace}{topic}") for topic in _TF_TOPICS]
    return []


def _create_replay_parameters(arguments: Mapping[str, str]) -> dict[str, Any]:
    parameters = _select_given(
        arguments, "mode", "depth_topic", "info_topic", "color_topic", "color_info_topic", "lens"
    )
    if preset_depth_topic := get_preset_depth_topic(arguments["camera"]):
        parameters.setdefault("depth_topic", preset_depth_topic)
    if arguments["depth_scale"]:
        parameters["depth_scale"] = _parse_float(arguments, "depth_scale")
    return parameters | {"path": arguments["bag"], "loop": _parse_bool(arguments, "loop")}


def _select_given(arguments: Mapping[str, str], *names: str) -> dict[str, Any]:
    return {name: arguments[name] for name in names if arguments[name]}


def _parse_bool(arguments: Mapping[str, str], name: str) -> bool:
    value = arguments[name].lower()
    if value not in {"true", "false", "1", "0"}:
        raise ValueError(f"{name} must be true or false, not {arguments[name]!r}")
    return value in {"true", "1"}


def _parse_float(arguments: Mapping[str, str], name: str) -> float:
    try:
        return float(arguments[name])
    except ValueError:
        raise ValueError(f"{name} must be a number, not {arguments[name]!r}") from None

"""`generate_launch_description` under the real `launch`, which the PyPI wheels lack."""

import pytest

pytest.importorskip("launch_ros", reason="needs a ROS 2 installation with launch_ros")

from ament_index_python.packages import get_package_share_path
from launch import LaunchDescription, LaunchService
from launch.actions import (
    DeclareLaunchArgument,
    IncludeLaunchDescription,
    OpaqueFunction,
    RegisterEventHandler,
    Shutdown,
)
from launch.event_handlers import OnProcessStart
from launch.launch_description_sources import PythonLaunchDescriptionSource

LAUNCH_FILE = get_package_share_path("humannet_ros") / "launch" / "pipeline.launch.py"


def run_until_process_start(arguments, *later_actions):
    """Include the launch file before `later_actions`; return the first process's command."""
    commands = []

    def on_start(event, _):
        commands.append(event.cmd)
        return Shutdown()

    include = IncludeLaunchDescription(
        PythonLaunchDescriptionSource(str(LAUNCH_FILE)), launch_arguments=arguments.items()
    )
    service = LaunchService()
    handler = RegisterEventHandler(OnProcessStart(on_start=on_start))
    service.include_launch_description(LaunchDescription([handler, include, *later_actions]))
    service.run()
    return commands[0]


def test_arguments_are_listed_by_show_args():
    description = PythonLaunchDescriptionSource(str(LAUNCH_FILE))
    declarations = description.try_get_launch_description_without_context().get_launch_arguments()
    assert {"camera", "depth_scale", "tf_namespace"} <= {each.name for each in declarations}


def test_node_starts_and_defaults_do_not_leak_into_later_actions():
    configurations = {}
    command = run_until_process_start(
        {"namespace": "robot1", "tf_namespace": "robot1"},
        DeclareLaunchArgument("params_file", default_value="nav2_params.yaml"),
        DeclareLaunchArgument("use_sim_time", default_value="false"),
        OpaqueFunction(
            function=lambda context: configurations.update(context.launch_configurations)
        ),
    )
    assert command[0].endswith("lib/humannet_ros/perception")
    assert {"__ns:=/robot1", "/tf:=/robot1/tf", "/tf_static:=/robot1/tf_static"} <= set(command)
    assert configurations["params_file"] == "nav2_params.yaml"
    assert configurations["use_sim_time"] == "false"
    assert not {"camera", "mode", "rviz"} & configurations.keys()

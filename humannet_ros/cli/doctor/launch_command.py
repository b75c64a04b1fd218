"""The commands that launch the node on the checked cameras, without default arguments."""

import shlex
from collections.abc import Mapping

from humannet_ros.cli.doctor.camera_checks import CameraCheckOptions
from humannet_ros.cli.doctor.topic_selection import CameraTopics
from humannet_ros.cli.doctor.topic_source import TopicSource
from humannet_ros.diagnostics.remedies import build_launch_command, format_launch_command
from humannet_ros.messages.presets import (
    DEPTH_PRESETS,
    get_base_topic,
    get_info_topic,
    get_preset_color_topic,
    list_color_topic_candidates,
)


def build_camera_command(
    source: TopicSource, topics: CameraTopics, options: CameraCheckOptions
) -> str:
    """Return the command for one camera."""
    camera = next((name for name, topic in DEPTH_PRESETS.items() if topic == topics.depth), "")
    preset_colors = list_color_topic_candidates(get_preset_color_topic(camera)) if camera else []
    return build_launch_command(
        topics.depth,
        topics.info if topics.depth else get_info_topic(""),
        color_topic="" if topics.color in preset_colors else get_base_topic(topics.color),
        color_info_topic=_omit_default_info(topics.color, topics.color_info),
        **_list_shared_arguments(source, options),
    )


def build_rig_command(
    source: TopicSource,
    cameras: Mapping[str, CameraTopics],
    optical_frames: Mapping[str, str],
    options: CameraCheckOptions,
) -> str:
    """Return the command for several cameras. Both mappings are by camera name."""
    arguments = {"cameras": ",".join(cameras)}
    for name, topics in cameras.items():
        arguments |= {
            f"{name}.depth_topic": topics.depth,
            f"{name}.info_topic": _omit_default_info(topics.depth, topics.info),
            f"{name}.color_topic": get_base_topic(topics.color),
            f"{name}.color_info_topic": _omit_default_info(topics.color, topics.color_info),
            f"{name}.optical_frame": optical_frames[name],
        }
    arguments |= _list_shared_arguments(source, options)
    if not source.bag_path:
        return format_launch_command(arguments)
    # The replay node plays only one camera.
    command = format_launch_command(arguments | {"bag": "", "use_sim_time": "true"})
    return f"{command} & {shlex.join(['ros2', 'bag', 'play', source.bag_path, '--clock'])}"


def _omit_default_info(image_topic: str, info_topic: str) -> str:
    return "" if info_topic == get_info_topic(image_topic) else info_topic


def _list_shared_arguments(source: TopicSource, options: CameraCheckOptions) -> dict[str, str]:
    overrides = {
        name: str(value)
        for name in ("mode", "lens", "fixed_frame", "optical_frame", "depth_scale")
        if (value := getattr(options, name)) != getattr(CameraCheckOptions, name)
    }
    is_simulated = "/clock" in source.topic_types and not source.bag_path
    return overrides | {
        "bag": source.bag_path,
        "tf_namespace": source.tf_namespace,
        "use_sim_time": "true" if is_simulated else "",
    }

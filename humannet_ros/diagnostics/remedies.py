"""Descriptions of input faults with their remedies, for `humannet doctor` and /diagnostics.

The texts contain no measurement, because the node logs each change of text. Decoders, TF and the
pipeline describe their own errors.
"""

import shlex
from collections.abc import Mapping, Sequence

from humannet_ros.geometry.transform_buffer import TransformError, TransformSource
from humannet_ros.messages.presets import DEPTH_PRESETS, get_base_topic, get_info_topic

MISSING_FRAME_ID = "the image has no frame_id; set the optical_frame parameter"
MISSING_DEPTH = "there is no depth, so people come from color alone and no obstacles are published"


def build_launch_command(depth_topic: str, info_topic: str = "", **arguments: str) -> str:
    """Return the shortest command that launches the node on `depth_topic`.

    Empty `arguments` are omitted.
    """
    cameras_by_topic = {topic: camera for camera, topic in DEPTH_PRESETS.items()}
    camera = "" if arguments.get("bag") else cameras_by_topic.get(depth_topic, "")
    inputs = {"camera": camera} if camera else {"depth_topic": depth_topic}
    if info_topic != get_info_topic(depth_topic):
        inputs["info_topic"] = info_topic
    return format_launch_command(inputs | arguments)


def format_launch_command(arguments: Mapping[str, str]) -> str:
    """Return the command that launches the node with those of `arguments` that are not empty."""
    assignments = [f"{name}:={value}" for name, value in arguments.items() if value]
    return shlex.join(["ros2", "launch", "humannet_ros", "pipeline.launch.py", *assignments])


def filter_depth_topic_names(topics: Sequence[str]) -> list[str]:
    """Return the image topics whose names suggest depth, with the drivers' defaults first."""
    presets = [topic for topic in topics if get_base_topic(topic) in DEPTH_PRESETS.values()]
    others = [topic for topic in topics if "depth" in topic.lower() and topic not in presets]
    return presets + others


def describe_missing_publisher(topic: str, image_topics: Sequence[str] = ()) -> str:
    """Describe an unpublished depth topic, and suggest the likeliest of `image_topics`."""
    if candidates := filter_depth_topic_names(image_topics):
        command = build_launch_command(candidates[0])
        return f"nothing publishes {topic}, but {candidates[0]} is there; use: {command}"
    return (
        f"nothing publishes {topic}; start the camera, check that ROS_DOMAIN_ID and "
        "ROS_DISCOVERY_SERVER are the camera's, or set its topic with depth_topic:="
    )


def describe_missing_color_publisher(topic: str) -> str:
    """Describe an unpublished color topic."""
    return f"nothing publishes {topic}; for color, set the camera's topic with color_topic:="


def describe_missing_color_calibration(info_topic: str) -> str:
    """Describe color images whose CameraInfo is missing or all zeros."""
    return (
        f"no calibration on {info_topic}, so ranges from color are too uncertain for navigation; "
        "calibrate the camera, or set its CameraInfo topic with color_info_topic:="
    )


def describe_missing_color_transform(color_frame: str, depth_frame: str) -> str:
    """Describe color images that cannot be registered to depth."""
    return (
        f"TF does not join the color frame {color_frame!r} to the depth frame {depth_frame!r}; "
        "publish the driver's static transforms, or use depth that is aligned to color"
    )


def describe_disconnected_cameras(
    transforms: TransformSource, frame_ids: Mapping[str, str]
) -> list[str]:
    """Describe each camera that TF does not connect to the others, given their optical frames."""

    def is_connected(first: str, second: str) -> bool:
        try:
            transforms.lookup(frame_ids[first], frame_ids[second], None)
        except TransformError:
            return False
        return True

    groups = ([other for other in frame_ids if is_connected(name, other)] for name in frame_ids)
    group = max(groups, key=len, default=[])
    return [
        f"TF does not join the frame {frame_ids[name]!r} of camera {name} to the frame "
        f"{frame_ids[group[0]]!r} of camera {group[0]}; publish each camera's mount, in the URDF "
        "or with static_transform_publisher, and record /tf_static"
        for name in frame_ids
        if name not in group
    ]


def describe_shared_frames(frame_ids: Mapping[str, str]) -> list[str]:
    """Describe each optical frame that several cameras use, given their frames by name."""
    return [
        f"cameras {' and '.join(names)} have the same frame_id {frame_id!r}, so they are treated "
        "as having the same pose; unless they do, give each its own frame, or set optical_frame"
        for frame_id in dict.fromkeys(frame_ids.values())
        if len(names := [name for name in frame_ids if frame_ids[name] == frame_id]) > 1
    ]


def describe_wrong_type(topic: str, actual_type: str, expected_type: str) -> str:
    """Describe a topic of another message type, such as a point cloud."""
    return (
        f"{topic} is a {actual_type}, not a {expected_type}; "
        "use the driver's image and CameraInfo topics"
    )


def describe_qos_mismatch(topic: str, subscriber: str) -> str:
    """Describe a reliable subscription to a best-effort publisher."""
    return (
        f"QoS mismatch: {topic} is best effort, but {subscriber} asks for reliable and so receives "
        "nothing; make the subscriber best effort (for humannet, set reliability to auto)"
    )


def describe_missing_images(topic: str) -> str:
    """Describe a publisher from which no image is received."""
    return (
        f"no image arrives on {topic}, though it has a publisher; check the camera's cable and its "
        "driver's log, and for a best-effort camera, that large images are not lost in transport"
    )


def describe_missing_camera_info(info_topic: str) -> str:
    """Describe depth images without CameraInfo."""
    return f"images arrive but no CameraInfo on {info_topic}; set its topic with info_topic:="

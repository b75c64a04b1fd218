"""Explanations for the sensor topics of a bag that are not read."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from humannet_ros.io.bags.reader import BagReader
from humannet_ros.messages.encodings import DEPTH_ENCODINGS, GRAY_ENCODINGS
from humannet_ros.messages.presets import get_base_topic
from humannet_ros.messages.topic_selection import (
    POINT_CLOUD_TYPE,
    is_color_encoding,
    list_depth_topics,
)

_UNSUPPORTED_TYPES = {
    POINT_CLOUD_TYPE,
    "stereo_msgs/msg/DisparityImage",
    "theora_image_transport/msg/Packet",
    "ffmpeg_image_transport_msgs/msg/FFMPEGPacket",
    "foxglove_msgs/msg/CompressedVideo",
    "point_cloud_interfaces/msg/CompressedPointCloud2",
}
_POINT_FIELD_DTYPES = {7: "f4", 8: "f8"}  # PointField.FLOAT32 and FLOAT64
_MIN_LIDAR_REAR_FRACTION = 0.02  # of the points, more than 90 degrees from their mean direction


def describe_unused_topics(
    encodings: Mapping[str, str],
    used_topics: Mapping[str, str],
    mode: str,
    absence_reason: str = "",
) -> list[str]:
    """Return one sentence for each reason that a camera's image topics are not used.

    Args:
        encodings: The encoding of each image stream.
        used_topics: The topics that are read, by "depth" and "color".
        mode: The requested mode.
        absence_reason: Why depth or color is not read, if the mode is not the cause.
    """
    used_streams = {get_base_topic(topic) for topic in used_topics.values()}
    mode_reason = absence_reason or f"the mode is {mode}"
    depth_topics = list_depth_topics(encodings)
    topics_by_reason = defaultdict(list)
    for topic, encoding in encodings.items():
        if get_base_topic(topic) in used_streams or (not encoding and "compressedDepth" in topic):
            continue
        if encoding in DEPTH_ENCODINGS:
            reason = _describe_unused_depth(
                used_topics, mode_reason, is_depth=topic in depth_topics
            )
        elif not is_color_encoding(encoding):
            reason = f"the encoding {encoding[:80]!r} is not supported"
        elif mode == "depth" or (absence_reason and "color" not in used_topics):
            reason = mode_reason
        elif "color" in used_topics:
            reason = f"color is read from {used_topics['color']}; --color-topic selects another"
        else:
            content = "infrared" if encoding in GRAY_ENCODINGS else "a debug image"
            reason = f"{encoding} next to depth is taken to be {content}; --color-topic selects it"
        topics_by_reason[reason].append(topic)
    return _format_reasons(topics_by_reason)


def describe_unassigned_topics(
    topic_types: Mapping[str, str], encodings: Mapping[str, str], used_topics: Collection[str]
) -> list[str]:
    """Return one sentence for each reason that sensor topics belong to no camera.

    Args:
        topic_types: The message type of each topic.
        encodings: The encoding of each image stream that belongs to no camera.
        used_topics: The image topics that are read.
    """
    used_streams = set(map(get_base_topic, used_topics))
    topics_by_reason = defaultdict(list)
    for topic in filter(encodings.get, encodings):
        topics_by_reason["no --depth-topic or --color-topic names that camera"].append(topic)
    for topic, message_type in topic_types.items():
        is_other_transport = topic.rpartition("/")[0] in used_streams
        if message_type in _UNSUPPORTED_TYPES and not is_other_transport:
            topics_by_reason[f"the type {message_type} is not supported"].append(topic)
    return _format_reasons(topics_by_reason)


def _format_reasons(topics_by_reason: Mapping[str, list[str]]) -> list[str]:
    return [
        f"{', '.join(topics)} {'is' if len(topics) == 1 else 'are'} not used: {reason}"
        for reason, topics in topics_by_reason.items()
    ]


def describe_unsupported_topics(reader: BagReader) -> str:
    """Explain why the point cloud and video topics cannot replace images; empty for none."""
    sentences = []
    for topic, message_type in reader.topic_types.items():
        if message_type == POINT_CLOUD_TYPE and _is_lidar_cloud(reader.read_first_message(topic)):
            sentences.append(
                f"{topic} is not a camera's cloud: it is a lidar's PointCloud2, and people are "
                "detected only in the images of a depth or color camera"
            )
        elif message_type in _UNSUPPORTED_TYPES:
            sentences.append(
                f"{topic} is a {message_type}, which is not supported; "
                "record the camera's image topic and its CameraInfo"
            )
    return ". ".join(sentences)


def _describe_unused_depth(
    used_topics: Mapping[str, str], mode_reason: str, *, is_depth: bool
) -> str:
    if "depth" not in used_topics:
        return mode_reason
    if is_depth:
        return f"depth is read from {used_topics['depth']}; --depth-topic selects another"
    return 'a name without "depth" is taken to be infrared; --depth-topic selects it'


def _is_lidar_cloud(cloud: Any) -> bool:
    """Return whether a PointCloud2 has a lidar's `ring` field, or spans more than 180 degrees."""
    fields = {field.name: field for field in cloud.fields}
    if "ring" in fields:
        return True
    try:
        byte_order = ">" if cloud.is_bigendian else "<"
        shape, strides = (cloud.height, cloud.width), (cloud.row_step, cloud.point_step)
        if cloud.height * cloud.width > len(cloud.data):
            return False
        axes = [
            np.ndarray(shape, dtype, cloud.data, fields[name].offset, strides).ravel()
            for name in "xyz"
            for dtype in [byte_order + _POINT_FIELD_DTYPES[fields[name].datatype]]
        ]
    except (KeyError, TypeError, ValueError):  # no float coordinates, or truncated data
        return False
    points = np.stack(axes, axis=1, dtype=float)
    ranges = np.linalg.norm(points, axis=1)
    is_valid = np.isfinite(ranges) & (ranges > 0)
    directions = points[is_valid] / ranges[is_valid, None]
    rear_count = np.count_nonzero(directions @ directions.sum(axis=0) <= 0)
    return bool(rear_count > _MIN_LIDAR_REAR_FRACTION * len(directions))

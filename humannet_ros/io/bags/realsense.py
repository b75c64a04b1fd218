"""The RealSense SDK's recordings: the depth unit that they state, and intrinsics stored as text.

Their topics are `/device_N/sensor_N/STREAM/...`. The SDK's `.bag` format uses typed messages, and
its `.db3` format uses std_msgs String for everything except images and TF.
"""

import math
import re
from collections.abc import Collection
from types import SimpleNamespace
from typing import Any

from humannet_ros.errors import InputError

_SENSOR_NAMESPACE = re.compile(r".*/device_\d+/sensor_\d+/")
_INFO_TOPIC = re.compile(_SENSOR_NAMESPACE.pattern + r"[^/]+/camera_info")
_DEPTH_SCALE_SUFFIXES = ("option/Depth Units/value", "option/Depth_Units/value")


def is_text_info_topic(topic: str, message_type: str) -> bool:
    """Return whether `topic` carries the SDK's intrinsics as text."""
    return message_type == "std_msgs/msg/String" and bool(_INFO_TOPIC.fullmatch(topic))


def parse_text_info(text: str, receive_time_ns: int, topic: str) -> Any:
    """Convert `width=640;height=480;fx=...` to an object with the fields of a CameraInfo."""
    fields = dict(part.partition("=")[::2] for part in text.split(";"))
    try:
        width, height = int(fields["width"]), int(fields["height"])
        fx, fy, cx, cy = (float(fields[key]) for key in ("fx", "fy", "ppx", "ppy"))
        coefficients = [float(value) for value in fields.get("coeffs", "").split(",") if value]
    except (KeyError, ValueError) as error:
        raise InputError(
            f"{topic} must hold numeric width, height, fx, fy, ppx, ppy and coeffs, "
            f"not {text[:200]!r}"
        ) from error
    sec, nanosec = divmod(receive_time_ns, 10**9)
    return SimpleNamespace(
        header=SimpleNamespace(stamp=SimpleNamespace(sec=sec, nanosec=nanosec), frame_id=""),
        width=width,
        height=height,
        distortion_model=fields.get("model", ""),
        d=coefficients,
        k=[fx, 0.0, cx, 0.0, fy, cy, 0.0, 0.0, 1.0],
        p=[0.0] * 12,
        binning_x=0,
        binning_y=0,
        roi=SimpleNamespace(x_offset=0, y_offset=0, width=0, height=0),
    )


def find_depth_scale_topic(topics: Collection[str], depth_topic: str) -> str | None:
    """Return the one of `topics` that states the unit of the sensor of `depth_topic`, if any."""
    if not (namespace := _SENSOR_NAMESPACE.match(depth_topic)):
        return None
    candidates = (namespace[0] + suffix for suffix in _DEPTH_SCALE_SUFFIXES)
    return next((topic for topic in candidates if topic in topics), None)


def parse_depth_scale(message: Any) -> float | None:
    """Return the meters per stored unit in a Float32 or String; None unless positive and finite."""
    try:
        depth_scale = float(f"{float(message.data):.6g}")  # removes the float32 rounding error
    except ValueError:
        return None
    return depth_scale if 0 < depth_scale < math.inf else None


def read_depth_scale(reader: Any, depth_topic: str) -> float | None:
    """Return the first meters per stored unit that a `BagReader` states for `depth_topic`."""
    topic = find_depth_scale_topic(reader.topic_types, depth_topic)
    return parse_depth_scale(reader.read_first_message(topic)) if topic else None

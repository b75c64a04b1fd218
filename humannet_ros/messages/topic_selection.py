"""Selection of the image, CameraInfo and TF topics among those of a bag or a ROS graph."""

import posixpath
from collections.abc import Collection, Mapping
from pathlib import PurePosixPath

from humannet_ros.errors import InputError
from humannet_ros.messages.encodings import COLOR_ENCODINGS, DEPTH_ENCODINGS, GRAY_ENCODINGS
from humannet_ros.messages.presets import (
    COLOR_PRESETS,
    get_base_topic,
    get_info_topic,
    list_color_topic_candidates,
    list_transport_topics,
)

IMAGE_TYPE, COMPRESSED_IMAGE_TYPE = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
CAMERA_INFO_TYPE, POINT_CLOUD_TYPE = "sensor_msgs/msg/CameraInfo", "sensor_msgs/msg/PointCloud2"
TF_TOPIC, TF_STATIC_TOPIC = "/tf", "/tf_static"
TF_MESSAGE_TYPE = "tf2_msgs/msg/TFMessage"
_TF_TYPES = (TF_MESSAGE_TYPE, "tf/msg/tfMessage")
_CODEC_FORMATS = ("jpeg", "jpg", "png")  # some publishers give only the codec as the `format`
_PRESET_COLOR_TOPICS = tuple(topic for topics in COLOR_PRESETS.values() for topic in topics)
_SECONDARY_ENCODING_PREFIXES = ("bayer_", "8UC", "nv")


def list_image_topics(topic_types: Mapping[str, str]) -> list[str]:
    """List each image stream once, under its preferred transport."""
    topics = [
        topic
        for topic, message_type in topic_types.items()
        if message_type in (IMAGE_TYPE, COMPRESSED_IMAGE_TYPE)
    ]
    return sorted({find_transport(get_base_topic(topic), topics) or topic for topic in topics})


def list_image_streams(topic_types: Mapping[str, str]) -> list[str]:
    """Return `list_image_topics`, plus the transports that a compressedDepth topic outranks.

    image_transport advertises compressedDepth for color images too, where it carries nothing.
    """
    without_depth_transport = {
        topic: message_type
        for topic, message_type in topic_types.items()
        if not topic.endswith("/compressedDepth")
    }
    return sorted({*list_image_topics(topic_types), *list_image_topics(without_depth_transport)})


def find_transport(topic: str, topics: Collection[str]) -> str | None:
    """Return the preferred one of `topics` that carries the images of `topic`, if any."""
    return next((name for name in list_transport_topics(topic) if name in topics), None)


def list_depth_topics(encodings: Mapping[str, str]) -> list[str]:
    """List the depth topics, given each image topic's encoding."""
    topics = [topic for topic, encoding in encodings.items() if encoding in DEPTH_ENCODINGS]
    topics = sorted({find_transport(get_base_topic(topic), topics) or topic for topic in topics})
    # Infrared images use the same 16-bit encodings; only the topic name distinguishes them.
    return [topic for topic in topics if "depth" in topic.lower()] or topics


def list_color_topics(encodings: Mapping[str, str], *, allow_gray: bool = False) -> list[str]:
    """List the color topics, given each image topic's encoding.

    Bayer, semi-planar and passthrough encodings count only if no other color exists, because
    image_proc republishes them as RGB. 8-bit grayscale counts only if no color exists and
    `allow_gray` is set: next to a depth camera, it is infrared that shows the projector's pattern.
    """
    primary, secondary, gray = list[str](), list[str](), list[str]()
    for topic, encoding in encodings.items():
        if not is_color_encoding(encoding) or topic.endswith(("/compressedDepth", "/debug_image")):
            continue
        if encoding not in GRAY_ENCODINGS:
            is_secondary = encoding.startswith(_SECONDARY_ENCODING_PREFIXES)
            (secondary if is_secondary else primary).append(topic)
        elif allow_gray and (encoding == "mono8" or "depth" not in topic.lower()):
            gray.append(topic)  # 8UC1 on a depth topic is quantized depth
    return primary or secondary or gray


def is_color_encoding(encoding: str) -> bool:
    """Return whether `decode_color` supports a result of `get_encoding`."""
    return encoding in COLOR_ENCODINGS or encoding in _CODEC_FORMATS


def list_info_topic_candidates(topic: str) -> list[str]:
    """List the possible CameraInfo topics of an image topic: ROS's, then the RealSense SDK's."""
    base_topic = get_base_topic(topic)
    stream_namespace = posixpath.dirname(posixpath.dirname(base_topic))
    candidates = [get_info_topic(topic), posixpath.join(stream_namespace, "info/camera_info")]
    if base_topic.endswith("/image/data"):  # the SDK's .db3 format
        candidates.append(posixpath.join(stream_namespace, "camera_info"))
    return candidates


def find_tf_topics(topic_types: Mapping[str, str], image_topic: str) -> dict[str, bool]:
    """Map the TF topics in the nearest namespace of `image_topic` to whether each is static.

    Robots in a fleet publish TF in their own namespace, and ROS 1 bags may hold relative names.
    """
    topics_by_absolute_name = {
        f"/{topic.lstrip('/')}": topic
        for topic, message_type in topic_types.items()
        if message_type in _TF_TYPES
    }
    is_static = {}
    for name in ("tf", "tf_static"):
        for namespace in PurePosixPath("/", image_topic).parents:
            if topic := topics_by_absolute_name.get(str(namespace / name)):
                is_static[topic] = name == "tf_static"
                break
    return is_static


def select_depth_topic(encodings: Mapping[str, str], requested: str | None) -> str:
    """Return the `requested` topic, or else the only depth topic, given each topic's encoding."""
    available = _format_encodings(encodings)
    if requested is not None:
        if not (topic := find_transport(requested, encodings)):
            raise InputError(f"no images on {requested}; its image topics are: {available}")
        encodings = {topic: encodings[topic]}
    if not (candidates := list_depth_topics(encodings)):
        raise InputError(
            f"no images in a depth encoding ({', '.join(DEPTH_ENCODINGS)}) "
            f"on {requested or 'any topic'}; its image topics are: {available}"
        )
    if len(candidates) > 1:
        raise InputError(
            f"several depth topics; choose one with --depth-topic: {_format_names(candidates)}. "
            "To track with several cameras, repeat the option"
        )
    return candidates[0]


def select_color_topic(
    encodings: Mapping[str, str], requested: str | None, registered: Collection[str] = ()
) -> str:
    """Return the `requested` topic, or else the only color topic or the only preferred one.

    Topics that are `registered` (in the depth images' frame) are preferred, then drivers' defaults.
    """
    if requested is not None:
        present = [topic for topic in list_color_topic_candidates(requested) if topic in encodings]
        candidates = [topic for topic in present[:1] if is_color_encoding(encodings[topic])]
    else:
        candidates = list_color_topics(encodings, allow_gray=not registered)
    if not candidates:
        raise InputError(
            f"no images in a color encoding ({', '.join(COLOR_ENCODINGS)}) "
            f"on {requested or 'any topic'}; its image topics are: {_format_encodings(encodings)}"
        )
    aligned = [topic for topic in candidates if topic in registered] or candidates
    defaults = [topic for topic in aligned if get_base_topic(topic).endswith(_PRESET_COLOR_TOPICS)]
    preferred = defaults or aligned
    # Names decide only among the topics of one camera; between cameras, the user chooses.
    if len(preferred) > 1 or (len(aligned) > 1 and not _share_camera(aligned, preferred[0])):
        raise InputError(
            f"several color topics; choose one with --color-topic: {_format_names(candidates)}"
        )
    return preferred[0]


def select_info_topic(
    topics: Collection[str],
    image_topic: str,
    requested: str | None,
    remedy: str = "name a camera.json with --camera, or one of these topics with --info-topic",
) -> str:
    """Return the `requested` topic, or else the one of `topics` named after `image_topic`.

    Any other CameraInfo, even a bag's only one, may belong to another sensor and must be requested.
    """
    candidates = [requested] if requested else list_info_topic_candidates(image_topic)
    for topic in candidates:
        if topic in topics:
            return topic
    raise InputError(f"no CameraInfo on {candidates[0]}; {remedy}: {_format_names(topics)}")


def _share_camera(topics: Collection[str], reference_topic: str) -> bool:
    """Return whether all `topics` lie in the camera namespace of `reference_topic`."""
    namespace = posixpath.dirname(posixpath.dirname(get_base_topic(reference_topic)))
    return all(topic.startswith(f"{namespace.rstrip('/')}/") for topic in topics)


def _format_encodings(encodings: Mapping[str, str]) -> str:
    return _format_names([f"{topic} ({encoding})" for topic, encoding in encodings.items()])


def _format_names(names: Collection[str]) -> str:
    return ", ".join(sorted(names)) or "(none)"

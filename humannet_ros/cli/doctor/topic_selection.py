"""Selection of the topics to check: the requested ones, a running node's, or the likeliest."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

from humannet_ros.cli.doctor.topic_source import TopicSource
from humannet_ros.diagnostics.remedies import (
    describe_missing_camera_info,
    describe_missing_publisher,
    describe_wrong_type,
    filter_depth_topic_names,
)
from humannet_ros.io.bags.unused_topics import describe_unassigned_topics, describe_unused_topics
from humannet_ros.messages.camera_requests import CameraRequest, list_own_topics
from humannet_ros.messages.encodings import get_encoding
from humannet_ros.messages.presets import (
    get_base_topic,
    get_info_topic,
    list_color_topic_candidates,
)
from humannet_ros.messages.topic_selection import (
    CAMERA_INFO_TYPE,
    COMPRESSED_IMAGE_TYPE,
    IMAGE_TYPE,
    find_transport,
    list_color_topics,
    list_depth_topics,
    list_image_streams,
    list_info_topic_candidates,
)
from humannet_ros.structures.diagnostic import Diagnostic, Level


@dataclass(frozen=True)
class CameraTopics:
    """A camera's topics; an empty name is unknown or absent."""

    depth: str = ""
    info: str = ""
    color: str = ""
    color_info: str = ""


def _list_camera_images(source: TopicSource) -> list[str]:
    """List the image streams, without the debug images of other nodes."""
    return [t for t in list_image_streams(source.topic_types) if not t.endswith("/debug_image")]


def read_first_messages(source: TopicSource, requests: Sequence[CameraRequest]) -> dict[str, Any]:
    """Return a message of each image stream, CameraInfo topic and requested transport."""
    transports = _list_topics(source, IMAGE_TYPE, COMPRESSED_IMAGE_TYPE)
    requested = [topic for request in requests for topic in request.image_topics]
    topics = {*_list_camera_images(source), *_list_topics(source, CAMERA_INFO_TYPE)}
    return source.read_first_messages(topics | (set(requested) & set(transports)))


def report_unassigned_topics(
    source: TopicSource,
    requests: Sequence[CameraRequest],
    selections: Sequence[CameraTopics],
    messages: Mapping[str, Any],
) -> Iterator[Diagnostic]:
    """Report the sensor topics that belong to none of the cameras."""
    images = [topic for topic in _list_camera_images(source) if topic in messages]
    assigned = {topic for each in requests for topic in list_own_topics(each, requests, images)}
    encodings = {topic: get_encoding(messages[topic]) for topic in images if topic not in assigned}
    used = [topic for topics in selections for topic in (topics.depth, topics.color) if topic]
    for message in describe_unassigned_topics(source.topic_types, encodings, used):
        yield Diagnostic(Level.OK, message, name="topics")


def select_topics(
    source: TopicSource,
    request: CameraRequest,
    requests: Sequence[CameraRequest],
    mode: str,
    messages: Mapping[str, Any],
) -> tuple[CameraTopics, list[Diagnostic]]:
    """Return the selection for one of `requests`, and a report of its missing and unused topics.

    `mode` is that camera's, and `messages` are the result of `read_first_messages`.
    """
    requested = _complete_request(source, request, mode, is_only_camera=len(requests) == 1)
    diagnostics = []
    transports = _list_topics(source, IMAGE_TYPE, COMPRESSED_IMAGE_TYPE)
    depth = find_transport(requested.depth, transports) or ""
    color = _find_first(list_color_topic_candidates(requested.color), transports)
    for topic, transport in ((requested.depth, depth), (requested.color, color)):
        if topic and not transport:
            diagnostics.append(_create_error(_describe_missing_topic(source, topic)))

    images = list_own_topics(request, requests, _list_camera_images(source))
    infos = _list_topics(source, CAMERA_INFO_TYPE)
    encodings = {topic: get_encoding(messages[topic]) for topic in images if topic in messages}
    if not depth and mode != "color":
        requested = replace(requested, info="") if requested.depth else requested
        depth = _guess_depth_topic(images, encodings)
        if not depth and len(requests) > 1 and mode == "auto" and not requested.depth:
            mode = "color"
        elif not depth and (len(requests) == 1 or not requested.depth):
            diagnostics += _report_missing_depth(source, images, encodings)
    color = "" if mode == "depth" else color or _guess_color_topic(depth, encodings)
    if not color and not requested.color and mode in ("color", "rgbd"):
        listing = ", ".join(images) or "none"
        diagnostics.append(
            _create_error(f"mode {mode} needs color images. Image topics: {listing}")
        )
    if not (depth or (mode == "color" and color)):
        return CameraTopics(), diagnostics

    used = {name: topic for name, topic in (("depth", depth), ("color", color)) if topic}
    for message in describe_unused_topics(encodings, used, mode, request.absence_reason):
        diagnostics.append(Diagnostic(Level.OK, message, name="topics"))
    color_info = _find_first(_list_info_candidates(color, requested.color_info), infos)
    info_candidates = _list_info_candidates(depth, requested.info)
    if not (info := _find_first(info_candidates, infos)) and depth:
        info = _find_info_by_frame(depth, sorted(infos, key=color_info.__eq__), messages)
        hint = f"; {info} has the images' frame" if info else ""
        message = describe_missing_camera_info(info_candidates[0]) + hint
        diagnostics.append(Diagnostic(Level.ERROR, message, name="calibration"))
    return CameraTopics(depth, info, color, color_info), diagnostics


def find_depth_subscription(images: list[str], infos: list[str]) -> tuple[str, str]:
    """Return a node's depth and CameraInfo topics, by name because they may be silent."""

    def score_name(topic: str) -> int:
        suffix = "/".join(get_base_topic(topic).split("/")[-2:])
        return 1 if filter_depth_topic_names([suffix]) else -_has_color_name(suffix)

    depth = max(images, key=score_name, default="")
    if score_name(depth) < 0:
        return "", ""
    color_infos = [get_info_topic(topic) for topic in images if topic != depth]
    other_infos = [topic for topic in infos if topic not in color_infos]
    return depth, _find_first([get_info_topic(depth), *other_infos, *infos], infos)


def _complete_request(
    source: TopicSource, request: CameraRequest, mode: str, *, is_only_camera: bool
) -> CameraTopics:
    """Drop depth in mode color; otherwise a lone camera defaults to a running node's topics."""
    requested = CameraTopics(
        depth=request.depth_topic or "",
        info=request.info_topic or "",
        color=request.color_topic or "",
        color_info=request.color_info_topic or "",
    )
    if mode == "color":
        return replace(requested, depth="")
    if requested.depth or not is_only_camera:
        return requested
    depth, info = find_depth_subscription(*source.list_node_subscriptions())
    return replace(requested, depth=depth, info=requested.info or info)


def _create_error(message: str) -> Diagnostic:
    return Diagnostic(Level.ERROR, message, name="topics")


def _list_topics(source: TopicSource, *message_types: str) -> list[str]:
    return [topic for topic, actual in source.topic_types.items() if actual in message_types]


def _find_first(candidates: list[str], available: list[str]) -> str:
    return next((topic for topic in candidates if topic in available), "")


def _list_info_candidates(image_topic: str, requested: str) -> list[str]:
    if not image_topic:
        return []
    return [requested] if requested else list_info_topic_candidates(image_topic)


def _has_color_name(topic: str) -> bool:
    return "color" in topic or "rgb" in topic


def _describe_missing_topic(source: TopicSource, topic: str) -> str:
    if topic in source.topic_types:
        return describe_wrong_type(topic, source.topic_types[topic], IMAGE_TYPE)
    return f"the bag has no {topic}" if source.bag_path else describe_missing_publisher(topic)


def _report_missing_depth(
    source: TopicSource, images: list[str], encodings: Mapping[str, str]
) -> Iterator[Diagnostic]:
    if source.bag_path:
        message = "the bag has no depth images"
    else:
        message = describe_missing_publisher("depth images")
    hint = ". For a color camera alone, add --mode color" if list_color_topics(encodings) else ""
    yield _create_error(f"{message}. Image topics: {', '.join(images) or 'none'}{hint}")
    if reason := source.describe_unsupported_topics():
        yield _create_error(reason)
    else:
        yield from map(_create_error, describe_unassigned_topics(source.topic_types, {}, ()))


def _guess_depth_topic(images: list[str], encodings: Mapping[str, str]) -> str:
    """Prefer a topic in a depth encoding to one that is silent or in another encoding."""
    decodable = list_depth_topics(encodings)
    candidates = filter_depth_topic_names(decodable) or decodable
    return next(iter(candidates or filter_depth_topic_names(images)), "")


def _guess_color_topic(depth_topic: str, encodings: Mapping[str, str]) -> str:
    """Return the color topic whose name is most similar to `depth_topic`."""
    depth_topics = {depth_topic, *list_depth_topics(encodings)}
    candidates = list_color_topics(encodings, allow_gray=not depth_topic) or [
        topic for topic in encodings if topic not in depth_topics and _has_color_name(topic)
    ]
    return next(iter(get_close_matches(depth_topic, candidates, 1, cutoff=0)), "")


def _find_info_by_frame(depth_topic: str, infos: list[str], messages: Mapping[str, Any]) -> str:
    frame_ids = {topic: message.header.frame_id for topic, message in messages.items()}
    frame_id = frame_ids.get(depth_topic)
    return next((topic for topic in infos if frame_id and frame_ids.get(topic) == frame_id), "")

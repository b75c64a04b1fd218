"""Finds the cameras to check when no topic is requested."""

from humannet_ros.cli.doctor.topic_source import TopicSource
from humannet_ros.config import MAX_CAMERA_COUNT
from humannet_ros.diagnostics.remedies import filter_depth_topic_names
from humannet_ros.messages.camera_requests import CameraRequest, get_camera_namespace
from humannet_ros.messages.presets import get_base_topic
from humannet_ros.messages.topic_selection import (
    find_tf_topics,
    list_image_streams,
    list_info_topic_candidates,
)


def discover_cameras(source: TopicSource) -> list[CameraRequest]:
    """Return one request per depth camera of a running node, or else of one robot's topics.

    Only names are used, since a topic may be silent. Returns no request for fewer than two cameras.
    """
    types = source.topic_types
    subscriptions, _ = source.list_node_subscriptions()
    images = subscriptions or [
        topic
        for topic in list_image_streams(types)
        if any(info in types for info in list_info_topic_candidates(topic))
    ]
    topics: dict[tuple[str, ...], str] = {}  # the likeliest, by namespace
    for topic in filter_depth_topic_names(images):
        namespace = get_camera_namespace(topic)
        stream_name = topic.lstrip("/").removeprefix("/".join(namespace))
        if filter_depth_topic_names([stream_name]) or "depth" not in topic.lower():
            topics.setdefault(namespace, get_base_topic(topic))
    # Robots in a fleet have their own TF topics.
    tf_topics = [find_tf_topics(types, topic) for topic in topics.values()]
    requests = [
        CameraRequest(depth_topic=topic)
        for topic, own_tf_topics in zip(topics.values(), tf_topics, strict=True)
        if own_tf_topics == tf_topics[0]
    ]
    return requests[:MAX_CAMERA_COUNT] if len(requests) > 1 else []

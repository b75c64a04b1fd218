"""Selection of depth, color, CameraInfo and TF topics."""

import pytest

from humannet_ros.errors import InputError
from humannet_ros.messages.topic_selection import (
    TF_MESSAGE_TYPE,
    find_tf_topics,
    list_color_topics,
    select_color_topic,
    select_depth_topic,
    select_info_topic,
)


def test_depth_is_distinguished_from_color_and_infrared():
    encodings = {"/rgb/image": "bgra8", "/ir/image": "mono16", "/depth/image": "16UC1"}
    assert select_depth_topic(encodings, None) == "/depth/image"
    assert select_depth_topic(encodings, "/ir/image") == "/ir/image"


def test_zstd_transport_is_found_from_its_base_topic():
    encodings = {"/d/image/zstd": "16UC1", "/d/image/compressed": "16UC1", "/c/image/zstd": "rgb8"}
    assert select_depth_topic(encodings, "/d/image") == "/d/image/zstd"
    assert select_color_topic(encodings, "/c/image") == "/c/image/zstd"


def test_demosaiced_color_is_preferred_to_bayer():
    encodings = {"/rgb/image_raw": "bayer_grbg8", "/rgb/image_color": "bgr8"}
    assert select_color_topic(encodings, None) == "/rgb/image_color"
    assert select_color_topic(encodings, "/rgb/image_raw") == "/rgb/image_raw"


def test_eight_bit_depth_is_not_taken_as_grayscale():
    assert list_color_topics({"/depth": "8UC1", "/left": "8UC1"}, allow_gray=True) == ["/left"]


@pytest.mark.parametrize(
    ("encodings", "requested", "cause"),
    [
        ({"/a/depth": "16UC1", "/b/depth": "32FC1"}, None, "--depth-topic: /a/depth, /b/depth"),
        ({"/depth": "8UC1"}, None, r"depth encoding.*/depth \(8UC1\)"),
        ({"/depth": "16UC1"}, "/typo", "no images on /typo.*/depth"),
        ({}, None, r"\(none\)"),
    ],
)
def test_error_lists_the_depth_candidates(encodings, requested, cause):
    with pytest.raises(InputError, match=cause):
        select_depth_topic(encodings, requested)


def test_camera_info_of_another_sensor_is_used_only_on_request():
    topics = ["/color/camera_info"]
    with pytest.raises(InputError, match="--info-topic: /color/camera_info"):
        select_info_topic(topics, "/depth/image", None)
    assert select_info_topic(topics, "/depth/image", topics[0]) == topics[0]


@pytest.mark.parametrize(
    ("image_topic", "topics", "expected"),
    [
        ("/a/depth/image", ["/b/tf", "/a/tf", "/tf", "/tf_static"], ["/a/tf", "/tf_static"]),
        ("depth/image", ["tf", "tf_static"], ["tf", "tf_static"]),
        ("/ab/image", ["/a/tf"], []),
    ],
)
def test_tf_is_found_in_the_nearest_namespace(image_topic, topics, expected):
    assert list(find_tf_topics(dict.fromkeys(topics, TF_MESSAGE_TYPE), image_topic)) == expected

"""The names and the topics of several cameras."""

import pytest

from humannet_ros.errors import ConfigError
from humannet_ros.messages.camera_requests import (
    CameraRequest,
    check_camera_requests,
    derive_camera_names,
    list_own_topics,
)


def create_requests(*depth_topics):
    return [CameraRequest(depth_topic=topic) for topic in depth_topics]


@pytest.mark.parametrize(
    ("topics", "expected"),
    [
        ("/front/depth/image", [""]),
        ("/front/depth/image /rear/depth/image/compressedDepth", ["front", "rear"]),
        ("/r1/front/camera/depth/image /r1/rear/camera/depth/image", ["front", "rear"]),
        ("/zed/zed_node/depth/depth_registered /oak/stereo/image_raw", ["zed", "oak"]),
        ("/arm/left/depth/i /arm/right/depth/i /head/depth/i", ["arm_left", "arm_right", "head"]),
        ("/camera/depth/image /camera/rear/depth/image", ["camera", "camera_rear"]),
        ("/depth/front/image /depth/rear/image", ["front", "rear"]),
        ("/depth/image /rear/depth/image", ["camera", "rear"]),
        ("/cam/0/depth/image /cam/1/depth/image", ["camera0", "camera1"]),
        ("/a.b/depth/image /A-b/depth/image", ["a_b_1", "A_b_2"]),
        ("/depth /depth_registered", ["camera_1", "camera_2"]),
    ],
)
def test_camera_names_are_unique_identifiers(topics, expected):
    assert derive_camera_names(create_requests(*topics.split())) == expected


def test_camera_owns_its_namespace_unless_another_camera_shares_it():
    topics = ["/a/depth/image", "/a/rgb/image", "/b/depth_1", "/b/depth_2", "/b/color", "/c/rgb/i"]
    requests = create_requests("/a/depth/image", "/b/depth_1", "/b/depth_2")
    actual = [list_own_topics(request, requests, topics) for request in requests]
    assert actual == [topics[:2], ["/b/depth_1"], ["/b/depth_2"]]


@pytest.mark.parametrize(
    ("requests", "cause"),
    [
        (create_requests(*(f"/c{index}/depth" for index in range(9))), "9 cameras exceed .* 8"),
        (create_requests("/a/depth", "/a/depth/zstd"), "/a/depth is given for two cameras"),
        (create_requests("/a/depth", ""), "camera 2 needs"),
        (
            [
                CameraRequest(depth_topic="/a/depth/image", color_topic="/b/color/image"),
                CameraRequest(depth_topic="/b/depth/image"),
            ],
            "/b/color/image is paired with /a/depth/image.*`none`",
        ),
    ],
)
def test_inconsistent_requests_are_rejected(requests, cause):
    with pytest.raises(ConfigError, match=cause):
        check_camera_requests(requests)

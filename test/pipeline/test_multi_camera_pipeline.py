"""One `Pipeline` with the shipped networks and several named cameras."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from humannet_ros.config import MAX_CAMERA_COUNT
from humannet_ros.errors import SetupError
from humannet_ros.pipeline.devices import load_check_frame
from humannet_ros.structures.frame import Frame

DEPTH, CAMERA = load_check_frame()


@pytest.fixture
def make_frame(depth_pipeline):
    """Build a frame of three people, from a camera that is `y` meters to the left."""
    up = depth_pipeline.perceive(DEPTH, CAMERA).up
    left = np.cross(up, (0, 0, 1)) / np.hypot(*up[:2])

    def make(name, stamp, y=0.0, depth=DEPTH):
        pose = np.eye(4)
        pose[:3, :3], pose[1, 3] = (np.cross(left, up), left, up), y
        return Frame(
            depth=depth, camera=CAMERA, stamp=stamp, fixed_from_camera=pose, camera_name=name
        )

    return make


def test_mixed_frames_share_ids_and_keep_their_own_faults(depth_pipeline, make_frame):
    frames = [
        make_frame("front", 1.0),
        make_frame("twin", 0.98, y=0.1),
        make_frame("distant", 1.01, y=20.0),
        make_frame("blind", 1.02, depth=np.zeros_like(DEPTH)),
        make_frame("front", 1.03),
    ]
    results = list(depth_pipeline.perceive_frames(frames))
    assert [result.camera_name for result in results] == [frame.camera_name for frame in frames]
    assert [bool(result.fault) for result in results] == [False, False, False, True, False]
    ids = [sorted(person.id for person in result.people) for result in results]
    assert ids == [[1, 2, 3], [1, 2, 3], [4, 5, 6], [], [1, 2, 3]]
    assert sorted(person.id for person in results[3].all_people) == [1, 2, 3, 4, 5, 6]
    for person in results[4].all_people:
        assert person.pixels == pytest.approx(CAMERA.project(person.joints))


def test_each_camera_may_have_its_own_thread(depth_pipeline, make_frame):
    def list_ids(name):
        results = [depth_pipeline.perceive_frame(make_frame(name, n / 30)) for n in range(3)]
        return {person.id for result in results for person in result.all_people}

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(list_ids, "abc")) == [{1, 2, 3}] * 3


def test_camera_beyond_the_limit_is_rejected(depth_pipeline, make_frame):
    blank = np.zeros_like(DEPTH)
    depth_pipeline.reset()
    for index in range(MAX_CAMERA_COUNT):
        depth_pipeline.perceive_frame(make_frame(f"camera{index}", 0.0, depth=blank))
    with pytest.raises(SetupError, match="'extra' exceeds the limit of 8"):
        depth_pipeline.perceive_frame(make_frame("extra", 0.0))


def test_color_cameras_share_networks_but_not_keypoint_tracks(rgbd_pipeline, make_frame):
    pose, image = make_frame("", 0.0).fixed_from_camera, np.zeros((*DEPTH.shape, 3), np.uint8)
    first, second = (
        rgbd_pipeline.detect_frame(
            Frame(color=image, camera=CAMERA, stamp=0.0, fixed_from_camera=pose, camera_name=name)
        ).context.color_estimator
        for name in ("first", "second")
    )
    assert first.pose_estimator is not second.pose_estimator
    assert vars(first.skinner) == vars(second.skinner)

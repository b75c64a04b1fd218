"""Range from color alone, for exact poses."""

import numpy as np
import pytest

from humannet_ros import Camera
from humannet_ros.color.keypoints.keypoints_2d import Keypoints2D
from humannet_ros.color.lifting.lifter import LiftedPose
from humannet_ros.color.scale_estimate import estimate_scale
from humannet_ros.geometry.floor import Floor
from humannet_ros.geometry.mounting import LEVEL_UP

CAMERA = Camera(1280, 960, 800.0, 800.0, 639.5, 479.5)
KNEES_AND_ANKLES = [7, 8, 13, 14]


def project_pose(pose):
    return Keypoints2D(CAMERA.project(pose.joints), np.full(15, 2.0), np.ones(15), 1)


def estimate_with_floor(pose, keypoints, camera_height):
    return estimate_scale(pose, keypoints, Floor(LEVEL_UP, camera_height), 1.7)


@pytest.fixture
def create_standing_pose(make_person):
    """Return the exact pose and keypoints of a person who stands on the floor."""

    def create(stature, distance, camera_height):
        joints = make_person((0, 0, 0)).joints / 1.7
        joints += (0, camera_height / stature - 0.042 - joints[8, 1], distance / stature)
        pose = LiftedPose(joints, 0.04)
        return pose, project_pose(pose)

    return create


@pytest.mark.parametrize("stature", [0.9, 1.3, 2.0])
def test_floor_gives_the_stature_and_the_prior_bounds_it(create_standing_pose, stature):
    pose, keypoints = create_standing_pose(stature, 3, 1.2)
    by_floor = estimate_with_floor(pose, keypoints, 1.2)
    by_prior = estimate_scale(pose, keypoints, None, 1.7)
    assert (by_floor.source, by_prior.source, by_prior.stature) == ("floor", "height", 1.7)
    assert by_floor.stature == pytest.approx(stature, rel=0.04)
    assert by_floor.range_stddev < by_prior.range_stddev
    assert 1.7 * by_prior.near_scale < by_floor.stature * by_floor.near_scale < stature


def test_floor_weight_falls_near_the_horizon(create_standing_pose):
    scales = [
        estimate_with_floor(*create_standing_pose(1.2, distance, height), height)
        for distance, height in ((3, 1.2), (9, 1.2), (5, 0.1))
    ]
    assert [scale.source for scale in scales] == ["floor", "floor", "height"]
    assert scales[0].range_stddev < scales[1].range_stddev < scales[2].range_stddev
    assert all(scale.stature * scale.near_scale < 1.2 for scale in scales)


def test_floor_is_ignored_for_occluded_feet_or_a_person_on_a_table(create_standing_pose):
    pose, keypoints = create_standing_pose(1.7, 3, 1.2)
    assert estimate_with_floor(pose, keypoints, 2.0).source == "height"
    keypoints.visibility[KNEES_AND_ANKLES] = 0.1
    assert estimate_with_floor(pose, keypoints, 1.2) == estimate_scale(pose, keypoints, None, 1.7)


def test_near_bound_covers_a_child_on_a_sofa(create_standing_pose):
    pose, _ = create_standing_pose(1.1, 3, 1.2 - 0.3)
    pose.joints[KNEES_AND_ANKLES, 2] -= 0.25
    pose.joints[np.delete(np.arange(15), KNEES_AND_ANKLES), 1] += 0.25
    scale = estimate_with_floor(pose, project_pose(pose), 1.2)
    assert scale.stature * scale.near_scale < 1.1 < scale.stature

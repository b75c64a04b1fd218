"""Optical flow and inference scheduling, on a textured image with a fake part model."""

import cv2
import numpy as np
import pytest

from humannet_ros.color.keypoints.flow_tracker import FlowTracker
from humannet_ros.color.keypoints.keypoint_inference import compute_pose_distances
from humannet_ros.color.keypoints.keypoint_track import KeypointTrack, prune_tracks, update_tracks
from humannet_ros.color.keypoints.keypoints_2d import Keypoints2D
from humannet_ros.color.keypoints.rotated_roi import ImagePyramid, RotatedRoi
from humannet_ros.geometry.skeleton import MIRRORED, prepend_midpoints
from humannet_ros.models.color.part_hierarchy import REST_POSE

STANDING = prepend_midpoints(np.array(REST_POSE))
KNEES_AND_ANKLES = [7, 8, 13, 14]


def create_texture(seed):
    noise = np.random.default_rng(seed).random((400, 1400, 3), np.float32)
    blurred = cv2.GaussianBlur(noise, (0, 0), 4)
    return cv2.normalize(blurred, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)


TEXTURE = create_texture(0)


def create_keypoints(x, scale=18.0, score=0.99):
    return Keypoints2D(scale * STANDING + (x, 200), np.full(15, 2.0), np.ones(15), score)


def create_flow_tracker(keypoints):
    roi = RotatedRoi.from_joints(keypoints.pixels)
    return FlowTracker(keypoints, roi, ImagePyramid(TEXTURE), 0.0)


def count_inferences(person_count, images, interval):
    """Return the number of crops per frame, for a part model that finds a person in each."""
    tracks = [
        KeypointTrack(create_keypoints(150 + 120 * i), 0.99, 250.0) for i in range(person_count)
    ]
    counts = [0] * len(images)

    def run_part_model(crops, _edges):
        counts[index] += len(crops)
        outputs = 18 * STANDING[2:] + 127.5, np.full(13, 2.0), np.ones(13), 0.99
        return [np.array([output] * len(crops), np.float32) for output in outputs]

    for index, image in enumerate(images):
        time = index * interval
        update_tracks(run_part_model, tracks, ImagePyramid(image), time, interval, 1)
        assert all(time - t.flow_tracker.inference_time <= 0.25 for t in tracks if t.flow_tracker)
    return counts


def test_flow_follows_a_translation_with_low_uncertainty():
    keypoints = create_keypoints(300)
    tracker = create_flow_tracker(keypoints)
    for shift in (6, 12, 18):
        tracked = tracker.track_frame(ImagePyramid(np.roll(TEXTURE, shift, axis=1)))
        expected = keypoints.pixels + np.array([shift, 0])
        np.testing.assert_allclose(tracked.pixels, expected, atol=0.7)
    assert tracker.uncertainty < 0.2


def test_lost_joint_gets_a_large_stddev():
    keypoints, image, wrist = create_keypoints(300), TEXTURE.copy(), 5
    keypoints.pixels[wrist] += (40, 0)
    cv2.circle(image, keypoints.pixels[wrist].astype(int).tolist(), 22, (128, 128, 128), -1)
    tracker = create_flow_tracker(keypoints)
    stddevs = tracker.track_frame(ImagePyramid(image)).stddevs
    assert stddevs[wrist] > 5 * np.median(stddevs)
    assert tracker.uncertainty > 0.5


@pytest.mark.parametrize(("person_count", "expected_count"), [(1, 1), (3, 1), (10, 2)])
def test_tracks_share_the_inferences(person_count, expected_count):
    counts = count_inferences(person_count, [TEXTURE] * 20, 1 / 30)
    assert counts == [person_count] + [expected_count] * 19


@pytest.mark.parametrize("image", [create_texture(1), np.zeros_like(TEXTURE), TEXTURE[:9, :9]])
def test_scene_change_runs_inference_on_all_tracks(image):
    assert count_inferences(3, [TEXTURE, TEXTURE, image], 1 / 30) == [3, 1, 3]


def test_low_frame_rate_runs_inference_on_all_tracks():
    assert count_inferences(3, [TEXTURE] * 3, 0.2) == [3, 3, 3]


def test_pose_distance_ignores_swapped_sides_and_occluded_joints():
    visible, occluded = create_keypoints(300), create_keypoints(300)
    occluded.visibility[KNEES_AND_ANKLES], occluded.stddevs[KNEES_AND_ANKLES] = 0, 50
    occluded.pixels[KNEES_AND_ANKLES] += 500
    skeletons = [visible.pixels[list(MIRRORED)], visible.pixels + np.array([0, 9])]
    distances, is_swapped = compute_pose_distances([visible, occluded], skeletons)
    np.testing.assert_allclose(distances, [[0, 9 / (18 * 10)], [0, 9 / (18 * 4.7)]], atol=1e-9)
    assert is_swapped.tolist() == [[True, False]] * 2


def test_pruning_drops_duplicates_and_low_scoring_fragments():
    arguments = [(300,), (302,), (300, 4, 0.5), (600, 4, 0.5), (320, 6, 0.9)]
    tracks = [KeypointTrack(create_keypoints(*each), 0.9, 250.0) for each in arguments]
    assert prune_tracks(tracks) == [tracks[0], tracks[3], tracks[4]]

"""Keypoint tracking on video, with a fake detector and a fake part model."""

import numpy as np
import pytest

from humannet_ros.color.keypoints.pose_estimator import PoseEstimator2D
from humannet_ros.models.color.part_hierarchy import REST_POSE

IMAGE = np.full((240, 320, 3), 90, np.uint8)
PRECISE, IMPRECISE = 3.0, 12.0  # keypoint stddevs in crop pixels
CROP_PIXELS = 19.15 * np.array(REST_POSE) + 127.5  # at this scale the ROI keeps its size


class FakeNetworks:
    """The part model always reports a person, as the real one can for a chair."""

    def __init__(self, stddev=PRECISE):
        self.has_person, self.stddev, self.detection_count = True, stddev, 0
        runners = {"detector": self.run_detector, "parts": self.run_part_model}
        self.estimator = PoseEstimator2D(lambda name, **_: runners[name], frozenset(), live=False)

    def run_detector(self, _image):
        self.detection_count += 1
        return [np.array([[0.999 * self.has_person]]), np.array([[[0.5, 0.5, 0.25, 0.6]]])]

    def run_part_model(self, crops, _edges):
        outputs = CROP_PIXELS, np.full(13, self.stddev), np.ones(13), 0.999
        return [np.array([output] * len(crops), np.float32) for output in outputs]

    def track_frames(self, indices, image=IMAGE):
        """Return the tracks in each of these frames of a 10 Hz video."""
        return [self.estimator.track_people(image, i / 10, None, max_people=5) for i in indices]


@pytest.mark.parametrize(("stddev", "max_frame_count"), [(PRECISE, 10), (IMPRECISE, 25)])
def test_track_on_furniture_ends_soon_after_the_person_leaves(stddev, max_frame_count):
    networks = FakeNetworks(stddev)
    assert all(networks.track_frames(range(10)))
    networks.has_person, networks.stddev = False, IMPRECISE
    assert sum(map(len, networks.track_frames(range(10, 70)))) <= max_frame_count


@pytest.mark.parametrize(("stddev", "expected_count"), [(PRECISE, 1), (IMPRECISE, 4)])
def test_stationary_person_needs_few_detections(stddev, expected_count):
    networks = FakeNetworks(stddev)
    assert all(networks.track_frames(range(50)))
    assert networks.detection_count == expected_count


def test_single_imprecise_frame_does_not_request_a_detection():
    networks = FakeNetworks()
    for index in range(30):
        networks.stddev = IMPRECISE if index % 10 == 9 else PRECISE
        networks.track_frames([index])
    assert networks.detection_count == 1


def test_precise_track_survives_one_missed_detection():
    networks = FakeNetworks()
    networks.track_frames([0])
    networks.has_person = False
    (track,) = networks.track_frames(range(1, 65))[-1]
    assert networks.detection_count == 2
    assert track.keypoints.score > 0.74


def test_resolution_change_resets_the_tracks():
    networks = FakeNetworks()
    networks.track_frames(range(3))
    ((track,),) = networks.track_frames([3], np.full((720, 960, 3), 90, np.uint8))
    np.testing.assert_allclose(track.keypoints.pixels[0], (479.5, 359.5), atol=1)

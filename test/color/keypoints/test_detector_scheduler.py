"""The detector's schedule on video, with a fake detector that returns a centered box."""

import threading
import time

import numpy as np

from humannet_ros.color.keypoints.detector_scheduler import DetectorScheduler, detect_boxes
from humannet_ros.color.keypoints.parameters import DETECTOR

IMAGE = np.full((240, 320, 3), 90, np.uint8)
TIMEOUT = 30  # seconds


def run_detector(_image):
    boxes = np.array([[[0.5, 0.5, 0.2, 0.5], [0.5, 0.51, 0.2, 0.5], [0.1, 0.1, 0.1, 0.1]]])
    return [np.array([[0.9, 0.8, 0.1]]), boxes]


def wait_for_result(scheduler):
    deadline = time.monotonic() + TIMEOUT
    while (result := scheduler.poll_result()) is None:
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


def list_detection_frames(*, has_motion, tracked_boxes=()):
    """Return the indices of the 10 Hz frames on which the detector runs."""
    scheduler, indices = DetectorScheduler(run_detector, live=False), []
    for index in range(25):
        image = IMAGE.copy()
        image[60:180, 130:190] += np.uint8(has_motion * 40 * (index % 4))
        if scheduler.submit_if_due(image, index / 10, list(tracked_boxes), min_period=0.45):
            indices.append(index)
            assert len(scheduler.poll_result()) == 1
    return indices


def test_boxes_are_in_image_pixels_and_duplicates_are_dropped():
    image = np.zeros((3000, 4000, 3), np.uint8)
    (detection,) = detect_boxes(run_detector, image, DETECTOR.still_area_range)
    np.testing.assert_allclose(detection.box, [1599.5, 749.5, 2399.5, 2249.5])


def test_only_motion_outside_tracked_boxes_shortens_the_period():
    assert list_detection_frames(has_motion=False) == [0, 20]
    assert list_detection_frames(has_motion=True) == [0, 5, 10, 15, 20]
    box = np.array([130, 60, 190, 180])
    assert list_detection_frames(has_motion=True, tracked_boxes=[box]) == [0, 20]


def test_live_detector_does_not_block():
    release = threading.Event()
    scheduler = DetectorScheduler(
        lambda image: release.wait(TIMEOUT) and run_detector(image), live=True
    )
    assert scheduler.submit_if_due(IMAGE, 0.0, [], min_period=0.1)
    assert not scheduler.submit_if_due(IMAGE, 5.0, [], min_period=0.1)
    assert scheduler.poll_result() is None
    release.set()
    assert len(wait_for_result(scheduler)) == 1
    scheduler.close()


def test_reset_cancels_queued_images():
    release, received_images = threading.Event(), []

    def run_blocking_detector(image):
        received_images.append(image)
        return release.wait(TIMEOUT) and run_detector(image)

    scheduler = DetectorScheduler(run_blocking_detector, live=True)
    for _ in range(10):
        scheduler.reset()
        assert scheduler.submit_if_due(IMAGE, 0.0, [], min_period=0.1)
    release.set()
    wait_for_result(scheduler)
    assert len(received_images) <= 2
    scheduler.close()


def test_stable_tracks_use_the_long_period_until_a_person_enters():
    def list_frames(entry_index, brightness_divisor=1):
        scheduler, indices = DetectorScheduler(run_detector, live=False), []
        for index in range(65):
            image, left = IMAGE.copy(), 10 + 4 * index
            image[60:180, left : left + 40] = 200
            if index >= entry_index:  # at an earlier position of the tracked person
                image[60:180, 20:60] = 10
            image, boxes = image // brightness_divisor, [np.array([left, 60, left + 40, 180])]
            if scheduler.submit_if_due(image, index / 10, boxes, min_period=0.45, stable=True):
                indices.append(index)
                scheduler.poll_result()
        return indices

    assert list_frames(entry_index=99) == [0, 60]
    assert list_frames(entry_index=30) in ([0, 30], [0, 31])
    assert list_frames(entry_index=15, brightness_divisor=6) in ([0, 20], [0, 21])

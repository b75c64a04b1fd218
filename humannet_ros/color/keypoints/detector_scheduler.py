"""Person detection, and the schedule on which the detector runs on video."""

import os
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import cv2
import numpy as np

from humannet_ros.color.keypoints.parameters import DETECTOR, SCHEDULER
from humannet_ros.geometry.matching import compute_iou
from humannet_ros.inference.registry import Runner

_DETECTOR_STRIDE, _MAX_INPUT_SIDE = 32, 2048  # pixels
_THUMBNAIL_SIZE = (64, 48)


@dataclass(frozen=True, eq=False)
class DetectorBox:
    """A (4,) box as left, top, right and bottom in pixels, and its detector score."""

    box: np.ndarray
    score: float


def detect_boxes(
    detector: Runner, image: np.ndarray, area_range: tuple[int, int]
) -> list[DetectorBox]:
    """Detect people in the RGB `image`, resized to `area_range` pixels; sort by score."""
    size = np.array(image.shape[1::-1])
    scale = (np.clip(size.prod(), *area_range) / size.prod()) ** 0.5
    input_size = np.rint(size * scale / _DETECTOR_STRIDE) * _DETECTOR_STRIDE
    input_size = np.clip(input_size, _DETECTOR_STRIDE, _MAX_INPUT_SIDE).astype(int)
    interpolation = cv2.INTER_AREA if scale < 0.6 else cv2.INTER_LINEAR
    resized = cv2.resize(image, input_size.tolist(), interpolation=interpolation)
    (scores,), (normalized,) = detector(resized[None])
    centers, extents = normalized[:, :2], normalized[:, 2:]
    boxes = np.hstack([(centers + sign * extents).clip(0, 1) * size for sign in (-0.5, 0.5)]) - 0.5
    kept_indices: list[int] = []
    for index in np.argsort(-scores)[: np.count_nonzero(scores > DETECTOR.min_score)]:
        if not (compute_iou(boxes[index], boxes[kept_indices]) > DETECTOR.max_iou).any():
            kept_indices.append(index)
    return [DetectorBox(boxes[index], float(scores[index])) for index in kept_indices]


def _create_thumbnail(image: np.ndarray) -> np.ndarray:
    reduced = cv2.resize(image, (4 * _THUMBNAIL_SIZE[0], 4 * _THUMBNAIL_SIZE[1]))
    gray = cv2.cvtColor(reduced, cv2.COLOR_RGB2GRAY)
    return cv2.resize(gray, _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA)


def _detect_motion(thumbnail: np.ndarray, background: np.ndarray, *, sensitive: bool) -> bool:
    """Compare thumbnails. `sensitive` counts a 20% change in brightness, more than soft shadows."""
    difference = cv2.absdiff(thumbnail, background)
    if not sensitive:
        return bool((difference > SCHEDULER.motion_threshold).mean() >= SCHEDULER.motion_fraction)
    limits = SCHEDULER.sensitive_motion_threshold, SCHEDULER.motion_threshold
    changed = difference > (background // 5).clip(*limits)
    return bool(changed.mean() >= SCHEDULER.sensitive_motion_fraction)


def _lower_thread_priority() -> None:
    os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), min(os.nice(0) + 5, 19))


class DetectorScheduler:
    """Runs the detector on video: soon after motion outside the tracked boxes, otherwise rarely.

    With `live`, the detector runs in a worker thread and its result arrives some frames later.
    """

    def __init__(self, detector: Runner, *, live: bool) -> None:
        self._detector = detector
        self._executor = ThreadPoolExecutor(1, "detector", _lower_thread_priority) if live else None
        self._future: Future[list[DetectorBox]] | None = None
        self.reset()

    def reset(self) -> None:
        """Discard any pending result, and make the next frame due."""
        if self._future:
            self._future.cancel()  # or repeated resets would queue images faster than they run
        self._future, self._is_requested = None, False
        self._submission_time = self._motion_check_time = -np.inf
        self._background = np.zeros(_THUMBNAIL_SIZE[::-1], np.uint8)  # needs no new detection
        self._tracked_boxes: list[np.ndarray] = []  # since the last motion check

    def close(self) -> None:
        """Stop the worker thread."""
        if self._executor:
            self._executor.shutdown(cancel_futures=True)

    def request_detection(self) -> None:
        """Make the detector due as soon as `min_period` allows, with or without motion."""
        self._is_requested = True

    def submit_if_due(
        self,
        image: np.ndarray,
        stamp: float,
        tracked_boxes: list[np.ndarray],
        min_period: float,
        *,
        stable: bool = False,
    ) -> bool:
        """Submit `image` to the detector if a detection is due; return whether it was.

        Args:
            image: RGB.
            stamp: Seconds.
            tracked_boxes: The (4,) boxes of the current tracks; motion inside them is ignored.
            min_period: Minimum seconds since the previous submission.
            stable: Every track is precise and has a high score.
        """
        self._tracked_boxes += tracked_boxes
        elapsed = stamp - self._submission_time
        if self._future is not None or elapsed < min_period:
            return False
        max_period = SCHEDULER.stable_period if stable else SCHEDULER.idle_period
        is_due = self._is_requested or elapsed >= max_period
        if not is_due and stamp - self._motion_check_time < SCHEDULER.motion_check_period:
            return False
        thumbnail = _create_thumbnail(image)
        self._update_background(thumbnail, image)
        self._motion_check_time, self._tracked_boxes = stamp, list(tracked_boxes)
        sensitive = elapsed >= SCHEDULER.idle_period
        if not (is_due or _detect_motion(thumbnail, self._background, sensitive=sensitive)):
            return False
        self._submission_time, self._background, self._is_requested = stamp, thumbnail, False
        area_range = DETECTOR.video_area_range
        if self._executor:
            image = image.copy()  # the caller may reuse its buffer
            self._future = self._executor.submit(detect_boxes, self._detector, image, area_range)
        else:
            self._future = Future()
            self._future.set_result(detect_boxes(self._detector, image, area_range))
        return True

    def _update_background(self, thumbnail: np.ndarray, image: np.ndarray) -> None:
        """Copy the padded tracked boxes from `thumbnail`, so that their motion is ignored."""
        scale = np.tile(np.divide(_THUMBNAIL_SIZE, image.shape[1::-1]), 2)
        boxes = np.reshape(self._tracked_boxes, (-1, 4)) * scale + (-2, -2, 3, 3)
        for left, top, right, bottom in boxes.clip(0, 999).astype(int).tolist():
            self._background[top:bottom, left:right] = thumbnail[top:bottom, left:right]

    def poll_result(self) -> list[DetectorBox] | None:
        """Return the pending result once it is ready, and only once."""
        if self._future is None or not self._future.done():
            return None
        future, self._future = self._future, None
        return future.result()

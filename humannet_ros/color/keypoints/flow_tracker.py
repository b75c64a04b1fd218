"""Propagation of keypoints by optical flow, which takes 1/15 of the time of an inference."""

from dataclasses import replace

import cv2
import numpy as np

from humannet_ros.color.keypoints.keypoints_2d import Keypoints2D
from humannet_ros.color.keypoints.parameters import FLOW
from humannet_ros.color.keypoints.rotated_roi import ImagePyramid, RotatedRoi

_PATCH_SIZE = 128  # pixels per side; a limb is about 5 pixels wide
_WINDOW_SIZE, _MAX_LEVEL = (9, 9), 2
_TERMINATION = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03)


def _compute_flow(
    source: np.ndarray, target: np.ndarray, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Track `points` by Lucas-Kanade; return their positions in `target` and a success mask."""
    tracked, status, _ = cv2.calcOpticalFlowPyrLK(
        source, target, points, points.copy(), None, None, _WINDOW_SIZE, _MAX_LEVEL, _TERMINATION
    )
    return tracked, status[:, 0] > 0


class FlowTracker:
    """Propagates the keypoints of one inference through the following frames.

    Attributes:
        inference_time: Time of the inference, in seconds.
        uncertainty: Accumulated error of the reliable joints; from 1 a new inference is required.
    """

    def __init__(
        self, keypoints: Keypoints2D, roi: RotatedRoi, pyramid: ImagePyramid, inference_time: float
    ) -> None:
        self._keypoints, self._roi = keypoints, replace(roi, size=_PATCH_SIZE)
        self._patch = self._crop_patch(pyramid)
        self._points = self._roi.from_image(keypoints.pixels).astype(np.float32)
        self._errors = np.zeros(len(self._points))
        self.inference_time, self.uncertainty = inference_time, 0.0

    def track_frame(self, pyramid: ImagePyramid) -> Keypoints2D | None:
        """Return the keypoints in the next frame, with larger stddevs; None if a third are lost."""
        keypoints, patch = self._keypoints, self._crop_patch(pyramid)
        forward, forward_ok = _compute_flow(self._patch, patch, self._points)
        backward, backward_ok = _compute_flow(patch, self._patch, forward)
        round_trip_errors = np.hypot(*(backward - self._points).T)
        is_consistent = round_trip_errors < FLOW.max_round_trip_error
        is_tracked = keypoints.reliable & forward_ok & backward_ok & is_consistent
        if 3 * is_tracked.sum() < 2 * keypoints.reliable.sum():
            return None
        flow = forward - self._points
        # The flow at an occluded joint is the occluder's, so it is replaced by the mean.
        flow[~is_tracked] = mean_flow = flow[is_tracked].mean(axis=0)
        drift = round_trip_errors + FLOW.drift_fraction * np.hypot(*(flow - mean_flow).T)
        self._errors += np.where(is_tracked, drift, FLOW.lost_joint_error * keypoints.reliable)
        self._patch, self._points = patch, self._points + flow
        self.uncertainty = float(self._errors @ self._errors) ** 0.5 / FLOW.max_total_error
        return replace(
            keypoints,
            pixels=self._roi.to_image(self._points),
            stddevs=np.hypot(keypoints.stddevs, self._errors * (self._roi.side / _PATCH_SIZE)),
        )

    def _crop_patch(self, pyramid: ImagePyramid) -> np.ndarray:
        return cv2.cvtColor(self._roi.crop_image(pyramid), cv2.COLOR_RGB2GRAY)

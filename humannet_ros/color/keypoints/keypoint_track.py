"""Per-person keypoint tracks: pruning, and scheduling of the part model against optical flow."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from humannet_ros.color.keypoints.flow_tracker import FlowTracker
from humannet_ros.color.keypoints.keypoint_inference import compute_pose_distances, infer_keypoints
from humannet_ros.color.keypoints.keypoints_2d import Keypoints2D
from humannet_ros.color.keypoints.parameters import TRACKS
from humannet_ros.color.keypoints.rotated_roi import ImagePyramid, compute_next_roi
from humannet_ros.color.keypoints.scoring import rescore_keypoints
from humannet_ros.inference.registry import Runner


@dataclass(eq=False)
class KeypointTrack:
    """The state of one person in the image plane.

    Attributes:
        keypoints: The latest keypoints, with the combined score of `rescore_keypoints`.
        detector_score: The latest detector score.
        roi_side: Side length of the latest ROI, in pixels.
        pose: The latest `LiftedPose`, which warm-starts lifting.
        flow_tracker: Set while there are more tracks than inferences per frame.
        relative_stddev: The third smallest keypoint stddev over `roi_side`, rate-limited.
        max_relative_stddev: A larger `relative_stddev` requests a detection, as the person may
            have left since the last one.
    """

    keypoints: Keypoints2D
    detector_score: float
    roi_side: float
    pose: Any = None
    flow_tracker: FlowTracker | None = None
    relative_stddev: float = 0.0
    max_relative_stddev: float = TRACKS.imprecise_stddev

    @property
    def is_precise(self) -> bool:
        """Whether at least three joints are localized precisely, which is rare on furniture."""
        return self.relative_stddev < TRACKS.imprecise_stddev


def remove_duplicates(tracks: list[KeypointTrack]) -> list[KeypointTrack]:
    """Keep the first of any `tracks` that belong to the same person."""
    if len(tracks) < 2:
        return tracks
    keypoints = [track.keypoints for track in tracks]
    distances, _ = compute_pose_distances(keypoints, [each.pixels for each in keypoints])
    kept_indices: list[int] = []
    for index, is_duplicate in enumerate((distances < TRACKS.duplicate_distance).tolist()):
        if not any(is_duplicate[kept] for kept in kept_indices):
            kept_indices.append(index)
    return [tracks[index] for index in kept_indices]


def prune_tracks(tracks: list[KeypointTrack]) -> list[KeypointTrack]:
    """Drop low-scoring tracks, duplicates and fragments."""
    tracks = remove_duplicates([t for t in tracks if t.keypoints.score > TRACKS.min_score])
    return [track for track in tracks if not _is_fragment(track.keypoints, tracks)]


def _is_fragment(keypoints: Keypoints2D, tracks: list[KeypointTrack]) -> bool:
    """Return whether low-scoring `keypoints` lie inside a high-scoring track, like a limb."""
    max_score = TRACKS.max_fragment_score
    if keypoints.score > max_score:
        return False
    boxes = np.reshape(
        [t.keypoints.bounding_box for t in tracks if t.keypoints.score > max_score], (-1, 1, 4)
    )
    pixels = keypoints.pixels[keypoints.reliable]
    inside = ((pixels > boxes[..., :2]) & (pixels < boxes[..., 2:])).all(axis=2)
    return bool((inside.mean(axis=1) > TRACKS.fragment_overlap).any())


def update_tracks(
    part_model: Runner,
    tracks: Sequence[KeypointTrack],
    pyramid: ImagePyramid,
    time: float,
    interval: float,
    min_inference_count: int,
) -> None:
    """Update `tracks` to the frame at `time`, `interval` seconds after the previous frame.

    The part model runs on the `min_inference_count` tracks of highest priority, and on every
    track whose optical flow is unreliable. Optical flow propagates the others.
    """
    count = max(min_inference_count, math.ceil(len(tracks) * interval / TRACKS.max_inference_age))
    uses_flow = len(tracks) > count
    priorities = {t: _propagate_track(t, pyramid, time) if uses_flow else math.inf for t in tracks}
    ranked = sorted(tracks, key=lambda track: -priorities[track])
    due = ranked[:count] + [track for track in ranked[count:] if priorities[track] >= 1]
    rois = [compute_next_roi(track.keypoints, None, track.roi_side) for track in due]
    estimates = infer_keypoints(part_model, pyramid, rois)
    for track, roi, keypoints in zip(due, rois, estimates, strict=True):
        track.keypoints, track.roi_side = keypoints, roi.side
        track.relative_stddev = min(
            sorted(keypoints.stddevs.tolist())[2] / roi.side,
            track.relative_stddev + TRACKS.max_stddev_increase,
        )
        if keypoints.score > TRACKS.min_score:
            track.keypoints = rescore_keypoints(
                keypoints, track.detector_score, keypoints.bounding_box, pyramid[0]
            )
        track.flow_tracker = FlowTracker(track.keypoints, roi, pyramid, time) if uses_flow else None


def _propagate_track(track: KeypointTrack, pyramid: ImagePyramid, time: float) -> float:
    """Move `track` by optical flow; return its inference priority, which is urgent from 1."""
    tracker = track.flow_tracker
    if tracker is None or (keypoints := tracker.track_frame(pyramid)) is None:
        return math.inf
    track.keypoints = keypoints
    age = time - tracker.inference_time
    return math.hypot(tracker.uncertainty, age / TRACKS.max_inference_age)

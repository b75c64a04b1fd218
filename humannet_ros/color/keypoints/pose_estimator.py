"""2D pose estimation of all people: detection in a still image, and tracking on video."""

from collections.abc import Sequence
from functools import cache
from itertools import compress

import numpy as np
from scipy.special import expit, logit

from humannet_ros.color.keypoints.detector_scheduler import (
    DetectorBox,
    DetectorScheduler,
    detect_boxes,
)
from humannet_ros.color.keypoints.keypoint_inference import (
    MATCH_DISTANCE,
    compute_pose_distances,
    infer_keypoints,
)
from humannet_ros.color.keypoints.keypoint_track import (
    KeypointTrack,
    prune_tracks,
    remove_duplicates,
    update_tracks,
)
from humannet_ros.color.keypoints.multi_crop import (
    STILL_CROP_ROUNDS,
    CropVariant,
    MultiCropEstimate,
    merge_estimates,
    run_additional_crops,
    run_initial_crops,
)
from humannet_ros.color.keypoints.parameters import DETECTOR, MULTI_CROP, SCHEDULER, TRACKS
from humannet_ros.color.keypoints.rotated_roi import ImagePyramid, RotatedRoi
from humannet_ros.color.keypoints.scoring import can_reach_score, rescore_keypoints
from humannet_ros.geometry.matching import compute_iou, solve_assignment
from humannet_ros.inference.registry import NetworkLoader
from humannet_ros.structures.frame import FALLBACK_FRAME_INTERVAL

PART_STAGES = ("fourier", "visibility", "mrf")
"""The entries of `config.STAGES` that are flags of the part model."""


class PoseEstimator2D:
    """Runs the detector and the part model. With `live`, the detector never blocks a frame."""

    def __init__(self, load: NetworkLoader, stages: frozenset[str], *, live: bool) -> None:
        flags = {stage: stage in stages for stage in PART_STAGES}
        self._get_part_model = cache(lambda *, heavy: load("parts", heavy=heavy, **flags))
        if live:
            self._get_part_model(heavy=False)
        self._detector = load("detector", **({"threads": 1} if live else {}))
        self._scheduler = DetectorScheduler(self._detector, live=live)
        self.reset()

    def reset(self) -> None:
        """Drop all tracks and any pending detection."""
        self._tracks: list[KeypointTrack] = []
        self._boxes_at_submission: dict[KeypointTrack, np.ndarray] = {}
        self._last_stamp = -np.inf
        self._time = 0.0  # seconds; unlike the stamps, it always advances
        self._depth_proposal_index, self._next_depth_proposal_time = 0, 0.0
        self._image_shape: tuple[int, ...] = ()
        self._scheduler.reset()

    def close(self) -> None:
        """Stop the detector thread."""
        self._scheduler.close()

    def detect_people(
        self, image: np.ndarray, *, min_score: float, max_people: int, color_only: bool
    ) -> list[KeypointTrack]:
        """Detect the people in a still `image`, sorted by descending score."""
        candidates = self.estimate_candidates(
            image, min_score=min_score, max_people=max_people, color_only=color_only
        )
        tracks = remove_duplicates(_sort_by_score([c.create_track(image) for c in candidates]))
        return [track for track in tracks if track.keypoints.score >= min_score][:max_people]

    def estimate_candidates(
        self, image: np.ndarray, *, min_score: float, max_people: int, color_only: bool
    ) -> list[MultiCropEstimate]:
        """Run the detector and the part model on a still `image`, dropping low scores early.

        `color_only` means that there is no depth image, and adds a round of crops.
        """
        boxes = detect_boxes(self._detector, image, DETECTOR.still_area_range)[: 2 * max_people]
        detections = [box for box in boxes if can_reach_score(box, min_score, image)]
        if not detections:
            return []
        part_model, pyramid = self._get_part_model(heavy=True), ImagePyramid(image)
        candidates = run_initial_crops(part_model, pyramid, detections)
        for variants in STILL_CROP_ROUNDS if color_only else STILL_CROP_ROUNDS[:-1]:
            run_additional_crops(part_model, pyramid, candidates, variants)
            candidates = [
                candidate
                for candidate in candidates
                if candidate.create_track(image).keypoints.score
                > min_score - MULTI_CROP.score_margin
            ]
        return candidates

    def track_people(
        self,
        image: np.ndarray,
        stamp: float,
        depth_pixels: Sequence[np.ndarray] | None,
        *,
        max_people: int,
    ) -> list[KeypointTrack]:
        """Update the tracks with the next video frame; return them sorted by descending score.

        Args:
            image: RGB.
            stamp: Seconds.
            depth_pixels: (15, 2) projected joints of each depth detection; None without depth.
            max_people: Maximum number of tracks.
        """
        if image.shape != self._image_shape:  # all boxes and keypoints refer to the old size
            self.reset()
            self._image_shape = image.shape
        interval, pyramid = self._advance_time(stamp), ImagePyramid(image)
        has_depth = depth_pixels is not None
        update_tracks(
            self._get_part_model(heavy=False),
            self._tracks,
            pyramid,
            self._time,
            interval,
            TRACKS.inferences_per_frame_with_depth if has_depth else TRACKS.inferences_per_frame,
        )
        tracks = prune_tracks(self._tracks)
        surviving_count = len(tracks)
        self._schedule_detector(image, tracks, has_depth=has_depth)
        if (detections := self._scheduler.poll_result()) is not None:
            unmatched = self._update_detector_scores(detections, tracks)
            new = [d for d in unmatched if can_reach_score(d, TRACKS.min_initial_score, image)]
            tracks += self._start_tracks(pyramid, new[:max_people])
        if depth_pixels and self._time >= self._next_depth_proposal_time:
            tracks += self._start_tracks_from_depth(pyramid, depth_pixels, tracks)
        if len(tracks) > surviving_count:
            tracks = prune_tracks(tracks)
        self._tracks = _sort_by_score(tracks)[:max_people]
        return self._tracks

    def _advance_time(self, stamp: float) -> float:
        """Advance the internal clock to the frame at `stamp`; return the interval in seconds."""
        elapsed, self._last_stamp = stamp - self._last_stamp, stamp
        interval = min(elapsed, 60) if elapsed > 1e-4 else FALLBACK_FRAME_INTERVAL
        self._time += interval
        if abs(elapsed) > SCHEDULER.max_frame_gap:
            self._scheduler.request_detection()
        return interval

    def _schedule_detector(
        self, image: np.ndarray, tracks: list[KeypointTrack], *, has_depth: bool
    ) -> None:
        """Submit `image` to the detector if due. `tracks` are those that survived this frame."""
        if len(tracks) < len(self._tracks) or any(
            track.relative_stddev > track.max_relative_stddev for track in tracks
        ):
            self._scheduler.request_detection()
        boxes = {track: track.keypoints.bounding_box for track in tracks}
        stable = all(
            track.keypoints.score > TRACKS.stable_score and track.is_precise for track in tracks
        )
        min_period = SCHEDULER.min_period_with_depth if has_depth else SCHEDULER.min_period
        if self._scheduler.submit_if_due(
            image, self._time, list(boxes.values()), min_period, stable=stable
        ):
            self._boxes_at_submission = boxes
            for track in tracks:
                track.max_relative_stddev = max(TRACKS.imprecise_stddev, 2 * track.relative_stddev)

    def _update_detector_scores(
        self, detections: list[DetectorBox], tracks: list[KeypointTrack]
    ) -> list[DetectorBox]:
        """Update the tracks that existed at submission; return the unmatched `detections`."""
        tracks = [track for track in tracks if track in self._boxes_at_submission]
        boxes = np.array([self._boxes_at_submission[track] for track in tracks])
        iou = compute_iou(boxes, np.array([detection.box for detection in detections]))
        matches = dict(solve_assignment(-iou, iou > TRACKS.min_detection_iou))
        for row, track in enumerate(tracks):
            if row in matches:
                track.detector_score = detections[matches[row]].score
                continue
            max_log_odds = TRACKS.max_log_odds_before_miss if track.is_precise else 0.0
            log_odds = min(logit(track.detector_score), max_log_odds) - TRACKS.miss_penalty
            track.detector_score = float(expit(log_odds))
            if not track.is_precise:
                self._scheduler.request_detection()
        return [d for column, d in enumerate(detections) if column not in matches.values()]

    def _start_tracks(
        self, pyramid: ImagePyramid, detections: list[DetectorBox]
    ) -> list[KeypointTrack]:
        """Start a track for each box that still holds a person; it may be several frames old."""
        part_model = self._get_part_model(heavy=False)
        candidates = run_initial_crops(part_model, pyramid, detections)
        run_additional_crops(part_model, pyramid, candidates, [CropVariant()])
        return [
            candidate.create_track(pyramid[0])
            for candidate in candidates
            if merge_estimates(candidate.estimates).score > TRACKS.min_score
        ]

    def _start_tracks_from_depth(
        self, pyramid: ImagePyramid, depth_pixels: Sequence[np.ndarray], tracks: list[KeypointTrack]
    ) -> list[KeypointTrack]:
        """Run the part model on depth detections that have no track, in round-robin order."""
        untracked = list(depth_pixels)
        if tracks:
            distances, _ = compute_pose_distances([t.keypoints for t in tracks], depth_pixels)
            is_untracked = distances.min(axis=0) > MATCH_DISTANCE
            untracked = list(compress(depth_pixels, is_untracked))
        self._depth_proposal_index += TRACKS.depth_proposals_per_frame
        rois = [
            RotatedRoi.from_joints(untracked[(self._depth_proposal_index + i) % len(untracked)])
            for i in range(min(len(untracked), TRACKS.depth_proposals_per_frame))
        ]
        estimates = infer_keypoints(self._get_part_model(heavy=False), pyramid, rois)
        score, new_tracks = TRACKS.depth_detector_score, []
        for keypoints, roi in zip(estimates, rois, strict=True):
            if keypoints.score > TRACKS.min_depth_proposal_score:
                rescored = rescore_keypoints(keypoints, score, keypoints.bounding_box, pyramid[0])
                new_tracks.append(KeypointTrack(rescored, score, roi.side))
        # An unlit person, or one on whom the estimators disagree, must not cost time every frame.
        if rois and len(prune_tracks(tracks + new_tracks)) <= len(tracks):
            self._next_depth_proposal_time = self._time + TRACKS.depth_proposal_backoff
        return new_tracks


def _sort_by_score(tracks: list[KeypointTrack]) -> list[KeypointTrack]:
    return sorted(tracks, key=lambda track: -track.keypoints.score)

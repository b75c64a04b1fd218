"""Gives a young track the id of a lost one, once position and body shape together suffice."""

from dataclasses import dataclass

import numpy as np

from humannet_ros.tracking.association import (
    REACQUISITION_WEIGHTS,
    TrackPredictions,
    compare_with_tracks,
    compute_reacquisition_features,
)
from humannet_ros.tracking.body_shape import BodyShapes
from humannet_ros.tracking.detections import Detections
from humannet_ros.tracking.track import Track
from humannet_ros.tracking.track_table import TrackTable


@dataclass(frozen=True)
class RelinkingParameters:
    """Tuned parameters. Log odds are those that a detection or a young track is a lost track."""

    immediate_penalty: float = 3.0  # on the log odds of a detection, which can still be relinked
    penalty_duration: float = 1.2  # s lost at which the penalty is reached; it starts at 0
    # The log odds threshold falls while shape accumulates, so position does not decide early.
    initial_threshold: float = 5.5
    final_threshold: float = 1.5
    threshold_duration: float = 0.25  # s
    margin: float = 1.0  # log odds over every other lost track
    max_age: float = 2.0  # s after which a track's id is final


_PARAMETERS = RelinkingParameters()


def compute_shape_log_odds(
    shapes: BodyShapes, tracks: TrackTable, lost_durations: np.ndarray
) -> np.ndarray:
    """Return the (D, T) terms that `shapes` add to the log odds of an immediate reacquisition."""
    penalties = np.minimum(lost_durations / _PARAMETERS.penalty_duration, 1) ** 2
    is_measured = np.outer(shapes.weights, tracks.shapes.weights) > 0
    return shapes.compare(tracks.shapes) - _PARAMETERS.immediate_penalty * penalties * is_measured


def record_predecessors(
    tracks: TrackTable, detections: Detections, predictions: TrackPredictions
) -> None:
    """Store which lost tracks the last rows of `tracks`, started at `detections`, may continue."""
    offsets, _, bone_errors = compare_with_tracks(detections, predictions, None)
    features = compute_reacquisition_features(detections, predictions, offsets, 0 * bone_errors)
    lost_rows = np.flatnonzero(predictions.lost_durations).tolist()
    for row, log_odds in enumerate(features @ REACQUISITION_WEIGHTS, len(predictions.positions)):
        if tracks.shapes.weights[row]:
            tracks[row].predecessors = {tracks[r].id: float(log_odds[r]) for r in lost_rows}


def relink_tracks(tracks: TrackTable, rows: list[int], stamp: float) -> dict[Track, int]:
    """Return the lost track's id for each of the detected `rows` that evidently continues it."""
    young_rows = [row for row in rows if tracks[row].predecessors]
    if not young_rows:
        return {}
    new_ids: dict[Track, int] = {}
    shape_log_odds = tracks.shapes.compare(tracks.shapes)
    for row in young_rows:
        track, candidates = tracks[row], []
        for lost_row, lost in enumerate(tracks):
            if lost.id in track.predecessors and lost.detection_stamp < track.start_stamp:
                candidates.append(
                    (track.predecessors[lost.id] + shape_log_odds[row, lost_row], lost.id)
                )
        *_, (rival_log_odds, _), (log_odds, lost_id) = [(-np.inf, 0)] * 2 + sorted(candidates)
        age = stamp - track.start_stamp
        thresholds = _PARAMETERS.initial_threshold, _PARAMETERS.final_threshold
        threshold = float(np.interp(age, (0, _PARAMETERS.threshold_duration), thresholds))
        threshold = max(threshold, rival_log_odds + _PARAMETERS.margin)
        if log_odds > threshold and lost_id not in new_ids.values():
            new_ids[track] = lost_id
        if track in new_ids or age > _PARAMETERS.max_age:
            track.predecessors = {}
    return new_ids

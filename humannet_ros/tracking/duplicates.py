"""Finds pairs of tracks that different cameras have started for one person."""

from dataclasses import dataclass

import numpy as np

from humannet_ros.structures.event import IdChange
from humannet_ros.tracking.camera_state import CameraState
from humannet_ros.tracking.detections import Detections, compute_squared_norms
from humannet_ros.tracking.range_scale import RayAlignment
from humannet_ros.tracking.track import Track
from humannet_ros.tracking.track_table import TrackTable


@dataclass(frozen=True)
class TrackMergeParameters:
    """Tuned parameters of `merge_duplicates`."""

    max_distance: float = 0.45  # horizontal m; the centers of touching bodies are this far apart
    max_alignment_cost: float = 3.0  # of the move along the rays, if a range is not measured
    distinct_duration: float = 1.0  # s for which tracks that one camera saw together stay apart


_PARAMETERS = TrackMergeParameters()


def merge_duplicates(
    tracks: TrackTable,
    matches: dict[int, int],
    detections: Detections,
    *,
    track_positions: np.ndarray,
    alignment: RayAlignment | None,
    camera: CameraState,
) -> list[IdChange]:
    """Merge into each detected track any track at its position that only other cameras see.

    Args:
        tracks: All tracks. The absorbed ones are marked as superseded.
        matches: The row of each matched detection, by index.
        detections: The frame's detections.
        track_positions: (T, 3) predicted positions of the tracks that existed before this frame.
        alignment: The detections' moves toward those tracks, if any.
        camera: The frame's time and pose.

    Returns:
        The id that each merge ended, with the one that remains.
    """
    id_changes = []
    for row in sorted(set(range(len(track_positions))).difference(matches.values())):
        other = tracks[row]
        if not other.list_peer_views(camera):
            continue
        positions = alignment.positions[:, row] if alignment else detections.positions
        offsets = (positions - track_positions[row]) @ camera.horizontal_projection
        is_close = compute_squared_norms(offsets) < _PARAMETERS.max_distance**2
        if alignment:
            is_close &= alignment.costs[:, row] < _PARAMETERS.max_alignment_cost
        for index in np.flatnonzero(is_close).tolist():
            if index in matches and not _are_distinct(tracks[matches[index]], other, camera.stamp):
                track = tracks[matches[index]]
                previous_id = track.id
                track.absorb(other)
                ended_id = other.id if track.id == previous_id else previous_id
                id_changes.append(IdChange(ended_id, track.id))
                break
    return id_changes


def _are_distinct(first: Track, second: Track, stamp: float) -> bool:
    """Return whether any camera has recently detected both tracks in overlapping periods."""
    for name in first.views.keys() & second.views.keys():
        views = first.views[name], second.views[name]
        overlap_end = min(view.camera.stamp for view in views)
        overlap_start = max(view.first_stamp for view in views)
        if overlap_end >= max(overlap_start, stamp - _PARAMETERS.distinct_duration):
            return True
    return False

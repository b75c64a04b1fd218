"""What happens to a track that no camera detects: it coasts or is held, and then expires.

A confirmed track that is undetected *coasts*: it decelerates, and is reported for
`coast_duration`. Within `NEAR_RANGE` of a camera it is *held* instead, because a person that close
may be unrecognizable or inside the sensor's minimum range. A held track is reported while that
camera is occluded and for `hold_duration` afterward, and never moves away from an occluded camera.

A hold is *refuted* if an unoccluded camera sees through the person, or if they walked out of its
image on a course that passes it. So is that of a track with few confident detections, such as a
pillar, unless it occludes the camera itself. The track then only coasts.
"""

import math
from dataclasses import dataclass

import numpy as np

from humannet_ros.config import Config
from humannet_ros.structures.person import MAX_ID, Person
from humannet_ros.tracking.camera_state import CameraState
from humannet_ros.tracking.depth_evidence import NEAR_RANGE, DepthEvidence
from humannet_ros.tracking.detections import compute_squared_norms
from humannet_ros.tracking.track import Track
from humannet_ros.tracking.track_table import TrackTable

_MAX_TRACK_COUNT = MAX_ID // 2  # at the start of a frame; leaves ids for all of its detections


@dataclass(frozen=True)
class LifecycleParameters:
    """Tuned durations and distances of the track life cycle."""

    coast_duration: float = 0.5  # s for which an undetected track is reported
    hold_duration: float = 3.0  # s, the same within `NEAR_RANGE`, from the last occluded frame
    max_stall_duration: float = 10.0  # s for which a stalled camera, among others, extends a hold
    tentative_timeout: float = 2.0  # s for which an undetected, unconfirmed track keeps its id
    max_extrapolation: float = 2.5  # s without frames, after which every track is undetected
    deceleration_time_constant: float = 0.7  # s, of an undetected track's velocity
    stop_distance: float = 0.25  # m from the camera at which a held track stops
    contact_distance: float = 0.5  # m within which a track is at the camera, even if behind it
    min_passing_speed: float = 0.25  # m/s; a slower person may stay where they left the image


LIFECYCLE = LifecycleParameters()


def predict_tracks(tracks: TrackTable, stamp: float, config: Config) -> None:
    """Delete the expired tracks and advance the others, unless a later frame has done so."""
    elapsed, last_time = stamp - tracks.time, tracks.time
    tracks.time = max(stamp, last_time)
    if not tracks:
        return
    is_stalled = elapsed > LIFECYCLE.coast_duration
    rows = []
    for row, track in enumerate(tracks):
        if track.near_cameras:
            # Only time with frames counts, so a stalled camera never deletes a near track.
            track.evidence_stamp += max(elapsed, 0) * (
                is_stalled or _is_hold_paused(track, last_time)
            )
            timeout = max(config.track_timeout, LIFECYCLE.hold_duration)
            is_alive = last_time - track.evidence_stamp <= timeout
        else:
            is_alive = tracks.time - track.evidence_stamp <= config.track_timeout and (
                track.confirmed or last_time - track.detection_stamp <= LIFECYCLE.tentative_timeout
            )
        if is_alive:
            rows.append(row)
        if elapsed > LIFECYCLE.max_extrapolation:
            track.is_seen = False
    if len(rows) > _MAX_TRACK_COUNT:
        rows.sort(key=lambda row: tracks[row].evidence_stamp)
        rows = sorted(rows[-_MAX_TRACK_COUNT:])
    tracks.keep_rows(rows)
    if elapsed <= 0:
        return
    factors = [_compute_velocity_decay(track, elapsed, is_stalled=is_stalled) for track in tracks]
    if min(factors, default=1) < 1:
        tracks.motion_filters.scale_velocities(np.array(factors))
    tracks.motion_filters.predict(min(elapsed, config.track_timeout))


def _is_hold_paused(track: Track, time: float) -> bool:
    """Return whether the camera that holds `track` is overdue, but not yet presumed dead."""
    if track.is_hold_refuted or not (camera := track.near_cameras.get(track.camera_name)):
        return False
    return camera.timeout < time - camera.stamp < LIFECYCLE.max_stall_duration


def _compute_velocity_decay(track: Track, elapsed: float, *, is_stalled: bool) -> float:
    if track.stopped or (is_stalled and track.near_cameras):
        return 0.0
    return 1.0 if track.is_seen else math.exp(-elapsed / LIFECYCLE.deceleration_time_constant)


def update_near_cameras(tracks: TrackTable, positions: np.ndarray, camera: CameraState) -> bool:
    """Update `Track.near_cameras` from (T, 3) `positions`; return whether any is near `camera`."""
    offsets = (positions - camera.origin) @ camera.horizontal_projection
    has_near_track = False
    for row, squared_range in enumerate(compute_squared_norms(offsets).tolist()):
        track = tracks[row]
        for name, other in list(track.near_cameras.items()):  # a stalled camera cannot do this
            if name != camera.name and track.is_seen:
                offset = (positions[row] - other.origin) @ other.horizontal_projection
                if offset @ offset >= NEAR_RANGE**2:
                    del track.near_cameras[name]
        age = camera.stamp - track.evidence_stamp
        is_released = track.is_hold_refuted and age > LIFECYCLE.coast_duration
        if track.confirmed and squared_range < NEAR_RANGE**2 and not is_released:
            track.near_cameras[camera.name] = camera
            has_near_track = True
        elif is_released:
            track.near_cameras.clear()
        else:
            track.near_cameras.pop(camera.name, None)
    return has_near_track


def is_reported(track: Track, stamp: float) -> bool:
    """Return whether a track that no camera detects is still held or coasting at `stamp`."""
    if track.near_cameras:
        return stamp - track.evidence_stamp <= LIFECYCLE.hold_duration
    return track.confirmed and stamp - track.detection_stamp <= LIFECYCLE.coast_duration


def update_held_track(
    track: Track, person: Person, camera: CameraState, evidence: DepthEvidence
) -> None:
    """Stop, renew or refute a track that is held near `camera`. `person` is its prediction."""
    assert person.motion
    position, velocity = person.motion.position, person.motion.velocity
    offset = position - (position @ camera.up) * camera.up
    distance, is_occluded = math.hypot(*offset), evidence.is_occluded
    is_own = track.camera_name == camera.name
    # A person who occludes the camera is not leaving, whatever the last poor detections imply.
    is_stopped = distance < LIFECYCLE.stop_distance or (is_occluded and offset @ velocity > 0)
    track.stopped = is_stopped or (track.stopped and not is_own)
    is_in_view = evidence.is_in_field_of_view(person)
    if is_occluded and (
        distance < LIFECYCLE.contact_distance
        or (is_in_view if track.is_established else evidence.is_occluded_at(person))
    ):
        track.evidence_stamp, track.is_hold_refuted = camera.stamp, False
    elif not track.is_established:
        track.is_hold_refuted = True
    elif is_in_view:
        track.is_hold_refuted |= evidence.is_seen_through(person)
    elif is_own:
        track.is_hold_refuted |= _is_passing(offset, track.velocity @ camera.horizontal_projection)


def _is_passing(offset: np.ndarray, velocity: np.ndarray) -> bool:
    """Return whether a person at `offset` from the camera walks past it. Both are horizontal."""
    squared_speed = velocity @ velocity
    if squared_speed < LIFECYCLE.min_passing_speed**2:
        return False
    closest = offset + max(-(offset @ velocity) / squared_speed, 0) * velocity
    return bool(closest @ closest > LIFECYCLE.contact_distance**2)

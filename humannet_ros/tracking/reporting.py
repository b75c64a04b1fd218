"""Builds one frame's output from the tracks, in that frame's optical frame."""

from typing import NamedTuple

from humannet_ros.structures.person import Person
from humannet_ros.tracking.camera_state import CameraState
from humannet_ros.tracking.depth_evidence import DepthEvidence
from humannet_ros.tracking.detections import compute_squared_norms
from humannet_ros.tracking.joint_filter import SmoothedFields
from humannet_ros.tracking.lifecycle import is_reported, update_held_track
from humannet_ros.tracking.motion_filters import MotionEstimate
from humannet_ros.tracking.motion_output import build_motions
from humannet_ros.tracking.track_table import TrackTable

_MIN_SEPARATION = 0.3  # m; an undetected track so close to a detected one is not reported


class TrackReport(NamedTuple):
    """The fields of `Perception` with the same names."""

    people: list[Person]
    other_people: list[Person]


def report_tracks(
    tracks: TrackTable,
    estimate: MotionEstimate,
    detected: dict[int, SmoothedFields],
    camera: CameraState,
    evidence: DepthEvidence,
) -> TrackReport:
    """Report the `detected` rows in their order, then the others that are seen, coasting or held.

    Each undetected person is also tested against the depth image, which updates their hold.
    """
    positions = estimate.positions
    motions = build_motions(tracks, estimate, positions + tracks.joint_filter.torso_offsets, camera)
    people = [tracks[row].build_detected_person(motions[row], detected[row]) for row in detected]
    other_people = []
    seen_rows = [row for row, track in enumerate(tracks) if track.is_seen and track.confirmed]
    for row, track in enumerate(tracks):
        is_near = camera.name in track.near_cameras
        if row in detected or track.is_superseded:
            continue
        if not (track.is_seen or is_near or is_reported(track, camera.stamp)):
            continue
        person = track.build_predicted_person(positions[row], motions[row], camera)
        if track.is_seen:
            other_people.append(person)
            continue
        if is_near:
            update_held_track(track, person, camera, evidence)
        elif evidence.is_in_field_of_view(person):
            track.is_seen_through = evidence.is_seen_through(person)
            track.is_hold_refuted |= track.is_seen_through and bool(track.near_cameras)
        squared_distances = compute_squared_norms(positions[seen_rows] - positions[row])
        if (
            is_reported(track, camera.stamp)
            and (track.near_cameras or not track.is_seen_through)
            and (squared_distances > _MIN_SEPARATION**2).all()
        ):
            (people if track.camera_name == camera.name else other_people).append(person)
    return TrackReport(people, other_people)

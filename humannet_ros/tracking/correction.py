"""The measurement update: corrects the matched tracks with one camera's detections."""

from copy import copy

import numpy as np

from humannet_ros.geometry.transforms import transform_points
from humannet_ros.structures.person import Person
from humannet_ros.tracking.camera_state import CameraState
from humannet_ros.tracking.detections import Detections, compute_squared_norms
from humannet_ros.tracking.joint_filter import SmoothedFields, deform_bodies
from humannet_ros.tracking.motion_filters import MotionEstimate, MotionFilters
from humannet_ros.tracking.range_scale import compute_range_ratio, scale_person
from humannet_ros.tracking.track_table import TrackTable
from humannet_ros.tracking.triangulation import triangulate_person
from humannet_ros.tracking.view_fusion import fuse_views

_REINITIALIZE_DISTANCE = 0.8  # m from the prediction, for a reacquired track


def correct_tracks(
    tracks: TrackTable,
    rows: list[int],
    people: list[Person],
    detections: Detections,
    *,
    prediction: MotionEstimate,
    lost_durations: np.ndarray,
    camera: CameraState,
) -> dict[int, SmoothedFields]:
    """Correct M tracks, and return the smoothed fields of their people by row.

    Args:
        tracks: All T tracks.
        rows: The M matched rows.
        people: The detection of each, in the optical frame.
        detections: The same in the fixed frame.
        prediction: The motion of all tracks at the frame's time.
        lost_durations: (T,) as in `TrackPredictions`.
        camera: The frame's time and pose.
    """
    # 1. Bring each detection and its track to one range.
    raw_people, raw_positions = people, detections.positions
    people = [
        _reconcile_range(tracks, row, person, position, prediction, camera)
        for row, person, position in zip(rows, raw_people, raw_positions, strict=True)
    ]
    if people != raw_people:
        detections = Detections(people, camera)
    if lost_durations.any():
        _reinitialize_displaced(tracks, rows, detections, lost_durations)

    # 2. Store this camera's views.
    row_array = np.array(rows)
    elapsed = np.array([camera.stamp - tracks[row].detection_stamp for row in rows])
    for index, row in enumerate(rows):
        view = tracks[row].record_detection(people[index], detections, index, camera, tracks.time)
        view.measured_position = raw_positions[index]
        view.range_stddev = raw_people[index].range_deviation

    # 3. Combine them with the views of other cameras, whose frames may be newer.
    velocities, has_delay = prediction.velocities[row_array], camera.stamp < tracks.time
    if has_delay or any(tracks[row].has_other_views for row in rows):
        detections = _combine_views(tracks, rows, detections, velocities, camera)

    # 4. Update the filters.
    joint_delays, elapsed = np.maximum(-elapsed, 0), np.maximum(elapsed, 0)
    tracks.motion_filters.update(row_array, detections, elapsed, camera.fixed_up)
    joints = tracks.joint_filter.update(row_array, detections, elapsed, camera.interval)
    if has_delay:
        joints -= (joint_delays[:, None] * velocities)[:, None]
    joints = transform_points(camera.camera_from_fixed, joints)
    headings = tracks.joint_filter.headings[row_array] @ camera.horizontal_projection
    people = [tracks[row].person for row in rows]
    return dict(zip(rows, deform_bodies(people, joints, headings, camera.up), strict=True))


def _reconcile_range(
    tracks: TrackTable,
    row: int,
    person: Person,
    position: np.ndarray,
    prediction: MotionEstimate,
    camera: CameraState,
) -> Person:
    """Triangulate `person`, or scale them or the track along a ray if their range sources differ.

    `position` is their (3,) tracked point in the fixed frame.
    """
    track, predicted, origin = tracks[row], prediction.positions[row], camera.origin
    if person.range_from != "depth" and (peers := track.list_peer_views(camera)):
        estimated_range = person.joints[0, 2]
        person = triangulate_person(person, position, camera, peers, prediction.velocities[row])
        position = origin + person.joints[0, 2] / estimated_range * (position - origin)
    range_ratio, scaling_camera = 1.0, camera
    if {person.range_from, track.range_filter.source} != {"depth"}:
        range_ratio = float(compute_range_ratio(position - origin, predicted - origin))
        if person.range_from == "depth" and (view := track.get_foreign_view(camera)):
            # The track's range error lies along the ray of the camera that estimated it.
            scaling_camera, origin = view.camera, view.camera.origin
            range_ratio = 1 / float(compute_range_ratio(predicted - origin, position - origin))
    if (factor := track.range_filter.update(person, range_ratio, camera)) != 1:
        tracks.scale_range(row, factor, predicted, scaling_camera)
        for view in track.views.values():
            view.scale_range(factor, origin)
    return scale_person(person, track.range_filter.scale)


def _reinitialize_displaced(
    tracks: TrackTable, rows: list[int], detections: Detections, lost_durations: np.ndarray
) -> None:
    """Restart the motion of each lost track that is reacquired far from its prediction."""
    if not (reacquired := [(index, row) for index, row in enumerate(rows) if lost_durations[row]]):
        return
    positions = tracks.motion_filters.compute_estimate().positions  # after `_reconcile_range`
    for index, row in reacquired:
        squared_distance = compute_squared_norms(detections.positions[index] - positions[row])
        if squared_distance > _REINITIALIZE_DISTANCE**2:
            detection = detections.select_rows([index])
            new_filter = MotionFilters(detection.positions, detection.variances)
            tracks.motion_filters.replace_rows([row], new_filter)
            tracks[row].reinitialize(detection.positions[0])


def _combine_views(
    tracks: TrackTable,
    rows: list[int],
    detections: Detections,
    velocities: np.ndarray,
    camera: CameraState,
) -> Detections:
    """Return `detections` aligned and fused with the other views, at the times of the filters."""
    combined = copy(detections)
    combined.keep_rows(list(range(len(rows))))  # copies the arrays, which the views refer to
    combined.positions += (tracks.time - camera.stamp) * velocities
    for index, row in enumerate(rows):
        track, joint_filter = tracks[row], tracks.joint_filter
        view, peers = track.views[camera.name], track.list_peer_views(camera)
        if peers or view.offset is not None:
            tracks.translate_track(row, view.update_offset(peers, velocities[index]))
            combined.positions[index] -= view.get_offset()
        if not peers:
            delay = track.detection_stamp - camera.stamp
            combined.joints[index] += delay * velocities[index] - view.get_offset()
            continue
        fused = fuse_views(
            [view, *peers],
            track.detection_stamp,
            joint_filter.velocities[row],
            joint_filter.headings[row],
        )
        combined.joints[index], person = fused.joints, track.person
        if reference := fused.side_reference:  # this view's surface and orientations are mirrored
            combined.headings[index] = reference.heading
            camera_from_reference = camera.camera_from_fixed @ reference.camera.fixed_from_camera
            body = reference.person.transformed(camera_from_reference)
            person = person.updated(
                joints=body.joints, orientations=body.orientations, body=body.body
            )
        track.person = person.updated(visibility=fused.visibility)
    return combined

"""The multi-person tracker: one set of tracks in the fixed frame, for all cameras of a robot.

For each frame of any camera, `Tracker.update`:

1. deletes expired tracks and predicts the others (`lifecycle`, `motion_filters`);
2. matches the detections to tracks (`association`), by position after reconciling ranges that are
   not measured (`range_scale`), and by appearance (`appearance`);
3. corrects the matched tracks together with the other cameras' views of them (`correction`), and
   starts a track for each unmatched strong detection;
4. merges the tracks of one person (`duplicates`), and restores the ids of people who return,
   by body shape (`relinking`) or by appearance;
5. confirms tracks by score or displacement (`track`), or by entry into free space
   (`depth_evidence`);
6. reports the detected tracks, then those that other cameras see or that are coasting or held
   (`reporting`).
"""

from dataclasses import dataclass

import numpy as np

from humannet_ros.config import Config
from humannet_ros.structures.event import IdChange
from humannet_ros.structures.perception import Perception
from humannet_ros.structures.person import Person
from humannet_ros.tracking.appearance.reidentifier import Reidentifier
from humannet_ros.tracking.association import (
    TrackPredictions,
    associate_detections,
    drop_near_uncertain,
    find_isolated,
    find_strong,
)
from humannet_ros.tracking.body_shape import BodyShapes
from humannet_ros.tracking.camera_state import CameraState
from humannet_ros.tracking.correction import correct_tracks
from humannet_ros.tracking.depth_evidence import DepthEvidence
from humannet_ros.tracking.detections import Detections, compute_squared_norms
from humannet_ros.tracking.duplicates import merge_duplicates
from humannet_ros.tracking.events import EventDetector
from humannet_ros.tracking.joint_filter import SmoothedFields
from humannet_ros.tracking.lifecycle import LIFECYCLE, predict_tracks, update_near_cameras
from humannet_ros.tracking.motion_filters import MotionEstimate
from humannet_ros.tracking.range_scale import RayAlignment, TrackRange, align_along_rays
from humannet_ros.tracking.relinking import (
    compute_shape_log_odds,
    record_predecessors,
    relink_tracks,
)
from humannet_ros.tracking.reporting import TrackReport, report_tracks
from humannet_ros.tracking.rig_clock import RigClock
from humannet_ros.tracking.rig_poses import RigPoses
from humannet_ros.tracking.track import Track
from humannet_ros.tracking.track_table import TrackTable

WEAK_SCORE_FRACTION = 0.6
"""Detections down to this fraction of `min_score` continue a track.

They start one only if the depth image shows that they have entered free space.
"""


@dataclass(frozen=True)
class TrackerParameters:
    """Tuned durations, in seconds."""

    weak_duration: float = 1.0  # for which weak detections alone continue a track
    max_lost_duration: float = 5.0  # up to which the search for a lost track widens


_PARAMETERS = TrackerParameters()


class Tracker:
    """Assigns ids and `Motion` to the detections of any number of cameras.

    Attributes:
        clock: The common time of the cameras, which each one's `SensorState` advances.
        poses: Their poses in the tracking frame, which each one's `SensorState` updates.
        events: Detects the events in the result of each `SensorState`.
    """

    def __init__(self) -> None:
        self.clock, self.poses = RigClock(), RigPoses()
        self.events = EventDetector()
        self._tracks = TrackTable()
        self._reidentifier = Reidentifier()

    def change_frame(self, new_from_old: np.ndarray) -> None:
        """Transform the tracks to another fixed frame, and reset their velocities."""
        self._tracks.change_frame(new_from_old)
        self.events.change_frame(new_from_old)

    def pop_id_changes(self) -> tuple[IdChange, ...]:
        """Return the id changes since the previous call."""
        id_changes = tuple(self._reidentifier.id_changes)
        self._reidentifier.id_changes.clear()
        return id_changes

    def clear_tracks(self, *, keep_held: bool) -> int:
        """Delete the tracks, and return how many remain. Held people cannot be detected again."""
        held = [row for row, t in enumerate(self._tracks) if t.near_cameras and not t.is_seen]
        self._tracks.keep_rows(held if keep_held else [])
        return len(self._tracks)

    def update(
        self, perception: Perception, camera: CameraState, evidence: DepthEvidence, config: Config
    ) -> TrackReport:
        """Track `perception.people`, which `camera` has detected. `evidence` holds its depth."""
        tracks, people = self._tracks, perception.people
        predict_tracks(tracks, camera.stamp, config)
        self._reidentifier.expire(camera.stamp, config.reid_timeout)
        if evidence.is_occluded and any(camera.name in track.near_cameras for track in tracks):
            people = drop_near_uncertain(people, config)
        detected = {}
        if people:
            detected = self._process_detections(people, perception, camera, evidence, config)
        if not tracks:
            evidence.update_occlusion(has_near_track=False)
            return TrackReport([], [])

        estimate = tracks.compute_estimate(camera.stamp)
        for row, track in enumerate(tracks):
            if row in detected:
                track.update_confirmation(estimate.positions[row], config.confirm_score, camera)
                track.velocity = estimate.velocities[row]
            else:
                track.record_miss(camera, tracks.time)
        has_near_track = update_near_cameras(tracks, estimate.positions, camera)
        evidence.update_occlusion(has_near_track=has_near_track)
        report = report_tracks(tracks, estimate, detected, camera, evidence)
        tracks.keep_rows([row for row, track in enumerate(tracks) if not track.is_superseded])
        return report

    def _process_detections(
        self,
        people: list[Person],
        perception: Perception,
        camera: CameraState,
        evidence: DepthEvidence,
        config: Config,
    ) -> dict[int, SmoothedFields]:
        """Correct or start tracks; return the smoothed fields by track row, in detection order."""
        tracks, reidentifier, stamp = self._tracks, self._reidentifier, camera.stamp
        detections, estimate = Detections(people, camera), tracks.compute_estimate(stamp)
        predictions, has_recent_strong = self._build_predictions(estimate, camera)
        strong = find_strong(detections, camera, config)
        # Next to a known person, a change in free space is more probably caused by that person.
        known_positions = predictions.positions[predictions.confirmed & has_recent_strong]
        isolated = find_isolated(detections, known_positions, camera)
        entered = [index for index in isolated if evidence.has_entered_free_space(people[index])]
        strong[entered] = True

        # Match. Body shape decides about lost tracks only where there is no color.
        alignment = self._align_detections(people, detections, predictions, camera)
        descriptors = reidentifier.describe_people(people, perception, stamp, config.reid_timeout)
        appearance = reidentifier.compare_with_tracks(descriptors, [track.id for track in tracks])
        shapes, shape = BodyShapes(people, detections), None
        if descriptors is None and predictions.lost_durations.any():
            shape = compute_shape_log_odds(shapes, tracks, predictions.lost_durations)
        matches = self._match_detections(
            detections, strong, predictions, alignment, appearance, shape
        )

        # Correct the matched tracks, and start the others.
        smoothed = {}
        if matched := sorted(matches):
            for index, row in matches.items():
                tracks.shapes.update(row, shapes, index, camera.interval)
            smoothed = correct_tracks(
                tracks,
                [matches[index] for index in matched],
                [people[index] for index in matched],
                detections.select_rows(matched),
                prediction=estimate,
                lost_durations=predictions.lost_durations,
                camera=camera,
            )
        if new := [i for i in range(len(people)) if i not in matches and strong[i]]:
            matches |= {index: row for row, index in enumerate(new, len(tracks))}
            new_people, new_detections = [people[i] for i in new], detections.select_rows(new)
            self._start_tracks(new_people, new_detections, shapes.select_rows(new), camera)
            if shape is not None:
                record_predecessors(tracks, new_detections, predictions)
        for index, row in matches.items():
            if strong[index]:
                tracks[row].strong_stamp = stamp
            if index in entered:
                tracks[row].confirmed = tracks[row].has_entered = True

        # Give each person one track, with the id that they had before.
        reidentifier.id_changes += merge_duplicates(
            tracks,
            matches,
            detections,
            track_positions=predictions.positions,
            alignment=alignment,
            camera=camera,
        )
        relinked_ids = relink_tracks(tracks, list(matches.values()), stamp)
        reidentifier.id_changes += [IdChange(t.id, new_id) for t, new_id in relinked_ids.items()]
        self._change_ids(relinked_ids)
        matched_tracks = {index: tracks[row] for index, row in matches.items()}
        remaining = [track for track in tracks if not track.is_superseded]
        self._change_ids(
            reidentifier.update_identities(descriptors, matched_tracks, remaining, stamp)
        )
        return {matches[index]: smoothed.get(matches[index], {}) for index in sorted(matches)}

    def _build_predictions(
        self, estimate: MotionEstimate, camera: CameraState
    ) -> tuple[TrackPredictions, np.ndarray]:
        """Return the predictions, and the mask of tracks with a recent strong detection."""
        tracks = self._tracks
        strong_ages = camera.stamp - np.array([track.strong_stamp for track in tracks])
        has_recent_strong = strong_ages <= _PARAMETERS.weak_duration
        # At the camera, a weak detection has a larger position error than the held track.
        offsets = (estimate.positions - camera.origin) @ camera.horizontal_projection
        is_beyond_contact = compute_squared_norms(offsets) > LIFECYCLE.contact_distance**2
        # A held track is never lost, or a more distant stranger could reacquire it.
        durations = np.array(
            [
                0.0 if t.is_seen or t.near_cameras else camera.stamp - t.detection_stamp
                for t in tracks
            ]
        )
        durations *= durations > LIFECYCLE.coast_duration
        # A weak detection cannot choose between several lost tracks.
        is_unambiguous = (durations == 0) | (np.count_nonzero(durations) == 1)
        predictions = TrackPredictions(
            positions=estimate.positions,
            variances=estimate.covariances[:, 0, 0],
            bone_lengths=tracks.joint_filter.bone_lengths,
            confirmed=np.array([track.confirmed for track in tracks], bool),
            accepts_weak=has_recent_strong & is_beyond_contact & is_unambiguous,
            lost_durations=np.minimum(durations, _PARAMETERS.max_lost_duration),
            speeds=np.array([track.speed for track in tracks]),
        )
        return predictions, has_recent_strong

    def _align_detections(
        self,
        people: list[Person],
        detections: Detections,
        predictions: TrackPredictions,
        camera: CameraState,
    ) -> RayAlignment | None:
        """Align detections with tracks; return None if no pair has an estimated range."""
        tracks = self._tracks
        all_people = [*people, *(track.person for track in tracks)]
        if not tracks or all(person.range_from == "depth" for person in all_people):
            return None
        track_ranges = []
        for track in tracks:
            view = track.get_foreign_view(camera)
            track_ranges.append(
                TrackRange(track.person, track.range_filter, view.camera.origin if view else None)
            )
        return align_along_rays(
            people,
            detections,
            tracks=track_ranges,
            track_positions=predictions.positions,
            track_bone_lengths=predictions.bone_lengths,
            camera=camera,
        )

    def _match_detections(
        self,
        detections: Detections,
        strong: np.ndarray,
        predictions: TrackPredictions,
        alignment: RayAlignment | None,
        *log_odds: np.ndarray | None,
    ) -> dict[int, int]:
        """Run the association. `evaluation.fitting` extends this to record its inputs."""
        return associate_detections(detections, strong, predictions, alignment, *log_odds)

    def _change_ids(self, new_ids: dict[Track, int]) -> None:
        """Rename tracks. An undetected track whose id is taken is superseded."""
        for track in self._tracks if new_ids else ():
            if track in new_ids:
                track.id = new_ids[track]
            elif track.id in new_ids.values():
                track.supersede()

    def _start_tracks(
        self, people: list[Person], detections: Detections, shapes: BodyShapes, camera: CameraState
    ) -> None:
        used_ids, new_tracks = {track.id for track in self._tracks}, []
        for index, person in enumerate(people):
            track_id = self._reidentifier.allocate_id(used_ids)
            used_ids.add(track_id)
            track = Track(track_id, person, detections.positions[index], camera)
            track.record_detection(person, detections, index, camera, self._tracks.time)
            new_tracks.append(track)
        self._tracks.append_tracks(new_tracks, detections, shapes)

"""The state of one track that is not stored in the filters' arrays."""

import math
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from humannet_ros.geometry.skeleton import JOINTS
from humannet_ros.geometry.transforms import transform_points
from humannet_ros.structures.person import Motion, Person
from humannet_ros.tracking.camera_state import CameraState
from humannet_ros.tracking.detections import Detections
from humannet_ros.tracking.motion_filters import UNKNOWN_VELOCITY_STDDEV
from humannet_ros.tracking.range_scale import RangeScaleFilter
from humannet_ros.tracking.track_view import VIEW_PARAMETERS, TrackView


@dataclass(frozen=True)
class TrackParameters:
    """Tuned confirmation rules and history lengths.

    A detection's uncertainty is 1 - score; a missed frame has uncertainty 1. Each ratio is an
    upper bound on the mean uncertainty, as a multiple of 1 - `Config.confirm_score`.
    """

    uncertainty_ratios: tuple[float, ...] = (0.125, 0.5, 1.0)  # over the last 1, 2 and 3 frames
    stable_uncertainty_ratio: float = 1.5  # furniture's fluctuating scores exceed this
    stable_window: int = 10  # frames
    confirm_displacement: float = 0.6  # m from the first position; furniture does not move so far
    min_confident_duration: float = 0.5  # s of confident detections that establish a track
    demotion_window: int = 5  # frames of unstable scores that revoke a confirmation
    max_demotion_displacement: float = 0.3  # m from the first position
    score_history: int = 30  # frames
    posture_history: int = 7  # detections
    min_velocity_detections: int = 3


_PARAMETERS = TrackParameters()


class Track:
    """One person's id, confirmation state and last detections. Call `record_detection` first.

    Attributes:
        id: `Person.id`.
        confirmed: Whether the person is an obstacle.
        has_entered: The person has entered space that was measured as free.
        is_seen: The latest frame of at least one camera has a detection.
        start_stamp: Time of the first detection, seconds.
        detection_stamp: Time of the newest detection, seconds.
        strong_stamp: Time of the last strong detection.
        evidence_stamp: Time of the newest detection, or of the last frame that the person occluded.
        camera_name: The camera whose detection was processed last.
        person: That detection, in that camera's optical frame.
        velocity: (3,) in the fixed frame at that detection, m/s.
        views: The latest detection of each camera, by name.
        range_filter: Reconciles the detections' range sources.
        predecessors: By id, the log odds from position that a young track continues a lost one.
        near_cameras: The last frame of each camera within `NEAR_RANGE` of a confirmed track.
        stopped: The person is undetected and so close to a camera that prediction has stopped.
        is_hold_refuted: The person is undetected, and has evidently left the camera.
        is_seen_through: The person is undetected, and depth measures the background behind them.
        is_superseded: Another track represents the person; this one ends with the frame.
    """

    def __init__(
        self, track_id: int, person: Person, position: np.ndarray, camera: CameraState
    ) -> None:
        self.id, self.confirmed, self.is_seen = track_id, False, True
        self.detection_stamp = self.strong_stamp = self.evidence_stamp = camera.stamp
        self.has_entered, self._confident_duration = False, 0.0
        self.camera_name, self.person, self.velocity = camera.name, person, np.zeros(3)
        self.views: dict[str, TrackView] = {}
        self.range_filter = RangeScaleFilter(person.range_from, camera)
        self.predecessors: dict[int, float] = {}
        self.near_cameras: dict[str, CameraState] = {}
        self.stopped = self.is_hold_refuted = self.is_seen_through = self.is_superseded = False
        self._scores: deque[float] = deque(maxlen=_PARAMETERS.score_history)
        self._postures: deque[str] = deque(maxlen=_PARAMETERS.posture_history)
        self.start_stamp, self._start_position, self._detection_count = camera.stamp, position, 0
        self._last_position, self._last_fixed_from_camera = position, camera.fixed_from_camera

    @property
    def is_established(self) -> bool:
        """Whether detections have reached `Config.confirm_score` for long enough to be trusted."""
        return self._confident_duration >= _PARAMETERS.min_confident_duration

    @property
    def has_other_views(self) -> bool:
        """Whether more than one camera has detected the person."""
        return len(self.views) > 1

    @property
    def has_velocity(self) -> bool:
        """Whether there are enough detections in the current fixed frame to estimate a velocity."""
        return self._detection_count >= _PARAMETERS.min_velocity_detections

    @property
    def speed(self) -> float:
        """The speed reported with the last detection, m/s; `UNKNOWN_VELOCITY_STDDEV` if invalid."""
        motion = self.person.motion
        if motion and motion.velocity_valid:
            return math.hypot(*motion.velocity)
        return UNKNOWN_VELOCITY_STDDEV

    def get_foreign_view(self, camera: CameraState) -> TrackView | None:
        """Return the view of `person` if a camera other than `camera` detected it."""
        return None if self.camera_name == camera.name else self.views.get(self.camera_name)

    def list_peer_views(self, camera: CameraState) -> list[TrackView]:
        """Return the views of the other cameras that see the person at about `camera.stamp`."""
        return [
            view
            for name, view in self.views.items()
            if name != camera.name
            and view.expiry >= camera.stamp
            and abs(view.camera.stamp - camera.stamp) <= VIEW_PARAMETERS.max_time_difference
        ]

    def change_frame(self, new_from_old: np.ndarray) -> None:
        """Transform the state to another fixed frame, and discard the measured displacement."""
        self._last_fixed_from_camera = new_from_old @ self._last_fixed_from_camera
        self._last_position = transform_points(new_from_old, self._last_position)
        self._start_position, self._detection_count = self._last_position, 0
        self.velocity = new_from_old[:3, :3] @ self.velocity
        self.views.clear()

    def reinitialize(self, position: np.ndarray) -> None:
        """Restart at `position` with the same id. It may be another person, so unconfirm it."""
        self.confirmed, self._start_position, self._detection_count = False, position, 0
        self._scores.clear()

    def shift_start_position(self, offset: np.ndarray) -> None:
        """Exclude a (3,) `offset`, caused by a revised range, from the measured displacement."""
        self._start_position = self._start_position + offset

    def absorb(self, other: "Track") -> None:
        """Supersede `other`, and take its id if it is the better established track."""
        if (other.confirmed, -other.start_stamp) > (self.confirmed, -self.start_stamp):
            self.id, self.start_stamp = other.id, other.start_stamp
        self.confirmed |= other.confirmed
        other.supersede()

    def supersede(self) -> None:
        """End the track with the current frame, in which it is not reported."""
        self.is_superseded, self.is_seen = True, False
        self.views.clear()

    def record_detection(
        self, person: Person, detections: Detections, index: int, camera: CameraState, time: float
    ) -> TrackView:
        """Store `person`, who is row `index` of `detections`. `time` is the tracker's clock."""
        view = self.views.get(camera.name) or TrackView(camera.stamp)
        self.views[camera.name], view.expiry = view, time + camera.timeout
        view.record_detection(person, detections, index, camera)
        self.detection_stamp = max(self.detection_stamp, camera.stamp)
        self.evidence_stamp = max(self.evidence_stamp, camera.stamp)
        self.is_seen, self.stopped = True, False
        self.is_hold_refuted = self.is_seen_through = False
        self.camera_name, self.person = camera.name, person
        self._last_fixed_from_camera = camera.fixed_from_camera
        # Only the best view counts, so that a poor view neither delays nor hastens confirmation.
        peers = self.list_peer_views(camera) if self.has_other_views else ()
        if not self._scores or all(person.score >= peer.person.score for peer in peers):
            self._detection_count += 1
            self._scores.append(person.score)
            self._postures.append(person.posture)
        return view

    def record_miss(self, camera: CameraState, time: float) -> None:
        """Store that a frame of `camera` has no detection. `time` is the tracker's clock.

        It counts as a score of 0 only if no camera sees the person, and this one saw them last.
        """
        if view := self.views.get(camera.name):
            view.expiry = -math.inf
        self.is_seen = any(view.expiry >= time for view in self.views.values())
        if not self.is_seen and self.camera_name == camera.name:
            self._scores.append(0.0)

    def update_confirmation(
        self, position: np.ndarray, confirm_score: float, camera: CameraState
    ) -> None:
        """Store the filtered (3,) `position` of the latest detection, and update `confirmed`.

        Any of these confirms the track (see `TrackParameters`):

        - a very high score in the last frame, or a high mean over the last two;
        - a mean of `confirm_score` over three frames, with stable scores over the last ten;
        - a displacement over `confirm_displacement`, with stable scores over the whole history.
          The threshold grows by two standard deviations of a range that is not measured.

        Unstable scores revoke it, unless the track is established, has moved or is near a camera.
        """
        self._last_position = position
        self._confident_duration += camera.interval * (self.person.score >= confirm_score)
        if self.confirmed and (self.is_established or self.has_entered or self.near_cameras):
            return
        uncertainties = [1 - score for score in reversed(self._scores)]
        max_uncertainty = 1 - confirm_score + 1e-9

        def is_confident(frame_count: int, ratio: float) -> bool:
            window = uncertainties[:frame_count]
            return sum(window) <= len(window) * ratio * max_uncertainty

        displacement = (position - self._start_position) @ camera.horizontal_projection
        if self.confirmed:
            self.confirmed = bool(
                displacement @ displacement > _PARAMETERS.max_demotion_displacement**2
                or is_confident(_PARAMETERS.demotion_window, _PARAMETERS.stable_uncertainty_ratio)
            )
            return
        is_stable = is_confident(_PARAMETERS.stable_window, _PARAMETERS.stable_uncertainty_ratio)
        ratios = _PARAMETERS.uncertainty_ratios[: min(len(uncertainties), 3 if is_stable else 2)]
        self.confirmed = any(is_confident(count, ratio) for count, ratio in enumerate(ratios, 1))
        if camera.is_current and is_confident(
            len(uncertainties), _PARAMETERS.stable_uncertainty_ratio
        ):
            range_error = 2 * self.person.range_deviation * self.person.joints[0, 2]
            threshold = _PARAMETERS.confirm_displacement + range_error
            self.confirmed |= bool(displacement @ displacement > threshold**2)

    def build_detected_person(self, motion: Motion, smoothed: Mapping[str, Any]) -> Person:
        """Return and store the latest detection with its id, `motion` and `smoothed` fields."""
        posture = max(reversed(self._postures), key=self._postures.count)
        self.person = self.person.updated(id=self.id, motion=motion, posture=posture, **smoothed)
        return self.person

    def build_predicted_person(
        self, position: np.ndarray, motion: Motion, camera: CameraState
    ) -> Person:
        """Return the last detection, translated to the fixed-frame `position`, for `camera`."""
        fixed_from_old = self._last_fixed_from_camera.copy()
        fixed_from_old[:3, 3] += position - self._last_position
        camera_from_old = camera.camera_from_fixed @ fixed_from_old
        person = self.person.updated(motion=None).transformed(camera_from_old)
        visibility = person.visibility if self.is_seen else np.zeros(len(JOINTS))
        return person.updated(motion=motion, visibility=visibility)

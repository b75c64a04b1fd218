"""The tracks and their filters, with one row for each track."""

from collections.abc import Iterator

import numpy as np

from humannet_ros.geometry.transforms import transform_points
from humannet_ros.tracking.body_shape import BodyShapes
from humannet_ros.tracking.camera_state import CameraState
from humannet_ros.tracking.detections import Detections
from humannet_ros.tracking.joint_filter import JointFilter
from humannet_ros.tracking.motion_filters import MotionEstimate, MotionFilters
from humannet_ros.tracking.track import Track

_FRAME_CHANGE_STDDEV = 0.1  # m, of positions after a change of fixed frame


class TrackTable:
    """A sequence of tracks. Track i is row i of the filters and the shapes.

    Attributes:
        time: The time to which `motion_filters` have been predicted: the latest of any frame.
        motion_filters: Positions and velocities.
        joint_filter: Joints, bone lengths and headings.
        shapes: Mean body shapes.
    """

    def __init__(self) -> None:
        no_detections = Detections([], CameraState(0.0, np.eye(4), np.array([0.0, -1, 0])))
        self.time = 0.0
        self.motion_filters = MotionFilters(no_detections.positions, no_detections.variances)
        self.joint_filter = JointFilter(no_detections)
        self.shapes = BodyShapes([], no_detections)
        self._tracks: list[Track] = []

    def __len__(self) -> int:
        return len(self._tracks)

    def __iter__(self) -> Iterator[Track]:
        return iter(self._tracks)

    def __getitem__(self, row: int) -> Track:
        return self._tracks[row]

    def compute_estimate(self, stamp: float) -> MotionEstimate:
        """Return the tracks' motion at `stamp`, which precedes `time` in a delayed frame."""
        estimate = self.motion_filters.compute_estimate()
        if stamp < self.time:
            estimate.positions[:] -= (self.time - stamp) * estimate.velocities
        return estimate

    def append_tracks(
        self, tracks: list[Track], detections: Detections, shapes: BodyShapes
    ) -> None:
        """Add `tracks`, which start at the rows of `detections` and `shapes`."""
        self._tracks += tracks
        self.motion_filters.append_rows(MotionFilters(detections.positions, detections.variances))
        self.joint_filter.append_rows(JointFilter(detections))
        self.shapes.append_rows(shapes)

    def keep_rows(self, rows: list[int]) -> None:
        """Delete all tracks except `rows`, given in ascending order."""
        if len(rows) < len(self._tracks):
            self._tracks = [self._tracks[row] for row in rows]
            self.motion_filters.keep_rows(rows)
            self.joint_filter.keep_rows(rows)
            self.shapes.keep_rows(rows)

    def change_frame(self, new_from_old: np.ndarray) -> None:
        """Transform the tracks to another fixed frame, and reset their velocities."""
        positions = self.motion_filters.compute_estimate().positions
        variances = np.full(len(positions), _FRAME_CHANGE_STDDEV**2)
        self.motion_filters = MotionFilters(transform_points(new_from_old, positions), variances)
        self.joint_filter.change_frame(new_from_old)
        for track in self._tracks:
            track.change_frame(new_from_old)

    def scale_range(
        self, row: int, factor: float, position: np.ndarray, camera: CameraState
    ) -> None:
        """Multiply the range from `camera` of the track at (3,) `position` by `factor`."""
        self.motion_filters.scale_range(row, factor, camera.origin, camera.velocity)
        self.joint_filter.scale_range(row, factor, camera.origin)
        self._tracks[row].shift_start_position((factor - 1) * (position - camera.origin))

    def translate_track(self, row: int, translation: np.ndarray) -> None:
        """Move a track by (3,) `translation`, which is a revised estimate and not motion."""
        self.motion_filters.translate(row, translation)
        self.joint_filter.translate(row, translation)
        self._tracks[row].shift_start_position(translation)

"""Evidence about a track that comes from the depth image directly, not from the networks."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from humannet_ros.geometry.transforms import transform_points
from humannet_ros.structures.perception import Perception
from humannet_ros.structures.person import Person
from humannet_ros.tracking.camera_state import CameraState

# These four are shared with `navigation`, so that tracks and obstacles use the same limits.
NEAR_RANGE = 1.0
"""Horizontal range, m, within which a person may overfill the image or lose all valid depth."""
FREE_SPACE_MARGIN = 0.25
"""Distance, m, by which a point must be in front of an earlier depth value to count as new."""
MAX_STABLE_RANGE = 5.0
"""Range, m, beyond which sensor noise alone makes surfaces appear and disappear."""
SNAPSHOT_INTERVAL = 0.3
"""Seconds between the depth images that are stored for comparison with later ones."""


@dataclass(frozen=True)
class DepthEvidenceParameters:
    """Tuned thresholds of the three depth tests."""

    see_through_distance: float = 0.35  # m behind a body point, from which the point is empty
    see_through_fraction: float = 0.7  # of the body points in the image
    min_see_through_points: int = 20  # lower bound on that fraction's denominator
    close_point_stride: int = 8  # within `NEAR_RANGE`, where little of a body is in the image
    point_stride: int = 32  # between the body points that are tested
    surface_distance: float = 0.2  # m between a body point and a depth value that supports it
    odometry_tolerance: float = 0.05  # m to either side
    stereo_noise: float = 0.12  # 1/m: added margin per squared range and unit of (1 - score)
    entry_fraction: float = 0.5  # of the supported body points, that must have been free space
    min_entry_points: int = 8  # their count must also exceed this
    occlusion_depth: float = 0.6  # m; closer pixels, and those without valid depth, are occluded
    occlusion_increase: float = 0.04  # fraction of the image above the baseline
    occluded_body_fraction: float = 0.6  # of the body points in the image, if it is the occluder
    baseline_gain: float = 0.1  # per frame


_PARAMETERS = DepthEvidenceParameters()
_LATERAL_OFFSETS = _PARAMETERS.odometry_tolerance * np.array([-1, 0, 1])[:, None, None] * (1, 0, 0)
_OCCLUSION_COLUMN_COUNT = 64


def _sample_depth_offsets(
    points: np.ndarray, perception: Perception
) -> tuple[np.ndarray, np.ndarray]:
    """Return measured depth minus z at (..., 3) `points` (NaN if invalid), and an in-image mask."""
    assert perception.depth is not None
    measured = perception.camera.sample_image(perception.depth, points, outside=-1)
    return np.where(measured > 0, measured - points[..., 2], np.nan), measured >= 0


def _has_measured_range(person: Person, perception: Perception) -> bool:
    """Return whether `perception.depth` can test the body: no fault, and a measured range."""
    return perception.depth is not None and not perception.fault and person.range_from == "depth"


class FreeSpace:
    """Detects entry into space that was measured as free 0.3 to 0.6 s earlier.

    Furniture never enters free space, so this confirms a track whatever its score.
    """

    def __init__(self) -> None:
        self._snapshots: deque[tuple[CameraState, Perception]] = deque(maxlen=2)

    def update(self, perception: Perception, camera: CameraState) -> None:
        """Store `perception` if a snapshot is due. Frames are comparable only with a known pose."""
        if not camera.is_world_fixed:
            self._snapshots.clear()
            return
        age = camera.stamp - self._snapshots[-1][0].stamp if self._snapshots else np.inf
        if perception.depth is None or perception.fault:
            if age > SNAPSHOT_INTERVAL:
                self._snapshots.clear()
        elif age >= SNAPSHOT_INTERVAL:
            self._snapshots.append((camera, perception))

    def has_entered_free_space(
        self, person: Person, perception: Perception, camera: CameraState
    ) -> bool:
        """Return whether most of the measured part of `person.body` was free in the snapshot."""
        points = person.body[::8]
        if not (self._snapshots and _has_measured_range(person, perception)):
            return False
        if points[0, 2] > MAX_STABLE_RANGE:
            return False
        offsets, _ = _sample_depth_offsets(points, perception)
        points = points[np.abs(offsets) < _PARAMETERS.surface_distance]
        old_camera, old_frame = self._snapshots[0]
        points = transform_points(old_camera.camera_from_fixed @ camera.fixed_from_camera, points)
        # Stereo noise grows with the square of the range, and the detections it causes score low.
        noise = _PARAMETERS.stereo_noise * (1 - person.score) * points[:, 2] ** 2
        old_offsets, _ = _sample_depth_offsets(points + _LATERAL_OFFSETS, old_frame)
        was_valid = np.isfinite(old_offsets[1])
        was_free = was_valid & (np.fmin.reduce(old_offsets) > FREE_SPACE_MARGIN + noise)
        threshold = max(_PARAMETERS.entry_fraction * was_valid.sum(), _PARAMETERS.min_entry_points)
        return bool(was_free.sum() > threshold)


class OcclusionMonitor:
    """Detects when more of the image than usual is very close or has no valid depth.

    Attributes:
        is_occluded: The result for the last frame that had depth.
    """

    def __init__(self) -> None:
        self.is_occluded = False
        self._baseline_fraction: float | None = None

    def update(self, depth: np.ndarray | None, *, has_near_track: bool) -> None:
        """Test `depth`, in meters. The baseline adapts only while `has_near_track` is false."""
        if depth is None:
            return
        step = max(depth.shape[1] // _OCCLUSION_COLUMN_COUNT, 1)
        fraction = float((depth[::step, ::step] < _PARAMETERS.occlusion_depth).mean())
        baseline = self._baseline_fraction
        if baseline is None:
            baseline = 0.0 if has_near_track else fraction
        elif not has_near_track:
            baseline += _PARAMETERS.baseline_gain * (fraction - baseline)
        self._baseline_fraction = baseline
        self.is_occluded = fraction > baseline + _PARAMETERS.occlusion_increase


class DepthEvidence:
    """Everything that the tracker asks one camera about a person in its current optical frame."""

    def __init__(self) -> None:
        self._free_space, self._occlusion = FreeSpace(), OcclusionMonitor()

    @property
    def is_occluded(self) -> bool:
        """Whether something blocks the camera, as of the last `update_occlusion`."""
        return self._occlusion.is_occluded

    def set_frame(self, perception: Perception, camera: CameraState) -> None:
        """Make `perception` the current one."""
        self._frame, self._camera = perception, camera
        self._free_space.update(perception, camera)

    def update_occlusion(self, *, has_near_track: bool) -> None:
        """Update `is_occluded` from the current frame."""
        self._occlusion.update(self._frame.depth, has_near_track=has_near_track)

    def is_in_field_of_view(self, person: Person) -> bool:
        """Return whether any part of `person.body` is in the field of view."""
        camera, points = self._frame.camera, person.body[:: _PARAMETERS.point_stride]
        pixels = camera.project(points[points[:, 2] > 0])
        return bool(((pixels >= 0) & (pixels < (camera.width, camera.height))).all(axis=1).any())

    def is_occluded_at(self, person: Person) -> bool:
        """Return whether most pixels of `person.body` are very close or have no valid depth."""
        if (depth := self._frame.depth) is None:
            return False
        points = person.body[:: _PARAMETERS.close_point_stride]
        measured = self._frame.camera.sample_image(depth, points, outside=-1)
        is_occluded = measured[measured >= 0] < _PARAMETERS.occlusion_depth
        point_count = max(len(is_occluded), _PARAMETERS.min_see_through_points)
        return bool(is_occluded.sum() > _PARAMETERS.occluded_body_fraction * point_count)

    def has_entered_free_space(self, person: Person) -> bool:
        """Return whether `person` is in space that was measured as free shortly before."""
        return self._free_space.has_entered_free_space(person, self._frame, self._camera)

    def is_seen_through(self, person: Person) -> bool:
        """Return whether the depth image measures the background behind most of `person.body`."""
        if not _has_measured_range(person, self._frame):
            return False
        is_close = person.joints[0, 2] < NEAR_RANGE
        stride = _PARAMETERS.close_point_stride if is_close else _PARAMETERS.point_stride
        offsets, in_image = _sample_depth_offsets(person.body[::stride], self._frame)
        empty_count = (offsets > _PARAMETERS.see_through_distance).sum()
        point_count = max(in_image.sum(), _PARAMETERS.min_see_through_points)
        return bool(empty_count > _PARAMETERS.see_through_fraction * point_count)

"""Metrics that need no ground truth: counts, track durations, jitter and the fit to depth."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from humannet_ros.evaluation.metrics import Metrics
from humannet_ros.evaluation.metrics.histogram import Histogram
from humannet_ros.geometry.camera import MIN_DEPTH, Camera
from humannet_ros.geometry.transforms import transform_points
from humannet_ros.jit import Float32Array2D, kernel
from humannet_ros.structures.frame import Frame
from humannet_ros.structures.person import Person

SURFACE_TOLERANCE = 0.15
"""Meters from a body beyond which a depth value is an occluder or the background."""
_CELL_SIZE = 0.05  # meters; a cell contains a few points of the body's front surface
_GRID_SIZE = 128  # cells, after which indices wrap around; no body spans that many
_MAX_TIMELINE_LENGTH = 400


@dataclass(frozen=True)
class DepthFit:
    """Agreement of a body's front surface with the depth values that do not occlude it.

    Attributes:
        error: Median distance along z, meters.
        seen_through: Fraction of those values more than `SURFACE_TOLERANCE` behind the surface.
    """

    error: float
    seen_through: float

    @property
    def severity(self) -> float:
        """A sort key in which 1 m of `error` equals a completely seen-through body."""
        return self.error + self.seen_through


def compute_depth_fit(
    body: np.ndarray, depth_meters: np.ndarray, camera: Camera
) -> DepthFit | None:
    """Compare a (P, 3) `body` with a depth image; return None if no valid depth applies to it."""
    body_depths = body[:, 2][body[:, 2] > MIN_DEPTH]
    if not len(body_depths):
        return None
    middle = len(body_depths) // 2
    median_depth = float(np.partition(body_depths, middle)[middle])
    points = np.array(body.T, np.float32, order="C")
    indices = _find_front_points(points, median_depth / _CELL_SIZE)
    front = body[indices[indices >= 0]]
    measured = camera.sample_image(depth_meters, front)
    offsets = (measured - front[:, 2])[measured > 0]
    offsets = offsets[offsets > -SURFACE_TOLERANCE]
    if not len(offsets):
        return None
    return DepthFit(float(np.median(np.abs(offsets))), float(np.mean(offsets > SURFACE_TOLERANCE)))


@kernel
def _find_front_points(points: Float32Array2D, focal_length: float) -> np.ndarray:
    """Return a z-buffer of (3, P) `points`: each cell's nearest point index, or -1."""
    nearest = np.full(_GRID_SIZE * _GRID_SIZE, -1)
    for index in range(points.shape[1]):
        x, y, z = points[0, index], points[1, index], points[2, index]
        if z > MIN_DEPTH:
            row = math.floor(focal_length * y / z) % _GRID_SIZE
            cell = row * _GRID_SIZE + math.floor(focal_length * x / z) % _GRID_SIZE
            if nearest[cell] < 0 or z < points[2, nearest[cell]]:
                nearest[cell] = index
    return nearest


@dataclass
class _TrackHistory:
    """An id's first and last stamps, and the stamps and joints of its last consecutive frames."""

    first_stamp: float
    last_stamp: float
    samples: list[tuple[float, np.ndarray]] = field(default_factory=list)


class UnlabeledMetrics:
    """Accumulates the metrics that need no ground truth, in bounded memory.

    Args:
        track_timeout: Seconds of absence after which an id belongs to a new track.
    """

    def __init__(self, track_timeout: float) -> None:
        self._track_timeout = track_timeout
        self._frame_counts: Counter[int] = Counter()  # by number of people
        self._timeline: list[int] = []  # people, summed over each `_timeline_step` frames
        self._timeline_step = 1
        self._tracks: dict[int, _TrackHistory] = {}
        names = ("score", "track_seconds", "jitter", "fit_error", "seen_through")
        self._histograms = {name: Histogram() for name in names}

    def add(self, people: Sequence[Person], frame: Frame) -> dict[Person, DepthFit]:
        """Count the next frame's `people`, and return the depth fit of the detected ones."""
        self._count_people(len(people))
        detected = [person for person in people if person.motion is None or person.motion.seen]
        for person in detected:
            self._histograms["score"].add(person.score)
        if frame.depth is None or frame.camera is None or not detected:
            return {}
        depth, camera = frame.get_depth_meters(), frame.camera
        fits = {p: fit for p in detected if (fit := compute_depth_fit(p.body, depth, camera))}
        for fit in fits.values():
            self._histograms["fit_error"].add(fit.error)
            self._histograms["seen_through"].add(fit.seen_through)
        return fits

    def update_tracks(
        self, people: Sequence[Person], stamp: float, fixed_from_camera: np.ndarray | None
    ) -> None:
        """Update track durations and jitter with the next frame of a sequence."""
        for track_id, track in list(self._tracks.items()):
            if not 0 <= stamp - track.last_stamp <= self._track_timeout:
                self._end_track(track_id)
        detected_joints = {p.id: p.joints for p in people if p.motion and p.motion.seen}
        for person in people:
            self._tracks.setdefault(person.id, _TrackHistory(stamp, stamp)).last_stamp = stamp
        for track_id, track in self._tracks.items():
            if (joints := detected_joints.get(track_id)) is None:
                track.samples.clear()
                continue
            if fixed_from_camera is not None:
                joints = transform_points(fixed_from_camera, joints)
            track.samples = [*track.samples[-2:], (stamp, joints)]
            if (jitter := _compute_jitter(track.samples)) is not None:
                self._histograms["jitter"].add(jitter)

    def end_recording(self) -> None:
        """End every track."""
        for track_id in list(self._tracks):
            self._end_track(track_id)

    def summarize(self) -> Metrics:
        """Return the metrics of all frames so far."""
        frame_count, max_people = self._frame_counts.total(), max(self._frame_counts, default=0)
        step = self._timeline_step
        bin_sizes = np.minimum(step, frame_count - step * np.arange(len(self._timeline)))
        return {
            "people_per_frame": {
                "mean": sum(self._timeline) / max(frame_count, 1),
                "max": max_people,
                "frames_with": [self._frame_counts[count] for count in range(max_people + 1)],
                "timeline": np.round(self._timeline / bin_sizes, 3).tolist(),
                "timeline_step": step,
            },
            **{name: histogram.summarize() for name, histogram in self._histograms.items()},
        }

    def _count_people(self, person_count: int) -> None:
        if self._frame_counts.total() == self._timeline_step * len(self._timeline):
            if len(self._timeline) == _MAX_TIMELINE_LENGTH:
                self._timeline = np.reshape(self._timeline, (-1, 2)).sum(axis=1).tolist()
                self._timeline_step *= 2
            self._timeline.append(0)
        self._timeline[-1] += person_count
        self._frame_counts[person_count] += 1

    def _end_track(self, track_id: int) -> None:
        track = self._tracks.pop(track_id)
        self._histograms["track_seconds"].add(track.last_stamp - track.first_stamp)


def _compute_jitter(samples: list[tuple[float, np.ndarray]]) -> float | None:
    """Return the middle sample's mean joint distance from the interpolation of its neighbors."""
    if len(samples) < 3:
        return None
    (start, before), (stamp, joints), (end, after) = samples
    if not start < stamp < end:
        return None
    expected = before + (after - before) * (stamp - start) / (end - start)
    return float(np.linalg.norm(joints - expected, axis=1).mean())

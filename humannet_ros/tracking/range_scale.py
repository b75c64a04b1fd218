"""Tracking of people whose range is estimated from color instead of measured by depth.

Such a range has a persistent scale error, which no filter averages out, and the step between two
range sources (`Person.range_from`) is not motion. Each track therefore keeps the scale of the
most accurate source it has had: depth, then floor, then height.

- When a more accurate source appears, the track moves along its camera ray to the new range.
- When a less accurate one takes over within `max_reference_age`, the track stays, and the new
  ranges are scaled to agree with it. The near bound never moves away from the camera.
- For association, a detection may move along its ray toward a track, as far as `near_scale`.
  A track whose range another camera estimated may move along that camera's ray too.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from humannet_ros.geometry.boxes import Box
from humannet_ros.geometry.vectors import add_scaled, dot, store_vector, subtract
from humannet_ros.jit import Float64Array1D, Float64Array2D, jitable, kernel
from humannet_ros.structures.person import Person
from humannet_ros.tracking.camera_state import CameraState
from humannet_ros.tracking.detections import Detections

_SOURCE_RANKS = {"depth": 0, "floor": 1, "height": 2}  # lower is more accurate


class RangeScaleParameters(NamedTuple):
    """Tuned parameters. "Standard deviations" are multiples of `Person.range_deviation`."""

    max_reference_age: float = 0.8  # s for which a track's range can calibrate a new source
    averaging_count: int = 5  # detections over which a less accurate source's scale is averaged
    gate: float = 3.0  # standard deviations that a detection may move along its ray
    jump_threshold: float = 1.5  # standard deviations from which a step is a revised estimate
    min_scale: float = 0.3  # lower bound on a range's scale factor
    same_source_variance: float = 0.2  # fraction of the range variance that varies within a source
    ray_gap_stddev: float = 0.1  # m by which two cameras' rays to one person miss each other
    size_stddev: float = 0.06  # fraction by which two cameras disagree on their size
    max_size_difference: float = 0.25  # the same, beyond which the rays cross by chance
    crossing_variance_factor: float = 4.0  # on both range variances, when the rays are intersected


_PARAMETERS = RangeScaleParameters()


class RangeScaleFilter:
    """Makes one track's ranges consistent across range sources.

    Attributes:
        source: `range_from` of the last detection.
        scale: The factor that is applied to that source's ranges.
    """

    def __init__(self, source: str, camera: CameraState) -> None:
        self.source, self.scale = source, 1.0
        self._reference_source, self._reference_stamp = source, camera.stamp
        self._camera_name = self._reference_camera_name = camera.name
        self._last_stamp = camera.stamp
        self._sample_count = 0

    def get_scale(self, person: Person, camera: CameraState) -> float:
        """Return `scale` if `person` has the last detection's range source, and otherwise 0."""
        is_same_camera = self.source == "depth" or camera.name == self._camera_name
        return self.scale * (person.range_from == self.source and is_same_camera)

    def update(self, person: Person, range_ratio: float, camera: CameraState) -> float:
        """Update `scale` from a detection; `range_ratio` is the track's range over its range.

        Returns:
            The factor by which the caller must first scale the track's own range.
        """
        source, stamp = person.range_from, camera.stamp
        source_changed = not self.get_scale(person, camera)
        jump_threshold = _PARAMETERS.jump_threshold * person.range_deviation
        jumped = abs(np.log(range_ratio / self.scale)) > jump_threshold
        restart = source_changed or (source != "depth" and jumped)
        is_recent = stamp - self._last_stamp <= _PARAMETERS.max_reference_age
        self.source, self._last_stamp, self._camera_name = source, stamp, camera.name
        # Two cameras' estimates have different errors, so the second ranks below the reference.
        is_other_estimate = source != "depth" and camera.name != self._reference_camera_name
        rank = _SOURCE_RANKS[source] + is_other_estimate / 2
        is_less_accurate = rank > _SOURCE_RANKS[self._reference_source]
        if is_less_accurate and (is_recent or not restart):
            self._sample_count = 1 if restart else self._sample_count + 1
            if self._sample_count <= _PARAMETERS.averaging_count:
                self.scale += (range_ratio - self.scale) / self._sample_count
            return 1.0
        # Alternating sources must not rescale the track, or it would never gain a radial velocity.
        reference_resumed = (
            source_changed
            and source == self._reference_source
            and stamp - self._reference_stamp <= _PARAMETERS.max_reference_age
        )
        self.scale, self._reference_source, self._reference_stamp = 1.0, source, stamp
        self._reference_camera_name = camera.name
        return 1 / range_ratio if restart and not reference_resumed else 1.0


def scale_person(person: Person, scale: float) -> Person:
    """Scale `person` about the camera origin, which preserves their projection.

    The near bound, `near_scale` times the range, never moves away from the camera.
    """
    if scale == 1:
        return person
    box, near_scale = person.box, person.near_scale
    return person.updated(
        box=Box(box.center * scale, box.size * scale, box.orientation),
        joints=person.joints * scale,
        body=person.body * np.float32(scale),
        near_scale=min(near_scale / scale, max(near_scale, 1 - 2 * person.range_deviation)),
    )


@jitable
def compute_range_ratio(ray: Any, offset: Any) -> float:
    """Project `offset` onto `ray`, both from the camera origin; return a multiple of `ray`."""
    return max(dot(ray, offset) / (dot(ray, ray) + 1e-9), _PARAMETERS.min_scale / 3)


@dataclass(frozen=True, eq=False)
class RayAlignment:
    """The best move of each of D detections along its camera ray toward each of T tracks.

    Attributes:
        positions: (D, T, 3) moved positions in the fixed frame, meters.
        scales: (D, T) factors on the detection's range and size.
        costs: (D, T) negative log odds of the move.
    """

    positions: np.ndarray
    scales: np.ndarray
    costs: np.ndarray


class TrackRange(NamedTuple):
    """How one track's range is known.

    Attributes:
        person: Its last detection.
        range_filter: Its range filter.
        foreign_origin: (3,) position of the camera that made that detection, if it is another one.
    """

    person: Person
    range_filter: RangeScaleFilter
    foreign_origin: np.ndarray | None


def align_along_rays(
    people: Sequence[Person],
    detections: Detections,
    *,
    tracks: Sequence[TrackRange],
    track_positions: np.ndarray,
    track_bone_lengths: np.ndarray,
    camera: CameraState,
) -> RayAlignment:
    """Align every detection with every track.

    Args:
        people: The D detected people, in the optical frame.
        detections: The same in the fixed frame.
        tracks: The range of each of T tracks.
        track_positions: (T, 3) predicted positions in the fixed frame.
        track_bone_lengths: (T, 15) meters.
        camera: The frame's time and pose.
    """
    all_people, count = [*people, *(track.person for track in tracks)], len(people)
    range_stddevs = np.array([person.range_deviation for person in all_people], float)
    near_scales = np.array([person.near_scale for person in all_people], float)
    min_scales = np.minimum(near_scales, 1 - _PARAMETERS.gate * range_stddevs)
    min_scales = np.maximum(min_scales, _PARAMETERS.min_scale)
    scales = np.array([[t.range_filter.get_scale(p, camera) for t in tracks] for p in people])
    positions, scales, costs = _compute_alignment(
        detections.positions, track_positions, camera.origin, range_stddevs, min_scales, scales
    )
    for row, track in enumerate(tracks):
        if track.foreign_origin is not None and track.person.range_deviation:
            indices = [*range(count), count + row]
            positions[:, row], scales[:, row], costs[:, row] = _intersect_rays(
                detections.positions,
                camera.origin,
                track_positions[row],
                track.foreign_origin,
                detections.bone_lengths.sum(axis=1) / track_bone_lengths[row].sum(),
                range_stddevs[indices],
                min_scales[indices],
            )
    return RayAlignment(positions, scales, costs)


@jitable
def _compute_move_cost(factor: float, variance: float) -> float:
    """Return a Student's t cost: a child's stature is many standard deviations from an adult's."""
    return 2 * np.log1p(np.log(factor) ** 2 / (4 * variance + 1e-9))


@kernel
def _intersect_rays(
    detection_positions: Float64Array2D,
    camera_origin: Float64Array1D,
    track_position: Float64Array1D,
    track_origin: Float64Array1D,
    size_ratios: Float64Array1D,
    range_stddevs: Float64Array1D,
    min_scales: Float64Array1D,
) -> tuple[np.ndarray, ...]:
    """Return one column of `RayAlignment`, for a track on the ray from `track_origin`.

    Both ranges change, by fractions x and y that minimize the gap between the two positions and
    between the two sizes. `range_stddevs` and `min_scales` are (D + 1,), with the track last.
    """
    count, parameters = len(detection_positions), _PARAMETERS
    positions, scales, costs = detection_positions.copy(), np.ones(count), np.zeros(count)
    track_ray = subtract(track_position, track_origin)
    gap_weight, size_weight = parameters.ray_gap_stddev**-2, parameters.size_stddev**-2
    prior_weights = 1 / (parameters.crossing_variance_factor * range_stddevs**2 + 1e-9)
    max_scales = 1 + parameters.gate * range_stddevs
    for d in range(count):
        ray, gap = subtract(positions[d], camera_origin), subtract(positions[d], track_position)
        xx = gap_weight * dot(ray, ray) + size_weight * size_ratios[d] ** 2 + prior_weights[d]
        yy = gap_weight * dot(track_ray, track_ray) + size_weight + prior_weights[count]
        xy = -gap_weight * dot(ray, track_ray) - size_weight * size_ratios[d]
        size_gap = size_weight * (size_ratios[d] - 1)
        x_sum = -gap_weight * dot(gap, ray) - size_gap * size_ratios[d]
        y_sum = gap_weight * dot(gap, track_ray) + size_gap
        determinant = xx * yy - xy * xy
        factor = min(max(1 + (yy * x_sum - xy * y_sum) / determinant, min_scales[d]), max_scales[d])
        track_factor = 1 + (xx * y_sum - xy * x_sum) / determinant
        track_factor = min(max(track_factor, min_scales[count]), max_scales[count])
        if abs(np.log(size_ratios[d] * factor / track_factor)) < parameters.max_size_difference:
            moved = add_scaled(positions[d], factor - 1, ray)
            store_vector(positions[d], add_scaled(moved, 1 - track_factor, track_ray))
            scales[d] = factor / track_factor
            costs[d] = _compute_move_cost(factor, range_stddevs[d] ** 2)
            costs[d] += _compute_move_cost(track_factor, range_stddevs[count] ** 2)
    return positions, scales, costs


@kernel
def _compute_alignment(
    detection_positions: Float64Array2D,
    track_positions: Float64Array2D,
    camera_origin: Float64Array1D,
    range_stddevs: Float64Array1D,
    min_scales: Float64Array1D,
    scales: Float64Array2D,
) -> tuple[np.ndarray, ...]:
    """Return the fields of `RayAlignment`.

    `range_stddevs` and `min_scales` are (D + T,): detections, then tracks. On input, `scales` is
    the track's current scale where the detection has the same range source, and 0 elsewhere.
    """
    gate, detection_count = _PARAMETERS.gate, len(detection_positions)
    positions, costs = np.empty((detection_count, len(track_positions), 3)), np.empty(scales.shape)
    for d, t in np.ndindex(scales.shape):
        track, ray = detection_count + t, subtract(detection_positions[d], camera_origin)
        max_scale = 1 + gate * range_stddevs[d]
        variance = range_stddevs[d] ** 2 + range_stddevs[track] ** 2
        if scales[d, t]:  # the same source has the same error, so only its variation counts
            low, high = 1 / max_scale, max_scale
            variance = _PARAMETERS.same_source_variance * variance
        else:
            low = min_scales[d] / (1 + gate * range_stddevs[track])
            high = max_scale / min_scales[track]
            scales[d, t] = 1
        ratio = compute_range_ratio(ray, subtract(track_positions[t], camera_origin))
        factor = min(max(ratio / scales[d, t], low), high)
        costs[d, t] = _compute_move_cost(factor, variance)
        scales[d, t] *= factor
        store_vector(positions[d, t], add_scaled(camera_origin, scales[d, t], ray))
    return positions, scales, costs

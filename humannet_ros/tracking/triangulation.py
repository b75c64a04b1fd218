"""Measures the range of a color detection from other cameras' views of the same person."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from humannet_ros.structures.person import Person
from humannet_ros.tracking.camera_state import CameraState
from humannet_ros.tracking.range_scale import scale_person
from humannet_ros.tracking.track_view import TrackView


@dataclass(frozen=True)
class TriangulationParameters:
    """Tuned parameters of `triangulate_person`."""

    lateral_stddev: float = 0.04  # m across a ray, which includes the extrinsic error
    prior_factor: float = 4.0  # on `range_deviation`: cameras share the error of the height prior
    max_range_stddev: float = 0.15  # m, of a range that counts as measured
    max_scale: float = 3.0  # factor by which the range may change, either way


_PARAMETERS = TriangulationParameters()


def triangulate_person(
    person: Person,
    position: np.ndarray,
    camera: CameraState,
    peers: Sequence[TrackView],
    velocity: np.ndarray,
) -> Person:
    """Return `person` with a measured range, or unchanged if the rays are nearly parallel.

    Args:
        person: A detection whose range is not measured, in the optical frame of `camera`.
        position: (3,) its tracked point in the fixed frame.
        camera: The frame's time and pose.
        peers: The concurrent views of other cameras.
        velocity: (3,) of the track, which moves those views to the frame's time.
    """
    # Weighted least squares for the scale s of the point `camera.origin + s * ray`.
    ray = position - camera.origin
    information = weighted_scale = (_PARAMETERS.prior_factor * person.range_deviation + 1e-3) ** -2
    lateral_variance = 2 * _PARAMETERS.lateral_stddev**2  # of both rays
    for peer in peers:
        peer_ray = peer.measured_position - peer.camera.origin
        squared_range = peer_ray @ peer_ray + 1e-9
        range_variance = (_PARAMETERS.prior_factor * peer.range_stddev) ** 2 * squared_range
        radial_weight = 1 / (lateral_variance + range_variance) - 1 / lateral_variance
        weights = (
            ray / lateral_variance + radial_weight * (ray @ peer_ray) / squared_range * peer_ray
        )
        target = peer.measured_position + (camera.stamp - peer.camera.stamp) * velocity
        information += weights @ ray
        weighted_scale += weights @ (target - camera.origin)
    scale = float(weighted_scale / information)
    is_precise = ray @ ray / information < _PARAMETERS.max_range_stddev**2
    if not (is_precise and 1 / _PARAMETERS.max_scale < scale < _PARAMETERS.max_scale):
        return person
    scaled = scale_person(person, scale)
    return scaled.updated(range_from="depth", range_deviation=0.0, near_scale=1.0)

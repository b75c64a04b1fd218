"""One camera's latest detection of a track, and the alignment of several such views.

Extrinsic errors, and each viewpoint's own bias, displace a camera's detections by a nearly
constant offset. Left in, alternating cameras would look like rapid motion. Each view therefore
learns its offset from the others, and the offsets are shifted to a weighted mean of zero.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from humannet_ros.structures.person import Person
from humannet_ros.tracking.camera_state import CameraState
from humannet_ros.tracking.detections import Detections


@dataclass(frozen=True)
class ViewParameters:
    """Tuned parameters of the alignment."""

    max_time_difference: float = 0.22  # s between views that are combined
    # Two good views differ only in scores near 1, where `MeasurementNoise` is constant.
    base_variance: float = 0.0001  # m^2
    uncertainty_variance: float = 0.25  # m^2, times (1 - score)
    min_offset_gain: float = 0.15  # per detection
    max_offset: float = 0.35  # m
    centering_time_constant: float = 0.1  # s
    negligible_offset: float = 1e-3  # m


VIEW_PARAMETERS = ViewParameters()
_NO_OFFSET = np.zeros(3)


class TrackView:
    """One camera's latest detection of a track. Vectors are in the fixed frame, in meters.

    Attributes:
        camera: The time and pose of that frame.
        person: The detection, in the optical frame, at the range that the track uses.
        position: (3,) its tracked point.
        joints: (15, 3) its joints.
        heading: (3,) its heading.
        variance: Per-axis variance of `position`, for comparison with other views.
        measured_position: (3,) the tracked point at the range that this camera alone gives.
        range_stddev: Standard deviation of that range as a fraction of it; 0 if it is measured.
        offset: (3,) displacement of this camera's detections from the track; None if there is none.
        expiry: Time until which the camera counts as seeing the track; -inf after a miss.
        first_stamp: Time of this camera's first detection of the track.
    """

    def __init__(self, first_stamp: float) -> None:
        self.first_stamp, self.expiry = first_stamp, -math.inf
        self.offset: np.ndarray | None = None
        self._detection_count = 0

    def record_detection(
        self, person: Person, detections: Detections, index: int, camera: CameraState
    ) -> None:
        """Store row `index` of `detections`, which is `person` in the fixed frame."""
        self.camera, self.person = camera, person
        self.position, self.joints = detections.positions[index], detections.joints[index]
        self.heading, parameters = detections.headings[index], VIEW_PARAMETERS
        self.variance = (
            parameters.base_variance + (person.range_deviation * float(person.joints[0, 2])) ** 2
        )
        self.variance += parameters.uncertainty_variance * (1 - person.score)
        self.measured_position, self.range_stddev = self.position, person.range_deviation
        self._detection_count += 1

    def scale_range(self, factor: float, origin: np.ndarray) -> None:
        """Scale `position` and `joints` about the (3,) `origin`, as the track has been."""
        self.position = origin + factor * (self.position - origin)
        self.joints = origin + factor * (self.joints - origin)

    def get_offset(self) -> np.ndarray:
        """Return `offset`, or zeros if there is none."""
        return _NO_OFFSET if self.offset is None else self.offset

    def update_offset(self, peers: Sequence["TrackView"], velocity: np.ndarray) -> np.ndarray:
        """Align this view with its concurrent `peers`, for a track with (3,) `velocity`.

        Returns:
            (3,) translation that the caller must apply to the track.
        """
        parameters, offset = VIEW_PARAMETERS, self.get_offset()
        peer_weight, peer_position, peer_offset = 0.0, _NO_OFFSET, _NO_OFFSET
        for peer in peers:
            position = peer.position + (self.camera.stamp - peer.camera.stamp) * velocity
            peer_weight += 1 / peer.variance
            peer_position = peer_position + position / peer.variance
            peer_offset = peer_offset + peer.get_offset() / peer.variance
        if peers:
            measured = self.position - (peer_position - peer_offset) / peer_weight
            gain = max(1 / self._detection_count, parameters.min_offset_gain)
            offset = offset + gain * (measured - offset)
            offset *= min(parameters.max_offset / (math.hypot(*offset) + 1e-9), 1)
        mean_offset = (peer_offset + offset / self.variance) / (peer_weight + 1 / self.variance)
        # Gradual, so that a camera that gains or loses the person does not make the track jump.
        detection_count = max(view._detection_count for view in (self, *peers))  # noqa: SLF001
        gain = -math.expm1(-self.camera.interval / parameters.centering_time_constant)
        translation = max(gain, 1 / detection_count) * mean_offset
        for peer in peers:
            peer.offset = peer.get_offset() - translation
        offset = offset - translation
        is_negligible = not peers and math.hypot(*offset) < parameters.negligible_offset
        self.offset = None if is_negligible else offset
        return translation

"""Converts the filter estimates to each person's `Motion`, with calibrated covariances.

The filters assume white, isotropic measurement noise. In fact much of the error is correlated in
time and lies along the camera ray, and a walker's speed is less certain than their direction.
`CovarianceCalibration` corrects for both.
"""

from typing import NamedTuple

import numpy as np

from humannet_ros.geometry.transforms import transform_points
from humannet_ros.geometry.vectors import add_scaled, dot, store_vector, subtract
from humannet_ros.jit import BoolArray, Float64Array1D, Float64Array2D, Float64Array3D, kernel
from humannet_ros.structures.person import PATH_TIMES, Motion
from humannet_ros.tracking.camera_state import CameraState
from humannet_ros.tracking.motion_filters import UNKNOWN_VELOCITY_STDDEV, MotionEstimate
from humannet_ros.tracking.track_table import TrackTable


class CovarianceCalibration(NamedTuple):
    """Makes the 95% ellipses contain about 95% of the ground truth in simulated walks.

    `evaluation.fitting` refits the ellipses' sizes; their shapes are tuned.
    """

    position_scale: float = 1.1  # factor on the filter's position standard deviation
    radial_fraction: float = 0.4  # of the measurement variance, added along the camera ray
    velocity_scale: float = 0.5  # factor on the filter's velocity standard deviation
    min_velocity_stddev: float = 0.005  # m/s, from body sway
    longitudinal_factor: float = 0.5  # of the velocity variance, added along the velocity
    start_factor: float = 6.0  # the same, added at low speed: the person may be starting to walk
    start_speed: float = 0.15  # m/s at which `start_factor` is halved


COVARIANCE_CALIBRATION = CovarianceCalibration()


def build_motions(
    tracks: TrackTable,
    estimate: MotionEstimate,
    torso_positions: np.ndarray,
    camera: CameraState,
) -> list[Motion]:
    """Return each track's `Motion` in the optical frame. All inputs are in the fixed frame."""
    velocity_valid = [camera.is_current and track.has_velocity for track in tracks]
    positions = transform_points(camera.camera_from_fixed, torso_positions)
    velocities = estimate.velocities @ camera.horizontal_projection
    rays = positions.copy()  # from the camera that measured each range
    for row, track in enumerate(tracks):
        if view := track.get_foreign_view(camera):
            rays[row] -= transform_points(camera.camera_from_fixed, view.camera.origin)
    covariances, paths = _compute_covariances_and_paths(
        positions,
        rays,
        velocities,
        estimate.covariances,
        estimate.measurement_variances,
        np.array(velocity_valid),
        np.array([track.person.range_deviation for track in tracks], float),
        camera.velocity @ camera.horizontal_projection,
    )
    return [
        Motion(
            position=positions[row],
            velocity=velocities[row],
            covariance=covariances[row],
            velocity_valid=velocity_valid[row],
            path=paths[row],
            confirmed=track.confirmed,
            seen=track.is_seen,
        )
        for row, track in enumerate(tracks)
    ]


@kernel
def _compute_covariances_and_paths(
    positions: Float64Array2D,
    rays: Float64Array2D,
    velocities: Float64Array2D,
    filter_covariances: Float64Array3D,
    measurement_variances: Float64Array1D,
    velocity_valid: BoolArray,
    range_stddevs: Float64Array1D,
    camera_velocity: Float64Array1D,
) -> tuple[np.ndarray, np.ndarray]:
    """Return (N, 6, 6) covariances and (N, 6, 3) paths. Sets invalid `velocities` to 0 in place."""
    calibration, count = COVARIANCE_CALIBRATION, len(positions)
    position_scale, velocity_scale = calibration.position_scale, calibration.velocity_scale
    covariances, paths = np.zeros((count, 6, 6)), np.empty((count, len(PATH_TIMES), 3))
    for n, is_valid in enumerate(velocity_valid):
        ray, velocity, covariance = rays[n], velocities[n], covariances[n]
        position_variance = position_scale * position_scale * filter_covariances[n, 0, 0]
        cross_covariance = position_scale * velocity_scale * filter_covariances[n, 0, 1]
        velocity_variance = velocity_scale * velocity_scale * filter_covariances[n, 1, 1]
        # Both weights multiply an outer product, so they are divided by its squared norm.
        speed_squared = dot(velocity, velocity) + 1e-8
        start_factor = calibration.start_factor / (1 + speed_squared / calibration.start_speed**2)
        longitudinal_weight = (
            velocity_variance * (calibration.longitudinal_factor + start_factor) / speed_squared
        )
        radial_variance = calibration.radial_fraction * measurement_variances[n]
        radial_weight = radial_variance / (dot(ray, ray) + 1e-6)
        if is_valid:
            relative_velocity = subtract(velocity, camera_velocity)
            velocity_variance += calibration.min_velocity_stddev**2
        else:
            relative_velocity = (0.0, 0.0, 0.0)
            store_vector(velocity, relative_velocity)
            velocity_variance = UNKNOWN_VELOCITY_STDDEV**2
        for i in range(3):
            covariance[i, i] = position_variance
            covariance[i, 3 + i] = covariance[3 + i, i] = cross_covariance * is_valid
            covariance[3 + i, 3 + i] = velocity_variance
        # An estimated range has one scale error, shared by the position and the relative velocity.
        scale_variance = range_stddevs[n] ** 2
        for i, j in np.ndindex(3, 3):
            covariance[i, j] += (radial_weight + scale_variance) * (ray[i] * ray[j])
            covariance[i, 3 + j] += scale_variance * ray[i] * relative_velocity[j]
            covariance[3 + j, i] = covariance[i, 3 + j]
            covariance[3 + i, 3 + j] += longitudinal_weight * (velocity[i] * velocity[j])
            covariance[3 + i, 3 + j] += scale_variance * (
                relative_velocity[i] * relative_velocity[j]
            )
        for step, seconds in enumerate(PATH_TIMES):
            store_vector(paths[n, step], add_scaled(positions[n], seconds, velocity))
    return covariances, paths

"""Position and velocity from an interacting multiple model (IMM) Kalman filter.

The three models are stationary, constant velocity and maneuvering. A single filter would either
give a standing person a noisy velocity, or respond late when they start to walk. All axes share
one covariance, so each model stores a single 2x2 matrix over position and velocity.

The velocity of a person who walks within 45 degrees of their heading is also pulled toward that
heading, because the body's orientation shows a turn earlier than the positions do.
"""

from typing import Any, NamedTuple

import numpy as np

from humannet_ros.geometry.vectors import (
    add_scaled,
    dot,
    horizontal_norm_squared,
    store_vector,
    subtract,
)
from humannet_ros.jit import (
    Float64Array1D,
    Float64Array2D,
    Float64Array4D,
    IndexArray,
    jitable,
    kernel,
)
from humannet_ros.tracking.detections import Detections
from humannet_ros.tracking.struct_of_arrays import StructOfArrays

UNKNOWN_VELOCITY_STDDEV = 1.0
"""Standard deviation of a velocity that has not been measured, m/s."""
_STATIONARY_MODEL, _MODEL_COUNT = 0, 3


class MotionModel(NamedTuple):
    """Tuned parameters of the IMM filter. Tuples have one entry per model."""

    initial_velocity_stddev: float = 0.7  # m/s per axis, for a new track
    initial_probabilities: tuple[float, ...] = (0.35, 0.35, 0.3)
    acceleration_noise: tuple[float, ...] = (0.0, 0.015, 0.5)  # spectral density, m^2/s^3
    position_noise: float = 0.0003  # m^2/s: even a standing body's center drifts
    transition_rates: tuple[tuple[float, ...], ...] = (  # 1/s, from the row's model to the column's
        (-0.12, 0.02, 0.1),
        (0.02, -1.42, 1.4),
        (0.1, 0.4, -0.5),
    )
    max_transition_interval: float = 0.3  # s; keeps the transition probabilities positive
    outlier_threshold: float = 1.8  # squared Mahalanobis distance above which the gain is reduced
    half_weight_stddev: float = 0.06  # m of measurement noise that halves height and heading gains
    height_gain: float = 0.5  # per detection
    min_forward_cosine: float = 0.7  # between velocity and heading, for the pull to apply
    heading_time_constant: float = 0.14  # s, of that pull
    max_heading_gain: float = 0.5  # per detection
    variance_gain: float = 0.4  # per detection, of the running mean of measurement variance


_MODEL = MotionModel()


class MotionEstimate(NamedTuple):
    """The combined estimate of N tracked points, in the fixed frame.

    Attributes:
        positions: (N, 3) meters.
        velocities: (N, 3) m/s.
        covariances: (N, 2, 2) per-axis covariance of position and velocity.
        measurement_variances: (N,) running mean of the detections' variance, m^2.
    """

    positions: np.ndarray
    velocities: np.ndarray
    covariances: np.ndarray
    measurement_variances: np.ndarray


class MotionFilters(StructOfArrays):
    """IMM filters for N points. Each starts at a measured position, with unknown velocity."""

    def __init__(self, positions: np.ndarray, variances: np.ndarray) -> None:
        count = len(positions)
        self._probabilities = np.tile(_MODEL.initial_probabilities, (count, 1))
        self._states = np.zeros((count, _MODEL_COUNT, 2, 3))  # point, model, derivative, axis
        self._states[:, :, 0] = positions[:, None]
        self._covariances = np.zeros((count, _MODEL_COUNT, 2, 2))
        self._covariances[..., 0, 0] = variances[:, None]
        self._covariances[..., 1, 1] = _MODEL.initial_velocity_stddev**2
        self._measurement_variances = variances.copy()

    def compute_estimate(self) -> MotionEstimate:
        """Return the probability-weighted combination of the three models."""
        states, covariances = _combine_models(self._probabilities, self._states, self._covariances)
        return MotionEstimate(states[:, 0], states[:, 1], covariances, self._measurement_variances)

    def predict(self, elapsed: float) -> None:
        """Run the IMM mixing and prediction steps over `elapsed` seconds."""
        self._probabilities, self._states, self._covariances = _predict_models(
            self._probabilities, self._states, self._covariances, elapsed
        )

    def update(
        self, rows: np.ndarray, detections: Detections, elapsed: np.ndarray, up: np.ndarray
    ) -> None:
        """Correct M `rows` with `detections`, each `elapsed` (M,) seconds after its last one."""
        _correct_models(
            self._probabilities,
            self._states,
            self._covariances,
            self._measurement_variances,
            rows,
            detections.positions,
            detections.variances,
            detections.lateral_variances,
            detections.headings,
            elapsed,
            up,
        )

    def scale_range(
        self, row: int, factor: float, camera_origin: np.ndarray, camera_velocity: np.ndarray
    ) -> None:
        """Multiply one point's position and velocity relative to the camera by `factor`."""
        origin = np.stack([camera_origin, camera_velocity])
        self._states[row] = origin + factor * (self._states[row] - origin)

    def translate(self, row: int, translation: np.ndarray) -> None:
        """Move one point by (3,) `translation`."""
        self._states[row, :, 0] += translation

    def scale_velocities(self, factors: np.ndarray) -> None:
        """Multiply the velocities by (N,) `factors`."""
        self._states[:, :, 1] *= factors[:, None, None]


@jitable
def _accumulate_mixture(
    weights: Any, states: Any, covariances: Any, mixed_state: Any, mixed_covariance: Any
) -> None:
    """Add one point's models, with (3,) `weights`, to a zeroed (2, 3) state and 2x2 covariance."""
    for model in range(_MODEL_COUNT):
        for i in range(2):
            store_vector(
                mixed_state[i], add_scaled(mixed_state[i], weights[model], states[model, i])
            )
    for model, i, j in np.ndindex(_MODEL_COUNT, 2, 2):
        scatter = dot(
            subtract(states[model, i], mixed_state[i]), subtract(states[model, j], mixed_state[j])
        )
        # The scatter is divided between the two horizontal axes.
        mixed_covariance[i, j] += weights[model] * (covariances[model, i, j] + scatter / 2)


@kernel
def _combine_models(
    probabilities: Float64Array2D, states: Float64Array4D, covariances: Float64Array4D
) -> tuple[np.ndarray, ...]:
    count = len(probabilities)
    state, covariance = np.zeros((count, 2, 3)), np.zeros((count, 2, 2))
    for n in range(count):
        _accumulate_mixture(probabilities[n], states[n], covariances[n], state[n], covariance[n])
    return state, covariance


@kernel
def _predict_models(
    probabilities: Float64Array2D,
    states: Float64Array4D,
    covariances: Float64Array4D,
    elapsed: float,
) -> tuple[np.ndarray, ...]:
    new_probabilities, mixing_weights = np.zeros(probabilities.shape), np.empty(_MODEL_COUNT)
    new_states, new_covariances = np.zeros(states.shape), np.zeros(covariances.shape)
    interval = min(elapsed, _MODEL.max_transition_interval)
    for n, model in np.ndindex(probabilities.shape):
        for source in range(_MODEL_COUNT):
            transition = (source == model) + _MODEL.transition_rates[source][model] * interval
            mixing_weights[source] = probabilities[n, source] * transition
            new_probabilities[n, model] += mixing_weights[source]
        for source in range(_MODEL_COUNT):
            mixing_weights[source] /= new_probabilities[n, model]
        state, covariance = new_states[n, model], new_covariances[n, model]
        _accumulate_mixture(mixing_weights, states[n], covariances[n], state, covariance)
        position_variance, velocity_variance = covariance[0, 0], covariance[1, 1]
        cross_covariance = covariance[0, 1]
        if model == _STATIONARY_MODEL:
            store_vector(state[1], (0.0, 0.0, 0.0))
            cross_covariance = velocity_variance = 0.0
        store_vector(state[0], add_scaled(state[0], elapsed, state[1]))
        process_noise = _MODEL.acceleration_noise[model] * elapsed
        covariance[0, 0] = position_variance + elapsed * (
            _MODEL.position_noise
            + 2 * cross_covariance
            + elapsed * (velocity_variance + process_noise / 3)
        )
        covariance[0, 1] = cross_covariance + elapsed * (velocity_variance + process_noise / 2)
        covariance[1, 0] = covariance[0, 1]
        covariance[1, 1] = velocity_variance + process_noise
    return new_probabilities, new_states, new_covariances


@kernel
def _correct_models(
    probabilities: Float64Array2D,
    states: Float64Array4D,
    covariances: Float64Array4D,
    measurement_variances: Float64Array1D,
    rows: IndexArray,
    positions: Float64Array2D,
    variances: Float64Array1D,
    lateral_variances: Float64Array1D,
    headings: Float64Array2D,
    elapsed: Float64Array1D,
    up: Float64Array1D,
) -> None:
    for m, n in enumerate(rows):
        min_mahalanobis, total_probability = np.inf, 0.0
        for model in range(_MODEL_COUNT):
            squared = horizontal_norm_squared(subtract(positions[m], states[n, model, 0]), up)
            mahalanobis = squared / (covariances[n, model, 0, 0] + variances[m])
            min_mahalanobis = min(min_mahalanobis, mahalanobis)
        outlier_inflation = max(min_mahalanobis / _MODEL.outlier_threshold, 1.0)
        weight = 1 / (1 + (variances[m] / _MODEL.half_weight_stddev**2) ** 2)
        # Height has no velocity state, and is unreliable when little more than the legs is visible.
        # It must follow an estimated range, or the track would leave the person's camera ray.
        height_weight = 1 / (1 + (lateral_variances[m] / _MODEL.half_weight_stddev**2) ** 2)
        for model in range(_MODEL_COUNT):
            position, velocity = states[n, model, 0], states[n, model, 1]
            covariance = covariances[n, model]
            height_innovation = dot(subtract(positions[m], position), up)
            innovation = add_scaled(subtract(positions[m], position), -height_innovation, up)
            innovation_variance = (covariance[0, 0] + variances[m]) * outlier_inflation
            position_gain = covariance[0, 0] / innovation_variance
            velocity_gain = covariance[0, 1] / innovation_variance
            height_step = _MODEL.height_gain * height_weight * height_innovation
            corrected = add_scaled(position, position_gain, innovation)
            store_vector(position, add_scaled(corrected, height_step, up))
            store_vector(velocity, add_scaled(velocity, velocity_gain, innovation))
            # Sideways and backward steps are not pulled toward the heading.
            speed = np.sqrt(dot(velocity, velocity))
            if dot(velocity, headings[m]) > _MODEL.min_forward_cosine * speed:
                gain = min(elapsed[m] / _MODEL.heading_time_constant, _MODEL.max_heading_gain)
                off_heading = add_scaled(velocity, -speed, headings[m])
                store_vector(velocity, add_scaled(velocity, -(weight * gain), off_heading))
            covariance[1, 1] -= velocity_gain * covariance[0, 1]
            covariance[0, 1] = covariance[1, 0] = (1 - position_gain) * covariance[0, 1]
            covariance[0, 0] *= 1 - position_gain
            likelihood = np.exp(-0.5 * dot(innovation, innovation) / innovation_variance)
            probabilities[n, model] = (
                probabilities[n, model] * likelihood / innovation_variance + 1e-9
            )
            total_probability += probabilities[n, model]
        for model in range(_MODEL_COUNT):
            probabilities[n, model] /= total_probability
        measurement_variances[n] += _MODEL.variance_gain * (variances[m] - measurement_variances[n])

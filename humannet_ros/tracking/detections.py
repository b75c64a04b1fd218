"""One frame's detections as measurements for the filters: arrays in the fixed frame.

The tracked point is near the center of mass, which sways less during walking than the torso
does. `Motion.position` is the torso center, and is derived from it on output.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from humannet_ros.geometry.skeleton import JOINTS, PARENTS, TORSO
from humannet_ros.geometry.vectors import add_scaled, dot, rotate_vector, store_vector, subtract
from humannet_ros.jit import Float64Array1D, Float64Array2D, Float64Array3D, kernel
from humannet_ros.structures.person import Person
from humannet_ros.tracking.camera_state import CameraState
from humannet_ros.tracking.struct_of_arrays import StructOfArrays

PARENT_INDICES = np.maximum(PARENTS, 0)
"""(15,) index of each joint's parent, which precedes the joint. The pelvis is its own parent."""
TORSO_WEIGHTS = np.isin(range(len(JOINTS)), TORSO) / len(TORSO)
"""(15,) joint weights that give the torso center."""
CENTER_WEIGHTS = np.array([0.28, 0.1, 0.06, *(0.05, 0, 0, 0.15, 0.08, 0) * 2])
"""(15,) joint weights of the tracked point. Elbows and wrists have 0, so gestures are ignored."""
TORSO_OFFSET_WEIGHTS = TORSO_WEIGHTS - CENTER_WEIGHTS
"""(15,) joint weights that give the vector from the tracked point to the torso center."""
_ONES = np.ones(3)


class MeasurementNoise(NamedTuple):
    """Per-axis standard deviation of a detection's position.

    It is linear in the score and the torso's visibility, which predict the error in simulation
    far better than range does. `evaluation.fitting` refits the first three fields.
    """

    base_stddev: float = 0.02  # m
    uncertainty_stddev: float = 0.28  # m, times (1 - score)
    visibility_stddev: float = -0.015  # m, times the mean visibility of the torso joints
    min_uncertainty: float = 0.05  # lower bound on (1 - score): a score of 1 is still not exact
    range_jitter_fraction: float = 0.25  # of `range_deviation`: the part that varies per frame


MEASUREMENT_NOISE = MeasurementNoise()


def compute_squared_norms(vectors: np.ndarray) -> np.ndarray:
    """Return the squared lengths of (..., 3) `vectors`."""
    return (vectors * vectors) @ _ONES


class Detections(StructOfArrays):
    """Detections in the fixed frame, in meters.

    Attributes:
        scores: (N,) detection scores.
        joints: (N, 15, 3) joint positions.
        visibility: (N, 15) joint visibility, 0 to 1.
        bone_lengths: (N, 15) distance from each joint to its parent.
        headings: (N, 3) unit vectors along which the people face.
        positions: (N, 3) tracked points.
        variances: (N,) per-axis variance of `positions`.
        lateral_variances: (N,) the same without the jitter of a range that is not measured.
    """

    def __init__(self, people: Sequence[Person], camera: CameraState) -> None:
        count = len(people)
        self.scores = np.array([person.score for person in people], float)
        self.visibility = np.array([p.visibility for p in people], float).reshape(count, 15)
        self.joints = np.array([person.joints for person in people], float).reshape(count, 15, 3)
        self.headings = np.array([person.box.axes[:, 0] for person in people]).reshape(count, 3)
        range_stddevs = np.array([person.range_deviation for person in people], float)
        self.variances, self.lateral_variances = _compute_variances(
            self.scores, self.visibility, range_stddevs, self.joints
        )
        self.positions, self.bone_lengths = _transform_to_fixed(
            camera.fixed_from_camera, self.joints, self.headings
        )


@kernel
def _compute_variances(
    scores: Float64Array1D,
    visibility: Float64Array2D,
    range_stddevs: Float64Array1D,
    joints: Float64Array3D,
) -> tuple[np.ndarray, ...]:
    """Return both (N,) variances under `MEASUREMENT_NOISE`. `joints` are in the optical frame."""
    noise, variances = MEASUREMENT_NOISE, np.empty(len(scores))
    lateral_variances = np.empty(len(scores))
    for n, score in enumerate(scores):
        uncertainty = max(1 - score, noise.min_uncertainty)
        stddev = noise.base_stddev + noise.uncertainty_stddev * uncertainty
        for j, weight in enumerate(TORSO_WEIGHTS):
            stddev += noise.visibility_stddev * weight * visibility[n, j]
        range_jitter = noise.range_jitter_fraction * range_stddevs[n] * joints[n, 0, 2]
        lateral_variances[n], variances[n] = stddev**2, stddev**2 + range_jitter**2
    return variances, lateral_variances


@kernel
def _transform_to_fixed(
    fixed_from_camera: Float64Array2D, joints: Float64Array3D, headings: Float64Array2D
) -> tuple[np.ndarray, ...]:
    """Transform `joints` and `headings` in place. Return the tracked points and bone lengths."""
    positions = np.zeros(headings.shape)
    bone_lengths = np.empty((len(joints), len(PARENT_INDICES)))
    for n in range(len(joints)):
        store_vector(headings[n], rotate_vector(fixed_from_camera, headings[n]))
        for j, parent in enumerate(PARENT_INDICES):
            rotated = rotate_vector(fixed_from_camera, joints[n, j])
            store_vector(joints[n, j], add_scaled(rotated, 1.0, fixed_from_camera[:, 3]))
            store_vector(positions[n], add_scaled(positions[n], CENTER_WEIGHTS[j], joints[n, j]))
            bone = subtract(joints[n, j], joints[n, parent])
            bone_lengths[n, j] = np.sqrt(dot(bone, bone))
    return positions, bone_lengths

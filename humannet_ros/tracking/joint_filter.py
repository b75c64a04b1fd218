"""Temporal filtering of joints, bone lengths and headings, without a moving average's lag."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from humannet_ros.geometry.boxes import compute_upright_axes
from humannet_ros.geometry.skeleton import JOINTS, POINT_PARTS
from humannet_ros.geometry.transforms import transform_points
from humannet_ros.geometry.vectors import add_scaled, dot, store_vector, subtract
from humannet_ros.jit import (
    Float32Array3D,
    Float64Array1D,
    Float64Array2D,
    Float64Array3D,
    IndexArray,
    kernel,
)
from humannet_ros.structures.person import Person, compute_body_boxes
from humannet_ros.tracking.detections import PARENT_INDICES, TORSO_OFFSET_WEIGHTS, Detections
from humannet_ros.tracking.struct_of_arrays import StructOfArrays

# `Person.body` stores each part's points contiguously. The abdomen moves with the pelvis.
_PART_STARTS = np.flatnonzero(np.diff(POINT_PARTS.astype(int), prepend=-1, append=-1))
_PART_JOINTS = POINT_PARTS[_PART_STARTS[:-1]] % len(JOINTS)

SmoothedFields = dict[str, Any]
"""New values for fields of a `Person`, by field name."""


class JointFilterParameters(NamedTuple):
    """Tuned parameters of `JointFilter`."""

    position_time_constant: float = 0.09  # s over which small innovations are averaged
    full_gain_innovation: float = 0.12  # m at which a joint moves fully to its measurement
    velocity_gain: float = 0.4  # times the squared position gain
    jump_ratio: float = 2.0  # multiple of `full_gain_innovation` that resets the joint's velocity
    min_interval: float = 0.01  # s; closely spaced stamps must not amplify noise into velocity
    heading_time_constant: float = 0.12  # s
    # Bone lengths are weighted means. A fully visible bone has a weight of about 1 per frame.
    initial_length_weight: float = 0.3
    occluded_length_weight: float = 0.05
    max_length_weight: float = 60.0


_PARAMETERS = JointFilterParameters()


class JointFilter(StructOfArrays):
    """An adaptive alpha-beta filter per joint, which has no lag at constant velocity.

    Attributes:
        bone_lengths: (N, 15) meters; a running mean, weighted by visibility.
        headings: (N, 3) filtered heading vectors in the fixed frame; not normalized.
        velocities: (N, 15, 3) of the joints in the fixed frame, m/s.
    """

    def __init__(self, detections: Detections) -> None:
        self.bone_lengths = detections.bone_lengths.copy()
        self.headings = detections.headings.copy()
        self._length_weights = np.full(self.bone_lengths.shape, _PARAMETERS.initial_length_weight)
        self._positions = detections.joints.copy()
        self.velocities = np.zeros(detections.joints.shape)

    @property
    def torso_offsets(self) -> np.ndarray:
        """(N, 3) vectors from the tracked point to the torso center, meters."""
        return TORSO_OFFSET_WEIGHTS @ self._positions

    def change_frame(self, new_from_old: np.ndarray) -> None:
        """Transform the state to another fixed frame. Resets velocities, but not bone lengths."""
        self._positions = transform_points(new_from_old, self._positions)
        self.velocities[:] = 0
        self.headings = self.headings @ new_from_old[:3, :3].T

    def scale_range(self, row: int, factor: float, camera_origin: np.ndarray) -> None:
        """Multiply one person's range and size by `factor`."""
        self._positions[row] = camera_origin + factor * (self._positions[row] - camera_origin)
        self.velocities[row] *= factor
        self.bone_lengths[row] *= factor

    def translate(self, row: int, translation: np.ndarray) -> None:
        """Move one person by (3,) `translation`."""
        self._positions[row] += translation

    def update(
        self, rows: np.ndarray, detections: Detections, elapsed: np.ndarray, frame_interval: float
    ) -> np.ndarray:
        """Correct M `rows` with `detections`, each `elapsed` (M,) seconds after its last one.

        The gains use at least the camera's `frame_interval`, because another camera's frame may
        have the same time.

        Returns:
            (M, 15, 3) filtered joints in the fixed frame, with the filtered bone lengths.
        """
        _update_joints(
            self._positions, self.velocities, rows, detections.joints, elapsed, frame_interval
        )
        _update_headings(self.headings, rows, detections.headings, detections.scores, elapsed)
        _update_bone_lengths(
            self.bone_lengths,
            self._length_weights,
            rows,
            detections.bone_lengths,
            detections.visibility,
        )
        return _apply_bone_lengths(self._positions, self.bone_lengths, rows)


def deform_bodies(
    people: Sequence[Person], joints: np.ndarray, headings: np.ndarray, up: np.ndarray
) -> list[SmoothedFields]:
    """Move each `body` to new (N, 15, 3) `joints`, and refit its `box` along (N, 3) `headings`."""
    bodies = np.array([person.body.T for person in people], np.float32)
    _translate_parts(bodies, joints - [person.joints for person in people])
    boxes = compute_body_boxes(bodies, compute_upright_axes(headings, up))
    return [{"joints": joints[i], "body": bodies[i].T, "box": box} for i, box in enumerate(boxes)]


@kernel
def _update_joints(
    positions: Float64Array3D,
    velocities: Float64Array3D,
    rows: IndexArray,
    measured: Float64Array3D,
    elapsed: Float64Array1D,
    frame_interval: float,
) -> None:
    for m, j in np.ndindex(len(rows), measured.shape[1]):
        position, velocity = positions[rows[m], j], velocities[rows[m], j]
        interval = max(elapsed[m], frame_interval, _PARAMETERS.min_interval)
        predicted = add_scaled(position, elapsed[m], velocity)
        innovation = subtract(measured[m, j], predicted)
        squared_ratio = dot(innovation, innovation) / _PARAMETERS.full_gain_innovation**2
        gain = min(squared_ratio - np.expm1(-interval / _PARAMETERS.position_time_constant), 1.0)
        store_vector(position, add_scaled(predicted, gain, innovation))
        if squared_ratio < _PARAMETERS.jump_ratio**2:
            velocity_gain = _PARAMETERS.velocity_gain / interval * gain**2
            store_vector(velocity, add_scaled(velocity, velocity_gain, innovation))
        else:  # a jump is a revised estimate, not motion, and must not be extrapolated
            store_vector(velocity, (0.0, 0.0, 0.0))


@kernel
def _update_headings(
    headings: Float64Array2D,
    rows: IndexArray,
    measured: Float64Array2D,
    scores: Float64Array1D,
    elapsed: Float64Array1D,
) -> None:
    for m, n in enumerate(rows):
        interval = max(elapsed[m], _PARAMETERS.min_interval)
        gain = -np.expm1(-interval / _PARAMETERS.heading_time_constant) * scores[m] ** 2
        store_vector(headings[n], add_scaled(headings[n], gain, subtract(measured[m], headings[n])))


@kernel
def _update_bone_lengths(
    lengths: Float64Array2D,
    total_weights: Float64Array2D,
    rows: IndexArray,
    measured: Float64Array2D,
    visibility: Float64Array2D,
) -> None:
    for m, j in np.ndindex(measured.shape):
        n, bone_visibility = rows[m], visibility[m, j] * visibility[m, PARENT_INDICES[j]]
        weight = _PARAMETERS.occluded_length_weight + bone_visibility
        total_weights[n, j] = min(total_weights[n, j] + weight, _PARAMETERS.max_length_weight)
        lengths[n, j] += weight / total_weights[n, j] * (measured[m, j] - lengths[n, j])


@kernel
def _apply_bone_lengths(
    positions: Float64Array3D, lengths: Float64Array2D, rows: IndexArray
) -> np.ndarray:
    """Return the joints of `rows` with `lengths`, keeping bone directions and the joints' mean."""
    joint_count = len(PARENT_INDICES)
    joints = np.zeros((len(rows), joint_count, 3))
    for m, n in enumerate(rows):
        mean_offset = 0.0, 0.0, 0.0
        for j, parent in enumerate(PARENT_INDICES):
            bone = subtract(positions[n, j], positions[n, parent])
            scale = lengths[n, j] / np.sqrt(dot(bone, bone) + 1e-12)
            store_vector(joints[m, j], add_scaled(joints[m, parent], scale, bone))
            offset = subtract(positions[n, j], joints[m, j])
            mean_offset = add_scaled(mean_offset, 1 / joint_count, offset)
        for j in range(joint_count):
            store_vector(joints[m, j], add_scaled(joints[m, j], 1.0, mean_offset))
    return joints


@kernel
def _translate_parts(bodies: Float32Array3D, joint_offsets: Float64Array3D) -> None:
    """Translate each part of (N, 3, P) `bodies` in place by its joint's offset."""
    for n, axis, part in np.ndindex(len(bodies), 3, len(_PART_JOINTS)):
        coordinates = bodies[n, axis, _PART_STARTS[part] : _PART_STARTS[part + 1]]
        offset = np.float32(joint_offsets[n, _PART_JOINTS[part], axis])
        for index in range(len(coordinates)):
            coordinates[index] += offset

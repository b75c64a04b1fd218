"""What the pipeline reports for each person."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from humannet_ros.geometry.boxes import Box, compute_upright_axes, fit_boxes
from humannet_ros.geometry.posture import classify_posture
from humannet_ros.geometry.skeleton import JOINTS, POINT_PARTS
from humannet_ros.geometry.transforms import (
    build_product_matrix,
    convert_to_quaternions,
    transform_points,
)
from humannet_ros.geometry.vectors import add_scaled, dot, store_vector, subtract
from humannet_ros.jit import Float64Array1D, Float64Array3D, Float64Array4D, kernel

MAX_ID = 255
"""Ids wrap around after this, because TF listeners never release a frame's name."""
PATH_TIMES = np.array([0.25, 0.5, 0.75, 1.0, 1.25, 1.5])
"""Seconds ahead of each point of `Motion.path`."""
_BOX_PADDING = np.array([0.01, 0.01, 0.002], np.float32)  # meters
_NO_PIXELS = np.zeros((len(JOINTS), 2))


@dataclass(frozen=True, kw_only=True, eq=False)
class Motion:
    """What tracking adds to a person, in the person's frame.

    Attributes:
        position: (3,) filtered center of the torso, meters.
        velocity: (3,) m/s along the floor, relative to the fixed frame; zero unless valid.
        covariance: (6, 6) of position, then velocity.
        velocity_valid: False for a track's first two frames, and while the camera's pose is lost.
        path: (6, 3) expected positions at `PATH_TIMES`.
        confirmed: Confident enough to be published as an obstacle.
        seen: False while no camera detects the person, and their position is predicted.
    """

    position: np.ndarray
    velocity: np.ndarray
    covariance: np.ndarray
    velocity_valid: bool
    path: np.ndarray
    confirmed: bool
    seen: bool


@dataclass(frozen=True, kw_only=True, eq=False)
class Person:
    """One person, in meters in the camera's optical frame (x right, y down, z forward).

    Per-joint arrays follow `geometry.skeleton.JOINTS`.

    Attributes:
        id: From 1 to `MAX_ID`. Kept while the person is tracked; untracked, their rank by score.
        score: Confidence that this is a person, 0 to 1.
        box: Upright box around the completed body; its x axis is where the person faces.
        joints: (15, 3) positions, hidden joints included.
        orientations: (15, 4) xyzw rotations of the joints' REP-155 frames.
        pixels: (15, 2) joints in the input image; they may lie outside it.
        visibility: (15,) probability that a camera sees the body at each joint.
        body: (4096, 3) completed surface: 16 patches of 256 points.
        parts: (4096,) index into `geometry.skeleton.PARTS` of each point of `body`.
        posture: "standing", "sitting", "crouching" or "lying".
        seen_by: "depth", "color" or "both".
        range_from: "depth" if the range is measured, by a depth image or by triangulation; else
            "floor", or "height" for the prior.
        range_deviation: Standard deviation of a range that is not measured, as a fraction of it.
        near_scale: The person may be as near as this fraction of their range, and as much smaller.
        motion: None without tracking.
    """

    id: int
    score: float
    box: Box
    joints: np.ndarray
    orientations: np.ndarray
    pixels: np.ndarray
    visibility: np.ndarray
    body: np.ndarray
    parts: np.ndarray
    posture: str = "standing"
    seen_by: str = "depth"
    range_from: str = "depth"
    range_deviation: float = 0.0
    near_scale: float = 1.0
    motion: Motion | None = None

    def updated(self, **fields: Any) -> "Person":
        """Do as `dataclasses.replace`, in a fifth of its time."""
        if not fields.keys() <= vars(self).keys():
            raise TypeError(f"Person has no field {sorted(fields.keys() - vars(self).keys())}")
        other = object.__new__(Person)
        vars(other).update(vars(self), **fields)
        return other

    def transformed(self, new_from_old: np.ndarray) -> "Person":
        """Express everything but `pixels` in another frame, given the (4, 4) transform."""
        return transform_people([self], new_from_old)[0]


def transform_people(people: Sequence[Person], new_from_old: np.ndarray) -> list[Person]:
    """Do as `Person.transformed` for several people, with shared precomputation."""
    rotation, float32_transform = new_from_old[:3, :3], new_from_old[:3].astype(np.float32)
    quaternion_product, state_rotation = (
        build_product_matrix(convert_to_quaternions(rotation)),
        np.zeros((6, 6)),
    )
    state_rotation[:3, :3] = state_rotation[3:, 3:] = rotation

    def transform_motion(motion: Motion) -> Motion:
        return replace(
            motion,
            position=transform_points(new_from_old, motion.position),
            velocity=rotation @ motion.velocity,
            covariance=state_rotation @ motion.covariance @ state_rotation.T,
            path=transform_points(new_from_old, motion.path),
        )

    return [
        p.updated(
            box=Box(
                transform_points(new_from_old, p.box.center),
                p.box.size,
                quaternion_product @ p.box.orientation,
            ),
            joints=transform_points(new_from_old, p.joints),
            orientations=p.orientations @ quaternion_product.T,
            body=(float32_transform[:, :3] @ p.body.T + float32_transform[:, 3:]).T,
            motion=p.motion and transform_motion(p.motion),
        )
        for p in people
    ]


def build_people(
    joints: np.ndarray,
    rotations: np.ndarray,
    bodies: np.ndarray,
    up: np.ndarray,
    fields: Sequence[Mapping[str, Any]],
) -> list[Person]:
    """Build people, with their boxes and postures. The pipeline fills in `id` and `pixels`.

    Args:
        joints: (N, 15, 3) positions.
        rotations: (N, 15, 3, 3) frames of the joints.
        bodies: (N, 3, 4096) points.
        up: (3,) unit vector.
        fields: The other fields of each `Person`.
    """
    boxes = compute_body_boxes(bodies, compute_box_axes(joints, rotations, up))
    orientations = convert_to_quaternions(rotations)
    return [
        Person(
            id=0,
            box=box,
            joints=joints[index],
            orientations=orientations[index],
            pixels=_NO_PIXELS,
            body=bodies[index].T,
            parts=POINT_PARTS,
            posture=classify_posture(joints[index], up),
            **fields[index],
        )
        for index, box in enumerate(boxes)
    ]


def compute_body_boxes(bodies: np.ndarray, axes: np.ndarray) -> list[Box]:
    """Fit boxes to (N, 3, 4096) bodies, padded for the fingertips and toes that the points miss."""
    return fit_boxes(bodies, axes, _BOX_PADDING)


def compute_box_axes(joints: np.ndarray, rotations: np.ndarray, up: np.ndarray) -> np.ndarray:
    """Return N boxes' axes: x is where each person faces, or towards their head if they lie."""
    return compute_upright_axes(
        _compute_headings(*(a.astype(float) for a in (joints, rotations, up))), up
    )


@kernel
def _compute_headings(
    joints: Float64Array3D, rotations: Float64Array4D, up: Float64Array1D
) -> np.ndarray:
    headings = np.empty((len(joints), 3))
    for n in range(len(joints)):
        spine = subtract(joints[n, 1], joints[n, 0])
        is_lying = dot(spine, up) ** 2 < 0.25 * dot(spine, spine)
        store_vector(
            headings[n],
            spine if is_lying else add_scaled(rotations[n, 0, :, 0], 1.0, rotations[n, 1, :, 0]),
        )
    return headings

"""A posed person in the world frame, with accessories and seat."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from humannet_ros.synthetic.bodies import rig
from humannet_ros.synthetic.bodies.body_bank import BodyBank, RestBody
from humannet_ros.synthetic.meshes import (
    Mesh,
    make_circle,
    make_grid_surface,
    make_superellipsoid,
    make_tube,
)
from humannet_ros.synthetic.scenes import furniture
from humannet_ros.synthetic.scenes.furniture import MeshLibrary


@dataclass(frozen=True)
class Actor:
    """A posed person in the world frame (meters, z up, floor at z = 0).

    Attributes:
        body: The clothed surface.
        joints: (15, 3) positions.
        pose: (19, 3, 3) bone frames.
        shape: Shape coefficients in the body bank.
        accessories: Long hair, skirts and bags. They carry the person's label in the instance
            map, but are not part of the ground truth surface.
        props: Seat and desk meshes.
        posture: The key of `POSTURE_FRACTIONS` that the pose was sampled for.
    """

    body: Mesh
    joints: np.ndarray
    pose: np.ndarray
    shape: np.ndarray
    accessories: list[Mesh]
    props: list[Mesh]
    posture: str = "recorded"

    def transform(self, x: float, y: float, yaw: float, *, z: float = 0.0) -> "Actor":
        """Return a copy rotated by `yaw` about the z axis, then translated by (x, y, z)."""
        offset, matrix = (x, y, z), rig.make_rotation(z=yaw)
        return Actor(
            self.body.transform(offset, matrix),
            self.joints @ matrix.T + offset,
            matrix @ self.pose,
            self.shape,
            [mesh.transform(offset, matrix) for mesh in self.accessories],
            [mesh.transform(offset, matrix) for mesh in self.props],
            self.posture,
        )


def create_actor(bank: BodyBank, rest_body: RestBody, pose: np.ndarray) -> Actor:
    """Pose `rest_body` above the origin, with its lowest vertex on the floor."""
    vertices, joints = bank.pose_body(rest_body, pose)
    offset = (0, 0, -vertices[:, 2].min())
    return Actor(
        Mesh(vertices + offset, bank.faces), joints + offset, pose, rest_body.shape, [], []
    )


def add_accessories(rng: Generator, actor: Actor, scale: float) -> None:
    """Append random hair, hoods, skirts and bags; `scale` is the height relative to an adult."""

    def attach_mesh(
        joint: int, center: tuple[float, float, float], size: np.ndarray, roundness: float
    ) -> None:
        mesh = make_superellipsoid(center, size, roundness)
        actor.accessories.append(mesh.transform(actor.joints[joint], scale * actor.pose[joint]))

    if rng.random() < 0.22:  # long hair
        length = rng.uniform(0.24, 0.48)
        attach_mesh(rig.HEAD, (-0.06, 0, 0.1 - length / 2), np.array([0.17, 0.21, length]), 0.8)
    if rng.random() < 0.06:  # a cap or a hat
        attach_mesh(
            rig.HEAD, (0.03, 0, 0.07), rng.uniform((0.24, 0.18, 0.05), (0.34, 0.3, 0.12)), 1
        )
    if rng.random() < 0.12:  # a hood or a scarf
        attach_mesh(
            rig.CHEST, (-0.06, 0, 0.08), rng.uniform((0.18, 0.2, 0.1), (0.26, 0.3, 0.2)), 0.9
        )
    if rng.random() < 0.1:  # a backpack
        attach_mesh(
            rig.CHEST, (-0.2, 0, -0.2), rng.uniform((0.14, 0.26, 0.3), (0.28, 0.36, 0.55)), 0.6
        )
    if rng.random() < 0.12:  # a hand-held object, which hangs like a bag
        hand = rng.choice(rig.ARMS) + 2
        size = scale * rng.uniform((0.08, 0.04, 0.08), (0.42, 0.18, 0.38))
        grip = actor.joints[hand] - 0.1 * scale * actor.pose[hand, :, 2]
        actor.accessories.append(make_superellipsoid(grip - (0, 0, size[2] / 2), size, 0.4))
    if rng.random() < 0.02:  # a walking stick
        grip = actor.joints[rng.choice(rig.ARMS) + 2]
        actor.accessories.append(make_tube(grip, (*grip[:2] + rng.normal(0, 0.12, 2), 0), 0.013))
    if rng.random() < 0.18 and actor.pose[rig.LEGS, 2, 2].min() > 0.75:
        actor.accessories.append(_make_skirt(rng, actor, scale))


def _make_skirt(rng: Generator, actor: Actor, scale: float) -> Mesh:
    """Make a skirt or coat tail that extends from the waist around both legs."""
    ring = make_circle(14) @ actor.pose[rig.HIPS].T
    hips = actor.joints[list(rig.LEGS)]
    hem = hips + rng.uniform(0.3, 1.5) * (actor.joints[[bone + 1 for bone in rig.LEGS]] - hips)

    def make_ring(pair: np.ndarray, radius: float) -> np.ndarray:
        half_span = (pair[0] - pair[1]) / 2
        return (
            pair.mean(axis=0)
            + np.sign(ring @ half_span)[:, None] * half_span
            + radius * scale * ring
        )

    waist = make_ring(0.6 * hips + 0.4 * actor.joints[0] + (0, 0, 0.16 * scale), 0.09)
    return make_grid_surface(
        np.stack([waist, make_ring(hips, 0.115), make_ring(hem, rng.uniform(0.1, 0.16))])
    )


def add_seat(rng: Generator, actor: Actor, mesh_library: MeshLibrary, posture: str) -> None:
    """Append a seat, and often a desk, to a seated actor at the origin who faces +x."""
    height = actor.joints[0, 2] - 0.09
    thighs_level = np.abs(actor.pose[rig.LEGS, 2, 2]).max() < 0.45
    is_seated = posture == "recorded" and thighs_level and actor.pose[rig.CHEST, 2, 2] > 0.8
    if posture == "wheelchair":
        make_seat = furniture.make_wheelchair
    elif posture == "seated" or (is_seated and height > 0.28):
        make_seat = furniture.make_sofa if rng.random() < 0.35 else furniture.make_chair
    else:
        return
    thigh_length = np.linalg.norm(actor.joints[rig.LEGS[0]] - actor.joints[rig.LEGS[0] + 1])
    seat_scale = np.diag([min(thigh_length / 0.45, 1), 1, max(height, 0.2) / furniture.SEAT_HEIGHT])
    actor.props.append(
        mesh_library.sample_mesh(rng, make_seat).transform(
            (0.03, rng.normal(0, 0.03), 0), seat_scale
        )
    )
    if make_seat is furniture.make_chair and rng.random() < 0.5:
        position = (rng.uniform(0.58, 0.85), rng.normal(0, 0.2), 0)
        actor.props.append(
            mesh_library.sample_mesh(rng, furniture.make_table).transform(
                position, rig.make_rotation(z=np.pi)
            )
        )

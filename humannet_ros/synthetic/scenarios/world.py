"""A furnished room with walking people, rendered frame by frame from a robot's cameras."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from humannet_ros.geometry.camera import Camera
from humannet_ros.geometry.transforms import invert_transform
from humannet_ros.structures.frame import Frame
from humannet_ros.synthetic.bodies import rig
from humannet_ros.synthetic.bodies.action_animator import ActionAnimator
from humannet_ros.synthetic.bodies.gait import GaitLibrary, WalkAnimator
from humannet_ros.synthetic.meshes import Mesh
from humannet_ros.synthetic.scenarios.agent import Agent, make_planar_pose
from humannet_ros.synthetic.scenarios.camera_rig import CameraRig
from humannet_ros.synthetic.scenarios.odometry import DriftingOdometry
from humannet_ros.synthetic.scenes import layout
from humannet_ros.synthetic.scenes.layout import CameraMount
from humannet_ros.synthetic.simulator import SimulatedPerson, Simulator

FRAME_RATE = 30.0
"""Frames per second of the short single-camera scenarios."""
_WIDE_ANGLE_MOUNT = CameraMount(Camera(320, 240, 33, 33, 159.5, 119.5), np.array([0.0, -1, 0]), 1)


@dataclass(frozen=True, eq=False)
class SimulatedFrame:
    """One frame of a sequence. A person has the same index in every frame, in view or not.

    Attributes:
        stamp: Seconds.
        depth: (H, W) float32 meters; 0 is invalid.
        camera: Intrinsics of `depth`.
        odom_from_camera: (4, 4) pose on TF, which includes any odometry drift and extrinsic error.
        joints: (N, 15, 3) meters in the optical frame.
        velocities: (N, 3) m/s relative to the floor, along the optical frame's axes.
        visible: (N,) fraction of each silhouette that is in the image and unoccluded.
        people: The full ground truth of each person.
        world_from_camera: (4, 4) exact pose; the world has z up and the floor at z = 0.
        odom_from_robot: (4, 4) pose of the robot's base on TF.
        rate: Frames per second of this camera.
        camera_name: Empty unless the rig has several cameras.
        actions: Each person's `Keyframe.label`; empty for one who stands or walks.
    """

    stamp: float
    depth: np.ndarray
    camera: Camera
    odom_from_camera: np.ndarray
    joints: np.ndarray
    velocities: np.ndarray
    visible: np.ndarray
    people: list[SimulatedPerson]
    world_from_camera: np.ndarray
    odom_from_robot: np.ndarray
    rate: float
    camera_name: str
    actions: tuple[str, ...]

    def create_frame(self, name: str) -> Frame:
        """Return the pipeline's input, without the ground truth."""
        return Frame(
            name,
            self.stamp,
            self.depth,
            self.camera,
            frame_id=f"{self.camera_name or 'camera'}_depth_optical_frame",
            fixed_from_camera=self.odom_from_camera,
            camera_name=self.camera_name,
        )


class World:
    """The room and the agents of one sequence. The robot starts at the origin, facing +x.

    Attributes:
        robot: The agent that carries the cameras.
        people: The agents that the rendered actors follow; the scenario moves them.
        animators: The animator of each of `people`.
        meshes: The room and its furniture.
        odometry: The source of the robot's pose on TF; None gives the exact pose.
    """

    def __init__(
        self, rng: Generator, simulator: Simulator, gaits: GaitLibrary, camera_rig: CameraRig
    ) -> None:
        self.robot = Agent(np.zeros(2), 0.0, max_turn_rate=1.0, radius=0.35)
        self.people: list[Agent] = []
        self.animators: list[ActionAnimator] = []
        self.meshes: list[Mesh] = []
        self.odometry: DriftingOdometry | None = None
        self._rng, self._simulator, self._gaits = rng, simulator, gaits
        self._camera_rig, self._frame_count = camera_rig, 0

    def add_person(self, person: Agent) -> None:
        """Add agent `person`, with a random body, accessories and gait."""
        bank = self._simulator.bank
        self.people.append(person)
        walk = WalkAnimator(self._rng, self._gaits, bank, bank.sample_body(self._rng))
        self.animators.append(ActionAnimator(walk))

    def add_room(
        self, enclosed: np.ndarray, reserved: Sequence[np.ndarray], furniture_count: int
    ) -> np.ndarray:
        """Add a room around (N, 2) `enclosed` positions, with furniture clear of `reserved`.

        Up to `furniture_count` meshes are placed ahead of the robot, and half as many behind it.

        Returns:
            (M, 3) x, y and radius of the bounding disc of each obstacle.
        """
        rng, mesh_library = self._rng, self._simulator.mesh_library
        walls, *meshes = layout.sample_room(rng, mesh_library, enclosed)
        occupied = np.reshape(reserved, (-1, 2))
        meshes += layout.sample_furniture(
            rng, mesh_library, _WIDE_ANGLE_MOUNT, occupied, furniture_count
        )
        behind = layout.sample_furniture(
            rng, mesh_library, _WIDE_ANGLE_MOUNT, -occupied, furniture_count // 2
        )
        meshes += [mesh.transform(matrix=rig.make_rotation(z=np.pi)) for mesh in behind]
        discs = np.array([_compute_bounding_disc(mesh) for mesh in meshes]).reshape(-1, 3)
        positions = np.vstack([occupied, self.robot.position])
        clearances = (
            np.linalg.norm(discs[:, None, :2] - positions, axis=2).min(axis=1) - discs[:, 2]
        )
        kept = np.flatnonzero(clearances > self.robot.radius)
        self.meshes += [walls, *(meshes[index] for index in kept)]
        return discs[kept]

    def iterate_steps(self, duration: float) -> Iterator[tuple[float, float]]:
        """Yield each next frame's stamp and the time to it, in seconds, for `duration` seconds.

        The caller moves the agents and calls `render_frame` once per step.
        """
        camera_rig = self._camera_rig
        for _ in range(round(duration * camera_rig.rate) * len(camera_rig.cameras)):
            exposure = camera_rig.get_exposure(self._frame_count)
            yield exposure.stamp, exposure.elapsed

    def render_frame(self) -> SimulatedFrame:
        """Render the rig's next frame, with fixed sensor parameters and new noise."""
        rig_camera, stamp, elapsed = self._camera_rig.get_exposure(self._frame_count)
        self._frame_count += 1
        world_from_robot = make_planar_pose(self.robot.position, self.robot.heading)
        mount = rig_camera.get_mount(world_from_robot)
        actors = [
            animator.step(person.position, person.heading, person.speed, elapsed)
            for animator, person in zip(self.animators, self.people, strict=True)
        ]
        sensor_rng = np.random.default_rng(rig_camera.sensor_seed)
        scene = self._simulator.render_scene(
            sensor_rng, mount, actors, self.meshes, rig_camera.sensor, noise_rng=self._rng
        )
        odom_from_robot = world_from_robot
        if self.odometry:
            odom_from_robot = self.odometry.update_pose(world_from_robot, elapsed)
        world_from_camera = invert_transform(mount.camera_from_world)
        velocities = np.reshape(
            [
                animator.velocity if animator.is_acting else person.velocity
                for animator, person in zip(self.animators, self.people, strict=True)
            ],
            (-1, 2),
        )
        return SimulatedFrame(
            stamp=stamp,
            depth=scene.depth,
            camera=scene.camera,
            odom_from_camera=rig_camera.get_calibrated_pose(odom_from_robot),
            joints=np.reshape([person.joints for person in scene.people], (-1, 15, 3)),
            velocities=velocities @ world_from_camera[:2, :3],
            visible=np.array([person.visible for person in scene.people]),
            people=scene.people,
            world_from_camera=world_from_camera,
            odom_from_robot=odom_from_robot,
            rate=self._camera_rig.rate,
            camera_name=rig_camera.name,
            actions=tuple(animator.label for animator in self.animators),
        )


def _compute_bounding_disc(mesh: Mesh) -> np.ndarray:
    footprint = mesh.vertices[:, :2]
    center = (footprint.min(axis=0) + footprint.max(axis=0)) / 2
    return np.append(center, np.linalg.norm(footprint - center, axis=1).max())

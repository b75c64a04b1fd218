"""Seeded scenes: a depth image and the ground truth of every person in it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array

from humannet_ros.geometry.camera import Camera
from humannet_ros.geometry.skeleton import PARTS
from humannet_ros.synthetic import sensors
from humannet_ros.synthetic.bodies.actor import Actor, add_accessories, add_seat, create_actor
from humannet_ros.synthetic.bodies.arm_augmentation import augment_arms
from humannet_ros.synthetic.bodies.body_bank import BodyBank, Split
from humannet_ros.synthetic.bodies.motion import MOTION_ARCHIVE, load_poses
from humannet_ros.synthetic.bodies.pose_augmentation import augment_pose
from humannet_ros.synthetic.bodies.posture_sampler import POSTURE_FRACTIONS, PostureSampler
from humannet_ros.synthetic.meshes import Mesh
from humannet_ros.synthetic.pack import PACK_FILE, read_backgrounds
from humannet_ros.synthetic.scenes import layout
from humannet_ros.synthetic.scenes.background import Background, load_backgrounds
from humannet_ros.synthetic.scenes.furniture import MeshLibrary
from humannet_ros.synthetic.scenes.layout import CameraMount
from humannet_ros.synthetic.z_buffer import NO_LABEL, ZBuffer

_PEOPLE_COUNT_FRACTIONS = (0.12, 0.2, 0.18, 0.15, 0.12, 0.09, 0.06, 0.04, 0.04)  # of 0 to 8 people
_BACKGROUND_FRACTION, _HALL_FRACTION = 0.25, 0.22
_NO_ROOM_FRACTION = 0.04  # of scenes; only the people are in range
_MAX_VISIBLE_JOINT_DEPTH = 0.25  # meters behind the visible surface


@dataclass(frozen=True)
class SimulatedPerson:
    """The ground truth of one person, in meters in the optical frame.

    Attributes:
        joints: (15, 3) positions.
        rotations: (16, 3, 3) frames of the body parts.
        vertices: (V, 3) clothed surface.
        surface: (4096, V) sparse matrix that maps `vertices` to the body points.
        shape: Shape coefficients in the body bank.
        visible: Fraction of the silhouette that is in the image and unoccluded.
        visibility: (15,) whether the body surface is visible at each joint.
        posture: The key of `POSTURE_FRACTIONS` that the pose was sampled for.
    """

    joints: np.ndarray
    rotations: np.ndarray
    vertices: np.ndarray
    surface: csr_array
    shape: np.ndarray
    visible: float
    visibility: np.ndarray
    posture: str

    @property
    def body(self) -> np.ndarray:
        """The (4096, 3) points, in the order of `Person.body`."""
        return self.surface @ self.vertices


@dataclass(frozen=True)
class Scene:
    """A depth image with its ground truth.

    Attributes:
        depth: (H, W) float32 meters; 0 is invalid.
        camera: Intrinsics of `depth`.
        up: (3,) the world's up vector in the optical frame.
        instance_map: (H, W) index into `people` at each pixel, or -1.
        people: Every person in the room, including those out of view.
        camera_height: Meters above the floor.
    """

    depth: np.ndarray
    camera: Camera
    up: np.ndarray
    instance_map: np.ndarray
    people: list[SimulatedPerson]
    camera_height: float


def load_data_backgrounds(data: Path) -> list[list[Background]]:
    """Load the backgrounds of data directory `data` from its pack, or else `depth/backgrounds`."""
    if (data / PACK_FILE).is_file():
        return read_backgrounds(data / PACK_FILE)
    return load_backgrounds(data / "depth" / "backgrounds")


def sample_key(rng: Generator, probabilities: dict[str, float]) -> str:
    """Sample a key of `probabilities`."""
    return list(probabilities)[
        np.searchsorted(np.cumsum(list(probabilities.values())[:-1]), rng.random())
    ]


class Simulator:
    """Samples scenes from one split's poses, body shapes and furniture."""

    def __init__(
        self,
        poses: np.ndarray,
        recordings: Sequence[Sequence[Background]] = (),
        *,
        split: Split = "training",
    ) -> None:
        self._split, self.bank = split, BodyBank(split)
        self.mesh_library = MeshLibrary(np.random.default_rng(list(split.encode())))
        self.postures = PostureSampler(poses)
        self._backgrounds = [background for recording in recordings for background in recording]
        # Frames of one recording are correlated, so long recordings are downweighted.
        weights = np.array([len(recording) ** -0.4 for recording in recordings for _ in recording])
        self._background_probabilities = weights / weights.sum()

    @classmethod
    def load(cls, data: Path, split: Split = "training") -> "Simulator":
        """Create a simulator from the motion and backgrounds in data directory `data`."""
        return cls(
            load_poses(data / MOTION_ARCHIVE, split), load_data_backgrounds(data), split=split
        )

    def sample_scene(
        self,
        seed: int | Sequence[int],
        *,
        people: int | None = None,
        postures: dict[str, float] = POSTURE_FRACTIONS,
        child_fraction: float = 0.0,
    ) -> Scene:
        """Sample a scene. The result is determined by the arguments.

        Args:
            seed: One or more non-negative integers.
            people: Maximum number of people; sampled if None.
            postures: Fraction of people in each posture.
            child_fraction: Fraction of people sampled from the child shapes instead of all shapes.
        """
        rng = np.random.default_rng(seed)
        scene_choice, background = rng.random(), None
        if scene_choice < _BACKGROUND_FRACTION and (background := self.sample_background(rng)):
            mount = background.mount
        else:
            mount = layout.sample_mount(rng)
        if people is None:
            people = rng.choice(len(_PEOPLE_COUNT_FRACTIONS), p=_PEOPLE_COUNT_FRACTIONS)
        actors = self.sample_actors(rng, mount, people, background, postures, child_fraction)
        occupied = np.array([actor.joints[[0, 2, 8, 14], :2] for actor in actors]).reshape(-1, 2)
        sensor, meshes = sample_key(rng, sensors.SENSOR_FRACTIONS), []
        sample_furniture = partial(layout.sample_furniture, rng, self.mesh_library, mount, occupied)
        if background:
            meshes = sample_furniture(int(rng.integers(4)))
        elif scene_choice < 1 - _NO_ROOM_FRACTION - _HALL_FRACTION:
            meshes = layout.sample_room(rng, self.mesh_library, occupied)
            meshes += sample_furniture(int(rng.integers(26)))
        elif scene_choice < 1 - _NO_ROOM_FRACTION:
            # Distant clutter in stereo depth causes the most false positives.
            far = rng.uniform(3, 6)
            corners = np.vstack([occupied, (far + 1.5, far / 2), (far + 1.5, -far / 2)])
            meshes = layout.sample_room(rng, self.mesh_library, corners)
            meshes += sample_furniture(int(rng.integers(5))) + sample_furniture(35, (far, far + 2))
            sensor = "active_stereo" if rng.random() < 0.5 else sensor
        return self.render_scene(rng, mount, actors, meshes, sensor, background)

    def sample_background(self, rng: Generator) -> Background | None:
        """Sample an augmented real background; return None if the simulator has none."""
        if not self._backgrounds:
            return None
        index = rng.choice(len(self._backgrounds), p=self._background_probabilities)
        return self._backgrounds[index].augment(rng, 320, 240)

    def sample_actors(
        self,
        rng: Generator,
        mount: CameraMount,
        count: int,
        background: Background | None = None,
        postures: dict[str, float] = POSTURE_FRACTIONS,
        child_fraction: float = 0.0,
    ) -> list[Actor]:
        """Place up to `count` actors without collisions. See `sample_scene` for the options."""
        actors: list[Actor] = []
        positions: list[np.ndarray] = []
        camera_from_world = mount.camera_from_world
        for _ in range(count):
            posture = sample_key(rng, postures)
            for _ in range(6):
                position = layout.sample_person_position(rng, mount, positions)
                distances = [
                    np.linalg.norm(position - other) for other in (*positions, np.zeros(2))
                ]
                min_distance = 0.4 if posture == "recorded" else 0.6
                chest = camera_from_world[:3] @ (*position, 1.2, 1)
                if min(distances) > min_distance and not (
                    background and background.occludes_point(chest)
                ):
                    break
            else:
                continue
            actor = self.sample_actor(
                rng, posture, child=child_fraction > 0 and rng.random() < child_fraction
            )
            # People tend to look at a robot, so facing the camera is oversampled.
            toward_camera = np.arctan2(-position[1], -position[0]) + rng.normal(0, 0.5)
            yaw = toward_camera if rng.random() < 0.25 else rng.uniform(0, 2 * np.pi)
            actors.append(actor.transform(position[0], position[1], yaw))
            positions.append(position)
        return actors

    def sample_actor(self, rng: Generator, posture: str, *, child: bool = False) -> Actor:
        """Sample an actor with accessories and any seat, at the origin and facing +x."""
        rest_body = self.bank.sample_body(rng, child=child)
        pose = self.postures.sample_pose(rng, posture)
        if self._split == "training":
            rest_body = augment_arms(rng, self.bank, rest_body)
            augment_pose(rng, rest_body, pose)
        actor = create_actor(self.bank, rest_body, pose)
        add_accessories(rng, actor, rest_body.scale)
        add_seat(rng, actor, self.mesh_library, posture)
        return replace(actor, posture=posture)

    def render_scene(
        self,
        rng: Generator,
        mount: CameraMount,
        actors: Sequence[Actor],
        meshes: Sequence[Mesh],
        sensor: str,
        background: Background | None = None,
        *,
        noise_rng: Generator | None = None,
    ) -> Scene:
        """Render `actors` and `meshes`. See `simulate_depth` for `sensor` and the generators."""
        camera_from_world = mount.camera_from_world
        z_buffer = ZBuffer(mount.camera, camera_from_world)
        if background:
            z_buffer.disparity[:] = background.disparity
        for label, actor in enumerate(actors):
            for mesh in (actor.body, *actor.accessories):
                z_buffer.draw_mesh(mesh, label)
        meshes = [*meshes, *(prop for actor in actors for prop in actor.props)]
        for label, mesh in enumerate(meshes, start=len(actors)):
            z_buffer.draw_mesh(mesh, label)

        is_dark = rng.random(len(actors) + len(meshes) + 1) < 0.15
        is_dark[: len(actors)] = rng.random(len(actors)) < 0.02
        is_dark[[len(actors), NO_LABEL]] = False  # the walls and the background
        dark = is_dark.take(z_buffer.labels)
        depth = sensors.simulate_depth(
            rng, sensor, z_buffer.disparity, dark, mount.camera.fx, noise_rng
        )
        instance_map = np.where(z_buffer.labels < len(actors), z_buffer.labels, NO_LABEL).astype(
            np.int8
        )

        rotation, origin = camera_from_world[:3, :3], camera_from_world[:3, 3]
        people = []
        for label, actor in enumerate(actors):
            joints = actor.joints @ rotation.T + origin
            joint_labels = mount.camera.sample_image(z_buffer.labels, joints, NO_LABEL)
            disparity = mount.camera.sample_image(z_buffer.disparity, joints)
            people.append(
                SimulatedPerson(
                    joints=joints,
                    rotations=rotation @ actor.pose[: len(PARTS)],
                    vertices=(actor.body.vertices @ rotation.T + origin).astype(np.float32),
                    surface=self.bank.surface,
                    shape=actor.shape,
                    visible=z_buffer.compute_visible_fraction(actor.body, label),
                    visibility=(joint_labels == label)
                    & ((joints[:, 2] - _MAX_VISIBLE_JOINT_DEPTH) * disparity < 1),
                    posture=actor.posture,
                )
            )
        return Scene(depth, mount.camera, mount.up, instance_map, people, mount.height)

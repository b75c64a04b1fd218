"""The presets of `humannet synthesize`: their frames and ground truth."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

import numpy as np
from numpy.random import Generator

from humannet_ros.datasets.ground_truth import FrameGroundTruth
from humannet_ros.datasets.presets import SEQUENCE_PRESETS
from humannet_ros.datasets.surface_sampling import sample_surface
from humannet_ros.geometry.camera import Camera
from humannet_ros.geometry.posture import classify_posture
from humannet_ros.geometry.skeleton import JOINTS, PARTS
from humannet_ros.structures.frame import Frame
from humannet_ros.synthetic.bodies.body_bank import BodyBank, Split
from humannet_ros.synthetic.bodies.gait import GaitLibrary
from humannet_ros.synthetic.bodies.motion import load_poses
from humannet_ros.synthetic.bodies.scripted_poses import generate_scripted_poses
from humannet_ros.synthetic.scenarios.scenarios import Scenarios
from humannet_ros.synthetic.scenarios.world import SimulatedFrame
from humannet_ros.synthetic.scenes.layout import CameraMount
from humannet_ros.synthetic.scenes.turntable import Turntable
from humannet_ros.synthetic.simulator import Scene, SimulatedPerson, Simulator

LabeledFrame = tuple[Frame, FrameGroundTruth]
_MAX_DEPTH_DIFFERENCE = 0.4  # meters along z; a body point may be on the far side
_ROOM_CAMERA = Camera(320, 240, 240.0, 240.0, 159.5, 119.5)
_POSTURE_LABELS = {
    "seated": "sitting",
    "wheelchair": "wheelchair",
    "floor": "on the floor",
    "lying": "lying",
}


class _FixedCameraSimulator(Simulator):
    """Renders every scene with the same intrinsics, since a frame directory has one camera."""

    def render_scene(
        self, rng: Generator, mount: CameraMount, *arguments: Any, **options: Any
    ) -> Scene:
        return super().render_scene(rng, replace(mount, camera=_ROOM_CAMERA), *arguments, **options)


@dataclass(frozen=True)
class DatasetSpec:
    """The parameters that determine a dataset. Each scene or sequence is generated independently.

    Attributes:
        preset: One of `SCENE_PRESETS` or `SEQUENCE_PRESETS`.
        seed: A non-negative integer.
        split: The split of poses, body shapes and furniture.
        motion: Source of BVH clips for `load_poses`; None selects the scripted poses.
        all_clips: Whether to use the poses of both splits of `motion`.
    """

    preset: str
    seed: int
    split: Split = "validation"
    motion: Path | None = None
    all_clips: bool = False

    def load(self) -> None:
        """Load the motion now, so that its errors are raised before any file is written."""
        _ = self._scenarios if self.preset in SEQUENCE_PRESETS else self._simulator

    def generate_scene(self, index: int) -> LabeledFrame:
        """Generate frame `index` of a preset in `SCENE_PRESETS`."""
        simulator = self._simulator
        if self.preset == "rooms":
            return label_scene(index, simulator.sample_scene((self.seed, index)), simulator.bank)
        scene = Turntable(simulator).sample_protocol_scene(index, self.seed)
        frame, ground_truth = label_scene(index, scene, simulator.bank)
        rng = np.random.default_rng([self.seed, index, *b"points"])
        points = [
            sample_surface(rng, vertices, ground_truth.faces) for vertices in ground_truth.vertices
        ]
        return frame, replace(ground_truth, points=np.array(points, np.float32))

    def simulate_sequence(self, sequence_index: int) -> Iterator[SimulatedFrame]:
        """Simulate one sequence of a preset in `SEQUENCE_PRESETS`."""
        simulate = getattr(self._scenarios, f"simulate_{SEQUENCE_PRESETS[self.preset]}")
        return simulate(sequence_index)

    def label_frame(self, index: int, simulated: SimulatedFrame) -> LabeledFrame:
        """Convert frame `index` of one camera's sequence to a frame and its ground truth."""
        pose = simulated.world_from_camera
        ground_truth = _build_ground_truth(simulated, self._simulator.bank, pose[2, :3], pose[2, 3])
        return simulated.create_frame(f"{index:06d}"), replace(
            ground_truth,
            velocities=simulated.velocities,
            fixed_from_camera=simulated.odom_from_camera,
        )

    @cached_property
    def _poses(self) -> np.ndarray:
        if self.motion is None:
            return generate_scripted_poses()
        splits = get_args(Split) if self.all_clips else (self.split,)
        return np.concatenate([load_poses(self.motion, split) for split in splits])

    @cached_property
    def _simulator(self) -> Simulator:
        simulator_class = _FixedCameraSimulator if self.preset == "rooms" else Simulator
        return simulator_class(self._poses, split=self.split)

    @cached_property
    def _scenarios(self) -> Scenarios:
        return Scenarios(self._simulator, GaitLibrary(self._poses), self.seed)


def label_scene(index: int, scene: Scene, bank: BodyBank) -> LabeledFrame:
    """Convert `scene`, whose bodies come from `bank`, to a frame and its ground truth."""
    frame = Frame(f"{index:06d}", None, scene.depth, scene.camera)
    return frame, _build_ground_truth(scene, bank, scene.up, scene.camera_height)


def _build_ground_truth(
    scene: Scene | SimulatedFrame, bank: BodyBank, up: np.ndarray, height: float
) -> FrameGroundTruth:
    people = scene.people
    traits = [bank.get_traits(person.shape) for person in people]

    def stack_field(name: str, *shape: int, dtype: type = np.float32) -> np.ndarray:
        return np.array([getattr(person, name) for person in people], dtype).reshape(-1, *shape)

    return FrameGroundTruth(
        joints=stack_field("joints", len(JOINTS), 3),
        rotations=stack_field("rotations", len(PARTS), 3, 3),
        vertices=stack_field("vertices", len(bank.weights), 3),
        faces=bank.faces,
        visible=stack_field("visible"),
        measured=np.array(
            [_compute_measured_fraction(person, scene) for person in people], np.float32
        ),
        visibility=stack_field("visibility", len(JOINTS), dtype=bool),
        pose=np.array(
            [_POSTURE_LABELS.get(p.posture) or classify_posture(p.joints, up) for p in people], str
        ),
        sex=np.array([body.sex for body in traits], str),
        age=np.array([body.age for body in traits], np.uint8),
        stature=np.array([body.stature for body in traits], np.float32),
        up=up,
        camera_height=np.array(height),
    )


def _compute_measured_fraction(person: SimulatedPerson, scene: Scene | SimulatedFrame) -> float:
    """Return the fraction of body points whose pixel has valid depth close to their own."""
    body = person.body
    depths = scene.camera.sample_image(scene.depth, body)
    is_measured = (depths > 0) & (np.abs(depths - body[:, 2]) < _MAX_DEPTH_DIFFERENCE)
    return float(is_measured.sum() / len(body))

"""Regenerates the demo bag and check frame: `python -m humannet_ros.synthetic.demo DATA BAG`."""

from collections.abc import Iterator
from dataclasses import astuple
from pathlib import Path

import numpy as np
import typer

from humannet_ros.geometry.camera import Camera
from humannet_ros.inference.weights import ASSETS_DIRECTORY
from humannet_ros.io.bags.writer import write_bag
from humannet_ros.structures.frame import Frame
from humannet_ros.synthetic.bodies import rig
from humannet_ros.synthetic.bodies.actor import add_seat, create_actor
from humannet_ros.synthetic.bodies.gait import GaitLibrary, WalkAnimator, compute_yaw
from humannet_ros.synthetic.bodies.motion import MOTION_ARCHIVE, load_poses
from humannet_ros.synthetic.bodies.posture_sampler import PostureSampler
from humannet_ros.synthetic.meshes import make_box
from humannet_ros.synthetic.scenes import furniture
from humannet_ros.synthetic.scenes.layout import CameraMount
from humannet_ros.synthetic.simulator import Simulator

_FRAME_COUNT, _FRAME_RATE, _POSE_STEP = 16, 12.0, 2
_WALKING_SPEED = 1.0  # m/s
_MOUNT = CameraMount(
    Camera(640, 480, 525, 525, 319.5, 239.5), rig.make_rotation(x=0.1) @ (0, -1, 0), 1.2
)


def _select_most_active_segment(
    poses: np.ndarray, allowed: np.ndarray, bones: tuple[int, ...]
) -> np.ndarray:
    """Return the contiguous `allowed` poses in which `bones` move most, rotated to face +x."""
    differences = np.abs(np.diff(poses, axis=0)).max(axis=(2, 3))
    motion = np.where(
        allowed[1:] & (differences.max(axis=1) < 0.35), differences[:, bones].sum(axis=1), -99
    )
    length = _FRAME_COUNT * _POSE_STEP
    start = np.convolve(motion, np.ones(length), "valid").argmax()
    segment = poses[start : start + length : _POSE_STEP]
    return rig.make_rotation(z=-float(compute_yaw(segment.mean(axis=0)))) @ segment


def generate_demo_frames(data: Path) -> Iterator[Frame]:
    """Render three validation subjects: one walks, one gestures and one is in a wheelchair."""
    poses = load_poses(data / MOTION_ARCHIVE, "validation").astype(np.float64)
    simulator, rng = Simulator(poses, split="validation"), np.random.default_rng(3)
    upright = poses[:, [rig.HIPS, rig.CHEST, *rig.LEGS], 2, 2].min(axis=1)
    arms_down = poses[:, rig.ARMS, 2, 2].min(axis=1) > 0.8
    gesture_poses = _select_most_active_segment(poses, (upright > 0.93) & ~arms_down, rig.ARMS)
    bodies = [simulator.bank.sample_body(rng) for _ in range(20)]
    walking_body, gesturing_body, seated_body, *_ = (body for body in bodies if body.scale > 0.95)
    seated = create_actor(
        simulator.bank, seated_body, PostureSampler(poses).sample_pose(rng, "seated")
    )
    add_seat(rng, seated, simulator.mesh_library, "wheelchair")
    room = [
        make_box((2, 0, 1.4), (7, 6.4, 2.8)),
        furniture.make_plant(rng).transform((4.9, 2.3, 0)),
        furniture.make_sofa(rng).transform((5, -0.6, 0), rig.make_rotation(z=np.pi)),
        furniture.make_stand(rng).transform((5, -2.5, 0)),
        furniture.make_cabinet(rng).transform((5.2, 0.9, 0), rig.make_rotation(z=np.pi)),
    ]
    animator = WalkAnimator(rng, GaitLibrary(poses), simulator.bank, walking_body)
    for index, gesture_pose in enumerate(gesture_poses):
        time = index / _FRAME_RATE
        actors = [
            animator.step(
                np.array([4 - _WALKING_SPEED * time, 0.1]), np.pi, _WALKING_SPEED, 1 / _FRAME_RATE
            ),
            create_actor(simulator.bank, gesturing_body, gesture_pose).transform(3.2, 1.15, 3.7),
            seated.transform(3.4, -1.15, 2.4),
        ]
        sensor_rng = np.random.default_rng(1)
        scene = simulator.render_scene(sensor_rng, _MOUNT, actors, room, "structured_light")
        millimeters = np.rint(1000 * scene.depth).astype(np.uint16)
        yield Frame(f"{index:06d}", 1 + time, millimeters, scene.camera)


def main(data: Path, bag: Path) -> None:
    """Write a new `bag`, and its middle frame as the CUDA check frame of `device: auto`."""
    frames = list(generate_demo_frames(data))
    write_bag(bag, frames)
    middle = frames[len(frames) // 2]
    assert middle.camera is not None
    assert middle.depth is not None
    intrinsics = astuple(middle.camera)[2:]
    np.savez_compressed(
        ASSETS_DIRECTORY / "check_frame.npz", depth=middle.depth, intrinsics=intrinsics
    )


if __name__ == "__main__":
    typer.run(main)

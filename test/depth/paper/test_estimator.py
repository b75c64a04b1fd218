"""HumanNet's original networks with the bundled weights, on the paper's turntable scenes."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from humannet_ros import Config, Pipeline
from humannet_ros.evaluation.metrics.surfaces import (
    compute_box_iou,
    compute_chamfer_distance,
    fit_zero_yaw_box,
)
from humannet_ros.geometry.skeleton import PARTS
from humannet_ros.synthetic.bodies.scripted_poses import generate_scripted_poses
from humannet_ros.synthetic.scenes.turntable import CAMERA, Turntable, get_protocol_angles
from humannet_ros.synthetic.simulator import Simulator


@pytest.fixture(scope="module")
def pipeline():
    return Pipeline(Config(architecture="paper", mode="depth", device="cpu"))


@pytest.fixture(scope="module")
def simulator():
    return Simulator(generate_scripted_poses(), split="validation")


def test_turntable_rotates_the_person_and_the_camera(standing_simulator):
    assert len({get_protocol_angles(index) for index in range(48)}) == 48
    for index in (0, 10, 47):
        (person,) = Turntable(standing_simulator).sample_protocol_scene(index).people
        person_yaw, camera_yaw = np.radians(get_protocol_angles(index))
        heading = (np.sin(person_yaw - camera_yaw), 0, -np.cos(person_yaw - camera_yaw))
        np.testing.assert_allclose(person.rotations[0, :, 0], heading, atol=1e-6)
        np.testing.assert_allclose(person.joints[0, ::2], (0, 4.5), atol=1e-6)


def test_validation_bodies_are_boxed_completed_and_labeled(pipeline, simulator):
    metrics = []
    for index in range(0, 48, 5):
        scene = Turntable(simulator).sample_protocol_scene(index)
        (person,), (expected,) = pipeline.process(scene.depth, scene.camera), scene.people
        head = person.body[person.parts == PARTS.index("head")].mean(axis=0)
        metrics.append(
            (
                compute_box_iou(person.box, fit_zero_yaw_box(expected.vertices, scene.up)),
                compute_chamfer_distance(person.body, expected.body),
                np.linalg.norm(person.joints - expected.joints, axis=1).mean(),
                np.linalg.norm(head - expected.joints[2]),
            )
        )
        assert np.linalg.norm(person.orientations, axis=1) == pytest.approx(1)
    iou, chamfer_distance, joint_error, head_error = np.mean(metrics, axis=0)
    assert iou > 0.75
    assert chamfer_distance < 0.04
    assert joint_error < 0.13
    assert head_error < 0.08


def test_inverted_camera_gives_the_same_body_if_up_is_given(pipeline, simulator):
    scene = Turntable(simulator).sample_protocol_scene(1)
    (upright,) = pipeline.process(scene.depth, CAMERA)
    (inverted,) = pipeline.process(scene.depth[::-1, ::-1], CAMERA, up=-scene.up)
    rotated_body = Rotation.from_euler("z", 180, degrees=True).apply(inverted.body)
    assert compute_chamfer_distance(rotated_body, upright.body) < 0.025


def test_empty_scenes_have_no_detections(pipeline, simulator):
    single_pixel = np.zeros((480, 640), np.uint16)
    single_pixel[240, 320] = 4500
    for depth in (0 * single_pixel, single_pixel, np.full_like(single_pixel, 4500)):
        assert pipeline.perceive(depth, CAMERA).people == []
    for seed in range(4):
        for scene in (
            Turntable(simulator).sample_training_scene(seed, empty=True),
            simulator.sample_scene(seed, people=0),
        ):
            assert pipeline.perceive(scene.depth, scene.camera).people == []

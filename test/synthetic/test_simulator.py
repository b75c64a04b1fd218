"""The simulator's scenes, renderer and splits."""

from pathlib import Path

import numpy as np
import pytest
from scipy.spatial import cKDTree

from humannet_ros import Camera
from humannet_ros.errors import InputError
from humannet_ros.geometry.transforms import transform_points
from humannet_ros.synthetic.bodies import rig
from humannet_ros.synthetic.bodies.actor import create_actor
from humannet_ros.synthetic.bodies.body_bank import BodyBank
from humannet_ros.synthetic.bodies.motion import is_validation_clip, load_poses
from humannet_ros.synthetic.meshes import make_box, merge_meshes
from humannet_ros.synthetic.scenes import furniture, layout
from humannet_ros.synthetic.z_buffer import ZBuffer

MOUNT = layout.CameraMount(
    Camera(160, 120, 110, 112, 80.3, 58.9), rig.make_rotation(0.2, 0, 0.1) @ (0, -1, 0), 1.2
)


def test_seed_determines_scene(standing_simulator):
    first, repeated, other = (standing_simulator.sample_scene(seed) for seed in (5, 5, 6))
    np.testing.assert_array_equal(first.depth, repeated.depth)
    assert not np.array_equal(first.depth, other.depth)


def test_scenes_cover_documented_ranges(standing_simulator):
    scenes = [standing_simulator.sample_scene(seed) for seed in range(150)]
    counts = [len(scene.people) for scene in scenes]
    assert (min(counts), max(counts)) == (0, 8)
    assert all(np.isfinite(scene.depth).all() and scene.depth.min() >= 0 for scene in scenes)
    mounts = [layout.sample_mount(np.random.default_rng(seed)) for seed in range(1000)]
    degrees, heights = np.array(
        [(np.degrees(2 * mount.half_fov), mount.height) for mount in mounts]
    ).T
    np.testing.assert_allclose([degrees.min(), degrees.max()], [55, 120], atol=1.5)
    np.testing.assert_allclose([heights.min(), heights.max()], [0.15, 2.5], atol=0.03)


def test_z_buffer_matches_open3d_ray_casting():
    open3d = pytest.importorskip("open3d")
    rng, camera = np.random.default_rng(0), MOUNT.camera
    meshes = [
        furniture.make_chair(rng).transform((1.5, 0.3, 0)),
        furniture.make_plant(rng).transform((2.5, -0.8, 0)),
    ]
    mesh = merge_meshes(
        [make_box((1, 0, 1.4), (6, 5, 2.8)), *meshes]
    )  # the room extends behind the camera
    z_buffer = ZBuffer(camera, MOUNT.camera_from_world)
    z_buffer.draw_mesh(mesh, 0)
    scene = open3d.t.geometry.RaycastingScene()
    vertices = transform_points(MOUNT.camera_from_world, mesh.vertices).astype(np.float32)
    scene.add_triangles(vertices, mesh.faces.astype(np.uint32))
    directions = camera.compute_cloud(np.ones((camera.height, camera.width)))
    rays = np.hstack([np.zeros_like(directions), directions]).astype(np.float32)
    expected = scene.cast_rays(rays)["t_hit"].numpy()
    assert (np.abs(1 / z_buffer.disparity.ravel() - expected) < 1e-3).mean() > 0.999


@pytest.fixture
def render_person(standing_simulator):
    bank = standing_simulator.bank
    rest_body = bank.sample_body(np.random.default_rng(0))
    actor = create_actor(bank, rest_body, np.tile(np.eye(3), (19, 1, 1))).transform(2.5, 0, np.pi)
    return lambda meshes, sensor: standing_simulator.render_scene(
        np.random.default_rng(0), MOUNT, [actor], meshes, sensor
    )


def test_ground_truth_surface_matches_depth(render_person):
    scene = render_person([], "ideal")
    (person,) = scene.people
    assert np.median(cKDTree(person.body).query(scene.camera.compute_cloud(scene.depth))[0]) < 0.012
    assert person.visible > 0.85
    assert person.joints[3, 0] > person.joints[9, 0]  # faces the camera: left is at +x


def test_occluder_clears_joint_visibility(render_person):
    (person,) = render_person([make_box((2, 0, 0.5), (0.1, 2, 1))], "ideal").people
    assert 0.2 < person.visible < 0.7
    assert person.visibility[[1, 2]].all()
    assert not person.visibility[[7, 8, 13, 14]].any()


@pytest.mark.parametrize("sensor", ["structured_light", "active_stereo", "time_of_flight"])
def test_sensors_add_noise_but_no_bias(render_person, sensor):
    room = [make_box((1, 0, 1.4), (6, 5, 2.8))]
    ideal, noisy = render_person(room, "ideal").depth, render_person(room, sensor).depth
    errors = (noisy - ideal)[noisy > 0]
    assert np.median(np.abs(errors)) > 0.001
    assert abs(np.median(errors)) < 0.05


def test_mirror_pose_swaps_left_and_right():
    pose = np.tile(np.eye(3), (19, 1, 1))
    pose[3:6] = rig.make_rotation(x=1.2)
    mirrored = rig.mirror_pose(pose)
    np.testing.assert_allclose(mirrored[9], rig.make_rotation(x=-1.2), atol=1e-12)
    np.testing.assert_allclose(mirrored[3], np.eye(3))


def test_body_splits_are_disjoint_and_span_children_and_adults():
    training, validation = BodyBank("training"), BodyBank("validation")
    assert cKDTree(training.shapes).query(validation.shapes)[0].min() > 0
    rng = np.random.default_rng(0)
    heights = [1.7 * validation.sample_body(rng).scale for _ in range(300)]
    assert min(heights) < 1.1
    assert max(heights) > 1.9


def test_cmu_subjects_ending_in_3_are_validation_clips():
    names = ("cmu/13_01.bvh", "cmu/143_22.bvh", "cmu/31_03.bvh", "accad_male1/Male3_A1.bvh")
    assert [is_validation_clip(Path(name)) for name in names] == [True, True, False, False]


@pytest.mark.parametrize("content", [None, b"damaged", bytes(10240)])
def test_missing_corrupt_or_empty_motion_archive_raises_with_path(tmp_path, content):
    if content:
        (tmp_path / "motion.tar.xz").write_bytes(content)
    with pytest.raises(InputError, match=r"motion\.tar\.xz"):
        load_poses(tmp_path / "motion.tar.xz", "training")


def test_recorded_poses_are_upright_without_knee_hyperextension(data_dir):
    poses = load_poses(data_dir / "motion.tar.xz", "validation").astype(np.float32)
    assert np.median(poses[:, rig.CHEST, 2, 2]) > 0.95
    for thigh in rig.LEGS:
        shin_top_forward = (poses[:, thigh, :, 0] * poses[:, thigh + 1, :, 2]).sum(axis=1)
        assert (shin_top_forward > -0.1).mean() > 0.98

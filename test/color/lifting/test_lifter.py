"""Lifting with the bundled weights, on simulated people."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from humannet_ros import Config
from humannet_ros.color.keypoints.keypoints_2d import Keypoints2D
from humannet_ros.color.lifting.lifter import Lifter
from humannet_ros.color.lifting.pose_basis import compute_segment_lengths
from humannet_ros.color.paper.residuals import COLUMN_COUNT, ROW_COUNT, fill_projection_rows
from humannet_ros.color.paper.solver import SOLVER_STAGES
from humannet_ros.color.scale_estimate import estimate_scale
from humannet_ros.errors import WeightsError
from humannet_ros.evaluation.protocols.lifting import (
    CAMERA,
    compute_aligned_errors,
    evaluate_lifting,
    project_with_noise,
)
from humannet_ros.geometry.floor import Floor
from humannet_ros.geometry.mounting import LEVEL_UP
from humannet_ros.geometry.skeleton import BONES
from humannet_ros.inference.weights import ASSETS_DIRECTORY, get_weights_path, write_weights
from humannet_ros.models.shapes import SEGMENT_PAIRS
from humannet_ros.synthetic.bodies.skeleton_sampler import (
    find_self_occluded_joints,
    make_camera_rotations,
)

LEARNED, TEMPLATES = {"learned_start"}, {"viewpoint_start"}
DEFAULT_STAGES = Config().enabled_stages
KNEES_AND_ANKLES = [7, 8, 13, 14]


@pytest.fixture(scope="module")
def true_joints(skeleton_sampler):
    """The (80, 15, 3) joints of people of stature 1, two statures from an elevated camera."""
    rng = np.random.default_rng(0)
    batch = skeleton_sampler.sample_batch(rng, 80)
    rotations = make_camera_rotations(rng.uniform(0, 6.3, 80), np.full(80, 0.2), np.zeros(80))
    return batch.joints / batch.statures[:, None, None] @ rotations.swapaxes(1, 2) + (0.5, 0, 2)


@pytest.fixture
def lift_poses(load_cached_network):
    def lift(keypoints, stages=DEFAULT_STAGES, *, perspective=True, up=None, previous=None):
        lifter = Lifter(load_cached_network, frozenset(stages), ASSETS_DIRECTORY)
        previous = previous or [None] * len(keypoints)
        return lifter.lift_poses(
            keypoints, CAMERA, perspective=perspective, up=up, previous=previous
        )

    return lift


def project_joints(joints, noise=0.01):
    return project_with_noise(joints, np.ones(len(joints)), noise)


def stack_joints(poses):
    return np.array([pose.joints for pose in poses])


def compute_error(poses, expected):
    return compute_aligned_errors(stack_joints(poses), expected, scale=False).mean()


@pytest.mark.parametrize("perspective", [True, False])
@pytest.mark.parametrize(
    "stages", [LEARNED, LEARNED | SOLVER_STAGES, LEARNED | TEMPLATES | SOLVER_STAGES]
)
def test_pose_and_position_are_recovered(lift_poses, true_joints, stages, perspective):
    poses = lift_poses(project_joints(true_joints), stages, perspective=perspective)
    assert compute_error(poses, true_joints) < 0.02
    assert np.abs(CAMERA.project(stack_joints(poses)) - CAMERA.project(true_joints)).mean() < 5
    assert np.abs(stack_joints(poses)[:, 0, 2] / 2 - 1).mean() < 0.05


def test_refined_template_beats_the_template_and_a_refined_random_pose(lift_poses, true_joints):
    refined_error, template_error, random_error = (
        compute_error(lift_poses(project_joints(true_joints), stages), true_joints)
        for stages in (TEMPLATES | SOLVER_STAGES, TEMPLATES, SOLVER_STAGES)
    )
    assert refined_error < 0.85 * template_error
    assert refined_error < 0.7 * random_error


def test_outlier_joint_does_not_displace_the_others(lift_poses, true_joints):
    keypoints = project_joints(true_joints)
    for person in keypoints:
        person.pixels[5] += 120
    joints = stack_joints(lift_poses(keypoints, TEMPLATES | SOLVER_STAGES))
    assert np.abs(CAMERA.project(joints) - CAMERA.project(true_joints))[:, 6:].mean() < 5


def test_each_constraint_reduces_its_own_error(lift_poses, true_joints):
    keypoints = project_joints(true_joints, 0.02)
    baseline, with_sparsity, with_lengths, with_ratios = (
        lift_poses(keypoints, TEMPLATES | {"refinement"} | constraint)
        for constraint in (set(), {"sparsity"}, {"limb_lengths"}, {"proportions"})
    )

    def compute_length_error(poses):
        lengths = compute_segment_lengths(stack_joints(poses))
        return np.abs(lengths - compute_segment_lengths(true_joints)).mean()

    def compute_ratio_stddev(poses):
        lengths = compute_segment_lengths(stack_joints(poses))
        ratios = lengths[:, SEGMENT_PAIRS[:, 0]] / lengths[:, SEGMENT_PAIRS[:, 1]]
        return np.log(ratios).std(axis=0).mean()

    def count_effective_coefficients(poses):
        magnitudes = np.abs([pose.coefficients for pose in poses])
        return np.mean(magnitudes.sum(axis=1) ** 2 / np.square(magnitudes).sum(axis=1))

    for metric, poses in [
        (compute_length_error, with_lengths),
        (compute_ratio_stddev, with_ratios),
        (count_effective_coefficients, with_sparsity),
    ]:
        assert metric(poses) < 0.7 * metric(baseline)


def test_occluded_joint_moves_behind_its_occluder(lift_poses, make_person):
    joints = make_person().joints / 1.7
    joints[5] = joints[0] + (0.01, 0, 0)  # the left wrist overlaps the pelvis
    (keypoints,) = project_joints(joints[None], 0.005)

    def compute_wrist_depth(occluded_index):
        visibility = np.where(np.arange(15) == occluded_index, 0.25, 1)
        (pose,) = lift_poses([replace(keypoints, visibility=visibility)], TEMPLATES | SOLVER_STAGES)
        return pose.joints[5, 2] - pose.joints[0, 2]

    assert compute_wrist_depth(occluded_index=5) > compute_wrist_depth(occluded_index=0) + 0.01


def test_projection_jacobian_matches_finite_differences(true_joints):
    def compute_rows(joints):
        rows = np.zeros((ROW_COUNT, COLUMN_COUNT))
        fill_projection_rows(rows, joints, np.zeros((15, 2)), np.full(15, 10.0), 0.0)
        return rows

    step = np.random.default_rng(0).normal(0, 1e-6, (15, 3))
    before, after = compute_rows(true_joints[0]), compute_rows(true_joints[0] + step)
    np.testing.assert_allclose(before[:, :-1] @ step.ravel(), (after - before)[:, -1], atol=1e-12)


def test_result_does_not_depend_on_the_batch(lift_poses, true_joints):
    keypoints = project_joints(true_joints[:7])
    batched, single = lift_poses(keypoints)[5], lift_poses(keypoints[5:6])[0]
    np.testing.assert_allclose(batched.joints, single.joints, atol=1e-4)
    assert lift_poses([]) == []


def test_inverted_people_are_lifted_with_and_without_up(lift_poses, true_joints):
    inverted = true_joints * (-1, -1, 1)
    up = Rotation.from_rotvec((0.2, 0, 0)).apply(LEVEL_UP) * (-1, -1, 1)
    assert compute_error(lift_poses(project_joints(inverted)), inverted) < 0.025
    assert compute_error(lift_poses(project_joints(inverted), up=up), inverted) < 0.02


def test_invisible_misplaced_legs_do_not_affect_the_upper_body(lift_poses, true_joints):
    keypoints, legs = project_joints(true_joints), KNEES_AND_ANKLES
    for person in keypoints:
        person.pixels[legs], person.stddevs[legs], person.visibility[legs] = person.pixels[2], 16, 0
    joints, upper = stack_joints(lift_poses(keypoints)), np.delete(np.arange(15), legs)
    errors = compute_aligned_errors(joints[:, upper], true_joints[:, upper], scale=False)
    assert errors.mean() < 0.025
    assert np.median(np.abs(joints[:, 0, 2] / 2 - 1)) < 0.07
    assert compute_segment_lengths(joints)[:, np.subtract(legs, 1)].min() > 0.15


@pytest.mark.parametrize("stages", [LEARNED, TEMPLATES | SOLVER_STAGES])
def test_warm_start_smooths_a_static_pose_and_discards_a_wrong_one(lift_poses, true_joints, stages):
    all_keypoints, poses = project_joints(np.tile(true_joints, (4, 1, 1)), 0.02), None
    for start in range(0, len(all_keypoints), len(true_joints)):
        keypoints = all_keypoints[start : start + len(true_joints)]
        poses = lift_poses(keypoints, stages, previous=poses)
    cold_error = compute_error(lift_poses(keypoints, stages), true_joints)
    assert compute_error(poses, true_joints) < (0.95 if stages == LEARNED else 1.05) * cold_error
    mismatched = lift_poses(keypoints, stages, previous=poses[::-1])
    assert compute_error(mismatched, true_joints) < 1.3 * cold_error


@pytest.mark.parametrize("perspective", [True, False])
@pytest.mark.parametrize(
    "stages", [DEFAULT_STAGES, LEARNED | SOLVER_STAGES, SOLVER_STAGES, {"refinement"}]
)
def test_degenerate_keypoints_give_a_valid_pose(lift_poses, true_joints, stages, perspective):
    rng, pixels, ones = np.random.default_rng(0), CAMERA.project(true_joints[0]), np.ones(15)
    keypoints = [
        Keypoints2D(np.full((15, 2), 300.0), 0 * ones, ones, 1),
        Keypoints2D(pixels / 500, ones, ones, 1),
        Keypoints2D((pixels - pixels[0]) * 300, ones, ones, 1),
        Keypoints2D(pixels, np.inf * ones, 0 * ones, 1),
        Keypoints2D(np.where(np.arange(15)[:, None] > 5, np.nan, pixels), ones, ones, 1),
        Keypoints2D(pixels * (0, 1), ones, ones, 1),
        *(
            Keypoints2D(rng.normal(500, 10**k, (15, 2)), rng.lognormal(1, 3, 15), rng.random(15), 1)
            for k in rng.uniform(0, 5, 60)
        ),
    ]
    poses = lift_poses(keypoints, stages, perspective=perspective)
    poses += lift_poses(keypoints, stages, perspective=perspective, previous=poses[::-1])
    joints = stack_joints(poses)
    assert np.isfinite(joints).all()
    assert joints[..., 2].min() > 0.04
    bone_lengths = compute_segment_lengths(joints)[:, : len(BONES)]
    assert 0.015 < bone_lengths.min() < bone_lengths.max() < 0.5
    for pose, person in zip(poses, keypoints * 2, strict=True):
        scale = estimate_scale(pose, person, Floor(LEVEL_UP, 1.0), 1.7)
        assert 0.6 < scale.stature < 2.6
        assert 0 < scale.near_scale < 1
        assert 0 < scale.range_stddev < 2


def test_stages_lists_only_the_stages_that_run(load_cached_network):
    requested = frozenset({"mrf", "sparsity", "learned_start"})
    assert Lifter(load_cached_network, requested, ASSETS_DIRECTORY).stages == LEARNED
    refining = Lifter(load_cached_network, requested | {"refinement"}, ASSETS_DIRECTORY)
    assert refining.stages == LEARNED | {"sparsity", "refinement"}


def test_weights_without_a_basis_are_rejected(load_cached_network, tmp_path):
    write_weights(get_weights_path(tmp_path, "lifting"), "lifting", {"basis.mean": np.zeros(3)})
    with pytest.raises(WeightsError, match="does not fit the lifting network"):
        Lifter(load_cached_network, frozenset(), tmp_path)


def test_alignment_removes_rotation_and_optionally_scale_but_not_reflection(true_joints):
    transformed = 1.2 * true_joints @ Rotation.from_rotvec((1, 2, 3)).as_matrix() + 5
    assert compute_aligned_errors(transformed, true_joints, scale=True).max() < 1e-9
    assert compute_aligned_errors(transformed, true_joints, scale=False).mean() > 0.03
    assert compute_aligned_errors(true_joints * (1, 1, -1), true_joints, scale=True).mean() > 0.01


def test_torso_occludes_a_wrist_behind_it(make_person):
    joints = np.array([make_person().joints / 1.7] * 2)
    joints[:, 5] = joints[:, 0] + [(0, -0.1, 0.12), (0, -0.1, -0.12)]
    assert find_self_occluded_joints(joints)[:, 5].tolist() == [True, False]


def test_validation_subjects_are_lifted_within_55_mm(data_dir):
    metrics = evaluate_lifting(data_dir, Config(device="cpu", threads=1), count=500)["default"]
    assert metrics["similarity_mm"] < metrics["rigid_mm"] < 55

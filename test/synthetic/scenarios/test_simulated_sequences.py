"""Gait animation, steering and the simulated sequences."""

from functools import partial
from itertools import islice

import numpy as np
import pytest

from humannet_ros.errors import InputError
from humannet_ros.geometry.transforms import transform_points
from humannet_ros.synthetic.bodies import rig
from humannet_ros.synthetic.bodies.action_animator import ActionAnimator
from humannet_ros.synthetic.bodies.actions import ACTIVITIES, sample_action
from humannet_ros.synthetic.bodies.gait import GaitLibrary, WalkAnimator
from humannet_ros.synthetic.bodies.motion import load_poses
from humannet_ros.synthetic.scenarios.agent import Agent, make_planar_pose
from humannet_ros.synthetic.scenarios.odometry import DriftingOdometry
from humannet_ros.synthetic.scenarios.scenarios import Scenarios
from humannet_ros.synthetic.scenarios.world import FRAME_RATE
from humannet_ros.synthetic.simulator import Simulator

ANKLES, WRISTS = [8, 14], [5, 11]


@pytest.fixture(scope="module")
def poses():
    """Three cycles of a stiff-legged walk."""
    poses = np.tile(np.eye(3), (90, rig.BONE_COUNT, 1, 1))
    for pose, swing in zip(poses, 0.35 * np.sin(np.arange(90) * 2 * np.pi / 28 + 0.1), strict=True):
        for leg, sign in zip(rig.LEGS, (1, -1), strict=True):
            pose[leg : leg + 2] = rig.make_rotation(y=sign * swing)
    return poses


@pytest.fixture(scope="module")
def simulator(poses):
    return Simulator(poses, split="validation")


@pytest.fixture(scope="module")
def scenarios(simulator, poses):
    return Scenarios(simulator, GaitLibrary(poses), seed=1)


def measure_foot_slip(simulator, gaits, speed, seed=0):
    """Return the median speed of the slower ankle, as a fraction of `speed`."""
    rng = np.random.default_rng(seed)
    animator = WalkAnimator(rng, gaits, simulator.bank, simulator.bank.sample_body(rng))
    steps = [
        animator.step(np.array([0, speed * i / FRAME_RATE]), np.pi / 2, speed, 1 / FRAME_RATE)
        for i in range(60)
    ]
    displacements = np.diff([actor.joints[ANKLES, :2] for actor in steps], axis=0)
    return np.median(np.linalg.norm(displacements, axis=2).min(axis=1)) * FRAME_RATE / speed


@pytest.mark.parametrize("speed", [0.5, 1.5])
def test_stance_foot_does_not_slide(simulator, poses, speed):
    assert measure_foot_slip(simulator, GaitLibrary(poses), speed) < 0.2


def test_stance_foot_does_not_slide_with_recorded_gaits(simulator, data_dir):
    gaits = GaitLibrary(load_poses(data_dir / "motion.tar.xz", "validation"))
    assert len(gaits.cycles) >= 5
    assert np.mean([measure_foot_slip(simulator, gaits, 1, seed) for seed in range(6)]) < 0.25


def test_clips_without_a_walk_are_rejected(poses):
    with pytest.raises(InputError, match="walking"):
        GaitLibrary(poses[:10])


def test_agents_avoid_each_other_and_furniture():
    east = Agent(np.array([-3.0, 0]), 0, 1.5, goal=np.array([6.0, 0]))
    west = Agent(np.array([4.0, 0]), np.pi, 1, goal=np.array([-6.0, 0]))
    for _ in range(200):
        for agent, other in ((east, west), (west, east)):
            agent.steer([other], np.array([[2, 0, 0.5]]), 1 / FRAME_RATE)
            assert np.linalg.norm(agent.position - other.position) >= 0.5
            assert np.linalg.norm(agent.position - (2, 0)) >= 0.75
    assert east.position[0] > 3 > -1 > west.position[0]


def test_walk_is_reproducible_and_its_velocities_match_its_positions(scenarios):
    frames = list(islice(scenarios.simulate_walk(0), 45))
    assert np.array_equal(frames[0].depth, next(scenarios.simulate_walk(0)).depth)
    pelvises = [transform_points(frame.odom_from_camera, frame.joints[:, 0]) for frame in frames]
    displacement = (
        sum(frame.velocities @ frame.odom_from_camera[:3, :3].T for frame in frames[1:])
        / FRAME_RATE
    )
    assert displacement[:, :2] == pytest.approx((pelvises[-1] - pelvises[0])[:, :2], abs=0.05)
    assert np.abs(displacement).max() > 0.3
    assert frames[-1].odom_from_camera[0, 3] > 0.1


def test_approach_ends_at_the_camera_with_one_sensor_and_new_noise(scenarios):
    *_, before, last = scenarios.simulate_approach(0)
    assert last.odom_from_camera[2, 3] == pytest.approx(0.3)
    pelvis = transform_points(last.odom_from_camera, last.joints[0, 0])
    assert np.linalg.norm(pelvis[:2]) == pytest.approx(0.1, abs=0.002)
    assert not np.array_equal(before.depth, last.depth)
    # A structured-light camera has fixed disparity quantization levels.
    assert np.isin(last.depth, before.depth).mean() > 0.99


def test_entering_person_starts_occluded_and_ends_visible(scenarios):
    for sequence_index in range(2):
        first, *_, last = scenarios.simulate_entry(sequence_index)
        assert first.visible[0] < 0.3 < last.visible[0]


def get_world_joints(frame):
    return transform_points(frame.world_from_camera, frame.joints)


def test_rig_cameras_are_unsynchronized_overlapping_and_slightly_miscalibrated(scenarios):
    frames = list(islice(scenarios.simulate_rig(0), 6))
    assert [frame.camera_name for frame in frames] == ["front", "left", "right"] * 2
    assert np.diff([frame.stamp for frame in frames]).min() > 0
    assert frames[4].stamp - frames[1].stamp == pytest.approx(1 / frames[1].rate)
    half_fovs = [np.arctan(160 / frame.camera.fx) for frame in frames]
    for frame, half_fov in zip(frames[1:3], half_fovs[1:3], strict=True):
        yaw = abs(np.arctan2(*frame.world_from_camera[1::-1, 2]))
        assert 9 < np.degrees(half_fovs[0] + half_fov - yaw) < 26
        assert 1e-3 < np.abs(frame.odom_from_camera - frame.world_from_camera).max() < 0.05
        assert get_world_joints(frame) == pytest.approx(get_world_joints(frames[0]), abs=0.2)


def test_opposite_cameras_face_each_other_and_see_the_same_person(scenarios):
    near, far = islice(scenarios.simulate_opposite(2), 2)
    assert near.world_from_camera[:3, 2] @ far.world_from_camera[:3, 2] < -0.9
    assert min(near.visible[0], far.visible[0]) > 0.5


def test_odometry_error_grows_smoothly():
    odometry = DriftingOdometry(np.random.default_rng(0))
    poses = [make_planar_pose(np.array([x, 0]), 0) for x in np.arange(1, 301) / 30]
    errors = [np.linalg.norm((odometry.update_pose(p, 1 / 15) - p)[:2, 3]) for p in poses]
    assert errors[14] < 0.05 < 0.1 < errors[-1] < 1.5
    assert np.abs(np.diff(errors)).max() < 0.02


def test_returning_people_are_out_of_view_for_20_s(scenarios):
    frames = list(scenarios.simulate_return(0))
    is_visible = np.array([frame.visible for frame in frames]) > 0
    assert is_visible[0].tolist() == [True, True, True, False]
    assert is_visible[-1].all()
    for column in is_visible.T[:3]:
        assert np.diff(np.flatnonzero(column)).max() / frames[0].rate > 20


def animate_action(simulator, poses, name):
    """Return the labels and (F, 15, 3) joints of an adult's action, and the action."""
    rng = np.random.default_rng(0)
    bodies = (simulator.bank.sample_body(rng) for _ in range(100))
    rest_body = next(body for body in bodies if body.scale > 0.95)
    animator = ActionAnimator(WalkAnimator(rng, GaitLibrary(poses), simulator.bank, rest_body))
    step = partial(animator.step, np.array([1.0, 2.0]), np.pi / 2, 0.0, 1 / FRAME_RATE)
    step()
    animator.start_action((action := sample_action(rng, animator.walk, name)).keyframes)
    steps = [(step().joints, animator.label) for _ in range(int(action.duration * FRAME_RATE) + 2)]
    joints, labels = map(np.array, zip(*steps, strict=True))
    assert np.linalg.norm(np.diff(joints[:, 0], axis=0), axis=1).max() < 5 / FRAME_RATE
    assert joints[-1, :, 2] == pytest.approx(joints[0, :, 2], abs=0.02)
    return labels, joints - (1, 2, 0)


@pytest.mark.parametrize(
    ("name", "expected_direction"),
    [("forward", 1), ("backward", -1), ("sideways", 0), ("collapsing", None)],
)
def test_fall_ends_on_the_floor_in_its_direction(simulator, poses, name, expected_direction):
    labels, joints = animate_action(simulator, poses, name)
    assert 0.6 < np.count_nonzero(labels == "falling") / FRAME_RATE < 1.8
    fallen = joints[labels == "fallen"]
    assert fallen[:, :3, 2].max() < 0.45
    if expected_direction is not None:
        head = fallen[0, 2, :2]
        assert head[1] / np.linalg.norm(head) == pytest.approx(expected_direction, abs=0.45)


@pytest.mark.parametrize("name", ACTIVITIES)
def test_activity_keeps_the_neck_off_the_floor(simulator, poses, name):
    labels, joints = animate_action(simulator, poses, name)
    assert "falling" not in labels
    assert joints[:, 1, 2].min() > 0.4
    if name == "raising_hand":
        raised = joints[labels == "hand_raised"]
        assert (raised[:, WRISTS, 2].max(axis=1) > raised[:, 2, 2]).all()
    else:
        assert joints[:, 1, 2].min() < joints[0, 1, 2] - 0.25

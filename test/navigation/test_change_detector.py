"""Objects that move into measured free space, in rendered rooms with simulated sensor noise."""

import numpy as np
import pytest

from humannet_ros import Camera
from humannet_ros.geometry.transforms import invert_transform, transform_points
from humannet_ros.navigation.change_detector import ChangeDetector
from humannet_ros.navigation.clearing import ClearingRays
from humannet_ros.navigation.obstacles import compute_obstacle_points
from humannet_ros.structures.perception import Perception
from humannet_ros.synthetic import sensors
from humannet_ros.synthetic.bodies.rig import make_rotation
from humannet_ros.synthetic.meshes import make_box
from humannet_ros.synthetic.z_buffer import ZBuffer

INITIAL_POSE = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0.9], [0, 0, 0, 1]])
ROOM = make_box((1, 0, 1.5), (8, 8, 3))
SCREEN = make_box((2.5, 1, 1), (0.06, 2, 2))


def make_body(x, y):
    return make_box((x, y, 0.85), (0.2, 0.35, 1.7))


class Robot:
    """A camera at 10 Hz without valid depth within 0.4 m or on black surfaces."""

    def __init__(self, camera):
        self.camera, self.sensor, self.roll = camera, "structured_light", 0.0
        self.stamp, self.max_range, self.sensor_range = 0.0, 5.0, np.inf
        self._detector, self._noise_rng = ChangeDetector(), np.random.default_rng(0)

    def compute_pose(self, x, yaw):
        pose = INITIAL_POSE.copy()
        pose[:3, :3] = make_rotation(z=yaw) @ INITIAL_POSE[:3, :3] @ make_rotation(z=self.roll)
        pose[0, 3] = x
        return pose

    def detect_obstacles(
        self, *meshes, black_mesh=None, x=0.0, yaw=0.0, yaw_error=0.0, has_pose=True, blind=False
    ):
        """Return the obstacle points in odom. Odometry reports `yaw - yaw_error` radians."""
        self.stamp += 0.1
        pose = self.compute_pose(x, yaw)
        z_buffer = ZBuffer(self.camera, invert_transform(pose))
        for mesh in (ROOM, *meshes):
            z_buffer.draw_mesh(mesh, 0)
        if black_mesh:
            z_buffer.draw_mesh(black_mesh, 1)
        is_dark, sensor_rng = np.zeros(z_buffer.disparity.shape, bool), np.random.default_rng(1)
        depth = sensors.simulate_depth(
            sensor_rng, self.sensor, z_buffer.disparity, is_dark, 262, self._noise_rng
        )
        depth[(depth < 0.4) | (depth > self.sensor_range) | (z_buffer.labels == 1) | blind] = 0
        frame = Perception(people=[], depth=depth, camera=self.camera, up=pose[2, :3])
        odometry = self.compute_pose(x, yaw - yaw_error) if has_pose else None
        changes = self._detector.detect_changes(frame, self.stamp, odometry, self.max_range)
        clearing = ClearingRays.from_perception(frame)
        points = compute_obstacle_points(frame, clearing, changes, depth_faulty=blind)
        return transform_points(pose, points)

    def count_obstacle_points(self, *meshes, **options):
        return len(self.detect_obstacles(*meshes, **options))


@pytest.fixture
def robot(camera):
    return Robot(camera)


@pytest.mark.parametrize("sensor", sensors.SENSOR_FRACTIONS)
def test_third_of_a_body_behind_a_screen_is_an_obstacle_in_its_first_frame(robot, sensor):
    robot.sensor = sensor
    assert not robot.count_obstacle_points(SCREEN, make_body(3, 0.3))
    points = robot.detect_obstacles(SCREEN, make_body(3, 0.05))
    assert np.median(points[:, :2], axis=0) == pytest.approx((2.9, -0.07), abs=0.1)


def test_portrait_camera_detects_changes(robot):
    robot.roll = np.pi / 2
    robot.detect_obstacles(SCREEN)
    points = robot.detect_obstacles(SCREEN, make_body(3, 0.05))
    assert np.median(points[:, 0]) == pytest.approx(2.9, abs=0.1)


@pytest.mark.parametrize("x", [0.35, 0.7], ids=["inside the minimum range", "just outside it"])
def test_close_person_who_enters_from_the_side_is_an_obstacle_until_they_leave(robot, x):
    entering = [robot.detect_obstacles(make_body(x, y)) for y in np.arange(1.2, 0, -0.1)]
    standing = [robot.detect_obstacles(make_body(x, 0.1)) for _ in range(10)]
    standing.append(robot.detect_obstacles(make_body(x, 0.1), has_pose=False))
    assert not len(entering[0])
    for points in entering[-3:] + standing:
        assert np.linalg.norm(points[:, :2] - (x, 0.1), axis=1).min() < 0.25
    assert robot.detect_obstacles(blind=True)[:, 0].max() < 0.3
    assert not robot.count_obstacle_points()


def test_distant_change_expires_after_it_stops(robot):
    robot.detect_obstacles()
    counts = [robot.count_obstacle_points(make_body(3, 0)) for _ in range(9)]
    assert counts[0] > 0
    assert counts[-1] == 0


@pytest.mark.parametrize("sensor", sensors.SENSOR_FRACTIONS)
def test_black_or_close_furniture_is_no_change_despite_odometry_latency(robot, sensor):
    robot.sensor, cabinet = sensor, make_box((1.5, -0.55, 0.6), (0.5, 0.5, 1.2))
    post = make_box((1.2, 0.3, 1), (0.3, 0.2, 2))
    trajectory = [(x, 0, 0) for x in np.arange(0, 1, 0.08)]
    trajectory += [(1, yaw, 0.03) for yaw in np.arange(0.1, 1.2, 0.1)]
    for x, yaw, yaw_error in trajectory:
        assert not robot.count_obstacle_points(
            SCREEN, post, black_mesh=cabinet, x=x, yaw=yaw, yaw_error=yaw_error
        )


@pytest.mark.parametrize("sensor", sensors.SENSOR_FRACTIONS)
def test_rotation_missing_from_odometry_is_compensated(robot, sensor):
    robot.sensor, post = sensor, make_box((0.9, -0.3, 1), (0.2, 0.2, 2))
    robot.detect_obstacles(SCREEN, post)
    for yaw in (0.05, 0.1, 0.15):
        assert not robot.count_obstacle_points(SCREEN, post, yaw=yaw, yaw_error=yaw)
    points = robot.detect_obstacles(SCREEN, post, make_body(1.8, 0.5), yaw=0.15, yaw_error=0.15)
    assert np.linalg.norm(points[:, :2] - (1.8, 0.5), axis=1).max() < 0.4


@pytest.mark.parametrize("roll", [0, np.pi / 2, np.pi], ids=["level", "portrait", "upside down"])
def test_person_who_leaves_a_background_without_depth_leaves_no_obstacle(robot, roll):
    robot.roll, robot.sensor_range = roll, 4.0
    robot.detect_obstacles(make_body(1.5, 0))
    assert not any(robot.count_obstacle_points() for _ in range(10))
    robot.sensor_range = np.inf
    assert not any(robot.count_obstacle_points() for _ in range(7))
    assert robot.detect_obstacles(make_body(0.35, 0.25))[:, 0].min() < 0.3


def test_total_depth_loss_or_a_scene_cut_is_no_change(robot):
    robot.detect_obstacles()
    assert not robot.count_obstacle_points(blind=True)
    robot = Robot(robot.camera)
    robot.detect_obstacles()
    assert not robot.count_obstacle_points(make_box((1.5, 0, 1.5), (0.1, 8, 3)))


@pytest.mark.parametrize("distance", [0.5, 0.9])
@pytest.mark.parametrize("edge_slope", [0.4, 1.0], ids=["83% of the view", "the whole view"])
def test_sudden_close_cover_is_an_obstacle_until_it_is_removed(robot, distance, edge_slope):
    cover = make_box((distance, edge_slope * distance - 1.5, 1.5), (0.01, 3, 3))
    robot.detect_obstacles()
    for _ in range(10):
        points = robot.detect_obstacles(cover)
        assert np.median(points[:, 0]) == pytest.approx(distance, abs=0.05)
    assert not robot.count_obstacle_points()


def test_no_change_beyond_max_range_without_a_pose_or_across_cameras(robot):
    robot.detect_obstacles()
    robot.max_range = 2.0
    assert not robot.count_obstacle_points(make_body(3, 0))
    assert not robot.count_obstacle_points(make_body(1.5, 0), has_pose=False)
    robot.detect_obstacles()
    robot.camera = Camera(160, 120, 131, 131, 79.5, 59.5)
    assert not robot.count_obstacle_points(make_body(1.5, 0))

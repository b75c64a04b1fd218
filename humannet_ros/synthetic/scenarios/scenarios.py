"""Seeded sequences: the motion of the people and the robot in each tracking protocol."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.random import Generator

from humannet_ros.synthetic.bodies.actions import ACTIVITIES, FALLS
from humannet_ros.synthetic.bodies.gait import GaitLibrary
from humannet_ros.synthetic.bodies.motion import MOTION_ARCHIVE, load_poses
from humannet_ros.synthetic.meshes import make_box
from humannet_ros.synthetic.scenarios.action_scenario import simulate_action
from humannet_ros.synthetic.scenarios.agent import (
    WALKING_SPEED_RANGE,
    Agent,
    heading_to_vector,
    is_free,
    make_grid,
    steer_agents,
)
from humannet_ros.synthetic.scenarios.camera_rig import (
    sample_fan_rig,
    sample_opposite_rig,
    sample_single_rig,
)
from humannet_ros.synthetic.scenarios.crowd import Crowd
from humannet_ros.synthetic.scenarios.odometry import DriftingOdometry
from humannet_ros.synthetic.scenarios.world import FRAME_RATE, SimulatedFrame, World
from humannet_ros.synthetic.scenes.layout import CameraMount
from humannet_ros.synthetic.simulator import Simulator

DRIVE_DURATION = 20
"""Seconds in each sequence of `Scenarios.simulate_drive` and `Scenarios.simulate_drift`."""
REDUCED_RATE = 15.0
"""Frames per second of each camera in the rigs and in the long scenarios."""
_TIME_STEP = 1 / FRAME_RATE
_RIG_DURATION, _OPPOSITE_DURATION = 10, 6  # seconds
_DEPARTURE_TIME, _RETURN_TIME, _RETURN_DURATION = 2, 28, 40  # seconds


class Scenarios:
    """Simulates sequences from a simulator's bodies and furniture, with one method per scenario.

    A sequence is determined by `seed`, the scenario and `sequence_index`.
    """

    def __init__(self, simulator: Simulator, gaits: GaitLibrary, seed: int) -> None:
        self._simulator, self._gaits, self._seed = simulator, gaits, seed

    @classmethod
    def load(cls, data: Path, seed: int) -> "Scenarios":
        """Create scenarios from the validation split of data directory `data`."""
        poses = load_poses(data / MOTION_ARCHIVE, "validation")
        return cls(Simulator(poses, split="validation"), GaitLibrary(poses), seed)

    def simulate_walk(self, sequence_index: int) -> Iterator[SimulatedFrame]:
        """Simulate 9 s in which 3 to 6 people cross, stop and start before a weaving robot."""
        rng, mount, world = self._create_world("walk", sequence_index)
        crowd = Crowd(rng, world, 6 - sequence_index % 4, mount.half_fov)
        for time in np.arange(0, 9, _TIME_STEP):
            crowd.advance(time, _TIME_STEP)
            yield world.render_frame()

    def simulate_turn(self, sequence_index: int) -> Iterator[SimulatedFrame]:
        """Simulate a full rotation at 1 rad/s among 6 people who stand 1.5 to 5 m away."""
        rng, _, world = self._create_world("turn", sequence_index)
        for bearing in np.arange(6) * np.pi / 3 + rng.uniform(-0.25, 0.25, 6):
            world.add_person(
                Agent(rng.uniform(1.5, 5) * heading_to_vector(bearing), rng.uniform(-np.pi, np.pi))
            )
        positions = [person.position for person in world.people]
        world.add_room(np.array(positions), positions, 14)
        world.robot.turn_rate = (-1.0) ** sequence_index
        for _ in range(round(2 * np.pi * FRAME_RATE)):
            world.robot.advance(_TIME_STEP)
            yield world.render_frame()

    def simulate_entry(self, sequence_index: int) -> Iterator[SimulatedFrame]:
        """Simulate a person entering at 1.5 to 5 m, at the image edge or past a partition."""
        rng, mount, world = self._create_world("entry", sequence_index)
        side, speed = rng.choice([-1, 1]), rng.uniform(*WALKING_SPEED_RANGE)
        bearing = side * mount.half_fov * (0.3 if sequence_index % 2 else 1)
        entry_point = rng.uniform(1.5, 5) * heading_to_vector(bearing)
        if sequence_index % 2:
            x, y = entry_point * (1 - 0.5 / entry_point[0])
            world.meshes.append(make_box((x, y + side, 1.1), (0.06, 2, 2.2)))
        heading = bearing - side * np.pi / 2 if sequence_index % 2 == 0 else -side * np.pi / 2
        path = entry_point + np.linspace(-0.5, 0.6 * speed + 0.2, 6)[:, None] * heading_to_vector(
            heading
        )
        world.add_person(person := Agent(path[0], heading, speed=speed))
        sight_line = np.linspace(0, entry_point, 8)
        world.add_room(path, [*path, *sight_line], 14)
        for _ in range(round(np.linalg.norm(path[-1] - path[0]) / speed * FRAME_RATE)):
            person.advance(_TIME_STEP)
            yield world.render_frame()

    def simulate_approach(self, sequence_index: int) -> Iterator[SimulatedFrame]:
        """Simulate a person walking from 3.5 m to 0.1 m (pelvis) from a camera 0.3 m high.

        The person then stands for 4 s.
        """
        rng, mount, world = self._create_world("approach", sequence_index, height=0.3)
        bearing = mount.half_fov * rng.uniform(-0.5, 0.5)
        cruise_speed = rng.uniform(*WALKING_SPEED_RANGE)
        world.add_person(
            person := Agent(3.5 * heading_to_vector(bearing), bearing + np.pi, speed=cruise_speed)
        )
        path = np.linspace(0, person.position, 8)
        world.add_room(path, list(path), 14)
        while (remaining := np.linalg.norm(person.position) - 0.1) > 1e-3:
            person.speed = min(
                cruise_speed, (2 * remaining) ** 0.5, remaining * FRAME_RATE
            )  # brakes at 1 m/s^2
            person.advance(_TIME_STEP)
            yield world.render_frame()
        person.speed = 0.0
        for _ in range(round(4 * FRAME_RATE)):
            yield world.render_frame()

    def simulate_drive(self, sequence_index: int) -> Iterator[SimulatedFrame]:
        """Simulate a robot driving at 0.3 to 0.8 m/s through a furnished room without people."""
        rng, _, world = self._create_world("drive", sequence_index)
        x, y = rng.uniform((4, 2), (7, 4))
        robot, low, high = world.robot, (-2.0, -y), (x, y)
        furniture = world.add_room(make_grid(low, high), [], int(rng.integers(14, 30)))
        robot.cruise_speed, goal_deadline = rng.uniform(0.3, 0.8), 0.0
        for time in np.arange(0, DRIVE_DURATION, _TIME_STEP):
            if robot.has_arrived or time > goal_deadline:
                goal, goal_deadline = rng.uniform(low, high), time + 8
                robot.goal = goal if is_free(goal, furniture) else None
            robot.steer([], furniture, _TIME_STEP)
            yield world.render_frame()

    def simulate_drift(self, sequence_index: int) -> Iterator[SimulatedFrame]:
        """Simulate the crowd of `simulate_walk` for 20 s, with odometry that drifts."""
        rng, mount, world = self._create_world("drift", sequence_index, rate=REDUCED_RATE)
        crowd = Crowd(rng, world, 6 - sequence_index % 4, mount.half_fov, high=(14, 4))
        world.odometry = DriftingOdometry(rng)
        for time, elapsed in world.iterate_steps(DRIVE_DURATION):
            crowd.advance(time, elapsed)
            yield world.render_frame()

    def simulate_rig(self, sequence_index: int) -> Iterator[SimulatedFrame]:
        """Simulate 10 s of 3 to 6 people around a robot with 3 cameras and drifting odometry."""
        rng = self._create_rng("rig", sequence_index)
        camera_rig = sample_fan_rig(rng, sequence_index, REDUCED_RATE)
        world = World(rng, self._simulator, self._gaits, camera_rig)
        person_count = 6 - sequence_index % 4
        crowd = Crowd(rng, world, person_count, camera_rig.half_fov, low=(-2, -6), high=(9, 6))
        world.odometry = DriftingOdometry(rng)
        for time, elapsed in world.iterate_steps(_RIG_DURATION):
            crowd.advance(time, elapsed)
            yield world.render_frame()

    def simulate_opposite(self, sequence_index: int) -> Iterator[SimulatedFrame]:
        """Simulate 6 s of 1 to 3 people who walk between two fixed cameras that face each other."""
        rng = self._create_rng("opposite", sequence_index)
        baseline = rng.uniform(6, 7.5)
        camera_rig = sample_opposite_rig(rng, sequence_index, REDUCED_RATE, baseline)
        world = World(rng, self._simulator, self._gaits, camera_rig)
        low, high = (2.0, -1.1), (baseline - 2, 1.1)
        while len(world.people) < (2, 3, 1, 2)[sequence_index % 4]:
            position = rng.uniform(low, high)
            if all(np.linalg.norm(position - other.position) > 0.8 for other in world.people):
                speed = rng.uniform(*WALKING_SPEED_RANGE)
                world.add_person(Agent(position, rng.uniform(-np.pi, np.pi), speed))
        reserved = np.vstack([make_grid(low, high), make_grid((0, 0), (baseline, 0))])
        furniture = world.add_room(reserved, list(reserved), 20)
        for _, elapsed in world.iterate_steps(_OPPOSITE_DURATION):
            for person in world.people:
                if person.has_arrived:  # pauses for a mean of 0.5 s
                    person.goal = rng.uniform(low, high) if rng.random() < 2 * elapsed else None
            steer_agents(world.people, furniture, elapsed)
            yield world.render_frame()

    def simulate_return(self, sequence_index: int) -> Iterator[SimulatedFrame]:
        """Simulate 3 people who leave the view, and return about 20 s later with a newcomer.

        They return in a random order, and to each other's positions. The newcomer is person 3.
        """
        rng, mount, world = self._create_world("return", sequence_index, rate=REDUCED_RATE)
        bearings = mount.half_fov * np.array([-0.6, -0.2, 0.2, 0.6])
        distances = rng.uniform((2, 3.5, 2, 3.5), (3, 4.5, 3, 4.5))
        positions = distances[:, None] * heading_to_vector(bearings)
        exits = np.array([(-0.5, -3.2), (-0.5, -2.0), (-0.5, 2.0), (-0.5, 3.2)])
        for position in (*positions[:3], exits[3]):
            world.add_person(Agent(position, rng.uniform(-np.pi, np.pi), rng.uniform(0.9, 1.4)))
        floor = make_grid((-0.5, -3.2), (4.5, 3.2))
        furniture = world.add_room(floor, list(floor), 20)
        return_times, destinations = _RETURN_TIME + 1.5 * rng.permutation(4), positions[::-1]
        for time, elapsed in world.iterate_steps(_RETURN_DURATION):
            for index, person in enumerate(world.people):
                person.goal = (exits if time < return_times[index] else destinations)[index]
                if time < _DEPARTURE_TIME or person.has_arrived:
                    person.goal = None
            steer_agents([world.robot, *world.people], furniture, elapsed)
            yield world.render_frame()

    def simulate_fall(self, sequence_index: int) -> Iterator[SimulatedFrame]:
        """Simulate a person who walks, falls and gets up. `FALLS` cycles by `sequence_index`."""
        rng, mount, world = self._create_world("fall", sequence_index, rate=REDUCED_RATE)
        return simulate_action(rng, world, mount, FALLS[sequence_index % len(FALLS)])

    def simulate_activity(self, sequence_index: int) -> Iterator[SimulatedFrame]:
        """Do as `simulate_fall` for `ACTIVITIES`, none of which is a fall."""
        rng, mount, world = self._create_world("activity", sequence_index, rate=REDUCED_RATE)
        return simulate_action(rng, world, mount, ACTIVITIES[sequence_index % len(ACTIVITIES)])

    def _create_rng(self, scenario_name: str, sequence_index: int) -> Generator:
        """Create a sequence's generator. `scenario_name` is part of the seed, so it is fixed."""
        return np.random.default_rng([self._seed, sequence_index, *scenario_name.encode()])

    def _create_world(
        self,
        scenario_name: str,
        sequence_index: int,
        height: float | None = None,
        rate: float = FRAME_RATE,
    ) -> tuple[Generator, CameraMount, World]:
        """Create a sequence's world, with one camera."""
        rng = self._create_rng(scenario_name, sequence_index)
        camera_rig = sample_single_rig(rng, sequence_index, rate, height)
        world = World(rng, self._simulator, self._gaits, camera_rig)
        return rng, camera_rig.cameras[0].mount, world

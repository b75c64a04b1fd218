"""People who cross, stop and start in front of a robot that weaves through a furnished room."""

import numpy as np
from numpy.random import Generator

from humannet_ros.synthetic.scenarios.agent import (
    WALKING_SPEED_RANGE,
    Agent,
    heading_to_vector,
    is_free,
    make_grid,
    steer_agents,
)
from humannet_ros.synthetic.scenarios.world import World


class Crowd:
    """Adds people and a room to `world`, and moves them and the robot.

    Args:
        rng: The sequence's generator.
        world: A world without people.
        person_count: Number of people; one stands still if there are more than 3.
        half_fov: The people keep within this bearing from the robot's heading, radians.
        low: Minimum x and y of the floor on which the people walk, meters.
        high: Its maximum x and y.
    """

    def __init__(
        self,
        rng: Generator,
        world: World,
        person_count: int,
        half_fov: float,
        *,
        low: tuple[float, float] = (-1.0, -4.0),
        high: tuple[float, float] = (9.0, 4.0),
    ) -> None:
        self._rng, self._world, self._half_fov = rng, world, half_fov
        self._low, self._high = low, high
        while len(world.people) < person_count:
            position = rng.uniform(2, 6) * heading_to_vector(half_fov * rng.uniform(-0.9, 0.9))
            if all(np.linalg.norm(position - other.position) > 0.8 for other in world.people):
                heading, speed = rng.uniform(-np.pi, np.pi), rng.uniform(*WALKING_SPEED_RANGE)
                world.add_person(Agent(position, heading, speed))
        positions = np.array([person.position for person in world.people])
        enclosed = make_grid(low, high)
        self._furniture = world.add_room(enclosed, [*make_grid((0, 0), (4, 0)), *positions], 20)
        world.robot.cruise_speed = rng.uniform(0.2, 0.5)
        self._weave_phase = rng.uniform(0, 2 * np.pi)
        self._resume_times = rng.uniform(-4, 1.5, person_count)
        if person_count > 3:
            self._resume_times[0] = np.inf

    def advance(self, time: float, elapsed: float) -> None:
        """Move the robot and the people by `elapsed` seconds, at `time` seconds from the start."""
        rng, robot, people = self._rng, self._world.robot, self._world.people
        weave = 0.35 * np.sin(0.8 * time + self._weave_phase)
        robot.goal = robot.position + heading_to_vector(weave)
        for index, person in enumerate(people):
            if person.goal is not None and person.has_arrived:
                person.goal = None
                self._resume_times[index] = time + rng.uniform(1, 2.5) * (rng.random() < 0.35)
            if person.goal is None and time >= self._resume_times[index]:
                goal = self._sample_crossing_goal(person).clip(self._low, self._high)
                person.goal = goal if is_free(goal, self._furniture) else None
        steer_agents([robot, *people], self._furniture, elapsed)

    def _sample_crossing_goal(self, person: Agent) -> np.ndarray:
        """Sample a goal in the opposite half of the robot's view, so that paths cross in view."""
        rng, robot = self._rng, self._world.robot
        left = heading_to_vector(robot.heading + np.pi / 2)
        is_left = (person.position - robot.position) @ left > 0
        bearing = self._half_fov * rng.uniform(0.2, 0.9) * (-1 if is_left else 1)
        return robot.position + rng.uniform(2.5, 6) * heading_to_vector(robot.heading + bearing)

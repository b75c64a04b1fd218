"""Planar agents (people and robots) that steer toward a goal and avoid collisions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from humannet_ros.synthetic.bodies.rig import make_rotation

_HEADING_OFFSETS = np.linspace(-np.pi, np.pi, 37)[:-1]  # radians; the middle element is 0
_LOOKAHEAD_TIMES = np.array([0.25, 0.5, 0.8, 1.2, 1.6])  # seconds
_PREFERRED_CLEARANCE = 0.25  # meters
_ACCELERATION, _DECELERATION = 1.2, 1.8  # m/s^2
_TURN_TIME_CONSTANT = 0.2  # seconds
_GOAL_TOLERANCE = 0.5  # meters
WALKING_SPEED_RANGE = (0.5, 1.5)
"""Cruise speeds of people, m/s."""


def heading_to_vector(heading: float | np.ndarray) -> np.ndarray:
    """Return the (..., 2) unit vectors of angles from +x."""
    return np.stack([np.cos(heading), np.sin(heading)], axis=-1)


def make_planar_pose(position: np.ndarray, heading: float) -> np.ndarray:
    """Return the (4, 4) pose of a frame on the floor at (2,) `position`, rotated by `heading`."""
    pose = np.eye(4)
    pose[:3, :3], pose[:2, 3] = make_rotation(z=heading), position
    return pose


@dataclass(eq=False)
class Agent:
    """A disc that moves along its heading, in the world frame (meters, radians, seconds).

    Attributes:
        position: (2,) center.
        heading: Angle from +x.
        cruise_speed: Preferred speed.
        speed: Current speed.
        turn_rate: Current angular velocity.
        max_turn_rate: Limit of `turn_rate` while steering.
        radius: Radius of the disc.
        goal: (2,) target position; None stops the agent.
    """

    position: np.ndarray
    heading: float
    cruise_speed: float = 0.0
    speed: float = 0.0
    turn_rate: float = 0.0
    max_turn_rate: float = 2.0
    radius: float = 0.25
    goal: np.ndarray | None = None

    @property
    def velocity(self) -> np.ndarray:
        """(2,) m/s."""
        return self.speed * heading_to_vector(self.heading)

    @property
    def has_arrived(self) -> bool:
        """Whether the agent is near `goal`, or has none."""
        return self.goal is None or bool(
            np.linalg.norm(self.goal - self.position) < _GOAL_TOLERANCE
        )

    def advance(self, elapsed: float) -> None:
        """Integrate the current speed and turn rate over `elapsed` seconds."""
        self.heading += self.turn_rate * elapsed
        self.position = self.position + self.velocity * elapsed

    def _update_speed(self, target_speed: float, elapsed: float) -> None:
        """Move `speed` toward `target_speed` within the acceleration limits."""
        self.speed += min(
            max(target_speed - self.speed, -_DECELERATION * elapsed), _ACCELERATION * elapsed
        )

    def steer(self, others: Sequence["Agent"], furniture: np.ndarray, elapsed: float) -> None:
        """Move toward `goal`, avoiding `others` and the (N, 3) `furniture` discs (x, y, radius)."""
        discs = np.vstack([furniture, *([*other.position, other.radius] for other in others)])
        velocities = np.vstack([0 * furniture[:, :2], *(other.velocity for other in others)])

        def compute_clearance(positions: np.ndarray, times: np.ndarray) -> np.ndarray:
            centers = discs[:, :2] + times[:, None, None] * velocities
            clearances = np.linalg.norm(positions[..., None, :] - centers, axis=-1) - discs[:, 2]
            return clearances.min(axis=-1, initial=np.inf) - self.radius

        heading_offset = target_speed = 0.0
        if self.goal is not None:
            directions = heading_to_vector(self.heading + _HEADING_OFFSETS)
            paths = (
                self.position
                + directions[:, None] * (max(self.cruise_speed, 0.6) * _LOOKAHEAD_TIMES)[:, None]
            )
            clearances = compute_clearance(paths, _LOOKAHEAD_TIMES)
            proximity_cost = (
                np.maximum(1 - clearances / _PREFERRED_CLEARANCE, 0) / _LOOKAHEAD_TIMES
            ).sum(axis=1)
            to_goal = (self.goal - self.position) / (
                np.linalg.norm(self.goal - self.position) + 1e-9
            )
            goal_angles = np.arccos(np.clip(directions @ to_goal, -1, 1))
            heading_offset = _HEADING_OFFSETS[
                (goal_angles + 0.3 * np.abs(_HEADING_OFFSETS) + 0.6 * proximity_cost).argmin()
            ]
            is_clear = clearances[len(_HEADING_OFFSETS) // 2, :2].min() > 0
            target_speed = self.cruise_speed * max(np.cos(heading_offset / 2) ** 2, 0.2) * is_clear
        turn_rate = np.clip(2.5 * heading_offset, -self.max_turn_rate, self.max_turn_rate)
        self.turn_rate += (turn_rate - self.turn_rate) * min(elapsed / _TURN_TIME_CONSTANT, 1)
        self._update_speed(target_speed, elapsed)
        next_position = self.position + self.speed * elapsed * heading_to_vector(
            self.heading + self.turn_rate * elapsed
        )
        current_clearance, next_clearance = compute_clearance(
            np.array([self.position, next_position]), np.zeros(2)
        )
        if next_clearance < min(current_clearance, 0):
            self.speed = 0.0
        self.advance(elapsed)


def steer_agents(agents: Sequence[Agent], furniture: np.ndarray, elapsed: float) -> None:
    """Steer each of `agents` around the others; see `Agent.steer`."""
    for agent in agents:
        agent.steer([other for other in agents if other is not agent], furniture, elapsed)


def make_grid(low: tuple[float, float], high: tuple[float, float]) -> np.ndarray:
    """Return (N, 2) positions, at most 1 m apart, that cover the rectangle `low` to `high`."""
    axes = (np.linspace(a, b, int(b - a) + 2) for a, b in zip(low, high, strict=True))
    return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)


def is_free(position: np.ndarray, furniture: np.ndarray) -> bool:
    """Return whether (2,) `position` is over 0.5 m from each of the (N, 3) `furniture` discs."""
    return bool((np.linalg.norm(furniture[:, :2] - position, axis=1) > furniture[:, 2] + 0.5).all())

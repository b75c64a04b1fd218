"""One person who performs an action in front of a stationary robot."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from humannet_ros.synthetic.bodies.actions import sample_action
from humannet_ros.synthetic.bodies.rig import make_rotation
from humannet_ros.synthetic.scenarios.agent import WALKING_SPEED_RANGE, Agent, heading_to_vector
from humannet_ros.synthetic.scenarios.world import SimulatedFrame, World
from humannet_ros.synthetic.scenes.layout import CameraMount

_LEAD_DURATION, _TAIL_DURATION = 1.4, 1.2  # seconds before and after the action
_BYSTANDER_FRACTION = 0.3
_BODY_RADIUS = 0.9  # meters of floor around `Action.center`


def simulate_action(
    rng: Generator, world: World, mount: CameraMount, action_name: str
) -> Iterator[SimulatedFrame]:
    """Simulate person 0 performing `action_name`, at any heading, where the floor is in view.

    In some sequences a bystander stands nearby. `world` must have no people.
    """
    world.add_person(person := Agent(np.zeros(2), rng.uniform(-np.pi, np.pi)))
    animator = world.animators[0]
    action = sample_action(rng, animator.walk, action_name)
    distance = max(_compute_nearest_floor_range(mount) + _BODY_RADIUS, 2.5) + rng.uniform(0, 1.2)
    bearing = mount.half_fov * rng.uniform(-0.4, 0.4)
    center, rotation = distance * heading_to_vector(bearing), make_rotation(z=person.heading)
    start = center - rotation[:2, :2] @ action.center
    world.meshes += [prop.transform((*start, 0), rotation) for prop in action.props]
    person.speed = rng.uniform(*WALKING_SPEED_RANGE) * action.starts_walking
    person.position = start - _LEAD_DURATION * person.velocity

    ring = center + _BODY_RADIUS * heading_to_vector(np.arange(8) * np.pi / 4)
    reserved = [*np.linspace(person.position, start, 4), *ring, *np.linspace(0, center, 6)]
    if rng.random() < _BYSTANDER_FRACTION:
        position = center + 1.8 * heading_to_vector(person.heading + rng.uniform(-2, 2))
        world.add_person(Agent(position, rng.uniform(-np.pi, np.pi)))
        reserved.append(position)
    world.add_room(np.array(reserved), reserved, 14)

    for _, elapsed in world.iterate_steps(_LEAD_DURATION):
        person.advance(elapsed)
        yield world.render_frame()
    animator.start_action(action.keyframes)
    for _ in world.iterate_steps(action.duration + _TAIL_DURATION):
        yield world.render_frame()


def _compute_nearest_floor_range(mount: CameraMount) -> float:
    """Return the horizontal distance to the floor at the image's bottom edge, meters."""
    pitch_down = np.arcsin(-mount.up[2])
    half_vertical_fov = np.arctan(mount.camera.height / 2 / mount.camera.fy)
    return float(mount.height / np.tan(pitch_down + half_vertical_fov))

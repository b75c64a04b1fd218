"""The floor, in rendered rooms."""

import numpy as np
import pytest

from humannet_ros.geometry.floor import fit_floor
from humannet_ros.synthetic import sensors
from humannet_ros.synthetic.bodies.rig import make_rotation
from humannet_ros.synthetic.meshes import make_box
from humannet_ros.synthetic.scenes.layout import CameraMount
from humannet_ros.synthetic.z_buffer import ZBuffer

ROOM = make_box((2, 0, 1.5), (9, 8, 3))
TABLE = make_box((1.8, 0.6, 0.7), (1, 1.2, 0.05))


def render_room(camera, height, pitch_down, sensor="ideal"):
    mount = CameraMount(
        camera, make_rotation(z=0.1) @ make_rotation(x=pitch_down) @ (0, -1, 0), height
    )
    z_buffer = ZBuffer(camera, mount.camera_from_world)
    for mesh in (ROOM, TABLE):
        z_buffer.draw_mesh(mesh, 0)
    dark = np.zeros(z_buffer.disparity.shape, bool)
    rng = np.random.default_rng(0)
    return sensors.simulate_depth(rng, sensor, z_buffer.disparity, dark, camera.fx), mount.up


@pytest.mark.parametrize("sensor", sensors.SENSOR_FRACTIONS)
@pytest.mark.parametrize(("height", "pitch_down"), [(0.3, 0), (1.2, 0.2), (2.2, 0.5)])
def test_the_floor_is_found_from_a_rough_up(camera, sensor, height, pitch_down):
    depth, up = render_room(camera, height, pitch_down, sensor)
    floor = fit_floor(depth, camera, make_rotation(x=0.1, z=-0.1) @ up)
    assert floor.height == pytest.approx(height, abs=0.05)
    assert floor.up @ up > np.cos(np.radians(2))


def test_no_floor_when_looking_up_or_blind(camera):
    depth, up = render_room(camera, 1.2, -0.5)
    assert fit_floor(depth, camera, up) is None
    assert fit_floor(0 * depth, camera, up) is None


def test_the_pipeline_reports_the_floor_of_a_stamped_frame(depth_pipeline, camera):
    depth, _ = render_room(camera, 0.9, 0.2)
    floor = depth_pipeline.perceive(depth, camera, stamp=0.0).floor
    assert floor.height == pytest.approx(0.9, abs=0.01)

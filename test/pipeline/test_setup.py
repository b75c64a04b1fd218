"""A wrong depth unit, intrinsics, frame or roll gives the right people or an error."""

from dataclasses import replace

import numpy as np
import pytest

from humannet_ros import Camera, Config
from humannet_ros.errors import InputError, SetupError
from humannet_ros.geometry.camera import check_intrinsics
from humannet_ros.geometry.mounting import rotate_by_quarter_turns
from humannet_ros.geometry.transforms import invert_transform
from humannet_ros.pipeline.color_roll import ColorRollEstimator
from humannet_ros.pipeline.devices import load_check_frame
from humannet_ros.structures.frame import Frame
from humannet_ros.synthetic.bodies.rig import make_rotation
from humannet_ros.synthetic.meshes import make_box
from humannet_ros.synthetic.scenes.layout import CameraMount
from humannet_ros.synthetic.z_buffer import ZBuffer

DEPTH, CAMERA = load_check_frame()
MOUNT = CameraMount(CAMERA, make_rotation(x=0.3) @ (0, -1, 0), 1.0)
WRONG_SCALES = [0.0001, 0.0002, 0.00025, 0.0005, 0.01]


def encode(meters, depth_scale):
    units = np.rint(meters / depth_scale)
    return np.where(units < 2**16, units, 0).astype(np.uint16)


@pytest.fixture(scope="module")
def empty_room():
    z_buffer = ZBuffer(CAMERA, MOUNT.camera_from_world)
    z_buffer.draw_mesh(make_box((1, 0, 1.5), (6, 6, 3)), 0)
    return 1 / z_buffer.disparity


@pytest.mark.parametrize("depth_scale", WRONG_SCALES)
def test_an_unstated_unit_is_an_error_and_a_stated_one_is_used(depth_pipeline, depth_scale):
    expected = depth_pipeline.process(DEPTH, CAMERA)
    depth = encode(DEPTH / 1000, depth_scale)
    with pytest.raises(SetupError, match="depth_scale"):
        depth_pipeline.process(depth, CAMERA)
    stated = depth_pipeline.process(depth, CAMERA, depth_scale=depth_scale)
    depth_pipeline.configure(Config(mode="depth", depth_scale=depth_scale))
    overridden = depth_pipeline.process(depth, CAMERA, depth_scale=0.001)
    for people in (stated, overridden):
        ranges = [sorted(person.joints[0, 2] for person in each) for each in (people, expected)]
        np.testing.assert_allclose(*ranges, atol=0.05)


def test_float_millimeters_are_an_error_until_depth_scale_is_given(depth_pipeline):
    depth = DEPTH.astype(np.float32)
    with pytest.raises(SetupError, match=r"depth_scale.*0\.001"):
        depth_pipeline.process(depth, CAMERA)
    assert len(depth_pipeline.process(depth, CAMERA, depth_scale=0.001)) == 3


def test_a_stream_in_the_wrong_unit_fails_once_people_enter_and_stays_failed(
    depth_pipeline, empty_room
):
    empty, occupied = encode(empty_room, 0.00025), encode(DEPTH / 1000, 0.00025)
    assert depth_pipeline.perceive(empty, CAMERA, stamp=0.0).people == []
    with pytest.raises(SetupError, match="depth_scale"):
        list(
            depth_pipeline.perceive_frames(
                Frame(stamp=index / 30, depth=occupied, camera=CAMERA) for index in range(1, 21)
            )
        )
    with pytest.raises(SetupError, match="depth_scale"):
        depth_pipeline.perceive(empty, CAMERA, stamp=1.0)


@pytest.mark.parametrize("depth_scale", [0.0002, 0.00025, 0.0005])
def test_the_floor_height_reveals_the_unit_of_an_empty_room(
    depth_pipeline, empty_room, depth_scale
):
    pose = invert_transform(MOUNT.camera_from_world)
    assert depth_pipeline.process(encode(empty_room, 0.001), CAMERA, fixed_from_camera=pose) == []
    with pytest.raises(InputError, match=f"only at {depth_scale:g} m.*depth_scale"):
        depth_pipeline.process(encode(empty_room, depth_scale), CAMERA, fixed_from_camera=pose)


def test_the_floor_height_is_checked_when_the_pose_arrives_late(depth_pipeline, empty_room):
    depth, pose = encode(empty_room, 0.0005), invert_transform(MOUNT.camera_from_world)
    assert not depth_pipeline.perceive(depth, CAMERA, stamp=0.0).fault
    assert (
        "depth_scale"
        in depth_pipeline.perceive(depth, CAMERA, stamp=0.1, fixed_from_camera=pose).fault
    )


def test_a_frame_without_valid_depth_is_not_an_empty_room(depth_pipeline):
    assert "blind" in depth_pipeline.perceive(0 * DEPTH, CAMERA).fault
    with pytest.raises(InputError, match="blind"):
        depth_pipeline.process(0 * DEPTH, CAMERA)


@pytest.mark.parametrize("pitch", [0.0, 0.3, 0.8])
def test_the_pose_of_a_link_frame_is_an_error(depth_pipeline, pitch):
    pose = np.eye(4)
    pose[:3, :3] = make_rotation(y=pitch)
    frame = Frame(depth=DEPTH, camera=CAMERA, frame_id="camera_link", fixed_from_camera=pose)
    with pytest.raises(SetupError, match=r"'camera_link'.*optical_frame"):
        depth_pipeline.perceive_frame(frame)


def test_a_roll_is_adopted_alike_with_and_without_prefetching(depth_pipeline):
    depth, camera, rotation = rotate_by_quarter_turns(DEPTH, CAMERA, 1)
    frames = [Frame(stamp=index / 30, depth=depth, camera=camera) for index in range(4)]
    prefetched = list(depth_pipeline.perceive_frames(frames))
    depth_pipeline.reset()
    for frame, expected in zip(frames, prefetched, strict=True):
        perception = depth_pipeline.perceive_frame(frame)
        assert len(perception.people) == len(expected.people) == 3
        assert (perception.up @ rotation)[1] < -0.9
        np.testing.assert_allclose(perception.people[0].joints, expected.people[0].joints)


def test_color_adopts_a_roll_from_a_moving_person_but_not_from_a_lying_one(make_person):
    roll, estimator = np.eye(4), ColorRollEstimator()
    roll[:3, :3] = make_rotation(z=np.pi / 2)
    first, second = (make_person((x, 0, 3), score=0.99).transformed(roll) for x in (0, 1))
    assert not any(estimator.update([first]) for _ in range(10))
    assert estimator.update([second])
    np.testing.assert_allclose(estimator.up, roll[:3, :3] @ (0, -1, 0), atol=1e-6)


def test_color_keeps_an_upright_camera_upright(make_person):
    roll, estimator = np.diag([-1.0, -1, 1, 1]), ColorRollEstimator()
    person = make_person(score=0.99)
    assert not estimator.update([person])
    assert not estimator.update([person.transformed(roll)])
    assert estimator.up is None


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"cx": 160.0, "cy": 120.0}, "principal point.*320x240"),
        ({"width": 848, "cx": 319.5}, "principal point.*640x480"),
        ({"cx": 639.5, "cy": 359.5}, "principal point.*1280x720"),
        ({"cx": 0.5, "cy": 0.5}, "principal point.*pixels"),
        ({"fy": 4.8}, "fy=4.8"),
        ({"fx": 62.7, "fy": 49.1}, "fx=62.7"),
        ({"fx": 0.82, "fy": 1.09}, "fx=0.82"),
    ],
)
def test_impossible_intrinsics_are_an_error(depth_pipeline, changes, cause):
    camera = replace(Camera(640, 480, 525.0, 525.0, 319.5, 239.5), **changes)
    with pytest.raises(SetupError, match=cause):
        depth_pipeline.process(np.zeros((camera.height, camera.width), np.uint16), camera)


def test_only_a_declared_region_of_interest_may_look_like_another_resolution():
    check_intrinsics(Camera(400, 300, 525.0, 525.0, 79.5, 139.5))
    check_intrinsics(replace(Camera(320, 240, 525.0, 525.0, 319.5, 239.5, is_roi=True), fx=520.0))
    with pytest.raises(SetupError, match="is_roi"):
        check_intrinsics(Camera(320, 240, 525.0, 525.0, 319.5, 239.5))


def test_a_misspelled_person_field_is_an_error(make_person):
    assert make_person().updated(score=0.5).score == 0.5
    with pytest.raises(TypeError, match="scroe"):
        make_person().updated(scroe=0.5)

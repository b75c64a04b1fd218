"""The depth estimator with the bundled weights, on simulated people with known ground truth."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from humannet_ros import Camera, Config, Pipeline
from humannet_ros.depth.estimator import DepthEstimator
from humannet_ros.errors import InputError
from humannet_ros.geometry.skeleton import JOINTS, LIMBS, PARTS
from humannet_ros.pipeline.devices import create_network_loader, load_check_frame
from humannet_ros.synthetic.bodies.actor import create_actor
from humannet_ros.synthetic.bodies.rig import make_rotation
from humannet_ros.synthetic.meshes import make_box
from humannet_ros.synthetic.scenes.layout import CameraMount

CAMERA = Camera(640, 480, 525, 525, 319.5, 239.5)
ROOM = make_box((2, 0, 1.5), (9, 8, 3))
LIMITS = {"min_score": Config().min_score, "max_people": 32}


@pytest.fixture(scope="module")
def estimator():
    return DepthEstimator.from_loader(create_network_loader(Config(), "cpu"))


@pytest.fixture(scope="module")
def render_people(standing_simulator):
    """Render an adult with the left arm extended at each (x, y, yaw); yaw 0 faces away."""
    bank, rng = standing_simulator.bank, np.random.default_rng(0)
    body = next(b for b in (bank.sample_body(rng) for _ in range(50)) if 0.97 < b.scale < 1.05)
    pose = np.tile(np.eye(3), (19, 1, 1))
    pose[3:6], pose[9:12] = make_rotation(x=0.7), make_rotation(x=-0.15)
    actor = create_actor(bank, body, pose)

    def render(*poses, pitch=0.05):
        mount = CameraMount(CAMERA, make_rotation(x=pitch) @ (0, -1, 0), 1.1)
        actors = [actor.transform(*pose) for pose in poses]
        noise_rng = np.random.default_rng(1)
        return standing_simulator.render_scene(noise_rng, mount, actors, [ROOM], "structured_light")

    return render


@pytest.mark.parametrize(("yaw", "heading"), [(0, 1), (np.pi, -1)])
def test_left_and_right_are_person_centric(shipped_pipeline, render_people, yaw, heading):
    scene = render_people((3, 0, yaw))
    (person,), (expected,) = shipped_pipeline.process(scene.depth, CAMERA), scene.people
    assert np.linalg.norm(person.joints - expected.joints, axis=1).mean() < 0.06
    assert np.linalg.norm(person.body - expected.body, axis=1).mean() < 0.07
    assert heading * person.joints[JOINTS.index("left_wrist"), 0] < -0.35
    assert heading * person.box.axes[2, 0] > 0.9


def test_box_body_joints_and_frames_are_consistent(shipped_pipeline, render_people):
    scene = render_people((2.8, 0.4, 2.5), pitch=0.15)
    (person,) = shipped_pipeline.process(scene.depth, CAMERA)
    assert person.body.shape == (4096, 3)
    assert person.box.contains(person.body, margin=1e-4).all()
    assert not person.box.contains(person.body, margin=-0.01).all()
    assert person.box.axes[:, 2] @ scene.up > 0.99
    np.testing.assert_allclose(person.pixels, CAMERA.project(person.joints))
    head = person.body[person.parts == PARTS.index("head")].mean(axis=0)
    assert np.linalg.norm(head - person.joints[JOINTS.index("head")]) < 0.05
    frames = Rotation.from_quat(person.orientations).as_matrix()
    for limb in LIMBS:
        bone = person.joints[limb + 1] - person.joints[limb]
        assert -frames[limb, :, 2] @ bone > 0.999 * np.linalg.norm(bone)


def test_adjacent_people_are_each_detected_once(shipped_pipeline, render_people):
    scene = render_people(*((3.2 + 0.2 * (i % 2), 0.7 * (i - 2), np.pi) for i in range(5)))
    people = shipped_pipeline.process(scene.depth, CAMERA)
    assert [person.id for person in people] == [1, 2, 3, 4, 5]
    actual = np.array(sorted(person.joints[0].tolist() for person in people))
    expected = np.array(sorted(person.joints[0].tolist() for person in scene.people))
    assert np.linalg.norm(actual - expected, axis=1).max() < 0.1


def test_max_people_keeps_the_highest_scores(estimator, render_people):
    inputs = CAMERA.undistort(render_people((3, -1, 0), (3, 0, 0), (3, 1, 0)).depth)
    scores = [person.score for person in estimator.estimate(*inputs, **LIMITS).people]
    limited = estimator.estimate(*inputs, **LIMITS | {"max_people": 2}).people
    assert len(scores) == 3
    assert [person.score for person in limited] == sorted(scores, reverse=True)[:2]


@pytest.mark.parametrize(("error_degrees", "is_disputed"), [(10, False), (60, True)])
def test_given_up_is_used_unless_the_image_contradicts_it(
    estimator, render_people, error_degrees, is_disputed
):
    scene = render_people((3, 0, 0))
    up = Rotation.from_euler("x", error_degrees, degrees=True).apply(scene.up)
    estimate = estimator.estimate(*CAMERA.undistort(scene.depth), up=up, **LIMITS)
    assert estimate.up_disputed is is_disputed
    assert estimate.up @ (scene.up if is_disputed else up) > 0.99
    assert len(estimate.people) == 1


def test_up_is_predicted_and_not_disputed_when_absent(estimator, render_people):
    scene = render_people((3, 0, 0), pitch=0.3)
    estimate = estimator.estimate(*CAMERA.undistort(scene.depth), **LIMITS)
    assert estimate.up @ scene.up > 0.99
    assert not estimate.up_disputed


def test_truncated_person_is_completed_outside_the_image(shipped_pipeline, render_people):
    scene = render_people((1.2, 0, np.pi), pitch=-0.15)
    (person,) = shipped_pipeline.process(scene.depth, CAMERA)
    ankle, neck = JOINTS.index("left_ankle"), JOINTS.index("neck")
    assert person.pixels[ankle, 1] > CAMERA.height
    assert person.visibility[ankle] < 0.5 < person.visibility[neck]
    assert np.linalg.norm(person.joints[ankle] - scene.people[0].joints[ankle]) < 0.3


def test_empty_room_has_no_detections(shipped_pipeline, render_people):
    assert shipped_pipeline.process(render_people().depth, CAMERA) == []


@pytest.mark.parametrize("value", [0, np.nan, np.inf, -np.inf, -1, 1e30])
def test_image_without_valid_depth_has_no_detections(estimator, value):
    inputs = CAMERA.undistort(np.full((480, 640), value, np.float32))
    assert estimator.estimate(*inputs, **LIMITS).people == []


def test_input_image_is_not_modified(shipped_pipeline, render_people):
    depth = render_people((3, 0, 0)).depth
    depth[:5] = np.nan
    original = depth.copy()
    shipped_pipeline.process(depth, CAMERA)
    np.testing.assert_array_equal(depth, original)


@pytest.mark.parametrize(
    ("depth", "options", "message"),
    [
        (np.zeros((240, 320), np.uint16), {}, "320x240.*640x480"),
        (np.zeros((480, 640, 3), np.uint16), {}, "one channel"),
        (np.zeros((480, 640), np.uint8), {}, "uint8"),
        (np.zeros((480, 640)), {"stamp": np.nan}, "stamp"),
        (np.zeros((480, 640)), {"fixed_from_camera": np.zeros((4, 4))}, "rigid"),
    ],
)
def test_invalid_arguments_are_named(shipped_pipeline, depth, options, message):
    with pytest.raises(InputError, match=message):
        shipped_pipeline.process(depth, CAMERA, **options)


def test_parallel_frames_match_sequential_frames_until_an_invalid_one():
    depth, camera = load_check_frame()
    frames = [
        {"depth": np.roll(depth, 2 * i, axis=1), "camera": camera, "stamp": i / 30}
        for i in range(8)
    ]
    pipeline = Pipeline(Config(device="cpu", mode="depth"), recorded=True)
    sequential_results = [pipeline.process(**inputs) for inputs in frames]
    pipeline.reset()
    results = pipeline.perceive_many([*frames, {"depth": depth}, frames[0]])
    for expected in sequential_results:
        actual = next(results).people
        assert [person.id for person in actual] == [person.id for person in expected] != []
        np.testing.assert_allclose([p.joints for p in actual], [p.joints for p in expected])
    with pytest.raises(InputError, match="camera"):
        next(results)

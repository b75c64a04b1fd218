"""Image health checks under the default limits, on rendered and on real images."""

import cv2
import numpy as np
import pytest

from humannet_ros.geometry.transforms import invert_transform
from humannet_ros.pipeline.health import HealthLimits, ImageHealthCheck
from humannet_ros.synthetic import sensors
from humannet_ros.synthetic.meshes import make_box
from humannet_ros.synthetic.z_buffer import ZBuffer

LIMITS = HealthLimits()
RATE = 30
SHAPE = (240, 320)
ODOM_FROM_CAMERA = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0.9], [0, 0, 0, 1]])
NOISY_SENSORS = ("structured_light", "active_stereo", "time_of_flight")
_Y, _X = np.mgrid[-1:1:240j, -1:1:320j]
SQUARED_RADIUS = _X**2 + _Y**2


@pytest.fixture
def render_room(camera):
    """Render a furnished room in meters, rounded to 1 mm, with new sensor noise in each call."""
    z_buffer = ZBuffer(camera, invert_transform(ODOM_FROM_CAMERA))
    z_buffer.draw_mesh(make_box((1, 0, 1.5), (8, 8, 3)), 0)
    z_buffer.draw_mesh(make_box((2.5, 0.7, 0.6), (0.5, 1, 1.2)), 0)
    noise_rng = np.random.default_rng(0)

    def render(sensor="structured_light"):
        is_dark, sensor_rng = np.zeros(SHAPE, bool), np.random.default_rng(1)
        depth = sensors.simulate_depth(
            sensor_rng, sensor, z_buffer.disparity, is_dark, camera.fy, noise_rng
        )
        return depth.round(3)

    return render


def check_sequence(images, limits=LIMITS, rate=RATE):
    """Return the fault of each depth or color image of a stream."""
    health = ImageHealthCheck()
    return [
        (health.check_depth if image.ndim == 2 else health.check_color)(image, index / rate, limits)
        for index, image in enumerate(images)
    ]


def cover_image(depth, fraction, value=0.0, quarter_turns=1):
    """Return a copy with `fraction` of the pixels, from one side, set to `value`."""
    covered = depth.copy()
    rows = np.rot90(covered, quarter_turns)
    rows[: round(fraction * len(rows))] = value
    return covered


def make_rgb(gray, noise=0.0):
    pixels = gray[..., None] + np.random.default_rng(0).normal(0, noise, (*SHAPE, 3))
    return pixels.clip(0, 255).round().astype(np.uint8)


def draw_rectangles():
    gray, rng = np.full(SHAPE, 110.0), np.random.default_rng(0)
    for top, left, height, width in rng.integers(20, (200, 280, 120, 90), (8, 4)):
        gray[top : top + height, left : left + width] = rng.uniform(20, 230)
    return gray


@pytest.mark.parametrize("value", [0.0, 0.3], ids=["invalid", "at 0.3 m"])
@pytest.mark.parametrize("fraction", [0.6, 0.8, 0.93, 1.0])
def test_cover_is_a_fault_from_its_first_frame_until_it_is_removed(render_room, fraction, value):
    first, second = render_room(), render_room()
    for quarter_turns in range(4):
        covered = [cover_image(depth, fraction, value, quarter_turns) for depth in (first, second)]
        faults = check_sequence([first, *covered * 10, second], rate=0.5)
        assert faults[0] == faults[-1] == ""
        assert all("blind" in fault for fault in faults[1:-1])


def test_scattered_depth_loss_is_a_fault(render_room):
    is_kept = np.random.default_rng(0).random(SHAPE) < 0.2
    assert "lost" in check_sequence([render_room(), render_room() * is_kept])[1]


def test_partly_removed_cover_remains_a_fault(render_room):
    images = [cover_image(render_room(), fraction) for fraction in (0, 1, 0.7, 0.6, 0.1)]
    assert [bool(fault) for fault in check_sequence(images)] == [0, 1, 1, 1, 0]


def test_gradual_loss_is_a_fault_only_when_severe(render_room):
    depth = render_room()
    fractions = np.linspace(0, 0.9, 2 * RATE)
    faults = check_sequence([cover_image(depth, fraction) for fraction in fractions])
    assert not any(np.compress(fractions < 0.7, faults))
    assert "lost" in faults[-1]


def test_close_person_who_leaves_a_background_without_depth_is_no_fault(render_room):
    hall = cover_image(render_room(), 0.65, quarter_turns=0)
    assert check_sequence([hall, cover_image(hall, 0.6, 0.65), hall]) == ["", "", ""]


@pytest.mark.parametrize("value", [0.0, 0.12, 0.3], ids=["invalid", "on the lens", "at 0.3 m"])
def test_camera_that_starts_covered_is_blind(render_room, value):
    assert "blind" in check_sequence([cover_image(render_room(), 0.97, value)])[0]


def test_min_depth_share_zero_accepts_any_cover_that_leaves_valid_depth(render_room):
    images = [cover_image(render_room(), *cover) for cover in ((0,), (0.9,), (0.9, 0.3), (1,))]
    faults = check_sequence(images, HealthLimits(min_depth_share=0))
    assert [bool(fault) for fault in faults] == [0, 0, 0, 1]


def test_images_without_stamps_are_independent(render_room):
    health, depth = ImageHealthCheck(), render_room()
    for image in (depth, depth, cover_image(depth, 0.8)):
        assert health.check_depth(image, None, LIMITS) == ""


@pytest.mark.parametrize("value", [0.7, 2.0, 19.0])
def test_constant_depth_is_a_fault_with_or_without_holes(render_room, value):
    for is_valid in (np.ones(SHAPE, bool), render_room() > 0):
        assert "constant" in check_sequence([is_valid * np.float32(value)])[0]


def test_noise_is_a_fault_but_a_noisy_wall_is_not():
    rng = np.random.default_rng(0)
    blocks = rng.uniform(0.5, 5, (60, 80)).repeat(4, axis=0).repeat(4, axis=1)
    for noise in (rng.uniform(0.3, 8, SHAPE), rng.normal(3, 0.2, SHAPE), blocks):
        assert "noise" in check_sequence([noise.astype(np.float32)])[0]
    assert check_sequence([rng.normal(3, 0.03, SHAPE).astype(np.float32)]) == [""]


@pytest.mark.parametrize("sensor", NOISY_SENSORS)
def test_repeated_depth_is_frozen_after_the_timeout_until_it_changes(render_room, sensor):
    faults = check_sequence([render_room(sensor)] * 40 + [render_room(sensor)])
    assert not any(faults[: RATE + 1])
    assert all("frozen" in fault for fault in faults[RATE + 1 : -1])
    assert faults[-1] == ""


def test_repeated_color_is_frozen():
    assert "frozen" in check_sequence([make_rgb(draw_rectangles(), noise=2)] * 40)[-1]


def test_noise_free_simulator_at_rest_is_healthy(render_room):
    for image in (render_room("ideal"), make_rgb(draw_rectangles() + 10 * _X)):
        assert not any(check_sequence([image] * 90))


def test_frozen_timeout_zero_accepts_a_repeated_image(render_room):
    assert not any(check_sequence([render_room()] * 90, HealthLimits(frozen_timeout=0)))


def test_repeated_image_and_stamp_is_frozen_immediately(render_room):
    health, first, second = ImageHealthCheck(), render_room(), render_room()
    frames = [(first, 1.0), (first, 9.0), (second, 9.0), (second, 9.0)]
    assert ["frozen" in health.check_depth(*frame, LIMITS) for frame in frames] == [0, 0, 0, 1]


@pytest.mark.parametrize(
    ("gray", "noise"),
    [
        (np.full(SHAPE, 2), 1),
        (np.full(SHAPE, 252), 1),
        (np.full(SHAPE, 15), 12),
        (15 + np.random.default_rng(1).normal(0, 4, (240, 1)) + 0 * _X, 5),
        (12 + cv2.GaussianBlur(np.random.default_rng(1).normal(0, 30, SHAPE), (0, 0), 2), 0),
        (120 * np.exp(-2 * SQUARED_RADIUS), 0),
        (120 * np.exp(-2 * SQUARED_RADIUS), 8),
        (200 * np.clip(1 - SQUARED_RADIUS, 0, 1), 1),
        (200 * np.exp(-4 * ((_X - 1) ** 2 + _Y**2)), 2),
    ],
    ids=[
        "dark",
        "overexposed",
        "dark noise",
        "row noise",
        "blurred noise",
        "vignette",
        "noisy vignette",
        "clipped vignette",
        "light leak",
    ],
)
def test_covered_color_lens_is_blind(gray, noise):
    scene = make_rgb(draw_rectangles(), noise=2)
    before, covered, after = check_sequence([scene, make_rgb(gray, noise), scene])
    assert before == after == ""
    assert "blind" in covered


def test_dark_or_plain_color_scene_is_healthy():
    plain = 200 - 15 * SQUARED_RADIUS
    plain[100:160, 150:170] = 90
    assert check_sequence([make_rgb(0.12 * draw_rectangles(), 3), make_rgb(plain, 2)]) == ["", ""]


def test_real_depth_sequences_have_no_fault_until_covered_or_frozen(data_dir):
    directories = sorted((data_dir / "depth").glob("*/**/depth"))
    assert directories
    for directory in directories:
        paths = sorted(directory.glob("*.png"))[:12]
        images = [cv2.imread(str(path), cv2.IMREAD_UNCHANGED) / np.float32(1000) for path in paths]
        assert not any(check_sequence(images)), directory
        assert "frozen" in check_sequence(images[:1] * 40)[-1], directory
        if np.mean(images[0] > 0) > 0.3:  # the others have their background removed
            assert check_sequence([images[0], cover_image(images[0], 0.6)])[1], directory


def test_real_photos_without_people_have_no_fault(data_dir):
    paths = sorted((data_dir / "color/negatives/images").iterdir())
    assert paths
    assert not any(check_sequence(cv2.imread(str(path))[..., ::-1] for path in paths))

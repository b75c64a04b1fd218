"""Public calls convert or reject the arrays that the statically typed kernels cannot take."""

import numpy as np
import pytest

from humannet_ros import Config, Pipeline
from humannet_ros.errors import InputError
from humannet_ros.geometry.boxes import Box
from humannet_ros.pipeline.devices import load_check_frame


@pytest.mark.parametrize("stamp", [None, 1])
def test_inputs_may_be_read_only_and_of_any_dtype_and_layout(stamp):
    depth, camera = load_check_frame()
    pipeline, up = Pipeline(Config(mode="depth")), np.array([0, -0.995, -0.1], np.float32)
    expected = pipeline.process(depth, camera, up=up.astype(float))
    depth_meters = np.asfortranarray(depth / 1000)
    depth_meters.flags.writeable = up.flags.writeable = False
    for up_argument in (up, up.tolist()):
        pipeline.reset()
        people = pipeline.process(depth_meters, camera, up=up_argument, stamp=stamp)
        assert len(people) == len(expected) == 3
        np.testing.assert_allclose(people[0].joints, expected[0].joints, atol=0.02)


def test_stamps_may_be_float32():
    depth, camera = load_check_frame()
    pipeline = Pipeline(Config(mode="depth"))
    for stamp in np.array([0, 0.1, 0.2], np.float32):
        assert len(pipeline.process(depth, camera, stamp=stamp)) == 3


@pytest.mark.parametrize(
    "up", [[], [0, -1], [0, -1, 0, 0], [[0], [-1], [0]], [0, 0, 0], [np.nan, -1, 0], [0, np.inf, 0]]
)
def test_invalid_up_vector_is_rejected(shipped_pipeline, up):
    depth, camera = load_check_frame()
    for image in {"depth": depth}, {"color": np.zeros((*depth.shape, 3), np.uint8)}:
        with pytest.raises(InputError, match="up must be"):
            shipped_pipeline.process(camera=camera, up=up, **image)


def test_up_vector_need_not_be_normalized(shipped_pipeline):
    frame, up = load_check_frame(), np.array([0, -np.cos(0.1), -np.sin(0.1)])
    expected, actual = (shipped_pipeline.process(*frame, up=norm * up) for norm in (1, 9.81))
    assert len(expected) == 3
    np.testing.assert_allclose(
        [person.box.size for person in actual], [person.box.size for person in expected], atol=1e-3
    )


def test_box_accepts_read_only_float32_and_a_tuple_orientation():
    points, axes = np.asfortranarray([[0, 0, 0], [1, 2, 3]], "f4"), np.eye(3, dtype="f4")
    points.flags.writeable = axes.flags.writeable = False
    box = Box.from_points(points, axes)
    np.testing.assert_allclose(box.size, (1, 2, 3))
    np.testing.assert_allclose(Box(box.center, box.size, (0, 0, 0, 1)).corners, box.corners)


@pytest.mark.parametrize(("shape", "axes"), [((0, 3), 3), ((5, 2), 3), ((5, 3), 2)])
def test_box_rejects_shapes_that_would_be_read_out_of_bounds(shape, axes):
    with pytest.raises(InputError, match="a box needs"):
        Box.from_points(np.ones(shape), np.eye(axes))

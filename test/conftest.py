"""Fixtures shared by the whole suite."""

import json
import os
from dataclasses import asdict
from pathlib import Path

import cv2
import numpy as np
import pytest

from humannet_ros import Camera, Person
from humannet_ros.geometry.boxes import Box
from humannet_ros.geometry.skeleton import JOINTS, PARENTS, PARTS, PATCH_POINTS
from humannet_ros.inference.pretrained import list_missing_models

_LEFT_LIMBS = np.array(
    [[0.2, -0.5], [0.3, -0.25], [0.35, 0.0], [0.1, 0.0], [0.12, 0.42], [0.12, 0.85]]
)
_STANDING = np.vstack([[[0, 0], [0, -0.5], [0, -0.7]], _LEFT_LIMBS, _LEFT_LIMBS * (-1, 1)])
"""(15, 2) x and y from the pelvis, of someone who faces the camera."""
_TOWARD_CAMERA = np.array([0.5, 0.5, -0.5, 0.5])
_AWAY_FROM_CAMERA = np.array([0.5, -0.5, 0.5, 0.5])


@pytest.fixture(scope="session")
def data_dir():
    """The directory of real data, which is not part of the repository."""
    if not os.environ.get("HUMANNET_DATA"):
        pytest.skip("set HUMANNET_DATA to the directory of real data")
    return Path(os.environ["HUMANNET_DATA"])


@pytest.fixture
def camera():
    return Camera(320, 240, 260.0, 262.0, 159.5, 119.5)


@pytest.fixture
def make_person(camera):
    """Build a standing stick figure whose pelvis is at a given position."""

    def make(pelvis=(0.0, 0.0, 3.0), *, id=1, score=0.9, facing_away=False):  # noqa: A002
        pose = np.column_stack([_STANDING, np.zeros(len(JOINTS))])
        joints = pose * (-1 if facing_away else 1, 1, 1) + pelvis
        ends = [*zip(np.maximum(PARENTS, 0), range(len(JOINTS)), strict=True), (0, 1)]
        axes = np.vstack([np.linspace(joints[a], joints[b], PATCH_POINTS) for a, b in ends])
        around = np.random.default_rng(0).normal(size=axes.shape)
        orientation = _AWAY_FROM_CAMERA if facing_away else _TOWARD_CAMERA
        return Person(
            id=id,
            score=score,
            box=Box(np.add(pelvis, (0, 0.075, 0)), np.array([0.3, 0.85, 1.7]), orientation),
            joints=joints,
            orientations=np.tile(orientation, (len(JOINTS), 1)),
            pixels=camera.project(joints),
            visibility=np.full(len(JOINTS), 0.9),
            body=axes + 0.07 * around / np.linalg.norm(around, axis=1, keepdims=True),
            parts=np.repeat(np.arange(len(PARTS)), PATCH_POINTS),
        )

    return make


@pytest.fixture
def make_depth_directory(tmp_path, camera):
    """Write a frame directory of flat walls at 2000 mm plus the frame's index."""

    def make(names=("000000", "000001", "000002"), relative_path="frames"):
        directory = tmp_path / relative_path
        (directory / "depth").mkdir(parents=True)
        (directory / "camera.json").write_text(json.dumps(asdict(camera)))
        for index, name in enumerate(names):
            wall = np.full((camera.height, camera.width), 2000 + index, np.uint16)
            cv2.imwrite(str(directory / "depth" / f"{name}.png"), wall)
        return directory

    return make


@pytest.fixture(scope="session")
def shipped_pipeline():
    """The shipped networks on the CPU. Give it no stamps, so that it keeps no state."""
    from humannet_ros import Config, Pipeline

    return Pipeline(Config(device="cpu"))


@pytest.fixture(scope="session")
def standing_simulator():
    """A simulator whose only recorded pose is standing at attention, so it needs no data."""
    from humannet_ros.synthetic.simulator import Simulator

    return Simulator(np.tile(np.eye(3), (1, 19, 1, 1)), split="validation")


@pytest.fixture(scope="session")
def color_models():
    """Skip a test unless the color models have been downloaded, as `make test` does."""
    if list_missing_models(""):
        pytest.skip("run `humannet download` first")


@pytest.fixture(scope="session")
def _rgbd_pipeline(color_models):  # noqa: ARG001
    from humannet_ros import Config, Pipeline

    return Pipeline(Config(device="cpu", mode="rgbd"))


@pytest.fixture
def rgbd_pipeline(_rgbd_pipeline):
    """Both estimators on the CPU, with no tracks."""
    _rgbd_pipeline.reset()
    return _rgbd_pipeline


@pytest.fixture(scope="session")
def _depth_pipeline():
    from humannet_ros import Config, Pipeline

    return Pipeline(Config(device="cpu", mode="depth"))


@pytest.fixture
def depth_pipeline(_depth_pipeline):
    """The depth estimator on the CPU, with default settings and no tracks."""
    config = _depth_pipeline.config
    _depth_pipeline.reset()
    yield _depth_pipeline
    _depth_pipeline.configure(config)

"""A simulated frame with ground truth, and detections with known errors."""

from dataclasses import replace

import numpy as np
import pytest

from humannet_ros.evaluation.metrics.surfaces import fit_ground_truth_box
from humannet_ros.geometry.skeleton import TORSO
from humannet_ros.structures.person import Motion
from humannet_ros.synthetic.dataset_spec import DatasetSpec


@pytest.fixture(scope="session")
def paper_spec():
    return DatasetSpec("paper", 0)


@pytest.fixture(scope="session")
def labeled_frame(paper_spec):
    """A `Frame` of one person, and its `FrameGroundTruth`."""
    return paper_spec.generate_scene(0)


@pytest.fixture
def make_detection(labeled_frame, make_person):
    """Return the ground truth person of `labeled_frame` as a detection, translated by `offset`."""
    _, expected = labeled_frame

    def make(offset=(0, 0, 0), **fields):
        vertices, joints = expected.vertices[0] + offset, expected.joints[0] + offset
        box = fit_ground_truth_box(vertices, joints, expected.rotations[0], expected.up, "default")
        body = expected.points[0] + offset
        return replace(make_person(), joints=joints, body=body, box=box, **fields)

    return make


@pytest.fixture
def add_motion():
    """Return a person with the `Motion` of a confirmed, stationary track."""

    def add(person):
        motion = Motion(
            position=person.joints[TORSO].mean(axis=0),
            velocity=np.zeros(3),
            covariance=np.eye(6),
            path=None,
            **dict.fromkeys(("velocity_valid", "confirmed", "seen"), True),
        )
        return replace(person, motion=motion)

    return add

"""The tracker's and fusion's fits recover known coefficients, and the command reports them."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit

from humannet_ros import Config
from humannet_ros.errors import InputError
from humannet_ros.evaluation.fitting import tracker
from humannet_ros.evaluation.fitting.__main__ import main
from humannet_ros.evaluation.fitting.fusion import sample_joint_errors
from humannet_ros.evaluation.fitting.tracker import TrackerSamples
from humannet_ros.structures.perception import Perception

ODOM_FROM_CAMERA = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0.9], [0, 0, 0, 1]])


def get_refitted(result):
    return [comparison.refitted for comparison in result.coefficients.values()]


def test_measurement_noise_is_recovered():
    rng, expected = np.random.default_rng(0), np.array([0.04, 0.1, -0.02])
    features = np.column_stack([np.ones(4000), rng.uniform(0.05, 0.5, 4000), rng.random(4000)])
    errors = (features @ expected)[:, None] * rng.standard_normal((4000, 2))
    samples = TrackerSamples(list(features), list(np.mean(errors**2, axis=1)))
    result = tracker.fit_measurement_noise(samples)
    assert get_refitted(result) == pytest.approx(expected, rel=0.2)
    assert result.metrics["gaussian_loss"].refitted < result.metrics["gaussian_loss"].shipped


def test_reacquisition_weights_are_recovered():
    rng, expected = np.random.default_rng(0), np.array([1, -2, -1, 1.5, -0.5])
    features = np.column_stack([np.ones(5000), rng.standard_normal((5000, 4))])
    labels = rng.random(5000) < expit(features @ expected)
    samples = TrackerSamples(reacquisition_features=list(features), is_same_person=list(labels))
    assert get_refitted(tracker.fit_reacquisition(samples)) == pytest.approx(expected, abs=0.2)


def test_covariance_is_scaled_to_the_errors():
    distances = np.random.default_rng(0).chisquare(2, 20_000)
    samples = TrackerSamples(
        position_distances=list(4 * distances), velocity_distances=[*distances]
    )
    result = tracker.fit_covariance(samples)
    ratios = [refitted / shipped for shipped, refitted in result.coefficients.values()]
    assert ratios == pytest.approx([2, 4, 1, 1], rel=0.03)
    assert result.metrics["position_coverage"] == pytest.approx((0.527, 0.95), abs=0.01)


@pytest.mark.parametrize(
    "fit", [tracker.fit_measurement_noise, tracker.fit_reacquisition, tracker.fit_covariance]
)
def test_too_few_samples_are_rejected(fit):
    with pytest.raises(InputError, match="--size"):
        fit(TrackerSamples())


def test_reacquisition_samples_are_labeled_by_identity(make_person, camera):
    """One person is undetected for a second, then returns as a second person first appears."""
    people = [make_person((-1, 0, 3)), make_person((1, 0, 3))]
    joints, up = np.array([person.joints for person in people]), ODOM_FROM_CAMERA[2, :3]
    common = {"joints": joints, "velocities": np.zeros((2, 3)), "visible": np.ones(2)}
    frames = [
        SimpleNamespace(stamp=index / 10, odom_from_camera=ODOM_FROM_CAMERA, count=count, **common)
        for index, count in enumerate([1] * 5 + [0] * 10 + [2])
    ]

    def detect(frame):
        detections = [make_person(p.joints[0] + (0.02, 0, 0)) for p in people[: frame.count]]
        return Perception(people=detections, depth=None, camera=camera, up=up)

    samples = TrackerSamples()
    tracker.sample_sequence(frames, detect, Config(), samples)
    assert samples.is_same_person == [True, False]
    assert samples.squared_errors == pytest.approx([0.02**2 / 2] * 7)
    assert len(samples.position_distances) > len(samples.velocity_distances) > 0


def test_joint_error_excludes_the_component_along_the_ray(make_person):
    person = make_person((0, 0, 30))
    expected = SimpleNamespace(joints=person.joints / 10, visible=1.0)
    detection = replace(person, joints=1.05 * expected.joints + (0.04, 0, 0))
    samples = np.array(sample_joint_errors([detection], [expected]))
    assert samples == pytest.approx(np.tile((0.9, 0.04**2 / 2), (8, 1)), rel=0.01)


def test_command_prints_and_saves_a_fit(data_dir, tmp_path, capsys):
    path = tmp_path / "fit.json"
    main([str(data_dir), "--fit", "fusion", "--size", "0.01", "--json", str(path)])
    result = json.loads(path.read_text())["fusion"]
    assert result["coefficients"]["visible_joint_error"]["shipped"] == 0.05
    assert 0 < result["coefficients"]["visible_joint_error"]["refitted"] < 0.2
    assert "occluded_joint_error" in capsys.readouterr().out


def test_command_does_not_overwrite_a_file(tmp_path, capsys):
    (path := tmp_path / "labels.json").write_text("{}")
    with pytest.raises(SystemExit, match="2"):
        main([str(tmp_path), "--json", str(path)])
    assert "must be a new file" in capsys.readouterr().err
    assert path.read_text() == "{}"

"""Reading a dataset's manifest and ground truth."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from humannet_ros.datasets.ground_truth import (
    FrameGroundTruth,
    GroundTruthDataset,
    write_ground_truth,
    write_manifest,
)
from humannet_ros.errors import InputError

GROUND_TRUTH = FrameGroundTruth(
    joints=np.random.default_rng(0).random((1, 15, 3)),
    rotations=np.tile(np.eye(3), (1, 16, 1, 1)),
    vertices=np.eye(3)[None],
    faces=np.array([[0, 1, 2]]),
    visibility=np.ones((1, 15), bool),
    pose=np.array(["standing"]),
    sex=np.array(["female"]),
    up=np.array([0.0, -1, 0]),
    camera_height=np.array(1.0),
    **dict.fromkeys(("visible", "measured", "age", "stature"), np.ones(1)),
)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dataset")
    (directory / "truth").mkdir()
    write_manifest(directory / "truth", {"frames": 1})
    write_ground_truth(directory / "truth" / "valid.npz", GROUND_TRUTH)
    return GroundTruthDataset.find(directory)


def test_ground_truth_round_trips(dataset):
    np.testing.assert_equal(vars(dataset.read_frame("valid")), vars(GROUND_TRUTH))
    assert (dataset.rate, dataset.list_recordings()) == (None, [dataset])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"joints": np.full((1, 15, 3), np.nan)}, "joints contains NaN"),
        ({"age": np.ones(2)}, "age has shape"),
        ({"faces": np.array([[0, 1, 3]])}, "faces must be"),
        ({"faces": np.array([[0.0, 1, 2]])}, "faces must be"),
        ({"vertices": None}, "vertices"),
    ],
)
def test_invalid_array_is_named(dataset, fields, message):
    write_ground_truth(dataset.directory / "truth" / "invalid.npz", replace(GROUND_TRUTH, **fields))
    with pytest.raises(InputError, match=rf"invalid\.npz: .*{message}"):
        dataset.read_frame("invalid")


@settings(derandomize=True, database=None, deadline=None)
@given(data=st.data())
def test_corrupt_file_gives_the_same_arrays_or_an_error_with_its_path(dataset, data):
    content = bytearray((dataset.directory / "truth" / "valid.npz").read_bytes())
    content[data.draw(st.integers(0, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    (dataset.directory / "truth" / "corrupt.npz").write_bytes(content)
    try:
        outcome = np.array_equal(dataset.read_frame("corrupt").joints, GROUND_TRUTH.joints)
    except InputError as error:
        outcome = "corrupt.npz" in str(error)
    assert outcome


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[]", "format_version"),
        ("[" * 100_000, "nested"),
        (json.dumps({"format_version": 1, "frames": 0}), "frames in .* positive integer"),
        (json.dumps({"format_version": 1, "films": "2"}), "films in .* positive integer"),
        (json.dumps({"format_version": 1, "frames": 1, "rate": float("nan")}), "rate in"),
    ],
    ids=["list", "nested", "no frames", "string count", "NaN rate"],
)
def test_invalid_manifest_is_rejected(tmp_path, text, message):
    (tmp_path / "truth").mkdir()
    (tmp_path / "truth" / "dataset.json").write_text(text)
    with pytest.raises(InputError, match=message):
        GroundTruthDataset.find(tmp_path)

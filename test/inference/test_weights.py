"""Validation and migration of weight files."""

import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from humannet_ros import Config, Pipeline
from humannet_ros.errors import WeightsError
from humannet_ros.geometry.skeleton import POINT_PARTS
from humannet_ros.inference.weights import (
    ASSETS_DIRECTORY,
    get_weights_path,
    read_weights,
    write_weights,
)

RECONSTRUCTION_PATH = get_weights_path(ASSETS_DIRECTORY, "reconstruction")


def write_future_format(path):
    save_file({"x": np.zeros(1)}, path, {"network": "clipping", "format": "99"})


@pytest.mark.parametrize(
    ("write_file", "message"),
    [
        (lambda _: None, "is not a directory of weight files"),
        (lambda path: path.write_text("not weights"), "cannot read the weights"),
        (lambda path: shutil.copy(RECONSTRUCTION_PATH, path), "weights of the clipping network"),
        (write_future_format, "format 99"),
        (lambda path: write_weights(path, "clipping", {"x": np.zeros(1)}), "does not fit"),
        (lambda path: write_weights(path, "clipping", {"x": np.full(1, np.nan)}), "NaN"),
        (lambda path: write_weights(path, "clipping", {"x": np.full(1, np.inf)}), "infinity"),
    ],
)
def test_invalid_weights_error_names_the_cause(tmp_path, write_file, message):
    write_file(get_weights_path(tmp_path, "clipping"))
    with pytest.raises(WeightsError, match=message):
        Pipeline(Config(weights=str(tmp_path)))


def test_unknown_home_directory_is_reported():
    with pytest.raises(WeightsError, match="unknown home directory"):
        Pipeline(Config(weights="~no-such-user/weights"))


def test_format_1_migration_keeps_the_part_of_every_point(tmp_path):
    arrays = load_file(RECONSTRUCTION_PATH)  # the bundled file has the keys of formats 1 and 2
    point_counts = [345, 660, 380, 212, 176, 124, 85, 458, 264, 135, 173, 116, 85, 473, 276, 134]
    parts = np.repeat([2, 1, 15, 0, *range(3, 15)], point_counts)
    arrays["template.weights"] = np.ascontiguousarray(np.eye(16, dtype=np.float16)[parts].T)
    path = get_weights_path(tmp_path, "reconstruction")
    save_file(arrays, path, {"network": "reconstruction", "format": "1"})
    migrated = read_weights(path, "reconstruction")
    assert migrated.keys() == read_weights(RECONSTRUCTION_PATH, "reconstruction").keys()
    np.testing.assert_array_equal(migrated["template.weights"].argmax(axis=0), POINT_PARTS)
    np.testing.assert_array_equal(migrated["readout.weight"], arrays["readout.weight"])

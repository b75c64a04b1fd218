"""Round trips through `BagWriter`, and its behavior when a write fails."""

import errno
import resource
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from humannet_ros.errors import InputError
from humannet_ros.io.bags.writer import write_bag
from humannet_ros.io.sources import open_source


def test_existing_bag_is_never_overwritten(bag, frames):
    with pytest.raises(InputError, match="exists already"):
        write_bag(bag, frames[:1])
    assert len(list(open_source(bag))) == len(frames)


def test_color_and_its_extrinsics_round_trip(tmp_path, frames, camera):
    color = np.random.default_rng(0).integers(0, 255, (240, 320, 3), np.uint8)
    extrinsics = np.array([[0, -1, 0, 0.1], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    color_camera = replace(camera, fx=200.0)
    frame = replace(frames[0], color=color, color_camera=color_camera, color_from_camera=extrinsics)
    write_bag(tmp_path / "bag", [frame])
    (actual,) = open_source(tmp_path / "bag", mode="rgbd")
    assert (actual.camera, actual.color_camera) == (camera, color_camera)
    np.testing.assert_array_equal(actual.color, color)
    np.testing.assert_allclose(actual.color_from_camera, extrinsics, atol=1e-9)


def test_depth_scale_and_region_of_interest_round_trip(tmp_path, frames, camera):
    roi_camera = replace(camera, cx=79.5, cy=59.5, is_roi=True)
    frame = replace(frames[0], camera=roi_camera, depth_scale=0.00025)
    write_bag(tmp_path / "bag", [frame])
    (actual,) = open_source(tmp_path / "bag")
    assert actual.camera == roi_camera
    np.testing.assert_allclose(
        actual.get_depth_meters()[frame.depth > 401],
        frame.depth[frame.depth > 401] / 4000,
        rtol=1e-6,
    )


def test_bag_is_finalized_before_the_disk_is_full(tmp_path, frames, monkeypatch):
    path, capacity = tmp_path / "bag", 3_000_000

    def get_disk_usage(_):
        used = sum(file.stat().st_size for file in path.iterdir())
        return SimpleNamespace(total=capacity, free=capacity - used)

    monkeypatch.setattr(shutil, "disk_usage", get_disk_usage)
    with pytest.raises(OSError, match=f"No space left.*{path}") as raised:
        write_bag(path, (replace(frames[0], stamp=index) for index in range(100)))
    assert raised.value.errno == errno.ENOSPC
    assert get_disk_usage(path).free > 0
    stamps = [frame.stamp for frame in open_source(path)]
    assert stamps == list(range(max(len(stamps), 10)))


@pytest.mark.parametrize("frame_count", [2, 20], ids=["on_close", "on_write"])
def test_failed_write_names_the_bag_and_the_repair_command(tmp_path, frames, frame_count):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"cannot write the bag .*large.*mcap recover"):
            write_bag(tmp_path / "bag", frames[:1] * frame_count)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)

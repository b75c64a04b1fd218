"""`humannet synthesize`, with the scripted poses that need no data."""

import json
import resource
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial import KDTree

from humannet_ros.datasets.ground_truth import GroundTruthDataset
from humannet_ros.io.bags.camera_poses import add_camera_poses
from humannet_ros.io.sources import open_source
from humannet_ros.synthetic.dataset_spec import DatasetSpec


def read_files(directory):
    files = (path for path in Path(directory).rglob("*") if path.is_file())
    return {str(path.relative_to(directory)): path.read_bytes() for path in files}


@pytest.mark.parametrize(
    "options",
    [("--frames", 5), ("--preset", "walks", "--films", 2, "--frames", 2, "--format", "bag")],
)
def test_bytes_depend_on_the_seed_but_not_on_the_workers(real_humannet, options):
    for directory, seed, workers in (("one", 1, 1), ("two", 1, 2), ("other", 2, 1)):
        result = real_humannet(
            "synthesize", directory, *options, "--seed", seed, "--workers", workers
        )
        assert result.status == 0
    one, other = read_files("one"), read_files("other")
    assert one == read_files("two")
    assert one.keys() == other.keys()
    assert all(one[name] != other[name] for name in one if name.endswith((".exr", ".mcap")))


def test_paper_preset_points_match_depth_in_both_formats(real_humannet):
    for depth_format in ("exr", "bag"):
        real_humannet(
            "synthesize",
            depth_format,
            "--preset=paper",
            "--frames=2",
            "--format",
            depth_format,
            "--workers=1",
        )
    dataset = GroundTruthDataset.find(Path("exr"))
    assert dataset.manifest["format_version"] == 1
    assert read_files("exr/truth") == read_files("bag/truth")
    for frame, bag_frame in zip(open_source("exr"), open_source("bag"), strict=True):
        assert np.array_equal(frame.depth, bag_frame.depth)
        ground_truth = dataset.read_frame(frame.name)
        assert ground_truth.points.shape == (1, 4096, 3)
        assert ground_truth.joints[0, 0, 2] == pytest.approx(4.5, abs=1e-3)
        distances = KDTree(frame.camera.compute_cloud(frame.depth)).query(ground_truth.points[0])[0]
        assert 0.2 < np.mean(distances < 0.01) < 0.7  # the near side


def test_sequence_bag_has_camera_pose_on_tf(real_humannet):
    real_humannet("synthesize", "sequence", "--preset=turning", "--frames=4", "--format=bag")
    dataset = GroundTruthDataset.find(Path("sequence"))
    frames = list(add_camera_poses(open_source("sequence"), "odom", pytest.fail))
    assert np.diff([frame.stamp for frame in frames]) == pytest.approx([1 / dataset.rate] * 3)
    for frame in frames:
        expected = dataset.read_frame(frame.name).fixed_from_camera
        assert frame.fixed_from_camera == pytest.approx(expected, abs=1e-6)
    assert not np.allclose(frames[0].fixed_from_camera, frames[-1].fixed_from_camera, atol=0.01)


def test_rooms_preset_has_one_camera_and_all_postures_and_ages():
    spec = DatasetSpec("rooms", 0)
    frames, ground_truths = zip(*map(spec.generate_scene, range(60)), strict=True)
    assert len({frame.camera for frame in frames}) == 1
    pose, sex, age, stature = (
        np.concatenate([getattr(ground_truth, name) for ground_truth in ground_truths])
        for name in ("pose", "sex", "age", "stature")
    )
    assert {"standing", "sitting", "crouching", "lying", "wheelchair"} <= set(pose)
    adult = age >= 18
    assert stature[age < 8].max() < stature[adult].min()
    assert stature[adult & (sex == "female")].mean() < stature[adult & (sex == "male")].mean()


def test_non_empty_directory_is_not_modified(real_humannet):
    Path("mine").mkdir()
    Path("mine/notes.txt").write_text("keep")
    result = real_humannet("synthesize", "mine", "--frames", 1)
    assert (result.status, read_files("mine")) == (1, {"notes.txt": b"keep"})
    assert "exists already" in result.err


@pytest.mark.parametrize("depth_format", ["exr", "bag"])
def test_full_disk_leaves_no_partial_dataset(real_humannet, depth_format):
    options = ("--frames=3", "--workers=1", "--format", depth_format)
    real_humannet("synthesize", "complete", *options)
    largest_size = max(map(len, read_files("complete").values()))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (largest_size - 1, limits[1]))
    try:
        result = real_humannet("synthesize", "out", *options)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result.status == 1
    assert "cannot write out" in result.err
    assert not list(Path("out").iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [(("--motion", "clips"), "clips"), (("--films", 2), "--films does not apply")],
)
def test_invalid_options_write_nothing(real_humannet, options, message):
    result = real_humannet("synthesize", "out", *options)
    assert (result.status, Path("out").exists()) == (1, False)
    assert message in result.err


def test_all_clips_concatenates_both_splits(monkeypatch):
    counts = {"training": 3, "validation": 1}
    monkeypatch.setattr(
        "humannet_ros.synthetic.dataset_spec.load_poses", lambda _, split: np.zeros(counts[split])
    )
    specs = (
        DatasetSpec("rooms", 0, motion=Path("clips"), all_clips=all_clips)
        for all_clips in (False, True)
    )
    assert [len(spec._poses) for spec in specs] == [1, 4]


def test_recorded_motion_is_named_in_the_manifest(real_humannet, data_dir):
    motion = data_dir / "motion.tar.xz"
    assert real_humannet("synthesize", "out", "--frames=1", "--motion", motion).status == 0
    assert json.loads(Path("out/truth/dataset.json").read_text())["motion"] == motion.name


def test_rig_bag_has_each_camera_on_its_own_topic_and_frame(real_humannet):
    assert (
        real_humannet("synthesize", "rig", "--preset=rig", "--frames=2", "--format=bag").status == 0
    )
    for name in ("front", "left", "right"):
        source = open_source("rig", depth_topic=f"/{name}/depth/image_raw")
        frames = list(add_camera_poses(source, "odom", pytest.fail))
        assert [frame.frame_id for frame in frames] == [f"{name}_depth_optical_frame"] * 2
        for frame in frames:
            expected = GroundTruthDataset.find(Path("rig", name)).read_frame(frame.name)
            assert frame.fixed_from_camera == pytest.approx(expected.fixed_from_camera, abs=1e-6)


def test_manifest_lists_the_frame_ranges_of_a_fall(real_humannet):
    assert real_humannet("synthesize", "fall", "--preset=falls", "--frames=42").status == 0
    dataset = GroundTruthDataset.find(Path("fall"))
    falling, fallen = dataset.manifest["actions"]
    assert (dataset.rate, falling["action"], fallen["action"]) == (15, "falling", "fallen")
    assert (fallen["first_frame"], fallen["last_frame"]) == (falling["last_frame"] + 1, 41)
    assert dataset.read_frame("000041").pose[0] == "lying"

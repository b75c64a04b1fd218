"""The outputs, options and errors of `humannet run`."""

import json
import resource
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path

import cv2
import numpy as np
import pytest

from humannet_ros import Config
from humannet_ros.geometry.skeleton import JOINTS, PARTS
from humannet_ros.io.bags.writer import write_bag
from humannet_ros.io.sources import open_source
from humannet_ros.io.writers.ply import PART_COLORS
from humannet_ros.visualization.overlay import draw_people


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def test_jsonl_has_a_line_for_every_frame(humannet, make_depth_directory):
    assert (
        humannet("run", make_depth_directory(), "--no-tracking", "--jsonl", "new/a.jsonl").status
        == 0
    )
    empty, two, one = read_jsonl("new/a.jsonl")
    assert empty == {"frame": "000000", "stamp": None, "camera": "", "people": [], "events": []}
    assert [person["id"] for person in two["people"]] == [1, 2]
    (person,) = one["people"]
    assert person["score"] == 0.9
    assert person["box"] == {
        "center": [0, 0.075, 3],
        "size": [0.3, 0.85, 1.7],
        "orientation": [0.5, 0.5, -0.5, 0.5],
    }
    for key, pelvis in {"joints": [0, 0, 3], "pixels": [159.5, 119.5], "visibility": 0.9}.items():
        assert tuple(person[key]) == JOINTS
        assert person[key]["pelvis"] == pelvis


def test_bag_gives_the_same_people_with_stamps(humannet, make_depth_directory, tmp_path):
    write_bag(tmp_path / "bag", open_source(make_depth_directory()))
    humannet("run", "bag", "--jsonl", "bag.jsonl")
    humannet("run", "frames", "--jsonl", "frames.jsonl")
    lines = read_jsonl("bag.jsonl")
    assert [line["stamp"] for line in lines] == pytest.approx([0, 0.1, 0.2])
    assert [line | {"stamp": None} for line in lines] == read_jsonl("frames.jsonl")


def test_picture_shows_the_frame_with_the_most_people(humannet, make_depth_directory, pipeline):
    assert humannet("run", make_depth_directory(), "--picture", "A.PNG").status == 0
    frame = list(open_source("frames"))[1]
    expected = draw_people(frame.depth, frame.camera, pipeline.process(frame.depth, frame.camera))
    np.testing.assert_array_equal(cv2.imread("A.PNG"), expected)


@pytest.mark.parametrize("name", ["a.mp4", "A.AVI"])
def test_video_has_every_frame(humannet, make_depth_directory, name):
    assert humannet("run", make_depth_directory(), "--video", name).status == 0
    video = cv2.VideoCapture(name)
    assert [video.read()[0] for _ in range(4)] == [True, True, True, False]


def test_ply_has_the_bodies_colored_by_part(humannet, make_depth_directory, make_person):
    open3d = pytest.importorskip("open3d", exc_type=ImportError)
    assert humannet("run", make_depth_directory(), "--ply", "bodies").status == 0
    assert sorted(path.name for path in Path("bodies").iterdir()) == ["000001.ply", "000002.ply"]
    cloud, person = open3d.io.read_point_cloud("bodies/000002.ply"), make_person()
    np.testing.assert_allclose(cloud.points, person.body)
    np.testing.assert_allclose(np.asarray(cloud.colors) * 255, PART_COLORS[person.parts])
    assert len(np.unique(PART_COLORS, axis=0)) == len(PARTS)


def test_ply_replaces_or_deletes_only_its_own_files(humannet, make_depth_directory, pipeline):
    open3d = pytest.importorskip("open3d", exc_type=ImportError)
    assert humannet("run", make_depth_directory(), "--ply", "bodies").status == 0
    scan = open3d.io.read_point_cloud("bodies/000001.ply").paint_uniform_color((1, 0, 0))
    open3d.io.write_point_cloud("bodies/000000.ply", scan)
    scan_content = Path("bodies/000000.ply").read_bytes()
    assert humannet("run", "frames", "--ply", "bodies").status == 0

    process, pipeline.process = pipeline.process, lambda *_: []
    assert humannet("run", "frames", "--ply", "bodies").status == 0
    assert [path.name for path in Path("bodies").iterdir()] == ["000000.ply"]

    pipeline.process = lambda depth, camera: process(depth + 1, camera)
    result = humannet("run", "frames", "--ply", "bodies")
    assert (result.status, "000000.ply is not an output" in result.err) == (1, True)
    assert Path("bodies/000000.ply").read_bytes() == scan_content


@contextmanager
def limit_file_size(byte_count):
    """Make writes past `byte_count` fail, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("fraction", [0, 0.5, 0.99])
@pytest.mark.parametrize(
    ("option", "name"),
    [("--video", "a.mp4"), ("--video", "a.avi"), ("--picture", "a.png"), ("--ply", "000001.ply")],
)
def test_full_disk_is_an_error_and_keeps_the_previous_output(
    humannet, make_depth_directory, option, name, fraction
):
    if option == "--ply":
        pytest.importorskip("open3d", exc_type=ImportError)
    path = Path("out", name)
    arguments = ("run", make_depth_directory(), option, "out" if option == "--ply" else path)
    assert humannet(*arguments).status == 0
    content, entries = path.read_bytes(), set(Path("out").iterdir())
    with limit_file_size(int(fraction * len(content))):
        result = humannet(*arguments)
    assert result.status == 1
    assert f"cannot write {path}" in result.err
    assert set(Path("out").iterdir()) == entries
    # The picture of the first frame is smaller, and may have been written in full.
    assert path.read_bytes() == content or (fraction and cv2.imread(str(path)) is not None)


def test_full_disk_leaves_complete_jsonl_lines(humannet, make_depth_directory):
    directory = make_depth_directory()
    with limit_file_size(500):
        result = humannet("run", directory, "--jsonl", "a.jsonl")
    assert (result.status, "cannot write a.jsonl" in result.err) == (1, True)
    assert [line["frame"] for line in read_jsonl("a.jsonl")] == ["000000"]


def test_outputs_inside_the_input_directory_can_be_replaced(humannet, make_depth_directory):
    outputs = ("--jsonl", "frames/people.json", "--picture", "frames/people.png")
    assert humannet("run", make_depth_directory(), *outputs).status == 0
    assert humannet("run", "frames/depth/000001.png", *outputs).status == 0
    assert len(read_jsonl("frames/people.json")) == 1


@pytest.mark.parametrize(
    ("faulty_frames", "expected_status"), [(["000001", "000002"], 0), (["000000", "000001"], 3)]
)
def test_fault_is_named_once_and_fails_only_without_people(
    humannet, make_depth_directory, pipeline, faulty_frames, expected_status
):
    pipeline.faults = dict.fromkeys(faulty_frames, "the camera is blind")
    result = humannet("run", make_depth_directory(), "--jsonl", "a.jsonl")
    assert (result.status, result.err.count("the camera is blind")) == (expected_status, 1)
    faults = {line["frame"]: line["fault"] for line in read_jsonl("a.jsonl") if "fault" in line}
    assert faults == pipeline.faults


def test_picture_shows_a_fault(humannet, make_depth_directory, pipeline):
    humannet("run", make_depth_directory(["a"]), "--picture", "healthy.png")
    pipeline.faults = {"a": "the camera is blind"}
    humannet("run", "frames", "--picture", "faulty.png")
    assert (cv2.imread("healthy.png")[:10] != cv2.imread("faulty.png")[:10]).any()


@pytest.mark.parametrize("has_clock", [False, True])
def test_frozen_check_is_off_for_a_simulated_bag(humannet, recorder, camera, pipeline, has_clock):
    recorder.add_info("/depth/camera_info", camera)
    recorder.add_depth("/depth/image", np.ones((240, 320), np.uint16))
    if has_clock:
        recorder.add_clock()
    assert humannet("run", recorder.save()).status == 0
    assert (pipeline.health_limits.frozen_timeout == 0) == has_clock


def test_missing_open3d_is_reported_before_any_work(
    humannet, make_depth_directory, pipeline, monkeypatch
):
    monkeypatch.setitem(sys.modules, "open3d", None)
    result = humannet("run", make_depth_directory(), "--ply", "bodies")
    assert (result.status, pipeline.config) == (1, None)
    assert ".[ply]" in result.err


def test_config_reaches_the_pipeline_and_device_reason_is_printed(
    humannet, make_depth_directory, pipeline
):
    pipeline.device_reason = "CUDA disagrees with the CPU"
    options = ["--mode", "depth", "--threads", 2, "--min-score", 0.7, "--weights", "mine"]
    result = humannet("run", make_depth_directory(), *options)
    assert pipeline.config == Config(mode="depth", threads=2, min_score=0.7, weights="mine")
    assert "CUDA disagrees with the CPU" in result.err


@pytest.mark.parametrize("command", ["run", "evaluate"])
def test_every_config_field_is_an_option(humannet, monkeypatch, command):
    monkeypatch.setenv("COLUMNS", "200")
    help_text = humannet(command, "--help").out
    assert not [f.name for f in fields(Config) if f"--{f.name.replace('_', '-')} " not in help_text]


def test_corrupt_file_is_named_verbatim_and_skipped(humannet, make_depth_directory):
    (make_depth_directory(relative_path="[red]") / "depth/1[bold]:smile:.png").write_bytes(b"junk")
    result = humannet("run", "[red]", "--jsonl", "a.jsonl")
    assert result.status == 3
    assert "[red]/depth/1[bold]:smile:.png" in result.err
    assert len(read_jsonl("a.jsonl")) == 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing"], "missing does not exist"),
        (["frames/depth/bad.png"], "bad.png is not a PNG"),
        (["frames", "--min-score", 2], "min_score must"),
        (["frames", "--device", "tpu"], "auto, cpu, cuda"),
        (["frames", "--depth-topic", "/depth"], "not a bag"),
        (["frames", "--rate", "nan"], "--rate must be between"),
        (["frames", "--lens", "wide"], "auto, raw, rectified"),
        (["frames", "--track-timeout", 0], "track_timeout must"),
        (["frames", "--confirm-score", 2], "confirm_score must"),
        (["frames", "--video", "a.gif"], "--video must end in"),
        (["frames", "--picture", "frames/depth/000000.png"], "is an input"),
        (["frames", "--picture", "link.png"], "is an input"),
        (["frames", "--picture", "frames/camera.json/a.png"], "cannot create the directory"),
        (["frames", "--picture", "a.png", "--jsonl", "./a.png"], "two outputs"),
        (["frames", "--bag", "out", "--video", "out/a.mp4"], "its own directory"),
        (["frames", "--jsonl", "frames"], "is a directory"),
        (["frames", "--jsonl", "frames/camera.json"], "is an input"),
        (["frames", "--jsonl", "new/../frames/camera.json"], "is an input"),
        (["frames", "--jsonl", "frames/poses.txt"], "is an input"),
        (["frames/depth", "--picture", "frames/color/000001.jpg"], "is an input"),
        (["frames/depth/000001.png", "--picture", "frames/color/000001.jpg"], "is an input"),
        (["frames/depth/000001.png", "--picture", "frames/depth/000002.png"], "is an input"),
        (["frames/color/000001.jpg", "--picture", "frames/depth/000001.png"], "is an input"),
        (["frames/depth/000001.png", "--picture", "frames/background.png"], "is an input"),
        (["frames", "--depth-scale", -1], "depth_scale must"),
    ],
)
def test_error_is_one_line_and_changes_no_file(
    humannet, make_depth_directory, tmp_path, arguments, cause
):
    (make_depth_directory() / "depth/bad.png").write_bytes(b"junk")
    Path("frames/color").mkdir()
    cv2.imwrite("frames/color/000001.jpg", np.zeros((240, 320, 3), np.uint8))
    cv2.imwrite("frames/background.png", np.ones((240, 320), np.uint16))
    Path("frames/poses.txt").write_text("0 0 0 0 0 0 1")
    (tmp_path / "kept.jsonl").write_text("an earlier result")
    (tmp_path / "link.png").symlink_to("frames/depth/000001.png")

    def read_all_files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    before = read_all_files()
    result = humannet("run", "--jsonl", "kept.jsonl", *arguments)
    assert result.status == 1
    (line,) = (line for line in result.err.splitlines() if " is not read: " not in line)
    assert cause in line
    assert read_all_files() == before


def test_image_files_import_no_bag_library(make_depth_directory):
    script = "import sys, humannet_ros.io.sources as s; list(s.open_source(sys.argv[1]))"
    command = [sys.executable, "-c", f"{script}; print(*sys.modules)", make_depth_directory()]
    assert "rosbags" not in subprocess.check_output(command, text=True).split()


def test_help_imports_no_large_library():
    script = "import sys, humannet_ros.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"torch", "openvino", "rosbags", "open3d"} & set(loaded)

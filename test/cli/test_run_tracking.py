"""`humannet run` on sequences, with the real networks."""

import json
from dataclasses import asdict
from pathlib import Path

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from humannet_ros.pipeline.devices import load_check_frame

DEPTH, CAMERA = load_check_frame()
MOUNT = (Rotation.from_quat((-0.5, 0.5, -0.5, 0.5)) * Rotation.from_euler("x", -0.1)).as_quat()


@pytest.fixture
def run(shipped_humannet):
    """A function that runs the command, and returns the JSONL records and standard error."""

    def run_command(*arguments):
        result = shipped_humannet("run", *arguments, "--device", "cpu", "--jsonl", "out.jsonl")
        assert result.status == 0, result.err
        return list(map(json.loads, Path("out.jsonl").read_text().splitlines())), result.err

    return run_command


@pytest.fixture
def approaching_scene(tmp_path):
    """A directory in which the whole scene moves 5 cm toward the camera per frame."""
    (tmp_path / "camera.json").write_text(json.dumps(asdict(CAMERA)))
    for index in range(8):
        cv2.imwrite(str(tmp_path / f"{index}.png"), cv2.subtract(DEPTH, 50 * index))
    return tmp_path


def test_files_are_tracked_but_have_no_velocity_without_a_rate(run, approaching_scene):
    lines, _ = run(approaching_scene)
    assert {line["stamp"] for line in lines} == {None}
    assert all(1 in [person["id"] for person in line["people"]] for line in lines)
    assert {person["velocity"] for line in lines for person in line["people"]} == {None}
    assert any(person["confirmed"] for person in lines[-1]["people"])


def test_rate_option_gives_velocities(run, approaching_scene):
    lines, _ = run(approaching_scene, "--rate", 20)
    assert lines[-1]["stamp"] is None
    assert lines[-1]["people"][0]["velocity"][2] == pytest.approx(-1.0, abs=0.35)


def test_frames_are_independent_without_tracking(run, approaching_scene):
    lines, _ = run(approaching_scene, "--no-tracking")
    assert lines[-1:] == run(approaching_scene / "7.png", "--no-tracking")[0]
    assert lines[-1]["people"][0]["posture"] in ("standing", "sitting")


def test_bag_tf_is_interpolated_and_gives_ground_velocity(run, recorder):
    """The image is constant while the robot drives, so every person has the robot's velocity."""
    recorder.add_transform("/tf_static", "base_link", "lens", (0, 0, 1.2), MOUNT)
    for index in range(12):
        recorder.add_transform("/tf", "odom", "base_link", (index / 10, 0, 0))
        recorder.time += 0.05
        if index < 11:
            recorder.add_info("/depth/camera_info", CAMERA)
            recorder.add_depth("/depth/image", DEPTH)
        recorder.time += 0.05
    lines, stderr = run(recorder.save())
    poses = np.array([line["fixed_from_camera"] for line in lines])
    np.testing.assert_allclose(poses[:, 0, 3], np.arange(11) / 10 + 0.05, atol=1e-4)
    velocity = poses[-1, :3, :3] @ lines[-1]["people"][0]["velocity"]
    np.testing.assert_allclose(velocity, (1, 0, 0), atol=0.15)
    assert "TF" not in stderr

    lines, stderr = run(recorder.path, "--fixed-frame", "map")
    assert stderr.count("TF has no frame 'map'") == 1
    np.testing.assert_allclose(lines[-1]["people"][0]["velocity"], 0, atol=0.05)


def test_upside_down_camera_in_compressed_depth_needs_only_static_tf(run, recorder):
    rolled = Rotation.from_quat(MOUNT) * Rotation.from_euler("z", np.pi)
    recorder.add_transform("/tf_static", "base_link", "lens", (0, 0, 1.2), rolled.as_quat())
    recorder.add_info("/depth/camera_info", CAMERA)
    png = cv2.imencode(".png", DEPTH[::-1, ::-1])[1].tobytes()
    recorder.add_compressed(
        "/depth/image/compressedDepth", "16UC1; compressedDepth", bytes(12) + png
    )
    ((line,), _) = run(recorder.save(), "--depth-topic", "/depth/image")
    joints = line["people"][0]["joints"]
    assert joints["head"][1] > joints["pelvis"][1] + 0.4


def test_backward_time_jump_starts_new_tracks(run, recorder):
    recorder.add_info("/depth/camera_info", CAMERA)
    for index in range(10):
        recorder.add_depth("/depth/image", DEPTH, stamp=index % 5 / 10)
        recorder.time += 0.1
    lines, stderr = run(recorder.save(), "--fixed-frame", "")
    assert "TF" not in stderr
    before, after = ({person["id"] for person in lines[i]["people"]} for i in (4, 5))
    assert before
    assert after
    assert not before & after


def test_jpeg_depth_and_float_millimeters_are_errors(shipped_humannet, recorder):
    jpeg = cv2.imencode(".jpg", np.zeros((480, 640), np.uint8))[1].tobytes()
    recorder.add_info("/depth/camera_info", CAMERA)
    recorder.add_compressed("/depth/a/compressed", "16UC1; jpeg compressed mono8", jpeg)
    recorder.add_depth("/depth/b", DEPTH.astype(np.float32))
    result = shipped_humannet("run", recorder.save(), "--depth-topic", "/depth/a")
    assert result.status == 1
    assert "use the image's compressedDepth topic" in result.err
    result = shipped_humannet("run", recorder.path, "--depth-topic", "/depth/b")
    assert (result.status, "depth_scale" in result.err) == (1, True)


def test_depth_scale_from_the_option_or_the_camera_file_gives_the_same_result(
    run, shipped_humannet, tmp_path
):
    (tmp_path / "camera.json").write_text(json.dumps(asdict(CAMERA)))
    cv2.imwrite("a.png", DEPTH)
    ((expected,), _) = run("a.png", "--picture", "expected.jpg")
    assert expected["people"]
    cv2.imwrite("a.png", DEPTH * 4)
    result = shipped_humannet("run", "a.png", "--jsonl", "out.jsonl")
    assert (result.status, "depth_scale" in result.err) == (1, True)
    assert json.loads(Path("out.jsonl").read_text()) == expected

    for values, options in (({}, ["--depth-scale", 0.00025]), ({"depth_scale": 4000}, [])):
        (tmp_path / "camera.json").write_text(json.dumps(asdict(CAMERA) | values))
        assert run("a.png", "--picture", "actual.jpg", *options)[0] == [expected]
        np.testing.assert_array_equal(cv2.imread("actual.jpg"), cv2.imread("expected.jpg"))


def test_input_without_valid_depth_is_an_error(shipped_humannet, tmp_path):
    (tmp_path / "camera.json").write_text(json.dumps(asdict(CAMERA)))
    cv2.imwrite("a.png", np.zeros_like(DEPTH))
    result = shipped_humannet("run", "a.png")
    assert result.status == 1
    assert "no usable frame: the camera is blind" in result.err
    assert "People per frame" not in result.err

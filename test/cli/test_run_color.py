"""The frames that `humannet run` reads from photos and color bags, and `humannet download`."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from humannet_ros import Camera
from humannet_ros.errors import WeightsError

COLOR_CAMERA = Camera(64, 36, 50.0, 50.0, 31.5, 17.5)
WALL = np.full((240, 320), 2002, np.uint16)


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def make_gray_image(level):
    return np.full((36, 64, 3), level, np.uint8)


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    Image.new("RGB", (320, 240), "red").save(tmp_path / "photos/1.JPG")
    Image.new("L", (100, 300)).save(tmp_path / "photos/2.png")
    return tmp_path / "photos"


@pytest.fixture
def rgbd(make_depth_directory):
    directory = make_depth_directory(["a"])
    (directory / "color").mkdir()
    Image.new("RGB", (320, 240), "red").save(directory / "color/a.png")
    return directory


def test_photos_are_untracked_and_a_corrupt_one_is_named(humannet, photos, pipeline):
    (photos / "0.jpg").write_bytes((photos / "1.JPG").read_bytes()[:900])
    result = humannet("run", photos, "--jsonl", "a.jsonl", "--video", "a.mp4", "--picture", "a.png")
    assert result.status == 3
    assert "photos/0.jpg" in result.err
    assert [(call.stamp, call.camera) for call in pipeline.calls] == [(None, None)] * 2
    lines = read_jsonl("a.jsonl")
    assert [(line["frame"], line["stamp"]) for line in lines] == [("1", None), ("2", None)]
    assert {"seen_by", "range_from", "range_deviation"} <= lines[0]["people"][0].keys()
    np.testing.assert_allclose(cv2.imread("a.png")[0, 0], (0, 0, 255), atol=3)

    assert humannet("run", "a.mp4", "--jsonl", "a.jsonl").status == 0
    assert [call.stamp for call in pipeline.calls[2:]] == pytest.approx([0, 0.1])


def test_downscaled_photo_reports_original_pixels(humannet, pipeline, make_person):
    Image.new("L", (9001, 101)).save("panorama.png")
    assert humannet("run", "panorama.png", "--jsonl", "a.jsonl").status == 0
    assert pipeline.calls[0].color.shape == (50, 4500, 3)
    pixel = read_jsonl("a.jsonl")[0]["people"][0]["pixels"]["pelvis"]
    assert pixel == pytest.approx(2 * make_person().pixels[0] + 0.5)


def test_network_failure_at_the_first_frame_truncates_no_output(humannet, photos, pipeline):
    def perceive_frame(_frame):
        raise WeightsError("the weights do not fit")

    pipeline.perceive_frame = perceive_frame
    Path("a.jsonl").write_text("kept")
    assert humannet("run", photos, "--jsonl", "a.jsonl").status == 1
    assert Path("a.jsonl").read_text() == "kept"


def test_models_are_downloaded_once_and_only_for_color(humannet, rgbd, models):
    assert "Downloading" not in humannet("run", rgbd, "--mode", "depth").err
    assert "Downloading a small model" in humannet("run", rgbd).err
    assert (humannet("run", rgbd).status, humannet("download").status, models.download_count) == (
        0,
        0,
        1,
    )


def test_download_replaces_a_corrupt_model(humannet, tmp_path):
    (tmp_path / "small.bin").write_bytes(b"weig")
    assert humannet("download", "--models", tmp_path).status == 0
    assert (tmp_path / "small.bin").read_bytes() == b"weights"


def test_only_auto_mode_falls_back_to_depth_when_offline(humannet, rgbd, photos, models, pipeline):
    models.online = False
    result = humannet("run", rgbd)
    assert (result.status, pipeline.calls[0].color) == (0, None)
    assert "depth only" in result.err
    for arguments in (["run", rgbd, "--mode", "rgbd"], ["run", photos], ["download"]):
        result = humannet(*arguments)
        assert result.status == 1
        assert "no route to the hub" in result.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["photos/1.JPG", "--mode", "depth"], "has no depth"),
        (["photos", "--rate", 30], "never tracked"),
        (["photos", "--picture", "photos/2.png"], "is an input"),
        (["frames", "--mode", "depth", "--picture", "frames/color/a.png"], "is an input"),
        (["frames/depth", "--mode", "color"], "has no color"),
        (["frames", "--bag", "photos"], "already exists"),
        (["frames", "--stages", "+magic"], "stages must be among"),
    ],
)
@pytest.mark.usefixtures("photos", "rgbd")
def test_invalid_arguments_are_rejected_before_any_download(humannet, models, arguments, cause):
    result = humannet("run", *arguments)
    assert (result.status, models.download_count) == (1, 0)
    assert cause in result.err


@pytest.fixture
def record_rgbd(recorder, camera):
    """Write 30 Hz depth, and color with a 5 cm baseline, 5 ms stamp offset and 95 ms latency."""

    def write_bag(depths=range(6), colors=range(6), has_transform=True):
        if has_transform:
            recorder.add_transform("/tf_static", "lens", "rgb", (0.05, 0, 0))
        recorder.add_info("/depth/camera_info", camera)
        recorder.add_info("/color/camera_info", COLOR_CAMERA, "rgb")
        for index in range(max(*depths, *colors) + 4):
            recorder.time = 100 + index / 30
            if index in depths:
                recorder.add_depth("/depth/image", WALL)
            if index - 3 in colors:
                recorder.add_color(
                    "/color/image", make_gray_image(index - 3), "rgb", recorder.time - 0.095
                )
        return recorder.save()

    return write_bag


def test_unaligned_color_is_paired_by_stamp(humannet, record_rgbd, pipeline, camera):
    assert humannet("run", record_rgbd(colors=range(3)), "--picture", "a.png").status == 0
    levels = [None if call.color is None else call.color[0, 0, 0] for call in pipeline.calls]
    assert levels == [0, 1, 2, 2, None, None]
    call = pipeline.calls[0]
    assert (call.camera, call.color_camera) == (camera, COLOR_CAMERA)
    np.testing.assert_allclose(call.color_from_camera[:3, 3], (-0.05, 0, 0))
    assert cv2.imread("a.png").shape == (36, 64, 3)


def test_color_continues_while_depth_has_stopped(humannet, record_rgbd, pipeline, camera):
    assert humannet("run", record_rgbd([0, 1, 2, 30, 31], range(32))).status == 0
    stamps = [call.stamp for call in pipeline.calls]
    assert stamps == sorted(stamps)
    color_only = [call for call in pipeline.calls if call.depth is None]
    assert len(pipeline.calls) - len(color_only) == 5
    assert 15 < len(color_only) < 25
    assert {(call.camera, call.color_camera) for call in color_only} == {(camera, COLOR_CAMERA)}


def test_color_without_a_transform_is_omitted_with_one_message(humannet, record_rgbd, pipeline):
    result = humannet("run", record_rgbd(has_transform=False))
    assert result.err.count("does not join the color frame 'rgb'") == 1
    assert [call.color for call in pipeline.calls] == [None] * 6


def test_corrupt_image_skips_only_itself(humannet, recorder, camera, pipeline):
    recorder.add_info("/depth/camera_info", camera)
    for depth, color in ((WALL[:9], (240, 320, 3)), (WALL, (9, 320, 3))):
        recorder.time += 0.1
        recorder.add_depth("/depth/image", depth)
        recorder.add_color("/color/image", np.zeros(color, np.uint8))
    result = humannet("run", recorder.save())
    assert result.status == 3
    assert "frame 000000 of /depth/image" in result.err
    assert "frame 000001 of /color/image" in result.err
    absent = [(call.depth is None, call.color is None) for call in pipeline.calls]
    assert absent == [(True, False), (False, True)]


def test_color_mode_uses_the_color_camera_of_a_bag(humannet, record_rgbd, pipeline):
    assert humannet("run", record_rgbd(), "--mode", "color").status == 0
    assert [(call.depth, call.camera) for call in pipeline.calls] == [(None, COLOR_CAMERA)] * 6


def test_uncalibrated_webcam_bag_is_read_as_a_video(humannet, recorder, pipeline):
    recorder.add_compressed(
        "/cam/image/compressed", "jpeg", cv2.imencode(".jpg", make_gray_image(9))[1].tobytes()
    )
    recorder.add_compressed("/cam/image/compressedDepth", "", b"")
    recorder.add_info("/cam/camera_info", COLOR_CAMERA, k=np.zeros(9))
    result = humannet("run", recorder.save())
    assert (result.status, pipeline.calls[0].camera, pipeline.calls[0].stamp) == (0, None, 100)
    assert "ranges are rough" in result.err


def test_two_color_topics_are_listed_but_do_not_stop_depth(humannet, recorder, camera, pipeline):
    recorder.add_info("/depth/camera_info", camera)
    recorder.add_depth("/depth/image", WALL)
    for side in ("front", "rear"):
        recorder.add_color(f"/{side}/rgb/image_raw", np.zeros((24, 32, 3), np.uint8))
    bag, expected = recorder.save(), "--color-topic: /front/rgb/image_raw, /rear/rgb/image_raw"
    for mode, status in (("auto", 0), ("rgbd", 1), ("color", 1)):
        result = humannet("run", bag, "--mode", mode)
        assert (result.status, expected in result.err) == (status, True)
    assert humannet("run", bag, "--color-topic", "/rear/rgb/image_raw").status == 0
    assert [call.color_camera and call.color_camera.width for call in pipeline.calls] == [None, 32]

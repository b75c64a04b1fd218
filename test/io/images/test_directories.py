"""Frame directories and single images, and how depth is distinguished from photos."""

import json
from dataclasses import asdict

import cv2
import numpy as np
import pytest
from PIL import Image

from humannet_ros import Camera
from humannet_ros.errors import InputError
from humannet_ros.io.frame_source import ColorError
from humannet_ros.io.sources import open_source

RGB = np.full((32, 64, 3), (200, 100, 50), np.uint8)
GRAY = np.full((32, 64), 120, np.uint8)


@pytest.mark.parametrize("names", [("2", "10", "11"), ("7.25", "7.5", "10.1"), ("a9", "a10", "b1")])
def test_frames_are_in_natural_order(make_depth_directory, camera, names):
    source = open_source(make_depth_directory(names))
    assert len(source) == 3
    assert [(f.name, f.stamp, f.camera, f.depth[0, 0]) for f in source] == [
        (name, None, camera, 2000 + index) for index, name in enumerate(names)
    ]


@pytest.mark.parametrize(("subpath", "frame_count"), [("depth", 3), ("depth/000001.png", 1)])
def test_part_of_a_frame_directory_uses_its_camera(
    make_depth_directory, camera, subpath, frame_count
):
    assert [frame.camera for frame in open_source(make_depth_directory() / subpath)] == [
        camera
    ] * frame_count


def test_depth_requires_a_calibration(make_depth_directory, camera, tmp_path):
    directory = make_depth_directory()
    moved_file = (directory / "camera.json").rename(tmp_path / "camera.json")
    with pytest.raises(InputError, match=r"no camera\.json.*--camera"):
        open_source(directory)
    assert next(iter(open_source(directory, camera_file=moved_file))).camera == camera


def test_uppercase_suffixes_are_read_and_system_files_are_not(make_depth_directory):
    images = make_depth_directory() / "depth"
    (images / "000001.png").rename(images / "000001.PNG")
    (images / "._000001.png").write_bytes(b"macOS metadata")
    (images / "Thumbs.db").write_bytes(b"Windows thumbnails")
    assert [frame.name for frame in open_source(images, on_note=pytest.fail)] == [
        "000000",
        "000001",
        "000002",
    ]
    assert len(open_source(images / "000001.PNG")) == 1


def test_every_frame_of_a_mixed_directory_is_read_or_named(make_depth_directory):
    directory, notes, errors = make_depth_directory(["0", "10"]) / "depth", [], []
    depth = np.full((240, 320), 3000, np.uint16)
    cv2.imwrite(str(directory / "1.tiff"), depth)
    for name, array in (("2", depth), ("10", depth), ("poses", np.eye(4))):
        np.save(directory / f"{name}.npy", array)
    for name in ("3.jpg", "4.dat", "0.json"):
        (directory / name).write_bytes(b"data")
    source = open_source(directory, on_bad_frame=errors.append, on_note=notes.append)
    frames = [(frame.name, frame.depth[0, 0]) for frame in source]
    assert frames == [("0", 2000), ("1", 3000), ("2", 3000), ("10", 2001)]
    assert [str(error).split()[0][-5:] for error in errors] == ["3.jpg", "4.dat"]
    assert [note.endswith("10.npy, poses.npy") for note in notes] == [True]


@pytest.mark.parametrize("mode", ["auto", "color"])
def test_color_frame_in_an_unsupported_format_is_named(make_depth_directory, mode):
    directory, errors = make_depth_directory(["0", "1"]), []
    (directory / "color").mkdir()
    Image.new("RGB", (320, 240)).save(directory / "color/0.jpg")
    np.save(directory / "color/1.npy", RGB)
    list(open_source(directory, mode=mode, on_bad_frame=errors.append))
    assert ["1.npy" in str(error) for error in errors] == [True]


def encode_png(shape, dtype):
    return cv2.imencode(".png", np.ones(shape, dtype))[1].tobytes()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        pytest.param(b"", "not a PNG", id="empty"),
        pytest.param(encode_png((240, 320), np.uint16)[:100], "truncated", id="truncated"),
        pytest.param(
            encode_png((240, 320), np.uint16).replace(b"IDAT", b"JUNK"),
            "corrupt",
            id="corrupt",
        ),
        pytest.param(encode_png((240, 320), np.uint8), "8-bit gray", id="8-bit"),
        pytest.param(encode_png((240, 320, 3), np.uint16), "16-bit color", id="color"),
        pytest.param(encode_png((48, 64), np.uint16), "64x48.*320x240", id="size"),
    ],
)
def test_bad_image_raises_unless_a_handler_is_given(make_depth_directory, content, cause):
    directory = make_depth_directory()
    (directory / "depth/000001.png").write_bytes(content)
    with pytest.raises(InputError, match=rf"000001\.png.*{cause}"):
        list(open_source(directory))
    errors = []
    frames = list(open_source(directory, on_bad_frame=errors.append))
    assert [frame.name for frame in frames] == ["000000", "000002"]
    assert len(errors) == 1


@pytest.mark.parametrize(
    ("name", "cause"),
    [("gone", "does not exist"), (".", "no depth images"), ("a.txt", "not a bag")],
)
def test_unknown_input_is_rejected(tmp_path, name, cause):
    (tmp_path / "a.txt").touch()
    with pytest.raises(InputError, match=cause):
        open_source(tmp_path / name)


def test_16_bit_gray_png_is_depth_only_with_a_calibration(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), GRAY * np.uint16(257))
    with pytest.raises(InputError, match=r"--camera.*--mode color"):
        open_source(tmp_path / "a.png", mode="auto")
    assert open_source(tmp_path / "a.png", mode="color").modality == "color"
    Image.fromarray(RGB).save(tmp_path / "b.jpg")
    notes = []
    assert len(open_source(tmp_path, mode="auto", on_note=notes.append)) == 2
    (tmp_path / "camera.json").write_text(json.dumps(asdict(Camera(64, 32, 50, 50, 32, 16))))
    (frame,) = open_source(tmp_path, mode="auto", on_note=notes.append)
    assert frame.depth.dtype == np.uint16
    assert ["as photos" in note for note in notes] == [True, False]
    cv2.imwrite(str(tmp_path / "a.png"), GRAY)
    with pytest.raises(InputError, match=r"8-bit gray.*--mode color"):
        open_source(tmp_path / "a.png", mode="auto")


def test_color_of_a_frame_directory_is_read_only_if_requested(make_depth_directory, camera):
    directory = make_depth_directory()
    (directory / "color").mkdir()
    Image.new("RGB", (640, 480), "red").save(directory / "color/000000.JPG")
    (directory / "color/000001.jpg").write_bytes(b"junk")
    assert [frame.color for frame in open_source(directory)] == [None] * 3
    errors = []
    large, *rest = open_source(directory, mode="auto", on_bad_frame=errors.append)
    assert (large.camera, large.color_camera) == (camera, Camera(640, 480, 520, 524, 319.5, 239.5))
    assert [(frame.color, frame.depth[0, 0]) for frame in rest] == [(None, 2001), (None, 2002)]
    assert [type(error) for error in errors] == [ColorError]
    color_source = open_source(directory, mode="color")
    assert color_source.is_sequence
    assert next(iter(color_source)).camera == large.color_camera


def test_unaligned_color_requires_its_own_calibration(make_depth_directory):
    directory = make_depth_directory(["a"])
    (directory / "color").mkdir()
    Image.fromarray(RGB).save(directory / "color/a.png")
    with pytest.raises(InputError, match=r"64x32.*color_camera\.json"):
        list(open_source(directory, mode="rgbd"))
    color_camera, extrinsics = Camera(64, 32, 50, 50, 32, 16), np.eye(4)
    extrinsics[0, 3] = 0.05
    text = json.dumps(asdict(color_camera) | {"color_from_camera": extrinsics.tolist()})
    (directory / "color_camera.json").write_text(text)
    (frame,) = open_source(directory, mode="rgbd")
    assert (frame.color_camera, frame.color_from_camera[0, 3]) == (color_camera, 0.05)
    (directory / "color_camera.json").write_text(text.replace("1.0", "2.0"))
    with pytest.raises(InputError, match="rigid"):
        open_source(directory, mode="rgbd")


def test_photos_with_the_same_stem_get_unique_names(tmp_path):
    for name in ("a.jpg", "a.png", "b.jpg"):
        Image.fromarray(RGB).save(tmp_path / name)
    assert [frame.name for frame in open_source(tmp_path, mode="auto")] == ["a.jpg", "a.png", "b"]


@pytest.mark.parametrize("name", ["color/1305031102.jpg", "Color/a.jpg", "rgb/a.png"])
def test_unpaired_color_directory_is_reported(make_depth_directory, name):
    photo, notes = make_depth_directory(["a"]) / name, []
    photo.parent.mkdir()
    Image.new("RGB", (320, 240)).save(photo)
    assert open_source(photo.parents[1], mode="auto", on_note=notes.append).modality == "depth"
    assert [f"{photo.parent} is not read" in note for note in notes] == [True]


@pytest.mark.parametrize("name", ["Depth", "aligned_depth"])
def test_unread_depth_directory_is_reported(make_depth_directory, name):
    directory, notes = make_depth_directory(["a"]), []
    (directory / "depth").rename(directory / name)
    (directory / "color").mkdir()
    Image.new("RGB", (320, 240)).save(directory / "color/a.jpg")
    assert open_source(directory, mode="auto", on_note=notes.append).modality == "color"
    assert [f"{directory / name} is not read" in note for note in notes] == [True]


def test_jpeg_is_a_photo_even_in_a_depth_directory(tmp_path):
    (tmp_path / "depth").mkdir()
    Image.fromarray(RGB).save(tmp_path / "depth/a.jpg")
    assert open_source(tmp_path / "depth/a.jpg", mode="auto").modality == "color"

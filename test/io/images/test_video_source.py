"""Video stamps, display matrices and truncation, and the container parsers."""

import os
import struct

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from humannet_ros.errors import InputError
from humannet_ros.io.images.containers import is_container_intact, parse_video_track
from humannet_ros.io.sources import open_source

QUADRANTS = np.array([[(255, 0, 0), (0, 200, 0)], [(0, 0, 255), (240, 240, 240)]], np.uint8)
RGB = np.kron(QUADRANTS, np.ones((16, 32, 1), np.uint8))


def write_video(path, codec, images):
    """Write RGB `images` at 25 Hz, and return the file's content."""
    writer = cv2.VideoWriter(
        str(path), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*codec), 25, (64, 32)
    )
    for image in images:
        writer.write(cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
    writer.release()
    return bytearray(path.read_bytes())


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """The content of a short video in each container, by suffix."""
    directory = tmp_path_factory.mktemp("videos")
    codecs = {".mp4": "mp4v", ".mkv": "mp4v", ".avi": "MJPG", ".wmv": "WMV2"}
    return {
        suffix: bytes(write_video(directory / f"a{suffix}", codec, [RGB] * 3))
        for suffix, codec in codecs.items()
    }


def test_video_has_its_own_stamps_and_is_read_up_to_a_truncation(tmp_path):
    path = tmp_path / "A.AVI"
    data = write_video(path, "MJPG", [RGB] * 60)
    frames = list(open_source(path, mode="auto"))
    assert [frame.stamp for frame in frames] == pytest.approx(np.arange(60) / 25)
    assert frames[-1].name == "000059"
    np.testing.assert_allclose(frames[0].color[8::16, 16::32], QUADRANTS, atol=8)
    path.write_bytes(data[: len(data) * 2 // 3])
    errors = []
    assert 5 < len(list(open_source(path, mode="auto", on_bad_frame=errors.append))) < 55
    assert "truncated" in str(errors[0])


def test_video_trimmed_without_reencoding_is_complete_unless_corrupt(tmp_path):
    path = tmp_path / "a.mp4"
    data = write_video(path, "mp4v", [np.full_like(RGB, 5 * index) for index in range(50)])
    # As after `ffmpeg -ss 0.4 -c copy`: 1600 ms are played, from tick 5120 at 12800 Hz.
    # The movie's duration stays 2000 ms, as with a longer audio track.
    struct.pack_into(">II", data, data.index(b"elst") + 12, 1600, 5120)
    struct.pack_into(">I", data, data.index(b"tkhd") + 24, 1600)
    path.write_bytes(data)
    source = open_source(path, mode="auto")
    assert len(source) == 40
    assert [frame.color.mean() for frame in source] == pytest.approx(range(50, 250, 5), abs=4)
    end = data.index(b"moov") - 4
    data[end // 2 : end] = bytes(end - end // 2)
    path.write_bytes(data)
    with pytest.raises(InputError, match="of 40 frames: it is corrupt or truncated"):
        list(open_source(path, mode="auto"))


def test_matroska_with_a_longer_track_is_complete_unless_truncated_or_corrupt(tmp_path):
    path = tmp_path / "a.mkv"
    data = write_video(path, "MJPG", [RGB] * 20)
    struct.pack_into(">d", data, data.index(b"\x44\x89\x88") + 3, 5000)  # Duration, in ms
    path.write_bytes(data + bytes(9))
    assert len(list(open_source(path, mode="auto"))) == 20
    half = len(data) // 2
    for content in (data[:half], data[:half].ljust(len(data), b"\0")):
        path.write_bytes(content)
        with pytest.raises(InputError, match="corrupt or truncated"):
            list(open_source(path, mode="auto"))


@pytest.mark.parametrize("quarter_turns", range(4))
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_display_matrix_is_applied(tmp_path, videos, quarter_turns, is_mirrored):
    rotation = np.linalg.matrix_power([[0, 1], [-1, 0]], quarter_turns)
    matrix = np.diag([-1 if is_mirrored else 1, 1]) @ rotation  # maps the row vector (x, y)
    data = bytearray(videos[".mp4"])
    struct.pack_into(">ii4xii", data, data.index(b"tkhd") + 44, *(matrix.ravel() << 16))
    (tmp_path / "a.mp4").write_bytes(data)
    color = next(iter(open_source(tmp_path / "a.mp4", mode="auto"))).color
    expected = np.rot90(RGB[:, ::-1] if is_mirrored else RGB, -quarter_turns)
    np.testing.assert_allclose(color[8::16, 8::16], expected[8::16, 8::16], atol=12)


@pytest.mark.parametrize(("yaw", "expected"), [(0, False), (180, True), (-180, True)])
def test_matroska_projection_yaw_is_a_reflection(yaw, expected):
    content = b"\x76\x73\x88" + struct.pack(">d", yaw)
    for parent_id in ("7670", "e0", "ae", "1654ae6b", "18538067"):
        content = bytes.fromhex(parent_id) + bytes([0x80 | len(content)]) + content
    assert parse_video_track(bytes.fromhex("1a45dfa380") + content).is_mirrored == expected


def test_video_path_in_latin_1_is_rejected(tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9.mp4")
    path.touch()
    with pytest.raises(InputError, match="UTF-8"):
        open_source(path, mode="auto")


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi", ".wmv"])
@settings(derandomize=True, database=None, deadline=None, max_examples=30)
@given(removed_count=st.integers(1, 600))
def test_container_is_intact_only_at_full_length(videos, suffix, removed_count):
    assert is_container_intact(videos[suffix])
    assert not is_container_intact(videos[suffix][:-removed_count])


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.sampled_from([".mp4", ".mkv"]), st.integers(-900, 600), st.binary(max_size=12))
def test_container_parsers_accept_any_corruption(videos, suffix, offset, replacement):
    data = bytearray(videos[suffix])
    data[offset : offset + len(replacement)] = replacement
    assert parse_video_track(bytes(data)).duration > 0
    assert is_container_intact(bytes(data)) in (True, False)

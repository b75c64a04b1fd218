"""Reads a video file as color frames with the timestamps of its container."""

import math
import mmap
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2

from humannet_ros.errors import InputError
from humannet_ros.geometry.camera import check_size_limits
from humannet_ros.io.calibration.camera_file import match_camera_to_image, read_camera
from humannet_ros.io.frame_source import BadFrameHandler, ignore_note, raise_error
from humannet_ros.io.images.containers import is_container_intact, parse_video_track
from humannet_ros.structures.frame import COLOR_FRAME_ID, NOMINAL_RATE, Frame

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".mts")
_COMPLETE_FRACTION = 0.95  # of the expected frame count, which may be an estimate


class VideoSource:
    """The frames of a video, with its display matrix applied. See `open_source`."""

    modality, is_sequence = "color", True

    def __init__(
        self,
        path: Path,
        *,
        camera_file: Path | None = None,
        lens: str = "auto",
        on_bad_frame: BadFrameHandler = raise_error,
        on_note: Callable[[str], None] = ignore_note,
    ) -> None:
        self.files = [path, *filter(None, [camera_file])]
        self._path, self._on_bad_frame = path, on_bad_frame
        self._camera = read_camera(camera_file, lens, on_note) if camera_file else None
        with _open_capture(path) as capture, _map_file(path) as data:
            stored_count = capture.get(cv2.CAP_PROP_FRAME_COUNT)
            rate = capture.get(cv2.CAP_PROP_FPS)
            self._track = parse_video_track(data)
        self.rate = rate if 0 < rate < math.inf else NOMINAL_RATE
        self._frame_count = max(round(min(stored_count, self._track.duration * self.rate)), 0)

    def __len__(self) -> int:
        return self._frame_count

    def __iter__(self) -> Iterator[Frame]:
        index, stamp = 0, -1 / self.rate
        with _open_capture(self._path) as capture:
            # A reflection is a vertical flip before the rotation that OpenCV has applied.
            flip_code = int(capture.get(cv2.CAP_PROP_ORIENTATION_META) % 180 != 0)
            while (result := capture.read())[0]:
                stored_stamp = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                stamp = stored_stamp if stored_stamp > max(stamp, 0) else stamp + 1 / self.rate
                color = cv2.cvtColor(result[1], cv2.COLOR_BGR2RGB)
                if self._track.is_mirrored:
                    color = cv2.flip(color, flip_code)
                name = str(self._path)
                yield Frame(
                    name=f"{index:06d}",
                    stamp=round(stamp, 6),
                    color=color,
                    camera=self._camera and match_camera_to_image(color, self._camera, name),
                    frame_id=COLOR_FRAME_ID,
                )
                index += 1
        if not self._is_complete(max(index, stamp * self.rate + 1)):
            count = f"{index} of {self._frame_count}" if self._track.has_frame_count else index
            message = f"{self._path} ends after {count} frames: it is corrupt or truncated"
            self._on_bad_frame(InputError(message))

    def _is_complete(self, end_index: float) -> bool:
        """Return whether decoding, which stopped at frame `end_index`, reached the real end."""
        is_long_enough = end_index >= _COMPLETE_FRACTION * self._frame_count - 1
        if self._track.has_frame_count:
            return is_long_enough
        # The count is an estimate: too high if the audio is longer, too low after a truncation.
        return is_file_intact(self._path) and (
            is_long_enough or end_index >= _COMPLETE_FRACTION * count_packets(self._path) - 1
        )


def is_file_intact(path: Path) -> bool:
    """Return whether a video file is nonempty, and as long as its container states."""
    if not path.stat().st_size:
        return False
    with _map_file(path) as data:
        return is_container_intact(data)


def count_packets(path: Path) -> int:
    """Count the encoded video frames that the file really contains, without decoding them."""
    with _open_capture(path) as capture:
        capture.set(cv2.CAP_PROP_FORMAT, -1)  # demultiplex only
        return sum(iter(capture.grab, False))


def get_ffmpeg_path(path: Path) -> str:
    """Return an absolute path, which FFmpeg cannot take for a URL, and silence FFmpeg's log."""
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # it would report each corrupt block
    name = str(path.absolute())
    if name.encode(errors="ignore").decode() != name:  # OpenCV would crash
        raise InputError(f"the path of a video must be valid UTF-8, but is {name}")
    return name


@contextmanager
def _map_file(path: Path) -> Iterator[mmap.mmap]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        yield data


@contextmanager
def _open_capture(path: Path) -> Iterator[cv2.VideoCapture]:
    capture = cv2.VideoCapture(get_ffmpeg_path(path), cv2.CAP_FFMPEG)
    try:
        if not capture.isOpened():
            raise InputError(
                f"cannot read {path} as a video: it is corrupt or truncated, "
                "or OpenCV lacks its codec; convert it to H.264"
            )
        width = round(capture.get(cv2.CAP_PROP_FRAME_WIDTH))
        check_size_limits(width, round(capture.get(cv2.CAP_PROP_FRAME_HEIGHT)), str(path))
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # not the default in every version
        yield capture
    finally:
        capture.release()

"""Video output: every frame, annotated."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import cv2
import numpy as np

from humannet_ros.atomic import commit_output, name_write_errors, stage_output
from humannet_ros.errors import InputError
from humannet_ros.io.camera_monitor import CameraMonitor
from humannet_ros.io.images.video_source import count_packets, get_ffmpeg_path, is_file_intact
from humannet_ros.io.writers import FrameWriter
from humannet_ros.io.writers.mosaic import Mosaic, letterbox_image
from humannet_ros.structures.frame import Frame
from humannet_ros.structures.perception import Perception

VIDEO_CODECS = {".mp4": "mp4v", ".avi": "MJPG"}
_RATE_RANGE = (1.0, 240.0)  # frames per second that both containers and common players accept
_COLOR_HOLD_FRAMES = 3  # the last color image is reused, so that a slower camera does not flicker
_MAX_GAP = 1.0  # seconds for which a mosaic is repeated while no camera delivers a frame
_WRITE_FAILURE = "the video is incomplete; check the free disk space"


@contextmanager
def open_video_writer(path: Path, camera_rates: Mapping[str, float]) -> Iterator[FrameWriter]:
    """Write every frame of one camera, or a mosaic of several at the highest of `camera_rates`.

    The video has the first frame's size. `path` is replaced on exit, also after an exception, but
    only by a complete video.
    """
    with stage_output(path) as temporary_path:
        rate = float(np.clip(max(camera_rates.values()), *_RATE_RANGE))
        encoder, mosaic = (
            _VideoEncoder(temporary_path, rate),
            Mosaic(camera_rates, _COLOR_HOLD_FRAMES),
        )
        monitor = CameraMonitor(camera_rates)  # one frame ahead of the mosaic's
        period_index, has_unwritten_frame = 0, False

        def write_mosaic(count: int) -> None:
            image = mosaic.draw_image()
            with name_write_errors(path):
                for _ in range(count):
                    encoder.write(image)

        def write_frame(frame: Frame, perception: Perception) -> None:
            nonlocal period_index, has_unwritten_frame
            if len(camera_rates) == 1:
                mosaic.add_result(frame, perception)
                write_mosaic(1)
                return
            # The periods start slightly before the first camera's frames, to tolerate jitter.
            index = int(monitor.add_frame(frame) * rate + 0.1)
            if index > period_index:
                count, period_index = index - period_index, index
                has_unwritten_frame = False
                write_mosaic(min(count, math.ceil(_MAX_GAP * rate)))
            mosaic.add_result(frame, perception)
            has_unwritten_frame = True

        try:
            yield write_frame
        finally:
            if has_unwritten_frame:
                write_mosaic(1)
            with name_write_errors(path):
                if encoder.close():
                    commit_output(temporary_path, path)


class _VideoEncoder:
    """`cv2.VideoWriter`, which ignores write errors, with an `OSError` for them."""

    def __init__(self, path: Path, rate: float) -> None:
        self._path, self._ffmpeg_path = path, get_ffmpeg_path(path)
        self._rate = round(rate, 2)
        self._writer = cv2.VideoWriter()
        self._size, self._frame_count = (0, 0), 0

    def write(self, picture: np.ndarray) -> None:
        if not self._writer.isOpened():
            self._size = (picture.shape[1], picture.shape[0])
            codec = cv2.VideoWriter.fourcc(*VIDEO_CODECS[self._path.suffix.lower()])
            if not self._writer.open(
                self._ffmpeg_path, cv2.CAP_FFMPEG, codec, self._rate, self._size
            ):
                raise OSError("OpenCV cannot start the video; check the free disk space")
        # OpenCV drops a frame of another size. Before version 5, `write` returns None.
        if self._writer.write(letterbox_image(picture, self._size)) is False:
            raise OSError(_WRITE_FAILURE)
        self._frame_count += 1

    def close(self) -> bool:
        """Finish the file and verify it by reading it back. Return False if it has no frames."""
        self._writer.release()
        if not self._frame_count:
            return False
        with suppress(InputError):
            if is_file_intact(self._path) and count_packets(self._path) == self._frame_count:
                return True
        raise OSError(_WRITE_FAILURE)

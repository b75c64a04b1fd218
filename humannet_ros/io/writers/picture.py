"""Picture output: one annotated frame of each camera."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import cv2

from humannet_ros.atomic import write_atomically
from humannet_ros.io.writers import FrameWriter
from humannet_ros.io.writers.mosaic import Mosaic
from humannet_ros.structures.frame import Frame
from humannet_ros.structures.perception import Perception

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")


@contextmanager
def open_picture_writer(path: Path, camera_rates: Mapping[str, float]) -> Iterator[FrameWriter]:
    """Write the first instant with the most people, preferring one that more cameras show."""
    mosaic, max_counts = Mosaic(camera_rates), (-1, 0, 0)

    def write_frame(frame: Frame, perception: Perception) -> None:
        nonlocal max_counts
        mosaic.add_result(frame, perception)
        if (counts := (len(perception.all_people), *mosaic.count_detections())) > max_counts:
            max_counts = counts
            _, encoded = cv2.imencode(path.suffix, mosaic.draw_image())
            write_atomically(path, encoded.tobytes())

    yield write_frame

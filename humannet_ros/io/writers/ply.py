"""PLY output: each frame's body point clouds, colored by body part."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from humannet_ros.atomic import replace_atomically
from humannet_ros.errors import ConfigError
from humannet_ros.extras import import_extra
from humannet_ros.geometry.skeleton import PARTS
from humannet_ros.io.writers import FrameWriter
from humannet_ros.structures.frame import Frame
from humannet_ros.structures.perception import Perception

# A stride of 7 through the color map gives adjacent parts distinct colors.
_PART_LEVELS = np.linspace(16, 240, len(PARTS))[np.arange(len(PARTS)) * 7 % len(PARTS)]
_PART_BGR = cv2.applyColorMap(_PART_LEVELS.astype(np.uint8)[:, None], cv2.COLORMAP_TURBO)
PART_COLORS = _PART_BGR[:, 0, ::-1]
"""(16, 3) RGB uint8, one row for each of `PARTS`."""

_HEADER_PATTERN = re.compile(rb"ply\n.*?element vertex (\d{1,9})\n.*?end_header\n", re.DOTALL)
_VERTEX_DTYPE = np.dtype([("position", "<f8", 3), ("color", "u1", 3)])  # as Open3D writes it


@contextmanager
def open_ply_writer(directory: Path) -> Iterator[FrameWriter]:
    """Write `directory/NAME.ply` for each frame with people; `CAMERA_NAME.ply` for a named camera.

    The file of an earlier run is replaced, or deleted if its frame now has no people. Any other
    file of that name is kept.
    """
    open3d = import_open3d()
    directory.mkdir(exist_ok=True)

    def write_frame(frame: Frame, perception: Perception) -> None:
        prefix = f"{frame.camera_name}_" if frame.camera_name else ""
        path = directory / f"{prefix}{frame.name}.ply"
        if not (people := perception.people):  # Open3D cannot write an empty cloud
            if _is_body_cloud(path):
                path.unlink()
            return
        if path.exists() and not _is_body_cloud(path):
            raise ConfigError(
                f"{path} is not an output of --ply, and is never overwritten; "
                "choose another directory"
            )
        points = np.vstack([person.body for person in people]).astype(np.float64)
        colors = np.vstack([PART_COLORS[person.parts] for person in people]) / 255
        cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
        cloud.colors = open3d.utility.Vector3dVector(colors)
        with replace_atomically(path) as temporary_path:
            open3d.io.write_point_cloud(str(temporary_path), cloud)
            if not _is_body_cloud(temporary_path):  # Open3D ignores write errors
                raise OSError("the file is incomplete; check the free disk space")

    yield write_frame


def import_open3d() -> Any:
    """Return Open3D, or raise an error with its install command."""
    return import_extra("open3d", "PLY output")


def _is_body_cloud(path: Path) -> bool:
    """Return whether `path` is a complete point cloud in which every color is a part's color."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        if not (header := _HEADER_PATTERN.match(file.read(512))):
            return False
    vertex_count = int(header[1])
    expected_size = header.end() + vertex_count * _VERTEX_DTYPE.itemsize
    if not vertex_count or path.stat().st_size != expected_size:
        return False
    colors = np.fromfile(path, _VERTEX_DTYPE, offset=header.end())["color"]
    weights = (1 << 16, 1 << 8, 1)
    return bool(np.isin(colors @ weights, PART_COLORS @ weights).all())

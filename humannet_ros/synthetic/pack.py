"""The pack file: retargeted poses and backgrounds in one small NPZ archive."""

import io
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from humannet_ros.atomic import write_atomically
from humannet_ros.errors import InputError
from humannet_ros.geometry.camera import Camera
from humannet_ros.synthetic.bodies.rig import BONE_COUNT
from humannet_ros.synthetic.scenes.background import Background, invert_depth

PACK_FILE = "pack.npz"
"""File name in a data directory. It takes precedence over the motion and the backgrounds."""


def write_pack(
    path: Path, poses: Mapping[str, np.ndarray], recordings: Sequence[Sequence[Background]]
) -> None:
    """Write each split's (F, 19, 3, 3) `poses`, and the backgrounds rounded to 1 mm."""
    arrays: dict[str, Any] = {
        split: Rotation.from_matrix(frames.reshape(-1, 3, 3)).as_quat().astype(np.float16)
        for split, frames in poses.items()
    }
    mounts: list[tuple[float, ...]] = []
    for recording_index, recording in enumerate(recordings):
        for background in recording:
            millimeters = np.rint(1000 * invert_depth(background.disparity))
            arrays[f"depth{len(mounts)}"] = millimeters.astype(np.uint16)
            mounts.append(
                (
                    recording_index,
                    *astuple(background.camera)[2:6],
                    *background.up,
                    background.height,
                )
            )
    buffer = io.BytesIO()
    np.savez_compressed(buffer, views=np.array(mounts), **arrays)
    write_atomically(path, buffer.getvalue())


def _read_array(path: Path, name: str) -> np.ndarray:
    try:
        with path.open("rb") as file:
            return np.load(file)[name]
    except (ValueError, LookupError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is damaged, or was not written by --pack: {error}") from error


def read_poses(path: Path, split: str) -> np.ndarray:
    """Return a split's (F, 19, 3, 3) poses."""
    frames = Rotation.from_quat(_read_array(path, split).astype(float)).as_matrix()
    return frames.astype(np.float16).reshape(-1, BONE_COUNT, 3, 3)


def read_backgrounds(path: Path) -> list[list[Background]]:
    """Return one list of backgrounds for each recording, as `load_backgrounds` does."""
    recordings: dict[float, list[Background]] = {}
    for index, (recording_index, fx, fy, cx, cy, *up, height) in enumerate(
        _read_array(path, "views").tolist()
    ):
        depth = _read_array(path, f"depth{index}")
        camera = Camera(depth.shape[1], depth.shape[0], fx, fy, cx, cy)
        background = Background(
            invert_depth(camera.convert_to_meters(depth)), camera, np.array(up), height
        )
        recordings.setdefault(recording_index, []).append(background)
    return list(recordings.values())

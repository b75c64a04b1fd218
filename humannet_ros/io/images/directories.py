"""Finds the depth images, color images and calibration files in a directory.

A frame directory holds `depth/NAME.png`, `color/NAME.jpg` and `camera.json`.
"""

import re
from collections.abc import Callable, Collection
from pathlib import Path

from humannet_ros.errors import InputError
from humannet_ros.io.calibration.camera_file import (
    CALIBRATION_HINT,
    CAMERA_FILE,
    COLOR_CAMERA_FILE,
    read_camera,
    read_color_extrinsics,
    read_depth_scale,
)
from humannet_ros.io.frame_source import BadFrameHandler, ignore_note, raise_error
from humannet_ros.io.images.depth_files import (
    DEPTH_SUFFIXES,
    PRIMARY_DEPTH_SUFFIXES,
    get_gray_bit_depth,
)
from humannet_ros.io.images.image_sources import DepthImageSource, PhotoSource
from humannet_ros.io.images.photos import JPEG_SUFFIXES, PHOTO_SUFFIXES

IMAGE_SUFFIXES = (*PHOTO_SUFFIXES, ".exr")
# Files in these formats are reported as unreadable, so that none is dropped silently.
_UNSUPPORTED_PHOTO_SUFFIXES = (".heic", ".heif", ".avif", ".dng", ".gif", ".jxl", ".jp2", ".tga")
_UNSUPPORTED_DEPTH_SUFFIXES = (".npz", ".pfm", ".raw", ".bin")
_METADATA_SUFFIXES = (
    *("", ".json", ".jsonl", ".yaml", ".yml", ".xml", ".txt", ".csv", ".md", ".log"),
    ".identifier",  # WSL copies an NTFS stream as NAME.png:Zone.Identifier
)
_MODALITY_DIRECTORIES = ("depth", "color")
_SIBLING_PATTERNS = {"depth": "colou?r|rgb", "color": "depth"}  # names of the other modality


def open_depth_images(
    path: Path,
    *,
    camera_file: Path | None = None,
    lens: str = "auto",
    color: bool = False,
    on_bad_frame: BadFrameHandler = raise_error,
    on_note: Callable[[str], None] = ignore_note,
) -> DepthImageSource:
    """Open the depth of a frame directory, a flat directory or one file; with `color`, RGB-D."""
    if path.is_dir():
        directory = path / "depth" if (path / "depth").is_dir() else path
        if not (images := _list_depth_frames(directory, on_note)):
            raise InputError(
                f"{directory} has no depth images ({', '.join(DEPTH_SUFFIXES)}), "
                "and no metadata.yaml that would make it a bag"
            )
    else:
        images, directory, on_bad_frame = [path], path.parent, raise_error  # it is the only frame
    if not (camera_file := camera_file or _find_calibration(CAMERA_FILE, directory)):
        searched = " or ".join(map(str, _list_search_directories(directory)))
        raise InputError(f"no {CAMERA_FILE} in {searched}; {CALIBRATION_HINT}")
    colors = _match_color_frames(directory, images) if color else {}
    color_file = _find_calibration(COLOR_CAMERA_FILE, directory) if colors else None
    return DepthImageSource(
        images=images,
        camera=read_camera(camera_file, lens, on_note),
        camera_files=[*filter(None, [camera_file, color_file])],
        on_bad_frame=on_bad_frame,
        depth_scale=read_depth_scale(camera_file),
        colors=colors,
        color_camera=read_camera(color_file, lens, on_note) if color_file else None,
        color_from_camera=read_color_extrinsics(color_file) if color_file else None,
    )


def open_photos(
    path: Path,
    *,
    camera_file: Path | None = None,
    lens: str = "auto",
    on_bad_frame: BadFrameHandler = raise_error,
    on_note: Callable[[str], None] = ignore_note,
) -> PhotoSource:
    """Open the color of a frame directory, a directory of photos, or one photo."""
    if path.is_dir():
        directory = path / "color" if (path / "color").is_dir() else path
        images = _list_color_frames(directory)
    else:
        images, directory, on_bad_frame = [path], path.parent, raise_error
    if not images or (path.is_dir() and _get_name(directory) == "depth"):
        raise InputError(f"{path} has no color images")
    camera_file = (
        camera_file
        or _find_calibration(COLOR_CAMERA_FILE, directory)
        or _find_calibration(CAMERA_FILE, directory)
    )
    return PhotoSource(
        images=images,
        camera=read_camera(camera_file, lens, on_note) if camera_file else None,
        camera_files=[*filter(None, [camera_file])],
        on_bad_frame=on_bad_frame,
        is_sequence=bool(camera_file) and _get_name(directory) == "color",
    )


def contains_depth(
    path: Path, camera_file: Path | None, on_note: Callable[[str], None] = ignore_note
) -> bool:
    """Return whether `path` is depth, not photos. 16-bit gray is depth only with a calibration."""
    directory = path if path.is_dir() else path.parent
    has_depth_format = path.is_dir() or path.suffix.lower() in DEPTH_SUFFIXES
    if (path / "depth").is_dir() or (has_depth_format and _get_name(directory) == "depth"):
        return True
    if (path / "color").is_dir():
        return False
    if path.suffix.lower() == ".npy":
        return True
    images = [path] if path.is_file() else _list_images(path)
    if not images:
        raise InputError(
            f"{path} has no PNG, EXR or JPEG images, and no metadata.yaml that would make it a bag"
        )
    bit_depths = list(map(get_gray_bit_depth, images))
    depth_count = sum(bit_depth >= 16 for bit_depth in bit_depths)
    is_calibrated = bool(camera_file or _find_calibration(CAMERA_FILE, directory))
    # Without a calibration, 16-bit TIFF and PGM files are usually machine-vision photos.
    is_usual_depth = images[0].suffix.lower() in (*PRIMARY_DEPTH_SUFFIXES, ".npy")
    if depth_count == len(images) and is_usual_depth and not is_calibrated:
        raise InputError(
            f"{path} may be depth, but there is no {CAMERA_FILE} in {directory}; "
            f"{CALIBRATION_HINT}. For a 16-bit gray photo, add --mode color"
        )
    if is_calibrated and set(bit_depths) == {8}:
        raise InputError(
            f"{path} is 8-bit gray; depth must be 16-bit gray. "
            "For a gray photo with a calibration, add --mode color"
        )
    if 0 < depth_count < len(images):
        decision = (
            f"With a {CAMERA_FILE}, it is read as depth; --mode color reads the photos"
            if is_calibrated
            else f"Without a {CAMERA_FILE}, it is read as photos"
        )
        on_note(f"{path} has both photos and 16-bit or float gray images. {decision}.")
    return bool(depth_count) and is_calibrated


def describe_unread_directory(source: DepthImageSource | PhotoSource) -> str:
    """Return a warning if a sibling directory of the other modality is not read, or else ""."""
    directory = source.images[0].absolute().parent
    if directory.name == source.modality:
        for sibling in sorted(directory.parent.iterdir()):
            pattern = _SIBLING_PATTERNS[source.modality]
            if re.search(pattern, sibling.name.lower()) and sibling.is_dir():
                return f"{sibling} is not read: a frame is depth/NAME.png with color/NAME.jpg"
    return ""


def get_input_directory(path: Path) -> Path:
    """Return the top directory of the recording that a file or directory belongs to."""
    return _list_search_directories(path if path.is_dir() else path.parent)[-1]


def list_files(directory: Path, suffixes: Collection[str] | None = None) -> list[Path]:
    """List the non-hidden entries with one of `suffixes`, or with any, in natural order."""
    files = [
        path
        for path in directory.iterdir()
        if (suffixes is None or path.suffix.lower() in suffixes) and not path.name.startswith(".")
    ]
    return sorted(files, key=_get_natural_sort_key)


def _list_images(directory: Path) -> list[Path]:
    arrays = filter(get_gray_bit_depth, list_files(directory, [".npy"]))
    return [*list_files(directory, IMAGE_SUFFIXES), *arrays]


def _list_depth_frames(directory: Path, on_note: Callable[[str], None]) -> list[Path]:
    """List one file per frame, also frames in an unsupported format, which fail when read."""
    frames = list_files(directory, PRIMARY_DEPTH_SUFFIXES)
    stems = {path.stem for path in frames}
    numbered_files = _list_numbered_files(directory) if _get_name(directory) == "depth" else []
    other_suffixes = {*DEPTH_SUFFIXES, *PHOTO_SUFFIXES, *_UNSUPPORTED_DEPTH_SUFFIXES}
    other_suffixes -= {*PRIMARY_DEPTH_SUFFIXES, *JPEG_SUFFIXES}
    candidates = {*list_files(directory, other_suffixes), *numbered_files} - set(frames)
    has_depth_header = {path: get_gray_bit_depth(path) >= 16 for path in candidates}
    frame_files, unread_files = set(numbered_files), []
    for path in sorted(candidates, key=lambda path: (not has_depth_header[path], path)):
        if path.stem not in stems and (has_depth_header[path] or path in frame_files):
            frames.append(path)
            stems.add(path.stem)
        else:
            unread_files.append(path.name)
    if unread_files and frames:
        names = ", ".join(unread_files[:5]) + (", ..." if unread_files[5:] else "")
        on_note(
            f"{directory}: {len(unread_files)} files are not read, because they are not depth "
            f"images or another file has the same stem: {names}"
        )
    return sorted(frames, key=_get_natural_sort_key)


def _list_color_frames(directory: Path) -> list[Path]:
    """List the photos, also frames in an unsupported format, which fail when read."""
    frames = list_files(directory, (*PHOTO_SUFFIXES, *_UNSUPPORTED_PHOTO_SUFFIXES))
    if _get_name(directory) == "color":
        stems = {path.stem for path in frames}
        frames += [path for path in _list_numbered_files(directory) if path.stem not in stems]
    return sorted(frames, key=_get_natural_sort_key)


def _match_color_frames(directory: Path, depth_images: list[Path]) -> dict[str, Path]:
    """Return the files in `../color` that have the stem of one of `depth_images`, by stem."""
    color_directory = directory.absolute().parent / "color"
    if _get_name(directory) != "depth" or not color_directory.is_dir():
        return {}
    stems = {path.stem for path in depth_images}
    # Of several files with one stem, the last is kept, so supported formats sort last.
    frames = _list_color_frames(color_directory)
    frames.sort(key=lambda path: path.suffix.lower() in PHOTO_SUFFIXES)
    return {path.stem: path for path in frames if path.stem in stems}


def _list_numbered_files(directory: Path) -> list[Path]:
    """List the files that are named like frames, in any format."""
    return [
        path
        for path in list_files(directory)
        if re.search(r"\d", path.stem) and path.suffix.lower() not in _METADATA_SUFFIXES
    ]


def _get_natural_sort_key(path: Path) -> tuple[list[str | float], str]:
    """Sort 2.png before 10.png, and the timestamp 1.25.png before 1.5.png."""
    pieces = re.split(r"(\d+(?:\.\d+)?)", path.stem)
    return [float(piece) if index % 2 else piece for index, piece in enumerate(pieces)], path.name


def _get_name(directory: Path) -> str:
    return directory.absolute().name


def _list_search_directories(directory: Path) -> list[Path]:
    directory = directory.absolute()
    return [directory, directory.parent] if directory.name in _MODALITY_DIRECTORIES else [directory]


def _find_calibration(name: str, directory: Path) -> Path | None:
    """Find a file case-insensitively, since a missed calibration changes results silently."""
    pattern = "".join(f"[{letter}{letter.upper()}]" for letter in name)
    matches = (
        file
        for searched in _list_search_directories(directory)
        for file in sorted(searched.glob(pattern), reverse=True)
    )
    return next(matches, None)

"""Finds the label file of an input, and the input within a labeled dataset's directory."""

import re
from collections.abc import Callable
from pathlib import Path

from humannet_ros.datasets.box_labels import is_coco
from humannet_ros.errors import InputError
from humannet_ros.io.bags.reader import BAG_SUFFIXES, find_bag
from humannet_ros.io.images.depth_files import DEPTH_SUFFIXES
from humannet_ros.io.images.directories import IMAGE_SUFFIXES, list_files
from humannet_ros.io.images.video_source import VIDEO_SUFFIXES
from humannet_ros.parsing import load_json

_LABEL_NAME = (
    r"gt\.(txt|csv)|(boxes|annotations|labels|_?annotations\.coco|coco|instances(_\w+)?)\.json"
)
_LABEL_DIRECTORIES = ("gt", "annotations")
_DATASET_IMAGE_DIRECTORIES = ("img1", "images")  # of MOTChallenge and COCO
_FRAME_DIRECTORIES = ("depth", "color")
_FRAME_SUFFIXES = (*IMAGE_SUFFIXES, *DEPTH_SUFFIXES)


def find_recording(path: Path) -> Path:
    """Return the `img1`, `images` or only video of a directory without frames, else `path`."""
    if not path.is_dir() or find_bag(path) or list_files(path, _FRAME_SUFFIXES):
        return path
    if any((path / name).is_dir() for name in _FRAME_DIRECTORIES):
        return path
    candidates = [path / name for name in _DATASET_IMAGE_DIRECTORIES if (path / name).is_dir()]
    candidates = candidates or list_files(path, VIDEO_SUFFIXES)
    return candidates[0] if len(candidates) == 1 else path


def find_label_file(path: Path, on_note: Callable[[str], None]) -> Path | None:
    """Return the label file in or beside the input `path`, or None.

    Args:
        path: A bag, a video, an image or a directory of images.
        on_note: Called with the reason why a file with a label file's name is not used.

    Raises:
        InputError: Several files are equally likely.
    """
    path = (find_bag(path) or path).absolute()
    is_image = path.is_file() and path.suffix.lower() in _FRAME_SUFFIXES
    if is_image:
        path = path.parent
    prefix = re.escape(path.name if path.is_dir() else path.stem) + "[._-]"
    candidates = _list_label_files(path) if path.is_dir() else []
    candidates = candidates or _list_label_files(path.parent, prefix)
    if not candidates:
        candidates = _list_label_files(path.parent)
        if candidates and not _is_only_recording(path):
            on_note(f"{candidates[0]} may belong to another recording; to use it, pass --labels.")
            return None
    for candidate in [each for each in candidates if each.name.lower().endswith("labels.json")]:
        if not is_coco(load_json(candidate)):  # the validation sets' joints have this name too
            on_note(f"{candidate} is not used, because it is not a COCO file.")
            candidates.remove(candidate)
    if is_image:  # MOTChallenge's frame numbers refer to the whole directory
        candidates = [each for each in candidates if each.suffix.lower() == ".json"]
    if len(candidates) > 1:
        raise InputError(
            f"there are several label files: {', '.join(map(str, candidates))}; "
            "select one with --labels, or none with --no-labels"
        )
    return next(iter(candidates), None)


def _list_label_files(directory: Path, prefix: str = "") -> list[Path]:
    pattern = re.compile(f"{prefix}({_LABEL_NAME})", re.IGNORECASE)
    return [
        path
        for searched in (directory, *(directory / name for name in _LABEL_DIRECTORIES))
        for path in sorted(searched.glob("*"))
        if pattern.fullmatch(path.name) and path.is_file()
    ]


def _is_only_recording(path: Path) -> bool:
    """Return whether a label file beside `path` can belong to nothing else."""
    if path.name in (*_DATASET_IMAGE_DIRECTORIES, *_FRAME_DIRECTORIES):
        return True
    return all(
        entry == path or entry.name in _LABEL_DIRECTORIES
        for entry in list_files(path.parent)
        if entry.is_dir() or entry.suffix.lower() in (*VIDEO_SUFFIXES, *BAG_SUFFIXES)
    )

"""Assigns the frames of a label file to those of an input, and rejects labels that do not fit."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

from humannet_ros.datasets.label_set import COCO, MOT_CHALLENGE, LabelSet
from humannet_ros.errors import InputError

_FRAME_COUNT_MARGIN = 1.05  # a video's frame count may be an estimate


class LabelMismatchError(InputError):
    """The labels are valid, but belong to another input."""

    def __init__(self, label_set: LabelSet, cause: str) -> None:
        super().__init__(
            f"the labels in {label_set.path} do not fit the input: {cause}; "
            "pass other labels with --labels, or none with --no-labels"
        )


def align_with_images(
    label_set: LabelSet, images: Sequence[Path], on_note: Callable[[str], None]
) -> dict[Path, Any]:
    """Return the key in `label_set.frames` for each labeled file of `images`, in playback order."""
    if label_set.format_name == MOT_CHALLENGE:
        check_last_frame(label_set, max(label_set.frames), len(images))
        return {images[index]: index for index in label_set.frames}
    keys_by_name = defaultdict(list)
    for key in label_set.frames:
        # Windows paths accept both separators. A depth image has its color image's stem.
        keys_by_name[PureWindowsPath(key).stem if label_set.format_name == COCO else key].append(
            key
        )
    keys = {}
    for image in images:
        if candidates := keys_by_name.get(image.stem) or keys_by_name.get(image.name):
            keys[image] = _select_key(label_set, candidates, image)
    if missing := sorted(label_set.frames.keys() - set(keys.values())):
        count = f"{len(missing)} of their {len(label_set.frames)} frames"
        # One COCO file often covers several directories; its names and image sizes identify them.
        allows_subset = label_set.format_name == COCO or len(images) == 1
        if not (allows_subset and len(keys) == len(images)):
            raise LabelMismatchError(
                label_set,
                f"{count} have no image, such as {missing[0]!r:.80}; "
                f"the input's first image is {images[0].name}",
            )
        on_note(f"The labels cover more than the input: {count} are not in it.")
    return keys


def align_with_stream(
    label_set: LabelSet, frame_count: int, on_note: Callable[[str], None]
) -> dict[int, Any]:
    """Return the key in `label_set.frames` for each labeled frame index of a video or bag.

    Args:
        label_set: The labels.
        frame_count: An estimate, or 0 if unknown. Call `check_last_frame` after the playback.
        on_note: Called if the frame numbers in COCO's file names are taken as one-based.
    """
    keys: dict[int, Any] = {}
    for key in label_set.frames:
        index = (
            key if label_set.format_name == MOT_CHALLENGE else _parse_frame_number(label_set, key)
        )
        if keys.setdefault(index, key) != key:
            raise LabelMismatchError(
                label_set, f"{keys[index]!r:.80} and {key!r:.80} have the same frame number"
            )
    # CVAT numbers the images of a video from 0, and FFmpeg from 1.
    if (
        label_set.format_name == COCO
        and keys
        and (min(keys) == 1 or max(keys) == frame_count > 0)
        and 0 not in keys
    ):
        first = min(keys)
        on_note(f"The labels count frames from 1: {keys[first]} is frame {first - 1:06d}.")
        keys = {number - 1: key for number, key in keys.items()}
    if keys and frame_count and max(keys) > _FRAME_COUNT_MARGIN * frame_count:
        check_last_frame(label_set, max(keys), frame_count)
    return keys


def check_last_frame(label_set: LabelSet, last_index: int, frame_count: int) -> None:
    """Raise `LabelMismatchError` if the last labeled frame is beyond the input's end."""
    if last_index >= frame_count:
        raise LabelMismatchError(
            label_set, f"they extend over {last_index + 1} frames, but the input has {frame_count}"
        )


def _parse_frame_number(label_set: LabelSet, name: str) -> int:
    if not (match := re.search(r"(?<![0-9])[0-9]{1,18}$", PureWindowsPath(name).stem)):
        raise LabelMismatchError(
            label_set, f"for a video or bag, {name!r:.80} must end with its frame number"
        )
    return int(match[0])


def _select_key(label_set: LabelSet, candidates: list[str], image: Path) -> str:
    """Of the file names with the stem of `image`, return the one that its path ends with."""
    if len(candidates) == 1:
        return candidates[0]
    parts = image.absolute().parts
    matches = [
        key for key in candidates if (tail := PureWindowsPath(key).parts) == parts[-len(tail) :]
    ]
    if len(matches) != 1:
        raise LabelMismatchError(
            label_set, f"{image.name} may be {candidates[0]!r:.80} or {candidates[1]!r:.80}"
        )
    return matches[0]

"""Reads and validates a label file in any supported format."""

import math
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from humannet_ros.datasets.coco_boxes import parse_coco_boxes
from humannet_ros.datasets.depth_labels import LabeledBox, parse_boxes
from humannet_ros.datasets.label_files import open_label_file
from humannet_ros.datasets.label_set import BOXES_JSON, MOT_CHALLENGE, LabelSet
from humannet_ros.datasets.mot_challenge import read_mot_challenge
from humannet_ros.errors import InputError

_TEXT_SUFFIXES = (".txt", ".csv", ".tsv")
_MAX_COORDINATE = 1e6  # pixels
_MAX_NORMALIZED_SIZE = 1.01


def read_box_labels(path: Path) -> LabelSet:
    """Read MOTChallenge text, COCO JSON or `boxes.json`.

    Raises:
        InputError: With `path` and the cause, if the file is unreadable or has impossible boxes.
    """
    if not path.is_file():
        problem = "is not a file" if path.exists() else "does not exist"
        raise InputError(f"the label file {path} {problem}")
    if path.suffix.lower() in _TEXT_SUFFIXES:
        label_set = read_mot_challenge(path)
    elif path.suffix.lower() == ".json":
        with open_label_file(path) as content:
            label_set = _parse_json_labels(content, path)
    else:
        raise InputError(
            f"the label file {path} must be MOTChallenge ({', '.join(_TEXT_SUFFIXES)}), "
            "or COCO or boxes.json (.json)"
        )
    for key, labels in label_set.frames.items():
        if problem := _describe_invalid_boxes(labels):
            name = key + 1 if label_set.format_name == MOT_CHALLENGE else key
            raise InputError(f"frame {name} of the labels in {path} has {problem}")
    required = label_set.list_required_boxes()
    if required and all(max(_compute_size(each)) <= _MAX_NORMALIZED_SIZE for each in required):
        raise InputError(f"no box in {path} is larger than 1; boxes must be pixels, not fractions")
    missing_count = sum(label.id is None for label in required)
    if 0 < missing_count < len(required):
        note = (
            f"{missing_count} of {len(required)} labeled boxes have no id, so there are no "
            "tracking metrics; give them ids, or mark them as ignored."
        )
        return replace(label_set, notes=(*label_set.notes, note))
    return label_set


def is_coco(content: Any) -> bool:
    """Return whether a JSON file's `content` has COCO's structure."""
    return isinstance(content, dict) and ("images" in content or "annotations" in content)


def _parse_json_labels(content: Any, path: Path) -> LabelSet:
    if is_coco(content):
        return parse_coco_boxes(content, path)
    if not (isinstance(content, dict) and any(isinstance(v, list) for v in content.values())):
        raise ValueError(
            "they are neither COCO (an object with images and annotations) "
            "nor boxes.json (an object with a list of boxes for each frame name)"
        )
    frames = {name: parse_boxes(labels, name) for name, labels in content.items()}
    return LabelSet(path, BOXES_JSON, frames, {})


def _describe_invalid_boxes(labels: list[LabeledBox]) -> str:
    for label in labels:
        if not all(abs(value) <= _MAX_COORDINATE for value in label.box):
            return f"a box with a coordinate beyond {_MAX_COORDINATE:,.0f} pixels"
        width, height = _compute_size(label)
        if min(width, height) < 0:
            return f"a box of negative size, {width:g} x {height:g}"
        near, far = label.range or (0, math.inf)
        if near > far and not label.ignore:
            return f"a range whose minimum {near:g} exceeds its maximum {far:g}"
    counts = Counter(label.id for label in labels if label.id is not None and not label.ignore)
    duplicates = (f"{n} boxes with the id {key!r:.40}" for key, n in counts.items() if n > 1)
    return next(duplicates, "")


def _compute_size(label: LabeledBox) -> tuple[float, float]:
    left, top, right, bottom = label.box
    return right - left, bottom - top

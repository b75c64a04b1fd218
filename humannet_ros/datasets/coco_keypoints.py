"""Photos labeled in the COCO keypoint format, and the splits of the data directory's photo sets."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from humannet_ros.datasets.label_files import open_label_file, parse_numbers

UNLABELED, HIDDEN, VISIBLE = 0, 1, 2
"""COCO's visibility flags."""
_KEYPOINT_COUNT = 17
_LIMB_INDICES = [5, 7, 9, 11, 13, 15, 6, 8, 10, 12, 14, 16]  # COCO's, in the order of `JOINTS`
_EAR_INDICES = [3, 4]
_FIRST_VALIDATION_INDEX = {"lsp": 800, "negatives": 100}  # for sets without a "split" field


@dataclass(frozen=True, eq=False)
class PersonAnnotation:
    """One labeled person, or a crowd region.

    Attributes:
        box: (4,) left, top, right and bottom, in pixels.
        pixels: (13, 2) the head center, then the limb joints in the order of `JOINTS`.
        flags: (13,) `UNLABELED`, `HIDDEN` or `VISIBLE`.
        crowd: COCO's `iscrowd`.
    """

    box: np.ndarray
    pixels: np.ndarray
    flags: np.ndarray
    crowd: bool


@dataclass(frozen=True, eq=False)
class LabeledPhoto:
    """An image file and its annotations. `complete` means that every person has at least a box."""

    path: Path
    annotations: list[PersonAnnotation]
    complete: bool


def read_labeled_photos(data_directory: Path, name: str, split: str) -> list[LabeledPhoto]:
    """Read the "training" or "validation" `split` of the set `data_directory/color/name`."""
    directory, photos = data_directory / "color" / name, []
    with open_label_file(directory / "annotations.json") as content:
        annotations = defaultdict(list)
        for label in content["annotations"]:
            annotations[label["image_id"]].append(_parse_annotation(label))
        first_validation_index = _FIRST_VALIDATION_INDEX.get(name, np.inf)
        for index, image in enumerate(content["images"]):
            is_validation = image.get("split") in ("val", "test") or index >= first_validation_index
            if is_validation == (split == "validation"):
                # Images that are labeled in the YOLO format may omit people.
                complete = name == "negatives" or image.get("labels", "yolo") != "yolo"
                path = directory / "images" / image["file_name"]
                photos.append(LabeledPhoto(path, annotations[image["id"]], complete))
    return photos


def _parse_annotation(label: dict[str, Any]) -> PersonAnnotation:
    def parse(value: Any, count: int, key: str) -> np.ndarray:
        return parse_numbers(value, (count,), f"{key} of image {label['image_id']}")

    values = label.get("keypoints") or [0.0] * 3 * _KEYPOINT_COUNT
    keypoints = parse(values, 3 * _KEYPOINT_COUNT, "keypoints").reshape(-1, 3)
    if extra := label.get("extra_keypoints"):
        head_ends = np.array([parse(extra[key], 3, key) for key in ("neck", "head_top")])
    else:
        head_ends = keypoints[_EAR_INDICES]
    head = [*head_ends[:, :2].mean(axis=0), head_ends[:, 2].min()]
    joints = np.vstack([head, keypoints[_LIMB_INDICES]])
    if not np.isin(joints[:, 2], (UNLABELED, HIDDEN, VISIBLE)).all():
        raise ValueError(f"the visibility flags of image {label['image_id']} must be 0, 1 or 2")
    left, top, width, height = parse(label["bbox"], 4, "bbox")
    box = np.array([left, top, left + width, top + height])
    is_crowd = bool(label.get("iscrowd"))
    return PersonAnnotation(box, joints[:, :2], joints[:, 2].astype(int), is_crowd)

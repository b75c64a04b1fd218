"""Label files of the real depth validation sets: `labels.json` (joints) and `boxes.json`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from humannet_ros.datasets.label_files import open_label_file, parse_flag, parse_id, parse_numbers
from humannet_ros.geometry.skeleton import JOINTS

SCORED_JOINTS = tuple(name for name in JOINTS if name != "pelvis")
"""The 14 joints that are compared with labels."""
SCORED_JOINT_INDICES = [JOINTS.index(name) for name in SCORED_JOINTS]
MAX_JOINT_TO_CLOUD = 0.2
"""A labeled joint farther than this from the point cloud, in meters, is a Kinect tracking error."""
_KINECT_JOINT_NAMES = {"neck": "shoulder_center"}


@dataclass(frozen=True, eq=False)
class LabeledJoints:
    """A frame's subject id, and their (14, 3) `SCORED_JOINTS` in meters in the optical frame."""

    subject: int
    joints: np.ndarray


@dataclass(frozen=True)
class LabeledBox:
    """One person's bounding box in the image.

    Attributes:
        box: x0, y0, x1, y1 in pixels.
        range: Minimum and maximum depth measured on the person in meters, if known.
        ignore: The person is uncertain, tiny, far or without valid depth. Missing them is not a
            false negative, and detecting them is not a false positive.
        id: The same for one person in every frame, if known.
    """

    box: Sequence[float]
    range: Sequence[float] | None = None
    ignore: bool = False
    id: int | str | None = None


def read_kinect_joints(directory: Path) -> dict[str, LabeledJoints]:
    """Read `labels.json` by frame name, without the frames in which the Kinect tracker failed."""
    labels = {}
    with open_label_file(directory / "labels.json") as content:
        for frame in content["frames"]:
            name, subject, people = frame["frame"], frame["subject"], frame["people"]
            if not isinstance(name, str) or not isinstance(subject, int):
                raise ValueError(
                    f"frame must be a string and subject an integer, "
                    f"but they are {name!r:.40} and {subject!r:.40}"
                )
            if len(people) != 1:
                raise ValueError(f"frame {name} must have one person, but has {len(people)}")
            joints, distance = _parse_kinect_person(people[0], name)
            if distance <= MAX_JOINT_TO_CLOUD:
                labels[name] = LabeledJoints(subject, joints)
    return labels


def read_boxes(directory: Path) -> dict[str, list[LabeledBox]]:
    """Read `boxes.json` by frame name."""
    with open_label_file(directory / "boxes.json") as content:
        return {name: parse_boxes(labels, name) for name, labels in content.items()}


def _parse_kinect_person(person: dict[str, Any], frame_name: str) -> tuple[np.ndarray, float]:
    """Return the (14, 3) joints, and their largest distance from the point cloud."""
    keys = [_KINECT_JOINT_NAMES.get(name, name) for name in SCORED_JOINTS]
    joints = [parse_numbers(person["joints"][k], (3,), f"{k} of frame {frame_name}") for k in keys]
    key = "max_joint_to_cloud_m"
    return np.array(joints), float(parse_numbers(person[key], (), f"{key} of frame {frame_name}"))


def parse_boxes(labels: Any, frame_name: str) -> list[LabeledBox]:
    """Parse one frame's entry of `boxes.json`. Call it within `open_label_file`."""
    if not isinstance(labels, list):
        raise ValueError(f"frame {frame_name} must be a list of boxes, but is {labels!r:.120}")
    boxes = []
    for label in labels:
        box = parse_numbers(label["box"], (4,), f"a box of frame {frame_name}").tolist()
        if (depth_range := label.get("range")) is not None:
            depth_range = parse_numbers(
                depth_range, (2,), f"a range of frame {frame_name}"
            ).tolist()
        ignore = parse_flag(label.get("ignore", False), f"ignore of frame {frame_name}")
        person_id = parse_id(label.get("id"), f"an id of frame {frame_name}")
        boxes.append(LabeledBox(box, depth_range, ignore, person_id))
    return boxes

"""The groups by which metrics are broken down. They depend only on the ground truth."""

from bisect import bisect
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from humannet_ros.datasets.ground_truth import FrameGroundTruth
from humannet_ros.evaluation.metrics.surfaces import fit_zero_yaw_box
from humannet_ros.geometry.posture import POSTURES
from humannet_ros.models.shapes import BOX_ANCHORS

_ANCHOR_NAMES = ("tall", "seated or small", "low", "flat")
_POSES = (*POSTURES, "on the floor", "wheelchair")
_FACING_NAMES = ("toward the camera", "sideways", "away")
_ADULT_AGE = 16  # years


class Group(NamedTuple):
    """A group's sort order within its breakdown, and its name, which is a report key."""

    order: int
    name: str


def assign_groups(ground_truth: FrameGroundTruth, index: int) -> dict[str, Group]:
    """Return the group of person `index` in each breakdown."""
    pelvis, pose = ground_truth.joints[index, 0], str(ground_truth.pose[index])
    size = fit_zero_yaw_box(ground_truth.vertices[index], ground_truth.up).size
    anchor = int(np.abs(np.log(size / BOX_ANCHORS)).sum(axis=1).argmin())
    distance = float(np.linalg.norm(pelvis))
    facing = bisect((-0.5, 0.5), ground_truth.rotations[index, 0, :, 0] @ pelvis / distance)
    return {
        "anchor": Group(anchor, _ANCHOR_NAMES[anchor]),
        "pose": Group(_POSES.index(pose) if pose in _POSES else len(_POSES), pose),
        "sex": Group(0, str(ground_truth.sex[index])),
        "body_size": _classify_body_size(ground_truth.age[index], ground_truth.stature[index]),
        "range": _find_bin(distance, (1, 2, 3, 4, 5), " m"),
        "occlusion": _find_bin(100 * (1 - ground_truth.visible[index]), (10, 30, 50), "% hidden"),
        "readings": _find_bin(100 * ground_truth.measured[index], (10, 30, 60), "% measured"),
        "camera_height": _find_bin(float(ground_truth.camera_height), (0.5, 1, 1.5, 2), " m"),
        "facing": Group(facing, _FACING_NAMES[facing]),
    }


def _classify_body_size(age: float, stature: float) -> Group:
    if age < _ADULT_AGE:
        order, name = _find_bin(stature, (1.2,), " m")
        return Group(order, f"child, {name}")
    order, name = _find_bin(stature, (1.6, 1.8), " m")
    return Group(2 + order, f"adult, {name}")


def _find_bin(value: float, edges: tuple[float, ...], unit: str) -> Group:
    names = [f"under {edges[0]}", *(f"{a} to {b}" for a, b in pairwise(edges)), f"from {edges[-1]}"]
    index = bisect(edges, value)
    return Group(index, names[index] + unit)

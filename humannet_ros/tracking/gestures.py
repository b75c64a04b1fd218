"""Recognition of a raised hand in one skeleton."""

import math
from dataclasses import dataclass

import numpy as np

from humannet_ros.geometry.skeleton import JOINTS
from humannet_ros.structures.person import Person

_PELVIS, _NECK, _HEAD = map(JOINTS.index, ("pelvis", "neck", "head"))
_WRISTS = JOINTS.index("left_wrist"), JOINTS.index("right_wrist")


@dataclass(frozen=True)
class GestureParameters:
    """Tuned thresholds. Lengths are multiples of the distance from the pelvis to the neck."""

    raised_elevation: float = 0.35  # of a wrist above the neck: about eye level
    min_head_distance: float = 0.45  # a closer hand holds a phone or touches the head
    min_visibility: float = 0.5  # of that wrist
    min_spine_cosine: float = 0.7  # to up


_PARAMETERS = GestureParameters()


def are_hands_lowered(heights: list[float]) -> bool:
    """Return whether both wrists are below the neck, given the 15 joints' `heights`."""
    return max(heights[_WRISTS[0]], heights[_WRISTS[1]]) < heights[_NECK]


def has_raised_hand(person: Person, up: np.ndarray) -> bool:
    """Return whether an upright `person` holds a visible hand above eye level."""
    joints, heights = person.joints.tolist(), (person.joints @ up).tolist()
    spine_length = math.dist(joints[_PELVIS], joints[_NECK])
    if heights[_NECK] - heights[_PELVIS] < _PARAMETERS.min_spine_cosine * spine_length:
        return False
    return any(
        heights[wrist] - heights[_NECK] > _PARAMETERS.raised_elevation * spine_length
        and math.dist(joints[wrist], joints[_HEAD]) > _PARAMETERS.min_head_distance * spine_length
        and person.visibility[wrist] >= _PARAMETERS.min_visibility
        for wrist in _WRISTS
    )

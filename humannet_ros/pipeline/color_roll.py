"""The roll of a color-only camera without TF, from the direction in which people stand."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from humannet_ros.geometry.mounting import count_quarter_turns
from humannet_ros.geometry.skeleton import JOINTS
from humannet_ros.structures.person import Person

_PELVIS, _NECK = JOINTS.index("pelvis"), JOINTS.index("neck")
_UP_BY_QUARTER_TURNS = np.array([[0.0, -1, 0], [1, 0, 0], [0, 1, 0], [-1, 0, 0]])


@dataclass(frozen=True)
class ColorRollParameters:
    """Tuned values of the estimate."""

    min_score: float = 0.9  # of a person who votes
    min_axis_cosine: float = 0.9  # between a voter's spine and the image's nearest axis
    min_displacement: float = 0.7  # m that a lone voter must move; a lying person does not


_PARAMETERS = ColorRollParameters()


class ColorRollEstimator:
    """Decides once. The color networks find people at any roll, but lifting needs to know up.

    Attributes:
        up: (3,) unit vector in the optical frame if the camera is rolled; otherwise None.
    """

    def __init__(self) -> None:
        self.up: np.ndarray | None = None
        self._is_decided = False
        self._first_pelvis: np.ndarray | None = None

    def update(self, people: Sequence[Person]) -> bool:
        """Add one frame's people, and return whether they have just revealed a roll."""
        if self._is_decided:
            return False
        votes: list[list[Person]] = [[], [], [], []]  # by quarter turns
        for person in people:
            # The spine is taken in the image, because lifting at the wrong roll distorts its depth.
            pelvis, neck = (joint / joint[2] for joint in person.joints[[_PELVIS, _NECK]])
            direction = (neck - pelvis) / (np.linalg.norm(neck - pelvis) + 1e-9)
            is_aligned = np.abs(direction).max() > _PARAMETERS.min_axis_cosine
            if person.score > _PARAMETERS.min_score and is_aligned:
                votes[count_quarter_turns(direction)].append(person)
        quarter_turns = int(np.argmax([len(voters) for voters in votes]))
        if not (voters := votes[quarter_turns]):
            return False
        if quarter_turns == 0:
            self._is_decided = True
            return False
        pelvis = voters[0].joints[_PELVIS]
        if self._first_pelvis is None:
            self._first_pelvis = pelvis
        # Range from color is noisy, so only motion across the image counts.
        motion = pelvis / pelvis[2] - self._first_pelvis / self._first_pelvis[2]
        has_moved = np.linalg.norm(motion) * pelvis[2] > _PARAMETERS.min_displacement
        if len(voters) > 1 or has_moved or quarter_turns == 2:
            self.up, self._is_decided = _UP_BY_QUARTER_TURNS[quarter_turns], True
        return self._is_decided

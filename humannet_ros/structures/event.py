"""Changes in a tracked person's state or id."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

EVENT_TYPES = ("entered", "left", "fell", "got_up", "hand_raised")


@dataclass(frozen=True, eq=False)
class Event:
    """One change in a person's state.

    Attributes:
        type: One of `EVENT_TYPES`.
        person_id: `Person.id`.
        stamp: Seconds; the stamp of the frame that reports the event.
        position: (3,) center of the torso, meters in that frame's optical frame. For a person
            who is not detected, it is their last position.
    """

    type: str
    person_id: int
    stamp: float
    position: np.ndarray


class IdChange(NamedTuple):
    """A change in whom `new_id` refers to.

    Attributes:
        old_id: The id that the same person had until now. 0 means that `new_id` is newly
            allocated, and so no longer refers to anybody who had it before.
        new_id: `Person.id`.
    """

    old_id: int
    new_id: int

"""State stored as one array row per track, so that all tracks are updated in one call."""

from copy import copy
from typing import TypeVar

import numpy as np

Self = TypeVar("Self", bound="StructOfArrays")


class StructOfArrays:
    """Base class for objects whose attributes are all arrays with the same first dimension."""

    def keep_rows(self, rows: list[int]) -> None:
        """Delete all rows except `rows`."""
        vars(self).update({name: array[rows] for name, array in vars(self).items()})

    def select_rows(self: Self, rows: list[int]) -> Self:
        """Return `rows`, given in ascending order: a copy, or `self` if that is every row."""
        if len(rows) == len(next(iter(vars(self).values()))):
            return self
        selection = copy(self)
        selection.keep_rows(rows)
        return selection

    def replace_rows(self: Self, rows: list[int], other: Self) -> None:
        """Overwrite `rows` with the rows of `other`."""
        for name, array in vars(other).items():
            getattr(self, name)[rows] = array

    def append_rows(self: Self, other: Self) -> None:
        """Append the rows of `other`."""
        for name, array in vars(other).items():
            setattr(self, name, np.concatenate([getattr(self, name), array]))

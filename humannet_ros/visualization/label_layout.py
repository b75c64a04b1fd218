"""Positions labels near their anchors without overlap."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_GAP = 2  # pixels between labels
_HORIZONTAL_COST = 2.0  # relative to a vertical displacement, which keeps a label over its person
_DOWNWARD_COST = 3.0  # a label that moves down covers its person


class Rectangle(NamedTuple):
    """The top left corner and the size, in pixels."""

    x: int
    y: int
    width: int
    height: int


def find_free_rectangle(
    preferred: Rectangle, occupied: Sequence[Rectangle], image_size: tuple[int, int]
) -> Rectangle | None:
    """Move `preferred` as little as possible into the image and off the `occupied` rectangles.

    Returns:
        None if the (width, height) `image_size` has no free area of that size.
    """
    x, y, width, height = preferred
    left, top, widths, heights = np.array(occupied, int).reshape(-1, 4).T
    right, bottom = left + widths + _GAP, top + heights + _GAP
    left, top = left - width - _GAP, top - height - _GAP
    # The nearest free position is the preferred one, or touches a rectangle or the border.
    xs = np.concatenate([[x], left, right]).clip(0, max(image_size[0] - width, 0))
    ys = np.concatenate([[y], top, bottom]).clip(0, max(image_size[1] - height, 0))
    overlaps_x = (xs[:, None] > left) & (xs[:, None] < right)
    overlaps_y = (ys[:, None] > top) & (ys[:, None] < bottom)
    is_occupied = overlaps_x @ overlaps_y.T
    if is_occupied.all():
        return None
    dx, dy = xs - xs[0], ys - ys[0]
    costs = np.hypot(_HORIZONTAL_COST * dx[:, None], np.where(dy > 0, _DOWNWARD_COST * dy, dy))
    column, row = np.unravel_index(np.where(is_occupied, np.inf, costs).argmin(), costs.shape)
    return Rectangle(int(xs[column]), int(ys[row]), width, height)

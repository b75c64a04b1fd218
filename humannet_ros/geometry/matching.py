"""One-to-one assignment, of detections to tracks or to ground truth."""

import numpy as np
from scipy.optimize import linear_sum_assignment


def solve_assignment(cost: np.ndarray, allowed: np.ndarray) -> list[tuple[int, int]]:
    """Pair rows with columns: as many `allowed` pairs as possible, then at minimum `cost`."""
    forbidden = 2 * np.abs(cost[allowed]).sum() + 1  # outweighs any choice among allowed pairs
    rows, columns = linear_sum_assignment(np.where(allowed, cost, forbidden))
    return [(int(r), int(c)) for r, c in zip(rows, columns, strict=True) if allowed[r, c]]


def compute_iou(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the (N, M) intersection over union of (N, 4) and (M, 4) boxes."""
    a, b = np.reshape(boxes, (-1, 1, 4)), np.reshape(others, (1, -1, 4))
    extents = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    intersections = extents.clip(min=0).prod(axis=2)
    areas = (a[..., 2:] - a[..., :2]).prod(axis=2) + (b[..., 2:] - b[..., :2]).prod(axis=2)
    return intersections / (areas - intersections + 1e-9)

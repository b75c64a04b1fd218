"""HumanNet's point cloud losses: earth mover's distance (Eq. 7) and expansion penalty (Eq. 8)."""

import numpy as np
import torch
from torch import Tensor

from humannet_ros.geometry.skeleton import PATCHES
from humannet_ros.jit import lazy_kernel

_COST_UNIT = 1e-4  # meters; costs are integers, because their minimum vectorizes
_MAX_COST = 40_000  # cost units; clamped to fit above the index bits in an int32
_INDEX_BITS = 12
_EPSILON_SCHEDULE = (640, 80, 10)  # cost units; the last bounds the mean's suboptimality
_LONG_EDGE_RATIO = 1.5


@lazy_kernel(fastmath=True)
def _solve_auction(points: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Assign (N, 3) `points` to (3, N) `targets` by Bertsekas's auction algorithm; N <= 4096."""
    count = len(points)
    # The low bits of a cost hold its column, so that one minimum gives both.
    costs = np.empty((count, count), np.int32)
    xs, ys, zs = targets[0], targets[1], targets[2]
    for row in range(count):
        x, y, z = points[row]
        for column in range(count):
            distance = np.sqrt(
                (xs[column] - x) ** 2 + (ys[column] - y) ** 2 + (zs[column] - z) ** 2
            )
            integer_cost = np.int32(
                min(distance * np.float32(1 / _COST_UNIT), np.float32(_MAX_COST))
            )
            costs[row, column] = (integer_cost << _INDEX_BITS) | column
    prices, assigned_rows = np.zeros(count, np.int32), np.empty(count, np.int64)
    max_value = np.int32(2**31 - 1)
    for epsilon in _EPSILON_SCHEDULE:
        assigned_rows[:] = -1
        prices -= prices.min()
        for first in range(count):
            bidder = first
            while bidder >= 0:
                cost, best, second = costs[bidder], max_value, max_value
                for column in range(count):
                    best = min(best, np.int32(cost[column] + prices[column]))
                for column in range(count):
                    value = np.int32(cost[column] + prices[column])
                    second = min(second, max_value if value == best else value)
                best_column = best & (2**_INDEX_BITS - 1)
                margin = (second >> _INDEX_BITS) - (best >> _INDEX_BITS)
                prices[best_column] += (margin + epsilon) << _INDEX_BITS
                bidder, assigned_rows[best_column] = assigned_rows[best_column], bidder
    return np.argsort(assigned_rows)


@lazy_kernel(fastmath=True)
def _compute_spanning_trees(patches: np.ndarray) -> np.ndarray:
    """Return each point's parent in the minimum spanning tree of its (P, 3) patch (Prim)."""
    parents = np.zeros(patches.shape[:2], np.int64)
    for index, patch in enumerate(patches):
        min_distances, outside, last = np.full(len(patch), 1e30), np.ones(len(patch), np.bool_), 0
        for _ in range(len(patch) - 1):
            outside[last], nearest = False, -1
            for point in range(len(patch)):
                if outside[point]:
                    squared_distance = 0.0
                    for axis in range(3):
                        squared_distance += (patch[point, axis] - patch[last, axis]) ** 2
                    if squared_distance < min_distances[point]:
                        min_distances[point], parents[index, point] = squared_distance, last
                    if nearest < 0 or min_distances[point] < min_distances[nearest]:
                        nearest = point
            last = nearest
    return parents


def to_finite_array(tensor: Tensor) -> np.ndarray:
    """Copy `tensor` to a CPU array with non-finite values set to 0, so that searches terminate."""
    return tensor.detach().float().nan_to_num(0, 0, 0).contiguous().cpu().numpy()


def gather_points(clouds: Tensor, indices: np.ndarray) -> Tensor:
    """Index (B, N, 3) clouds by (B, M) indices."""
    return clouds.take_along_dim(torch.as_tensor(indices, device=clouds.device)[..., None], dim=1)


def compute_emd(predicted: Tensor, target: Tensor) -> Tensor:
    """Return the (B,) EMD between (B, N, 3) clouds, within 1 mm of the optimal assignment."""
    pairs = zip(to_finite_array(predicted), to_finite_array(target.transpose(1, 2)), strict=True)
    matches = gather_points(target, np.array([_solve_auction(*pair) for pair in pairs]))
    return (predicted - matches).norm(dim=2).mean(dim=1)


def compute_expansion_penalty(coarse: Tensor) -> Tensor:
    """Return the (B,) penalty on the long edges of each patch's minimum spanning tree.

    The paper takes the penalty and its weight from MSN. As there, the value sums lengths, but the
    gradient is that of the squared lengths and applies only to the child point of an edge.
    """
    patches = coarse.unflatten(1, (PATCHES, -1)).flatten(0, 1)
    parents = gather_points(patches.detach(), _compute_spanning_trees(to_finite_array(patches)))
    squares = (patches - parents)[:, 1:].square().sum(dim=2)
    lengths = squares.detach().sqrt()
    is_long = lengths >= _LONG_EDGE_RATIO * lengths.mean(dim=1, keepdim=True)
    penalties = is_long * (lengths + squares - squares.detach())
    return penalties.reshape(len(coarse), -1).sum(dim=1) / coarse.shape[1]

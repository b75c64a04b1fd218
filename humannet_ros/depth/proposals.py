"""Pre- and postprocessing of the clipping network: its input grid, and vote clustering."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from humannet_ros.depth.parameters import PROPOSALS
from humannet_ros.geometry.camera import Camera
from humannet_ros.geometry.vectors import dot, store_vector, subtract
from humannet_ros.jit import Float64Array1D, Float64Array2D, jitable, kernel
from humannet_ros.models.shapes import GRID_HEIGHT, GRID_WIDTH, OUTSIDE_DEPTH


@dataclass(frozen=True, eq=False)
class BoxProposal:
    """An upright box around a candidate person, in meters in the optical frame.

    Attributes:
        center: (3,) center of the whole body, including occluded parts.
        size: (3,) extent along the axes of `compute_upright_axes`.
        up: (3,) unit vector.
        seed: (3,) a measured point on this person, which distinguishes them from neighbors.
        score: Confidence, 0 to 1.
    """

    center: np.ndarray
    size: np.ndarray
    up: np.ndarray
    seed: np.ndarray
    score: float


def resample_to_grid(image: np.ndarray, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """Letterbox `image` to the clipping network's input; return it and its (fx, fy, cx, cy)."""
    focal = min(GRID_WIDTH * camera.fx / camera.width, GRID_HEIGHT * camera.fy / camera.height)
    step_x, step_y = camera.fx / focal, camera.fy / focal
    left = (camera.width - 1 - step_x * (GRID_WIDTH - 1)) / 2
    top = (camera.height - 1 - step_y * (GRID_HEIGHT - 1)) / 2
    grid = cv2.warpAffine(
        image,
        np.array([[step_x, 0, left], [0, step_y, top]]),
        (GRID_WIDTH, GRID_HEIGHT),
        flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP,
        borderValue=(OUTSIDE_DEPTH,),
    )
    intrinsics = focal, focal, (camera.cx - left) / step_x, (camera.cy - top) / step_y
    return grid, np.array(intrinsics, np.float32)


def cluster_votes(votes: np.ndarray, up: np.ndarray, *, min_score: float) -> list[BoxProposal]:
    """Cluster votes by box center; return the proposals sorted by descending score.

    Args:
        votes: (10, cell_count) confidence, box center, box size and the cell's measured point.
        up: (3,) unit vector.
        min_score: Proposals with a lower score are dropped.
    """
    cells = np.flatnonzero(votes[0] > PROPOSALS.min_vote_confidence)
    votes = votes.take(cells[np.argsort(-votes[0].take(cells))], axis=1).astype(float)
    boxes, seeds, scores = _cluster_sorted_votes(
        votes,
        up.astype(float),
        min_score,
        PROPOSALS.vote_radius,
        PROPOSALS.height_discount,
        PROPOSALS.scored_vote_count,
    )
    proposals = [
        BoxProposal(box[:3], box[3:], up, votes[7:, seed], score)
        for box, seed, score in zip(boxes, seeds.tolist(), scores.tolist(), strict=True)
    ]
    return sorted(proposals, key=lambda proposal: -proposal.score)


@jitable
def _grow_cluster(
    votes: np.ndarray,
    up: np.ndarray,
    labels: np.ndarray,
    seed: int,
    box: Any,
    radius: float,
    height_discount: float,
) -> None:
    """Label unassigned votes near the (6,) `box` as `seed`; set `box` to the weighted mean."""
    center, total_weight = (box[0], box[1], box[2]), 0.0
    box[:] = 0
    for cell in range(seed, len(labels)):
        offset = subtract((votes[1, cell], votes[2, cell], votes[3, cell]), center)
        distance_squared = dot(offset, offset) - height_discount * dot(offset, up) ** 2
        if labels[cell] < 0 and distance_squared < radius**2:
            labels[cell] = seed
        if labels[cell] == seed:
            total_weight += votes[0, cell] ** 2
            for i in range(6):
                box[i] += votes[0, cell] ** 2 * votes[1 + i, cell]
    for i in range(6):
        box[i] /= total_weight


@kernel
def _cluster_sorted_votes(
    votes: Float64Array2D,
    up: Float64Array1D,
    min_score: float,
    radius: float,
    height_discount: float,
    scored_vote_count: int,
) -> tuple[np.ndarray, ...]:
    """Greedily cluster votes sorted by confidence; return each box, seed index and score."""
    cell_count, cluster_count = votes.shape[1], 0
    boxes, scores = np.empty((cell_count, 6)), np.empty(cell_count)
    seeds, labels = np.empty(cell_count, np.int64), np.full(cell_count, -1)
    for seed in range(cell_count):
        if labels[seed] >= 0 or votes[0, seed] < min_score:
            continue
        labels[seed], seeds[cluster_count], scores[cluster_count], vote_count = seed, seed, 0, 0
        store_vector(boxes[cluster_count], votes[1:4, seed])
        for _ in range(2):  # around the seed's vote, then around the cluster mean
            _grow_cluster(votes, up, labels, seed, boxes[cluster_count], radius, height_discount)
        for cell in range(seed, cell_count):
            if labels[cell] == seed and vote_count < scored_vote_count:
                scores[cluster_count] += votes[0, cell] / scored_vote_count
                vote_count += 1
        cluster_count += scores[cluster_count] >= min_score
    return boxes[:cluster_count], seeds[:cluster_count], scores[:cluster_count]

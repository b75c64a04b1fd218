"""Selects the 4096 fixed body points, so that each represents an equal clothed surface area."""

import numpy as np

from humannet_ros.geometry.skeleton import BODY_POINTS
from humannet_ros.synthetic.bodies.body_bank import BodyBank, compute_part_weights

_BODY_COUNT, _SAMPLES_PER_POINT = 300, 64
_NORMAL_OFFSET = 0.02  # meters; keeps the palm and the back of a hand in different cells
_PATCH_ORDER = np.argsort([2, 1, 15, 0, *range(3, 15)])  # adjacent parts share patches


def sample_body_points(bank: BodyBank) -> tuple[np.ndarray, np.ndarray]:
    """Return the (4096, 3) triangle vertex indices and barycentric weights of the body points.

    Area-uniform samples are bisected 12 times along their principal axis, and the sample nearest
    to each cell's centroid is kept.
    """
    rng = np.random.default_rng(0)
    bodies = np.array([bank.sample_body(rng).vertices for _ in range(_BODY_COUNT)])
    a, b, c = bodies[:, bank.faces].transpose(2, 0, 1, 3)
    areas = np.linalg.norm(np.cross(b - a, c - a), axis=2)
    probabilities = (areas / areas.sum(axis=1, keepdims=True)).mean(axis=0).astype(float)
    corners = bank.faces[
        rng.choice(
            len(probabilities),
            _SAMPLES_PER_POINT * BODY_POINTS,
            p=probabilities / probabilities.sum(),
        )
    ]
    barycentric = rng.dirichlet(np.ones(3), len(corners))
    vertices = np.hstack([bodies.mean(axis=0), _NORMAL_OFFSET * bank.normals])
    points = np.einsum("nk,nkd->nd", barycentric, vertices[corners])
    cells = np.arange(len(points))[None]
    while len(cells) < BODY_POINTS:
        offsets = points[cells] - points[cells].mean(axis=1, keepdims=True)
        principal_axes = np.linalg.eigh(offsets.swapaxes(1, 2) @ offsets)[1][..., -1:]
        order = (offsets @ principal_axes)[..., 0].argsort(axis=1)
        cells = np.take_along_axis(cells, order, axis=1).reshape(2 * len(cells), -1)
    offsets = points[cells] - points[cells].mean(axis=1, keepdims=True)
    selected = cells[np.arange(BODY_POINTS), np.square(offsets).sum(axis=2).argmin(axis=1)]
    corners, barycentric = corners[selected], barycentric[selected]
    parts = np.einsum(
        "nk,nkp->np", barycentric, compute_part_weights(bank.weights)[corners]
    ).argmax(axis=1)
    order = np.lexsort((-points[selected, 2], _PATCH_ORDER[parts]))
    return corners[order].astype(np.int16), barycentric[order].astype(np.float32)

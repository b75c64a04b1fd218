"""Uniform samples of a mesh, as stored in `FrameGroundTruth.points`."""

import numpy as np
from numpy.random import Generator

from humannet_ros.geometry.skeleton import BODY_POINTS


def sample_surface(
    rng: Generator, vertices: np.ndarray, faces: np.ndarray, count: int = BODY_POINTS
) -> np.ndarray:
    """Return (count, 3) random points on a triangle mesh, distributed uniformly by area."""
    a, b, c = vertices[faces].astype(float).transpose(1, 0, 2)
    areas = np.linalg.norm(np.cross(b - a, c - a), axis=1)
    face_indices = rng.choice(len(faces), count, p=areas / areas.sum())
    barycentric = rng.dirichlet(np.ones(3), count)
    return np.einsum("nk,nkd->nd", barycentric, vertices[faces[face_indices]])

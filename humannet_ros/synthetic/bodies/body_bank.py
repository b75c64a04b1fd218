"""The bank of Anny body shapes, and sampling of clothed bodies from it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from humannet_ros.geometry.skeleton import PARTS
from humannet_ros.synthetic.bodies import rig

Split = Literal["training", "validation"]
BANK_FILE = Path(__file__).parents[2] / "assets" / "bodies.npz"
_CHILD_AGE_LIMIT = 11  # years
_VALIDATION_SHAPE_COUNT = 300


def compute_part_weights(weights: np.ndarray) -> np.ndarray:
    """Merge (V, 19) bone skinning weights into (V, 16) part weights."""
    parts = weights[:, : len(PARTS)].copy()
    parts[:, rig.CHEST] += weights[:, rig.LEFT_COLLAR :].sum(axis=1) + weights[:, rig.NECK] / 2
    parts[:, rig.HEAD] += weights[:, rig.NECK] / 2
    return parts


@dataclass(frozen=True)
class RestBody:
    """A clothed body in the rest pose: (V, 3) vertices, (20, 3) pivots and shape coefficients."""

    vertices: np.ndarray
    pivots: np.ndarray
    shape: np.ndarray

    @property
    def scale(self) -> float:
        """Height relative to an adult of 1.7 m."""
        return float(np.ptp(self.vertices[:, 2])) / 1.7


@dataclass(frozen=True)
class BodyTraits:
    """A body's `sex` ("female" or "male"), `age` in years and unclothed `stature` in meters."""

    sex: str
    age: int
    stature: float


class BodyBank:
    """The body shapes of one split. All have the same mesh topology and rest pose.

    Attributes:
        mean: (V + 20, 3) mean vertices, then pivots; the pelvis is the origin.
        basis: (40, (V + 20) * 3) meters per standard deviation of each shape coefficient.
        shapes: (N, 40) shape coefficients of the split's bodies.
        frames: (19, 3, 3) bone frames of the rest pose.
        weights: (V, 19) skinning weights.
        surface: (4096, V) sparse matrix that maps vertices to the fixed body points.
    """

    def __init__(self, split: Split = "training") -> None:
        with np.load(BANK_FILE) as bank:
            self.mean, self.frames, self.weights = bank["mean"], bank["frames"], bank["weights"]
            self.basis = bank["basis"].astype(np.float32)
            self.faces = bank["faces"].astype(np.int32)
            shapes, corners, barycentric = bank["shapes"], bank["corners"], bank["shares"]
            ages, is_female = bank["ages"], bank["female"]
        is_validation = np.arange(len(shapes)) < _VALIDATION_SHAPE_COUNT
        in_split = is_validation == (split == "validation")
        self.shapes = shapes[in_split].astype(np.float32)
        self._ages, self._is_female = ages[in_split], is_female[in_split]
        vertex_count = len(self.weights)
        rows = np.repeat(np.arange(len(corners)), 3)
        self.surface = csr_array(
            (barycentric.ravel(), (rows, corners.ravel())), (len(corners), vertex_count)
        )

        rest = self.mean[:vertex_count]
        a, b, c = rest[self.faces].transpose(1, 0, 2)
        self.normals = np.zeros_like(rest)
        np.add.at(self.normals, self.faces, np.cross(b - a, c - a)[:, None])
        self.normals /= np.linalg.norm(self.normals, axis=1, keepdims=True)
        edges = (self.faces.ravel(), np.roll(self.faces, 1, axis=1).ravel())
        adjacency = csr_array((np.ones(self.faces.size, np.float32), edges))
        average = csr_array(adjacency / adjacency.sum(axis=1)[:, None])
        self._smoothing = average @ average
        self._garments = self._compute_garment_masks(rest, self.mean[-1])

    @cached_property
    def mirror_indices(self) -> np.ndarray:
        """(V,) index of each vertex's left-right counterpart."""
        rest = self.mean[: len(self.weights)]
        return KDTree(rest).query(rest * (1, -1, 1))[1]

    def _compute_garment_masks(self, rest: np.ndarray, head_center: np.ndarray) -> np.ndarray:
        """Return (7, V) coverage of top, hem, sleeves, trousers, cuffs, shoes and hair."""

        def sum_weights(*bones: int) -> np.ndarray:
            return self.weights[:, bones].sum(axis=1)

        forward, _, up = (rest - head_center).T
        scalp = sum_weights(rig.HEAD) * np.clip((up - 0.9 * forward + 0.04) / 0.04, 0, 1)
        top = sum_weights(rig.CHEST, rig.ABDOMEN, rig.LEFT_COLLAR, rig.RIGHT_COLLAR, rig.HIPS)
        hem = sum_weights(rig.ABDOMEN) + 0.6 * sum_weights(rig.HIPS)
        sleeves, trousers = sum_weights(3, 4, 9, 10), sum_weights(6, 7, 12, 13)
        top += 0.6 * sum_weights(rig.NECK)
        return np.stack(
            [top, hem, sleeves, trousers, sum_weights(7, 13), sum_weights(8, 14), scalp]
        )

    def sample_body(self, rng: np.random.Generator, *, child: bool = False) -> RestBody:
        """Sample a shape and add clothing, from skin-tight to a winter coat."""
        shapes = self.shapes[self._ages < _CHILD_AGE_LIMIT] if child else self.shapes
        shape = shapes[rng.integers(len(shapes))]
        rest = self.mean + (shape @ self.basis).reshape(-1, 3)
        vertices, pivots = rest[: len(self.weights)], rest[len(self.weights) :]
        bulk = rng.beta(1.7, 2.2)
        max_thickness = (0.04 * bulk, 0.03, 0.035 * bulk, 0.025, 0.025, 0.015, 0.035)  # meters
        thickness = (rng.uniform(0.1, 1, 7) * max_thickness) @ self._garments
        wrinkles = 1 + rng.uniform(0.1, 0.45) * rng.standard_normal(len(thickness))
        # Cloth bridges concave regions.
        concavity = ((self._smoothing @ vertices - vertices) * self.normals).sum(axis=1) + 0.008
        drape = rng.uniform(0.3, 1.2) * concavity.clip(0, 0.03) * self._garments[0]
        vertices = vertices + self.normals * (thickness * wrinkles + drape)[:, None]
        return RestBody(vertices, pivots.astype(np.float64), shape)

    def get_traits(self, shape: np.ndarray) -> BodyTraits:
        """Return the traits of `shape`, which is a row of `shapes`."""
        index = np.abs(self.shapes - shape).sum(axis=1).argmin()
        heights = (self.mean + (shape @ self.basis).reshape(-1, 3))[: len(self.weights), 2]
        sex = "female" if self._is_female[index] else "male"
        return BodyTraits(sex, int(self._ages[index]), float(np.ptp(heights)))

    def pose_body(self, rest_body: RestBody, pose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the posed (V, 3) vertices and (15, 3) joints, relative to the pelvis."""
        rotations = pose @ self.frames.swapaxes(1, 2)
        vertices, pivots = rig.skin_vertices(
            rest_body.vertices, rest_body.pivots, self.weights, rotations
        )
        return vertices, rig.extract_joints(pivots)

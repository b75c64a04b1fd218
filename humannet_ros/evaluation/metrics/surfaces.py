"""Box and surface metrics, including the HumanNet paper's box IoU, Chamfer distance and EMD."""

from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.optimize import linprog
from scipy.spatial import ConvexHull, HalfspaceIntersection, KDTree
from scipy.spatial.distance import cdist

from humannet_ros.datasets.surface_sampling import sample_surface
from humannet_ros.extras import import_extra
from humannet_ros.geometry.boxes import Box, compute_upright_axes
from humannet_ros.geometry.skeleton import BODY_POINTS
from humannet_ros.structures.person import compute_box_axes

_OPTICAL_AXIS = np.array([0.0, 0.0, 1.0])
_EMD_FEATURE = "the earth mover's distance (--emd 0 skips it)"


def check_emd_extras() -> None:
    """Raise `MissingExtraError` unless `compute_emd` and `sample_ideal_body` can run."""
    for module_name in ("ot", "fpsample"):
        import_extra(module_name, _EMD_FEATURE)


def import_open3d() -> Any:
    """Return Open3D, or raise `MissingExtraError`."""
    return import_extra("open3d", "the point-to-surface distance")


def compute_chamfer_distance(a: np.ndarray, b: np.ndarray) -> float:
    """Return the average of the two clouds' mean nearest-neighbor distances, in meters.

    HumanNet, Eq. 10 squares the distances, but its results are plausible only without squaring.
    """
    tree_a, tree_b = (KDTree(c, 24, compact_nodes=False, balanced_tree=False) for c in (a, b))
    return float(tree_a.query(b)[0].mean() + tree_b.query(a)[0].mean()) / 2


def compute_emd(a: np.ndarray, b: np.ndarray) -> float:
    """Return the mean distance under the optimal bijection (HumanNet, Eq. 7), in meters.

    4096 points take seconds. POT's network simplex is five times as fast as SciPy's assignment.
    """
    if len(a) != len(b):
        raise ValueError(f"the EMD requires clouds of equal size, not {len(a)} and {len(b)} points")
    return float(import_extra("ot", _EMD_FEATURE).emd2([], [], cdist(a, b), numItermax=10**9))


def compute_point_to_surface(points: np.ndarray, vertices: np.ndarray, faces: np.ndarray) -> float:
    """Return the mean distance from `points` to a mesh's triangles, in meters."""
    scene = import_open3d().t.geometry.RaycastingScene()
    scene.add_triangles(
        np.ascontiguousarray(vertices, np.float32), np.ascontiguousarray(faces, np.uint32)
    )
    distances = scene.compute_distance(np.ascontiguousarray(points, np.float32), nthreads=1)
    return float(distances.numpy().mean())


def sample_ideal_body(rng: Generator, vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Return evenly spaced points on a mesh. Their distance to a random sample is a lower bound."""
    fpsample = import_extra("fpsample", _EMD_FEATURE)
    dense = sample_surface(rng, vertices, faces, 12 * BODY_POINTS)
    return dense[fpsample.bucket_fps_kdline_sampling(dense, BODY_POINTS, h=7, start_idx=0)]


def compute_box_iou(a: Box, b: Box) -> float:
    """Return the exact intersection over union of two arbitrarily rotated boxes."""
    normals = np.vstack([a.axes.T, -a.axes.T, b.axes.T, -b.axes.T])
    centers = np.repeat([a.center, b.center], 6, axis=0)
    limits = (normals * centers).sum(axis=1) + np.concatenate([a.size, a.size, b.size, b.size]) / 2
    interior = (a.center + b.center) / 2  # Qhull requires a point inside both boxes
    if (limits - normals @ interior).min() < 0.01:
        # The Chebyshev center: the center and radius of the largest ball inside both.
        ball = linprog((0, 0, 0, -1), np.c_[normals, np.ones(12)], limits, bounds=(None, None)).x
        if ball[3] < 1e-6:
            return 0.0
        interior = ball[:3]
    corners = HalfspaceIntersection(np.c_[normals, -limits], interior).intersections
    intersection = ConvexHull(corners).volume
    return float(intersection / (a.size.prod() + b.size.prod() - intersection))


def fit_zero_yaw_box(points: np.ndarray, up: np.ndarray) -> Box:
    """Fit an upright box without yaw, as HumanNet does: axis-aligned for a level camera."""
    return Box.from_points(points, compute_upright_axes(_OPTICAL_AXIS, up))


def fit_ground_truth_box(
    vertices: np.ndarray,
    joints: np.ndarray,
    rotations: np.ndarray,
    up: np.ndarray,
    architecture: str,
) -> Box:
    """Fit the tight box of the ground truth surface that `Person.box` is compared with.

    The "paper" `architecture` predicts boxes without yaw. The default one aligns its boxes with
    the person's heading, so a heading error reduces its IoU.
    """
    if architecture == "paper":
        return fit_zero_yaw_box(vertices, up)
    return Box.from_points(vertices, compute_box_axes(joints[None], rotations[None], up)[0])

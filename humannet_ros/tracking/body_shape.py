"""Metric body shape, which tells people apart when there is no color image.

Depth measures stature to about 2% and girth to about 4%, but not in the first frames of somebody
who enters the image, when half of them is outside it. Shape therefore has a confidence, and a new
track takes a lost track's id only once that has grown (`relinking`). It is too weak to identify
somebody after `track_timeout`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from humannet_ros.geometry.skeleton import JOINTS, PARTS, POINT_PARTS
from humannet_ros.geometry.vectors import add_scaled, dot, horizontal_norm_squared, subtract
from humannet_ros.jit import Float32Array3D, Float64Array1D, Float64Array2D, Float64Array3D, kernel
from humannet_ros.structures.person import Person
from humannet_ros.tracking.detections import Detections
from humannet_ros.tracking.struct_of_arrays import StructOfArrays

_TORSO_POINTS = np.flatnonzero(np.isin(POINT_PARTS, [PARTS.index("chest"), PARTS.index("abdomen")]))
_TORSO_SAMPLE = slice(_TORSO_POINTS[0], _TORSO_POINTS[-1], 12)
_LEG_JOINTS = ("knee", "ankle")
_STATURE_WEIGHTS = np.array(  # of each bone: the spine, the neck and the mean of both legs
    [(name in ("neck", "head")) + name.endswith(_LEG_JOINTS) / 2 for name in JOINTS]
)
_PELVIS, _NECK = JOINTS.index("pelvis"), JOINTS.index("neck")
_SHOULDERS = JOINTS.index("left_shoulder"), JOINTS.index("right_shoulder")


class ShapeModel(NamedTuple):
    """A Gaussian model of three logarithms: stature, girth over stature, shoulders over girth.

    The standard deviations are rounded from simulated walks.
    """

    population_stddevs: tuple[float, ...] = (0.08, 0.075, 0.04)  # between people
    detection_stddevs: tuple[float, ...] = (0.015, 0.033, 0.022)  # of one certain detection
    half_weight_uncertainty: float = 0.012  # 1 - score at which a detection's variance doubles
    correlation_time: float = 0.2  # s between independent detections
    persistent_variance: float = 0.7  # of a detection's variance; averaging does not remove it
    max_weight: float = 10.0  # independent detections in the running mean
    min_log_odds: float = -6.0  # real errors have heavy tails


_MODEL = ShapeModel()


class BodyShapes(StructOfArrays):
    """The shapes of N detections, or the running means of N tracks.

    Attributes:
        features: (N, 3) as in `ShapeModel`.
        weights: (N,) equivalent number of certain detections; 0 if depth has not measured it.
    """

    def __init__(self, people: Sequence[Person], detections: Detections) -> None:
        scale = _MODEL.half_weight_uncertainty
        self.weights = np.array(
            [(p.seen_by != "color") / (1 + (1 - p.score) / scale) for p in people]
        )
        self.features = np.zeros((0, 3))
        if people:
            torsos = np.array([person.body[_TORSO_SAMPLE] for person in people], np.float32)
            joints = np.array([person.joints for person in people], float)
            statures = detections.bone_lengths @ _STATURE_WEIGHTS
            self.features = _compute_features(torsos, joints, statures)

    def update(self, row: int, detections: "BodyShapes", index: int, interval: float) -> None:
        """Add detection `index` to the mean of `row`, `interval` seconds after the last one."""
        weight = detections.weights[index] * min(interval / _MODEL.correlation_time, 1)
        total = min(self.weights[row] + weight, _MODEL.max_weight)
        if total:
            self.features[row] += weight / total * (detections.features[index] - self.features[row])
            self.weights[row] = total

    def compare(self, others: "BodyShapes") -> np.ndarray:
        """Return the (N, M) log likelihood ratios that two rows are the same person."""
        return _compute_log_odds(self.features, self.weights, others.features, others.weights)


@kernel
def _compute_features(
    torsos: Float32Array3D, joints: Float64Array3D, statures: Float64Array1D
) -> np.ndarray:
    """Return (N, 3) features. Girth is the RMS distance of (N, P, 3) `torsos` from their axis."""
    features, point_count = np.empty((len(torsos), 3)), torsos.shape[1]
    for n, points in enumerate(torsos):
        spine = subtract(joints[n, _NECK], joints[n, _PELVIS])
        axis = add_scaled((0.0, 0.0, 0.0), (dot(spine, spine) + 1e-9) ** -0.5, spine)
        centroid, squared_radius = (0.0, 0.0, 0.0), 1e-9
        for point in points:
            centroid = add_scaled(centroid, 1 / point_count, point)
        for point in points:
            squared_radius += horizontal_norm_squared(subtract(point, centroid), axis) / point_count
        shoulders = subtract(joints[n, _SHOULDERS[0]], joints[n, _SHOULDERS[1]])
        features[n, 0] = np.log(statures[n] + 1e-9)
        features[n, 1] = np.log(squared_radius) / 2 - features[n, 0]
        features[n, 2] = np.log((dot(shoulders, shoulders) + 1e-9) / squared_radius) / 2
    return features


@kernel
def _compute_log_odds(
    features: Float64Array2D,
    weights: Float64Array1D,
    other_features: Float64Array2D,
    other_weights: Float64Array1D,
) -> np.ndarray:
    log_odds = np.zeros((len(weights), len(other_weights)))
    for n, m in np.ndindex(log_odds.shape):
        factor = 2 * _MODEL.persistent_variance
        factor += 1 / (weights[n] + 1e-9) + 1 / (other_weights[m] + 1e-9)
        for k in range(features.shape[1]):
            same_variance = factor * _MODEL.detection_stddevs[k] ** 2
            other_variance = same_variance + 2 * _MODEL.population_stddevs[k] ** 2
            squared = (features[n, k] - other_features[m, k]) ** 2
            log_odds[n, m] += np.log(other_variance / same_variance) / 2
            log_odds[n, m] -= squared * (1 / same_variance - 1 / other_variance) / 2
    return np.maximum(log_odds, _MODEL.min_log_odds)

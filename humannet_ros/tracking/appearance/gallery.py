"""The stored appearance of each id: a few views, in arrays of a fixed size."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from humannet_ros.jit import Float64Array1D, Float64Array2D, Float64Array3D, jitable, kernel
from humannet_ros.structures.person import MAX_ID
from humannet_ros.tracking.appearance.descriptors import DIMENSIONS, FEATURES, Descriptors
from humannet_ros.tracking.appearance.sampling import REGION_COUNT

MAX_VIEW_COUNT = 8
ID_COUNT = MAX_ID + 1
"""The length of an array that is indexed by id."""


@dataclass(frozen=True)
class GalleryParameters:
    """Tuned parameters of the clustering of descriptors into views."""

    feature_scales: tuple[float, ...] = (0.25, 0.08, 0.1, 0.4)  # differences that count as 1
    min_view_distance: float = 0.8  # mean squared scaled difference below which views are merged
    max_view_weight: float = 10.0  # descriptors; bounds the memory of a view's running mean
    max_dimension_weight: float = 30.0  # likewise for the dimensions


_PARAMETERS = GalleryParameters()
_FEATURE_SCALES = np.array(_PARAMETERS.feature_scales)
_EPSILON = 1e-6


class Gallery:
    """Up to `MAX_VIEW_COUNT` views of each id. Every array is indexed by id.

    A view is the mean of similar descriptors. When there are too many, the two most similar are
    merged, so a long look at a person's back does not displace their front.

    Attributes:
        view_counts: Number of views; 0 for an id without a stored appearance.
        features: (ids, views, R, F). A region that a view lacks holds the mean of the other views.
        weights: (ids, R) from 0 for a region that was never visible to 1.
        dimensions: (ids, B) running means.
        dimension_weights: (ids, B) their total weights.
    """

    def __init__(self) -> None:
        view_shape = ID_COUNT, MAX_VIEW_COUNT + 1, REGION_COUNT  # one spare view, for insertion
        self.view_counts = np.zeros(ID_COUNT, np.int64)
        self.features = np.zeros((*view_shape, len(FEATURES)))
        self.weights = np.zeros((ID_COUNT, REGION_COUNT))
        self.dimensions = np.zeros((ID_COUNT, len(DIMENSIONS)))
        self.dimension_weights = np.zeros(self.dimensions.shape)
        self._view_weights = np.zeros(view_shape)

    def add_descriptor(self, person_id: int, descriptors: Descriptors, index: int) -> None:
        """Add row `index` of `descriptors` to the appearance of `person_id`."""
        self._add_view(person_id, descriptors.features[index], descriptors.weights[index])
        self._add_dimensions(
            person_id, descriptors.dimensions[index], descriptors.dimension_weights[index]
        )

    def merge_ids(self, source_id: int, target_id: int) -> None:
        """Add the appearance of `source_id` to that of `target_id`."""
        for view in range(self.view_counts[source_id]):
            self._add_view(
                target_id, self.features[source_id, view], self._view_weights[source_id, view]
            )
        self._add_dimensions(
            target_id, self.dimensions[source_id], self.dimension_weights[source_id]
        )

    def erase_id(self, person_id: int) -> None:
        """Overwrite the appearance of `person_id` with zeros."""
        for array in vars(self).values():
            array[person_id] = 0

    def _add_view(self, person_id: int, new_features: np.ndarray, new_weights: np.ndarray) -> None:
        count = self.view_counts[person_id]
        features, weights = self.features[person_id], self._view_weights[person_id]
        features[count], weights[count] = new_features, new_weights
        self.view_counts[person_id] = _consolidate_views(
            features[: count + 1],
            weights[: count + 1],
            self.weights[person_id],
            _FEATURE_SCALES,
            _PARAMETERS.min_view_distance,
            _PARAMETERS.max_view_weight,
        )

    def _add_dimensions(self, person_id: int, dimensions: np.ndarray, weights: np.ndarray) -> None:
        _update_means(
            self.dimensions[person_id],
            self.dimension_weights[person_id],
            dimensions,
            weights,
            _PARAMETERS.max_dimension_weight,
        )


@kernel
def _update_means(
    means: Float64Array1D,
    total_weights: Float64Array1D,
    values: Float64Array1D,
    weights: Float64Array1D,
    max_weight: float,
) -> None:
    """Add weighted `values` to the running `means`, and limit `total_weights` to `max_weight`."""
    for index in range(len(means)):
        total = total_weights[index] + weights[index]
        means[index] += weights[index] / (total + _EPSILON) * (values[index] - means[index])
        total_weights[index] = min(total, max_weight)


@jitable
def _find_closest_views(features: Any, weights: Any, scales: Any) -> tuple[int, int, float]:
    """Return the two most similar views, and their mean squared scaled difference per region."""
    closest = 0, 0, np.inf
    for first in range(len(features)):
        for second in range(first + 1, len(features)):
            total = total_weight = 0.0
            for r in range(features.shape[1]):
                weight = min(weights[first, r], 1.0) * min(weights[second, r], 1.0)
                total_weight += weight
                for f in range(len(scales)):
                    difference = features[first, r, f] - features[second, r, f]
                    total += weight * (difference / scales[f]) ** 2
            distance = total / (total_weight + _EPSILON)
            if distance < closest[2]:
                closest = first, second, distance
    return closest


@kernel
def _consolidate_views(
    features: Float64Array3D,
    weights: Float64Array2D,
    region_weights: Float64Array1D,
    scales: Float64Array1D,
    min_distance: float,
    max_weight: float,
) -> int:
    """Merge the two closest of one id's views if required, and return the number of views.

    Also fills the regions that a view lacks, and writes the id's (R,) `region_weights`.
    """
    count = len(features)
    first, second, distance = _find_closest_views(features, weights, scales)
    if count > MAX_VIEW_COUNT or distance < min_distance:
        count -= 1
        for r in range(features.shape[1]):
            total = weights[first, r] + weights[second, r]
            gain = weights[second, r] / (total + _EPSILON)
            for f in range(len(scales)):
                features[first, r, f] += gain * (features[second, r, f] - features[first, r, f])
                features[second, r, f] = features[count, r, f]
            weights[first, r], weights[second, r] = min(total, max_weight), weights[count, r]
    for r, f in np.ndindex(features.shape[1], len(scales)):
        total = weighted_sum = 0.0
        for view in range(count):
            total += weights[view, r]
            weighted_sum += weights[view, r] * features[view, r, f]
        region_weights[r] = min(total, 1.0)
        for view in range(count):
            if weights[view, r] == 0:
                features[view, r, f] = weighted_sum / (total + _EPSILON)
    return count

"""The log likelihood ratio that a descriptor shows a stored person, and not somebody else.

Illumination is a nuisance parameter: one offset per feature, shared by all regions, with a
Gaussian prior. Each region's residual then has a Student's t distribution for the same person,
so one region that a bag or a poor fit corrupts cannot decide alone. For different people it has a
broad distribution, so a match in an uncommon color or pattern counts for more.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np
from numba import float64, types

from humannet_ros.jit import (
    Float64Array2D,
    Float64Array3D,
    Float64Array4D,
    IndexArray,
    jitable,
    kernel,
)
from humannet_ros.tracking.appearance.descriptors import FEATURES, Descriptors
from humannet_ros.tracking.appearance.gallery import Gallery
from humannet_ros.tracking.appearance.sampling import REGION_COUNT

_FEATURE_COUNT = len(FEATURES)
_INTENSITY, _CONTRAST = FEATURES.index("intensity"), FEATURES.index("contrast")
_PerFeature = Annotated[tuple[float, ...], types.UniTuple(float64, _FEATURE_COUNT)]
_PerRegion = Annotated[tuple[float, ...], types.UniTuple(float64, REGION_COUNT)]


class SimilarityParameters(NamedTuple):
    """Tuned parameters."""

    stddevs: _PerFeature = (0.14, 0.04, 0.06, 0.22)  # between images of a bright, plain region
    darkness_stddevs: _PerFeature = (0.05, 0.06, 0.14, 0.0)  # per unit of negative intensity
    contrast_stddevs: _PerFeature = (0.3, 0.09, 0.09, 0.1)  # per unit of contrast
    illumination_stddevs: _PerFeature = (0.25, 0.04, 0.09, 0.05)
    region_stddev_ratios: _PerRegion = (1.3, 1.5, 1.0, 1.0, 1.0, 1.0, 1.2, 0.8, 1.3, 1.5)
    region_weights: _PerRegion = (1.0, 0.5, 0.65, 0.55, 0.3, 0.4, 0.9, 1.5, 0.6, 0.3)
    population_means: _PerFeature = (-1.2, 0.0, 0.1, 0.3)  # most clothes are dark, gray or blue
    population_stddevs: _PerFeature = (1.5, 0.15, 0.35, 0.35)
    rarity_weight: float = 2.5
    match_log_odds: float = 4.0  # of a bright, plain, common region without a residual
    widening_penalty: float = 0.7  # times the log of the factor by which its distribution widens
    degrees_of_freedom: float = 5.0
    dimension_stddev: float = 0.04  # of a log dimension, for the same person
    dimension_population_stddev: float = 0.08  # for different people
    dimension_weight: float = 0.4  # below 1, because the dimensions are correlated


_PARAMETERS = SimilarityParameters()


def compute_log_odds(descriptors: Descriptors, gallery: Gallery, ids: np.ndarray) -> np.ndarray:
    """Return (N, len(ids)) log likelihood ratios; 0 for an id without a stored appearance."""
    log_odds = _compare_colors(
        descriptors.features,
        descriptors.weights,
        ids,
        gallery.view_counts,
        gallery.features,
        gallery.weights,
        _PARAMETERS,
    )
    _add_dimension_log_odds(
        log_odds,
        descriptors.dimensions,
        descriptors.dimension_weights,
        ids,
        gallery.dimensions,
        gallery.dimension_weights,
        _PARAMETERS,
    )
    return log_odds


@jitable
def _compute_precisions(features: Any, parameters: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return (R, F) precisions of one person's `features`, and each region's maximum log odds."""
    precisions, max_log_odds = np.empty(features.shape), np.empty(len(features))
    for r in range(len(features)):
        darkness, widening, rarity = max(-features[r, _INTENSITY], 0.0), 1.0, 0.0
        for f in range(_FEATURE_COUNT):
            variance = parameters.region_stddev_ratios[r] ** 2 * (
                parameters.stddevs[f] ** 2
                + (parameters.darkness_stddevs[f] * darkness) ** 2
                + (parameters.contrast_stddevs[f] * features[r, _CONTRAST]) ** 2
            )
            precisions[r, f] = 1 / variance
            widening *= variance / parameters.stddevs[f] ** 2
            deviation = features[r, f] - parameters.population_means[f]
            rarity += (deviation / parameters.population_stddevs[f]) ** 2
        max_log_odds[r] = (
            parameters.match_log_odds
            + parameters.rarity_weight * np.log(1 + rarity / parameters.degrees_of_freedom)
            - parameters.widening_penalty * np.log(widening) / 2
        )
    return precisions, max_log_odds


@jitable
def _compute_view_cost(
    features: Any, view: Any, weights: Any, precisions: Any, offsets: Any, parameters: Any
) -> float:
    """Return the negative log likelihood of (R, F) `features` given `view`, less its minimum.

    `offsets` is an (F,) buffer that receives the illumination.
    """
    cost, degrees = 0.0, parameters.degrees_of_freedom
    for f in range(_FEATURE_COUNT):
        prior_precision = 1 / parameters.illumination_stddevs[f] ** 2
        weighted_sum, total_precision = 0.0, prior_precision
        for r in range(len(weights)):
            weighted_sum += weights[r] * precisions[r, f] * (features[r, f] - view[r, f])
            total_precision += weights[r] * precisions[r, f]
        offsets[f] = weighted_sum / total_precision
        cost += offsets[f] ** 2 * prior_precision / 2
    for r in range(len(weights)):
        if weights[r] > 0:
            squared = 0.0
            for f in range(_FEATURE_COUNT):
                squared += precisions[r, f] * (features[r, f] - view[r, f] - offsets[f]) ** 2
            cost += weights[r] * (degrees + _FEATURE_COUNT) / 2 * np.log(1 + squared / degrees)
    return cost


@kernel
def _compare_colors(
    features: Float64Array3D,
    weights: Float64Array2D,
    ids: IndexArray,
    view_counts: IndexArray,
    views: Float64Array4D,
    stored_weights: Float64Array2D,
    parameters: SimilarityParameters,
) -> np.ndarray:
    """Return (N, len(ids)) log likelihood ratios against each id's most similar view."""
    log_odds = np.zeros((len(features), len(ids)))
    shared_weights, offsets = np.empty(weights.shape[1]), np.empty(_FEATURE_COUNT)
    for n in range(len(features)):
        precisions, max_log_odds = _compute_precisions(features[n], parameters)
        for column, stored in enumerate(ids):
            if not view_counts[stored]:
                continue
            for r in range(len(shared_weights)):
                visibility = weights[n, r] * stored_weights[stored, r]
                shared_weights[r] = parameters.region_weights[r] * visibility
                log_odds[n, column] += shared_weights[r] * max_log_odds[r]
            min_cost = np.inf
            for view in range(view_counts[stored]):
                cost = _compute_view_cost(
                    features[n],
                    views[stored, view],
                    shared_weights,
                    precisions,
                    offsets,
                    parameters,
                )
                min_cost = min(min_cost, cost)
            log_odds[n, column] -= min_cost
    return log_odds


@kernel
def _add_dimension_log_odds(
    log_odds: Float64Array2D,
    dimensions: Float64Array2D,
    weights: Float64Array2D,
    ids: IndexArray,
    stored_dimensions: Float64Array2D,
    stored_weights: Float64Array2D,
    parameters: SimilarityParameters,
) -> None:
    """Add the log ratio of two Student's t densities for each dimension."""
    degrees = parameters.degrees_of_freedom
    max_log_odds = np.log(parameters.dimension_population_stddev / parameters.dimension_stddev)
    for n, column, b in np.ndindex(len(dimensions), len(ids), dimensions.shape[1]):
        squared = (dimensions[n, b] - stored_dimensions[ids[column], b]) ** 2 / degrees
        same = 1 + squared / parameters.dimension_stddev**2
        different = 1 + squared / parameters.dimension_population_stddev**2
        weight = (
            parameters.dimension_weight * weights[n, b] * min(stored_weights[ids[column], b], 1)
        )
        log_odds[n, column] += weight * (
            max_log_odds + (degrees + 1) / 2 * np.log(different / same)
        )

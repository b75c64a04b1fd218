"""Data association: which detections may start a track, and which track each one continues.

A detection is *strong* if it reaches `min_score` and is not a probable duplicate. *Weak*
detections only continue a track. A track is *lost* once it has been undetected for too long to
be reported; it can then be reacquired by position, heading, bone lengths and appearance.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from humannet_ros.config import Config
from humannet_ros.geometry.matching import solve_assignment
from humannet_ros.geometry.vectors import horizontal_norm_squared, subtract
from humannet_ros.jit import Float64Array1D, Float64Array2D, kernel
from humannet_ros.structures.person import Person
from humannet_ros.tracking.camera_state import CameraState
from humannet_ros.tracking.depth_evidence import NEAR_RANGE
from humannet_ros.tracking.detections import Detections, compute_squared_norms
from humannet_ros.tracking.range_scale import RayAlignment


@dataclass(frozen=True)
class AssociationParameters:
    """Tuned gates and costs."""

    base_gate: float = 0.5  # m from the predicted position
    gate_stddevs: float = 2.5  # standard deviations added to `base_gate`
    max_gate: float = 1.2  # m
    model_error: float = 0.1  # m by which people deviate from any motion model
    bone_length_scale: float = 0.012  # m of mean bone length difference that add 1 to the cost
    estimated_bone_weight: float = 0.3  # of that cost, if the range is not measured
    lateral_variance_fraction: float = 0.25  # such a track's variance is mostly along the ray
    duplicate_distance: float = 0.6  # horizontal m within which two detections may be one person
    collinear_distance: float = 0.25  # m across the ray, likewise, if the range is not measured
    isolation_distance: float = 1.5  # horizontal m from every confirmed track
    # With appearance.
    appearance_weight: float = 0.2  # of its log likelihood ratio in the cost
    min_appearance: float = -15.0  # an undetected occluder can make a true match look this bad
    unconfirmed_cost: float = 3.0
    max_cost: float = 14.0  # of a match
    max_estimated_cost: float = 6.5  # the same if the range is not measured, where costs vary less
    # Reacquisition. The search radius is base + (speed + fraction * last speed) * time lost.
    base_search_radius: float = 0.3  # m
    search_speed: float = 0.2  # m/s
    search_speed_fraction: float = 0.5
    direction_softening: float = 0.3  # m; shorter offsets say little about direction
    max_size_difference: float = 0.24  # fraction of the summed bone lengths, if half occluded
    reacquisition_appearance_weight: float = 0.4  # in the log odds


class ReacquisitionWeights(NamedTuple):
    """Weights of the log odds that a new detection is a lost track, one for each feature.

    They come from a logistic regression on simulated walks, with a bias toward reacquisition.
    `evaluation.fitting` repeats the regression.
    """

    bias: float = 3.5
    relative_distance: float = -1.9  # distance from the prediction over the search radius
    log_search_radius: float = -0.9  # natural logarithm of meters
    forward_cosine: float = 1.5  # between the heading and that offset: people walk forward
    bone_length_error: float = -25.0  # 1/m, of the mean absolute difference


_PARAMETERS = AssociationParameters()
REACQUISITION_WEIGHTS = ReacquisitionWeights()


class TrackPredictions(NamedTuple):
    """The state of T tracks that association uses, in the fixed frame.

    Attributes:
        positions: (T, 3) predicted positions, meters.
        variances: (T,) per-axis variance of `positions`.
        bone_lengths: (T, 15) meters.
        confirmed: (T,) mask of confirmed tracks.
        accepts_weak: (T,) mask of the tracks that a weak detection may continue.
        lost_durations: (T,) seconds since the last detection of a lost track; 0 for the others.
        speeds: (T,) m/s at the last detection.
    """

    positions: np.ndarray
    variances: np.ndarray
    bone_lengths: np.ndarray
    confirmed: np.ndarray
    accepts_weak: np.ndarray
    lost_durations: np.ndarray
    speeds: np.ndarray


def drop_near_uncertain(people: list[Person], config: Config) -> list[Person]:
    """Drop detections within `NEAR_RANGE` that score below `config.confirm_score`.

    This applies while a tracked person occludes the camera. Their legs are then detected as a
    smaller, more distant person, which would pull the track away from the camera.
    """
    return [p for p in people if p.score >= config.confirm_score or p.joints[0, 2] > NEAR_RANGE]


def find_strong(detections: Detections, camera: CameraState, config: Config) -> np.ndarray:
    """Return the (D,) mask of scores from `min_score`, less the probable duplicates."""
    strong = detections.scores >= config.min_score
    if (uncertain := strong & (detections.scores < config.confirm_score)).any():
        strong &= ~(uncertain & _find_duplicates(detections, camera))
    if (is_estimated := _find_estimated(detections)).any():
        strong &= ~(is_estimated & _find_collinear(detections, camera))
    return strong


def find_isolated(
    detections: Detections, track_positions: np.ndarray, camera: CameraState
) -> list[int]:
    """Return the indices of non-duplicate detections far from all (T, 3) `track_positions`."""
    near_track = _find_suppressed(
        detections.positions,
        detections.scores,
        track_positions,
        np.full(len(track_positions), np.inf),
        camera.fixed_up,
        _PARAMETERS.isolation_distance,
    )
    if near_track.all():
        return []
    return np.flatnonzero(~(near_track | _find_duplicates(detections, camera))).tolist()


def associate_detections(
    detections: Detections,
    strong: np.ndarray,
    tracks: TrackPredictions,
    alignment: RayAlignment | None,
    appearance: np.ndarray | None = None,
    shape: np.ndarray | None = None,
) -> dict[int, int]:
    """Return a map from detection index to track row, for the detections that match a track.

    Args:
        detections: The frame's D detections.
        strong: (D,) mask of the strong ones.
        tracks: The T tracks.
        alignment: Moves along the camera rays; None if every range is measured.
        appearance: (D, T) log likelihood ratios of the same person; None without color.
        shape: (D, T) terms from body shape for the log odds of reacquisition, if any.
    """
    offsets, bone_lengths, bone_errors = compare_with_tracks(detections, tracks, alignment)
    squared_distances = compute_squared_norms(offsets)
    # `alignment` has removed the error along the ray, and accounts for it in its own cost.
    variances = detections.lateral_variances[:, None] + tracks.variances
    gates = _PARAMETERS.base_gate + _PARAMETERS.gate_stddevs * np.sqrt(variances)
    allowed = squared_distances < np.minimum(gates, _PARAMETERS.max_gate) ** 2
    if alignment:
        variances[_find_estimated(detections)] *= _PARAMETERS.lateral_variance_fraction
    variances += _PARAMETERS.model_error**2
    costs = squared_distances / variances / 2 + np.log(variances)
    bone_costs = bone_errors / _PARAMETERS.bone_length_scale
    if alignment:
        bone_costs[_find_estimated(detections)] *= _PARAMETERS.estimated_bone_weight
        costs += alignment.costs
    costs += bone_costs

    # A matching cascade: confirmed tracks go first, so a spurious track cannot take their person.
    # Appearance can show that the other track is right, so with it they are only preferred.
    active = tracks.lost_durations == 0
    track_groups = [active & tracks.confirmed, active & ~tracks.confirmed]
    solve = solve_assignment
    if appearance is not None:
        costs -= _PARAMETERS.appearance_weight * np.maximum(appearance, _PARAMETERS.min_appearance)
        costs += _PARAMETERS.unconfirmed_cost * ~tracks.confirmed
        is_estimated = _find_estimated(detections)[:, None]
        costs -= np.where(is_estimated, _PARAMETERS.max_estimated_cost, _PARAMETERS.max_cost)
        track_groups, solve = [active], _solve_gated_assignment
    matches: dict[int, int] = {}
    for detection_mask, track_mask in (
        *((strong, group) for group in track_groups),
        (~strong, tracks.accepts_weak),
    ):
        if (candidates := allowed & detection_mask[:, None] & track_mask).any():
            matches |= solve(costs, candidates)
            if len(matches) == min(allowed.shape):
                break
            allowed[list(matches)] = allowed[:, list(matches.values())] = False

    if len(matches) < len(strong) and not active.all():
        features = compute_reacquisition_features(detections, tracks, offsets, bone_errors)
        log_odds = features @ REACQUISITION_WEIGHTS - (alignment.costs if alignment else 0)
        if appearance is not None:
            log_odds += _PARAMETERS.reacquisition_appearance_weight * appearance
        if shape is not None:
            log_odds += shape
        size_differences = np.abs(bone_lengths.sum(axis=2) / tracks.bone_lengths.sum(axis=1) - 1)
        similar = size_differences < _PARAMETERS.max_size_difference
        candidates = strong[:, None] & ~active & similar & (log_odds > 0)
        candidates[list(matches)] = candidates[:, list(matches.values())] = False
        matches |= solve_assignment(-log_odds, candidates)
    return matches


def compare_with_tracks(
    detections: Detections, tracks: TrackPredictions, alignment: RayAlignment | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Compare every detection with every track, after `alignment`.

    Returns:
        In meters: (D, T, 3) offsets from the tracks, the detections' (D, 1 or T, 15) bone lengths,
        and the (D, T) mean absolute bone length differences.
    """
    positions, bone_lengths = detections.positions[:, None], detections.bone_lengths[:, None]
    if alignment:
        positions, bone_lengths = alignment.positions, bone_lengths * alignment.scales[..., None]
    bone_errors = np.abs(bone_lengths - tracks.bone_lengths).sum(axis=2) / bone_lengths.shape[2]
    return positions - tracks.positions, bone_lengths, bone_errors


def compute_reacquisition_features(
    detections: Detections, tracks: TrackPredictions, offsets: np.ndarray, bone_errors: np.ndarray
) -> np.ndarray:
    """Return (D, T, 5) features in the order of `ReacquisitionWeights`.

    `offsets` and `bone_errors` come from `compare_with_tracks`.
    """
    speeds = _PARAMETERS.search_speed + _PARAMETERS.search_speed_fraction * tracks.speeds
    radii = _PARAMETERS.base_search_radius + speeds * tracks.lost_durations
    distances = np.sqrt(compute_squared_norms(offsets))
    forward_offsets = (offsets * detections.headings[:, None]).sum(axis=2)
    features = np.ones((*distances.shape, len(REACQUISITION_WEIGHTS)))
    features[..., 1] = distances / radii
    features[..., 2] = np.log(radii)
    features[..., 3] = forward_offsets / (_PARAMETERS.direction_softening + distances)
    features[..., 4] = bone_errors
    return features


def _solve_gated_assignment(cost: np.ndarray, allowed: np.ndarray) -> list[tuple[int, int]]:
    """Minimize the total cost, where leaving a pair unmatched costs 0.

    Maximizing the number of pairs would displace a good match in order to make two poor ones.
    """
    gains = np.where(allowed, np.minimum(cost, 0), 0)
    return [pair for pair in solve_assignment(gains, np.ones_like(allowed)) if gains[pair] < 0]


def _find_estimated(detections: Detections) -> np.ndarray:
    """Return the (D,) mask of detections whose range is not measured."""
    return detections.variances > detections.lateral_variances


def _find_collinear(detections: Detections, camera: CameraState) -> np.ndarray:
    """Return the (D,) mask of detections on the camera ray of a higher-scoring one.

    Color alone cannot see a person directly behind another, so the two are one person.
    """
    rays = detections.positions - camera.origin
    ranges = np.sqrt(compute_squared_norms(rays))[:, None] + 1e-9
    directions = rays / ranges
    squared_gaps = compute_squared_norms(directions[:, None] - directions) * ranges**2
    is_lower = detections.scores[:, None] < detections.scores
    return (is_lower & (squared_gaps < _PARAMETERS.collinear_distance**2)).any(axis=1)


def _find_duplicates(detections: Detections, camera: CameraState) -> np.ndarray:
    """Return the (D,) mask of detections within `duplicate_distance` of a higher-scoring one."""
    positions, scores = detections.positions, detections.scores
    return _find_suppressed(
        positions, scores, positions, scores, camera.fixed_up, _PARAMETERS.duplicate_distance
    )


@kernel
def _find_suppressed(
    positions: Float64Array2D,
    scores: Float64Array1D,
    other_positions: Float64Array2D,
    other_scores: Float64Array1D,
    up: Float64Array1D,
    radius: float,
) -> np.ndarray:
    """Return the mask of `positions` with a higher-scoring other within a horizontal `radius`."""
    suppressed = np.zeros(len(positions), np.bool_)
    for index, other in np.ndindex(len(positions), len(other_positions)):
        offset = subtract(positions[index], other_positions[other])
        suppressed[index] |= (
            scores[index] < other_scores[other] and horizontal_norm_squared(offset, up) < radius**2
        )
    return suppressed

"""Fits of the tracker's measurement noise, reacquisition weights and covariance sizes.

All three use one run of the shipped tracker over simulated walks of the training split.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from humannet_ros.config import Config
from humannet_ros.errors import InputError
from humannet_ros.evaluation.fitting.regression import (
    compute_gaussian_loss,
    compute_log_loss,
    fit_logistic_regression,
    fit_stddev_model,
)
from humannet_ros.evaluation.fitting.results import (
    TRAINING_SEED,
    Comparison,
    FitResult,
    FittingContext,
)
from humannet_ros.evaluation.metrics.bodies import MATCH_DISTANCE
from humannet_ros.evaluation.metrics.calibration import (
    compute_chi_squared_quantile,
    compute_squared_mahalanobis,
)
from humannet_ros.evaluation.metrics.tracking import compare_tracks
from humannet_ros.geometry.matching import solve_assignment
from humannet_ros.geometry.transforms import transform_points
from humannet_ros.pipeline.pipeline import Pipeline
from humannet_ros.structures.perception import Perception
from humannet_ros.synthetic.bodies.gait import GaitLibrary
from humannet_ros.synthetic.bodies.motion import MOTION_ARCHIVE, load_poses
from humannet_ros.synthetic.scenarios.scenarios import Scenarios
from humannet_ros.synthetic.scenarios.world import SimulatedFrame
from humannet_ros.synthetic.simulator import Simulator
from humannet_ros.tracking.association import (
    REACQUISITION_WEIGHTS,
    TrackPredictions,
    compare_with_tracks,
    compute_reacquisition_features,
)
from humannet_ros.tracking.detections import (
    CENTER_WEIGHTS,
    MEASUREMENT_NOISE,
    TORSO_WEIGHTS,
    Detections,
)
from humannet_ros.tracking.motion_output import COVARIANCE_CALIBRATION
from humannet_ros.tracking.range_scale import RayAlignment
from humannet_ros.tracking.sensor_state import SensorState
from humannet_ros.tracking.tracker import WEAK_SCORE_FRACTION, Tracker

_WALK_COUNT = 24
_CONFIDENCE_LEVEL = 0.95


@dataclass
class TrackerSamples:
    """The data of the three fits.

    Attributes:
        noise_features: 1, uncertainty and torso visibility of each true positive detection.
        squared_errors: Its mean squared position error per horizontal axis, m^2.
        reacquisition_features: For each pair of a new strong detection and a lost track.
        is_same_person: The pair's label.
        position_distances: Squared Mahalanobis distance of each reported position's error.
        velocity_distances: The same for each valid velocity.
    """

    noise_features: list[tuple[float, float, float]] = field(default_factory=list)
    squared_errors: list[float] = field(default_factory=list)
    reacquisition_features: list[np.ndarray] = field(default_factory=list)
    is_same_person: list[bool] = field(default_factory=list)
    position_distances: list[float] = field(default_factory=list)
    velocity_distances: list[float] = field(default_factory=list)


class _SamplingTracker(Tracker):
    """A tracker that labels the inputs of its association with ground truth.

    Attributes:
        true_positions: (N, 3) tracked points of the next frame's people, in the fixed frame.
        person_by_track: The ground truth index of the person whom each track id last matched.
    """

    def __init__(self, samples: TrackerSamples) -> None:
        super().__init__()
        self._samples = samples
        self.true_positions = np.zeros((0, 3))
        self.person_by_track: dict[int, int] = {}

    def _match_detections(
        self,
        detections: Detections,
        strong: np.ndarray,
        predictions: TrackPredictions,
        alignment: RayAlignment | None,
        *log_odds: np.ndarray | None,
    ) -> dict[int, int]:
        matches = super()._match_detections(detections, strong, predictions, alignment, *log_odds)
        samples, errors = self._samples, detections.positions[:, None] - self.true_positions
        distances = np.linalg.norm(errors, axis=2)
        person_by_detection = dict(solve_assignment(distances, distances <= MATCH_DISTANCE))
        for index, person in person_by_detection.items():
            uncertainty = max(1 - detections.scores[index], MEASUREMENT_NOISE.min_uncertainty)
            visibility = TORSO_WEIGHTS @ detections.visibility[index]
            samples.noise_features.append((1.0, uncertainty, visibility))
            samples.squared_errors.append(np.mean(errors[index, person, :2] ** 2))

        lost_rows = np.flatnonzero(predictions.lost_durations).tolist()
        offsets, _, bone_errors = compare_with_tracks(detections, predictions, alignment)
        features = compute_reacquisition_features(detections, predictions, offsets, bone_errors)
        for index in np.flatnonzero(strong).tolist():
            if index in matches and matches[index] not in lost_rows:
                continue
            for row in lost_rows:
                lost_person = self.person_by_track.get(self._tracks[row].id, -1)
                samples.reacquisition_features.append(features[index, row])
                samples.is_same_person.append(person_by_detection.get(index) == lost_person)
        return matches


def sample_sequence(
    frames: Iterable[SimulatedFrame],
    detect: Callable[[SimulatedFrame], Perception],
    config: Config,
    samples: TrackerSamples,
) -> None:
    """Track one sequence and append to `samples`. `detect` returns untracked detections."""
    tracker = _SamplingTracker(samples)
    sensor = SensorState(tracker)
    for frame in frames:
        pose, up = frame.odom_from_camera, frame.odom_from_camera[2, :3]
        tracker.true_positions = transform_points(pose, CENTER_WEIGHTS @ frame.joints)
        people = sensor.track_frame(detect(frame), frame.stamp, pose, config).people
        comparison = compare_tracks(people, frame)
        for person, track in comparison.pairs:
            if comparison.motions[track].seen:
                tracker.person_by_track[int(comparison.ids[track])] = person
        for motion, position, velocity in comparison.list_required_matches():
            error, covariance = motion.position - position, motion.covariance[:3, :3]
            samples.position_distances.append(compute_squared_mahalanobis(error, covariance, up))
            if motion.velocity_valid:
                error, covariance = motion.velocity - velocity, motion.covariance[3:, 3:]
                distance = compute_squared_mahalanobis(error, covariance, up)
                samples.velocity_distances.append(distance)


@lru_cache(maxsize=1)
def collect_samples(context: FittingContext) -> TrackerSamples:
    """Run the depth networks and the tracker over simulated walks."""
    config = context.config
    poses = load_poses(context.data_directory / MOTION_ARCHIVE, "training")
    scenarios = Scenarios(Simulator(poses, split="training"), GaitLibrary(poses), TRAINING_SEED)
    # The threshold of a stamped frame, so that the tracker receives its weak detections too.
    min_score = config.min_score * WEAK_SCORE_FRACTION
    pipeline = Pipeline(replace(config, mode="depth", min_score=min_score))

    def detect(frame: SimulatedFrame) -> Perception:
        return pipeline.perceive(frame.depth, frame.camera, up=frame.odom_from_camera[2, :3])

    samples = TrackerSamples()
    for index in context.progress(range(context.scale_count(_WALK_COUNT)), description="walks"):
        sample_sequence(scenarios.simulate_walk(index), detect, config, samples)
    return samples


def fit_measurement_noise(samples: TrackerSamples) -> FitResult:
    """Fit `MeasurementNoise`'s linear model to the detections' horizontal position errors."""
    names = ("base_stddev", "uncertainty_stddev", "visibility_stddev")
    features, errors = np.array(samples.noise_features), np.array(samples.squared_errors)
    shipped = np.array([getattr(MEASUREMENT_NOISE, name) for name in names])
    refitted = fit_stddev_model(features, errors, shipped)
    losses = (compute_gaussian_loss(features @ weights, errors) for weights in (shipped, refitted))
    coefficients = dict(zip(names, map(Comparison, shipped, refitted), strict=True))
    return FitResult(len(errors), coefficients, {"gaussian_loss": Comparison(*losses)})


def fit_reacquisition(samples: TrackerSamples) -> FitResult:
    """Fit `ReacquisitionWeights` by logistic regression, with no added bias toward a match."""
    features, labels = np.array(samples.reacquisition_features), np.array(samples.is_same_person)
    shipped, refitted = np.array(REACQUISITION_WEIGHTS), fit_logistic_regression(features, labels)
    log_odds = features @ shipped, features @ refitted
    metrics = {
        "log_loss": Comparison(*(compute_log_loss(each, labels) for each in log_odds)),
        "true_positive_rate": Comparison(*(np.mean(each[labels] > 0) for each in log_odds)),
        "false_positive_rate": Comparison(*(np.mean(each[~labels] > 0) for each in log_odds)),
    }
    names = REACQUISITION_WEIGHTS._fields
    coefficients = dict(zip(names, map(Comparison, shipped, refitted), strict=True))
    return FitResult(len(labels), coefficients, metrics)


def fit_covariance(samples: TrackerSamples) -> FitResult:
    """Scale the position and velocity covariances so that their 95% ellipses cover 95%."""
    if not samples.velocity_distances:
        raise InputError("the simulated walks have no track with a valid velocity; increase --size")
    squared_radius, coefficients, metrics = compute_chi_squared_quantile(_CONFIDENCE_LEVEL), {}, {}
    # The exponent is 1 for a coefficient of the variance, and 0.5 for one of its square root.
    position_exponents = {"position_scale": 0.5, "radial_fraction": 1.0}
    velocity_exponents = {"velocity_scale": 0.5, "min_velocity_stddev": 0.5}
    for quantity, distances, exponents in (
        ("position", np.array(samples.position_distances), position_exponents),
        ("velocity", np.array(samples.velocity_distances), velocity_exponents),
    ):
        refitted_radius = np.quantile(distances, _CONFIDENCE_LEVEL)
        for name, exponent in exponents.items():
            shipped = getattr(COVARIANCE_CALIBRATION, name)
            factor = (refitted_radius / squared_radius) ** exponent
            coefficients[name] = Comparison(shipped, shipped * factor)
        coverages = (np.mean(distances <= each) for each in (squared_radius, refitted_radius))
        metrics[f"{quantity}_coverage"] = Comparison(*coverages)
    return FitResult(len(samples.position_distances), coefficients, metrics)

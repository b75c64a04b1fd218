"""Tracking metrics against simulated ground truth: identities, velocities and covariances."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from humannet_ros.datasets.ground_truth import FrameGroundTruth
from humannet_ros.evaluation.metrics import Metrics
from humannet_ros.evaluation.metrics.bodies import MATCH_DISTANCE, compute_required_mask
from humannet_ros.evaluation.metrics.calibration import Coverage
from humannet_ros.evaluation.metrics.histogram import Histogram
from humannet_ros.evaluation.metrics.identity import (
    MATCH_SIMILARITY,
    IdentityFrame,
    IdentityScore,
    IdentityTotals,
    score_sequences,
)
from humannet_ros.geometry.matching import solve_assignment
from humannet_ros.geometry.skeleton import TORSO
from humannet_ros.structures.person import Motion, Person

MIN_WALKING_SPEED = 0.3
"""Speed from which a person counts as walking, m/s."""


class MotionGroundTruth(Protocol):
    """The N people of a `SimulatedFrame`, or of a sequence's `FrameGroundTruth`."""

    @property
    def joints(self) -> np.ndarray: ...

    @property
    def velocities(self) -> np.ndarray | None: ...

    @property
    def visible(self) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class TrackComparison:
    """One frame's R reported tracks and N ground truth people.

    Attributes:
        ids: (R,) track ids.
        motions: The tracks' motions.
        positions: (N, 3) ground truth torso centers, meters.
        velocities: (N, 3) ground truth, m/s.
        distances: (N, R) from `positions` to the tracks' positions.
        required: (N,) mask of the people who are near and visible enough to be required.
    """

    ids: np.ndarray
    motions: list[Motion]
    positions: np.ndarray
    velocities: np.ndarray
    distances: np.ndarray
    required: np.ndarray

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        """The (person, track) indices of a one-to-one matching within `MATCH_DISTANCE`."""
        return solve_assignment(self.distances, self.distances <= MATCH_DISTANCE)

    def list_required_matches(self) -> list[tuple[Motion, np.ndarray, np.ndarray]]:
        """Return the motion, true position and true velocity of each matched, required person."""
        return [
            (self.motions[track], self.positions[person], self.velocities[person])
            for person, track in self.pairs
            if self.required[person]
        ]


def compare_tracks(
    people: Sequence[Person], ground_truth: MotionGroundTruth, *, confirmed_only: bool = False
) -> TrackComparison:
    """Compare the tracked `people`, or only the confirmed ones, with `ground_truth`."""
    assert ground_truth.velocities is not None
    tracks = [(p.id, m) for p in people if (m := p.motion) and (m.confirmed or not confirmed_only)]
    reported = np.reshape([motion.position for _, motion in tracks], (-1, 3))
    positions = ground_truth.joints[:, TORSO].mean(axis=1)
    return TrackComparison(
        ids=np.array([track_id for track_id, _ in tracks], int),
        motions=[motion for _, motion in tracks],
        positions=positions,
        velocities=ground_truth.velocities,
        distances=np.linalg.norm(positions[:, None] - reported, axis=2),
        required=compute_required_mask(ground_truth.joints, ground_truth.visible),
    )


def score_identities(sequences: Iterable[Iterable[TrackComparison]]) -> IdentityScore:
    """Return HOTA, IDF1 and MOTA of `sequences`, each with its own ids."""
    return score_sequences(map(convert_to_identity_frame, sequence) for sequence in sequences)


def convert_to_identity_frame(frame: TrackComparison) -> IdentityFrame:
    """Map distances to similarities linearly, with `MATCH_DISTANCE` at `MATCH_SIMILARITY`.

    A person who is not required is removed, with the track that matches them.
    """
    scored = np.ones(len(frame.ids), bool)
    scored[[track for person, track in frame.pairs if not frame.required[person]]] = False
    similarities = (1 - (1 - MATCH_SIMILARITY) * frame.distances / MATCH_DISTANCE).clip(min=0)
    everybody = IdentityFrame(np.arange(len(frame.required)), frame.ids, similarities)
    return everybody.select(frame.required, scored)


@dataclass(frozen=True)
class VelocityScore:
    """Norm of the velocity error in m/s, or None without `samples`. Names are report keys."""

    samples: int
    mean: float | None
    percentile_95: float | None


def compute_velocity_errors(frame: TrackComparison, *, walking: bool) -> Iterator[float]:
    """Yield the error of each required person who is `walking`, or else of each who stands still.

    An invalid velocity is zero. It is included for a walking person, where it is an error, and
    excluded for a standing one, where it would be a perfect result.
    """
    for motion, _, velocity in frame.list_required_matches():
        speed = np.linalg.norm(velocity)
        if speed >= MIN_WALKING_SPEED if walking else speed == 0 and motion.velocity_valid:
            yield float(np.linalg.norm(motion.velocity - velocity))


def score_velocities(frames: Iterable[TrackComparison], *, walking: bool) -> VelocityScore:
    """Summarize `compute_velocity_errors` over `frames`."""
    errors = [e for frame in frames for e in compute_velocity_errors(frame, walking=walking)]
    if not errors:
        return VelocityScore(0, None, None)
    return VelocityScore(len(errors), float(np.mean(errors)), float(np.percentile(errors, 95)))


def count_frames_to_obstacle(
    sequence: Iterable[tuple[Sequence[Person], MotionGroundTruth]],
) -> int | None:
    """Return the number of the first frame with a confirmed track on a sequence's only person.

    Frame 1 is the first in which the person is required. The result is None if there is no track.
    """
    count = 0
    for people, ground_truth in sequence:
        frame = compare_tracks(people, ground_truth, confirmed_only=True)
        count += bool(count or frame.required[0])
        if count and frame.pairs:
            return count
    return None


class CovarianceCoverage:
    """Coverage of the reported position and velocity covariances, over the required people."""

    def __init__(self) -> None:
        self._position, self._velocity = Coverage(), Coverage()
        self._walking_velocity = Coverage()  # a standing person's error is usually close to zero

    def add(self, frame: TrackComparison, up: np.ndarray) -> None:
        """Add a frame with the (3,) vector `up`. Invalid velocities are excluded."""
        for motion, position, velocity in frame.list_required_matches():
            self._position.add(motion.position - position, motion.covariance[:3, :3], up)
            if motion.velocity_valid:
                error, covariance = motion.velocity - velocity, motion.covariance[3:, 3:]
                self._velocity.add(error, covariance, up)
                if np.linalg.norm(velocity) >= MIN_WALKING_SPEED:
                    self._walking_velocity.add(error, covariance, up)

    def summarize(self) -> Metrics:
        """Return the three coverages."""
        return {
            "position_coverage": self._position.summarize(),
            "velocity_coverage": self._velocity.summarize(),
            "walkers_velocity_coverage": self._walking_velocity.summarize(),
        }


class TrackingMetrics:
    """Accumulates a report's tracking metrics. It stores the comparisons of one sequence at most.

    Args:
        identities: Whether to compute HOTA, IDF1 and MOTA, which need motrics.
    """

    def __init__(self, *, identities: bool) -> None:
        self._identities = IdentityTotals() if identities else None
        self._sequence: list[IdentityFrame] = []
        self._velocity_errors = Histogram()
        self._coverage = CovarianceCoverage()

    def add(self, people: Sequence[Person], ground_truth: FrameGroundTruth) -> None:
        """Score the current sequence's next frame."""
        frame = compare_tracks(people, ground_truth)
        if self._identities:
            self._sequence.append(convert_to_identity_frame(frame))
        self._coverage.add(frame, ground_truth.up)
        for error in compute_velocity_errors(frame, walking=True):
            self._velocity_errors.add(error)

    def end_sequence(self) -> None:
        """Add the current sequence's identity counts to the totals."""
        if self._identities:
            self._identities.add_sequence(self._sequence)
        self._sequence = []

    def summarize(self) -> Metrics:
        """Return the metrics. The identity metrics cover only the sequences that have ended."""
        return {
            "identities": self._identities and asdict(self._identities.compute_score()),
            "velocity_error": self._velocity_errors.summarize(),
            **self._coverage.summarize(),
        }

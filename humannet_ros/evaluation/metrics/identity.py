"""HOTA, IDF1 and MOTA from motrics, for any similarity between labeled people and tracks."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from humannet_ros.extras import import_extra
from humannet_ros.geometry.matching import compute_iou, solve_assignment

MATCH_SIMILARITY = 0.5
"""Minimum similarity of a match in IDF1 and MOTA. HOTA averages over 0.05 to 0.95."""
_CONTINUITY_BONUS = 1000  # outweighs any sum of similarities


@dataclass(frozen=True, eq=False)
class IdentityFrame:
    """One frame's N labeled people and R tracks.

    Attributes:
        true_ids: (N,) distinct integers.
        track_ids: (R,) distinct integers.
        similarities: (N, R) from 0 to 1, such as the IoU of boxes.
    """

    true_ids: np.ndarray
    track_ids: np.ndarray
    similarities: np.ndarray

    def select(self, people: np.ndarray, tracks: np.ndarray) -> "IdentityFrame":
        """Return the part within the (N,) mask `people` and the (R,) mask `tracks`."""
        similarities = self.similarities[people][:, tracks]
        return IdentityFrame(self.true_ids[people], self.track_ids[tracks], similarities)


@dataclass(frozen=True)
class IdentityScore:
    """HOTA, CLEAR MOT and identity metrics. Counts are summed over frames; names are report keys.

    A ratio with a zero denominator is None.
    """

    hota: float | None
    mota: float | None
    idf1: float | None
    people: int
    missed: int
    false: int
    switches: int


@dataclass(frozen=True)
class IdentityMatch:
    """A labeled person's track in one frame, and their track in the match before, if any."""

    true_id: int
    track_id: int
    previous_track_id: int | None

    @property
    def is_switch(self) -> bool:
        return self.previous_track_id not in (None, self.track_id)


def import_motrics() -> Any:
    """Return motrics, or raise `MissingExtraError`."""
    return import_extra("motrics", "the computation of HOTA, IDF1 and MOTA")


def compare_boxes(
    true_ids: Any, true_boxes: Any, track_ids: Any, track_boxes: Any, ignored: Any = None
) -> IdentityFrame:
    """Compare (N, 4) and (R, 4) boxes of x0, y0, x1, y1 by IoU.

    The people in the (N,) mask `ignored` are removed, each with the track that matches them.
    """
    ious = compute_iou(np.asarray(true_boxes, float), np.asarray(track_boxes, float))
    frame = IdentityFrame(np.asarray(true_ids, np.int64), np.asarray(track_ids, np.int64), ious)
    if ignored is None:
        return frame
    ignored, scored = np.asarray(ignored, bool), np.ones(len(frame.track_ids), bool)
    pairs = solve_assignment(-ious, ious >= MATCH_SIMILARITY)
    scored[[track for person, track in pairs if ignored[person]]] = False
    return frame.select(~ignored, scored)


def score_sequences(sequences: Iterable[Iterable[IdentityFrame]]) -> IdentityScore:
    """Score `sequences` together. An id refers to one person within its sequence only."""
    totals = IdentityTotals()
    for sequence in sequences:
        totals.add_sequence(list(sequence))
    return totals.compute_score()


class IdentityTotals:
    """Combines sequences as TrackEval does: by adding their counts, not averaging their ratios.

    Raises:
        MissingExtraError: motrics is not installed.
    """

    def __init__(self) -> None:
        self._motrics = import_motrics()
        self._counts: Counter[str] = Counter()
        # For each of HOTA's thresholds: TP + FN + FP, and the association score summed over TP.
        self._hota_sums: Any = 0.0

    def add_sequence(self, frames: Sequence[IdentityFrame]) -> None:
        """Add the consecutive `frames` of one sequence."""
        arguments = (
            [frame.true_ids.tolist() for frame in frames],
            [frame.track_ids.tolist() for frame in frames],
            [frame.similarities.tolist() for frame in frames],
        )
        clear = self._motrics.compute_clear_from_similarity(
            *arguments[:2], _list_matched_similarities(frames), MATCH_SIMILARITY
        )
        identity = self._motrics.compute_identity_from_similarity(*arguments, MATCH_SIMILARITY)
        hota = self._motrics.compute_hota_from_similarity(*arguments)
        self._counts.update(
            people=clear.num_gt,
            missed=clear.num_misses,
            false=clear.num_false_positives,
            switches=clear.num_switches,
            tracks=identity.num_pred,
            identity_matches=identity.idtp,
        )
        matches = np.array(hota.hota_tp_alphas)
        self._hota_sums += np.array(
            [matches + hota.hota_fn_alphas + hota.hota_fp_alphas, matches * hota.assa_alphas]
        )

    def compute_score(self) -> IdentityScore:
        """Return the score of all sequences so far."""
        counts = self._counts
        errors = {name: counts[name] for name in ("missed", "false", "switches")}
        person_count, total_count = counts["people"], counts["people"] + counts["tracks"]
        hota = idf1 = None
        if total_count:
            hota = float(np.sqrt(self._hota_sums[1] / self._hota_sums[0]).mean())
            idf1 = 2 * counts["identity_matches"] / total_count
        mota = 1 - sum(errors.values()) / person_count if person_count else None
        return IdentityScore(hota, mota, idf1, person_count, **errors)


class IdentityMatcher:
    """CLEAR MOT's matching as TrackEval does it, one frame at a time."""

    def __init__(self) -> None:
        self._latest_track_ids: dict[int, int] = {}  # by true id, however long ago
        self._previous_track_ids: dict[int, int] = {}  # in the last frame with people and tracks

    def match_frame(self, frame: IdentityFrame) -> list[IdentityMatch]:
        """Match the next frame. A person keeps their previous track while it is similar enough."""
        if not frame.similarities.size:
            return []
        true_ids, track_ids = frame.true_ids.tolist(), frame.track_ids.tolist()
        previous_ids = [self._previous_track_ids.get(true_id) for true_id in true_ids]
        is_continued = np.array([[old == new for new in track_ids] for old in previous_ids])
        allowed = frame.similarities >= MATCH_SIMILARITY
        scores = allowed * (frame.similarities + _CONTINUITY_BONUS * is_continued)
        matches = [
            IdentityMatch(
                true_ids[row], track_ids[column], self._latest_track_ids.get(true_ids[row])
            )
            for row, column in zip(*linear_sum_assignment(scores, maximize=True), strict=True)
            if allowed[row, column]
        ]
        self._previous_track_ids = {match.true_id: match.track_id for match in matches}
        self._latest_track_ids |= self._previous_track_ids
        return matches


def _list_matched_similarities(frames: Sequence[IdentityFrame]) -> list[list[list[float]]]:
    """Return each frame's similarities as 1 for the pairs of `IdentityMatcher`, and otherwise 0.

    In a crowd, motrics 0.3 prefers an additional match to a continued one, unlike TrackEval. With
    these similarities its MOTA is TrackEval's, and it counts the switches that a report shows.
    """
    matcher, similarities = IdentityMatcher(), []
    for frame in frames:
        pairs = {(match.true_id, match.track_id) for match in matcher.match_frame(frame)}
        true_ids, track_ids = frame.true_ids.tolist(), frame.track_ids.tolist()
        similarities.append([[float((a, b) in pairs) for b in track_ids] for a in true_ids])
    return similarities

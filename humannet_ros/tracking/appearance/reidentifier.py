"""Allocates ids, and changes a track's id when appearance shows who the person is.

- **Recall.** A new track accumulates evidence against every stored id. It takes one that is not in
  use, whose evidence exceeds a threshold, and that leads every id known to be another person.
- **Split.** After a gap or an overlap, a track is *unverified* until its appearance matches its id.
  If the appearance contradicts the id instead, the track has moved to another person. It gets a
  new id, and may then recall a stored one.
- **Low resolution.** A small person without metric dimensions needs more evidence to split, and
  recalls only recent ids.
- **Learning.** Only a confirmed, verified track that overlaps nobody updates the gallery.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from humannet_ros.structures.event import IdChange
from humannet_ros.structures.perception import Perception
from humannet_ros.structures.person import MAX_ID, Person
from humannet_ros.tracking.appearance.descriptors import Descriptors, compute_descriptors
from humannet_ros.tracking.appearance.gallery import ID_COUNT, Gallery
from humannet_ros.tracking.appearance.similarity import compute_log_odds
from humannet_ros.tracking.track import Track


@dataclass(frozen=True)
class ReidentificationParameters:
    """Tuned parameters. Thresholds are log likelihood ratios of `similarity`."""

    # Learning.
    max_overlap: float = 0.1  # fraction of the body; tolerates the silhouettes' inaccuracy
    min_region_count: float = 2.5  # sum of the region weights
    learning_interval: float = 0.15  # s
    typical_gain: float = 0.15  # per learned descriptor, of the mean score against one's own views
    # Association.
    typical_log_odds: float = 4.0  # what a track's typical score is reduced to
    overlap_discount: float = 0.8  # of the log odds of a fully overlapped person
    # Recall.
    first_frame_threshold: float = 4.0
    recall_threshold: float = 1.0  # the limit of the threshold as evidence accumulates
    unmeasured_penalty: float = 7.0  # on the evidence of a person without metric dimensions
    max_typical_deficit: float = 11.0  # by which a recall may score below the id's typical score
    recall_margin: float = 6.0  # over every id that is known to be another person
    evidence_time_constant: float = 0.7  # s
    recall_duration: float = 10.0  # s of usable frames after which a track's id is final
    min_absence: float = 0.3  # s without a detection after which an id can be recalled
    min_coincidences: int = 3  # frames that show two ids at once, if they are different people
    # Split.
    max_gap: float = 0.45  # s between descriptors; a longer gap makes a track unverified
    verify_threshold: float = 0.0
    split_threshold: float = -12.0
    max_split_overlap: float = 0.4  # at which a descriptor no longer counts against its id
    split_time_constant: float = 0.3  # s
    verification_timeout: float = 2.0  # s without overlap after which an undecided id stands
    # Low resolution without metric dimensions: a limb's few pixels include the background.
    min_spine_length: float = 40.0  # pixels; below it, evidence for a split is scaled down
    max_low_resolution_absence: float = 5.0  # s after which such a person cannot recall an id


_PARAMETERS = ReidentificationParameters()


def _compute_resolution(descriptors: Descriptors, index: int) -> float:
    """Return row `index`'s fraction of `min_spine_length`, at most 1; 1 with metric dimensions."""
    spine_length = float(descriptors.spine_lengths[index])
    if spine_length >= _PARAMETERS.min_spine_length or descriptors.dimension_weights[index].any():
        return 1.0
    return spine_length / _PARAMETERS.min_spine_length


@dataclass
class _IdentityState:
    """What is known about one id, apart from its views. Times are in seconds."""

    detection_stamp: float
    descriptor_stamp: float
    learning_stamp: float = -math.inf
    recall_time_left: float = 0.0
    verification_time_left: float = 0.0  # positive while unverified
    own_log_odds: float = 0.0  # running mean against the id's own views
    typical_log_odds: float = 0.0  # a slower mean, over the learned descriptors
    learned_count: int = 0  # descriptors in that mean
    evidence_weight: float = 0.0  # total weight of its row of `Reidentifier._evidence`
    evidence_duration: float = 0.0


class Reidentifier:
    """The ids of one tracker, for all of its cameras. Its memory does not grow with time.

    Attributes:
        id_changes: The allocations and recalls since the tracker last cleared this list.
    """

    def __init__(self) -> None:
        self.id_changes: list[IdChange] = []
        self._gallery = Gallery()
        self._states: dict[int, _IdentityState] = {}
        self._evidence = np.zeros((ID_COUNT, ID_COUNT), np.float32)  # mean log odds by id pair
        self._coincidences = np.zeros((ID_COUNT, ID_COUNT), np.uint8)  # saturating frame counts
        self._last_id = 0

    def allocate_id(self, used_ids: Collection[int]) -> int:
        """Return the next id that is neither used nor stored, or else the oldest unused one."""
        for offset in range(MAX_ID):
            person_id = (self._last_id + offset) % MAX_ID + 1
            if person_id not in used_ids and not self._gallery.view_counts[person_id]:
                break
        else:
            unused_ids = self._states.keys() - used_ids
            person_id = min(unused_ids, key=lambda key: self._states[key].detection_stamp)
        self._erase_id(person_id)
        self._last_id = person_id
        self.id_changes.append(IdChange(0, person_id))
        return person_id

    def expire(self, stamp: float, timeout: float) -> None:
        """Erase every id that was last detected `timeout` seconds or more before `stamp`."""
        for person_id, state in list(self._states.items()):
            if not timeout or stamp - state.detection_stamp >= timeout:
                self._erase_id(person_id)

    def describe_people(
        self, people: Sequence[Person], frame: Perception, stamp: float, timeout: float
    ) -> Descriptors | None:
        """Erase the expired ids, and describe `people`; None without color or if `timeout` is 0."""
        self.expire(stamp, timeout)
        if frame.color is None or not timeout or not people:
            return None
        return compute_descriptors(people, frame)

    def compare_with_tracks(
        self, descriptors: Descriptors | None, ids: Sequence[int]
    ) -> np.ndarray | None:
        """Return (D, T) log odds against `ids` for association; None without `descriptors`."""
        if descriptors is None:
            return None
        log_odds = compute_log_odds(descriptors, self._gallery, np.array(ids, np.int64))
        # In constant conditions, a merely similar person scores well, but less than is typical.
        for column, person_id in enumerate(ids):
            if state := self._states.get(person_id):
                log_odds[:, column] -= max(state.typical_log_odds - _PARAMETERS.typical_log_odds, 0)
        # Where two people overlap, it is uncertain whose colors a descriptor holds.
        weights = 1 - _PARAMETERS.overlap_discount * descriptors.overlaps
        return weights[:, None] * np.minimum(log_odds, 2 * _PARAMETERS.typical_log_odds)

    def update_identities(
        self,
        descriptors: Descriptors | None,
        matches: Mapping[int, Track],
        tracks: Sequence[Track],
        stamp: float,
    ) -> dict[Track, int]:
        """Verify, recall and learn. Return the new id of each track whose id must change.

        Args:
            descriptors: The result of `describe_people`.
            matches: The track of each detection that has one, by detection index.
            tracks: All tracks. One that is undetected is superseded if its id is returned.
            stamp: Seconds.
        """
        if descriptors is None:
            for track in matches.values():
                if state := self._states.get(track.id):
                    state.detection_stamp = stamp
            return {}
        ids = {index: track.id for index, track in matches.items()}
        region_counts, overlaps = descriptors.weights.sum(axis=1).tolist(), descriptors.overlaps
        log_odds = self._compare_with_gallery(descriptors, ids.values())
        for index, track in matches.items():
            state = self._states.get(track.id) or self._create_state(track.id, stamp)
            state.detection_stamp = stamp
            if region_counts[index] < _PARAMETERS.min_region_count:
                continue
            interval, state.descriptor_stamp = max(stamp - state.descriptor_stamp, 0), stamp
            own_log_odds = _compute_resolution(descriptors, index) * log_odds[index, track.id]
            if self._detect_split(state, own_log_odds, interval, float(overlaps[index])):
                ids[index] = self.allocate_id({*ids.values(), *(other.id for other in tracks)})
                log_odds[:, ids[index]] = 0  # the id may have been recycled
                state, interval = self._create_state(ids[index], stamp), 0.0
            if state.recall_time_left > 0:
                is_measured = descriptors.dimension_weights[index].any()
                evidence = log_odds[index] - (0 if is_measured else _PARAMETERS.unmeasured_penalty)
                self._add_evidence(ids[index], evidence, region_counts[index], interval)
        self._recall_ids(ids, descriptors, tracks, matches, stamp)

        verified_ids = {
            index: person_id
            for index, person_id in ids.items()
            if matches[index].confirmed and self._states[person_id].verification_time_left <= 0
        }
        self._count_coincidences(verified_ids.values())
        for index, person_id in verified_ids.items():
            if region_counts[index] >= _PARAMETERS.min_region_count:
                self._learn_descriptor(person_id, descriptors, index, log_odds[index, person_id])
        return {track: ids[index] for index, track in matches.items() if ids[index] != track.id}

    def _learn_descriptor(
        self, person_id: int, descriptors: Descriptors, index: int, log_odds: float
    ) -> None:
        """Store row `index` of `descriptors` if that is due, and the person overlaps nobody."""
        state, parameters = self._states[person_id], _PARAMETERS
        is_due = state.detection_stamp - state.learning_stamp >= parameters.learning_interval
        if is_due and descriptors.overlaps[index] <= parameters.max_overlap:
            if self._gallery.view_counts[person_id]:
                state.learned_count += 1
                gain = max(parameters.typical_gain, 1 / state.learned_count)
                state.typical_log_odds += gain * (log_odds - state.typical_log_odds)
            self._gallery.add_descriptor(person_id, descriptors, index)
            state.learning_stamp = state.detection_stamp

    def _create_state(self, person_id: int, stamp: float) -> _IdentityState:
        state = _IdentityState(stamp, stamp, recall_time_left=_PARAMETERS.recall_duration)
        self._states[person_id] = state
        return state

    def _erase_id(self, person_id: int) -> None:
        if self._states.pop(person_id, None):
            self._gallery.erase_id(person_id)
            for matrix in (self._evidence, self._coincidences):
                matrix[person_id] = matrix[:, person_id] = 0

    def _compare_with_gallery(self, descriptors: Descriptors, ids: Collection[int]) -> np.ndarray:
        """Return (D, ID_COUNT) log odds against `ids`, or against all if one may still recall."""
        states = self._states
        may_recall = any(i not in states or states[i].recall_time_left > 0 for i in ids)
        columns = (
            np.flatnonzero(self._gallery.view_counts) if may_recall else np.fromiter(ids, np.int64)
        )
        log_odds = np.zeros((len(descriptors.features), ID_COUNT))
        log_odds[:, columns] = compute_log_odds(descriptors, self._gallery, columns)
        return log_odds

    @staticmethod
    def _detect_split(
        state: _IdentityState, log_odds: float, interval: float, overlap: float
    ) -> bool:
        """Update the verification of `state`. Return whether `log_odds` contradict its id."""
        if interval > _PARAMETERS.max_gap or overlap > _PARAMETERS.max_overlap:
            state.verification_time_left = _PARAMETERS.verification_timeout
        else:
            state.verification_time_left -= interval
        gain = -math.expm1(-min(interval, _PARAMETERS.max_gap) / _PARAMETERS.split_time_constant)
        gain *= max(1 - overlap / _PARAMETERS.max_split_overlap, 0)
        state.own_log_odds += gain * (log_odds - state.own_log_odds)
        if log_odds >= _PARAMETERS.verify_threshold:
            state.verification_time_left = 0.0
        return state.verification_time_left > 0 and state.own_log_odds < _PARAMETERS.split_threshold

    def _add_evidence(
        self, person_id: int, log_odds: np.ndarray, weight: float, interval: float
    ) -> None:
        """Add one descriptor's (ID_COUNT,) `log_odds` to the running mean of `person_id`."""
        state, evidence = self._states[person_id], self._evidence[person_id]
        decay = math.exp(-interval / _PARAMETERS.evidence_time_constant)
        if state.evidence_weight:
            state.evidence_duration += min(interval, _PARAMETERS.max_gap)
        state.recall_time_left -= min(interval, _PARAMETERS.max_gap)
        state.evidence_weight = decay * state.evidence_weight + weight
        evidence += weight / state.evidence_weight * (log_odds - evidence)
        evidence[person_id] = 0

    def _recall_ids(
        self,
        ids: dict[int, int],
        descriptors: Descriptors,
        tracks: Sequence[Track],
        matches: Mapping[int, Track],
        stamp: float,
    ) -> None:
        """Replace each value of `ids` for which the evidence identifies a stored, absent person."""
        candidates = [
            (float(self._evidence[person_id].max()), index)
            for index, person_id in ids.items()
            if self._states[person_id].recall_time_left > 0
        ]
        for max_evidence, index in sorted(candidates, reverse=True):
            if max_evidence < _PARAMETERS.recall_threshold:
                break
            excluded_ids = {*ids.values()} | {
                track.id
                for track in tracks
                if stamp - track.detection_stamp < _PARAMETERS.min_absence
                and track not in matches.values()
            }
            if _compute_resolution(descriptors, index) < 1:
                excluded_ids |= {
                    person_id
                    for person_id, state in self._states.items()
                    if stamp - state.detection_stamp > _PARAMETERS.max_low_resolution_absence
                }
            if (stored_id := self._select_stored_id(ids[index], excluded_ids)) is not None:
                self._merge_ids(ids[index], stored_id, stamp)
                ids[index] = stored_id

    def _select_stored_id(self, person_id: int, excluded_ids: set[int]) -> int | None:
        """Return the stored id of the person who now has `person_id`, if the evidence suffices."""
        evidence, parameters = self._evidence[person_id], _PARAMETERS
        is_candidate = self._coincidences[person_id] < parameters.min_coincidences
        is_candidate &= self._gallery.view_counts > 0
        is_candidate[list(excluded_ids)] = False
        if not is_candidate.any():
            return None
        best_id = int(np.where(is_candidate, evidence, -np.inf).argmax())
        decay = math.exp(
            -self._states[person_id].evidence_duration / parameters.evidence_time_constant
        )
        # Where images of one person agree closely, similar clothes on another score well too.
        typical_log_odds = max(self._states[i].typical_log_odds for i in (person_id, best_id))
        threshold = max(
            parameters.recall_threshold, typical_log_odds - parameters.max_typical_deficit
        )
        threshold += decay * (parameters.first_frame_threshold - parameters.recall_threshold)
        # Two ids that never coincided may be one person, so they do not compete.
        is_rival = self._coincidences[best_id] >= parameters.min_coincidences
        rival_evidence = evidence[is_rival].max(initial=-np.inf)
        threshold = max(threshold, rival_evidence + parameters.recall_margin)
        return best_id if evidence[best_id] >= threshold else None

    def _merge_ids(self, new_id: int, stored_id: int, stamp: float) -> None:
        self.id_changes.append(IdChange(new_id, stored_id))
        self._gallery.merge_ids(new_id, stored_id)
        counts = np.maximum(self._coincidences[new_id], self._coincidences[stored_id])
        counts[stored_id] = 0
        self._coincidences[stored_id] = self._coincidences[:, stored_id] = counts
        self._erase_id(new_id)
        stored = self._states[stored_id]
        self._states[stored_id] = _IdentityState(
            stamp,
            stamp,
            typical_log_odds=stored.typical_log_odds,
            learned_count=stored.learned_count,
        )

    def _count_coincidences(self, ids: Collection[int]) -> None:
        counts, limit = self._coincidences, _PARAMETERS.min_coincidences
        for first in ids:
            for second in ids:
                if first != second and counts[first, second] < limit:
                    counts[first, second] += 1

"""Detection of a wrong depth unit or a rolled camera, from the people that they hide.

With either, the depth networks find nobody, or few people with low scores. So until a stream has
shown an unmistakable person, frames are also estimated at the other common depth scales and, if up
is unknown, at the other quarter turns. A roll that reveals people is adopted. A scale that does is
an error: 0.2 and 0.25 mm are as close as a short and a tall person, so the user must choose.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from humannet_ros.errors import SetupError
from humannet_ros.geometry.floor import fit_floor
from humannet_ros.geometry.skeleton import JOINTS
from humannet_ros.pipeline.setup_checks import COMMON_DEPTH_SCALES, sample_valid_depth
from humannet_ros.pipeline.validation import ValidatedFrame
from humannet_ros.structures.frame import FALLBACK_FRAME_INTERVAL
from humannet_ros.structures.perception import Perception
from humannet_ros.structures.person import Person

DepthEstimation = Callable[[ValidatedFrame], Perception]
_PELVIS, _NECK = JOINTS.index("pelvis"), JOINTS.index("neck")
_LEG = [JOINTS.index(f"left_{name}") for name in ("hip", "knee", "ankle")]


@dataclass(frozen=True)
class SetupSearchParameters:
    """Tuned values of the search."""

    max_ignored_score: float = 0.74  # of a person who must be outweighed by a `min_override_score`
    min_score: float = 0.95  # of a person who counts as evidence; empty rooms stay under 0.9
    min_override_score: float = 0.99
    certain_score: float = 0.9955  # ends the search; rolled images reach 0.995
    evidence_margin: float = 1.0  # log odds by which an alternative must win
    min_spine_cosine: float = 0.7  # to up; a lying person says nothing about the roll
    min_adult_length: float = 1.1  # m of spine and leg; an adult at half scale passes as a child
    search_period: float = 0.5  # s in which a stream tries every alternative once
    confirmation_count: int = 3  # consecutive frames, after a stream's first
    min_median_depth: float = 0.7  # m; an alternative scale must give a median between these
    max_median_depth: float = 10.0  # m
    floor_tolerance: float = 0.08  # fraction by which the floor may differ from the pose's height
    min_camera_height: float = 0.1  # m


_PARAMETERS = SetupSearchParameters()


class SetupSearch:
    """The search's state for one stream. Use a new one for each frame that stands alone.

    Attributes:
        quarter_turns: The adopted rotation that makes the images upright.
    """

    def __init__(self) -> None:
        self.quarter_turns = 0
        self._is_verified = self._is_floor_checked = False
        self._scale_error = self._floor_fault = ""
        self._stamp: float | None = None
        self._trial_budget = 0.0
        self._trial_index = self._hit_count = 0

    def verify_depth(
        self, frame: ValidatedFrame, perception: Perception, estimate: DepthEstimation
    ) -> Perception:
        """Return `perception`, or its replacement at the roll that reveals people.

        Args:
            frame: The input.
            perception: The result of `estimate(frame)`.
            estimate: Detects people in a frame's depth.

        Raises:
            SetupError: People have appeared only at another depth scale.
        """
        if frame.depth is None:
            return perception
        if frame.up is None and frame.quarter_turns != self.quarter_turns:  # it was prefetched
            frame = replace(frame, quarter_turns=self.quarter_turns)
            perception = estimate(frame)
        if self._is_verified:
            return perception
        if max(_list_upright_scores(perception), default=0) > _PARAMETERS.certain_score:
            self._is_verified = True
            return perception
        if not self._scale_error and (match := self._search(frame, perception, estimate)):
            alternative, result = match
            if alternative.depth_scale == frame.depth_scale:
                self.quarter_turns = alternative.quarter_turns
                return result
            self._scale_error = (
                f"wrong depth units: depth is read at {frame.depth_scale:g} m per unit, but "
                f"people appear at {alternative.depth_scale:g} ({1000 * alternative.depth_scale:g} "
                "mm). Set depth_scale to the camera's meters per stored unit"
            )
        if not self._is_floor_checked and frame.fixed_from_camera is not None:  # TF may start late
            self._is_floor_checked, self._floor_fault = True, _check_floor_height(frame)
        if not frame.depth_scale_assumed:
            self._scale_error = self._floor_fault = ""
        if self._scale_error:
            raise SetupError(self._scale_error)
        return replace(perception, fault=self._floor_fault) if self._floor_fault else perception

    def _search(
        self, frame: ValidatedFrame, perception: Perception, estimate: DepthEstimation
    ) -> tuple[ValidatedFrame, Perception] | None:
        """Try the alternatives that are due; return the best once it is confirmed."""
        previous_stamp, self._stamp = self._stamp, frame.stamp
        if not (alternatives := _list_alternatives(frame)):
            return None
        if previous_stamp is not None and frame.stamp is not None:
            elapsed = max(frame.stamp - previous_stamp, 0) or FALLBACK_FRAME_INTERVAL
            if not self._confirm_alternative(alternatives, perception, elapsed, estimate):
                return None
        # The first frame is searched completely, since a recording may have no other.
        results = [(alternative, estimate(alternative)) for alternative in alternatives]
        self._hit_count = 0
        winners = [result for result in results if _outweighs(result[1], perception)]
        return max(winners, key=lambda result: _measure_evidence(result[1]), default=None)

    def _confirm_alternative(
        self,
        alternatives: list[ValidatedFrame],
        perception: Perception,
        elapsed: float,
        estimate: DepthEstimation,
    ) -> bool:
        """Try alternatives in rotation, and stay with one for as long as it shows people."""
        fraction_due = min(elapsed / _PARAMETERS.search_period, 1)
        self._trial_budget = self._trial_budget % 1 + fraction_due * len(alternatives)
        for _ in range(max(int(self._trial_budget), self._hit_count > 0)):
            alternative = alternatives[self._trial_index % len(alternatives)]
            if _outweighs(estimate(alternative), perception):
                self._hit_count += 1
                return self._hit_count >= _PARAMETERS.confirmation_count
            self._trial_index, self._hit_count = self._trial_index + 1, 0
        return False


def _measure_length(person: Person) -> float:
    """Return the length of the spine and one leg, in meters."""
    spine, leg = person.joints[_NECK] - person.joints[_PELVIS], np.diff(person.joints[_LEG], axis=0)
    return float(np.linalg.norm(spine) + np.linalg.norm(leg, axis=1).sum())


def _list_upright_scores(perception: Perception, *, adults_only: bool = False) -> list[float]:
    """Return the scores of the confident people whose spine points up."""
    scores = []
    for person in perception.people:
        spine = person.joints[_NECK] - person.joints[_PELVIS]
        if (
            person.score > _PARAMETERS.min_score
            and spine @ perception.up > _PARAMETERS.min_spine_cosine * np.linalg.norm(spine)
            and not (adults_only and _measure_length(person) < _PARAMETERS.min_adult_length)
        ):
            scores.append(person.score)
    return scores


def _measure_evidence(perception: Perception) -> float:
    """Return the upright people's summed log odds above `min_score`."""
    return sum(
        math.log((1 - _PARAMETERS.min_score) / max(1 - score, 1e-6))
        for score in _list_upright_scores(perception)
    )


def _outweighs(alternative: Perception, current: Perception) -> bool:
    """Return whether the people of an alternative setup are clearly the better explanation."""
    best_score = max(_list_upright_scores(alternative, adults_only=True), default=0)
    if all(person.score < _PARAMETERS.max_ignored_score for person in current.people):
        return best_score > 0
    # A confident lying person is upright in a rolled image, and is no reason to adopt that roll.
    lying_count = sum(
        person.posture == "lying" and person.score > _PARAMETERS.min_override_score
        for person in current.people
    )
    margin = _measure_evidence(alternative) - _measure_evidence(current)
    return (
        best_score > _PARAMETERS.min_override_score
        and margin > _PARAMETERS.evidence_margin
        and len(_list_upright_scores(alternative)) > lying_count
    )


def _list_alternative_scales(frame: ValidatedFrame) -> list[float]:
    """Return the other common scales, unless the unit is stated or the image is float."""
    if frame.depth is None or not frame.depth_scale_assumed or frame.depth.dtype.kind == "f":
        return []
    return [scale for scale in COMMON_DEPTH_SCALES if scale != frame.depth_scale]


def _list_alternatives(frame: ValidatedFrame) -> list[ValidatedFrame]:
    """Return the frame at each other plausible scale and, if up is unknown, each other roll."""
    assert frame.depth is not None
    if not len(values := sample_valid_depth(frame.depth)):
        return []
    median = values[len(values) // 2]
    alternatives = [
        replace(frame, depth_scale=scale)
        for scale in _list_alternative_scales(frame)
        if _PARAMETERS.min_median_depth < median * scale < _PARAMETERS.max_median_depth
    ]
    if frame.up is None:
        other_turns = [turns for turns in range(4) if turns != frame.quarter_turns]
        alternatives += [replace(frame, quarter_turns=turns) for turns in other_turns]
    return alternatives


def _check_floor_height(frame: ValidatedFrame) -> str:
    """Return a fault if the floor is at the pose's height only at another depth scale.

    It is not an error, because a wrong height in TF looks the same. A person clears it.
    """
    pose, scales = frame.fixed_from_camera, _list_alternative_scales(frame)
    if pose is None or frame.depth is None or pose[2, 3] < _PARAMETERS.min_camera_height:
        return ""
    for scale in [frame.depth_scale, *scales] if scales else []:
        floor = fit_floor(*frame.camera.undistort(frame.depth, scale), pose[2, :3])
        if floor and abs(floor.height / pose[2, 3] - 1) < _PARAMETERS.floor_tolerance:
            if scale == frame.depth_scale:
                break
            return (
                f"wrong depth units: the floor is at the height that TF gives only at {scale:g} m "
                f"per unit, not at {frame.depth_scale:g}. Set depth_scale to the camera's meters "
                "per stored unit, or correct the camera's height in TF"
            )
    return ""

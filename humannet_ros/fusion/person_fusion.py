"""Merges the depth estimator's people with the color estimator's detections.

Detections are matched by their joints in the color image. A matched person keeps the range from
depth, and takes left and right and the limb directions from color. An unmatched color detection
takes its range from the depth image if that measures its body (`depth_match`), and otherwise from
the floor or the stature prior. It is dropped if depth sees through it, or shows that it is a
picture (`depth_verification`).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit, logit

from humannet_ros.color.estimator import ColorDetection
from humannet_ros.color.keypoints.keypoint_inference import MATCH_DISTANCE, compute_pose_distances
from humannet_ros.color.skinner import Skinner
from humannet_ros.color.view import ColorView
from humannet_ros.fusion.depth_match import DepthMatch, RegisteredDepth
from humannet_ros.fusion.depth_verification import compute_depth_support, is_planar
from humannet_ros.geometry.matching import solve_assignment
from humannet_ros.geometry.skeleton import MIRRORED, TORSO
from humannet_ros.geometry.transforms import invert_transform, transform_points
from humannet_ros.structures.perception import Perception
from humannet_ros.structures.person import Person, build_people

_MIRRORED = list(MIRRORED)
_LEFT_ROOTS, _RIGHT_ROOTS = [3, 6], [9, 12]  # shoulder and hip
# Shoulders and hips; elbows and knees; wrists and ankles.
_LIMB_LEVELS = [slice(first, None, 3) for first in (3, 4, 5)]
_MIN_JOINT_DEPTH = 0.05  # m; guards a division


@dataclass(frozen=True)
class FusionParameters:
    """Tuned parameters. `evaluation.fitting` measures the two joint errors for comparison."""

    # Range of a detection that only color found. Coverage is `DepthMatch.coverage`.
    min_stature: float = 0.8  # m
    max_stature: float = 2.3  # m
    min_coverage: float = 0.25  # for the range to come from depth
    min_picture_coverage: float = 0.6  # for a body under `min_stature` to count as a picture
    stature_log_odds: float = 0.5  # added to the score if the measured stature is plausible
    min_flat_coverage: float = 0.4  # below this, the costly flatness test is skipped
    min_depth_support: float = 0.4  # of `compute_depth_support`; a lower one drops the detection
    # A color detection whose depth points lie on another person's body is that person.
    same_body_distance: float = 0.16  # m
    same_body_fraction: float = 0.5  # of the points, by weight
    # Left and right. The cosine is between the two estimators' right-to-left axes.
    max_side_stddev: float = 0.035  # statures; color decides only if its keypoints are this precise
    swap_cosine: float = -0.7  # the sides are swapped below this
    mirrored_swap_cosine: float = -0.2  # or below this, if the image match is mirrored too
    # Limb correction.
    visible_joint_error: float = 0.05  # m, of the depth estimator
    occluded_joint_error: float = 0.14  # m
    synchronization_error: float = 0.03  # m by which the two images may differ on a limb
    residual_stddevs: float = 3.0  # a residual is taken as at most this many depth errors
    lost_limb_residual: float = 0.12  # m beyond which the joint's depth comes from color too


FUSION_PARAMETERS = FusionParameters()


class _MatchedPair(NamedTuple):
    """A depth person and a color detection; `swap_sides` says that depth has them mirrored."""

    person_index: int
    detection: ColorDetection
    swap_sides: bool


class _ScaledDetection(NamedTuple):
    """An unmatched detection's (15, 3) joints in the view's frame, and its `Person` fields."""

    joints: np.ndarray
    fields: dict[str, Any]
    depth_match: DepthMatch | None


def fuse_people(
    perception: Perception, detections: Sequence[ColorDetection], view: ColorView, skinner: Skinner
) -> list[Person]:
    """Return `perception.people` merged with color `detections`, sorted by descending score."""
    people = list(perception.people)
    pairs = _match_detections(people, detections, view)
    if pairs:
        merged = _merge_pairs(people, list(pairs.values()), view, skinner, perception.up)
        for pair, person in zip(pairs.values(), merged, strict=True):
            people[pair.person_index] = person
    unmatched = [detection for index, detection in enumerate(detections) if index not in pairs]
    depth = None
    if unmatched and perception.depth is not None:
        depth = RegisteredDepth(perception.depth, perception.camera, view)
    scaled = [result for each in unmatched if (result := _scale_detection(each, depth))]
    if not scaled:
        return people
    skeletons, fields, depth_matches = zip(*scaled, strict=True)
    joints = transform_points(invert_transform(view.from_camera), np.array(skeletons))
    color_people = build_people(joints, *skinner.skin_skeletons(joints), perception.up, fields)
    for depth_match, person in zip(depth_matches, color_people, strict=True):
        # The two skeletons of a truncated person may not match, but they share one surface.
        index = None if depth_match is None else _find_same_body(depth_match, people)
        if index is None:
            people.append(person)
        elif people[index].seen_by == "depth":
            score = _combine_scores(people[index].score, person.score)
            people[index] = replace(people[index], score=score, seen_by="both")
    return people


def _combine_scores(first: float, second: float) -> float:
    """Sum the log odds of two scores. A low score never reduces the higher one."""
    log_odds = sum(logit(min(max(score, 1e-4), 1 - 1e-4)) for score in (first, second))
    return max(first, second, float(expit(log_odds)))


def _find_same_body(depth_match: DepthMatch, people: Sequence[Person]) -> int | None:
    """Return the index of the person whose body contains most of `depth_match.points`, if any."""
    fractions = []
    for person in people:
        distances = cdist(depth_match.points, person.body[::8]).min(axis=1)
        fractions.append(depth_match.weights @ (distances < FUSION_PARAMETERS.same_body_distance))
    if max(fractions, default=0) > FUSION_PARAMETERS.same_body_fraction:
        return int(np.argmax(fractions))
    return None


def _scale_detection(
    detection: ColorDetection, depth: RegisteredDepth | None
) -> _ScaledDetection | None:
    """Give an unmatched `detection` its range and score; return None if `depth` refutes it."""
    parameters, keypoints, scale = FUSION_PARAMETERS, detection.keypoints, detection.scale
    depth_match = depth.match_detection(detection) if depth else None
    fields: dict[str, Any] = {"visibility": keypoints.visibility, "seen_by": "color"}
    score = keypoints.score
    if (
        depth_match
        and parameters.min_stature <= depth_match.stature <= parameters.max_stature
        and depth_match.coverage > parameters.min_coverage
    ):
        joints = depth_match.stature * detection.unit_joints
        score = float(expit(logit(score) + parameters.stature_log_odds))
    elif (
        depth_match
        and depth_match.stature < parameters.min_stature
        and depth_match.coverage > parameters.min_picture_coverage
    ):
        # Too small for a person: a picture, or a misdetected part of a person at that range.
        offsets = parameters.min_stature * (detection.unit_joints - depth_match.anchor)
        joints = depth_match.stature * depth_match.anchor + offsets
        score *= depth_match.stature / parameters.min_stature
    else:  # any valid depth belongs to the background or to an occluder
        joints = scale.stature * detection.unit_joints
        fields |= {
            "range_from": scale.source,
            "range_deviation": scale.range_stddev,
            "near_scale": scale.near_scale,
        }
    if depth:
        stature = joints[0, 2] / detection.unit_joints[0, 2]
        score *= (support := compute_depth_support(detection, stature, depth))
        may_be_flat = depth_match and depth_match.coverage > parameters.min_flat_coverage
        if support < parameters.min_depth_support or (may_be_flat and is_planar(detection, depth)):
            return None
    return _ScaledDetection(joints, fields | {"score": score}, depth_match)


def _match_detections(
    people: Sequence[Person], detections: Sequence[ColorDetection], view: ColorView
) -> dict[int, _MatchedPair]:
    """Match `people` to `detections` in the color image. The result's keys index `detections`."""
    if not (people and detections):
        return {}
    projected = [view.project_points(person.joints) for person in people]
    distances, mirrored = compute_pose_distances([d.keypoints for d in detections], projected)
    pairs = {}
    for person_index, index in solve_assignment(distances.T, distances.T < MATCH_DISTANCE):
        detection, is_mirrored = detections[index], bool(mirrored[index, person_index])
        swap_sides = _should_swap_sides(people[person_index], detection, view, is_mirrored)
        # If depth's sides are kept against color's, each limb must still follow its own ray.
        if is_mirrored and not swap_sides:
            detection = detection.swap_sides()
        pairs[index] = _MatchedPair(person_index, detection, swap_sides)
    return pairs


def _should_swap_sides(
    person: Person, detection: ColorDetection, view: ColorView, is_mirrored: bool
) -> bool:
    """Return whether color is precise, and has the person facing opposite to depth's heading."""
    parameters = FUSION_PARAMETERS
    root_stddev = median(detection.keypoints.stddevs[_LIMB_LEVELS[0]].tolist())  # pixels
    if not root_stddev * detection.unit_joints[0, 2] / view.camera.fx < parameters.max_side_stddev:
        return False
    depth_axis, color_axis = (
        joints[_LEFT_ROOTS].sum(axis=0) - joints[_RIGHT_ROOTS].sum(axis=0)
        for joints in (transform_points(view.from_camera, person.joints), detection.unit_joints)
    )
    norms = np.linalg.norm(depth_axis) * np.linalg.norm(color_axis)
    threshold = parameters.mirrored_swap_cosine if is_mirrored else parameters.swap_cosine
    return bool(depth_axis @ color_axis / (norms + 1e-9) < threshold)


def _merge_pairs(
    people: Sequence[Person],
    pairs: Sequence[_MatchedPair],
    view: ColorView,
    skinner: Skinner,
    up: np.ndarray,
) -> list[Person]:
    """Return each pair's depth person, with the sides and limb directions from color."""
    original, corrected, fields = [], [], []
    for person_index, detection, swap_sides in pairs:
        person, order = people[person_index], _MIRRORED if swap_sides else slice(None)
        joints, visibility = person.joints[order], person.visibility[order]
        original.append(joints)
        corrected.append(_correct_limbs(joints, visibility, detection, view))
        fields.append(
            {
                "score": _combine_scores(person.score, detection.keypoints.score),
                "visibility": (visibility + detection.keypoints.visibility) / 2,
                "seen_by": "both",
            }
        )
    count = len(pairs)
    rotations, skinned = skinner.skin_skeletons(np.array(corrected + original))
    bodies = skinned[:count]
    for i, pair in enumerate(pairs):
        if not pair.swap_sides:  # displacing depth's own body preserves its measured shape
            bodies[i] += people[pair.person_index].body.T - skinned[count + i]
    return build_people(np.array(corrected), rotations[:count], bodies, up, fields)


def _correct_limbs(
    joints: np.ndarray, visibility: np.ndarray, detection: ColorDetection, view: ColorView
) -> np.ndarray:
    """Move depth's elbows, wrists, knees and ankles toward the rays of the color keypoints.

    Args:
        joints: (15, 3) from depth, in the output frame, as is the result.
        visibility: (15,) from depth.
        detection: The matched color detection.
        view: The color camera.
    """
    parameters, keypoints, unit = FUSION_PARAMETERS, detection.keypoints, detection.unit_joints
    joints = transform_points(view.from_camera, joints)
    lifted = unit * joints[TORSO, 2].mean() / unit[TORSO, 2].mean()
    residuals = view.compute_rays(keypoints.pixels) * joints[:, 2:] - joints
    # The torso's median residual is the offset between the images, in time or in calibration.
    torso_residual = np.sort(residuals[TORSO], axis=0)[2:4].mean(axis=0)
    residuals -= torso_residual * keypoints.visibility[:2].min()
    distances = np.linalg.norm(residuals, axis=1)
    depth_errors = np.interp(
        visibility, (0, 1), (parameters.occluded_joint_error, parameters.visible_joint_error)
    )
    color_errors = np.hypot(
        keypoints.stddevs * joints[:, 2] / view.camera.fx, parameters.synchronization_error
    )
    # Depth's errors are heavy-tailed: if color is precise and disagrees widely, depth is wrong.
    depth_variances = depth_errors**2 + (distances / parameters.residual_stddevs) ** 2
    gains = keypoints.visibility / (1 + color_errors**2 / depth_variances)
    z_gains = gains * (distances / parameters.lost_limb_residual - 1).clip(0, 1)
    for parents, children in pairwise(_LIMB_LEVELS):
        joints[children] += gains[children, None] * residuals[children]
        lifted_z = joints[parents, 2] + lifted[children, 2] - lifted[parents, 2]
        z_ratios = lifted_z / np.maximum(joints[children, 2], _MIN_JOINT_DEPTH)
        joints[children] *= (1 + z_gains[children] * (z_ratios - 1))[:, None]
    return transform_points(invert_transform(view.from_camera), joints)

"""Joint accuracy against the skeletons of a reference tracker."""

from dataclasses import dataclass

import numpy as np

from humannet_ros.datasets.depth_labels import SCORED_JOINTS

JOINT_TOLERANCE = 0.10
"""Distance within which a joint is correct, meters."""
MAX_CONVENTION_OFFSET = 0.15
"""Largest correction for the reference tracker's own definition of a joint, meters."""


@dataclass(frozen=True)
class JointScore:
    """Fractions of joints within `JOINT_TOLERANCE`. The field names are report keys.

    `found` is the fraction of frames with a detection.
    """

    frames: int
    found: float
    all_joints: float
    wrists: float
    per_joint: dict[str, float]


def score_joints(predicted: np.ndarray, reference: np.ndarray, subjects: np.ndarray) -> JointScore:
    """Score one person per frame, after subtracting each joint's median offset on other subjects.

    Args:
        predicted: (frames, 14, 3) meters, in the order of `SCORED_JOINTS`. NaN marks a missed
            person, all of whose joints are incorrect.
        reference: (frames, 14, 3) meters.
        subjects: (frames,) subject id of each frame.
    """
    errors = predicted - reference
    found = np.isfinite(errors).all(axis=(1, 2))
    correct = np.zeros(errors.shape[:2], bool)
    for subject in np.unique(subjects):
        is_subject = subjects == subject
        residuals = errors[is_subject & found] - _estimate_offsets(errors[~is_subject & found])
        correct[is_subject & found] = np.linalg.norm(residuals, axis=-1) <= JOINT_TOLERANCE
    per_joint = dict(zip(SCORED_JOINTS, correct.mean(axis=0).tolist(), strict=True))
    wrists = (per_joint["left_wrist"] + per_joint["right_wrist"]) / 2
    return JointScore(len(reference), float(found.mean()), float(correct.mean()), wrists, per_joint)


def _estimate_offsets(errors: np.ndarray) -> np.ndarray:
    """Return each joint's median error, limited in length to `MAX_CONVENTION_OFFSET`."""
    if not len(errors):
        return np.zeros(errors.shape[1:])
    median = np.median(errors, axis=0)
    length = np.linalg.norm(median, axis=-1, keepdims=True)
    return median * MAX_CONVENTION_OFFSET / np.maximum(length, MAX_CONVENTION_OFFSET)

"""Appearance descriptors: color features of each body region, and metric body dimensions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from humannet_ros.geometry.skeleton import JOINTS
from humannet_ros.geometry.vectors import dot, subtract
from humannet_ros.jit import Float64Array2D, Float64Array3D, kernel
from humannet_ros.structures.perception import Perception
from humannet_ros.structures.person import Person
from humannet_ros.tracking.appearance.sampling import sample_region_colors

FEATURES = ("intensity", "red_green", "blue_yellow", "contrast")
"""Each is a logarithm or a log ratio, so a change of exposure or white balance is an offset."""
DIMENSIONS = {
    "torso": [("pelvis", "neck"), ("neck", "head")],
    "shoulders": [("neck", "left_shoulder"), ("neck", "right_shoulder")],
    "upper_arm": [("left_shoulder", "left_elbow"), ("right_shoulder", "right_elbow")],
    "thigh": [("left_hip", "left_knee"), ("right_hip", "right_knee")],
    "shin": [("left_knee", "left_ankle"), ("right_knee", "right_ankle")],
}
"""The two bones whose lengths add up to each dimension."""
_BONE_STARTS, _BONE_ENDS = (
    np.array(
        [
            [[JOINTS.index(joint) for joint in bone] for bone in bones]
            for bones in DIMENSIONS.values()
        ]
    )
    .transpose(2, 0, 1)
    .copy()
)  # numba cannot cache a kernel that reads a non-contiguous global

# Rows: red, green, blue, then the 20th and 80th percentiles of intensity. Columns: `FEATURES`.
_FEATURES_FROM_LOGS = np.array(
    [[1 / 3, 1, -0.5, 0], [1 / 3, -1, -0.5, 0], [1 / 3, 0, 1, 0], [0, 0, 0, -1], [0, 0, 0, 1]]
)
_SCENE_SAMPLE_ROWS = 24


@dataclass(frozen=True)
class DescriptorParameters:
    """Tuned parameters of the features."""

    black_level: float = 0.15  # of the scene's intensity; keeps the logarithm from amplifying noise
    white_balance_exponent: float = 0.5  # 1 would attribute all of the scene's color to the light
    min_scene_intensity: float = 8.0  # of 255; a darker image says nothing about anybody
    full_scene_intensity: float = 24.0  # from which an image has its full weight
    monochrome_weight: float = 0.5  # of an image without color, in which more people look alike
    min_coverage: float = 0.25  # visible fraction of a region at which its weight starts
    full_coverage: float = 0.75  # and at which it reaches 1


_PARAMETERS = DescriptorParameters()


class Descriptors(NamedTuple):
    """The appearance of N people in one frame, over R `REGIONS`, F `FEATURES` and B `DIMENSIONS`.

    Attributes:
        features: (N, R, F).
        weights: (N, R) from 0 for a hidden region to 1.
        dimensions: (N, B) natural logarithm of meters.
        dimension_weights: (N, B) from 0, if hidden or if the range is not measured, to 1.
        overlaps: (N,) fraction of each person that shares pixels with another person.
        spine_lengths: (N,) pixels; the resolution at which each person is sampled.
    """

    features: np.ndarray
    weights: np.ndarray
    dimensions: np.ndarray
    dimension_weights: np.ndarray
    overlaps: np.ndarray
    spine_lengths: np.ndarray


def compute_descriptors(people: Sequence[Person], frame: Perception) -> Descriptors:
    """Describe `people`, who are in the optical frame of `frame`. `frame.color` is required."""
    assert frame.color is not None
    regions, parameters = sample_region_colors(people, frame), _PARAMETERS
    values = np.concatenate([regions.colors, regions.intensity_ranges], axis=2)
    white_point, image_weight = _estimate_illumination(frame.color)
    features = np.log(values / white_point + parameters.black_level) @ _FEATURES_FROM_LOGS
    coverage_span = parameters.full_coverage - parameters.min_coverage
    weights = np.minimum(
        np.maximum(regions.coverages - parameters.min_coverage, 0) / coverage_span, 1
    )
    weights *= image_weight

    joints = np.array([person.joints for person in people], float)
    visibility = np.array([p.visibility * (p.range_from == "depth") for p in people], float)
    dimensions, dimension_weights = _measure_dimensions(joints, visibility)
    return Descriptors(
        features, weights, dimensions, dimension_weights, regions.overlaps, regions.spine_lengths
    )


@kernel
def _measure_dimensions(
    joints: Float64Array3D, visibility: Float64Array2D
) -> tuple[np.ndarray, np.ndarray]:
    """Return `Descriptors.dimensions` and their weights, for (N, 15, 3) `joints`."""
    shape = len(joints), len(_BONE_STARTS)
    lengths, weights = np.full(shape, 1e-3), np.zeros(shape)
    for n, b, side in np.ndindex(shape[0], shape[1], 2):
        start, end = _BONE_STARTS[b, side], _BONE_ENDS[b, side]
        bone = subtract(joints[n, end], joints[n, start])
        lengths[n, b] += np.sqrt(dot(bone, bone))
        weights[n, b] += visibility[n, start] * visibility[n, end] / 2
    return np.log(lengths), weights


def _estimate_illumination(image: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the scene's level for each row of `_FEATURES_FROM_LOGS`, and the weight of `image`."""
    parameters, stride = _PARAMETERS, max(min(image.shape[:2]) // _SCENE_SAMPLE_ROWS, 1)
    *means, _ = cv2.mean(np.ascontiguousarray(image[::stride, ::stride]))
    intensity = sum(means) / 3 + 1
    levels = [intensity * ((m + 1) / intensity) ** parameters.white_balance_exponent for m in means]
    span = parameters.full_scene_intensity - parameters.min_scene_intensity
    weight = min(max((intensity - parameters.min_scene_intensity) / span, 0.0), 1.0)
    if max(means) == min(means):
        weight *= parameters.monochrome_weight
    return np.array([*levels, intensity, intensity]), weight

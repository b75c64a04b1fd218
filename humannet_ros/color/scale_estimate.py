"""Range from color alone: the floor or a height prior supplies the scale of a lifted pose."""

import math
from dataclasses import dataclass

import numpy as np

from humannet_ros.color.keypoints.keypoints_2d import Keypoints2D
from humannet_ros.color.lifting.lifter import LiftedPose
from humannet_ros.geometry.floor import Floor
from humannet_ros.geometry.posture import classify_posture

# Statures from each joint to the floor when its body part rests on the floor.
_FLOOR_CLEARANCES = np.array([0.06, 0.06, 0.055, *(0.04, 0.025, 0.02, 0.055, 0.035, 0.042) * 2])


@dataclass(frozen=True)
class ScaleParameters:
    """The error model of the scale estimate. Its values are hand-tuned.

    `python -m humannet_ros.evaluation.fitting DATA --fit color_range` compares the resulting
    `range_stddev` with the range errors in simulation.

    Attributes:
        min_stature: Meters. Smallest stature accepted from the floor, before its tolerance.
        max_stature: Meters. Largest stature accepted from the floor, before its tolerance.
        max_stature_tolerance: Upper limit on the relative tolerance of those two.
        adult_stature_stddev: Relative stddev of adult stature around `person_height`.
        prior_stature_stddev: The same including children; the floor is weighed against this.
        floor_tilt_stddev: Radians, of the floor normal.
        camera_height_stddev: Meters.
        contact_stddev: Statures, of the floor contact: shoes, tiptoes and strides.
        lean_stddev: Statures, of the offset from floor contact to pelvis along the view.
        max_keypoint_stddev: Statures. A less precise keypoint cannot locate the floor contact.
        contact_tolerance: Statures above the lowest joint within which a joint is a contact.
        max_sitting_elevation: Meters by which a seated person may be above the floor.
        max_lying_elevation: Meters by which a lying person may be above the floor.
        elevation_stddev_ratio: Elevation stddev over maximum elevation; most are not elevated.
        near_bound_stddevs: Standard deviations between the estimate and the near bound.
        max_near_bound_ratio: The lower limit of the near bound is at most this fraction of the
            stature from the floor.
    """

    min_stature: float = 0.8
    max_stature: float = 2.2
    max_stature_tolerance: float = 0.15
    adult_stature_stddev: float = 0.07
    prior_stature_stddev: float = 0.2
    floor_tilt_stddev: float = 0.012
    camera_height_stddev: float = 0.02
    contact_stddev: float = 0.012
    lean_stddev: float = 0.04
    max_keypoint_stddev: float = 0.08
    contact_tolerance: float = 0.05
    max_sitting_elevation: float = 0.45
    max_lying_elevation: float = 0.65
    elevation_stddev_ratio: float = 0.125
    near_bound_stddevs: float = 2.5
    max_near_bound_ratio: float = 0.9


SCALE = ScaleParameters()


@dataclass(frozen=True)
class ScaleEstimate:
    """The metric scale, and so the range, of a lifted pose.

    Attributes:
        stature: Meters; multiplying the pose's joints by it gives the person's joints.
        source: "floor" or "height", whichever has the larger weight.
        range_stddev: Standard deviation of the range, as a fraction of the range.
        near_scale: Lower bound on the range, as a fraction of the range.
    """

    stature: float
    source: str
    range_stddev: float
    near_scale: float


def estimate_scale(
    pose: LiftedPose, keypoints: Keypoints2D, floor: Floor | None, person_height: float
) -> ScaleEstimate:
    """Scale `pose` by `floor` if a floor contact is visible, and otherwise by `person_height`."""
    min_stature = min(SCALE.min_stature, person_height) * math.exp(-pose.range_stddev)
    measurement = None if floor is None else _measure_stature(pose, keypoints, floor)
    if floor is None or measurement is None:
        stddev = math.hypot(SCALE.adult_stature_stddev, pose.range_stddev)
        return ScaleEstimate(person_height, "height", stddev, min_stature / person_height)
    floor_stature, stddev = measurement

    # The near bound ignores the height prior, which would overestimate a child's range.
    elevations = {"sitting": SCALE.max_sitting_elevation, "lying": SCALE.max_lying_elevation}
    elevation = elevations.get(classify_posture(pose.joints, floor.up), 0.0) / floor.height
    near_stature = floor_stature * (1 - elevation) / (1 + SCALE.near_bound_stddevs * stddev)
    near_stature = max(near_stature, min(min_stature, SCALE.max_near_bound_ratio * floor_stature))

    # Inverse-variance weighting of the measurement and the prior, in log stature.
    stddev = math.hypot(stddev, SCALE.elevation_stddev_ratio * elevation)
    prior_variance = SCALE.prior_stature_stddev**2 + pose.range_stddev**2
    floor_weight = prior_variance / (prior_variance + stddev**2)
    stature = floor_stature**floor_weight * person_height ** (1 - floor_weight)
    stddev *= math.sqrt(floor_weight)
    source = "floor" if floor_weight > 0.5 else "height"
    return ScaleEstimate(stature, source, stddev, min(near_stature / stature, 1 / (1 + stddev)))


def _measure_stature(
    pose: LiftedPose, keypoints: Keypoints2D, floor: Floor
) -> tuple[float, float] | None:
    """Return the stature at which `pose` rests on `floor`, and the relative range stddev."""
    heights = _FLOOR_CLEARANCES - pose.joints @ floor.up  # camera height that each joint implies
    lowest = int(heights.argmax())
    camera_height, distance = float(heights[lowest]), math.hypot(*pose.joints[lowest])  # statures
    # One foot may occlude the other, so any visible joint about as low is accepted.
    is_contact = (heights > camera_height - SCALE.contact_tolerance) & (keypoints.visibility > 0.5)
    if camera_height <= 0 or floor.height <= 0 or not is_contact.any():
        return None
    keypoint_stddev = float(_convert_stddevs_to_statures(pose, keypoints)[is_contact].min())
    vertical_stddev = math.hypot(
        keypoint_stddev, SCALE.contact_stddev, SCALE.floor_tilt_stddev * distance
    )
    stddev = math.hypot(
        vertical_stddev / camera_height,
        SCALE.camera_height_stddev / floor.height,
        SCALE.lean_stddev / distance,
    )
    # The stature also absorbs the pose's own scale error, which does not affect the range.
    stature = floor.height / camera_height
    tolerance = 1 + min(math.hypot(stddev, pose.range_stddev), SCALE.max_stature_tolerance)
    is_plausible = SCALE.min_stature / tolerance < stature < SCALE.max_stature * tolerance
    is_precise = keypoint_stddev < SCALE.max_keypoint_stddev
    return (stature, stddev) if is_plausible and is_precise else None


def _convert_stddevs_to_statures(pose: LiftedPose, keypoints: Keypoints2D) -> np.ndarray:
    """Convert `keypoints.stddevs` to statures, inferring the focal length from the pose's size."""
    is_precise = keypoints.stddevs <= np.sort(keypoints.stddevs)[len(keypoints.stddevs) // 2]
    weights = is_precise * keypoints.visibility + 1e-9
    coordinates = np.hstack([pose.joints[:, :2] / pose.joints[:, 2:], keypoints.pixels])
    variances = weights @ np.square(coordinates - weights @ coordinates / weights.sum())
    ray_x, ray_y, pixel_x, pixel_y = variances
    inverse_focal = math.sqrt((ray_x + ray_y) / (pixel_x + pixel_y + 1e-12))
    return keypoints.stddevs * pose.joints[:, 2] * inverse_focal

"""Matching of a color detection to the surface that the depth camera measures."""

from dataclasses import dataclass

import numpy as np

from humannet_ros.color.estimator import ColorDetection
from humannet_ros.color.view import ColorView
from humannet_ros.geometry.camera import Camera
from humannet_ros.geometry.skeleton import JOINTS
from humannet_ros.geometry.transforms import invert_transform, transform_points

_SAMPLED_COLUMNS = 160  # approximate width to which the depth image is subsampled


@dataclass(frozen=True)
class DepthMatchParameters:
    """Hand-tuned parameters of `RegisteredDepth`.

    Attributes:
        joint_depth: Meters from the skin to a joint.
        inlier_distance: Meters by which depths on one body may differ.
        inlier_distance_per_meter: Increase of `inlier_distance` per meter of range.
        min_coverage: Weighted fraction of the samples that must have valid depth.
        log_stature_scale: Scale of the Cauchy prior on log(stature / color's stature).
        visibility_offset: Added to a sample's visibility, so that occluded samples keep a weight.
        cell_scale: Grid cell size over the spacing of the depth samples; above 1 leaves no holes.
    """

    joint_depth: float = 0.07
    inlier_distance: float = 0.3
    inlier_distance_per_meter: float = 0.02
    min_coverage: float = 0.15
    log_stature_scale: float = 0.3
    visibility_offset: float = 0.05
    cell_scale: float = 1.3


_MATCHING = DepthMatchParameters()


def _create_sample_matrix() -> np.ndarray:
    """Return (N, 15) joint weights: each joint, then points in the torso, neck, arms and thighs."""
    joints = np.eye(len(JOINTS))
    pairs = [(0, 1), (3, 12), (9, 6), (1, 2), (3, 4), (9, 10), (6, 7), (12, 13)]
    interior = [t * joints[a] + (1 - t) * joints[b] for a, b in pairs for t in (0.25, 0.5, 0.75)]
    return np.vstack([joints, interior])


_SAMPLES_FROM_JOINTS = _create_sample_matrix()
# Pelvis and neck; head; limb joints; torso and neck samples; upper arm and thigh samples.
_SAMPLE_WEIGHTS = np.repeat([0.25, 1.0, 0.25, 1.0, 0.4], [2, 1, 12, 12, 12])


def sample_skeleton(detection: ColorDetection) -> tuple[np.ndarray, np.ndarray]:
    """Return (N, 3) points inside `detection.unit_joints`, and visibility weights that sum to 1."""
    visibility = _SAMPLES_FROM_JOINTS @ detection.keypoints.visibility
    weights = _SAMPLE_WEIGHTS * (visibility + _MATCHING.visibility_offset) ** 2
    return _SAMPLES_FROM_JOINTS @ detection.unit_joints, weights / weights.sum()


@dataclass(frozen=True, eq=False)
class DepthMatch:
    """The valid depth samples on one body.

    Attributes:
        points: (N, 3) meters in the output frame, `joint_depth` behind the surface.
        weights: (N,) summing to 1.
        coverage: Weighted fraction of the visible body that `points` cover.
        anchor: (3,) the weighted mean of these samples on `ColorDetection.unit_joints`.
        stature: Meters; the scale that moves `anchor` to the measured depth.
    """

    points: np.ndarray
    weights: np.ndarray
    coverage: float
    anchor: np.ndarray
    stature: float


class RegisteredDepth:
    """An undistorted depth image reprojected into the color camera, as a coarse z-buffer."""

    def __init__(self, depth: np.ndarray, camera: Camera, view: ColorView) -> None:
        stride, color_camera = max(camera.width // _SAMPLED_COLUMNS, 1), view.camera
        self.view, self._depth, self._camera = view, depth, camera
        self._cell_size = max(
            _MATCHING.cell_scale * stride * max(color_camera.fx, color_camera.fy) / camera.fx,
            color_camera.width / (4 * _SAMPLED_COLUMNS),
        )
        rows, columns = np.nonzero(depth[::stride, ::stride])
        rows, columns = stride * rows, stride * columns
        points = camera.backproject(columns, rows, depth[rows, columns])
        points = transform_points(view.from_camera, points)
        points = points[points[:, 2] > 0]
        sides = color_camera.height, color_camera.width
        self._z_buffer = np.full([int(side / self._cell_size) + 3 for side in sides], np.inf)
        np.minimum.at(self._z_buffer.ravel(), self._compute_cell_indices(points), points[:, 2])
        self._z_buffer[[0, -1]] = self._z_buffer[:, [0, -1]] = np.inf  # outside the image

    def _compute_cell_indices(self, points: np.ndarray) -> np.ndarray:
        height, width = self._z_buffer.shape
        cells = self.view.camera.project(points) / self._cell_size + 1
        columns, rows = cells.clip(0, (width - 1, height - 1)).astype(int).T
        return rows * width + columns

    def sample_depths(self, points: np.ndarray) -> np.ndarray:
        """Return the z measured along the rays of (N, 3) `points` in `view`; inf if invalid."""
        return self._z_buffer.ravel()[self._compute_cell_indices(points)]

    def measure_offsets(self, points: np.ndarray) -> np.ndarray:
        """Return the meters by which depth lies behind (..., 3) `points` in `view`; NaN if invalid.

        This reads the depth camera's own rays. Reprojection would fill the hole that a dark body
        leaves with the background beside it.
        """
        points = transform_points(invert_transform(self.view.from_camera), points)
        measured = self._camera.sample_image(self._depth, points)
        return np.where(measured > 0, measured - points[..., 2], np.nan)

    def match_detection(self, detection: ColorDetection) -> DepthMatch | None:
        """Find the range at which most of the visible body lies on the surface, if any."""
        samples, weights = sample_skeleton(detection)
        z = self.sample_depths(samples) + _MATCHING.joint_depth
        is_valid = np.isfinite(z)
        if weights[is_valid].sum() < _MATCHING.min_coverage:
            return None
        samples, weights, z = samples[is_valid], weights[is_valid], z[is_valid]
        statures = z / samples[:, 2]
        # An occluder or the background may have more samples, so a stature prior weights the modes.
        log_ratios = np.log(statures / detection.scale.stature)
        priors = 1 / (1 + (log_ratios / _MATCHING.log_stature_scale) ** 2)
        tolerances = _MATCHING.inlier_distance + _MATCHING.inlier_distance_per_meter * z
        inlier_sets = np.abs(z[:, None] - z) < tolerances
        inliers = inlier_sets[((inlier_sets @ weights) * priors).argmax()]
        coverage = float(weights[inliers].sum())
        samples, weights = samples[inliers], weights[inliers] / coverage
        output_from_view = invert_transform(self.view.from_camera)
        points = transform_points(output_from_view, samples * statures[inliers, None])
        anchor = weights @ samples
        stature = float(weights @ z[inliers] / anchor[2])
        return DepthMatch(points, weights, coverage, anchor, stature)

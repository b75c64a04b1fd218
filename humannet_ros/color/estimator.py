"""The color estimator: find 2D keypoints, lift them to 3D, and estimate each person's scale."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from humannet_ros.color.keypoints.keypoint_track import KeypointTrack
from humannet_ros.color.keypoints.keypoints_2d import Keypoints2D
from humannet_ros.color.keypoints.pose_estimator import PART_STAGES, PoseEstimator2D
from humannet_ros.color.lifting.lifter import Lifter
from humannet_ros.color.lifting.parameters import LIFTING
from humannet_ros.color.scale_estimate import ScaleEstimate, estimate_scale
from humannet_ros.color.skinner import Skinner
from humannet_ros.color.view import ColorView
from humannet_ros.config import Config
from humannet_ros.geometry.camera import Camera
from humannet_ros.geometry.floor import Floor
from humannet_ros.geometry.skeleton import JOINTS, MIRRORED
from humannet_ros.geometry.transforms import invert_transform
from humannet_ros.inference.registry import NetworkLoader
from humannet_ros.inference.weights import resolve_weights_directory
from humannet_ros.structures.person import Person


@dataclass(frozen=True, eq=False)
class ColorDetection:
    """One person detected in a color image.

    Attributes:
        keypoints: In the pixels of the `ColorView`.
        unit_joints: (15, 3) joints in the view's optical frame, for a stature of 1.
        scale: The stature estimated from the floor or the height prior.
    """

    keypoints: Keypoints2D
    unit_joints: np.ndarray
    scale: ScaleEstimate

    def swap_sides(self) -> "ColorDetection":
        """Return a copy with the left and right joints exchanged."""
        joints = self.unit_joints[list(MIRRORED)]
        return ColorDetection(self.keypoints.swap_sides(), joints, self.scale)


class ColorEstimator:
    """Runs all layers of Layered Pose for one camera.

    Attributes:
        stages: Names of the networks and optional stages that produce a detection.
    """

    def __init__(self, load: NetworkLoader, config: Config, *, live: bool) -> None:
        stages = config.enabled_stages
        self.pose_estimator = PoseEstimator2D(load, stages, live=live)
        self._lifter = Lifter(load, stages, resolve_weights_directory(config.weights))
        self.skinner = Skinner(load)
        self.stages = stages.intersection(PART_STAGES) | self._lifter.stages | {"detector", "parts"}
        if live:
            self._warm_up_lifter()

    def _warm_up_lifter(self) -> None:
        """Compile the lazy lifting kernels, so that no frame waits for them."""
        pixels = np.random.default_rng(0).uniform(0, 99, (len(JOINTS), 2))
        keypoints = Keypoints2D(pixels, np.ones(len(JOINTS)), np.ones(len(JOINTS)), 1.0)
        camera = Camera(100, 100, 100.0, 100.0, 50.0, 50.0)
        self._lifter.lift_poses([keypoints], camera, perspective=True, up=None, previous=[None])

    def estimate(
        self,
        view: ColorView,
        config: Config,
        *,
        min_score: float,
        stamp: float | None,
        up: np.ndarray | None,
        floor: Floor | None,
        depth_people: Sequence[Person] | None,
    ) -> list[ColorDetection]:
        """Detect the people in `view`, sorted by descending score.

        Args:
            view: The upright image.
            config: Supplies `min_score`, `max_people` and `person_height`.
            min_score: Threshold for detections that depth or a track may still confirm.
            stamp: Seconds; None for a still image.
            up: (3,) unit vector in the output frame, if known.
            floor: The floor in the output frame, if known.
            depth_people: The depth estimator's people in the output frame; None without depth.
        """
        tracks = self._find_keypoints(view, config, min_score, stamp, depth_people)
        if not tracks:
            return []
        poses = self._lifter.lift_poses(
            [track.keypoints for track in tracks],
            view.camera,
            perspective=view.calibrated,
            up=view.rotate_direction(up),
            previous=[track.pose for track in tracks],
        )
        floor = _transform_floor(floor, view) if floor is not None and view.calibrated else None
        detections = []
        for track, pose in zip(tracks, poses, strict=True):
            track.pose = pose
            scale = estimate_scale(pose, track.keypoints, floor, config.person_height)
            joints = _snap_to_rays(pose.joints, track.keypoints, view)
            detections.append(ColorDetection(track.keypoints, joints, scale))
        return detections

    def _find_keypoints(
        self,
        view: ColorView,
        config: Config,
        min_score: float,
        stamp: float | None,
        depth_people: Sequence[Person] | None,
    ) -> list[KeypointTrack]:
        if stamp is None:
            color_only = depth_people is None  # then nothing can confirm a low-scoring detection
            return self.pose_estimator.detect_people(
                view.image,
                min_score=config.min_score if color_only else min_score,
                max_people=config.max_people,
                color_only=color_only,
            )
        depth_pixels = None
        if depth_people is not None:
            depth_pixels = [view.project_points(person.joints) for person in depth_people]
        tracks = self.pose_estimator.track_people(
            view.image, stamp, depth_pixels, max_people=config.max_people
        )
        return [track for track in tracks if track.keypoints.score >= min_score]


def _transform_floor(floor: Floor, view: ColorView) -> Floor:
    """Transform `floor` from the output frame to the optical frame of `view`."""
    camera_origin = invert_transform(view.from_camera)[:3, 3]
    return Floor(view.from_camera[:3, :3] @ floor.up, floor.height + camera_origin @ floor.up)


def _snap_to_rays(joints: np.ndarray, keypoints: Keypoints2D, view: ColorView) -> np.ndarray:
    """Move the lifted `joints` onto the rays of precise `keypoints`, keeping their depths."""
    depths = joints[:, 2:]
    stddevs = keypoints.stddevs[:, None] * depths / view.camera.fx
    # A joint with a visibility near 0 may lie outside the ROI, whatever its stddev.
    is_observed = 1 - (1 - keypoints.visibility[:, None]) ** 100
    weights = is_observed / (1 + (stddevs / LIFTING.max_snap_stddev) ** 6)
    return joints + weights * (view.compute_rays(keypoints.pixels) * depths - joints)

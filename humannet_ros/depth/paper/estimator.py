"""HumanNet's original method: sample, box one person, clip, resample, morph and refine."""

from dataclasses import dataclass, replace

import numpy as np

from humannet_ros.depth.estimator import DepthEstimate
from humannet_ros.depth.paper.farthest_point_sampling import sample_farthest_points
from humannet_ros.depth.paper.part_labels import sort_by_part
from humannet_ros.depth.paper.point_clouds import (
    center_cloud,
    clip_to_box,
    compute_level_axes,
    sample_merged_indices,
    sample_scene,
)
from humannet_ros.geometry.boxes import Box, compute_upright_axes
from humannet_ros.geometry.camera import Camera
from humannet_ros.geometry.mounting import LEVEL_UP
from humannet_ros.geometry.skeleton import BODY_POINTS
from humannet_ros.inference.registry import NetworkLoader, Runner
from humannet_ros.structures.person import Person, build_people

_MIN_POINT_COUNT = 32  # inside the box; fewer points do not define a shape


@dataclass(frozen=True)
class PaperDepthEstimator:
    """Runs HumanNet's original networks, which find at most one person."""

    clipping: Runner
    coarse: Runner
    residual: Runner
    stages = frozenset({"paper_clipping", "paper_reconstruction"})

    @classmethod
    def from_loader(cls, load: NetworkLoader) -> "PaperDepthEstimator":
        """Load both networks."""
        return cls(
            clipping=load("paper_clipping"),
            coarse=load("paper_reconstruction", residual=False),
            residual=load("paper_reconstruction", residual=True),
        )

    def propose_box(
        self, depth: np.ndarray, camera: Camera, axes: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """Return the box score, and the (6,) box center and size in the level frame `axes`."""
        scene = sample_scene(depth, camera, axes)
        if scene is None:
            return 0.0, np.zeros(6)
        (confidences,), (boxes,) = self.clipping(scene[None])
        # The anchors are mutually exclusive, so their confidences sum to that of a person.
        return min(float(confidences.sum()), 1.0), boxes[confidences.argmax()]

    def estimate(
        self,
        depth: np.ndarray,
        camera: Camera,
        *,
        min_score: float,
        max_people: int,
        up: np.ndarray | None = None,
    ) -> DepthEstimate:
        """Like `DepthEstimator.estimate`, but `up` defaults to level and is never disputed."""
        up = LEVEL_UP if up is None else up
        people = self._reconstruct_people(depth, camera, up, min_score)
        return DepthEstimate(people[:max_people], up, up_disputed=False)

    def _reconstruct_people(
        self, depth: np.ndarray, camera: Camera, up: np.ndarray, min_score: float
    ) -> list[Person]:
        axes = compute_level_axes(up)
        box_score, box = self.propose_box(depth, camera, axes)
        if box_score < min_score**2:
            return []
        cloud = clip_to_box(camera.compute_cloud(depth) @ axes, box[:3], box[3:])
        if len(cloud) < _MIN_POINT_COUNT:
            return []
        cloud, center = center_cloud(cloud[sample_farthest_points(cloud, BODY_POINTS)])
        (coarse,), (confidence,), (visibility,), (joints,), (matrices,) = self.coarse(cloud[None])
        score = (box_score * float(confidence)) ** 0.5
        if score < min_score:
            return []
        indices = sample_merged_indices(coarse, cloud)
        points, is_measured = np.concatenate([coarse, cloud])[indices], indices >= len(coarse)
        ((body,),) = self.residual(points[None], is_measured[None].astype(np.float32))
        rotations = _project_to_rotations(matrices)
        body = (sort_by_part(body, joints, rotations) + center) @ axes.T
        joints = ((joints + center) @ axes.T).astype(float)
        fields = {"score": score, "visibility": visibility}
        (person,) = build_people(joints[None], (axes @ rotations)[None], body.T[None], up, [fields])
        # The predicted box has no yaw, so its x axis is the face normal nearest to the heading.
        normals = np.hstack([axes[:, ::2], -axes[:, ::2]]).astype(float)
        forward = normals[:, (person.box.axes[:, 0] @ normals).argmax()]
        corners = (box[:3] + np.outer((-0.5, 0.5), box[3:])) @ axes.T
        return [replace(person, box=Box.from_points(corners, compute_upright_axes(forward, up)))]


def _project_to_rotations(matrices: np.ndarray) -> np.ndarray:
    """Return the nearest rotation to each of the (N, 3, 3) `matrices`."""
    left, _, right = np.linalg.svd(matrices.astype(float))
    left[..., 2] *= np.linalg.det(left @ right)[:, None]
    return left @ right

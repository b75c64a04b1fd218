"""The depth estimator: propose boxes, reconstruct a body in each, and suppress duplicates."""

import math
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from humannet_ros.depth.parameters import DUPLICATES, PROPOSALS
from humannet_ros.depth.proposals import BoxProposal, cluster_votes, resample_to_grid
from humannet_ros.depth.scoring import compute_min_box_score, compute_scores
from humannet_ros.depth.virtual_camera import VirtualCamera, transform_to_optical
from humannet_ros.geometry.camera import Camera
from humannet_ros.geometry.mounting import rotate_upright
from humannet_ros.geometry.skeleton import JOINTS
from humannet_ros.geometry.vectors import dot, subtract
from humannet_ros.inference.registry import NetworkLoader, Runner
from humannet_ros.jit import Float32Array3D, kernel
from humannet_ros.structures.person import Person, build_people


class DepthEstimate(NamedTuple):
    """The result for one depth image, in its optical frame.

    Attributes:
        people: Sorted by descending score.
        up: (3,) unit vector that was used: the given one, unless it is absent or disputed.
        up_disputed: An up vector was given, and the image contradicts it.
    """

    people: list[Person]
    up: np.ndarray
    up_disputed: bool


@dataclass(frozen=True)
class DepthEstimator:
    """Runs the clipping and reconstruction networks. It keeps no state between images."""

    clipping: Runner
    reconstruction: Runner
    stages = frozenset({"clipping", "reconstruction"})

    @classmethod
    def from_loader(cls, load: NetworkLoader) -> "DepthEstimator":
        """Load both networks."""
        return cls(load("clipping"), load("reconstruction"))

    def estimate(
        self,
        depth: np.ndarray,
        camera: Camera,
        *,
        min_score: float,
        max_people: int,
        up: np.ndarray | None = None,
    ) -> DepthEstimate:
        """Estimate the people in one image.

        Args:
            depth: (height, width) undistorted float32 meters; 0 where there is no valid depth.
            camera: Pinhole intrinsics of `depth`.
            min_score: People with a lower score are dropped.
            max_people: Maximum number of people returned.
            up: (3,) unit up vector in the optical frame, if known.
        """
        votes, predicted_up = self._predict_votes(depth, camera, up)
        up_disputed = up is not None and not up @ predicted_up > math.cos(PROPOSALS.max_up_error)
        if up is None or up_disputed:
            up = predicted_up
        min_box_score = max(
            compute_min_box_score(min_score), min(min_score, PROPOSALS.min_box_score)
        )
        proposals = cluster_votes(votes, up, min_score=min_box_score)[: 2 * max_people]

        # Outlier votes can propose one person twice. A proposal's seed lies on its person, so one
        # whose seed is near a better box is deferred, and skipped if a body then contains the seed.
        primary = [
            proposal
            for index, proposal in enumerate(proposals)
            if not any(_may_duplicate(proposal, better) for better in proposals[:index])
        ]
        people = self._reconstruct_people(primary, depth, camera, min_score)
        deferred = [
            proposal
            for proposal in proposals
            if proposal not in primary
            and not any(_is_on_body(proposal.seed, person) for person in people)
        ]
        people += self._reconstruct_people(deferred, depth, camera, min_score)

        people.sort(key=lambda person: -person.score)
        if len(people) > 1:
            joints = np.array([person.joints for person in people])
            people = list(compress(people, _mask_unique(joints, DUPLICATES.max_joint_distance)))
        return DepthEstimate(people[:max_people], up, up_disputed)

    def _predict_votes(
        self, depth: np.ndarray, camera: Camera, up: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Run the clipping network on the upright image; return votes and up, unrotated."""
        upright_depth, upright_camera, rotation = rotate_upright(depth, camera, up)
        grid, intrinsics = resample_to_grid(upright_depth, upright_camera)
        (votes,), (predicted_up,) = self.clipping(grid[None], intrinsics[None])
        if rotation[0, 0] != 1:
            votes[1:4], votes[7:] = rotation.T @ votes[1:4], rotation.T @ votes[7:]
        return votes, predicted_up @ rotation

    def _reconstruct_people(
        self, proposals: list[BoxProposal], depth: np.ndarray, camera: Camera, min_score: float
    ) -> list[Person]:
        if not proposals:
            return []
        virtual_cameras = [VirtualCamera(proposal) for proposal in proposals]
        confidence, *outputs = self.reconstruction(
            np.array([virtual.crop_image(depth, camera) for virtual in virtual_cameras]),
            np.array([virtual.geometry for virtual in virtual_cameras]),
        )
        scores = compute_scores(np.array([proposal.score for proposal in proposals]), confidence)
        accepted = [score >= min_score for score in scores]  # False for NaN
        if not any(accepted):
            return []
        if not all(accepted):
            virtual_cameras = list(compress(virtual_cameras, accepted))
            scores = list(compress(scores, accepted))
            outputs = [array[accepted] for array in outputs]
        visibility, joints, rotations, bodies = outputs
        return build_people(
            *transform_to_optical(virtual_cameras, joints, rotations[:, : len(JOINTS)], bodies),
            proposals[0].up,
            [{"score": s, "visibility": v} for s, v in zip(scores, visibility, strict=True)],
        )


def _may_duplicate(proposal: BoxProposal, better: BoxProposal) -> bool:
    """Return whether `proposal` may consist of outlier votes for the person in `better`."""
    if proposal.score > DUPLICATES.max_box_score:
        return False
    offset = proposal.seed - better.center
    radius = DUPLICATES.box_margin + better.size[:2].max() / 2
    return bool(offset @ offset - (offset @ better.up) ** 2 < radius**2)


def _is_on_body(point: np.ndarray, person: Person) -> bool:
    distances_squared = np.square(person.body.T[:, ::2] - point[:, None]).sum(axis=0)
    return bool(distances_squared.min() < DUPLICATES.max_surface_distance**2)


@kernel
def _mask_unique(joints: Float32Array3D, max_distance: float) -> np.ndarray:
    """Mask out (N, 15, 3) skeletons with most joints within `max_distance` of an earlier one's."""
    is_unique = np.ones(len(joints), np.bool_)
    for index in range(len(joints)):
        for earlier in range(index):
            a, b, close_count = joints[index], joints[earlier], 0
            for j in range(len(a)):
                offset = subtract(a[j], b[j])
                close_count += dot(offset, offset) < max_distance**2
            is_unique[index] &= not (is_unique[earlier] and 2 * close_count > len(a))
    return is_unique

"""A complete body and its joint frames from joint positions alone."""

import numpy as np

from humannet_ros.color.lifting.pose_basis import compute_torso_frames
from humannet_ros.geometry.skeleton import JOINTS
from humannet_ros.inference.registry import NetworkLoader


class Skinner:
    """Skins the depth estimator's body template onto skeletons of any stature and orientation."""

    def __init__(self, load: NetworkLoader) -> None:
        self._network = load("skinning", threads=1)  # its layers are too small to parallelize

    def skin_skeletons(self, joints: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Skin (N, 15, 3) `joints` in meters, in any frame.

        Returns:
            The (N, 15, 3, 3) REP-155 joint frames, and the (N, 3, 4096) float32 bodies in the
            point order of `Person.body`, both in the frame of `joints`.
        """
        relative = np.subtract(joints, joints[:, :1], dtype=np.float64, order="C")
        rotations, bodies = self._network(
            relative.astype(np.float32), compute_torso_frames(relative).astype(np.float32)
        )
        bodies += joints[:, 0, :, None].astype(np.float32)
        return rotations[:, : len(JOINTS)].astype(np.float64), bodies

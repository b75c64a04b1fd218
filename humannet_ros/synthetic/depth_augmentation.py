"""Training augmentation of depth: driver filtering and dropout on dark hair and clothing."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from humannet_ros.geometry.skeleton import JOINTS
from humannet_ros.synthetic.scenes.background import invert_depth
from humannet_ros.synthetic.simulator import Scene

_HEAD = JOINTS.index("head")
_LEG_JOINTS = [
    JOINTS.index(f"{kernel_size}_{name}")
    for kernel_size in ("left", "right")
    for name in ("knee", "ankle")
]


def augment_depth(rng: Generator, scene: Scene) -> Scene:
    """Return `scene` with random smoothing, closed gaps and invalid depth on hair and legs."""
    disparity = invert_depth(scene.depth)
    for person_index, person in enumerate(scene.people):
        if rng.random() < 0.2:
            head_top = person.joints[_HEAD] + 0.09 * scene.up + rng.normal(0, 0.025, 3)
            _erase_depth(disparity, scene, person_index, head_top, rng.uniform(0.05, 0.1))
        if rng.random() < 0.12:
            for joint in person.joints[_LEG_JOINTS]:
                _erase_depth(disparity, scene, person_index, joint, rng.uniform(0.03, 0.25))
    if rng.random() < 0.5:  # block matching fills the gap between an arm and the torso
        kernel_size = int(rng.choice([3, 3, 5]))
        disparity = cv2.morphologyEx(
            disparity, cv2.MORPH_CLOSE, np.ones((kernel_size, kernel_size), np.uint8)
        )
    if rng.random() < 0.6:
        disparity = cv2.medianBlur(disparity, int(rng.choice([3, 5])))
    if rng.random() < 0.5:
        smooth = cv2.GaussianBlur(disparity, (0, 0), rng.uniform(0.8, 2))
        is_similar = np.abs(smooth - disparity) < np.float32(rng.uniform(0.01, 0.03)) * disparity
        disparity = np.where(is_similar, smooth, disparity)
    return replace(scene, depth=invert_depth(disparity))


def _erase_depth(
    disparity: np.ndarray, scene: Scene, person_index: int, point: np.ndarray, radius: float
) -> None:
    """Invalidate a person's pixels within `radius` meters of the ray through `point`."""
    if point[2] > radius:
        disc = np.zeros(disparity.shape, np.uint8)
        u, v = scene.camera.project(point).astype(int).tolist()
        cv2.circle(disc, (u, v), round(radius * scene.camera.fx / point[2]), (1,), cv2.FILLED)
        disparity[disc.view(bool) & (scene.instance_map == person_index)] = 0

"""Tensor shapes and encodings shared by the networks and their pre- and postprocessing.

This module must not import torch: a warm start on the CPU runs without it.
"""

from itertools import combinations

import numpy as np

from humannet_ros.geometry.skeleton import BONES, JOINTS, LIMBS

GRID_HEIGHT, GRID_WIDTH = 128, 160
"""Input size of the clipping network, in pixels."""
BOX_ANCHORS = ((0.55, 0.6, 1.7), (0.7, 0.65, 1.2), (0.9, 0.85, 0.8), (1.3, 1.3, 0.4))
"""Depth, width and height in meters: standing, seated or a child, crouching, lying."""
DEPTH_CROP_SIZE = 96
"""Input side length of the reconstruction network, in pixels."""
CROP_GEOMETRY_SIZE = 14
"""Length of `VirtualCamera.geometry`, the reconstruction network's second input."""
VOTE_STRIDE = 4
"""Both depth networks vote from every fourth pixel of their input, starting at index 0."""
OUTSIDE_DEPTH = -1.0
"""Depth value of input pixels that lie outside the source image."""
SHAPE_COEFFICIENT_COUNT = 10
"""Dimension of the body template's shape space."""
SCENE_POINT_COUNT = 2048
"""Input point count of HumanNet's original clipping network."""

COLOR_CROP_SIZE = 256
"""Input side length of the part model, in pixels."""
LIFTING_FEATURE_COUNT = 4 * len(JOINTS) + len(BONES) + 5
"""Per joint x, y, stddev and visibility; bone lengths; the perspective flag, size and up vector."""

BASIS_POSE_COUNT = 128
"""Number of basis poses, which Layered Pose calls essential poses."""
SEGMENTS = np.array([*BONES, (3, 9), (6, 12), (3, 6), (9, 12)])
"""Joint index pairs whose distance is constrained: the bones, then the torso's four sides."""
SEGMENT_PAIRS = np.array([*combinations([BONES.index((limb, limb + 1)) for limb in LIMBS], 2)])
"""Index pairs into `SEGMENTS` whose length ratio is constrained: any two of the 8 limb bones."""
BASIS_SHAPES = {
    "mean": (3 * len(JOINTS),),
    "poses": (BASIS_POSE_COUNT, 3 * len(JOINTS)),
    "lengths": (len(SEGMENTS), 2),
    "ratios": (len(SEGMENT_PAIRS), 2),
}
"""Shape of each `PoseBasis` field, stored in the lifting weights under `basis.<field>`."""

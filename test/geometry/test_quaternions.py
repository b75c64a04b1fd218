"""Quaternion conversions and products, against SciPy."""

import numpy as np
from scipy.spatial.transform import Rotation

from humannet_ros.geometry.transforms import (
    build_product_matrix,
    convert_to_quaternions,
    convert_to_rotation,
)


def test_quaternions_match_scipy():
    half_rotations = Rotation.from_rotvec(np.pi * np.eye(3))
    rotations = Rotation.concatenate([Rotation.random(200, 0), half_rotations])
    quaternions = convert_to_quaternions(rotations.as_matrix())
    assert (Rotation.from_quat(quaternions) * rotations.inv()).magnitude().max() < 1e-9
    matrices = [convert_to_rotation(2 * quaternion) for quaternion in quaternions]
    np.testing.assert_allclose(matrices, rotations.as_matrix(), atol=1e-9)
    products = Rotation.from_quat(quaternions @ build_product_matrix(quaternions[0]).T)
    assert (products * (rotations[0] * rotations).inv()).magnitude().max() < 1e-9

"""Layered Pose, Eqs. 8 and 9: alternating damped Gauss-Newton steps on pose and camera."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from humannet_ros.color.lifting.normalized_keypoints import (
    NormalizedKeypoints,
    orthonormalize_frame,
)
from humannet_ros.color.lifting.pose_basis import PoseBasis, compute_torso_frames
from humannet_ros.color.paper.residuals import (
    COLUMN_COUNT,
    FIRST_LENGTH_ROW,
    FIRST_OCCLUSION_ROW,
    FIRST_RATIO_ROW,
    ROW_COUNT,
    fill_length_rows,
    fill_occlusion_rows,
    fill_projection_rows,
    fill_ratio_rows,
)
from humannet_ros.geometry.skeleton import JOINTS
from humannet_ros.jit import lazy_kernel
from humannet_ros.models.shapes import BASIS_POSE_COUNT

SOLVER_STAGES = frozenset(
    {"refinement", "sparsity", "limb_lengths", "proportions", "occlusion_order"}
)
_JOINT_COUNT = len(JOINTS)
_COORDINATE_COUNT = 3 * _JOINT_COUNT
# Iterations for a cold and a warm start, with and without the learned initializer.
_LEARNED_ITERATIONS, _TEMPLATE_ITERATIONS = (2, 1), (8, 3)


class SolverSettings(NamedTuple):
    """Hand-tuned solver parameters, as a NamedTuple so that kernels can read them.

    Attributes:
        perspective: False selects weak perspective.
        sparsity: The paper's theta; 0 disables the L1 term.
        length_tolerance: Stddev of a length, as a fraction of its limits' span; 0 disables it.
        ratio_tolerance: The same for length ratios.
        occlusion: Enables the occlusion order term.
        pose_damping: Inverse square of the trusted joint step, in statures.
        camera_damping: The same for rotation in radians, and translation relative to the range.
        off_basis_stddev: Statures by which a joint may leave the span of the basis.
        l1_smoothing: Coefficient magnitude below which the L1 term is quadratic.
        dense_variance: Variance of a coefficient without the L1 term.
        initial_coefficient: For a cold start. Equal values make the first iteration a ridge fit.
    """

    perspective: bool = True
    sparsity: float = 4.0
    length_tolerance: float = 0.25
    ratio_tolerance: float = 0.5
    occlusion: bool = True
    pose_damping: float = 400.0
    camera_damping: float = 16.0
    off_basis_stddev: float = 0.004
    l1_smoothing: float = 0.01
    dense_variance: float = 1.0
    initial_coefficient: float = 0.1


class _LiftingProblem(NamedTuple):
    """N poses in their virtual camera frames. Solving modifies `joints` and `coefficients`."""

    joints: np.ndarray  # (N, 15, 3) initial values
    precisions: np.ndarray  # (N, 45) of the prior that holds each coordinate at its initial value
    coefficients: np.ndarray  # (N, BASIS_POSE_COUNT) the paper's alpha
    visibility: np.ndarray  # (N, 15)
    iteration_counts: np.ndarray  # (N,)


class PoseSolver:
    """Refines poses with the terms that `stages` enables."""

    def __init__(self, basis: PoseBasis, stages: frozenset[str]) -> None:
        defaults = SolverSettings()
        self._basis = basis
        self._iterations = (
            _LEARNED_ITERATIONS if "learned_start" in stages else _TEMPLATE_ITERATIONS
        )
        self._settings = SolverSettings(
            sparsity=defaults.sparsity * ("sparsity" in stages),
            length_tolerance=defaults.length_tolerance * ("limb_lengths" in stages),
            ratio_tolerance=defaults.ratio_tolerance * ("proportions" in stages),
            occlusion="occlusion_order" in stages,
        )

    def refine_poses(
        self,
        joints: np.ndarray,
        precisions: np.ndarray,
        keypoints: NormalizedKeypoints,
        visibility: np.ndarray,
        previous_coefficients: Sequence[np.ndarray | None],
        *,
        perspective: bool,
    ) -> np.ndarray:
        """Refine `joints` in place; return the (N, BASIS_POSE_COUNT) basis coefficients.

        Args:
            joints: (N, 15, 3) initial poses in the virtual camera frames.
            precisions: (N, 45) of the prior around the initial poses.
            keypoints: The observations.
            visibility: (N, 15) probabilities.
            previous_coefficients: Each person's result in the previous frame, or None.
            perspective: False selects weak perspective.
        """
        initial = np.full(BASIS_POSE_COUNT, self._settings.initial_coefficient)
        coefficients = np.array([initial if c is None else c for c in previous_coefficients])
        counts = np.array([self._iterations[c is not None] for c in previous_coefficients])
        problem = _LiftingProblem(joints, precisions, coefficients, visibility, counts)
        settings = self._settings._replace(perspective=bool(perspective))
        _solve_problem(problem, keypoints, self._basis, settings)
        return coefficients


@lazy_kernel(fastmath=True)
def _build_normal_equations(
    rows: np.ndarray, precisions: np.ndarray, displacement: np.ndarray
) -> np.ndarray:
    """Return the (45, 46) Hessian with the gradient as last column. `rows` is sparse."""
    system = np.zeros((_COORDINATE_COUNT, COLUMN_COUNT))
    for r in range(len(rows)):
        row = rows[r]
        for a in range(_COORDINATE_COUNT):
            if row[a] != 0:
                for b in range(COLUMN_COUNT):
                    system[a, b] += row[a] * row[b]
    for a in range(_COORDINATE_COUNT):
        system[a, a] += precisions[a]
        system[a, -1] += precisions[a] * displacement[a]
    return system


@lazy_kernel(fastmath=True)
def _solve_linear_system(system: np.ndarray) -> np.ndarray:
    """Solve an (n, n + 1) augmented `system` in place. At this size LAPACK's overhead dominates."""
    size = len(system)
    for a in range(size):
        pivot = a
        for b in range(a, size):
            if abs(system[b, a]) > abs(system[pivot, a]):
                pivot = b
        for c in range(size + 1):
            system[a, c], system[pivot, c] = system[pivot, c], system[a, c]
        pivot_row = system[a, a:]
        for b in range(a + 1, size):
            row, factor = system[b, a:], system[b, a] / pivot_row[0]
            for c in range(len(row)):
                row[c] -= factor * pivot_row[c]
    solution = np.empty(size)
    for a in range(size - 1, -1, -1):
        for b in range(a + 1, size):
            system[a, size] -= system[a, b] * solution[b]
        solution[a] = system[a, size] / system[a, a]
    return solution


@lazy_kernel()
def _update_camera(
    system: np.ndarray, joints: np.ndarray, torso_frame: np.ndarray, damping: float
) -> None:
    """Eq. 9: translate `joints`, and rotate them and `torso_frame` about the pelvis."""
    jacobian = np.zeros((COLUMN_COUNT, 7))  # of the coordinates; the corner negates the gradient
    jacobian[-1, -1] = -1
    for j in range(_JOINT_COUNT):
        for i in range(3):
            a, b = (i + 1) % 3, (i + 2) % 3
            jacobian[3 * j + i, i] = 1
            jacobian[3 * j + i, 3 + a] = joints[j, b] - joints[0, b]
            jacobian[3 * j + i, 3 + b] = joints[0, a] - joints[j, a]
    reduced = jacobian[:-1].T @ (system @ jacobian)
    for i in range(6):
        reduced[i, i] += damping / (max(joints[0, 2], 0.5) ** 2 if i < 3 else 1.0)
    step = _solve_linear_system(reduced[:6])
    rotation = np.empty((3, 3))  # row i is the image of axis i
    rotation[1, 0], rotation[1, 1], rotation[1, 2] = -step[5], 1, step[3]
    rotation[2, 0], rotation[2, 1], rotation[2, 2] = step[4], -step[3], 1
    orthonormalize_frame(rotation)
    rotated_joints, rotated_frame = joints @ rotation, torso_frame @ rotation
    for i in range(3):
        translation = joints[0, i] - rotated_joints[0, i] + step[i]
        for j in range(_JOINT_COUNT):
            joints[j, i] = rotated_joints[j, i] + translation
        for k in range(3):
            torso_frame[k, i] = rotated_frame[k, i]


@lazy_kernel(fastmath=True)
def _update_pose(
    system: np.ndarray,
    joints: np.ndarray,
    torso_frame: np.ndarray,
    coefficients: np.ndarray,
    basis: PoseBasis,
    settings: SolverSettings,
) -> None:
    """Eq. 8. Iterative reweighting makes the L1 term a Gaussian prior on the 45 coordinates."""
    poses = (basis.poses.reshape(-1, 3) @ torso_frame).reshape(BASIS_POSE_COUNT, _COORDINATE_COUNT)
    mean = basis.mean.reshape(-1, 3) @ torso_frame
    weighted_poses = np.empty((BASIS_POSE_COUNT, _COORDINATE_COUNT))
    for k in range(BASIS_POSE_COUNT):
        variance = settings.dense_variance
        if settings.sparsity:
            variance = (abs(coefficients[k]) + settings.l1_smoothing) / settings.sparsity
        for a in range(_COORDINATE_COUNT):
            weighted_poses[k, a] = variance * poses[k, a]
    covariance = poses.T @ weighted_poses
    for a in range(_COORDINATE_COUNT):
        covariance[a, a] += settings.off_basis_stddev**2
        system[a, a] += settings.pose_damping
    product = covariance @ system
    for a in range(_COORDINATE_COUNT):
        j, i = a // 3, a % 3
        product[a, a] += 1
        product[a, -1] = mean[j, i] + joints[0, i] - joints[j, i] - product[a, -1]
    step = _solve_linear_system(product)
    negative_gradient = np.empty(_COORDINATE_COUNT)
    for a in range(_COORDINATE_COUNT):
        joints[a // 3, a % 3] += step[a]
        negative_gradient[a] = -system[a, -1]
        for b in range(_COORDINATE_COUNT):
            negative_gradient[a] -= system[a, b] * step[b]
    for k in range(BASIS_POSE_COUNT):
        total = 0.0
        for a in range(_COORDINATE_COUNT):
            total += weighted_poses[k, a] * negative_gradient[a]
        coefficients[k] = total


@lazy_kernel()
def _solve_problem(
    problem: _LiftingProblem,
    keypoints: NormalizedKeypoints,
    basis: PoseBasis,
    settings: SolverSettings,
) -> None:
    frames, displacement = compute_torso_frames(problem.joints), np.empty(_COORDINATE_COUNT)
    for n in range(len(frames)):
        joints, precisions = problem.joints[n], problem.precisions[n]
        initial = joints.copy()
        for step in range(2 * problem.iteration_counts[n]):
            rows, mean_depth = np.zeros((ROW_COUNT, COLUMN_COUNT)), 0.0
            for j in range(_JOINT_COUNT):
                mean_depth += 0 if settings.perspective else keypoints.weights[n, j] * joints[j, 2]
                for i in range(3):
                    displacement[3 * j + i] = joints[j, i] - initial[j, i]
            fill_projection_rows(
                rows, joints, keypoints.points[n], keypoints.stddevs[n], mean_depth
            )
            if step % 2 == 0:
                system = _build_normal_equations(rows[:FIRST_LENGTH_ROW], precisions, displacement)
                _update_camera(system, joints, frames[n], settings.camera_damping)
                continue
            if settings.length_tolerance:
                fill_length_rows(rows[FIRST_LENGTH_ROW:], joints, basis, settings.length_tolerance)
            if settings.ratio_tolerance:
                fill_ratio_rows(rows[FIRST_RATIO_ROW:], joints, basis, settings.ratio_tolerance)
            if settings.occlusion:
                fill_occlusion_rows(rows[FIRST_OCCLUSION_ROW:], joints, problem.visibility[n])
            system = _build_normal_equations(rows, precisions, displacement)
            _update_pose(system, joints, frames[n], problem.coefficients[n], basis, settings)

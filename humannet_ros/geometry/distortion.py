"""The camera model of raw images, with lens distortion."""

import math
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from humannet_ros.errors import InputError
from humannet_ros.geometry.camera import Camera

FISHEYE = "equidistant"
_COEFFICIENT_COUNTS = {"plumb_bob": 8, "rational_polynomial": 8, FISHEYE: 4}  # Orbbec sends 8
_MAX_SLOPE = math.tan(math.radians(60))  # wider pinholes waste pixels on the border
_TABLE_RADII = np.tan(np.radians(np.linspace(0, 80, 321)))


@dataclass(frozen=True)
class DistortedCamera(Camera):
    """A raw image's camera: CameraInfo's K, D and distortion model.

    Attributes:
        coefficients: k1 k2 p1 p2 k3 k4 k5 k6, or k1 to k4 for a fisheye. Missing ones are zero.
    """

    coefficients: tuple[float, ...]
    model: str = "plumb_bob"

    def __post_init__(self, is_roi: bool) -> None:
        super().__post_init__(is_roi)
        if self.model not in _COEFFICIENT_COUNTS:
            raise InputError(
                f"unknown distortion model {self.model!r}; expected one of "
                f"{', '.join(_COEFFICIENT_COUNTS)}. Rectify the image, and set lens to rectified"
            )
        count = _COEFFICIENT_COUNTS[self.model]
        if any(self.coefficients[count:]) or not all(abs(k) < 1e4 for k in self.coefficients):
            raise InputError(
                f"{self.model} takes up to {count} finite distortion coefficients, "
                f"not {self.coefficients[:14]}; calibrate the camera"
            )
        padded = (*map(float, self.coefficients), *[0.0] * count)[:count]
        object.__setattr__(self, "coefficients", padded)

    def project(self, points: np.ndarray) -> np.ndarray:
        """Map (..., 3) points in the optical frame to (..., 2) pixels of the raw image."""
        normalized = points[..., :2] / np.maximum(points[..., 2:], 1e-3)
        # Beyond the calibrated field the polynomial folds back, so extrapolate linearly.
        excess = np.maximum(
            np.linalg.norm(normalized, axis=-1, keepdims=True) / _tabulate_radii(self)[0][-1], 1
        )
        return _distort(self, normalized / excess) * excess * (self.fx, self.fy) + (
            self.cx,
            self.cy,
        )

    def resample(self, image: np.ndarray) -> tuple[np.ndarray, Camera]:
        """Resample by nearest neighbor, since a blend of two depths lies on neither surface."""
        pinhole, _, nearest = _compute_remap(self)
        return cv2.remap(image, nearest, None, cv2.INTER_NEAREST), pinhole

    def resample_bilinear(self, image: np.ndarray) -> tuple[np.ndarray, Camera]:
        """Resample bilinearly, for color: aliased edges would disturb the networks."""
        pinhole, sources, _ = _compute_remap(self)
        return cv2.remap(image, sources, None, cv2.INTER_LINEAR), pinhole


def _compute_radial_factor(camera: DistortedCamera, radius: np.ndarray) -> np.ndarray:
    """Return the radial distortion factor of a ray that is `radius` off the axis at z = 1."""
    if camera.model == FISHEYE:
        radius = np.maximum(radius, 1e-9)
        angle = np.arctan(radius)
        return angle * np.polyval((*camera.coefficients[::-1], 1), angle**2) / radius
    k1, k2, _, _, k3, k4, k5, k6 = camera.coefficients
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.polyval((k3, k2, k1, 1), radius**2) / np.polyval((k6, k5, k4, 1), radius**2)


def _distort(camera: DistortedCamera, normalized: np.ndarray) -> np.ndarray:
    """Distort (..., 2) normalized coordinates x/z and y/z."""
    squared = np.square(normalized).sum(axis=-1, keepdims=True)
    distorted = normalized * _compute_radial_factor(camera, np.sqrt(squared))
    if camera.model != FISHEYE:
        p2_p1 = np.array(camera.coefficients[3:1:-1])
        distorted += 2 * normalized * (normalized @ p2_p1)[..., None] + squared * p2_p1
    return distorted


@lru_cache(maxsize=4)
def _tabulate_radii(camera: DistortedCamera) -> tuple[np.ndarray, np.ndarray]:
    """Return undistorted and distorted radii, for as far as the mapping is monotonic."""
    distorted = _TABLE_RADII * _compute_radial_factor(camera, _TABLE_RADII)
    monotonic_count = np.logical_and.accumulate(
        (np.diff(distorted) > 0) & np.isfinite(distorted[1:])
    ).sum()
    if _TABLE_RADII[monotonic_count] < 0.1:
        raise InputError("the distortion coefficients describe no real lens; calibrate the camera")
    return _TABLE_RADII[: monotonic_count + 1], distorted[: monotonic_count + 1]


@lru_cache(maxsize=4)
def _compute_remap(camera: DistortedCamera) -> tuple[Camera, np.ndarray, np.ndarray]:
    """Return a pinhole of the same size, and its (H, W, 2) raw positions, exact and rounded.

    It spans the raw image's middle row and column; with K itself, people at the sides are lost.
    """
    undistorted, distorted = _tabulate_radii(camera)
    last = np.array([camera.width, camera.height]) - 1
    edges = (np.array([(0, 0), last]) - (camera.cx, camera.cy)) / (camera.fx, camera.fy)
    low, high = np.sign(edges) * np.minimum(
        np.interp(np.abs(edges), distorted, undistorted), _MAX_SLOPE
    )
    focal = last / np.maximum(high - low, 1e-6)
    pinhole = Camera(camera.width, camera.height, *focal.tolist(), *(-low * focal).tolist())
    sources = np.empty((camera.height, camera.width, 2), np.float32)
    rays = np.ones((camera.width, 3))
    rays[:, 0] = np.linspace(low[0], high[0], camera.width)
    for row, slope in enumerate(np.linspace(low[1], high[1], camera.height)):  # bounds memory
        rays[:, 1] = slope
        sources[row] = camera.project(rays).clip(-1, last + 1)
        sources[row, np.hypot(rays[:, 0], slope) > undistorted[-1]] = -1
    return pinhole, sources, np.rint(sources).astype(np.int16)

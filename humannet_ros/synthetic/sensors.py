"""Depth sensor noise models: structured light, time of flight and active stereo.

The models operate on disparity (inverse depth, 1/m), in which triangulation error is uniform.
"""

from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from humannet_ros.jit import lazy_kernel

SENSOR_FRACTIONS = {
    "structured_light": 0.45,
    "active_stereo": 0.35,
    "time_of_flight": 0.15,
    "ideal": 0.05,
}
"""Fraction of scenes rendered with each sensor model."""
_NOISE_FIELD_SIZE = 1400
_NOISE_SIGMAS = np.array([0.01, 0.7, 1.0, 1.5, 2.2, 3.2, 5, 8, 14])


@cache
def _make_noise_field(index: int) -> np.ndarray:
    white = np.random.default_rng(index).standard_normal((_NOISE_FIELD_SIZE,) * 2, dtype=np.float32)
    smooth = cv2.GaussianBlur(white, (0, 0), _NOISE_SIGMAS[index])
    return smooth / smooth.std()


def _sample_noise(rng: Generator, shape: tuple[int, ...], sigma: float) -> np.ndarray:
    """Return unit Gaussian noise of `shape`, correlated over about `sigma` pixels."""
    row, column = (rng.integers(_NOISE_FIELD_SIZE - side) for side in shape)
    field = _make_noise_field(int(np.abs(_NOISE_SIGMAS - sigma).argmin()))
    return field[row : row + shape[0], column : column + shape[1]]


@lazy_kernel()
def _displace_pixels(
    image: np.ndarray, du: np.ndarray, dv: np.ndarray, amplitude: float
) -> np.ndarray:
    height, width = image.shape
    result = np.empty_like(image)
    for row in range(height):
        for column in range(width):
            v = min(max(int(row + 0.5 + amplitude * dv[row, column]), 0), height - 1)
            u = min(max(int(column + 0.5 + amplitude * du[row, column]), 0), width - 1)
            result[row, column] = image[v, u]
    return result


@lazy_kernel()
def _find_shadows(disparity: np.ndarray, baseline: float) -> np.ndarray:
    """Mask the shadows of a projector `baseline` (focal length times meters) to the right."""
    shadowed = np.zeros(disparity.shape, np.bool_)
    for row in range(disparity.shape[0]):
        nearest = np.inf
        for column in range(disparity.shape[1] - 1, -1, -1):
            shifted = column - baseline * disparity[row, column]
            shadowed[row, column] = shifted > nearest + 0.3
            nearest = min(nearest, shifted)
    return shadowed


def _compute_relative_gradient(disparity: np.ndarray) -> np.ndarray:
    """Return the relative local depth change, which is large at edges and grazing angles."""
    span = cv2.morphologyEx(disparity, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8))
    return span / (disparity + np.float32(0.02))


def _distort_edges(
    rng: Generator, noise_rng: Generator, disparity: np.ndarray, pixel_scale: float
) -> np.ndarray:
    """Dilate and jitter object boundaries, as block matching does."""
    if rng.random() < 0.6:
        side = max(round(2 * pixel_scale), 1)
        disparity = cv2.dilate(disparity, np.ones((side, side), np.uint8))
    sigma = rng.uniform(0.8, 2.4) * pixel_scale
    du, dv = (_sample_noise(noise_rng, disparity.shape, sigma) for _ in range(2))
    return _displace_pixels(disparity, du, dv, rng.uniform(0.25, 0.8) * pixel_scale)


def _simulate_structured_light(
    rng: Generator, noise_rng: Generator, disparity: np.ndarray, focal: float, pixel_scale: float
) -> tuple[np.ndarray, np.ndarray]:
    shape = disparity.shape
    disparity = _distort_edges(rng, noise_rng, disparity, pixel_scale)
    invalid = _find_shadows(disparity, focal * rng.uniform(0.01, 0.08))
    edge_noise = _sample_noise(noise_rng, shape, 2 * pixel_scale)
    invalid |= (_compute_relative_gradient(disparity) > rng.uniform(0.03, 0.12)) & (
        edge_noise > rng.uniform(-0.7, 2)
    )
    step = rng.uniform(0.0015, 0.0035)  # a Kinect resolves 0.0029 / m
    noisy = disparity + _sample_noise(noise_rng, shape, pixel_scale) * (
        step * rng.uniform(0.15, 0.55)
    )
    return np.rint(noisy / step) * step, invalid


def _simulate_active_stereo(
    rng: Generator, noise_rng: Generator, disparity: np.ndarray, focal: float, pixel_scale: float
) -> tuple[np.ndarray, np.ndarray]:
    shape = disparity.shape
    disparity = _distort_edges(
        rng, noise_rng, disparity, pixel_scale * rng.choice([1, 1.5, 2], p=(0.55, 0.3, 0.15))
    )
    shadows = _find_shadows(disparity, focal * rng.uniform(0.02, 0.07))
    invalid = shadows & (_sample_noise(noise_rng, shape, 5 * pixel_scale) > rng.uniform(-2, 1.5))
    # The bilateral filter smooths small depth steps and preserves large ones.
    blur, step = rng.uniform(0.7, 2.4) * pixel_scale, rng.uniform(0.02, 0.12)
    disparity = cv2.bilateralFilter(disparity, 2 * round(1.5 * blur) + 1, step, blur)
    noise_amplitude: np.ndarray | np.float32
    noise_amplitude = np.float32(np.exp(rng.uniform(np.log(0.0008), np.log(0.005))))
    if rng.random() < 0.5:  # noise and blob artifacts beyond the projector's range
        falloff = np.clip(1.5 - disparity * np.float32(rng.uniform(2.5, 5)), 0, 1)
        blobs = np.rint(0.7 * _sample_noise(noise_rng, shape, rng.uniform(3, 8) * pixel_scale))
        disparity += falloff * cv2.blur(blobs, (3, 3)) * np.float32(rng.uniform(0, 0.025))
        noise_amplitude = noise_amplitude + falloff * np.float32(rng.uniform(0.003, 0.02))
    fine_noise = _sample_noise(noise_rng, shape, rng.uniform(1.5, 4) * pixel_scale)
    disparity += (
        fine_noise + 0.6 * _sample_noise(noise_rng, shape, rng.uniform(5, 12) * pixel_scale)
    ) * noise_amplitude
    if rng.random() < 0.3:  # false matches on distant, unlit surfaces
        mismatched = (_sample_noise(noise_rng, shape, 3 * pixel_scale) > rng.uniform(0.3, 2)) & (
            disparity < 0.25
        )
        disparity += (
            mismatched * _sample_noise(noise_rng, shape, 5 * pixel_scale) * np.float32(0.04)
        )
    return disparity, invalid


def _simulate_time_of_flight(
    rng: Generator, noise_rng: Generator, disparity: np.ndarray, focal: float, pixel_scale: float
) -> tuple[np.ndarray, np.ndarray]:
    shape = disparity.shape
    speckle = _sample_noise(noise_rng, shape, 0)
    edges = _compute_relative_gradient(disparity) > rng.uniform(0.04, 0.15)
    invalid = edges & (speckle > rng.uniform(-2, 1))
    disparity = np.where(edges, cv2.blur(disparity, (2, 2)), disparity)  # flying pixels
    v, u = (np.linspace(-1, 1, side, dtype=np.float32) ** 2 for side in shape)
    invalid |= v[:, None] + u + 0.12 * speckle > rng.uniform(0.9, 2.2)  # vignetting
    invalid |= _find_shadows(disparity, focal * rng.uniform(0, 0.02))
    relative = _sample_noise(noise_rng, shape, 0.5 * pixel_scale) * np.float32(
        rng.uniform(0.001, 0.005)
    )
    return disparity * (1 + relative), invalid


_SENSOR_MODELS = {
    "structured_light": _simulate_structured_light,
    "active_stereo": _simulate_active_stereo,
    "time_of_flight": _simulate_time_of_flight,
}


def simulate_depth(
    rng: Generator,
    sensor: str,
    disparity: np.ndarray,
    low_reflectance: np.ndarray,
    focal: float,
    noise_rng: Generator | None = None,
) -> np.ndarray:
    """Convert true disparity to the float32 depth in meters that `sensor` reports; 0 is invalid.

    Args:
        rng: Generator of the sensor's parameters.
        sensor: A key of `SENSOR_FRACTIONS`.
        disparity: (H, W) true inverse depth in 1/m; 0 where there is no surface.
        low_reflectance: (H, W) mask of black and specular surfaces.
        focal: Focal length in pixels.
        noise_rng: Generator of this frame's noise; defaults to `rng`.
    """
    shape, noise_rng = disparity.shape, noise_rng or rng
    invalid = np.zeros(shape, bool)
    if sensor != "ideal":
        pixel_scale = max(shape[0] / 360, focal / 285) if shape[0] > 400 else 1.0
        flip = slice(None, None, rng.choice([-1, 1]))  # the projector is on either side
        flipped = np.ascontiguousarray(disparity[:, flip])
        noisy, invalid = _SENSOR_MODELS[sensor](rng, noise_rng, flipped, focal, pixel_scale)
        disparity, invalid = noisy[:, flip], invalid[:, flip]
        patches = _sample_noise(noise_rng, shape, rng.uniform(1.5, 6) * pixel_scale)
        invalid = (
            invalid
            | (patches > rng.uniform(2.2, 4.5))
            | (low_reflectance & (patches > rng.uniform(-1.2, 1)))
        )
        invalid |= disparity < 1 / rng.uniform(7, 16) + 0.008 * patches
        invalid |= disparity > 1 / rng.uniform(0.15, 0.45)
        if rng.random() < 0.4:  # registration to the color image leaves an invalid border
            top, bottom, left, right = rng.integers(1, shape[0] // 12 + 2, 4)
            invalid[:top] = invalid[-bottom:] = invalid[:, :left] = invalid[:, -right:] = True
    invalid |= disparity < 0.05
    return np.where(invalid, 0, 1 / np.maximum(disparity, 0.05)).astype(np.float32)

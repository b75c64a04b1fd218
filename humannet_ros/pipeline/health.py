"""Image checks that decide whether an empty list of people is evidence of an empty scene.

Every per-frame statistic is computed on a fixed 64x48 sample, so the cost does not depend on the
resolution. Fault messages contain no measurement, because the node logs each change of message.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

_SAMPLE_WIDTH, _SAMPLE_HEIGHT = 64, 48


@dataclass(frozen=True)
class HealthLimits:
    """The limits that a user can set.

    Attributes:
        min_depth_share: Minimum fraction of pixels with valid depth beyond 0.2 m. Zero also
            disables the checks for a covered lens and for a loss of depth.
        frozen_timeout: Seconds for which an image with sensor noise may repeat; 0 is unlimited.
    """

    min_depth_share: float = 0.04
    frozen_timeout: float = 1.0


@dataclass(frozen=True)
class DepthHealthThresholds:
    """Tuned thresholds of the depth checks."""

    contact_range: float = 0.2  # m; closer depth is an object on the lens
    cover_range: float = 0.4  # m
    usable_range: float = 0.5  # m; closer depth counts as lost
    far_range: float = 1.0  # m
    max_covered_fraction: float = 0.75  # of the valid pixels, within cover_range
    max_constant_fraction: float = 0.98  # of the valid pixels, with one value
    max_roughness: float = 0.025  # median relative difference between adjacent samples
    max_roughness_ratio: float = 0.7  # to that between distant samples; 1 for white noise
    slow_decay: float = 0.1  # fraction of the image per second
    fast_decay: float = 0.5  # the same
    severe_loss_ratio: float = 0.25  # usable fraction over its slowly decaying peak
    partial_loss_ratio: float = 0.56  # usable fraction over its quickly decaying peak
    min_partial_loss: float = 0.2  # fraction of the image
    far_loss_ratio: float = 0.9  # far fraction over its peak
    recovery_margin: float = 1.15  # relaxes the loss thresholds while the fault is active
    planar_tolerance: float = 0.0021  # m; rounding to 1 mm moves a second difference by 2 mm
    min_planar_fraction: float = 0.4  # of a noise-free image; real sensors reach 0.27


@dataclass(frozen=True)
class ColorHealthThresholds:
    """Tuned thresholds of the color checks. Frequencies are DCT indices of the sample."""

    shading_degree: int = 2  # of the polynomial, per axis, that is subtracted first
    min_detail_frequency: int = 7
    max_detail_frequency: int = 17
    min_noise_frequency: int = 40
    noise_margin: float = 1.5  # factor on the noise power that is subtracted from the detail
    row_noise_margin: float = 3.0  # the same for row noise, which few coefficients estimate
    max_row_noise: float = 3.0  # RMS gray levels in the detail band; more is horizontal stripes
    min_detail: float = 0.7  # RMS gray levels
    min_detail_ratio: float = 0.125  # to the image's RMS contrast; photos reach down to 0.16
    faint_detail: float = 4.0  # RMS gray levels below which detail may be blurred noise
    min_coarse_ratio: float = 0.35  # power below the detail band over that in it, if faint
    min_flat_fraction: float = 0.5  # of a noise-free image; compressed video reaches 0.42


_DEPTH, _COLOR = DepthHealthThresholds(), ColorHealthThresholds()
_LENS_REMEDY = "check for an object in front of the lens"
_DEPTH_COVERED = (
    f"the camera is blind: most of its depth is closer than {_DEPTH.cover_range} m; "
    f"{_LENS_REMEDY}, or a wrong depth_scale"
)
_DEPTH_CONSTANT = (
    "the camera is blind: the depth image has one constant value; restart the camera's driver"
)
_DEPTH_NOISE = (
    "the camera is blind: the depth image is noise; check the cable and the encoding, "
    "and for infrared interference"
)
_DEPTH_LOST = (
    "the camera is blind: much of its valid depth was lost and has not returned; "
    f"{_LENS_REMEDY}, or strong sunlight"
)
_COLOR_FEATURELESS = (
    "the camera is blind: the color image has no detail above its noise; "
    f"{_LENS_REMEDY}, too little light, or a wrong exposure"
)


class ImageHealthCheck:
    """Checks the images of one stream, in order.

    Each method returns the fault, or "" if the image is usable. An image without a stamp is
    unrelated to the others, so only the single-image checks apply to it.
    """

    def __init__(self) -> None:
        self._depth_loss = _DepthLossDetector()
        self._depth_freeze = _FreezeDetector(_is_depth_noise_free)
        self._color_freeze = _FreezeDetector(_is_color_noise_free)

    def check_depth(
        self, depth_meters: np.ndarray, stamp: float | None, limits: HealthLimits
    ) -> str:
        """Check (height, width) float32 depth in meters, 0 where invalid; `stamp` is in seconds."""
        sample = _sample_image(depth_meters)
        fault = _check_depth_sample(sample, limits.min_depth_share)
        if stamp is None:
            return fault
        freeze_fault = self._depth_freeze.update(depth_meters, sample, stamp, limits.frozen_timeout)
        if not fault and limits.min_depth_share and self._depth_loss.update(sample, stamp):
            return _DEPTH_LOST
        return fault or freeze_fault

    def check_color(self, rgb: np.ndarray, stamp: float | None, limits: HealthLimits) -> str:
        """Check a (height, width, 3) uint8 image; `stamp` is in seconds."""
        sample = _sample_image(rgb)
        fault = "" if _has_detail(sample) else _COLOR_FEATURELESS
        if stamp is None:
            return fault
        freeze_fault = self._color_freeze.update(rgb, sample, stamp, limits.frozen_timeout)
        return fault or freeze_fault


class _DepthLossDetector:
    """Compares the usable fraction of each depth image with decaying peaks of it.

    A partial loss must be sudden, because a robot that turns past dark furniture loses depth too.
    The peaks do not decay while the fault is active, so a cover that stays remains a fault.
    """

    def __init__(self) -> None:
        self._slow_peak = self._fast_peak = self._far_peak = self._stamp = 0.0
        self._is_lost = False

    def update(self, sample: np.ndarray, stamp: float) -> bool:
        """Add a depth sample in meters, and return whether its depth is lost."""
        usable = np.count_nonzero(sample > _DEPTH.usable_range) / sample.size
        far = np.count_nonzero(sample > _DEPTH.far_range) / sample.size
        margin = _DEPTH.recovery_margin if self._is_lost else 1.0
        is_severe = usable < margin * _DEPTH.severe_loss_ratio * self._slow_peak
        is_partial = (
            usable < margin * _DEPTH.partial_loss_ratio * self._fast_peak
            and self._fast_peak - usable > _DEPTH.min_partial_loss / margin
            # A close person who leaves a background without depth removes no far pixel.
            and far <= _DEPTH.far_loss_ratio * self._far_peak
        )
        self._is_lost = bool(is_severe or is_partial)
        interval, self._stamp = max(stamp - self._stamp, 0.0), stamp
        if not self._is_lost:
            self._slow_peak = max(usable, self._slow_peak - _DEPTH.slow_decay * interval)
            self._fast_peak = max(usable, self._fast_peak - _DEPTH.fast_decay * interval)
            self._far_peak = max(far, self._far_peak - _DEPTH.fast_decay * interval)
        return self._is_lost


class _FreezeDetector:
    """Detects a repeated image. A noise-free one may repeat: it is a simulator at rest."""

    def __init__(self, is_noise_free: Callable[[np.ndarray], bool]) -> None:
        self._is_noise_free = is_noise_free
        self._sample = np.empty(0)
        self._stamp = self._change_stamp = 0.0
        self._repeat_count = 0
        self._is_rendered: bool | None = None  # evaluated once per repeated image

    def update(self, image: np.ndarray, sample: np.ndarray, stamp: float, timeout: float) -> str:
        """Add an image with its sample, and return the fault or ""."""
        is_repeat, previous_stamp = np.array_equal(sample, self._sample), self._stamp
        self._sample, self._stamp = sample, stamp
        if not is_repeat or stamp < self._change_stamp:
            self._change_stamp, self._repeat_count, self._is_rendered = stamp, 0, None
            return ""
        self._repeat_count += 1
        if stamp == previous_stamp:
            return "the camera is frozen: it repeats one image and stamp; restart its driver"
        # One duplicate across a gap in the stream is not a freeze.
        if self._repeat_count < 2 or not 0 < timeout < stamp - self._change_stamp:
            return ""
        if self._is_rendered is None:
            self._is_rendered = self._is_noise_free(image)
        if self._is_rendered:
            return ""
        return (
            "the camera is frozen: it repeats one image with new stamps for longer than "
            "frozen_timeout; restart its driver, or for a simulator set use_sim_time"
        )


def _sample_image(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, (_SAMPLE_WIDTH, _SAMPLE_HEIGHT), interpolation=cv2.INTER_NEAREST)


def _check_depth_sample(sample: np.ndarray, min_depth_share: float) -> str:
    """Return the fault that one depth sample in meters shows by itself, or ""."""
    if np.count_nonzero(sample > _DEPTH.contact_range) < max(min_depth_share * sample.size, 1):
        return (
            f"the camera is blind: under {min_depth_share:.0%} of the image has valid depth "
            f"(min_depth_share); {_LENS_REMEDY}, strong sunlight, or a wrong depth_scale"
        )
    valid = sample[sample > 0]
    covered_count = np.count_nonzero(valid <= _DEPTH.cover_range)
    if min_depth_share and covered_count > _DEPTH.max_covered_fraction * len(valid):
        return _DEPTH_COVERED
    # A value that nearly all pixels share is the median of any few of them.
    mode = _compute_median(valid[:: len(valid) // 16 + 1])
    if np.count_nonzero(valid == mode) > _DEPTH.max_constant_fraction * len(valid):
        return _DEPTH_CONSTANT
    # In row-major order, consecutive valid samples are mostly adjacent in the image.
    roughness = _compute_relative_difference(valid, 1)
    if roughness > _DEPTH.max_roughness:
        distant = _compute_relative_difference(valid, len(valid) // 3 + _SAMPLE_WIDTH // 3)
        if roughness > _DEPTH.max_roughness_ratio * distant:
            return _DEPTH_NOISE
    return ""


def _compute_relative_difference(depths: np.ndarray, offset: int) -> float:
    """Return the median relative difference between (N,) positive depths `offset` apart."""
    first, second = depths[:-offset], depths[offset:]
    return _compute_median(np.abs(first - second) / first) if len(second) else 0.0


def _compute_median(values: np.ndarray) -> float:
    """Return the upper median of (N,) values, without the overhead of `np.median`."""
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


def _is_depth_noise_free(depth_meters: np.ndarray) -> bool:
    """Return whether much of the depth lies on exact planes, as only a rendered image does."""
    step = max(depth_meters.shape[1] // 160, 1)
    depth = depth_meters[::step, ::step]
    inverse = 1 / np.maximum(depth, 1e-3)  # linear in the pixel coordinates on a plane
    second_difference = np.array([[1, -2, 1]], np.float32)
    curvature = np.maximum(
        np.abs(cv2.filter2D(inverse, -1, second_difference)),
        np.abs(cv2.filter2D(inverse, -1, second_difference.T)),
    )
    # Single pixels of quantized disparity look planar too, so a 5x5 patch must be planar.
    is_planar = _erode_mask(curvature * depth**2 < _DEPTH.planar_tolerance, 5)
    is_interior = _erode_mask(depth > 0, 7)
    planar_count = np.count_nonzero(is_planar & is_interior)
    return bool(planar_count > _DEPTH.min_planar_fraction * np.count_nonzero(is_interior))


def _erode_mask(mask: np.ndarray, size: int) -> np.ndarray:
    return cv2.erode(mask.view(np.uint8), np.ones((size, size), np.uint8)).view(bool)


def _is_color_noise_free(rgb: np.ndarray) -> bool:
    """Return whether much of the image is flat to one gray level within 5x5 patches."""
    gray = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    ranges = cv2.morphologyEx(gray, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8))
    return bool(np.count_nonzero(ranges <= 1) > _COLOR.min_flat_fraction * ranges.size)


def _has_detail(sample: np.ndarray) -> bool:
    """Return whether an RGB sample shows more than smooth shading and white noise.

    The spectrum of a scene falls with frequency, that of sensor noise is flat, and a vignette is
    confined to the lowest frequencies. None of that depends on brightness, so a dark
    scene passes.
    """
    gray = cv2.cvtColor(sample, cv2.COLOR_RGB2GRAY).astype(np.float32)
    row_projection, column_projection = map(_build_shading_projection, gray.shape)
    spectrum = cv2.dct(gray - row_projection @ gray @ column_projection)
    coarse_power, band_power, white_noise_power, row_noise_power = (
        _build_band_weights() @ np.square(spectrum).ravel()
    )
    detail_power = band_power - white_noise_power - min(row_noise_power, _COLOR.max_row_noise**2)
    min_detail = max(_COLOR.min_detail, _COLOR.min_detail_ratio * cv2.meanStdDev(gray)[1].item())
    # Demosaicing and denoising blur the noise, whose spectrum is then flat only at low frequency.
    is_blurred_noise = (
        detail_power < _COLOR.faint_detail**2
        and coarse_power < _COLOR.min_coarse_ratio * band_power
    )
    return bool(detail_power > min_detail**2 and not is_blurred_noise)


@cache
def _build_shading_projection(length: int) -> np.ndarray:
    """Return the (length, length) least-squares projection onto low-order polynomials."""
    powers = np.vander(np.linspace(-1, 1, length), _COLOR.shading_degree + 1)
    return (powers @ np.linalg.pinv(powers)).astype(np.float32)


@cache
def _build_band_weights() -> np.ndarray:
    """Return (4, pixels) weights that turn a squared DCT into mean squared gray levels.

    The rows give the power below the detail band, that in the band, the band's white noise, and
    its row noise, which a CMOS sensor puts entirely at horizontal frequency 0.
    """
    vertical, horizontal = np.indices((_SAMPLE_HEIGHT, _SAMPLE_WIDTH)).reshape(2, -1)
    frequency = np.hypot(vertical, horizontal)
    is_coarse = frequency < _COLOR.min_detail_frequency
    is_detail = ~is_coarse & (frequency < _COLOR.max_detail_frequency)
    is_noise, is_row = frequency >= _COLOR.min_noise_frequency, horizontal == 0

    def extrapolate_noise(group: np.ndarray) -> np.ndarray:
        return (is_noise & group) * ((is_detail & group).sum() / (is_noise & group).sum())

    weights = [
        is_coarse,
        is_detail,
        _COLOR.noise_margin * extrapolate_noise(~is_row),
        _COLOR.row_noise_margin * extrapolate_noise(is_row),
    ]
    return np.array(weights, np.float32) / frequency.size

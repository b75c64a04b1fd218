"""Checks on the stamps and receive times of a camera's messages."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from humannet_ros.messages.pairing import MAX_STAMP_SKEW
from humannet_ros.structures.diagnostic import Diagnostic, Level

MessageTimes = Sequence[tuple[float, float]]
"""The stamp and the receive time of each message, in seconds."""


@dataclass(frozen=True)
class TimingThresholds:
    """Tuned thresholds of the timing checks."""

    max_relative_latency: float = 0.5  # s by which one stream may be received after another
    max_latency: float = 1.0  # s from a stamp to its receive time
    other_clock_age: float = 60.0  # s; no transport causes such an age
    max_frame_gap: float = 2.0  # s; a longer gap is a stopped camera, not frame loss
    max_lost_fraction: float = 0.15


_THRESHOLDS = TimingThresholds()
_MIN_MESSAGE_COUNT = 3
_PROFILE_REMEDY = (
    "start its driver with FASTDDS_DEFAULT_PROFILES_FILE (up to Jazzy: "
    "FASTRTPS_DEFAULT_PROFILES_FILE) set to config/large_images.xml"
)


def check_output_age(age: float, max_age: float) -> str:
    """Return the fault of outputs that are `age` seconds after their stamp, or "".

    `max_age` 0 accepts any age. So does a stamp on another clock, whose age is not a latency.
    """
    if 0 < max_age < age < _THRESHOLDS.other_clock_age:
        return (
            "the outputs are older than max_age; check the CPU load and the network, "
            "and that the camera's clock is synchronized with this host's"
        )
    return ""


def check_timing(
    images: MessageTimes, infos: MessageTimes, *, check_clock: bool
) -> list[Diagnostic]:
    """Check the times of images and of their CameraInfo, and return the warnings.

    `check_clock` says that the receive times are on the clock that the stamps should use.
    """
    if len(images) < _MIN_MESSAGE_COUNT:
        return []
    stamps, latency = [stamp for stamp, _ in images], _compute_latency(images)
    if np.median(np.diff(stamps)) <= 0:
        message = (
            "the stamps do not advance, so receive times are used and velocities are less "
            "accurate; make the driver set header.stamp"
        )
        return [_create_warning(message, f"constant at {stamps[-1]:.3f}")]
    warnings = []
    if check_clock and abs(latency) > _THRESHOLDS.max_latency:
        message = (
            "the stamps are not on this clock, so Nav2 may discard the outputs; "
            "synchronize the hosts' clocks, or set use_sim_time as the camera does"
        )
        direction = "behind" if latency > 0 else "ahead"
        warnings.append(_create_warning(message, f"{abs(latency):.1f} s {direction}"))
    if len(infos) >= _MIN_MESSAGE_COUNT and (offset := _compute_clock_offset(images, infos)):
        message = (
            "unpaired stamps: the images and their CameraInfo differ. The latest CameraInfo is "
            "used regardless; check that it is this camera's"
        )
        warnings.append(_create_warning(message, f"{1000 * offset:.0f} ms apart"))
    return warnings + _check_frame_loss(stamps, [stamp for stamp, _ in infos])


def check_pairing(depth: MessageTimes, color: MessageTimes) -> list[Diagnostic]:
    """Check that color stamps match depth stamps within `MAX_STAMP_SKEW`."""
    if min(len(depth), len(color)) < _MIN_MESSAGE_COUNT:
        return []
    sparse, dense = (np.array(times)[:, 0] for times in sorted((depth, color), key=len))
    nearest_skew = float(np.median([np.abs(dense - stamp).min() for stamp in sparse]))
    # An offset of whole frame periods has no nearest skew, but pairs the wrong images.
    skew = _compute_clock_offset(depth, color) or nearest_skew
    if skew <= MAX_STAMP_SKEW:
        return []
    message = "unpaired stamps: color and depth differ; synchronize them (RealSense: enable_sync)"
    return [_create_warning(message, f"{1000 * skew:.0f} ms apart")]


def diagnose_unpaired_streams(depth: MessageTimes, color: MessageTimes) -> Diagnostic:
    """Explain live streams in which no images pair, by their stamps or else by their latency."""
    if warnings := check_pairing(depth, color):
        return warnings[0]
    delay = _compute_latency(color) - _compute_latency(depth) if depth else 0.0
    message = (
        "unpaired stamps: color and depth of one stamp are received too far apart; synchronize "
        f"them (RealSense: enable_sync), or if color is late, {_PROFILE_REMEDY}, "
        "or raise color_wait"
    )
    order = "late" if delay > 0 else "early"
    return _create_warning(message, f"{1000 * abs(delay):.0f} ms apart, color {order}")


def _create_warning(message: str, measured: str) -> Diagnostic:
    return Diagnostic(Level.WARNING, message, {"measured": measured}, name="timing")


def _compute_latency(times: MessageTimes) -> float:
    return float(np.median(np.diff(times)))


def _compute_clock_offset(first: MessageTimes, second: MessageTimes) -> float:
    """Return the seconds between two streams' clocks, or 0 if latency could explain them."""
    if {stamp for stamp, _ in first} & {stamp for stamp, _ in second}:
        return 0.0
    offset = abs(_compute_latency(first) - _compute_latency(second))
    return offset if offset > _THRESHOLDS.max_relative_latency else 0.0


def _check_frame_loss(image_stamps: list[float], info_stamps: list[float]) -> list[Diagnostic]:
    """Count the gaps between images. CameraInfo is small, so it keeps the true rate."""
    intervals, info_intervals = (np.diff(np.unique(each)) for each in (image_stamps, info_stamps))
    intervals = intervals[intervals < _THRESHOLDS.max_frame_gap]
    if len(intervals) < 2:
        return []
    period = min(np.percentile(each, 25) for each in (intervals, info_intervals) if len(each))
    lost_fraction = 1 - len(intervals) / np.maximum(np.rint(intervals / period), 1).sum()
    if lost_fraction <= _THRESHOLDS.max_lost_fraction:
        return []
    message = (
        "frames are lost in transport; raise net.core.rmem_max to 16777216 and restart the node, "
        f"make the camera's QoS reliable, {_PROFILE_REMEDY}, or use compressedDepth"
    )
    return [_create_warning(message, f"{lost_fraction:.0%} of {1 / period:.0f} Hz")]

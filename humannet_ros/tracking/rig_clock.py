"""One monotonic clock for all cameras, from stamps that may jump, repeat or be out of order.

A camera is *synchronized* while its stamps map to within `max_skew` of the clock. Any other camera
runs freely at the clock's current time, so its fault does not affect the others. The clock itself
follows a time jump only if every active camera makes it, which includes the case of one camera.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from humannet_ros.structures.frame import FALLBACK_FRAME_INTERVAL


@dataclass(frozen=True)
class RigClockParameters:
    """Tuned intervals, in seconds."""

    max_stamp_jitter: float = 0.2  # a larger backward step is a time jump
    min_stamp_step: float = 1e-4  # a smaller step is a repeated stamp
    max_stamp_step: float = 3600.0  # larger steps are clamped, to keep the clock's precision
    max_skew: float = 0.6  # by which a frame may be older than another camera's
    min_frame_timeout: float = 0.25  # after which a camera's next frame is overdue
    max_frame_timeout: float = 2.0  # after which a camera is inactive, whatever its rate
    frame_timeout_intervals: float = 2.5  # the timeout between these, in frame intervals
    max_resume_gap: float = 300.0  # a larger lead of an inactive camera is another time base


_PARAMETERS = RigClockParameters()


class ClockStep(NamedTuple):
    """The result of one frame's stamp.

    Attributes:
        time: The frame's time on the clock. It increases strictly for each camera.
        is_measured: The stamp determined the step; otherwise `time` is extrapolated.
        is_restart: All cameras have jumped back: a bag has looped, or a simulation has restarted.
        resets_velocities: The clock has run backward, or was extrapolated for several frames.
        interval: Seconds since this camera's previous frame.
        timeout: Seconds after which its next frame is overdue.
    """

    time: float
    is_measured: bool
    is_restart: bool = False
    resets_velocities: bool = False
    interval: float = FALLBACK_FRAME_INTERVAL
    timeout: float = _PARAMETERS.min_frame_timeout


@dataclass
class _CameraClock:
    """One camera's last frame. `receipt_time` is the clock's time after that frame."""

    stamp: float
    time: float
    receipt_time: float
    timeout: float = _PARAMETERS.min_frame_timeout
    is_synchronized: bool = True


class RigClock:
    """Converts each camera's stamps to a common time."""

    def __init__(self) -> None:
        self._cameras: dict[str, _CameraClock] = {}
        self._time = 0.0  # the latest of any frame
        self._time_offset = 0.0  # time minus stamp, for a synchronized camera
        self._extrapolated_time = 0.0  # seconds added since a stamp last advanced

    def list_active_cameras(self) -> list[str]:
        """Return the names of the cameras that have delivered a frame recently."""
        earliest = self._time - _PARAMETERS.max_frame_timeout
        return [name for name, camera in self._cameras.items() if camera.receipt_time >= earliest]

    def advance(self, name: str, stamp: float) -> ClockStep:
        """Add a frame of camera `name`."""
        fallback, active = FALLBACK_FRAME_INTERVAL, self.list_active_cameras()
        peers = [self._cameras[other] for other in active if other != name]
        previous = self._cameras.get(name) or _CameraClock(stamp - fallback, -math.inf, 0.0)
        elapsed, mapped_time = stamp - previous.stamp, stamp + self._time_offset
        has_advanced = min(elapsed, mapped_time - previous.time) > _PARAMETERS.min_stamp_step
        lead = mapped_time - self._time
        max_lead = previous.timeout if name in active else _PARAMETERS.max_resume_gap
        is_synchronized = True
        if not peers:
            step = self._follow_stamp(stamp, elapsed)
        elif has_advanced and -_PARAMETERS.max_skew <= lead <= max_lead:
            step = ClockStep(mapped_time, is_measured=True)
        elif abs(elapsed) > _PARAMETERS.min_stamp_step and all(
            not peer.is_synchronized and abs(stamp - peer.stamp) <= _PARAMETERS.max_skew
            for peer in peers
        ):
            step = self._follow_stamp(stamp, lead)
        else:
            step, is_synchronized = self._run_freely(previous, elapsed), False

        timeout = _PARAMETERS.frame_timeout_intervals * elapsed
        timeout = min(max(timeout, _PARAMETERS.min_frame_timeout), _PARAMETERS.max_frame_timeout)
        self._time = max(self._time, step.time)
        self._cameras[name] = _CameraClock(stamp, step.time, self._time, timeout, is_synchronized)
        interval = step.time - previous.time if name in active else fallback
        return step._replace(interval=interval, timeout=timeout)

    def _follow_stamp(self, stamp: float, elapsed: float) -> ClockStep:
        """Step the clock by `elapsed` seconds if positive, and map `stamp` to the result."""
        fallback = FALLBACK_FRAME_INTERVAL
        is_measured = elapsed > _PARAMETERS.min_stamp_step
        resets_velocities = elapsed < 0 or (is_measured and self._extrapolated_time > fallback)
        if is_measured:
            step = max(elapsed - self._extrapolated_time, min(elapsed, fallback))
            time = self._time + min(step, _PARAMETERS.max_stamp_step)
            self._extrapolated_time = 0.0
        else:
            time = self._time + fallback
            self._extrapolated_time += fallback
        self._time_offset = time - stamp
        is_restart = elapsed < -_PARAMETERS.max_stamp_jitter
        return ClockStep(time, is_measured, is_restart, resets_velocities)

    def _run_freely(self, previous: _CameraClock, elapsed: float) -> ClockStep:
        """Step an unsynchronized camera by `elapsed` if that is plausible, else to the present."""
        time = previous.time + elapsed
        is_measured = _PARAMETERS.min_stamp_step < elapsed <= previous.timeout
        if is_measured and time >= self._time - _PARAMETERS.max_skew:
            return ClockStep(time, is_measured=True)
        is_latest = previous.time == self._time
        return ClockStep(self._time + FALLBACK_FRAME_INTERVAL * is_latest, is_measured=False)

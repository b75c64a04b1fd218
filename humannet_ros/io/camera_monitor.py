"""Detects the cameras of a recording that deliver no images while the others do."""

from collections.abc import Mapping

from humannet_ros.structures.frame import Frame
from humannet_ros.tracking.rig_clock import RigClock

_MIN_STALL_TIMEOUT = 1.0  # seconds
_STALL_TIMEOUT_INTERVALS = 2.5  # the timeout of a slow camera, in its frame intervals


class CameraMonitor:
    """Follows the frames of all cameras on the tracker's clock.

    Args:
        camera_rates: The mean frames per second of each camera, by name.

    Attributes:
        time: Seconds from the first frame to the latest one.
    """

    def __init__(self, camera_rates: Mapping[str, float]) -> None:
        self._clock, self.time = RigClock(), 0.0
        self._start_time: float | None = None
        self._intervals = {name: 1 / rate for name, rate in camera_rates.items()}
        self._frame_times: dict[str, float] = {}

    def add_frame(self, frame: Frame) -> float:
        """Return the seconds from the first frame to `frame`."""
        name = frame.camera_name
        time = self._clock.advance(name, frame.stamp or 0.0).time
        if self._start_time is None:
            self._start_time = time
        time -= self._start_time
        self.time = max(self.time, time)
        if name in self._frame_times:
            self._intervals[name] = self.time - self._frame_times[name]
        self._frame_times[name] = self.time
        return time

    def list_stalled_cameras(self) -> list[str]:
        """List the cameras whose next frame is overdue, including those that have not started."""
        return [
            name
            for name, interval in self._intervals.items()
            if self.time - self._frame_times.get(name, 0.0)
            > max(_MIN_STALL_TIMEOUT, _STALL_TIMEOUT_INTERVALS * interval)
        ]

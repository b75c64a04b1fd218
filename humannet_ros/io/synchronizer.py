"""Time handling shared by the node and by bags: usable stamps, and pairing of color with depth.

Every depth image is a frame, together with the color image of the nearest stamp, if there is one.
A color image is a frame by itself only while the depth stream has stopped.
"""

import threading
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from typing import Generic, NamedTuple, TypeVar

from humannet_ros.messages.pairing import MAX_STAMP_SKEW

Item = TypeVar("Item")
STAMP_RUN_LENGTH = 3
"""Consecutive equal stamps that mark a stream as stuck; as many changes mark it as recovered."""
_PERIOD_WINDOW = 8  # latest images from which a stream's period is estimated
_HISTORY_MARGIN = 0.5  # seconds between the arrival of a depth image and its `match_color` call


class StampResolver:
    """Replaces one stream's header stamps by receive times while they are zero or stuck.

    Args:
        first_stamps: The stream's first stamps, if they are known in advance, as in a bag. They
            distinguish a clock that starts at 0 from stamps that were never set.

    Attributes:
        uses_receive_time: Whether the latest `resolve` call returned the receive time.
    """

    def __init__(self, first_stamps: Sequence[float] = ()) -> None:
        self.uses_receive_time = False
        self._is_stuck = len(first_stamps) > 1 and len(set(first_stamps)) == 1
        self._accepts_zero = bool(first_stamps) and first_stamps[0] == 0
        self._stamps: deque[float] = deque(maxlen=STAMP_RUN_LENGTH)
        self._change_count = 0

    def resolve(self, stamp: float, receive_time: float) -> float:
        """Return the time of the next message: `stamp` or `receive_time`, both in seconds."""
        has_changed = bool(self._stamps) and stamp != self._stamps[-1]
        self._change_count = self._change_count + 1 if has_changed else 0
        self._stamps.append(stamp)
        if self._stamps.count(stamp) == STAMP_RUN_LENGTH:
            self._is_stuck = True
        elif self._change_count >= STAMP_RUN_LENGTH:  # one change may just be a coarse clock's tick
            self._is_stuck = False
        self._accepts_zero = self._accepts_zero and stamp == 0
        self.uses_receive_time = self._is_stuck or (stamp == 0 and not self._accepts_zero)
        return receive_time if self.uses_receive_time else stamp


@dataclass(frozen=True)
class SynchronizerLimits:
    """Tuned limits of `Synchronizer`.

    Attributes:
        max_arrival_lag: Seconds by which a color image may arrive before its depth image.
        max_color_count: Number of color images that are buffered at most.
        min_depth_timeout: Seconds without a depth image before depth can count as stopped.
        depth_timeout_periods: The same timeout in depth periods; the longer of the two applies.
        color_timeout_periods: Color periods without an image after which none is waited for.
    """

    max_arrival_lag: float = 2.0
    max_color_count: int = 128
    min_depth_timeout: float = 0.3
    depth_timeout_periods: float = 2.5
    color_timeout_periods: float = 1.5


class _Timing(NamedTuple):
    stamp: float
    arrival: float


class Synchronizer(Generic[Item]):
    """Buffers color images and matches depth images to them by stamp. Thread-safe.

    Stamps and arrivals are seconds. Arrivals are `time.monotonic` in the node, and receive times
    in a bag.

    Args:
        limits: The tuned limits; None for the defaults.
        depth_period: Seconds between depth images, assumed until two have arrived.
    """

    def __init__(self, limits: SynchronizerLimits | None = None, depth_period: float = 0.0) -> None:
        self._limits, self._depth_period = limits or SynchronizerLimits(), depth_period
        self._condition = threading.Condition()
        self._depth_timings: deque[_Timing] = deque(maxlen=_PERIOD_WINDOW)
        self._color_timings: deque[_Timing] = deque(maxlen=_PERIOD_WINDOW)
        self._colors: deque[tuple[_Timing, Item]] = deque(maxlen=self._limits.max_color_count)
        self._first_color: _Timing | None = None

    def add_depth(self, stamp: float, arrival: float) -> None:
        """Record the arrival of a depth image."""
        with self._condition:
            self._depth_timings.append(_Timing(stamp, arrival))
            arrivals = [timing.arrival for timing in self._depth_timings]
            self._depth_period = _estimate_period(arrivals) or self._depth_period

    def add_color(self, item: Item, stamp: float, arrival: float) -> bool:
        """Buffer a color image, and return `has_depth_stopped` for it."""
        timing = _Timing(stamp, arrival)
        with self._condition:
            self._first_color = self._first_color or timing
            self._color_timings.append(timing)
            self._colors.append((timing, item))
            expiry = arrival - self._limits.max_arrival_lag - _HISTORY_MARGIN
            while self._colors[0][0].arrival < expiry:
                self._colors.popleft()
            self._condition.notify_all()
            return self.has_depth_stopped(stamp, arrival)

    def has_depth_stopped(self, stamp: float, arrival: float) -> bool:
        """Return whether the color image with this `stamp` and `arrival` is a frame by itself."""
        limits = self._limits
        with self._condition:
            last = self._depth_timings[-1] if self._depth_timings else self._first_color
            if last is None or 0 <= last.stamp - stamp <= limits.max_arrival_lag:
                return False  # late color shows a time that depth has already covered
            # Both clocks must agree, or a stall of this process would count as a camera failure.
            elapsed = min(arrival - last.arrival, abs(stamp - last.stamp))
            timeout = limits.depth_timeout_periods * self._depth_period
            return elapsed > max(limits.min_depth_timeout, timeout)

    def has_color_reached(self, stamp: float) -> bool:
        """Return whether later color images cannot improve the match for a depth `stamp`."""
        with self._condition:
            return bool(self._color_timings) and self._color_timings[-1].stamp >= stamp

    def match_color(self, stamp: float, arrival: float, timeout: float = 0.0) -> Item | None:
        """Return the color image nearest to a depth `stamp`, or None beyond `MAX_STAMP_SKEW`.

        Blocks until at most `timeout` seconds after `arrival`, and only if the color stream's
        period predicts a better match by then. Absent or late color therefore adds no latency.
        """
        with self._condition:
            if timeout and (target := self._predict_match(stamp, arrival, timeout)) is not None:
                remaining = arrival + timeout - time.monotonic()
                self._condition.wait_for(lambda: self.has_color_reached(target), remaining)
            # Stamps repeat when a bag loops, so the nearest arrival breaks ties.
            candidates = [
                (skew, abs(timing.arrival - arrival), index)
                for index, (timing, _) in enumerate(self._colors)
                if (skew := abs(timing.stamp - stamp)) <= MAX_STAMP_SKEW
                and arrival - timing.arrival <= self._limits.max_arrival_lag + MAX_STAMP_SKEW
            ]
            if not candidates:
                return None
            _, _, index = min(candidates)
            for _ in range(index):  # depth arrives in order, so older color is never matched
                self._colors.popleft()
            return self._colors[0][1]

    def _predict_match(self, stamp: float, arrival: float, timeout: float) -> float | None:
        """Return a lower bound on the stamp of a better match that is due within `timeout`."""
        timings = self._color_timings
        stamp_period = _estimate_period([timing.stamp for timing in timings])
        arrival_period = _estimate_period([timing.arrival for timing in timings])
        color_timeout = self._limits.color_timeout_periods * arrival_period
        if stamp_period <= 0 or arrival - timings[-1].arrival > color_timeout:
            return None
        period_count = round((stamp - timings[-1].stamp) / stamp_period)
        predicted_stamp = timings[-1].stamp + period_count * stamp_period
        is_due = timings[-1].arrival + period_count * arrival_period <= arrival + timeout
        is_match = period_count > 0 and abs(predicted_stamp - stamp) <= MAX_STAMP_SKEW
        return predicted_stamp - stamp_period / 2 if is_match and is_due else None


def _estimate_period(times: Sequence[float]) -> float:
    """Return the median interval between `times`, or 0 for fewer than two."""
    return median(b - a for a, b in pairwise(times)) if len(times) > 1 else 0.0

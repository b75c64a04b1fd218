"""Frame counters and timings, from which the node's health is derived."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable

import numpy as np

from humannet_ros.diagnostics.remedies import MISSING_DEPTH
from humannet_ros.structures.diagnostic import Diagnostic, Level
from humannet_ros.structures.perception import Perception

_COUNTER_NAMES = ("received", "processed", "dropped", "skipped", "refused")  # diagnostic keys
_STAGE_RETENTION = 10.0  # seconds for which a stage is listed; the person detector runs rarely


class FrameStatistics:
    """Records the outcome of each frame, from any thread. Times are `time.monotonic` seconds."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counts: Counter[str] = Counter()
        self._reported_counts: Counter[str] = Counter()
        self._report_time = self._receive_time = self._processed_time = time.monotonic()
        self._usable_frame_time = -math.inf
        self._durations_and_ages: list[tuple[float, float]] = []
        self._stage_times: dict[str, float] = {}
        self._people_count = 0
        self._fault = self._rejection_reason = ""
        self._is_last_frame_rejected = False

    def record_received(self, *, skipped: bool, dropped: bool) -> None:
        """Count an image. It was `skipped` for max_rate, or an older one was `dropped` for it."""
        with self._lock:
            self._counts.update(received=1, skipped=int(skipped), dropped=int(dropped))
            self._receive_time = time.monotonic()

    def record_processed(
        self, perception: Perception, *, duration: float, age: float, fault: str
    ) -> None:
        """Count a published frame.

        Args:
            perception: Its result.
            duration: Seconds of processing.
            age: Seconds from its stamp to its last output.
            fault: Why a robot must not rely on it; empty if it may.
        """
        with self._lock:
            now = time.monotonic()
            self._counts["processed"] += 1
            self._processed_time = now
            self._durations_and_ages.append((duration, age))
            self._stage_times |= dict.fromkeys(perception.stages, now)
            self._people_count = len(perception.people)
            self._fault, self._is_last_frame_rejected = fault, False
            if fault != MISSING_DEPTH:  # stall_timeout covers missing depth, with or without color
                self._usable_frame_time = -math.inf if fault else now

    def record_rejected(self, reason: str, *, is_fault: bool = False) -> None:
        """Count an unusable frame. With `is_fault`, the node is unhealthy without a timeout."""
        with self._lock:
            self._counts["refused"] += 1
            self._rejection_reason, self._is_last_frame_rejected = reason, True
            if is_fault:
                self._usable_frame_time = -math.inf

    def is_healthy(self, timeout: float) -> bool:
        """Return whether a usable frame came within `timeout` seconds, and no fault since."""
        return time.monotonic() - self._usable_frame_time <= timeout

    def create_report(
        self, describe_missing_frames: Callable[[], str], timeout: float, interval: float
    ) -> Diagnostic:
        """Summarize the time since the last report.

        No image for `timeout` seconds is an error; so is no result for `interval` seconds more.
        """
        with self._lock:
            now = time.monotonic()
            recent_counts = self._counts - self._reported_counts
            if now - self._receive_time > timeout:
                level, message = Level.ERROR, describe_missing_frames()
            elif self._is_last_frame_rejected or recent_counts["refused"]:
                level = Level.WARNING if recent_counts["processed"] else Level.ERROR
                message = self._rejection_reason
            elif self._counts["processed"] and now - self._processed_time > timeout + interval:
                level, message = Level.ERROR, "images arrive, but none has finished processing"
            elif self._fault:
                level, message = Level.ERROR, self._fault
            elif not self._counts["processed"]:
                level, message = Level.WARNING, "waiting for the first frame"
            else:
                level, message = Level.OK, "running"
            values = self._format_values(recent_counts, now)
            self._reported_counts, self._report_time = self._counts.copy(), now
            self._durations_and_ages = []
        return Diagnostic(level, message, values)

    def _format_values(self, recent_counts: Counter[str], now: float) -> dict[str, str]:
        elapsed = now - self._report_time
        values = {name: str(self._counts[name]) for name in _COUNTER_NAMES}
        values["input_hz"] = f"{recent_counts['received'] / elapsed:.1f}"
        values["output_hz"] = f"{recent_counts['processed'] / elapsed:.1f}"
        if self._durations_and_ages:
            duration, age = np.percentile(self._durations_and_ages, 95, axis=0) * 1e3
            values["processing_p95_ms"], values["age_p95_ms"] = f"{duration:.1f}", f"{age:.1f}"
            values["people"] = str(self._people_count)
            stages = (s for s, ran in self._stage_times.items() if now - ran < _STAGE_RETENTION)
            values["stages"] = " ".join(sorted(stages))
        return values

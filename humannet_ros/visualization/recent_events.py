"""Keeps events for display, since each one is reported in a single frame."""

from collections import deque
from collections.abc import Iterable

from humannet_ros.structures.event import Event

DISPLAY_DURATION = 2.0
"""Seconds for which an event is shown."""
_MAX_EVENT_COUNT = 64


class RecentEvents:
    """The events of the last `DISPLAY_DURATION` seconds."""

    def __init__(self) -> None:
        self._events: deque[Event] = deque(maxlen=_MAX_EVENT_COUNT)

    def update(self, events: Iterable[Event], stamp: float | None) -> list[Event]:
        """Add the `events` of a frame, and return those to show at its `stamp`, oldest first."""
        self._events.extend(events)
        if stamp is None:
            return []
        return [event for event in self._events if abs(stamp - event.stamp) < DISPLAY_DURATION]

"""The queue between the executor thread and a worker thread."""

import threading
from typing import Generic, TypeVar

Item = TypeVar("Item")


class LatestValueQueue(Generic[Item]):
    """A queue of size 1 that drops the older item, so that a slow consumer never lags."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._item: Item | None = None
        self._is_closed = False

    def put(self, item: Item) -> bool:
        """Store `item`, and return whether it replaced an unconsumed one."""
        with self._changed:
            replaced, self._item = self._item is not None, item
            self._changed.notify()
        return replaced

    def get(self) -> Item | None:
        """Block until there is an item. Return None once the queue is closed."""
        with self._changed:
            self._changed.wait_for(lambda: self._is_closed or self._item is not None)
            item, self._item = self._item, None
            return None if self._is_closed else item

    def close(self) -> None:
        """Unblock the consumer."""
        with self._changed:
            self._is_closed = True
            self._changed.notify()


class RateLimiter:
    """Admits one event per `period` seconds on average; a period of 0 admits all."""

    def __init__(self, period: float) -> None:
        self.period = period
        self._next_time = float("-inf")

    def try_acquire(self, now: float) -> bool:
        """Return whether an event at `now`, in seconds on a monotonic clock, is admitted."""
        if now < self._next_time:
            return False
        # Half a period of credit, so that jitter drops no frames of a camera at exactly the limit.
        self._next_time = max(self._next_time, now - self.period / 2) + self.period
        return True

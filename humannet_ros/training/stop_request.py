"""Defers SIGINT and SIGTERM to a step boundary, where the training state can be saved."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

Result = TypeVar("Result")


class StopRequest:
    """A request to stop training.

    Attributes:
        signal_number: The signal that requested the stop; 0 until one arrives.
    """

    def __init__(self) -> None:
        self.signal_number = 0
        self._interruptible = False

    @contextmanager
    def handle_signals(self) -> Iterator[None]:
        """Record SIGINT and SIGTERM in `signal_number` instead of exiting."""
        numbers = (signal.SIGINT, signal.SIGTERM)
        previous_handlers = [signal.signal(number, self._handle_signal) for number in numbers]
        try:
            yield
        finally:
            for number, handler in zip(numbers, previous_handlers, strict=True):
                signal.signal(number, handler)

    def call_interruptible(self, function: Callable[[], Result]) -> Result | None:
        """Return `function()`, or None as soon as a stop is requested.

        Errors after the request are discarded: a signal to the process group also kills the
        worker processes that `function` waits for.
        """
        try:
            try:
                self._interruptible = True
                return None if self.signal_number else function()
            finally:
                self._interruptible = False
        except BaseException:
            if not self.signal_number:
                raise
            return None

    def _handle_signal(self, signal_number: int, _frame: object) -> None:
        self.signal_number = self.signal_number or signal_number
        # DataLoader's SIGCHLD handler would raise in the middle of a step or a save.
        signal.signal(signal.SIGCHLD, lambda *_: None)
        if self._interruptible:
            self._interruptible = False
            raise KeyboardInterrupt

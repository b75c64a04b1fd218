"""Defers SIGINT, SIGTERM and SIGHUP until the current frame has been written."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def defer_signals() -> Iterator[list[int]]:
    """Yield a list that receives the first signal's number. A second signal interrupts at once."""
    received: list[int] = []

    def handle_signal(number: int, _frame: object) -> None:
        if received and number != signal.SIGHUP:  # both the shell and the terminal send SIGHUP
            raise KeyboardInterrupt
        received.append(number)

    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores it
        numbers.append(signal.SIGHUP)
    previous_handlers = {number: signal.signal(number, handle_signal) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)

"""Startup and shutdown of a node's process."""

import signal
import sys
import threading
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import rclpy
from rclpy.logging import get_logger
from rclpy.signals import SignalHandlerOptions

from humannet_ros.errors import ConfigError, HumanNetError
from humannet_ros.parsing import check_yaml, read_text


def run_process(logger_name: str, run_node: Callable[[threading.Event], int]) -> int:
    """Initialize ROS, call `run_node`, and return its exit status, or 1 after a user error.

    `run_node` receives an event that SIGINT and SIGTERM set.
    """
    stop_event = threading.Event()
    # rclpy's own handlers would shut the context down while another thread publishes.
    # These set the event from a new thread, because the interrupted code may hold its lock.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: threading.Thread(target=stop_event.set).start())
    try:
        _initialize_ros()
        return run_node(stop_event)
    except HumanNetError as error:
        get_logger(logger_name).error(str(error))
        return 1
    finally:
        rclpy.try_shutdown()


def _initialize_ros() -> None:
    """Call `rclpy.init`, and raise a `HumanNetError` for invalid arguments or parameter files."""
    for option, value in pairwise(sys.argv):
        if option == "--params-file":
            check_yaml(read_text(Path(value)), value)
    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:  # the base of RCLError and UnknownROSArgsError
        raise ConfigError(f"cannot initialize ROS: {error}") from error

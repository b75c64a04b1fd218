"""Loads the node's pipeline. The color networks load in the background while depth runs."""

import multiprocessing
import signal
import sys
import threading
import traceback
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from humannet_ros.config import Config
from humannet_ros.errors import HumanNetError, WeightsError
from humannet_ros.pipeline.pipeline import Pipeline


def _compile_color_networks(config: Config) -> None:
    """Fill the network and kernel caches. Runs in a child process."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the node terminates this process
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with suppress(Exception):  # the node gets the same error, and reports it
        Pipeline(replace(config, mode="color"), live=True).close()


class PipelineLoader:
    """Owns a live pipeline. The networks that the cameras' modes require load in the constructor.

    Attributes:
        pipeline: Usable at once.
        is_color_loaded: Whether the color networks are ready.
        color_error: Why they cannot be loaded; empty if they can.
    """

    def __init__(self, config: Config, camera_modes: Sequence[str]) -> None:
        is_rgbd = "rgbd" in camera_modes
        self.pipeline = Pipeline(
            replace(config, mode="auto") if config.mode == "rgbd" else config,
            live=True,
            camera_count=len(camera_modes),
        )
        self.is_color_loaded = "color" in camera_modes
        self.color_error = self.pipeline.color_reason
        if (is_rgbd or self.is_color_loaded) and self.color_error:
            raise WeightsError(f"mode is {'rgbd' if is_rgbd else 'color'}, but {self.color_error}")
        if self.is_color_loaded:
            self.pipeline.load_color()
        self._is_closed = False
        # The first start exports and compiles the networks. In this process that would hold the
        # GIL for seconds, and leave torch in memory.
        self._compiler_process = multiprocessing.get_context("spawn").Process(
            target=_compile_color_networks,
            args=[replace(config, device=self.pipeline.device)],
            daemon=True,
        )
        self._loader_thread = threading.Thread(target=self._load_color, name="color networks")
        if is_rgbd:
            self.request_color()

    @property
    def is_color_requested(self) -> bool:
        """Whether loading of the color networks has started."""
        return self.is_color_loaded or self._loader_thread.ident is not None

    def request_color(self) -> None:
        """Start loading the color networks, unless that has started or is impossible."""
        if not (self.is_color_requested or self.color_error):
            self._compiler_process.start()
            self._loader_thread.start()

    def close(self) -> None:
        self._is_closed = True
        if self._loader_thread.is_alive():
            self._compiler_process.terminate()
            self._loader_thread.join()
        self.pipeline.close()

    def _load_color(self) -> None:
        self._compiler_process.join()
        if self._is_closed:
            return
        try:
            self.pipeline.load_color()
        except HumanNetError as error:
            self.color_error = str(error)
        except Exception:  # noqa: BLE001 (depth must continue, and the user must see the error)
            self.color_error = f"internal error: {traceback.format_exc()}"
        else:
            self.is_color_loaded = True

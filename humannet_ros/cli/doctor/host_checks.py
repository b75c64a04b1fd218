"""The doctor's checks of this host: models, device and speed."""

import time
from dataclasses import replace

import numpy as np

from humannet_ros.config import Config
from humannet_ros.errors import WeightsError
from humannet_ros.inference import pretrained
from humannet_ros.pipeline.devices import load_check_frame
from humannet_ros.pipeline.pipeline import Pipeline
from humannet_ros.structures.diagnostic import Diagnostic, Level

_WARM_UP_FRAME_COUNT = 5
_CAMERA_RATE, _MIN_RATE = 30, 10  # Hz


def check_device(pipeline: Pipeline) -> Diagnostic:
    """Report where the networks run, and why CUDA was not selected."""
    reason = f"; {pipeline.device_reason}" if pipeline.device_reason else ""
    return Diagnostic(Level.OK, f"the networks run on {pipeline.device}{reason}", name="device")


def check_models(config: Config) -> Diagnostic:
    """Check the pretrained color models, which only the modes `color` and `rgbd` require."""
    try:
        for name in pretrained.PRETRAINED_MODELS:
            pretrained.find_model(name, config.models)
    except WeightsError as error:
        if config.mode in ("color", "rgbd"):
            return Diagnostic(Level.ERROR, str(error), name="models")
        # A model that is present but rejected is corrupt.
        level = Level.OK if pretrained.list_missing_models(config.models) else Level.WARNING
        return Diagnostic(level, f"only depth is used: {error}", name="models")
    directory = pretrained.get_models_directory(config.models)
    return Diagnostic(Level.OK, f"the color models are in {directory}", name="models")


def benchmark_pipeline(pipeline: Pipeline, duration: float) -> Diagnostic:
    """Detect and track the people of the bundled frame repeatedly, for `duration` seconds."""
    depth, camera = load_check_frame()
    pipeline.configure(replace(pipeline.config, depth_scale=0.0))  # the unit of the bundled frame
    pipeline.reset()
    durations: list[float] = []
    while (
        len(durations) <= _WARM_UP_FRAME_COUNT or sum(durations[_WARM_UP_FRAME_COUNT:]) < duration
    ):
        start_time = time.perf_counter()
        people = pipeline.perceive(depth, camera, stamp=len(durations) / _CAMERA_RATE).people
        durations.append(time.perf_counter() - start_time)
    median, p95 = np.percentile(durations[_WARM_UP_FRAME_COUNT:], (50, 95))
    message = (
        f"{len(people)} people at {camera.width}x{camera.height}, tracked: {1000 * median:.1f} ms "
        f"per frame ({1 / median:.0f} Hz), p95 {1000 * p95:.1f} ms"
    )
    if 1 / median < _MIN_RATE:
        remedy = "reduce the CPU load, raise threads or use CUDA"
        return Diagnostic(Level.WARNING, f"{message}; {remedy}", name="speed")
    return Diagnostic(Level.OK, message, name="speed")

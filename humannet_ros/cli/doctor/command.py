"""The options and the report of `humannet doctor`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from humannet_ros.cli.config_options import add_config_options
from humannet_ros.cli.input_options import (
    TOPIC_OPTIONS,
    InputOptions,
    add_input_options,
    declare_input_option,
)
from humannet_ros.cli.terminal import escape_unprintable
from humannet_ros.config import Config
from humannet_ros.errors import ConfigError, HumanNetError, InputError
from humannet_ros.messages.camera_requests import CameraRequest, check_camera_requests
from humannet_ros.messages.presets import DEPTH_PRESETS, check_lens, get_preset_depth_topic
from humannet_ros.structures.diagnostic import Diagnostic, Level

if TYPE_CHECKING:
    from humannet_ros.cli.doctor.camera_checks import CameraCheckOptions
    from humannet_ros.pipeline.pipeline import Pipeline

_LEVEL_COLORS = {Level.OK: "green", Level.WARNING: "yellow", Level.ERROR: "red"}
_MIN_SECONDS, _MAX_SECONDS = 0.1, 60.0


@add_input_options(*TOPIC_OPTIONS, "lens", "fixed_frame", "optical_frame")
@add_config_options("mode", "depth_scale", "models", "device", "weights", "threads")
def doctor(
    bag: Annotated[
        Path | None, typer.Argument(metavar="[BAG]", help="A bag; without one, the live graph.")
    ] = None,
    camera: Annotated[
        str,
        declare_input_option(
            "--camera", "NAME", f"Expect the topics of: {', '.join(DEPTH_PRESETS)}."
        ),
    ] = "",
    *,
    input_options: InputOptions,
    seconds: Annotated[float, typer.Option(help="How long to listen, or to benchmark.")] = 3.0,
    benchmark: Annotated[
        bool, typer.Option("--benchmark", help="Benchmark this host, instead of the live graph.")
    ] = False,
    config: Config,
) -> None:
    """Report the faults of the cameras of a live graph or a bag, each with its remedy."""
    from humannet_ros.cli.doctor.camera_checks import CameraCheckOptions

    check_lens(input_options.lens)
    if not _MIN_SECONDS <= seconds <= _MAX_SECONDS:
        raise ConfigError(
            f"--seconds must lie between {_MIN_SECONDS} and {_MAX_SECONDS}, not {seconds}"
        )
    requests, preset_topic = input_options.list_camera_requests(), get_preset_depth_topic(camera)
    if preset_topic and requests[0].depth_topic is None:
        requests[0] = replace(requests[0], depth_topic=preset_topic)
    check_camera_requests(requests)
    options = CameraCheckOptions(
        mode=config.mode,
        lens=input_options.lens,
        fixed_frame=input_options.fixed_frame,
        depth_scale=config.depth_scale,
        duration=seconds,
    )
    has_error = False
    for diagnostic in _run_checks(bag, requests, options, config, benchmark=benchmark):
        _print_diagnostic(diagnostic)
        has_error |= diagnostic.level == Level.ERROR
    if has_error:
        raise typer.Exit(1)


def _print_diagnostic(diagnostic: Diagnostic) -> None:
    level = typer.style(f"{diagnostic.level.name.lower():8}", fg=_LEVEL_COLORS[diagnostic.level])
    values = "".join(f". {key.capitalize()}: {value}" for key, value in diagnostic.values.items())
    typer.echo(f"{level}{diagnostic.name:13}{escape_unprintable(diagnostic.message + values)}")


def _run_checks(
    bag: Path | None,
    requests: Sequence[CameraRequest],
    options: "CameraCheckOptions",
    config: Config,
    *,
    benchmark: bool,
) -> Iterator[Diagnostic]:
    from humannet_ros.cli.doctor.bag_source import BagTopicSource
    from humannet_ros.cli.doctor.host_checks import benchmark_pipeline, check_device, check_models
    from humannet_ros.cli.doctor.source_checks import check_cameras
    from humannet_ros.io.bags.reader import find_bag
    from humannet_ros.pipeline.pipeline import Pipeline

    bag_path = bag and find_bag(bag)
    if bag and not bag_path:
        raise InputError(f"{bag} is not a bag; `humannet run` reports the faults of image files")
    try:
        pipeline = Pipeline(replace(config, mode="depth"))
        device = check_device(pipeline)
    except HumanNetError as error:
        pipeline, device = None, Diagnostic(Level.ERROR, str(error), name="device")
    if bag_path:
        yield from check_cameras(BagTopicSource(bag_path), requests, options, pipeline)
    elif not benchmark:
        yield from _check_live_cameras(requests, options, pipeline)
    yield check_models(config)
    yield device
    if benchmark and pipeline:
        pipeline.reset()
        yield benchmark_pipeline(pipeline, options.duration)


def _check_live_cameras(
    requests: Sequence[CameraRequest], options: "CameraCheckOptions", pipeline: "Pipeline | None"
) -> Iterator[Diagnostic]:
    from humannet_ros.cli.doctor.source_checks import check_cameras

    try:
        from humannet_ros.cli.doctor.live_source import open_live_source
    except ImportError as error:
        remedy = "source ROS 2's setup.bash to check a live camera, or pass a bag"
        yield Diagnostic(Level.ERROR, f"{error}; {remedy}", name="ROS")
        return
    with open_live_source() as source:
        yield from check_cameras(source, requests, options, pipeline)

"""`humannet evaluate`: report on a recording, or run protocols on the data directory."""

import json
from dataclasses import asdict, replace
from enum import Enum
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

from humannet_ros.atomic import write_atomically
from humannet_ros.cli.config_options import add_config_options, create_pipeline
from humannet_ros.cli.input_options import TOPIC_OPTIONS, InputOptions, add_input_options
from humannet_ros.cli.output_paths import check_suffix, prepare_outputs
from humannet_ros.cli.terminal import create_progress_display, print_message
from humannet_ros.config import Config
from humannet_ros.datasets.presets import PAPER_SCENE_COUNT
from humannet_ros.errors import ConfigError, InputError
from humannet_ros.evaluation.defaults import (
    DRIVING_MINUTES,
    PAPER_EMD_COUNT,
    REPORT_EMD_COUNT,
    SYNTHETIC_SCENE_COUNT,
)
from humannet_ros.evaluation.fault_log import FaultLog
from humannet_ros.evaluation.protocols.registry import (
    DEFAULT_PROTOCOLS,
    PROTOCOLS,
    EvaluationContext,
    check_protocol_extras,
)

ProtocolName = Enum("ProtocolName", {name: name for name in PROTOCOLS})  # type: ignore[misc]
_DATA_MARKERS = ("motion.tar.xz", "depth/joints", "depth/people", "depth/empty", "color/lsp")
_RECORDING_OPTIONS = ("camera_file", "rate", *TOPIC_OPTIONS)


def _declare_data_option(help_text: str, *flags: str, **constraints: Any) -> Any:
    return typer.Option(*flags, help=help_text, rich_help_panel="Data directory", **constraints)


@add_input_options()
@add_config_options()
def evaluate(
    path: Annotated[
        Path,
        typer.Argument(
            metavar="INPUT",
            envvar="HUMANNET_DATA",
            help="A bag, a video, a directory of frames or photos, a synthetic dataset, "
            "or the data directory.",
        ),
    ],
    json_path: Annotated[
        Path | None, typer.Option("--json", metavar="FILE", help="Output file for the metrics.")
    ] = None,
    html_path: Annotated[
        Path | None, typer.Option("--html", metavar="FILE", help="Output file for the report.")
    ] = None,
    label_path: Annotated[
        Path | None,
        typer.Option(
            "--labels",
            metavar="FILE",
            help="Labeled boxes: MOTChallenge, COCO or boxes.json. Default: a file beside INPUT.",
        ),
    ] = None,
    no_labels: Annotated[
        bool, typer.Option("--no-labels", help="Do not use a label file beside INPUT.")
    ] = False,
    emd_count: Annotated[
        int | None,
        typer.Option(
            "--emd",
            min=0,
            metavar="PEOPLE",
            help="Number of people with an exact EMD. "
            f"Default: {REPORT_EMD_COUNT}; {PAPER_EMD_COUNT} for -p paper.",
        ),
    ] = None,
    *,
    input_options: InputOptions,
    protocols: Annotated[
        list[ProtocolName] | None,
        _declare_data_option("May be repeated. Default: the first five.", "--protocol", "-p"),
    ] = None,
    scene_count: Annotated[
        int | None,
        _declare_data_option(
            "Number of simulated scenes. "
            f"Default: {SYNTHETIC_SCENE_COUNT}; {PAPER_SCENE_COUNT} for paper.",
            "--scenes",
            min=1,
        ),
    ] = None,
    repeats: Annotated[
        int,
        _declare_data_option(
            "Factor on the number of simulated sequences, except in driving and ghosts.", min=1
        ),
    ] = 1,
    driving_minutes: Annotated[
        float,
        _declare_data_option("Duration of driving and of ghosts.", "--minutes", min=0.1, max=6000),
    ] = DRIVING_MINUTES,
    config: Config,
) -> None:
    """Write a JSON and HTML report on a recording, or run protocols on the data directory."""
    check_suffix("--json", json_path, [".json"])
    check_suffix("--html", html_path, [".html", ".htm"])
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if label_path and no_labels:
        raise ConfigError("--labels and --no-labels exclude each other")
    if any((path / marker).exists() for marker in _DATA_MARKERS):
        has_input_options = any(getattr(input_options, name) for name in _RECORDING_OPTIONS)
        if html_path or label_path or config.mode != "auto" or has_input_options:
            raise ConfigError(
                f"{path} is the data directory, whose protocols select their own frames and mode "
                "and write no HTML; --html, --labels, --mode and the Input options are for a "
                "recording"
            )
        _run_protocols(
            path,
            [protocol.value for protocol in protocols or ()] or list(DEFAULT_PROTOCOLS),
            config,
            json_path,
            emd_count=PAPER_EMD_COUNT if emd_count is None else emd_count,
            scene_count=scene_count,
            repeats=repeats,
            driving_minutes=driving_minutes,
        )
    elif protocols or scene_count:
        raise InputError(
            f"{path} is not the data directory: it contains none of {', '.join(_DATA_MARKERS)}"
        )
    else:
        from humannet_ros.cli.recording_evaluator import RecordingEvaluator
        from humannet_ros.evaluation.report.html_page import check_page_extras

        check_page_extras()
        evaluator = RecordingEvaluator(
            path, config, input_options, label_path=label_path, search_labels=not no_labels
        )
        emd_count = REPORT_EMD_COUNT if emd_count is None else emd_count
        evaluator.write_report(json_path, html_path, emd_count)


def _run_protocols(
    data_directory: Path,
    names: list[str],
    config: Config,
    json_path: Path | None,
    *,
    emd_count: int,
    scene_count: int | None,
    repeats: int,
    driving_minutes: float,
) -> None:
    from humannet_ros.cli.download import download_missing_models
    from humannet_ros.evaluation.report.tables import tabulate_protocol

    def get_config(mode: str) -> Config:
        if mode in ("color", "rgbd"):
            download_missing_models(config.models)
        return replace(config, mode=mode)

    get_pipeline = cache(lambda mode: create_pipeline(get_config(mode)))
    check_protocol_extras(names, emd_count)
    if json_path:
        inputs = (
            path for name in ("depth", "color") for path in (data_directory / name).rglob("*")
        )
        prepare_outputs([json_path], inputs=inputs)
    results = {"settings": asdict(config), "faults": {}}
    for name in dict.fromkeys(names):
        faults = FaultLog()
        with create_progress_display() as progress:
            context = EvaluationContext(
                data_directory=data_directory,
                get_config=get_config,
                get_pipeline=get_pipeline,
                progress=progress.track,
                faults=faults,
                scene_count=scene_count,
                emd_count=emd_count,
                repeats=repeats,
                driving_minutes=driving_minutes,
            )
            results[name] = PROTOCOLS[name](context)
        Console().print(tabulate_protocol(name, results[name]))
        results["faults"][name] = faults.summarize()
        for fault in results["faults"][name]:
            print_message(
                f"{name}: {fault['message']} "
                f"(frames: {fault['frames']}; first: {fault['first_frame']})",
                style="yellow",
            )
        if json_path:  # after each protocol, so that a later failure loses nothing
            write_atomically(json_path, (json.dumps(results, indent=2) + "\n").encode())

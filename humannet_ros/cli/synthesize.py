"""`humannet synthesize`: writes simulated depth with ground truth."""

import os
import time
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from humannet_ros.cli.terminal import create_progress_display, escape_unprintable, print_message
from humannet_ros.datasets.presets import PAPER_SCENE_COUNT, SCENE_PRESETS, SEQUENCE_PRESETS
from humannet_ros.errors import ConfigError

_MAX_FRAMES, _MAX_SEQUENCES = 1_000_000, 10_000  # file names have 6 and 4 digits
_MAX_DEFAULT_WORKERS = 16

Preset = Enum("Preset", {name: name for name in (*SCENE_PRESETS, *SEQUENCE_PRESETS)})  # type: ignore[misc]


class DepthFormat(str, Enum):
    """Storage format of the depth images."""

    EXR = "exr"
    BAG = "bag"


class SplitName(str, Enum):
    """The simulator's splits."""

    VALIDATION = "validation"
    TRAINING = "training"


def synthesize(
    output_directory: Annotated[
        Path, typer.Argument(metavar="OUTPUT", help="A new or empty directory.")
    ],
    preset: Annotated[
        Preset, typer.Option(help="The HumanNet protocol, cluttered rooms, or a sequence scenario.")
    ] = Preset["rooms"],
    depth_format: Annotated[
        DepthFormat, typer.Option("--format", help="A directory of OpenEXR images, or an MCAP bag.")
    ] = DepthFormat.EXR,
    frames: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=_MAX_FRAMES,
            help=f"Number of scenes (default {PAPER_SCENE_COUNT}), or frame limit per camera.",
        ),
    ] = None,
    sequence_count: Annotated[
        int, typer.Option("--films", min=1, max=_MAX_SEQUENCES, help="Number of sequences.")
    ] = 1,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same dataset.")] = 0,
    motion: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH", help="A directory or archive of BVH clips. Default: scripted."
        ),
    ] = None,
    split: Annotated[
        SplitName,
        typer.Option(help="Split of poses and body shapes; validation is never trained on."),
    ] = SplitName.VALIDATION,
    all_clips: Annotated[
        bool, typer.Option("--all-clips", help="Use every clip of --motion, whatever the split.")
    ] = False,
    workers: Annotated[
        int | None, typer.Option(min=1, max=256, help="Processes. Default: one per core, up to 16.")
    ] = None,
) -> None:
    """Write simulated depth with ground truth, as an OpenEXR frame directory or a bag."""
    from humannet_ros.synthetic.dataset_spec import DatasetSpec
    from humannet_ros.synthetic.dataset_writer import DatasetWriter

    is_sequence = preset.value in SEQUENCE_PRESETS
    if sequence_count > 1 and not is_sequence:
        raise ConfigError(
            f"--films does not apply to preset {preset.value}; set its scene count with --frames"
        )
    writer = DatasetWriter(
        DatasetSpec(preset.value, seed, split.value, motion, all_clips),
        as_bag=depth_format is DepthFormat.BAG,
        count=sequence_count if is_sequence else frames or PAPER_SCENE_COUNT,
        max_sequence_frames=frames,
    )
    workers = workers or min(len(os.sched_getaffinity(0)), _MAX_DEFAULT_WORKERS)
    start_time = time.perf_counter()
    with create_progress_display() as display:
        progress = partial(
            display.track, total=writer.count, description=escape_unprintable(output_directory.name)
        )
        writer.write(output_directory, workers, progress)
    unit = "Sequences" if is_sequence else "Scenes"
    seconds = time.perf_counter() - start_time
    print_message(f"{unit}: {writer.count} in {seconds:.1f} s, written to {output_directory}")
    if not motion:
        print_message(
            "The poses are scripted, and simpler than recorded ones; --motion takes BVH clips."
        )

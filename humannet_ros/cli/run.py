"""`humannet run`: detects and tracks people in a recording, a video or photos."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from humannet_ros.cli.config_options import add_config_options, create_pipeline
from humannet_ros.cli.input_options import InputOptions, add_input_options
from humannet_ros.cli.option_groups import add_option_group
from humannet_ros.cli.output_paths import check_suffix, prepare_outputs
from humannet_ros.cli.signals import defer_signals
from humannet_ros.cli.terminal import create_progress_display, escape_unprintable, print_message
from humannet_ros.config import Config
from humannet_ros.errors import ConfigError, InputError
from humannet_ros.inference.pretrained import get_models_directory
from humannet_ros.inference.weights import resolve_weights_directory

if TYPE_CHECKING:  # the modules that read and write are imported on use, to keep `--help` fast
    from humannet_ros.cli.playback import Playback
    from humannet_ros.io.writers import FrameWriter
    from humannet_ros.structures.frame import Frame
    from humannet_ros.structures.perception import Perception


def _declare_option(metavar: str, description: str) -> Any:
    return typer.Option(metavar=metavar, help=description, rich_help_panel="Output")


@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    """The paths that `run` writes to."""

    jsonl: Annotated[Path | None, _declare_option("FILE", "One line of JSON per frame.")] = None
    ply: Annotated[
        Path | None, _declare_option("DIR", "Each frame's bodies, colored by part. Needs Open3D.")
    ] = None
    picture: Annotated[
        Path | None,
        _declare_option("FILE", "The frame with the most people, annotated: .png or .jpg."),
    ] = None
    video: Annotated[
        Path | None, _declare_option("FILE", "Every frame, annotated: .mp4 or .avi.")
    ] = None
    bag: Annotated[
        Path | None,
        _declare_option("DIR", "A new bag of people, markers, bodies and TF, for RViz."),
    ] = None


@add_input_options()
@add_option_group(OutputOptions)
@add_config_options()
def run(
    path: Annotated[
        Path,
        typer.Argument(
            metavar="INPUT",
            help="A bag, a frame directory, a directory of photos, one image or a video.",
        ),
    ],
    *,
    input_options: InputOptions,
    outputs: OutputOptions,
    config: Config,
) -> None:
    """Detect and track people in a bag, a frame directory, photos or a video."""
    from humannet_ros.cli.playback import EXIT_SKIPPED_FRAMES, Playback

    _check_output_options(outputs)
    playback = Playback(path, input_options, config.mode, multi_camera=True)
    if outputs.bag and not playback.tracking and len(playback.camera_rates) > 1:
        raise ConfigError("--bag merges the cameras' people by tracking; omit --no-tracking")
    prepare_outputs(
        [*filter(None, (outputs.jsonl, outputs.picture, outputs.video))],
        directories=[*filter(None, (outputs.ply, outputs.bag))],
        inputs=chain(playback.files, _list_protected_files(path, outputs, config)),
    )
    config, playback = playback.resolve_mode(config)
    for description in playback.describe_cameras():
        print_message(description)

    with ExitStack() as stack:
        results, start_time = _start_processing(stack, path, playback, config)
        signals = stack.enter_context(defer_signals())
        contexts = _create_writers(outputs, playback, config)
        writers = [stack.enter_context(context) for context in contexts]
        progress = stack.enter_context(create_progress_display())
        results = progress.track(results, len(playback), description=escape_unprintable(path.name))
        summary = _write_results(results, writers, signals, start_time)
    if not signals:
        playback.check_faults()
    print_message(summary)
    if not writers:
        print_message("Nothing was saved; add --jsonl, --bag, --ply, --picture or --video.")
    if playback.skipped_count:
        print_message(f"Skipped images, named above: {playback.skipped_count}.", style="yellow")
    if playback.faulty_count:
        print_message(
            f"Frames with a camera fault, in which people may be missed: {playback.faulty_count}.",
            style="yellow",
        )
    if signals:
        print_message("Interrupted. The outputs hold every processed frame.", style="yellow")
        raise typer.Exit(128 + signals[0])
    if playback.skipped_count or playback.faulty_count:
        raise typer.Exit(EXIT_SKIPPED_FRAMES)


def _check_output_options(outputs: OutputOptions) -> None:
    from humannet_ros.io.writers import picture, ply, video

    check_suffix("--picture", outputs.picture, picture.PICTURE_SUFFIXES)
    check_suffix("--video", outputs.video, video.VIDEO_CODECS)
    if outputs.ply:
        ply.import_open3d()
    if bag := outputs.bag:
        if bag.exists():
            raise ConfigError(f"{bag} already exists; a bag is never overwritten")
        for path in filter(None, (outputs.jsonl, outputs.picture, outputs.video, outputs.ply)):
            if bag.resolve() in path.resolve().parents:
                raise ConfigError(f"{path} is inside the bag {bag}, which needs its own directory")


def _list_protected_files(path: Path, outputs: OutputOptions, config: Config) -> Iterator[Path]:
    """Yield the weights, and existing outputs among the input's files that `run` never writes."""
    from humannet_ros.io.images.depth_files import get_gray_bit_depth
    from humannet_ros.io.images.directories import get_input_directory
    from humannet_ros.io.writers.jsonl import is_jsonl_output

    yield from resolve_weights_directory(config.weights).glob("*")
    yield from get_models_directory(config.models).glob("*")
    input_directory = get_input_directory(path).resolve()
    is_lone_file = path.is_file() and input_directory == path.parent.resolve()
    for output in filter(None, (outputs.jsonl, outputs.picture)):
        if not (output.is_file() and input_directory in output.resolve().parents):
            continue
        is_foreign_jsonl = output is outputs.jsonl and not (
            is_lone_file or output.suffix == ".jsonl" or is_jsonl_output(output)
        )
        if is_foreign_jsonl or get_gray_bit_depth(output) >= 16:
            yield output


def _start_processing(
    stack: ExitStack, path: Path, playback: "Playback", config: Config
) -> tuple[Iterable[tuple["Frame", "Perception"]], float]:
    """Return the results, of which the first is already computed, and the start time.

    Some networks load at their first frame. Neither they nor a bad input may truncate an output.
    """
    frames = stack.enter_context(playback.open_frames())
    get_pipeline = cache(partial(create_pipeline, config, recorded=len(playback) > 1))
    if playback.modality == "depth" and len(playback) > 1:
        get_pipeline()  # overlaps with reading; other inputs may be rejected at their first frame
    if (first_frame := next(frames, None)) is None:
        raise InputError(f"{path} has no usable frame")
    pipeline = get_pipeline()
    if playback.modality != "depth":
        pipeline.load_color()
    start_time = time.perf_counter()
    results = playback.process_frames(pipeline, chain([first_frame], frames))
    stack.enter_context(closing(results))
    return chain([next(results)], results), start_time


def _create_writers(
    outputs: OutputOptions, playback: "Playback", config: Config
) -> Iterator[AbstractContextManager["FrameWriter"]]:
    from humannet_ros.io.writers import jsonl, picture, ply, video

    if outputs.jsonl:
        yield jsonl.open_jsonl_writer(outputs.jsonl)
    if outputs.ply:
        yield ply.open_ply_writer(outputs.ply)
    if outputs.picture:
        yield picture.open_picture_writer(outputs.picture, playback.camera_rates)
    if outputs.video:
        yield video.open_video_writer(outputs.video, playback.camera_rates)
    if outputs.bag:
        from humannet_ros.io.writers.result_bag import open_result_bag

        yield open_result_bag(
            outputs.bag, playback.camera_rates, playback.fixed_frame, config.confirm_score
        )


def _write_results(
    results: Iterable[tuple["Frame", "Perception"]],
    writers: list["FrameWriter"],
    signals: list[int],
    start_time: float,
) -> str:
    """Write each result until the end or a signal, and return a summary."""
    frame_counts, people_count, max_people_count = Counter[str](), 0, 0
    for frame, perception in results:
        for write_frame in writers:
            write_frame(frame, perception)
        frame_counts[frame.camera_name] += 1
        people_count += len(perception.people)
        max_people_count = max(max_people_count, len(perception.all_people))
        if signals:
            break
    frame_count = frame_counts.total()
    by_camera = ", ".join(f"{name}: {count}" for name, count in frame_counts.items() if name)
    return (
        f"Frames: {frame_count}{f' ({by_camera})' if by_camera else ''} "
        f"in {time.perf_counter() - start_time:.1f} s. "
        f"People per frame: {people_count / frame_count:.2f}, at most {max_people_count}."
    )

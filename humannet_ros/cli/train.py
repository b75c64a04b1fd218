"""`humannet train`: trains any of the networks."""

import math
import os
import shlex
import signal
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from humannet_ros.cli.config_options import add_config_options
from humannet_ros.cli.terminal import create_progress_display, print_message
from humannet_ros.config import Config
from humannet_ros.errors import ConfigError
from humannet_ros.inference.registry import TRAINED_NETWORKS
from humannet_ros.inference.weights import ASSETS_DIRECTORY

if TYPE_CHECKING:
    from humannet_ros.training.metrics_logger import TrainingProgress
    from humannet_ros.training.trainer import Trainer, TrainingConfig

_TIME_FRACTIONS = {
    "default": {"clipping": 1 / 3, "reconstruction": 2 / 3},
    "paper": {"paper_clipping": 1 / 2, "paper_reconstruction": 1 / 2},
}
_DATA_PANEL = "Your own data"


def _format_metrics(metrics: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.3g}" for name, value in metrics.items())


def _format_time(trainer: "Trainer") -> str:
    return f"{trainer.minutes:.1f} of {trainer.config.minutes:.1f} minutes"


def _check_options(minutes: float, network_name: str | None, *, has_custom_data: bool) -> None:
    if not 0 < minutes < math.inf:
        raise ConfigError(f"--minutes must be finite and above 0, not {minutes}")
    if network_name not in (None, *TRAINED_NETWORKS):
        raise ConfigError(
            f"--tier must be one of {', '.join(TRAINED_NETWORKS)}, not {network_name!r}"
        )
    if network_name == "parts" and has_custom_data:
        raise ConfigError(
            "--tier parts trains on a data directory's photos; omit --motion and --background"
        )


def _create_pack(
    pack_directory: Path,
    data_directory: Path | None,
    motion: Path | None,
    backgrounds: Sequence[Path],
    depth_topic: str | None,
) -> None:
    """Write a pack of `motion` and `backgrounds`; each defaults to that of `data_directory`."""
    from humannet_ros.synthetic.bodies.motion import MOTION_ARCHIVE, load_poses
    from humannet_ros.synthetic.pack import PACK_FILE, write_pack
    from humannet_ros.synthetic.scenes.background import load_background_recording
    from humannet_ros.synthetic.simulator import load_data_backgrounds

    path = pack_directory / PACK_FILE
    if path.exists():
        raise ConfigError(f"{path} exists; remove it, or give --pack another directory")
    motion = motion or (data_directory or Path()) / MOTION_ARCHIVE
    poses = {"training": load_poses(motion, "training")}
    poses["validation"] = load_poses(motion, "validation")
    recordings = [load_background_recording(recording, depth_topic) for recording in backgrounds]
    if data_directory and not recordings:
        recordings = load_data_backgrounds(data_directory)
    pack_directory.mkdir(parents=True, exist_ok=True)
    write_pack(path, poses, recordings)
    counts = ", ".join(f"{len(frames)} poses for {split}" for split, frames in poses.items())
    print_message(f"{counts}, {sum(map(len, recordings))} background frames")


def _show_progress(
    trainers: Sequence["Trainer"], steps: Iterator[list["TrainingProgress"]], world_size: int
) -> None:
    """Consume `steps`, with a progress bar for each trainer and a line for each validation."""
    names = [trainer.config.network_name for trainer in trainers]
    processes = f" in {world_size} processes" if world_size > 1 else ""
    for name, trainer in zip(names, trainers, strict=True):
        print_message(f"{name} on {trainer.config.device}{processes}: {_format_time(trainer)} done")
    with create_progress_display() as display:
        tasks = [
            display.add_task(name, total=round(60 * trainer.config.minutes))
            for name, trainer in zip(names, trainers, strict=True)
        ]
        for progresses in steps:
            for name, task, progress in zip(names, tasks, progresses, strict=True):
                description = _format_metrics(progress.training)
                display.update(task, completed=60 * progress.minutes, description=description)
                if progress.validation:
                    print_message(
                        f"{name} after {progress.minutes:.1f} minutes, {progress.samples} samples; "
                        f"validation: {_format_metrics(progress.validation)}"
                    )


def _run_training(configs: Sequence["TrainingConfig"], data_directory: Path) -> None:
    """Train one network, or both default networks jointly.

    Raises:
        typer.Exit: With status 128 + the signal number, after saving on SIGINT or SIGTERM.
    """
    from humannet_ros.training.distributed import get_rank, get_world_size, reduce_max
    from humannet_ros.training.gpu_trainer.loop import train_jointly
    from humannet_ros.training.stop_request import StopRequest
    from humannet_ros.training.trainer import Trainer

    trainers = [Trainer.from_data_directory(config, data_directory) for config in configs]
    stop = StopRequest()
    if len(trainers) == 2:
        steps = train_jointly(trainers[0], trainers[1], stop)
    else:
        steps = ([progress] for progress in trainers[0].train(stop))
    with stop.handle_signals():
        if get_rank() == 0:
            _show_progress(trainers, steps, get_world_size())
        else:
            for _ in steps:
                pass
        # Also a barrier: torchrun kills the remaining ranks when one exits with an error status.
        signal_number = reduce_max(stop.signal_number)
    if not signal_number:
        return
    if get_rank() == 0:
        print_message(f"Stopped by {signal.Signals(signal_number).name}.")
        for trainer in trainers:
            if trainer.checkpoint_path.exists():
                print_message(
                    f"{trainer.config.network_name}: {_format_time(trainer)} are saved in "
                    f"{trainer.config.output_directory}; repeat the command to resume"
                )
    raise typer.Exit(128 + signal_number)


@add_config_options("architecture", "device")
def train(
    data_directory: Annotated[
        Path | None,
        typer.Argument(metavar="[DATA]", envvar="HUMANNET_DATA", help="The data directory."),
    ] = None,
    output: Annotated[
        Path, typer.Option(help="Directory for weights and checkpoints; a run there is resumed.")
    ] = Path("runs/depth"),
    minutes: Annotated[
        float, typer.Option(help="Total training time, including that of a resumed run.")
    ] = 60,
    network_name: Annotated[
        str | None,
        typer.Option("--tier", help=f"Train only this network: {', '.join(TRAINED_NETWORKS)}."),
    ] = None,
    weights: Annotated[
        Path | None, typer.Option(help="Start from this weights directory, not the shipped one.")
    ] = None,
    from_scratch: Annotated[
        bool, typer.Option("--from-scratch", help="Start from random weights.")
    ] = False,
    threads: Annotated[int, typer.Option(min=1, help="CPU threads for the network.")] = 1,
    workers: Annotated[
        int | None,
        typer.Option(min=0, help="Simulation processes. Default: 0, or all cores but 1 on CUDA."),
    ] = None,
    learning_rate: Annotated[
        float, typer.Option("--rate", min=0, help="Peak learning rate.")
    ] = 2e-3,
    seed: Annotated[int, typer.Option(min=0, help="Seed of the scenes and new weights.")] = 0,
    tensorboard: Annotated[bool, typer.Option(help="Log to OUTPUT/tensorboard.")] = True,
    motion: Annotated[
        Path | None,
        typer.Option(help="Directory or tar archive of BVH clips.", rich_help_panel=_DATA_PANEL),
    ] = None,
    background: Annotated[
        list[Path] | None,
        typer.Option(
            help="Bag or frame directory of an empty room; can be repeated.",
            rich_help_panel=_DATA_PANEL,
        ),
    ] = None,
    depth_topic: Annotated[
        str | None,
        typer.Option(
            help="Depth topic of --background bags that have several.", rich_help_panel=_DATA_PANEL
        ),
    ] = None,
    pack: Annotated[
        Path | None,
        typer.Option(
            help="Do not train; write the motion and backgrounds to one file in this directory.",
            rich_help_panel=_DATA_PANEL,
        ),
    ] = None,
    *,
    config: Config,
) -> None:
    """Train both depth networks or any one network, by default from the shipped weights."""
    import torch

    from humannet_ros.training.distributed import get_rank, get_world_size, join_process_group
    from humannet_ros.training.trainer import TrainingConfig

    _check_options(minutes, network_name, has_custom_data=bool(motion or background))
    if weights and from_scratch:
        raise ConfigError("give --weights or --from-scratch, not both")
    if not (data_directory or motion):
        raise ConfigError("give a data directory, or BVH clips with --motion")
    if pack:
        _create_pack(pack, data_directory, motion, background or (), depth_topic)
        print_message(f"Train from it with: humannet train {shlex.quote(str(pack))}")
        return
    if (device := config.device) == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    if workers is None:
        core_count = len(os.sched_getaffinity(0)) // int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
        workers = max(core_count - 1, 0) if device == "cuda" else 0
    fractions = {network_name: 1.0} if network_name else _TIME_FRACTIONS[config.architecture]
    training_configs = [
        TrainingConfig(
            network_name=name,
            output_directory=output,
            minutes=fraction * minutes,
            initial_weights=None if from_scratch else weights or ASSETS_DIRECTORY,
            device=device,
            threads=threads,
            workers=workers,
            learning_rate=learning_rate,
            seed=seed,
            tensorboard=tensorboard,
        )
        for name, fraction in fractions.items()
    ]
    with tempfile.TemporaryDirectory() as pack_directory, join_process_group(device):
        if motion or background or not data_directory:
            _create_pack(
                Path(pack_directory), data_directory, motion, background or (), depth_topic
            )
            data_directory = Path(pack_directory)
        if device == "cuda" and get_world_size() == 1 and fractions is _TIME_FRACTIONS["default"]:
            _run_training(training_configs, data_directory)
        else:
            for training_config in training_configs:
                _run_training([training_config], data_directory)
        if get_rank() == 0:
            print_message(f"Use the result with --weights {shlex.quote(str(output))}")

"""Time `humannet run`, `evaluate` and `synthesize`, including start-up. See README.md."""

import argparse
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

from offline import FRAME_RATE, generate_sequence
from scaling import IMAGE_SIZES, PERSON_COUNTS, create_camera, render_depth_image

from humannet_ros.datasets.presets import SCENE_PRESETS, SEQUENCE_PRESETS
from humannet_ros.io.bags.writer import BagWriter
from humannet_ros.structures.frame import Frame
from humannet_ros.synthetic.simulator import Simulator


def time_command(working_directory: Path, *arguments: object) -> float:
    """Return the wall time of `humannet ARGUMENTS` in seconds."""
    command = [sys.executable, "-m", "humannet_ros.cli", *map(str, arguments)]
    start_time = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, cwd=working_directory)
    return time.perf_counter() - start_time


def time_recordings(directory: Path, simulator: Simulator, frame_count: int) -> None:
    """Print the seconds for a bag without ground truth, of each image size and person count."""
    print("| Depth | People | `run`, s | `evaluate`, s |\n|---|--:|--:|--:|")
    for index, ((width, height), person_count) in enumerate(product(IMAGE_SIZES, PERSON_COUNTS)):
        camera, bag = create_camera(width, height), directory / f"bag{index}"
        depth = render_depth_image(simulator, camera, person_count)
        with BagWriter(bag) as writer:
            for frame in generate_sequence([Frame(depth=depth, camera=camera)], frame_count):
                writer.write_frame(frame)
        if not index:
            time_command(directory, "run", bag)  # fills the caches
        commands = ("run", bag, "--jsonl", f"{index}.jsonl"), ("evaluate", bag)
        durations = [time_command(directory, *command, "--device", "cpu") for command in commands]
        print(
            f"| {width}x{height} | {person_count} |", *map("{:.1f} |".format, durations), flush=True
        )


def time_datasets(directory: Path, frame_count: int) -> None:
    """Print the seconds to synthesize a dataset of each preset, and to evaluate it without EMD."""
    print("\n| Preset | `synthesize`, s | `evaluate`, s |\n|---|--:|--:|")
    time_command(directory, "synthesize", "warm", "--frames", 1)
    for preset in (*SCENE_PRESETS, next(iter(SEQUENCE_PRESETS))):
        commands = (
            ("synthesize", preset, "--preset", preset, "--frames", frame_count),
            ("evaluate", preset, "--emd", 0, "--device", "cpu"),
        )
        durations = [time_command(directory, *command) for command in commands]
        print(f"| {preset} |", *map("{:.1f} |".format, durations), flush=True)


def main() -> None:
    """Print both Markdown tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the data directory")
    parser.add_argument("--frames", type=int, default=10 * FRAME_RATE, help="per bag and dataset")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        time_recordings(Path(directory), Simulator.load(options.data, "validation"), options.frames)
        time_datasets(Path(directory), options.frames)


if __name__ == "__main__":
    main()

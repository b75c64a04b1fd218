"""Time `humannet run` on a 640x480, 30 Hz bag: `python benchmarks/offline.py [FRAMES]`.

FRAMES, a frame directory or a bag, is played forward and backward. The default is the demo bag,
which shows three people.
"""

import argparse
import json
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
from rosbags.convert import convert

from humannet_ros.io.bags.writer import DEPTH_TOPIC, BagWriter
from humannet_ros.io.sources import open_source
from humannet_ros.messages.topic_selection import COMPRESSED_IMAGE_TYPE
from humannet_ros.structures.frame import Frame

ROOT = Path(__file__).resolve().parents[1]
FRAME_RATE = 30
ODOM_FROM_CAMERA = np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 1.2], [0, 0, 0, 1.0]])
"""A level camera at a height of 1.2 m."""


def generate_sequence(frames: list[Frame], frame_count: int) -> Iterator[Frame]:
    """Yield `frames` forward and backward repeatedly, with stamps and a camera pose."""
    for index, frame in enumerate(islice(cycle(frames + frames[-2:0:-1]), frame_count)):
        yield Frame(
            stamp=100 + index / FRAME_RATE,
            depth=frame.depth,
            camera=frame.camera,
            fixed_from_camera=ODOM_FROM_CAMERA,
        )


def write_bags(directory: Path, frames: list[Frame], frame_count: int) -> dict[str, list]:
    """Write one sequence in three formats, and return the `run` arguments that read each."""
    png_options = [cv2.IMWRITE_PNG_COMPRESSION, 3]  # as image_transport; it changes the filters
    images = {id(frame.depth): frame.depth for frame in frames}
    payloads = {
        key: bytes(12) + cv2.imencode(".png", image, png_options)[1].tobytes()
        for key, image in images.items()
    }
    png_topic = f"{DEPTH_TOPIC}/compressedDepth"
    zstd_bag, png_bag, raw_bag = directory / "zstd", directory / "png", directory / "raw"
    with BagWriter(zstd_bag) as zstd_writer, BagWriter(png_bag) as png_writer:
        for index, frame in enumerate(generate_sequence(frames, frame_count)):
            zstd_writer.write_frame(frame)
            if not index:
                png_writer.write_frame(frame)  # for its CameraInfo
            png_writer.write_pose(frame.stamp, frame.frame_id, ODOM_FROM_CAMERA)
            message = png_writer.create_message(
                COMPRESSED_IMAGE_TYPE,
                png_writer.create_header(frame.stamp, frame.frame_id),
                "16UC1; compressedDepth png",
                np.frombuffer(payloads[id(frame.depth)], np.uint8),
            )
            png_writer.write_message(png_topic, frame.stamp, message)
    convert([zstd_bag], raw_bag, "sqlite3", 8, None, "file", None, None, *[()] * 4)
    return {
        "sqlite3, raw": [raw_bag],
        "MCAP, zstd": [zstd_bag],
        "MCAP, compressedDepth": [png_bag, "--depth-topic", png_topic],
    }


def time_run_command(arguments: list) -> tuple[float, float, float]:
    """Return the seconds of frame processing, of the whole command, and of its CPU time."""
    before, start_time = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    command = [sys.executable, "-m", "humannet_ros.cli", "run", *arguments]
    stderr = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    wall_time, after = (
        time.perf_counter() - start_time,
        resource.getrusage(resource.RUSAGE_CHILDREN),
    )
    cpu_time = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return float(re.search(r"Frames: \d+ in ([\d.]+) s", stderr)[1]), wall_time, cpu_time


def main() -> None:
    """Print a Markdown table with one row per bag format."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frames", nargs="?", type=Path, default=ROOT / "resource" / "demo")
    parser.add_argument("--first", type=int, default=100, help="number of source frames to use")
    parser.add_argument("--hold", type=int, default=3, help="repeats of each, to reach 30 Hz")
    parser.add_argument("--seconds", type=float, default=60, help="duration of the bag")
    parser.add_argument("--threads", default="2")
    options = parser.parse_args()
    source_frames = islice(open_source(options.frames), options.first)
    frames = [frame for frame in source_frames for _ in range(options.hold)]
    frame_count = round(options.seconds * FRAME_RATE)
    print(f"{frame_count} frames of {frames[0].camera.width}x{frames[0].camera.height}\n")
    print("| Bag | People/frame | ms/frame | Real-time factor | With start-up | CPU ms/frame |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as directory:
        jsonl_path = Path(directory) / "people.jsonl"
        flags = ["--device", "cpu", "--threads", options.threads, "--jsonl", jsonl_path]
        _, warm_up_arguments = write_bags(Path(directory) / "warm", frames, 2).popitem()
        time_run_command([*warm_up_arguments, *flags])  # fills the caches
        for name, arguments in write_bags(Path(directory), frames, frame_count).items():
            processing_time, wall_time, cpu_time = time_run_command([*arguments, *flags])
            lines = jsonl_path.read_text().splitlines()
            person_counts = [len(json.loads(line)["people"]) for line in lines]
            assert len(person_counts) == frame_count
            print(
                f"| {name} | {np.mean(person_counts):.1f} "
                f"| {1000 * processing_time / frame_count:.1f} "
                f"| {options.seconds / processing_time:.1f} | {options.seconds / wall_time:.1f} "
                f"| {1000 * cpu_time / frame_count:.1f} |"
            )


if __name__ == "__main__":
    main()

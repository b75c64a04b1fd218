"""Time `Pipeline.perceive` by image size and number of people. See README.md."""

import argparse
import subprocess
import sys
from contextlib import ExitStack
from itertools import count, product
from pathlib import Path

import cv2
import numpy as np
from timing import BenchmarkCase, run_interleaved

from humannet_ros import Camera, Config, Pipeline
from humannet_ros.io.images.photos import read_photo
from humannet_ros.synthetic.bodies.actor import create_actor
from humannet_ros.synthetic.meshes import make_grid_surface
from humannet_ros.synthetic.scenes.layout import CameraMount
from humannet_ros.synthetic.simulator import Simulator

IMAGE_SIZES, PERSON_COUNTS = ((320, 240), (640, 480), (1280, 720)), (0, 1, 5, 20)
PERSON_PHOTO = "color/lsp/images/im0001.jpg"


def create_camera(width: int, height: int) -> Camera:
    """Return a camera with a horizontal field of view of 71 degrees."""
    return Camera(width, height, 0.7 * width, 0.7 * width, width / 2, height / 2)


def render_depth_image(simulator: Simulator, camera: Camera, person_count: int) -> np.ndarray:
    """Render people in staggered rows of five on an empty floor, from a height of 2.4 m."""
    rng, bank, pitch = np.random.default_rng(0), simulator.bank, 0.35
    actors = []
    for index in range(person_count):
        row, column = divmod(index, 5)
        body, pose = bank.sample_body(rng), simulator.postures.sample_recorded_pose(rng)
        x, y = 3.2 + 1.1 * row, 0.9 * (column - 2.25 + row % 2 / 2)
        actors.append(create_actor(bank, body, pose).transform(x, y, np.pi))
    floor = make_grid_surface(np.array([[(x, y, 0.0) for y in (-9, 9)] for x in (0.5, 9)]))
    mount = CameraMount(camera, np.array([0, -np.cos(pitch), -np.sin(pitch)]), 2.4)
    return simulator.render_scene(rng, mount, actors, [floor], "ideal").depth


def tile_photo(photo: np.ndarray, width: int, height: int, person_count: int) -> np.ndarray:
    """Return an image with `person_count` copies of `photo`, in up to two rows of ten."""
    image = np.full((height, width, 3), 128, np.uint8)
    tile = cv2.resize(photo, (width // 10, min(height // 2, width // 4)))
    for index in range(person_count):
        top, left = index // 10 * (height // 2), index % 10 * tile.shape[1]
        image[top : top + len(tile), left : left + tile.shape[1]] = tile
    return image


def create_tracking_case(pipeline: Pipeline, name: str, arguments: dict) -> BenchmarkCase:
    """Return a case that repeats `pipeline.perceive(**arguments)` with stamps at 30 Hz."""
    frame_indices = count()

    def process_frame(arguments: dict) -> int:
        # `process` would raise on the blank color image without people.
        return len(pipeline.perceive(**arguments, stamp=next(frame_indices) / 30).people)

    return BenchmarkCase(name, process_frame, [arguments])


def main() -> None:
    """Print a Markdown table of the latency for each modality, image size and person count."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the data directory")
    parser.add_argument("--rounds", type=int, default=5, help="rounds of 12 frames per case")
    parser.add_argument("--busy", action="store_true", help="load one core with another process")
    options = parser.parse_args()
    simulator = Simulator.load(options.data, "validation")
    photo = read_photo(options.data / PERSON_PHOTO)
    pipeline = Pipeline(Config(device="cpu", mode="rgbd"))
    print("| Input | People | Detected | Median, ms | Mean, ms |\n|---|--:|--:|--:|--:|")
    with ExitStack() as stack:
        if options.busy:
            stack.callback(subprocess.Popen([sys.executable, "-c", "while True: pass"]).kill)
        for modality, size, person_count in product(("depth", "color"), IMAGE_SIZES, PERSON_COUNTS):
            camera = create_camera(*size)
            if modality == "depth":
                image = render_depth_image(simulator, camera, person_count)
            else:
                image = tile_photo(photo, *size, person_count)
            pipeline.reset()
            name = f"{modality}, {camera.width}x{camera.height}"
            case = create_tracking_case(pipeline, name, {modality: image, "camera": camera})
            run_interleaved([case], options.rounds)
            summary = case.compute_summary()
            latencies = f"{summary['median_ms']:.1f} | {summary['mean_ms']:.1f}"
            print(f"| {name} | {person_count} | {summary['people'][1]} | {latencies} |")


if __name__ == "__main__":
    main()

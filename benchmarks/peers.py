"""Time HumanNet against MediaPipe Pose and YOLO11n-pose in one process. See README.md."""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from timing import BenchmarkCase, run_interleaved

from humannet_ros import Camera, Config, Pipeline
from humannet_ros.inference.openvino_export import import_openvino
from humannet_ros.io.images.directories import open_depth_images
from humannet_ros.io.images.video_source import VideoSource
from humannet_ros.structures.frame import Frame
from humannet_ros.synthetic.scenes.turntable import Turntable

ONE_PERSON_PATH, FIVE_PEOPLE_PATH = "depth/people/ist_crowd", "depth/people/pcl_five_people"
WALKING_FRAME_NAMES = [f"{index:06d}" for index in (1, 2, 3, 4, 5, 6, 5, 4, 3, 2)]
"""One person walking, played forward and backward so that MediaPipe never loses its track."""
VIDEO_PATH = "color/multiview_video/SinglePerson/cam03.mp4"
OTHER_IMAGE_SIZES = ((320, 240), (1280, 720))
CORE_COUNT = len(os.sched_getaffinity(0))
REPORTED_PACKAGES = ("mediapipe", "ultralytics", "openvino", "onnxruntime", "numpy")


def create_depth_case(name: str, frames: list[Any], config: Config) -> BenchmarkCase:
    """Time `Pipeline.process` on the `depth` and `camera` of each of `frames`."""
    pipeline = Pipeline(config)
    return BenchmarkCase(
        f"HumanNet, {name}", lambda frame: len(pipeline.process(frame.depth, frame.camera)), frames
    )


def create_color_case(name: str, images: list[np.ndarray], config: Config) -> BenchmarkCase:
    """Time 3D tracking on RGB `images` at 30 Hz. The detector runs synchronously when it is due."""
    pipeline, frame_indices = Pipeline(replace(config, mode="color")), count()
    return BenchmarkCase(
        f"HumanNet, color video, {name}",
        lambda image: len(pipeline.process(color=image, stamp=next(frame_indices) / 30)),
        images,
    )


def create_mediapipe_case(name: str, images: list[np.ndarray]) -> BenchmarkCase:
    """Time the full model in video mode, where it tracks a person without running its detector."""
    import mediapipe

    pose = mediapipe.solutions.pose.Pose(static_image_mode=False, model_complexity=1)
    return BenchmarkCase(
        f"MediaPipe Pose full, video mode, {name}",
        lambda image: int(pose.process(image).pose_landmarks is not None),
        images,
    )


def create_yolo_cases(frame_directory: Path) -> list[BenchmarkCase]:
    """Time the network alone on every core, in each runtime, without pre- or postprocessing."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "yolo11n-pose.onnx"
        subprocess.run([sys.executable, Path(__file__).parent / "export_yolo.py", path], check=True)
        model = path.read_bytes()
    image = cv2.imread(str(frame_directory / "color/000000.jpg"))
    inputs = [cv2.dnn.blobFromImage(image, 1 / 255, swapRB=True)]
    core = import_openvino().Core()
    session_options = onnxruntime.SessionOptions()
    session_options.intra_op_num_threads = CORE_COUNT
    session = onnxruntime.InferenceSession(model, session_options, ["CPUExecutionProvider"])

    def create_openvino_case(precision: str) -> BenchmarkCase:
        properties = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": precision}
        properties |= {"INFERENCE_NUM_THREADS": CORE_COUNT, "ENABLE_HYPER_THREADING": True}
        compiled_model = core.compile_model(core.read_model(model), "CPU", properties)
        request = compiled_model.create_infer_request()

        def run_openvino(tensor: np.ndarray) -> None:
            request.infer(tensor, share_inputs=True, share_outputs=True)

        return BenchmarkCase(f"YOLO11n-pose, OpenVINO {precision}", run_openvino, inputs)

    def run_onnxruntime(tensor: np.ndarray) -> None:
        session.run(None, {"images": tensor})

    native_precision = core.get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name()
    return [
        *map(create_openvino_case, sorted({"f32", native_precision})),
        BenchmarkCase("YOLO11n-pose, ONNX Runtime", run_onnxruntime, inputs),
    ]


def resize_frame(frame: Frame, width: int, height: int) -> Frame:
    """Resample the depth image of `frame`, keeping its field of view."""
    camera = frame.camera
    x_scale, y_scale = width / camera.width, height / camera.height
    center = ((camera.cx + 0.5) * x_scale - 0.5, (camera.cy + 0.5) * y_scale - 0.5)
    depth = cv2.resize(frame.depth, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
    resized_camera = Camera(width, height, camera.fx * x_scale, camera.fy * y_scale, *center)
    return replace(frame, depth=depth, camera=resized_camera)


def time_first_result(frame_directory: Path) -> dict[str, float]:
    """Return the wall time of `humannet run` on one frame, with an empty and a warm cache."""
    command = [sys.executable, "-m", "humannet_ros.cli", "run", frame_directory]
    command += ["--device", "cpu", "--mode", "depth"]
    durations = {}
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"XDG_CACHE_HOME": cache, "NUMBA_CACHE_DIR": cache}
        for name in ("empty cache", "warm cache"):
            start_time = time.perf_counter()
            subprocess.run(command, env=environment, check=True, stderr=subprocess.DEVNULL)
            durations[name] = time.perf_counter() - start_time
    return durations


def compute_speedup(
    case: BenchmarkCase,
    expected_person_count: int,
    baselines: list[BenchmarkCase],
    statistic: Callable = np.median,
) -> float | None:
    """Return the speedup over the fastest baseline, or None if either side missed a person."""
    if min(case.person_counts) < expected_person_count:
        return None
    if any(0 in baseline.person_counts for baseline in baselines):
        return None
    return min(statistic(baseline.durations) for baseline in baselines) / statistic(case.durations)


def run_benchmarks(data_directory: Path, config: Config, round_count: int) -> dict[str, Any]:
    """Time every case, and return the results as a JSON object."""
    source = open_depth_images(data_directory / ONE_PERSON_PATH, color=True)
    frames = {frame.name: frame for frame in source if frame.name in WALKING_FRAME_NAMES}
    walking_frames = [frames[name] for name in WALKING_FRAME_NAMES]
    one_person = create_depth_case("one person, 640x480", walking_frames, config)
    group_frames = list(open_depth_images(data_directory / FIVE_PEOPLE_PATH))
    five_people = create_depth_case("five people, 640x480", group_frames, config)
    resized_cases = [
        create_depth_case(
            f"one person, {width}x{height}",
            [resize_frame(frame, width, height) for frame in walking_frames],
            config,
        )
        for width, height in OTHER_IMAGE_SIZES
    ]
    turntable = Turntable.load(data_directory)
    scenes = [turntable.sample_protocol_scene(index) for index in range(0, 50, 5)]
    default_networks = create_depth_case("turntable", scenes, config)
    paper_config = replace(config, architecture="paper")
    paper_networks = create_depth_case("turntable, the paper's networks", scenes, paper_config)
    video = [frame.color for frame in VideoSource(data_directory / VIDEO_PATH)][::2]
    videos = {
        "640x480": [frame.color for frame in walking_frames],
        "1080x1920": video + video[-2:0:-1],
    }
    color_cases = [create_color_case(name, images, config) for name, images in videos.items()]
    mediapipe_cases = [create_mediapipe_case(name, images) for name, images in videos.items()]
    yolo_cases = create_yolo_cases(data_directory / FIVE_PEOPLE_PATH)
    cases = [one_person, five_people, *yolo_cases, *resized_cases]
    cases += [default_networks, paper_networks, *color_cases, *mediapipe_cases]
    run_interleaved(cases, round_count)

    speedups = {
        "one person, against MediaPipe": compute_speedup(one_person, 1, mediapipe_cases[:1]),
        "five people, against the fastest YOLO": compute_speedup(five_people, 5, yolo_cases),
        "one person, against the HumanNet paper's networks": compute_speedup(
            default_networks, 1, [paper_networks]
        ),
    }
    for name, case, baseline in zip(videos, color_cases, mediapipe_cases, strict=True):
        speedup = compute_speedup(case, 1, [baseline], np.mean)  # a median would omit the detector
        speedups[f"color video, {name}, against MediaPipe"] = speedup
    return {
        "machine": f"{platform.machine()}, {CORE_COUNT} cores, HumanNet threads={config.threads}",
        "versions": {name: version(name) for name in REPORTED_PACKAGES},
        "times": {case.name: case.compute_summary() for case in cases},
        "speed_up": speedups,
        "first_result_s": time_first_result(data_directory / FIVE_PEOPLE_PATH),
    }


def print_results(results: dict[str, Any]) -> None:
    """Print the return value of `run_benchmarks` as Markdown."""
    print(results["machine"], *map(" ".join, results["versions"].items()), sep=", ")
    print("\n| | median, ms | mean, ms | p95, ms | people detected |\n|---|--:|--:|--:|--:|")
    for name, summary in results["times"].items():
        count_range = " to ".join(map(str, sorted(set(summary["people"] or ()))))
        latencies = " | ".join(f"{summary[f'{key}_ms']:.1f}" for key in ("median", "mean", "p95"))
        print(f"| {name} | {latencies} | {count_range} |")
    print()
    for name, ratio in results["speed_up"].items():
        print(f"- Speedup, {name}:", f"{ratio:.2f}x" if ratio else "none, as people were missed")
    for name, seconds in results["first_result_s"].items():
        print(f"- First result, {name}: {seconds:.1f} s")


def main() -> None:
    """Run the benchmarks, print the results, and optionally save them."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the data directory")
    parser.add_argument("--rounds", type=int, default=30, help="rounds of 12 calls per case")
    parser.add_argument("--threads", type=int, default=Config().threads, help="for HumanNet")
    parser.add_argument("--json", type=Path, help="also save the results to this file")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    config = Config(device="cpu", threads=options.threads)
    results = run_benchmarks(options.data, config, options.rounds)
    print_results(results)
    if options.json:
        options.json.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()

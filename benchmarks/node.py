"""Feed the installed node at 30 Hz over DDS, and report its output rate, latency and memory.

Run `make build`, then `tools/with-ros python benchmarks/node.py`. With `--mode rgbd` or
`--mode color` it plays real frames from HUMANNET_DATA, and needs `humannet download`.
"""

import argparse
import itertools
import os
import time
from pathlib import Path

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.time import Time
from scaling import IMAGE_SIZES, PERSON_COUNTS, create_camera, render_depth_image
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import MarkerArray

from driver import DEMO_MOUNT, Driver
from graph import Graph
from humannet_ros import Config
from humannet_ros.io.sources import open_source
from humannet_ros.msg import PersonArray
from humannet_ros.ros.dds_profiles import set_default_profile
from humannet_ros.ros.replay import create_color_messages, create_depth_messages, get_color_frame_id
from humannet_ros.structures.frame import Frame
from humannet_ros.synthetic.simulator import Simulator

ROOT = Path(__file__).resolve().parents[1]
FRAME_RATE = 30.0
WARM_UP_FRAMES = 30
RGBD_RECORDING, THREE_PEOPLE_INDICES = "depth/people/ist_crowd", range(114, 123)
RGBD_REPEAT_COUNT = 6  # per frame, because that recording is much slower than 30 Hz
OTHER_OUTPUT_TYPES = {
    f"humannet/{name}": PointCloud2 for name in ("obstacles", "predicted", "clearing", "bodies")
} | {"humannet/markers": MarkerArray, "/tf": TFMessage}


def start_publishing(graph: Graph, frames: list[Frame], mode: str) -> None:
    """Publish `frames` cyclically from a timer, stamped with the time of publication."""
    if mode != "depth":  # forward and backward, since keypoints are tracked between frames
        frames = frames + frames[-2:0:-1]
    streams = {}
    if mode != "color":
        streams["depth"] = [create_depth_messages(Header(frame_id=f.frame_id), f) for f in frames]
    if mode != "depth":
        streams["color"] = [
            create_color_messages(Header(frame_id=get_color_frame_id(f)), f) for f in frames
        ]
    create_publisher = graph.node.create_publisher
    image_publishers = {name: create_publisher(Image, f"{name}/image", 5) for name in streams}
    info_publishers = {n: create_publisher(CameraInfo, f"{n}/camera_info", 5) for n in streams}
    repeat_count = 1 if mode == "depth" else RGBD_REPEAT_COUNT
    indices = itertools.cycle(index // repeat_count for index in range(repeat_count * len(frames)))

    def publish_frame() -> None:
        index, stamp = next(indices), graph.node.get_clock().now().to_msg()
        for name, messages in streams.items():
            image, camera_info = messages[index]
            image.header.stamp = stamp
            info_publishers[name].publish(camera_info)
            image_publishers[name].publish(image)

    graph.node.create_timer(1 / FRAME_RATE, publish_frame)


def measure_node(
    graph: Graph, seconds: float, mode: str, threads: int, cameras: str = ""
) -> dict[str, float]:
    """Measure the node with its people, bodies, markers, TF and navigation clouds subscribed."""
    latencies_ms, person_counts = [], []
    diagnostics = graph.record_topic(DiagnosticArray, "/diagnostics")

    def list_color_statuses() -> list[dict[str, str]]:
        statuses = [s for array in diagnostics for s in array.status if s.name.endswith("color")]
        return [{"message": s.message} | {v.key: v.value for v in s.values} for s in statuses]

    def is_ready() -> bool:
        uses_color = any("using color" in status["message"] for status in list_color_statuses())
        return bool(latencies_ms) and (mode == "depth" or uses_color)

    def on_people(message: PersonArray) -> None:
        latency = graph.node.get_clock().now() - Time.from_msg(message.header.stamp)
        latencies_ms.append(latency.nanoseconds / 1e6)
        person_counts.append(len(message.people))

    def clear_samples() -> None:
        for samples in (latencies_ms, person_counts, diagnostics):
            samples.clear()

    graph.node.create_subscription(PersonArray, "humannet/people", on_people, 30)
    for topic, message_type in OTHER_OUTPUT_TYPES.items():
        graph.node.create_subscription(message_type, topic, lambda _: None, 30, raw=True)

    # With --crowds one image repeats, which must not count as a frozen camera.
    parameters = {"mode": mode, "threads": threads, "frozen_timeout": 0.0, "cameras": cameras}
    # A cold start imports torch to export the networks, which would inflate the memory.
    cold_node = graph.start_node("perception", **parameters)
    graph.spin_until(is_ready)
    cold_node.stop()
    stop_time = time.monotonic()
    graph.spin_until(lambda: time.monotonic() - stop_time > 1)  # drains its last messages
    clear_samples()
    node = graph.start_node("perception", **parameters)
    graph.spin_until(is_ready)
    clear_samples()
    graph.spin_until(lambda: len(latencies_ms) >= WARM_UP_FRAMES)

    clear_samples()
    start_time = time.monotonic()
    graph.spin_until(lambda: time.monotonic() - start_time >= seconds)
    paired = [float(s["paired_share"]) for s in list_color_statuses() if "paired_share" in s]
    return {
        **({"with color, %": 100 * np.mean(paired)} if mode == "rgbd" else {}),
        "people per frame": np.mean(person_counts),
        "output rate, Hz": len(latencies_ms) / (time.monotonic() - start_time),
        "median latency, ms": np.median(latencies_ms),
        "p95 latency, ms": np.percentile(latencies_ms, 95),
        "peak RSS, MB": node.read_memory_mb("VmHWM"),
    }


def measure_cameras(data_directory: Path, camera_count: int, seconds: float, threads: int) -> None:
    """Print the metrics of unsynchronized 640x480 depth cameras that each see five people.

    The cameras share one pose, so they overlap completely, which is the most work for the tracker.
    """
    camera, names = create_camera(640, 480), [f"camera{index}" for index in range(camera_count)]
    depth = render_depth_image(Simulator.load(data_directory, "validation"), camera, 5)
    with Graph() as graph:
        for name in names:
            frame = Frame(
                depth=np.rint(1000 * depth).astype(np.uint16), camera=camera, frame_id=name
            )
            Driver(graph, frame, rate=FRAME_RATE, mount=DEMO_MOUNT, topic_prefix=f"{name}/")
            time.sleep(1 / FRAME_RATE / camera_count)
        metrics = measure_node(graph, seconds, "depth", threads, cameras=",".join(names))
    metrics["per camera, Hz"] = metrics["output rate, Hz"] / camera_count
    print_metrics(metrics)


def print_metrics(metrics: dict[str, float]) -> None:
    """Print one metric per line."""
    for name, value in metrics.items():
        print(f"{name:20}{value:8.1f}")


def measure_scaling(data_directory: Path, seconds: float, threads: int) -> None:
    """Print a Markdown table for `scaling.py`'s depth scenes, by image size and person count."""
    simulator = Simulator.load(data_directory, "validation")
    for index, (size, person_count) in enumerate(itertools.product(IMAGE_SIZES, PERSON_COUNTS)):
        camera = create_camera(*size)
        depth_mm = np.rint(1000 * render_depth_image(simulator, camera, person_count))
        with Graph() as graph:
            start_publishing(
                graph, [Frame(depth=depth_mm.astype(np.uint16), camera=camera)], "depth"
            )
            metrics = measure_node(graph, seconds, "depth", threads)
        if not index:
            print("| Depth | People |", " | ".join(metrics), "|\n|---|" + "--:|" * 6)
        cells = (f"{value:.1f} |" for value in metrics.values())
        print(f"| {camera.width}x{camera.height} | {person_count} |", *cells)


def main() -> None:
    """Print the metrics. Latency is from publishing an image to receiving its PersonArray."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", nargs="?", type=Path)
    parser.add_argument("--mode", choices=("depth", "color", "rgbd"), default="depth")
    parser.add_argument("--seconds", type=float, default=20.0)
    parser.add_argument("--threads", type=int, default=Config().threads)
    parser.add_argument("--large-images", action="store_true", help="use config/large_images.xml")
    parser.add_argument("--crowds", type=Path, metavar="DATA", help="vary size and person count")
    parser.add_argument("--cameras", type=int, default=1, help="with --crowds: five people each")
    options = parser.parse_args()
    recording, indices = options.recording or ROOT / "resource" / "demo", range(100)
    if options.mode != "depth" and not options.recording:
        if not os.environ.get("HUMANNET_DATA"):
            parser.error("give a recording with color, or set HUMANNET_DATA")
        recording = Path(os.environ["HUMANNET_DATA"]) / RGBD_RECORDING
        indices = THREE_PEOPLE_INDICES
    if options.large_images:
        set_default_profile("large_images.xml")  # the node inherits it
    if options.crowds and options.cameras > 1:
        measure_cameras(options.crowds, options.cameras, options.seconds, options.threads)
        return
    if options.crowds:
        measure_scaling(options.crowds, options.seconds, options.threads)
        return
    source = open_source(recording, mode=options.mode)
    frames = list(itertools.islice(source, indices.start, indices.stop))
    with Graph() as graph:
        start_publishing(graph, frames, options.mode)
        metrics = measure_node(graph, options.seconds, options.mode, options.threads)
    print_metrics(metrics)


if __name__ == "__main__":
    main()

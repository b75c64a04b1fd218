"""Time tracking and the publication of each output over DDS, for five walking people.

Run `make build-all`, then `tools/with-ros python benchmarks/outputs.py`.
"""

import argparse
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import count, islice
from pathlib import Path

import numpy as np
from rclpy.time import Time
from std_msgs.msg import Header

from driver import DEMO_MOUNT
from graph import Graph, import_message_type
from humannet_ros import Pipeline
from humannet_ros.io.sources import open_source
from humannet_ros.ros.parameters import NodeConfig
from humannet_ros.ros.publishers.frame_result import FrameResult
from humannet_ros.ros.publishers.result_publisher import ResultPublisher
from humannet_ros.structures.perception import Perception
from humannet_ros.tracking.sensor_state import SensorState

ROOT = Path(__file__).resolve().parents[1]
PERSON_COUNT, FRAME_RATE, WARM_UP_FRAMES = 5, 30, 20
PACED_CASE = "all, paced at 30 Hz"
ROBOT_POSITION = np.array([0, 1.2, 0])
DEBUG_TOPICS = ("/observer/clipped", "/observer/debug_image")
"""Visualizations, which are rendered on a separate thread and are not timed."""


def generate_detections() -> Iterator[tuple[float, Perception]]:
    """Yield stamps and detections: copies of the demo's top-scoring person, walking in a circle."""
    frame = next(iter(open_source(ROOT / "resource" / "demo")))
    perception = Pipeline().perceive(frame.depth, frame.camera, fixed_from_camera=DEMO_MOUNT)
    template = replace(perception.people[0], score=0.95)
    forward, left, center = DEMO_MOUNT[0, :3], DEMO_MOUNT[1, :3], template.box.center
    template_position = (center @ forward) * forward + (center @ left) * left
    for frame_index in count():
        people, stamp = [], 1 + frame_index / FRAME_RATE
        for person_index in range(PERSON_COUNT):
            angle, transform = stamp + 2 * np.pi * person_index / PERSON_COUNT, np.eye(4)
            position = (3.5 + np.cos(angle)) * forward + np.sin(angle) * left
            transform[:3, 3] = position - template_position
            people.append(template.transformed(transform))
            _ = people[-1].box.axes  # fills the cached property, as the estimators do
        yield stamp, replace(perception, people=people)


class OutputBenchmark:
    """The tracker and the node's publishers, fed with synthetic detections."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._detections = graph, generate_detections()
        self._sensor_state, self._config = SensorState(), NodeConfig()
        self._publisher = ResultPublisher(graph.node)
        self.time_frames([], WARM_UP_FRAMES)  # creates the per-body topics
        published = graph.node.get_publisher_names_and_types_by_node("observer", "/")
        self.message_types = {
            topic: import_message_type(type_name)
            for topic, (type_name,) in published
            if topic not in ("/rosout", "/parameter_events", "/tf_static")
        }

    def time_frames(self, topics: list[str], frame_count: int, period: float = 0.0) -> np.ndarray:
        """Return (frame_count, 2) milliseconds of tracking and publishing, `topics` subscribed."""
        node, durations = self._graph.node, []
        subscriptions = [
            node.create_subscription(self.message_types[topic], topic, len, 1, raw=True)
            for topic in topics
        ]
        for stamp, detected in islice(self._detections, WARM_UP_FRAMES + frame_count):
            start_time = time.perf_counter()
            tracked = self._sensor_state.track_frame(detected, stamp, DEMO_MOUNT, self._config)
            tracked_time = time.perf_counter()
            header = Header(stamp=Time(seconds=stamp).to_msg(), frame_id="camera_optical_frame")
            result = FrameResult(
                perception=tracked,
                header=header,
                fixed_frame="odom",
                current_fixed_from_camera=DEMO_MOUNT,
                lookup_robot_center=lambda: ROBOT_POSITION,
            )
            self._publisher.publish(result, self._config)
            durations.append((tracked_time - start_time, time.perf_counter() - tracked_time))
            if period:
                time.sleep(max(start_time + period - time.perf_counter(), 0))
        for subscription in subscriptions:
            node.destroy_subscription(subscription)
        return 1e3 * np.array(durations[WARM_UP_FRAMES:])


def main() -> None:
    """Print a Markdown table of median times for each set of subscribed topics."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=200)
    frame_count = parser.parse_args().frames
    with Graph() as graph:
        benchmark = OutputBenchmark(graph)
        all_topics = list(benchmark.message_types)
        hri_topics = [topic for topic in all_topics if topic.startswith("/humans/")]
        other_topics = [topic for topic in all_topics if topic not in hri_topics]
        optional_topics = [*hri_topics, "/people", "/observer/detections"]
        cases = {"nothing": []} | {t.replace("/observer", "~"): [t] for t in other_topics}
        cases["/humans/..."] = hri_topics
        cases["all except debug and optional topics"] = [
            topic for topic in all_topics if topic not in (*DEBUG_TOPICS, *optional_topics)
        ]
        cases["all except debug topics"] = [t for t in all_topics if t not in DEBUG_TOPICS]
        cases["all, back to back"] = cases[PACED_CASE] = all_topics
        print("| Subscribed | Tracking, ms | Outputs, ms | Total, ms |\n|---|---|---|---|")
        for name, topics in cases.items():
            period = 1 / FRAME_RATE if name == PACED_CASE else 0.0
            durations = benchmark.time_frames(topics, frame_count, period)
            medians = [*np.median(durations, axis=0), np.median(durations.sum(axis=1))]
            print(f"| {name} |", *(f"{median:.2f} |" for median in medians))


if __name__ == "__main__":
    main()

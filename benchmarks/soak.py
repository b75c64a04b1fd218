"""Run the installed node at 30 Hz through repeated faults, and report recovery time and memory.

Run `make build-all`, then `tools/with-ros python benchmarks/soak.py`. The exit status is 1 if the
node exits, logs a traceback, leaks memory, or takes over a second to recover.
"""

import argparse
import itertools
import multiprocessing
import time
from collections import defaultdict
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
from std_msgs.msg import Bool

from driver import DEMO_MOUNT, Driver, halve_resolution, render_empty_room
from graph import Graph
from humannet_ros.io.sources import open_source
from humannet_ros.msg import PersonArray
from humannet_ros.ros.dds_profiles import set_default_profile
from humannet_ros.ros.publishers.result_publisher import RESULT_TOPICS

ROOT = Path(__file__).resolve().parents[1]
FRAME_RATE = 30
FAULTS = ("camera killed", "frames corrupted", "resolution changed", "TF dropped", "lens covered")
FAULT_SECONDS, PEOPLE_SECONDS, EMPTY_SECONDS = 3, 1.5, 10
MAX_RECOVERY_SECONDS = 1.0
MAX_MEMORY_GROWTH_MB = 10.0  # from the second quarter of the run to the last


def corrupt_frame(driver: Driver, rng: np.random.Generator) -> None:
    """Apply one random driver or transport fault to the next frame."""
    image = driver.image
    match rng.integers(5):
        case 0:
            image.data = image.data[: rng.integers(len(image.data))]
        case 1:
            image.encoding = "rgb8"
        case 2:
            image.width = int(rng.integers(2**32))
        case 3:
            driver.info.k = np.zeros(9)
        case _:
            memoryview(image.data)[:] = rng.bytes(len(image.data))


def run_camera(commands: Connection) -> None:
    """Publish the scene last received on `commands`, and reply with its start time."""
    set_default_profile("large_images.xml")
    demo_frames = list(open_source(ROOT / "resource" / "demo"))
    people_frames = {False: [halve_resolution(frame) for frame in demo_frames], True: demo_frames}
    empty_frames = {key: render_empty_room(frames[0]) for key, frames in people_frames.items()}
    frame_indices = itertools.cycle([*range(len(demo_frames)), *reversed(range(len(demo_frames)))])
    rng, scene, full_resolution = np.random.default_rng(0), "empty", False
    with Graph() as graph:
        # The graph never spins, so the driver's timer never fires.
        driver = Driver(graph, empty_frames[full_resolution])
        for index in itertools.count():
            if commands.poll() or not index:
                scene, full_resolution = commands.recv()
                commands.send(time.time())
            frame = empty_frames[full_resolution]
            if scene == "people":
                frame = people_frames[full_resolution][next(frame_indices)]
            elif scene == "lens covered":
                frame = replace(frame, depth=0 * frame.depth)
            driver.set_frame(frame)
            driver.mount = None if scene == "TF dropped" else DEMO_MOUNT
            if scene == "frames corrupted":
                corrupt_frame(driver, rng)
            driver.publish_frame()
            time.sleep(-time.monotonic() % (1 / FRAME_RATE))


class SoakTest:
    """The node, a camera in a separate process, and subscribers to every output."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._is_healthy, self._last_tracked_stamp = graph, False, 0.0
        self.frame_count = 0
        self.node = graph.start_node("perception")
        graph.node.create_subscription(PersonArray, "humannet/people", self._on_people, 30)
        graph.node.create_subscription(Bool, "humannet/healthy", self._on_healthy, 5)
        for topic, message_type in RESULT_TOPICS.items():
            if topic != "~/people":
                graph.node.create_subscription(
                    message_type, f"humannet{topic[1:]}", len, 5, raw=True
                )
        self._start_camera()

    def measure_recovery(self, *, full_resolution: bool = False) -> float:
        """Show people; return the seconds until the node is healthy and has a velocity in odom."""
        start_time = self._set_scene("people", full_resolution=full_resolution)
        self._graph.spin_until(lambda: self._is_healthy and self._last_tracked_stamp >= start_time)
        return time.time() - start_time

    def inject_fault(self, fault: str) -> float:
        """Apply `fault`, then normal input; return the recovery time in seconds."""
        if fault == "camera killed":
            self.kill_camera()
            self._spin_for(FAULT_SECONDS)
            self._start_camera()
        elif fault != "resolution changed":
            self._set_scene(fault)
            self._spin_for(FAULT_SECONDS)
        if fault in ("camera killed", "lens covered") and self._is_healthy:
            raise RuntimeError(f"~/healthy stayed true with the {fault}")
        recovery_time = self.measure_recovery(full_resolution=fault == "resolution changed")
        self._spin_for(PEOPLE_SECONDS - recovery_time)
        self._set_scene("empty")
        self._spin_for(EMPTY_SECONDS)
        return recovery_time

    def kill_camera(self) -> None:
        self._camera.kill()
        self._camera.join()

    def _start_camera(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._commands, child_connection = context.Pipe()
        self._camera = context.Process(target=run_camera, args=(child_connection,), daemon=True)
        self._camera.start()

    def _set_scene(self, scene: str, *, full_resolution: bool = False) -> float:
        self._commands.send((scene, full_resolution))
        self._graph.spin_until(self._commands.poll)
        return self._commands.recv()

    def _spin_for(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        self._graph.spin_until(lambda: time.monotonic() > deadline)

    def _on_healthy(self, message: Bool) -> None:
        self._is_healthy = message.data

    def _on_people(self, message: PersonArray) -> None:
        self.frame_count += 1
        if message.header.frame_id == "odom" and any(p.velocity_valid for p in message.people):
            self._last_tracked_stamp = message.header.stamp.sec + message.header.stamp.nanosec / 1e9


def main() -> None:
    """Print a line for each injected fault, then a summary."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30.0)
    duration = 60 * parser.parse_args().minutes
    recovery_times, memory_mb = defaultdict(list), []
    with Graph() as graph:
        test = SoakTest(graph)
        test.measure_recovery()
        start_time, faults = time.monotonic(), itertools.cycle(FAULTS)
        while (elapsed := time.monotonic() - start_time) < duration:
            fault = next(faults)
            recovery_times[fault].append(test.inject_fault(fault))
            memory_mb.append(test.node.read_memory_mb("VmRSS"))
            print(
                f"{elapsed:5.0f} s  {fault:19} recovered in {recovery_times[fault][-1]:.2f} s  "
                f"{memory_mb[-1]:.1f} MB  {test.frame_count} frames",
                flush=True,
            )
        test.kill_camera()
        exit_status, error_count = test.node.stop(), test.node.log.count("Traceback")
    _, second_quarter, _, last_quarter = np.array_split(memory_mb, 4)
    growth_mb = np.median(last_quarter) - np.median(second_quarter)
    for fault, times in recovery_times.items():
        median, maximum = np.median(times), max(times)
        print(f"{fault}, {len(times)} times: median {median:.2f} s, max {maximum:.2f} s")
    print(f"memory grew {growth_mb:.1f} MB; {error_count} tracebacks; exit status {exit_status}")
    is_slow = max(map(max, recovery_times.values())) > MAX_RECOVERY_SECONDS
    raise SystemExit(
        bool(exit_status or error_count or growth_mb > MAX_MEMORY_GROWTH_MB or is_slow)
    )


if __name__ == "__main__":
    main()

"""Writes datasets in parallel. The output bytes do not depend on the number of workers."""

import json
import multiprocessing
import signal
import tempfile
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from humannet_ros.atomic import name_write_errors
from humannet_ros.datasets.ground_truth import (
    GROUND_TRUTH_DIRECTORY,
    format_sequence_name,
    write_ground_truth,
    write_manifest,
)
from humannet_ros.datasets.presets import RIG_PRESETS, SEQUENCE_PRESETS
from humannet_ros.errors import ConfigError
from humannet_ros.geometry.transforms import invert_transform
from humannet_ros.io.bags.writer import BagWriter
from humannet_ros.io.calibration.camera_file import CAMERA_FILE
from humannet_ros.io.images.exr import write_exr
from humannet_ros.structures.frame import Frame
from humannet_ros.synthetic.dataset_spec import DatasetSpec, LabeledFrame
from humannet_ros.synthetic.scenarios.world import SimulatedFrame

ProgressWrapper = Callable[[Iterable[Any]], Iterable[Any]]
_BAG_NAME = "depth"  # a fixed MCAP file name makes the bytes independent of the output path
_ROBOT_FRAME = "base_link"
_TASKS_PER_WORKER = 8  # bounds the results held in memory
_worker_task: Callable[[int], Any]  # set in each worker process


@dataclass(frozen=True)
class DatasetWriter:
    """Writes one dataset.

    Attributes:
        spec: The dataset's content.
        as_bag: Whether to store depth in a bag instead of OpenEXR files.
        count: Number of scenes or sequences.
        max_sequence_frames: Frame limit of each camera; None writes whole sequences.
    """

    spec: DatasetSpec
    as_bag: bool
    count: int
    max_sequence_frames: int | None = None

    def write(self, directory: Path, worker_count: int, progress: ProgressWrapper = iter) -> None:
        """Write the dataset to `directory`, which stays empty if an error occurs.

        Args:
            directory: Must be empty; it is created if missing.
            worker_count: Number of processes that generate scenes or sequences.
            progress: Wraps the iterable of completed scenes or sequences.
        """
        if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
            raise ConfigError(f"{directory} exists already; give a new or empty output directory")
        self.spec.load()
        with name_write_errors(directory):
            directory.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=directory) as staging:
                self._write_files(Path(staging), min(worker_count, self.count), progress)
                _move_contents(Path(staging), directory)

    def _write_files(self, directory: Path, worker_count: int, progress: ProgressWrapper) -> None:
        has_sequences = self.spec.preset in SEQUENCE_PRESETS
        # Send an unloaded spec: workers load in parallel, but unpickle one at a time.
        writer = replace(self, spec=replace(self.spec)) if worker_count > 1 else self
        write_item = DatasetWriter._write_sequence if has_sequences else DatasetWriter._write_scene
        task = partial(write_item, writer, directory)
        with closing(_map_ordered(task, self.count, worker_count)) as results:
            if not has_sequences:
                self._write_scenes(directory, progress(results))
            elif len(list(progress(results))) > 1 and self.spec.preset not in RIG_PRESETS:
                self._write_manifest(directory, films=self.count)

    def _write_manifest(self, directory: Path, **fields: Any) -> None:
        spec = self.spec
        manifest = {
            "preset": spec.preset,
            "seed": spec.seed,
            "split": spec.split,
            "motion": spec.motion.resolve().name if spec.motion else None,
            "all_clips": spec.all_clips,
        }
        (directory / GROUND_TRUTH_DIRECTORY).mkdir(exist_ok=True)
        write_manifest(directory / GROUND_TRUTH_DIRECTORY, manifest | fields)

    def _write_scene(self, directory: Path, index: int) -> Frame:
        return self._write_frame_files(directory, self.spec.generate_scene(index))

    def _write_scenes(self, directory: Path, frames: Iterable[Frame]) -> None:
        """Write the files that independent scenes share: the bag or camera file, and a manifest."""
        with self._open_bag(directory) as bag:
            for index, frame in enumerate(frames):
                if bag:
                    bag.write_frame(frame)
                elif not index:
                    _write_camera_file(directory, frame)
        self._write_manifest(directory, frames=self.count)

    def _write_sequence(self, directory: Path, sequence_index: int) -> None:
        """Write a sequence. A rig has one bag, and each camera's other files in a subdirectory."""
        if self.count > 1:
            directory /= format_sequence_name(sequence_index)
        frame_counts: Counter[str] = Counter()
        actions: list[dict[str, Any]] = []
        with self._open_bag(directory) as bag:
            for simulated in self.spec.simulate_sequence(sequence_index):
                index = frame_counts[simulated.camera_name]
                if index == self.max_sequence_frames:
                    break
                frame_counts[simulated.camera_name] += 1
                camera_directory = directory / simulated.camera_name
                labeled_frame = self.spec.label_frame(index, simulated)
                frame = self._write_frame_files(camera_directory, labeled_frame)
                _extend_actions(actions, index, simulated.actions)
                if bag and frame.camera_name:
                    _write_rig_frame(bag, frame, simulated)
                elif bag:
                    bag.write_frame(frame)
                elif not index:
                    _write_camera_file(camera_directory, frame)
        fields = {"actions": actions} if actions else {}
        for camera_name, frame_count in frame_counts.items():
            self._write_manifest(
                directory / camera_name, rate=simulated.rate, frames=frame_count, **fields
            )

    def _write_frame_files(self, directory: Path, labeled_frame: LabeledFrame) -> Frame:
        """Write the per-frame files. Any worker may call this."""
        frame, ground_truth = labeled_frame
        (directory / GROUND_TRUTH_DIRECTORY).mkdir(parents=True, exist_ok=True)
        write_ground_truth(directory / GROUND_TRUTH_DIRECTORY / f"{frame.name}.npz", ground_truth)
        if not self.as_bag and frame.depth is not None:
            (directory / "depth").mkdir(exist_ok=True)
            write_exr(directory / "depth" / f"{frame.name}.exr", frame.depth)
        return frame

    @contextmanager
    def _open_bag(self, directory: Path) -> Iterator[BagWriter | None]:
        """Yield the writer of a bag whose files end up in `directory`, or None unless `as_bag`."""
        if not self.as_bag:
            yield None
            return
        with BagWriter(directory / _BAG_NAME) as bag:
            yield bag
        _move_contents(directory / _BAG_NAME, directory)
        (directory / _BAG_NAME).rmdir()


def _write_camera_file(directory: Path, frame: Frame) -> None:
    assert frame.camera is not None
    (directory / CAMERA_FILE).write_text(json.dumps(asdict(frame.camera)) + "\n")


def _write_rig_frame(bag: BagWriter, frame: Frame, simulated: SimulatedFrame) -> None:
    """Write a frame with a robot's TF tree: a moving base, and the cameras fixed to it."""
    robot_from_camera = invert_transform(simulated.odom_from_robot) @ simulated.odom_from_camera
    bag.write_static_transform(simulated.stamp, _ROBOT_FRAME, frame.frame_id, robot_from_camera)
    bag.write_pose(simulated.stamp, _ROBOT_FRAME, simulated.odom_from_robot)
    bag.write_frame(replace(frame, fixed_from_camera=None))


def _extend_actions(actions: list[dict[str, Any]], frame_index: int, labels: Iterable[str]) -> None:
    """Add each person's label in frame `frame_index` to `actions`, the manifest's frame ranges."""
    for person_index, label in enumerate(labels):
        key = {"person": person_index, "action": label}
        previous = (key | {"last_frame": frame_index - 1}).items()
        if ongoing := next((action for action in actions if previous <= action.items()), None):
            ongoing["last_frame"] = frame_index
        elif label:
            actions.append(key | {"first_frame": frame_index, "last_frame": frame_index})


def _move_contents(source: Path, target: Path) -> None:
    for path in list(source.iterdir()):
        path.rename(target / path.name)


def _map_ordered(
    task: Callable[[int], Any], count: int, worker_count: int
) -> Generator[Any, None, None]:
    """Yield `task(index)` for each index below `count` in order, with a bounded queue."""
    if worker_count == 1:
        yield from map(task, range(count))
        return
    pool = ProcessPoolExecutor(
        worker_count, multiprocessing.get_context("spawn"), _initialize_worker, (task,)
    )
    try:
        pending: deque[Future[Any]] = deque()
        for index in range(count):
            pending.append(pool.submit(_run_task, index))
            if len(pending) == _TASKS_PER_WORKER * worker_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _initialize_worker(task: Callable[[int], Any]) -> None:
    global _worker_task  # noqa: PLW0603
    _worker_task = task
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent process handles Ctrl-C


def _run_task(index: int) -> Any:
    return _worker_task(index)

"""Feeds a recorded input to the pipeline with its poses and stamps, and reports its problems."""

import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from humannet_ros.cli.download import download_missing_models
from humannet_ros.cli.fault_isolation import FaultIsolator
from humannet_ros.cli.input_options import InputOptions
from humannet_ros.cli.terminal import print_message
from humannet_ros.config import Config
from humannet_ros.errors import ConfigError, HumanNetError, InputError, SetupError, WeightsError
from humannet_ros.io.bags.camera_poses import add_camera_poses
from humannet_ros.io.bags.rig_frame import RigFrame, select_rig_frame
from humannet_ros.io.bags.source import BagSource
from humannet_ros.io.camera_monitor import CameraMonitor
from humannet_ros.io.frame_source import ColorError
from humannet_ros.io.images.directories import get_input_directory
from humannet_ros.io.images.image_sources import DepthImageSource, PhotoSource
from humannet_ros.io.images.video_source import VideoSource
from humannet_ros.io.prefetch import prefetch_items
from humannet_ros.io.sources import open_source
from humannet_ros.pipeline.health import HealthLimits
from humannet_ros.pipeline.pipeline import Pipeline
from humannet_ros.structures.frame import Frame
from humannet_ros.structures.perception import Perception
from humannet_ros.structures.person import Person

EXIT_SKIPPED_FRAMES = 3
"""Exit status of a command that finished, but had skipped or faulty frames."""
_MIN_RATE, _MAX_RATE = 0.1, 1000.0  # Hz
_RELATED_DIRECTORY = re.compile(r"(aligned_)?depth|colou?r|rgb|truth", re.IGNORECASE)
_RELATED_FILE = re.compile(r"(color_)?camera\.json|labels\.json|boxes\.json", re.IGNORECASE)


class Playback:
    """Plays a bag or a video at its stamps, and image files at `rate`.

    Args:
        path: The input.
        options: How it is read.
        mode: `Config.mode`.
        multi_camera: The caller can handle the frames of several cameras.
        as_sequence: Track a directory of photos too, as the frames of one camera.

    Attributes:
        images: One file per frame, in order; empty for a bag or a video.
        camera_rates: Mean frames per second of each camera, by `Frame.camera_name`.
        fixed_frame: The TF name of the target frame of `Frame.fixed_from_camera`.
        files: The input's files, including those that are not read.
        rate: The highest of `camera_rates`.
        modality: What is read: "depth", "color" or "rgbd".
        topics: A bag's image topics, by "depth" and "color".
        tracking: Whether the frames are tracked.
        skipped_count: Number of unusable images so far.
        faulty_count: Number of frames so far with a `Perception.fault` and no people.
        warnings: The other warnings printed so far, including each distinct fault.
    """

    def __init__(
        self,
        path: Path,
        options: InputOptions,
        mode: str,
        *,
        multi_camera: bool = False,
        as_sequence: bool = False,
    ) -> None:
        self._path, self._options = path, options
        requests = options.list_camera_requests()
        if len(requests) > 1 and not multi_camera:
            raise ConfigError(
                "a report and its labels refer to the images of one camera, but the topic options "
                f"name {len(requests)}; evaluate each camera separately, or track with all of them "
                "in `humannet run`"
            )
        self.skipped_count = self.faulty_count = self._processed_count = 0
        self.warnings: list[str] = []
        self._faults: list[str] = []
        self._pipeline: Pipeline | None = None
        self._read_count = 0  # on the reader thread; includes unusable frames
        self._frame_index = 0  # `_read_count` at the frame that was yielded last
        if options.rate is not None and not _MIN_RATE <= options.rate <= _MAX_RATE:
            raise ConfigError(
                f"--rate must be between {_MIN_RATE} and {_MAX_RATE}, not {options.rate}"
            )
        self._source = source = open_source(
            path,
            mode=mode,
            on_bad_frame=self._report_bad_frame,
            on_note=self._add_warning,
            cameras=requests,
            lens=options.lens,
        )
        if options.rate and isinstance(source, (BagSource, VideoSource)):
            raise ConfigError(f"--rate is for image files, but {path} has stamps")
        is_sequence = source.is_sequence or as_sequence
        if options.rate and not is_sequence:
            raise ConfigError(
                "--rate is for a sequence of frames, and photos are never tracked; "
                "put the images in color/, beside a camera.json"
            )
        self.files = [*source.files, *list_related_files(path)]
        self.rate, self.modality = options.rate or source.rate, source.modality
        self.images = source.images if isinstance(source, (DepthImageSource, PhotoSource)) else []
        self.tracking = is_sequence and not options.no_tracking
        self.topics = source.topics if isinstance(source, BagSource) else {}
        self._cameras = source.cameras if isinstance(source, BagSource) else []
        self.camera_rates = {each.name: each.primary.rate for each in self._cameras} or {
            "": self.rate
        }
        self.fixed_frame = options.fixed_frame.lstrip("/")
        self._rig_frame: RigFrame | None = None
        if isinstance(source, BagSource) and len(requests) > 1 and self.tracking:
            self._rig_frame = self._select_rig_frame(source)
            self.fixed_frame = self._rig_frame.name
        self._monitor = CameraMonitor(self.camera_rates)
        self._last_frame_names: dict[str, str] = {}  # by camera
        self._stalled_names: list[str] = []

    def __len__(self) -> int:
        return len(self._source)

    def describe_cameras(self) -> list[str]:
        """Return the name and the topics of each of several cameras."""
        return [
            f"Camera {camera.name}: {' and '.join(stream.topic for stream in camera.streams)}"
            for camera in self._cameras
            if camera.name
        ]

    def resolve_mode(self, config: Config) -> tuple[Config, "Playback"]:
        """Resolve `config.mode`, download its models, and return the config and its playback.

        If the download fails, only `auto` continues, with depth only, if every camera has depth.
        """
        mode = config.mode if self.modality == "rgbd" else self.modality
        try:
            if mode != "depth":
                download_missing_models(config.models)
        except WeightsError as error:
            if mode != "auto" or not all(camera.depth for camera in self._cameras):
                raise
            playback = Playback(
                self._path, self._options, "depth", multi_camera=True, as_sequence=self.tracking
            )
            playback._add_warning(f"Running on depth only, as with --mode depth: {error}")
            return replace(config, mode="depth"), playback
        return replace(config, mode=mode), self

    @contextmanager
    def open_frames(self) -> Iterator[Iterator[Frame]]:
        """Prefetch the usable frames. Those of a bag have the camera pose from its TF."""

        def track_index(indexed_frames: Iterable[tuple[int, Frame]]) -> Iterator[Frame]:
            for index, frame in indexed_frames:
                self._frame_index = index
                yield frame

        with prefetch_items(self._read_indexed_frames()) as indexed_frames:
            yield track_index(indexed_frames)

    def process_frame(self, pipeline: Pipeline, frame: Frame) -> Perception:
        """Return the result of the frame that `open_frames` yielded last."""
        self._configure_pipeline(pipeline)
        return self._finish_frame(frame, pipeline.perceive_frame(self._set_stamp(frame)))

    def process_frames(
        self, pipeline: Pipeline, frames: Iterable[Frame]
    ) -> Generator[tuple[Frame, Perception], None, None]:
        """Yield each of `frames` with its result; the pipeline reads a few frames ahead."""
        self._configure_pipeline(pipeline)

        def prepare_frame(frame: Frame) -> tuple[Frame, Frame]:
            # The writers draw the stored depth, so they need the scale that the pipeline uses.
            depth_scale = pipeline.config.depth_scale or frame.depth_scale
            return replace(frame, depth_scale=depth_scale), self._set_stamp(frame)

        isolator = FaultIsolator(map(prepare_frame, frames), len(self.camera_rates))
        with closing(isolator.perceive_frames(pipeline)) as results:
            for frame, perception in results:
                self._report_stalled_cameras(frame)
                yield frame, self._finish_frame(frame, perception)

    def get_stamp(self, frame: Frame) -> float:
        """Return the time in seconds of the frame that `open_frames` yielded last."""
        return self._frame_index / self.rate if frame.stamp is None else frame.stamp

    def check_faults(self) -> None:
        """Raise `InputError` if every processed frame had a fault and no people."""
        if self.faulty_count and self.faulty_count == self._processed_count:
            raise InputError(f"{self._path} has no usable frame: {'; '.join(self._faults)}")

    def _read_indexed_frames(self) -> Generator[tuple[int, Frame], None, None]:
        source, options = self._source, self._options
        frames: Iterable[Frame] = source
        if isinstance(source, BagSource):
            frames = add_camera_poses(
                source, options.fixed_frame, self._report_missing_pose, self._rig_frame
            )
        for frame in frames:
            yield self._read_count, frame
            self._read_count += 1

    def _select_rig_frame(self, source: BagSource) -> RigFrame:
        for camera in source.cameras:
            if not camera.frame_id:
                raise SetupError(
                    f"the images on {camera.primary.topic} have no frame_id, so TF cannot relate "
                    f"camera {camera.name} to the others; set --optical-frame for each camera"
                )
        frame_ids = {camera.name: camera.frame_id for camera in source.cameras}
        with closing(source.read_transforms()) as messages:
            rig_frame = select_rig_frame(messages, frame_ids, self.fixed_frame)
        if rig_frame.error:
            self._add_warning(
                f"The cameras' own motion is unknown, so they are tracked in {rig_frame.name!r}: "
                f"{rig_frame.error}"
            )
        return rig_frame

    def _report_stalled_cameras(self, frame: Frame) -> None:
        """Warn about each camera that has stopped or resumed by the time of `frame`."""
        self._monitor.add_frame(frame)
        self._last_frame_names[frame.camera_name] = frame.name
        stalled_names = self._monitor.list_stalled_cameras()
        if frame.camera_name in self._stalled_names:
            self._add_warning(
                f"camera {frame.camera_name} delivers images from {self._monitor.time:.1f} s onward"
            )
        for name in stalled_names:
            if name not in self._stalled_names:
                last_name = self._last_frame_names.get(name)
                state = (
                    f"has stopped after its frame {last_name}" if last_name else "has not started"
                )
                self._add_warning(f"camera {name} {state}; the other cameras continue")
        self._stalled_names = stalled_names

    def _configure_pipeline(self, pipeline: Pipeline) -> None:
        if pipeline is not self._pipeline:
            self._pipeline = pipeline
            # A simulator at rest repeats its image exactly.
            is_simulated = isinstance(self._source, BagSource) and self._source.has_simulated_time
            limits = HealthLimits(frozen_timeout=0) if is_simulated else HealthLimits()
            pipeline.configure(pipeline.config, limits)

    def _set_stamp(self, frame: Frame) -> Frame:
        """The pipeline tracks exactly the frames that have a stamp."""
        return replace(frame, stamp=self.get_stamp(frame) if self.tracking else None)

    def _finish_frame(self, frame: Frame, perception: Perception) -> Perception:
        """Record a fault, clear velocities from an assumed rate, and undo a photo's downscaling."""
        people, fault = perception.people, perception.fault
        self._processed_count += 1
        self.faulty_count += bool(fault and not people)
        subject = f"camera {frame.camera_name}, " if frame.camera_name else ""
        if fault and subject + fault not in self._faults:
            self._faults.append(subject + fault)
            self._add_warning(f"{subject}frame {frame.name}: {fault}")
        if frame.stamp is None and not self._options.rate:
            people = list(map(_clear_velocity, people))
        if (factor := frame.downscale_factor) > 1:
            people = [replace(each, pixels=(each.pixels + 0.5) * factor - 0.5) for each in people]
        return replace(perception, people=people)

    def _report_bad_frame(self, error: HumanNetError) -> None:
        self.skipped_count += 1
        if isinstance(error, ColorError):
            print_message(f"skipped the color image: {error}", style="yellow")
        else:
            self._read_count += 1
            print_message(f"skipped: {error}", style="yellow")

    def _report_missing_pose(self, error: HumanNetError) -> None:
        if self.tracking:
            self._add_warning(f"The camera's own motion is unknown: {error}")

    def _add_warning(self, message: str) -> None:
        self.warnings.append(message)
        print_message(message, style="yellow")


def list_related_files(path: Path) -> list[Path]:
    """List the images, calibrations and labels of the recording that `path` is or belongs to."""
    directory = get_input_directory(path)
    # The directories beside a lone file are not part of it.
    is_recording = path.is_dir() or directory != path.absolute().parent
    files = []
    for entry in directory.glob("*"):
        if _RELATED_FILE.fullmatch(entry.name):
            files.append(entry)
        elif is_recording and _RELATED_DIRECTORY.fullmatch(entry.name):
            files += entry.glob("*")
    return files


def _clear_velocity(person: Person) -> Person:
    motion = person.motion and replace(person.motion, velocity=np.zeros(3), velocity_valid=False)
    return replace(person, motion=motion)

"""The doctor's checks of one camera: images, calibration, TF and timing."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from humannet_ros.cli.doctor.calibration_checks import (
    check_color_calibration,
    check_color_transform,
    check_depth_calibration,
)
from humannet_ros.cli.doctor.rig_checks import CameraObservations, PeopleSample
from humannet_ros.cli.doctor.stream_capture import StreamCapture
from humannet_ros.cli.doctor.topic_selection import CameraTopics
from humannet_ros.cli.doctor.topic_source import TopicSource
from humannet_ros.diagnostics.remedies import MISSING_FRAME_ID
from humannet_ros.diagnostics.timing import check_pairing, check_timing
from humannet_ros.errors import InputError
from humannet_ros.geometry.camera import Camera
from humannet_ros.geometry.transform_buffer import CACHE_DURATION, TransformError
from humannet_ros.io.calibration.camera_file import match_camera_to_image
from humannet_ros.messages.camera_info import decode_camera_info
from humannet_ros.messages.encodings import decode_color, decode_depth
from humannet_ros.messages.presets import resolve_lens
from humannet_ros.pipeline.health import HealthLimits, ImageHealthCheck
from humannet_ros.pipeline.pipeline import Pipeline
from humannet_ros.pipeline.setup_checks import check_optical_frame
from humannet_ros.structures.diagnostic import Diagnostic, Level
from humannet_ros.structures.frame import Frame


@dataclass(frozen=True, kw_only=True)
class CameraCheckOptions:
    """The launch arguments to check with, and the seconds to listen for."""

    mode: str = "auto"
    lens: str = "auto"
    fixed_frame: str = "odom"
    optical_frame: str = ""
    depth_scale: float = 0.0
    duration: float = 3.0


class CameraCheck:
    """The checks of one camera. Fill its `captures`, then call `run_checks`.

    Depth images go through `pipeline` if there is one, so their faults are exactly the node's.

    Attributes:
        captures: Receives the messages of each topic; the first is the primary image stream.
    """

    def __init__(
        self,
        source: TopicSource,
        options: CameraCheckOptions,
        topics: CameraTopics,
        first_messages: dict[str, Any],
        pipeline: Pipeline | None,
    ) -> None:
        self._source, self._options, self._topics = source, options, topics
        self._first_messages, self._pipeline = first_messages, pipeline
        self._is_simulated = "/clock" in source.topic_types
        self._limits = HealthLimits(frozen_timeout=0) if self._is_simulated else HealthLimits()
        self._depth, self._color = StreamCapture(decode_depth), StreamCapture(decode_color)
        self._infos = StreamCapture()
        self._primary = self._depth if topics.depth else self._color
        if topics.depth in first_messages:
            with suppress(InputError):  # a decoder's slow first call would lose frames
                decode_depth(first_messages[topics.depth])
        captures = {topics.depth: self._depth, topics.info: self._infos, topics.color: self._color}
        self.captures = {topic: capture for topic, capture in captures.items() if topic}
        self._people_samples: list[PeopleSample] = []

    def run_checks(self) -> Iterator[Diagnostic]:
        if self._topics.depth:
            yield from self._check_depth()
        for topic in self.captures:
            yield from self._source.check_qos(topic)
        if self._primary.times:
            yield from self._check_tf()
        if self._topics.color:
            yield from self._check_color()
        uses_wall_clock = not (self._source.bag_path or self._is_simulated)
        yield from check_timing(self._primary.times, self._infos.times, check_clock=uses_wall_clock)
        yield from check_pairing(self._depth.times, self._color.times)

    @property
    def has_only_color(self) -> bool:
        """Whether color images have arrived, from a camera without depth."""
        return not self._topics.depth and self._color.latest_image is not None

    def detect_color_people(self, pipeline: Pipeline) -> None:
        """Add the people in the color images to the observations, if the camera is calibrated."""
        if (info := self._first_messages.get(self._topics.color_info)) is None:
            return
        pipeline.reset()
        with suppress(InputError):  # `run_checks` reports it
            camera = decode_camera_info(info, resolve_lens(self._topics.color, self._options.lens))
            for rgb, stamp in self._color.decode_samples():
                own_camera = match_camera_to_image(rgb, camera, "the color image")
                self._perceive_frame(pipeline, Frame(color=rgb, camera=own_camera), stamp)

    def get_observations(self, name: str) -> CameraObservations | None:
        """Return what `run_checks` has seen, or None if the camera has no images or no frame."""
        if not (self._primary.times and self._optical_frame):
            return None
        return CameraObservations(name, self._optical_frame, self._people_samples)

    @property
    def _optical_frame(self) -> str:
        return self._options.optical_frame.lstrip("/") or self._primary.frame_id

    def _check_depth(self) -> Iterator[Diagnostic]:
        topics, calibration, check = self._topics, None, None
        if self._depth.times and topics.info:
            info = self._infos.latest or self._first_messages.get(topics.info)
            calibration, camera = check_depth_calibration(
                topics, info, self._depth, self._options.lens
            )
            if camera and self._pipeline:
                self._pipeline.reset()  # so that no other camera influences this one's people
                self._pipeline.configure(self._pipeline.config, self._limits)
                depth_scale = self._source.read_depth_scale(topics.depth)
                check = partial(self._perceive_depth, self._pipeline, camera, depth_scale)
        yield from self._depth.check_images("depth", topics.depth, check, required=True)
        if calibration:
            yield calibration

    def _perceive_depth(
        self,
        pipeline: Pipeline,
        camera: Camera,
        depth_scale: float | None,
        depth: np.ndarray,
        stamp: float,
    ) -> str:
        """Return the pipeline's fault for one depth image."""
        frame = Frame(depth=depth, depth_scale=depth_scale, camera=camera)
        return self._perceive_frame(pipeline, frame, stamp)

    def _perceive_frame(self, pipeline: Pipeline, frame: Frame, stamp: float) -> str:
        """Record the people in `frame`, and return its fault."""
        pose = None
        with suppress(TransformError):  # `_check_tf` reports it
            pose = self._lookup_pose(stamp)
        frame = replace(
            frame,
            stamp=stamp,
            frame_id=self._optical_frame,
            fixed_from_camera=pose,
            up=self._source.transforms.lookup_up(self._optical_frame),
        )
        perception = pipeline.perceive_frame(frame)
        self._people_samples.append(PeopleSample.from_perception(perception, stamp))
        return perception.fault

    def _lookup_pose(self, stamp: float) -> np.ndarray | None:
        if not (fixed_frame := self._options.fixed_frame.lstrip("/")):
            return None
        return self._source.transforms.lookup(fixed_frame, self._optical_frame, stamp)

    def _check_tf(self) -> Iterator[Diagnostic]:
        if not (frame_id := self._optical_frame):
            yield Diagnostic(Level.ERROR, MISSING_FRAME_ID, name="TF")
            return
        # TF may not cover the first and the last images.
        stamps = self._primary.resolve_stamps()
        recent = [stamp for stamp in stamps if abs(stamps[-1] - stamp) < CACHE_DURATION / 2]
        try:
            pose = self._lookup_pose(recent[len(recent) // 2])
        except TransformError as error:
            message = f"{error}. Until then, the robot's motion is unknown"
            yield Diagnostic(Level.WARNING, message, name="TF")
            return
        if pose is not None:
            message = f"{frame_id} is known in {self._options.fixed_frame} at the images' stamps"
            yield Diagnostic(Level.OK, message, name="TF")

    def _check_color(self) -> Iterator[Diagnostic]:
        topics, color, health = self._topics, self._color, ImageHealthCheck()

        def check_image(rgb: np.ndarray, stamp: float) -> str:
            """Run the pipeline's checks, without the color networks that it would load."""
            if not topics.depth:
                frame_id = self._optical_frame
                check_optical_frame(frame_id, self._source.transforms.lookup_up(frame_id))
            return health.check_color(rgb, stamp, self._limits)

        required = self._options.mode != "auto"
        yield from color.check_images("color", topics.color, check_image, required=required)
        if color.latest_image is None:
            return
        info = self._first_messages.get(topics.color_info)
        yield check_color_calibration(topics, info, color.latest_image, self._options.lens)
        if self._depth.times:
            transforms = self._source.transforms
            yield check_color_transform(transforms, color.frame_id, self._depth.frame_id)

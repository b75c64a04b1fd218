"""A bag as a source of frames and TF messages."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from humannet_ros.errors import InputError
from humannet_ros.geometry.transform_buffer import Transform, TransformBuffer
from humannet_ros.io.bags import realsense
from humannet_ros.io.bags.assembler import FrameAssembler
from humannet_ros.io.bags.frame_merger import pop_merged_frames
from humannet_ros.io.bags.reader import BagReader, list_bag_files
from humannet_ros.io.bags.streams import CameraStreams, find_cameras
from humannet_ros.io.calibration.camera_file import read_depth_scale
from humannet_ros.io.frame_source import BadFrameHandler, ignore_note, raise_error
from humannet_ros.messages.camera_requests import CameraRequest
from humannet_ros.messages.topic_selection import find_tf_topics
from humannet_ros.structures.frame import Frame


@dataclass(frozen=True)
class TransformMessage:
    """One message of /tf or, if `static`, of /tf_static."""

    transforms: list[Transform]
    static: bool


class BagSource:
    """A bag's frames, each with the last CameraInfo before it. `open_source` has the arguments.

    The frames of several cameras are interleaved by time, and the bag is read once for all.

    Attributes:
        cameras: The streams of each requested camera.
        topics: The first camera's image topics, by "depth" and "color".
        rate: Mean frames per second of the fastest camera.
        has_simulated_time: Whether the bag has /clock, and thus comes from a simulator.
    """

    is_sequence = True

    def __init__(
        self,
        path: Path,
        requests: Sequence[CameraRequest],
        *,
        mode: str = "depth",
        lens: str = "auto",
        on_bad_frame: BadFrameHandler = raise_error,
        on_note: Callable[[str], None] = ignore_note,
    ) -> None:
        camera_files = [request.camera_file for request in requests]
        self.path, self.files = path, [*list_bag_files(path), *filter(None, camera_files)]
        self._on_bad_frame, self._on_note = on_bad_frame, on_note
        reader = BagReader(path)
        try:
            self.cameras = cameras = find_cameras(reader, requests, mode, lens, on_note)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        self._unused_reader: BagReader | None = reader  # reused by the first iteration
        streams = {"depth": cameras[0].depth, "color": cameras[0].color}
        self.topics = {modality: stream.topic for modality, stream in streams.items() if stream}
        self.rate = max(camera.primary.rate for camera in cameras)
        has_depth, has_color = any(c.depth for c in cameras), any(c.color for c in cameras)
        self.modality = "color" if not has_depth else "rgbd" if has_color else "depth"
        self.has_simulated_time = "rosgraph_msgs/msg/Clock" in reader.topic_types.values()
        self._is_static: dict[str, bool] = {}  # by TF topic
        self._depth_scales: dict[str, float | None] = {}  # by depth topic
        self._depth_topics_by_scale_topic: dict[str, str] = {}
        for camera, camera_file in zip(cameras, camera_files, strict=True):
            self._is_static |= find_tf_topics(reader.topic_types, camera.primary.topic)
            self._find_depth_scale(reader, camera, camera_file)

    def __len__(self) -> int:
        return sum(camera.primary.message_count for camera in self.cameras)

    def __iter__(self) -> Iterator[Frame]:
        return (event for event in self.read_with_transforms() if isinstance(event, Frame))

    def read_transforms(self) -> Generator[tuple[float, TransformMessage], None, None]:
        """Yield only the TF messages, each with its receive time."""
        if not self._is_static:
            return
        self._unused_reader = reader = self._unused_reader or BagReader(self.path)
        for topic, receive_time, message in reader.read_messages(self._is_static):
            yield receive_time, self._convert_transforms(topic, message)

    def read_with_transforms(self) -> Iterator[Frame | TransformMessage]:
        """Yield the frames, and the messages of /tf and /tf_static slightly ahead of them.

        Interpolating a pose needs the transform that was recorded after the image.
        """
        cameras, buffer = self.cameras, TransformBuffer()
        assemblers = [
            FrameAssembler(camera, len(cameras), buffer, self._on_bad_frame, self._on_note)
            for camera in cameras
        ]
        routes = {
            stream.topic: (stream, assembler)
            for camera, assembler in zip(cameras, assemblers, strict=True)
            for stream in camera.streams
        }
        infos: dict[str | None, Any] = {stream.info_topic: None for stream, _ in routes.values()}
        depth_scales, scale_topics = dict(self._depth_scales), self._depth_topics_by_scale_topic
        reader, self._unused_reader = self._unused_reader or BagReader(self.path), None
        with closing(reader):
            topics = {*routes, *infos, *self._is_static, *scale_topics}
            for topic, receive_time, message in reader.read_messages(topics):
                yield from pop_merged_frames(assemblers, receive_time)
                if topic in routes:
                    stream, assembler = routes[topic]
                    info, depth_scale = infos[stream.info_topic], depth_scales.get(topic)
                    assembler.add_image(stream, receive_time, message, info, depth_scale)
                elif topic in infos:
                    infos[topic] = message
                elif topic in scale_topics:
                    if depth_scale := realsense.parse_depth_scale(message):
                        depth_scales[scale_topics[topic]] = depth_scale
                else:
                    # Unstamped TF must share the images' clock.
                    uses_receive_time = any(each.uses_receive_time for each in assemblers)
                    default_stamp = receive_time if uses_receive_time else 0.0
                    event = self._convert_transforms(topic, message, default_stamp)
                    if self.modality == "rgbd":
                        buffer.add(event.transforms, static=event.static)
                    yield event
            yield from pop_merged_frames(assemblers, float("inf"))
            for assembler in assemblers:
                assembler.report_unused_color()

    def _convert_transforms(
        self, topic: str, message: Any, default_stamp: float = 0.0
    ) -> TransformMessage:
        transforms = list(map(Transform.from_message, message.transforms))
        if default_stamp:
            transforms = [replace(each, stamp=each.stamp or default_stamp) for each in transforms]
        return TransformMessage(transforms, self._is_static[topic])

    def _find_depth_scale(
        self, reader: BagReader, camera: CameraStreams, camera_file: Path | None
    ) -> None:
        """Store the unit that `camera_file` states, or else the bag's."""
        depth_scale = read_depth_scale(camera_file) if camera_file else None
        if not camera.depth:
            return
        topic = camera.depth.topic
        self._depth_scales[topic] = depth_scale or realsense.read_depth_scale(reader, topic)
        scale_topic = realsense.find_depth_scale_topic(reader.topic_types, topic)
        if scale_topic and not depth_scale:
            self._depth_topics_by_scale_topic[scale_topic] = topic
            if not self._depth_scales[topic]:
                self._on_note(f"{scale_topic} is not used: it is not a positive number")

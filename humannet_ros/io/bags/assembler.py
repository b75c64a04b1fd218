"""Assembles a bag's image messages into decoded frames, paired by the node's synchronizer."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from humannet_ros.diagnostics.remedies import describe_missing_color_transform
from humannet_ros.errors import InputError
from humannet_ros.geometry.transform_buffer import (
    TransformBuffer,
    TransformError,
    convert_to_seconds,
)
from humannet_ros.io.bags.streams import CameraStreams, ImageStream
from humannet_ros.io.calibration.camera_file import match_camera_to_image
from humannet_ros.io.frame_source import BadFrameHandler, ColorError, check_image_size
from humannet_ros.io.synchronizer import StampResolver, Synchronizer, SynchronizerLimits
from humannet_ros.messages.encodings import decode_color, decode_depth
from humannet_ros.messages.pairing import MAX_STAMP_SKEW
from humannet_ros.structures.frame import COLOR_FRAME_ID, DEFAULT_FRAME_ID, Frame

_TF_LOOKAHEAD = 0.2  # seconds by which an image's TF may be recorded after it
_MAX_ARRIVAL_LAG = 3.0  # seconds between the receive times of paired depth and color
_BUFFER_SIZE = 2**29  # bytes of undecoded images that are buffered for pairing
_MIN_BUFFERED_FRAMES, _MAX_BUFFERED_FRAMES = 32, 256


@dataclass(frozen=True, kw_only=True, eq=False)
class ImageMessage:
    """An undecoded image. Times are seconds.

    Attributes:
        info: The stream's last CameraInfo before it, or None.
        stamp: The header stamp, or `receive_time` if that is zero or stuck.
        pairing_stamp: `stamp`, or `receive_time` if either stream's stamps are unusable.
        depth_scale: The meters per stored unit that the input states for a depth image.
    """

    stream: ImageStream
    image: Any
    info: Any
    receive_time: float
    stamp: float
    pairing_stamp: float
    depth_scale: float | None

    @property
    def frame_id(self) -> str:
        return str(self.image.header.frame_id).lstrip("/")


class FrameAssembler:
    """Queues images until their TF and their color image, which may be recorded later, are read.

    Args:
        camera: The streams of one camera.
        camera_count: The number of assemblers that divide the buffer size among them.
        transforms: The bag's TF, for the transform between the depth and the color camera.
        on_bad_frame: Called for each unusable image.
        on_note: Called with each warning.
    """

    def __init__(
        self,
        camera: CameraStreams,
        camera_count: int,
        transforms: TransformBuffer,
        on_bad_frame: BadFrameHandler,
        on_note: Callable[[str], None],
    ) -> None:
        depth, streams = camera.depth, camera.streams
        self._depth, self._color, self._camera_name = depth, camera.color, camera.name
        self._optical_frame, self._transforms = camera.optical_frame, transforms
        self._on_bad_frame, self._on_note = on_bad_frame, on_note
        self._resolvers = {stream.topic: StampResolver(stream.first_stamps) for stream in streams}
        frame_size = max(sum(stream.message_size for stream in streams), 1)
        frame_count = _BUFFER_SIZE // camera_count // frame_size
        frame_count = min(max(frame_count, _MIN_BUFFERED_FRAMES), _MAX_BUFFERED_FRAMES)
        limits = SynchronizerLimits(max_arrival_lag=_MAX_ARRIVAL_LAG, max_color_count=frame_count)
        self._synchronizer = Synchronizer[ImageMessage](limits, 1 / depth.rate if depth else 0.0)
        self._queue: deque[ImageMessage] = deque()
        self._max_queue_length = len(streams) * frame_count
        self._last_depth: ImageMessage | None = None
        self._latencies: dict[str, float] = {}  # the latest receive time minus stamp, by topic
        self._unstamped_topics: set[str] = set()
        self._transform_note = ""
        self._frame_index = self._paired_count = self._missing_transform_count = 0

    @property
    def uses_receive_time(self) -> bool:
        """Whether the stamps of either stream are currently zero or stuck."""
        return any(resolver.uses_receive_time for resolver in self._resolvers.values())

    @property
    def has_images(self) -> bool:
        """Whether an image is queued, which the members about the next image require."""
        return bool(self._queue)

    @property
    def is_full(self) -> bool:
        """Whether the next image must be popped, even if it is not ready."""
        return len(self._queue) >= self._max_queue_length

    @property
    def next_receive_time(self) -> float:
        return self._queue[0].receive_time

    @property
    def next_stamp(self) -> float:
        """The stamp of the next image, or of the depth image behind it if that is earlier."""
        depth = next((each for each in self._queue if each.stream is self._depth), self._queue[0])
        return min(self._queue[0].stamp, depth.stamp)

    def add_image(
        self,
        stream: ImageStream,
        receive_time: float,
        image: Any,
        info: Any,
        depth_scale: float | None,
    ) -> None:
        """Queue the next image of the bag. The arguments are those of `ImageMessage`."""
        resolver, header_stamp = (
            self._resolvers[stream.topic],
            convert_to_seconds(image.header.stamp),
        )
        stamp = resolver.resolve(header_stamp, receive_time)
        if resolver.uses_receive_time and stream.topic not in self._unstamped_topics:
            self._unstamped_topics.add(stream.topic)
            self._on_note(
                f"The header stamps on {stream.topic} are stuck at {header_stamp:.9g}, so the "
                "bag's receive times are used instead; configure the driver to stamp its images"
            )
        message = ImageMessage(
            stream=stream,
            image=image,
            info=info,
            receive_time=receive_time,
            stamp=stamp,
            pairing_stamp=receive_time if self.uses_receive_time else stamp,
            depth_scale=depth_scale,
        )
        self._queue.append(message)
        self._latencies[stream.topic] = receive_time - message.pairing_stamp
        if self._depth and stream is self._color:
            self._synchronizer.add_color(message, message.pairing_stamp, receive_time)

    def report_unused_color(self) -> None:
        """Report a color stream that no frame has used. Call it after the last frame."""
        if not (self._depth and self._color):
            return
        if not self._paired_count:
            self._on_note(self._describe_unpaired_color(self._depth.topic, self._color.topic))
        elif self._paired_count <= self._missing_transform_count < self._depth.tf_grace_frame_count:
            self._on_note(self._transform_note)  # the bag ended within the grace period

    def _describe_unpaired_color(self, depth_topic: str, color_topic: str) -> str:
        offset = self._latencies.get(color_topic, 0.0) - self._latencies.get(depth_topic, 0.0)
        direction = "later" if offset > 0 else "earlier"
        lag = f" Relative to its stamps, it is received {abs(offset):.3f} s {direction} than depth."
        return (
            f"{color_topic} is not used: none of its images has a stamp within "
            f"{1000 * MAX_STAMP_SKEW:.0f} ms and a receive time within {_MAX_ARRIVAL_LAG:g} s of a "
            f"depth image's.{lag if abs(offset) > MAX_STAMP_SKEW else ''} "
            "Synchronize the camera's streams"
        )

    def is_ready(self, receive_time: float) -> bool:
        """Return whether no message from `receive_time` onward can change the next frame."""
        message = self._queue[0]
        age = receive_time - message.receive_time
        if age > _MAX_ARRIVAL_LAG:
            return True
        if age <= _TF_LOOKAHEAD:
            return False
        if not (self._depth and self._color):
            return True
        if message.stream is self._depth:
            return self._synchronizer.has_color_reached(message.pairing_stamp)
        return not self._is_color_only(message)  # its depth may just be late

    def _is_color_only(self, color: ImageMessage) -> bool:
        """Return whether depth has stopped, and no queued depth image is as old as `color`."""
        stamp = color.pairing_stamp
        if not self._last_depth or not self._synchronizer.has_depth_stopped(
            stamp, color.receive_time
        ):
            return False
        return not any(
            -MAX_STAMP_SKEW <= stamp - message.pairing_stamp <= _MAX_ARRIVAL_LAG
            for message in self._queue
            if message.stream is self._depth
        )

    def pop_frame(self) -> Iterator[Frame]:
        """Remove the next image, and yield the frame that it starts, if any of that decodes."""
        message, color = self._queue.popleft(), None
        if message.stream is self._depth:
            self._last_depth = message
            self._synchronizer.add_depth(message.pairing_stamp, message.receive_time)
            color = self._synchronizer.match_color(message.pairing_stamp, message.receive_time)
            self._paired_count += color is not None
        elif self._depth:
            if not self._is_color_only(message):
                return
            color = message
        name = f"{self._frame_index:06d}"
        self._frame_index += 1
        if frame := self._decode_frame(name, message, color):
            yield frame

    def _decode_frame(
        self, name: str, message: ImageMessage, color: ImageMessage | None
    ) -> Frame | None:
        """Decode the usable images. If the bag has depth, its camera is always the reference."""
        reference, frame = self._last_depth or message, None
        try:
            camera = reference.stream.get_camera(reference.info)
            default_frame_id = DEFAULT_FRAME_ID if self._depth else COLOR_FRAME_ID
            frame_id = self._optical_frame or reference.frame_id or default_frame_id
            frame = Frame(
                name=name,
                stamp=message.stamp,
                camera=camera,
                frame_id=frame_id,
                camera_name=self._camera_name,
            )
            if not self._depth:
                pixels = decode_color(message.image)
                camera = camera and match_camera_to_image(pixels, camera, "the color image")
                frame = replace(frame, camera=camera, color=pixels)
            elif message is reference:
                assert camera  # a depth stream always has a calibration
                check_image_size(camera, depth := decode_depth(message.image))
                frame = replace(frame, depth=depth, depth_scale=message.depth_scale)
        except InputError as error:
            self._on_bad_frame(InputError(f"frame {name} of {message.stream.topic}: {error}"))
        if frame and color:
            try:
                frame = self._add_color(frame, color, reference.frame_id)
            except InputError as error:
                self._on_bad_frame(ColorError(f"frame {name} of {color.stream.topic}: {error}"))
        return frame if frame and (frame.depth is not None or frame.color is not None) else None

    def _add_color(self, frame: Frame, color: ImageMessage, depth_frame_id: str) -> Frame:
        """Return `frame` with `color`, or unchanged if TF does not connect the two cameras."""
        color_from_camera = None
        if color.frame_id not in ("", depth_frame_id, frame.frame_id):
            try:
                color_from_camera = self._transforms.lookup(color.frame_id, frame.frame_id, None)
            except TransformError:
                self._report_missing_transform(color, frame.frame_id)
                return frame
        pixels = decode_color(color.image)
        camera = color.stream.get_camera(color.info) or frame.camera
        camera = camera and match_camera_to_image(pixels, camera, "the color image")
        return replace(
            frame,
            color=pixels,
            color_camera=None if camera == frame.camera else camera,
            color_from_camera=color_from_camera,
            color_frame_id=color.frame_id,
        )

    def _report_missing_transform(self, color: ImageMessage, depth_frame_id: str) -> None:
        """Report the missing transform once, after a grace period for TF that starts late."""
        assert self._depth  # color alone needs no transform
        self._missing_transform_count += 1
        cause = describe_missing_color_transform(color.frame_id, depth_frame_id)
        self._transform_note = f"{color.stream.topic} is not used: {cause}"
        if self._missing_transform_count == self._depth.tf_grace_frame_count:
            self._on_note(self._transform_note)

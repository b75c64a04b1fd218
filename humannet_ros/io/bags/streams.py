"""Selection of a bag's depth and color streams, with their calibration."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from humannet_ros.diagnostics.remedies import describe_shared_frames
from humannet_ros.errors import InputError
from humannet_ros.geometry.camera import Camera
from humannet_ros.geometry.transform_buffer import convert_to_seconds
from humannet_ros.io.bags.reader import BagReader
from humannet_ros.io.bags.unused_topics import (
    describe_unassigned_topics,
    describe_unsupported_topics,
    describe_unused_topics,
)
from humannet_ros.io.calibration.camera_file import read_camera
from humannet_ros.io.synchronizer import STAMP_RUN_LENGTH
from humannet_ros.messages.camera_info import decode_camera_info, is_calibrated
from humannet_ros.messages.camera_requests import (
    CameraRequest,
    derive_camera_names,
    list_own_topics,
)
from humannet_ros.messages.encodings import get_encoding
from humannet_ros.messages.presets import resolve_lens
from humannet_ros.messages.topic_selection import (
    CAMERA_INFO_TYPE,
    COMPRESSED_IMAGE_TYPE,
    IMAGE_TYPE,
    list_color_topics,
    list_depth_topics,
    list_image_streams,
    select_color_topic,
    select_depth_topic,
    select_info_topic,
)
from humannet_ros.structures.frame import NOMINAL_RATE


@dataclass(frozen=True, kw_only=True)
class ImageStream:
    """One image topic.

    Attributes:
        frame_id: That of the first image.
        message_count: The number of images.
        rate: Mean images per second.
        message_size: Bytes of pixel data in the first message.
        first_stamps: The header stamps of the first few images, in seconds.
        lens: The `lens` argument for decoding the messages on `info_topic`.
        initial_camera: The calibration of images that precede the first CameraInfo.
    """

    topic: str
    frame_id: str
    message_count: int
    rate: float
    message_size: int
    first_stamps: tuple[float, ...]
    lens: str
    info_topic: str | None
    initial_camera: Camera | None

    @property
    def tf_grace_frame_count(self) -> int:
        """One second of images. Fewer may lack TF silently: a recorder subscribes gradually."""
        return min(self.message_count, math.ceil(self.rate))

    def get_camera(self, info: Any) -> Camera | None:
        """Return the camera of the images that follow the CameraInfo `info`, which may be None."""
        return _decode_info(info, self.info_topic, self.lens) if info else self.initial_camera


@dataclass(frozen=True, kw_only=True)
class CameraStreams:
    """One camera of a bag. It has depth, color or both.

    Attributes:
        name: `Frame.camera_name`.
        optical_frame: Replaces the images' frame id, unless it is empty.
    """

    name: str
    depth: ImageStream | None
    color: ImageStream | None
    optical_frame: str

    @property
    def streams(self) -> list[ImageStream]:
        return [stream for stream in (self.depth, self.color) if stream]

    @property
    def primary(self) -> ImageStream:
        """The stream that determines the frames: depth if there is any."""
        return self.streams[0]

    @property
    def frame_id(self) -> str:
        """The TF name of the optical frame; empty if it is unknown."""
        return self.optical_frame or self.primary.frame_id


class _ImageFormat(NamedTuple):
    """The properties of a topic's first image. `size` is its bytes of pixel data."""

    encoding: str
    frame_id: str
    size: int


def find_cameras(
    reader: BagReader,
    requests: Sequence[CameraRequest],
    mode: str,
    lens: str,
    on_note: Callable[[str], None],
) -> list[CameraStreams]:
    """Return the streams of each of `requests`, and report every unused stream to `on_note`."""
    formats = _read_image_formats(reader, requests)
    encodings = {topic: image_format.encoding for topic, image_format in formats.items()}
    cameras, unassigned = [], dict(encodings)
    for name, request in zip(derive_camera_names(requests), requests, strict=True):
        if name:
            _check_requested_topics(request, encodings, mode)
        own = {topic: formats[topic] for topic in list_own_topics(request, requests, formats)}
        unassigned = {topic: unassigned[topic] for topic in unassigned if topic not in own}
        selector = _StreamSelector(reader, own, request, lens, on_note)
        try:
            cameras.append(selector.open_camera(name, request.resolve_mode(mode)))
        except InputError as error:
            raise InputError(f"camera {name}: {error}" if name else str(error)) from error
    used_topics = [stream.topic for camera in cameras for stream in camera.streams]
    notes = describe_unassigned_topics(reader.topic_types, unassigned, used_topics)
    frame_ids = {camera.name: camera.frame_id for camera in cameras if camera.frame_id}
    for note in (*notes, *describe_shared_frames(frame_ids)):
        on_note(note)
    return cameras


def _read_image_formats(
    reader: BagReader, requests: Sequence[CameraRequest]
) -> dict[str, _ImageFormat]:
    types, formats = reader.topic_types, {}
    requested = (topic for request in requests for topic in request.image_topics)
    for topic in sorted({*list_image_streams(types), *requested}):
        if types.get(topic) in (IMAGE_TYPE, COMPRESSED_IMAGE_TYPE):
            image = reader.read_first_message(topic)
            frame_id = image.header.frame_id.lstrip("/")
            formats[topic] = _ImageFormat(get_encoding(image), frame_id, len(image.data))
    return formats


def _check_requested_topics(request: CameraRequest, encodings: dict[str, str], mode: str) -> None:
    """Reject a missing topic with an error that lists the topics of all cameras."""
    if request.depth_topic and mode != "color":
        select_depth_topic(encodings, request.depth_topic)
    if request.color_topic and mode != "depth":
        select_color_topic(encodings, request.color_topic)


class _StreamSelector:
    """Selects one camera's streams among the image topics of `formats`."""

    def __init__(
        self,
        reader: BagReader,
        formats: dict[str, _ImageFormat],
        request: CameraRequest,
        lens: str,
        on_note: Callable[[str], None],
    ) -> None:
        self._reader, self._formats, self._request = reader, formats, request
        self._lens, self._on_note = lens, on_note
        types, camera_file = reader.topic_types, request.camera_file
        self._info_topics = [topic for topic in types if types[topic] == CAMERA_INFO_TYPE]
        self._encodings = {topic: formats[topic].encoding for topic in formats}
        self._camera = read_camera(camera_file, lens, on_note) if camera_file else None

    def open_camera(self, name: str, mode: str) -> CameraStreams:
        """Unusable color is an error only if it was requested, or if there is no depth."""
        request, depth, color, color_error = self._request, None, None, ""
        if mode == "color":
            color = self._open_color(None)
        elif mode == "auto" and self._has_only_color():
            subject = f"Camera {name}" if name else "The bag"
            self._on_note(
                f"{subject} has no images in a depth encoding, so only its color is read."
            )
            color = self._open_color(None)
        else:
            depth = self._open_depth()
            is_requested = request.color_topic or request.color_info_topic
            if mode == "rgbd" or (mode == "auto" and is_requested):
                color = self._open_color(depth)
            elif mode == "auto" and list_color_topics(self._encodings):
                try:
                    color = self._open_color(depth)
                except InputError as error:
                    color_error = str(error)
        streams = {"depth": depth, "color": color}
        used_topics = {modality: stream.topic for modality, stream in streams.items() if stream}
        reason = color_error or request.absence_reason
        for note in describe_unused_topics(self._encodings, used_topics, mode, reason):
            self._on_note(note)
        optical_frame = request.optical_frame.lstrip("/")
        return CameraStreams(name=name, depth=depth, color=color, optical_frame=optical_frame)

    def _has_only_color(self) -> bool:
        """Return whether there is color and no depth, with no depth topic requested."""
        request = self._request
        if request.depth_topic or request.info_topic:
            return False
        has_color = request.color_topic or list_color_topics(self._encodings, allow_gray=True)
        return bool(has_color) and not list_depth_topics(self._encodings)

    def _open_depth(self) -> ImageStream:
        """Return the depth stream, which must have a calibration."""
        request = self._request
        try:
            topic = select_depth_topic(self._encodings, request.depth_topic)
        except InputError as error:
            raise self._add_unsupported_topics(error) from error
        if self._camera:
            return self._open_stream(topic, None, self._camera)
        info_topic = select_info_topic(self._info_topics, topic, request.info_topic)
        return self._open_stream(topic, info_topic)

    def _open_color(self, depth: ImageStream | None) -> ImageStream:
        """Return the color stream that accompanies `depth`, or that is read alone for None.

        The calibration may be absent in two cases. Color in the depth images' frame is registered
        to depth. Color alone, often an uncalibrated webcam, is processed like a video.
        """
        request = self._request
        registered = [
            topic
            for topic, image_format in self._formats.items()
            if depth and image_format.frame_id == depth.frame_id
        ]
        try:
            topic = select_color_topic(self._encodings, request.color_topic, registered)
        except InputError as error:
            raise self._add_unsupported_topics(error) from error
        if self._camera and not depth:
            return self._open_stream(topic, None, self._camera)
        try:
            info_topic = self._select_color_info_topic(topic)
        except InputError as error:
            if request.color_info_topic or (depth and topic not in registered):
                raise
            if not depth:
                self._on_note(f"The intrinsics are unknown, so ranges are rough: {error}")
            return self._open_stream(topic, None)
        return self._open_stream(topic, info_topic)

    def _select_color_info_topic(self, topic: str) -> str:
        remedy = "name one of these topics with --color-info-topic"
        requested = self._request.color_info_topic
        info_topic = select_info_topic(self._info_topics, topic, requested, remedy)
        if not is_calibrated(self._reader.read_first_message(info_topic)):
            raise InputError(f"the intrinsics on {info_topic} are zero; calibrate the camera")
        return info_topic

    def _add_unsupported_topics(self, error: InputError) -> InputError:
        description = describe_unsupported_topics(self._reader)
        return InputError(f"{error}. {description}" if description else str(error))

    def _open_stream(
        self, topic: str, info_topic: str | None, camera: Camera | None = None
    ) -> ImageStream:
        reader = self._reader
        count, lens = reader.message_counts[topic], resolve_lens(topic, self._lens)
        if info_topic:
            camera = _decode_info(reader.read_first_message(info_topic), info_topic, lens)
        first_messages = islice(reader.read_messages([topic]), STAMP_RUN_LENGTH)
        first_stamps = [convert_to_seconds(image.header.stamp) for *_, image in first_messages]
        return ImageStream(
            topic=topic,
            frame_id=self._formats[topic].frame_id,
            message_count=count,
            rate=(count - 1) / reader.duration if count > 1 else NOMINAL_RATE,
            message_size=self._formats[topic].size,
            first_stamps=tuple(first_stamps),
            lens=lens,
            info_topic=info_topic,
            initial_camera=camera,
        )


def _decode_info(info: Any, topic: str | None, lens: str) -> Camera:
    try:
        return decode_camera_info(info, lens)
    except InputError as error:
        raise InputError(f"{topic}: {error}") from error

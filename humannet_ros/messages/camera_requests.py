"""The cameras that a user requests by topic: their validation, their names and their streams."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import combinations, permutations, takewhile
from pathlib import Path

from humannet_ros.config import MAX_CAMERA_COUNT
from humannet_ros.errors import ConfigError
from humannet_ros.messages.presets import get_base_topic, list_color_topic_candidates

_STREAM_NAMESPACE = re.compile(
    r"(aligned_)?(depth|colou?r|rgb)(_to_\w+|_registered)?|stereo|(depth|color)_\d", re.IGNORECASE
)


@dataclass(frozen=True, kw_only=True)
class CameraRequest:
    """The inputs of one camera. None selects a default; an empty image topic is an absent stream.

    Attributes:
        camera_file: A calibration that overrides the CameraInfo.
        optical_frame: Replaces the images' frame id, unless it is empty.
    """

    depth_topic: str | None = None
    info_topic: str | None = None
    color_topic: str | None = None
    color_info_topic: str | None = None
    camera_file: Path | None = None
    optical_frame: str = ""

    @property
    def image_topics(self) -> list[str]:
        """The image topics that are named, depth first."""
        return [topic for topic in (self.depth_topic, self.color_topic) if topic]

    @property
    def absence_reason(self) -> str:
        """The option that declares a stream absent, as a clause; empty if there is none."""
        option = "--depth-topic" if self.depth_topic == "" else "--color-topic"
        return f"{option} is none" if "" in (self.depth_topic, self.color_topic) else ""

    def resolve_mode(self, mode: str) -> str:
        """Return `mode` restricted to this camera's streams; raise if it needs an absent one."""
        if "" not in (self.depth_topic, self.color_topic):
            return mode
        available, absent = ("color", "depth") if self.depth_topic == "" else ("depth", "color")
        if mode not in ("auto", available):
            camera = " of ".join(["the camera", *self.image_topics])
            raise ConfigError(f"mode {mode} requires {absent}, but {camera} has none")
        return available


def check_camera_requests(requests: Sequence[CameraRequest]) -> None:
    """Raise `ConfigError` unless `requests` are distinct cameras, with their streams in order."""
    if len(requests) > MAX_CAMERA_COUNT:
        raise ConfigError(f"{len(requests)} cameras exceed the limit of {MAX_CAMERA_COUNT}")
    for number, request in enumerate(requests, 1):
        is_disabled = request.depth_topic == request.color_topic == ""
        if is_disabled or (len(requests) > 1 and not request.image_topics):
            raise ConfigError(f"camera {number} needs a --depth-topic or a --color-topic")
    for first, second in combinations(requests, 2):
        if shared := _list_base_topics(first) & _list_base_topics(second):
            raise ConfigError(f"{min(shared)} is given for two cameras")
    for request, other in permutations(requests, 2):
        depth, color = request.depth_topic, request.color_topic
        if not (depth and color and other.depth_topic):
            continue
        namespace = get_camera_namespace(color)
        if get_camera_namespace(depth) != namespace == get_camera_namespace(other.depth_topic):
            raise ConfigError(
                f"--color-topic {color} is paired with {depth}, but is in the namespace of "
                f"{other.depth_topic}. Repeat --color-topic in the order of --depth-topic, with "
                "`none` for a camera without color"
            )


def get_camera_namespace(topic: str) -> tuple[str, ...]:
    """Return the components that a driver's topics share: ("front",) for /front/depth/image."""
    namespace = _split_topic(topic)[:-1]
    return tuple(takewhile(lambda part: not _STREAM_NAMESPACE.fullmatch(part), namespace))


def list_own_topics(
    request: CameraRequest, requests: Sequence[CameraRequest], topics: Collection[str]
) -> list[str]:
    """List those of the image `topics` that may belong to `request`, which is one of `requests`.

    Among several cameras, these are the topics that it names, and those in its namespace unless
    another camera shares that.
    """
    if len(requests) == 1:
        return list(topics)
    others = [topic for other in requests if other is not request for topic in other.image_topics]
    namespaces = {*map(get_camera_namespace, request.image_topics)}
    namespaces -= {*map(get_camera_namespace, others)}
    named = _list_base_topics(request)
    named.update(list_color_topic_candidates(request.color_topic) if request.color_topic else ())
    return [
        topic
        for topic in topics
        if get_base_topic(topic) in named or get_camera_namespace(topic) in namespaces
    ]


def derive_camera_names(requests: Sequence[CameraRequest]) -> list[str]:
    """Return a unique identifier per camera, from the first topic components that tell them apart.

    A single camera has the empty name.
    """
    if len(requests) == 1:
        return [""]
    topics = [request.image_topics[0] for request in requests]
    paths = [get_camera_namespace(topic) or ("camera",) for topic in topics]
    if len(set(paths)) < len(paths):
        paths = [
            tuple(part for part in _split_topic(topic) if not _STREAM_NAMESPACE.fullmatch(part))
            for topic in topics
        ]
    start = min(_count_shared_parts(paths), max(min(map(len, paths)) - 1, 0))
    names = []
    for index, path in enumerate(paths):
        end = 1 + max(
            _count_shared_parts([path, other]) for other in paths[:index] + paths[index + 1 :]
        )
        name = re.sub(r"\W", "_", "_".join(path[start:end]), flags=re.ASCII)
        names.append(name[:64] if name[:1].isalpha() else f"camera{name[:58]}")
    if len({name.lower() for name in names}) < len(names):  # they also name files
        return [f"{name}_{number}" for number, name in enumerate(names, 1)]
    return names


def _count_shared_parts(paths: Sequence[tuple[str, ...]]) -> int:
    """Return the length of the common prefix of `paths`."""
    return len([*takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))])


def _split_topic(topic: str) -> list[str]:
    return get_base_topic(topic).strip("/").split("/")


def _list_base_topics(request: CameraRequest) -> set[str]:
    return set(map(get_base_topic, request.image_topics))

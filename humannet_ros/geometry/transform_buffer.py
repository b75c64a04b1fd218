"""A buffer of recent TF transforms, live or from a bag, like tf2's but without ROS."""

import math
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from humannet_ros.errors import HumanNetError
from humannet_ros.geometry.transforms import convert_to_rotation, invert_transform

CACHE_DURATION = 10.0
"""Seconds of each link that are kept, as in tf2."""
MAX_SAMPLES, MAX_LINKS = 2000, 1000
"""Maximum samples per link, and maximum links; the oldest are evicted first."""
_MAX_REORDERING = 1.0  # seconds out of order beyond which time counts as restarted
_MAX_LAG = 0.5  # seconds behind a stamp beyond which a link is not worth waiting for
_STAMP_TOLERANCE = 1e-5  # seconds; a float resolves today's stamps to a quarter of a microsecond
_LEVEL_FRAMES = ("base_footprint", "base_link", "odom", "map", "world")


class TransformError(HumanNetError):
    """TF does not give a pose. The message stays the same for as long as its cause does.

    Attributes:
        late: The transform will probably arrive soon.
    """

    def __init__(self, message: str, *, late: bool = False) -> None:
        super().__init__(message)
        self.late = late


@dataclass(frozen=True)
class Transform:
    """The pose of frame `child` in frame `parent`: meters and xyzw, at `stamp` seconds."""

    stamp: float
    parent: str
    child: str
    translation: tuple[float, float, float]
    rotation: tuple[float, float, float, float]

    @classmethod
    def from_message(cls, message: Any) -> "Transform":
        """Read a TransformStamped of rclpy or rosbags."""
        translation, rotation = message.transform.translation, message.transform.rotation
        return cls(
            convert_to_seconds(message.header.stamp),
            message.header.frame_id.lstrip("/"),  # tf2 rejects ROS 1's leading slash
            message.child_frame_id.lstrip("/"),
            (translation.x, translation.y, translation.z),
            (rotation.x, rotation.y, rotation.z, rotation.w),
        )

    @property
    def is_valid(self) -> bool:
        """Whether tf2 would accept it."""
        named = bool(self.parent and self.child) and self.parent != self.child
        unit = abs(sum(part * part for part in self.rotation) - 1) < 0.01
        return named and unit and math.isfinite(sum(self.translation))


def convert_to_seconds(stamp: Any) -> float:
    """Convert a builtin_interfaces Time."""
    return float(stamp.sec + stamp.nanosec / 1e9)


@dataclass
class _Link:
    parent: str
    static: bool
    samples: list[Transform] = field(default_factory=list)

    def add(self, sample: Transform) -> None:
        samples = self.samples
        if self.static or (samples and sample.stamp < samples[-1].stamp - _MAX_REORDERING):
            samples.clear()
        index = self._find_index(sample.stamp)
        repeated = index < len(samples) and samples[index].stamp == sample.stamp
        samples[index : index + repeated] = [sample]
        del samples[
            : max(self._find_index(samples[-1].stamp - CACHE_DURATION), len(samples) - MAX_SAMPLES)
        ]

    def lookup(self, stamp: float | None) -> np.ndarray:
        """Return parent_from_child."""
        oldest, newest = self.samples[0], self.samples[-1]
        if self.static or stamp is None:
            return _build_pose(newest.translation, newest.rotation)
        if not oldest.stamp - _STAMP_TOLERANCE <= stamp <= newest.stamp + _STAMP_TOLERANCE:
            state = "is older than the image" if stamp > newest.stamp else "starts after the image"
            raise TransformError(
                f"TF from {self.parent!r} to {newest.child!r} {state}; check that its publisher "
                "is running, and that it and the camera share a clock (use_sim_time)",
                late=0 < stamp - newest.stamp < _MAX_LAG,
            )
        index = self._find_index(stamp - _STAMP_TOLERANCE)
        after = self.samples[min(index, len(self.samples) - 1)]
        if index == 0 or after.stamp <= stamp:
            return _build_pose(after.translation, after.rotation)
        return _interpolate_pose(self.samples[index - 1], after, stamp)

    def _find_index(self, stamp: float) -> int:
        return bisect_left(self.samples, stamp, key=lambda sample: sample.stamp)


class TransformSource(Protocol):
    """A `TransformBuffer`, or a listener that fills one."""

    def lookup(self, target: str, source: str, stamp: float | None) -> np.ndarray: ...

    def lookup_up(self, source: str) -> np.ndarray | None: ...


class TransformBuffer:
    """Poses between any two frames at a recent time. It never extrapolates."""

    def __init__(self) -> None:
        self._links: dict[str, _Link] = {}  # by child, least recently updated first

    def add(self, transforms: Iterable[Transform], *, static: bool = False) -> None:
        """Add the valid transforms. A link whose time jumps back is cleared first."""
        for transform in transforms:
            if not transform.is_valid:
                continue
            link = self._links.pop(transform.child, None)
            if link is None or (link.parent, link.static) != (transform.parent, static):
                link = _Link(transform.parent, static)
            link.add(transform)
            self._links[transform.child] = link
            if len(self._links) > MAX_LINKS:  # static links are never resent, so evict them last
                del self._links[min(self._links, key=lambda child: self._links[child].static)]

    def lookup(self, target: str, source: str, stamp: float | None) -> np.ndarray:
        """Return the (4, 4) target_from_source at `stamp` seconds, or the latest for None."""
        source_chain, target_chain = self._list_ancestors(source), self._list_ancestors(target)
        common = next((frame for frame in source_chain if frame in target_chain), None)
        if common is None:
            raise TransformError(self._describe_disconnection(target, source))
        from_source = self._compose_links(source_chain[: source_chain.index(common)], stamp)
        from_target = self._compose_links(target_chain[: target_chain.index(common)], stamp)
        return invert_transform(from_target) @ from_source

    def lookup_up(self, source: str) -> np.ndarray | None:
        """Return the latest (3,) up in `source`, if TF connects it to a level frame.

        A driver's own root, such as camera_link, tilts with the camera and does not count.
        """
        root = self._list_ancestors(source)[-1]
        for name in _LEVEL_FRAMES:
            for frame in (*self._links, root):
                if frame.rpartition("/")[2] == name and self._list_ancestors(frame)[-1] == root:
                    return self.lookup(frame, source, None)[2, :3]
        return None

    def get_root(self, frame: str) -> str:
        """Return the root of the tree of `frame`. Connected frames have the same root."""
        return self._list_ancestors(frame)[-1]

    def _list_ancestors(self, frame: str) -> list[str]:
        """List a frame and its ancestors, stopping short of any loop."""
        frames = {frame: None}
        while frame in self._links and (frame := self._links[frame].parent) not in frames:
            frames[frame] = None
        return list(frames)

    def _compose_links(self, children: list[str], stamp: float | None) -> np.ndarray:
        pose = np.eye(4)
        for child in children:
            pose = self._links[child].lookup(stamp) @ pose
        return pose

    def _describe_disconnection(self, target: str, source: str) -> str:
        known = {*self._links, *(link.parent for link in self._links.values())}
        if target not in known:
            return (
                f"TF has no frame {target!r}; start the robot's odometry, "
                "or set fixed_frame to a frame that does not move with the robot"
            )
        return (
            f"TF does not join the camera's frame {source!r} to {target!r}; publish the mount, "
            f"from the robot's base to {self._list_ancestors(source)[-1]!r}, in the URDF or with "
            "static_transform_publisher"
        )


def _interpolate_pose(before: Transform, after: Transform, stamp: float) -> np.ndarray:
    """Interpolate linearly and by slerp; SciPy's `Slerp` takes several times as long."""
    fraction = (stamp - before.stamp) / (after.stamp - before.stamp)
    start, end = np.array(before.rotation), np.array(after.rotation)
    cosine = float(start @ end) / math.sqrt((start @ start) * (end @ end))
    angle = max(math.acos(min(abs(cosine), 1.0)), 1e-9)
    rotation = math.sin((1 - fraction) * angle) * start
    rotation += math.copysign(math.sin(fraction * angle), cosine) * end
    translation = [
        a + fraction * (b - a) for a, b in zip(before.translation, after.translation, strict=True)
    ]
    return _build_pose(translation, rotation)


def _build_pose(translation: ArrayLike, quaternion: ArrayLike) -> np.ndarray:
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = convert_to_rotation(quaternion), translation
    return pose

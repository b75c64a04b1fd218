"""The doctor's checks between cameras: TF that connects them, and agrees with what they see."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
from scipy.optimize import linear_sum_assignment

from humannet_ros.diagnostics.remedies import describe_disconnected_cameras, describe_shared_frames
from humannet_ros.geometry.camera import Camera
from humannet_ros.geometry.skeleton import JOINTS
from humannet_ros.geometry.transform_buffer import TransformError, TransformSource
from humannet_ros.structures.diagnostic import Diagnostic, Level
from humannet_ros.structures.perception import Perception


@dataclass(frozen=True)
class AgreementParameters:
    """The thresholds for comparing the people of two cameras."""

    max_stamp_skew: float = 0.26  # s between two samples; covers unsynchronized cameras at 2 Hz
    negligible_stamp_skew: float = 0.06  # s
    walking_speed: float = 1.5  # m/s; explains an offset in any further skew
    warning_offset: float = 0.25  # m
    error_offset: float = 0.5  # m; the tracker starts to report people twice
    min_range: float = 0.8  # m along z, within which a camera is expected to detect people
    max_range: float = 6.0  # m
    occlusion_margin: float = 0.5  # m by which an occluder is nearer than a torso
    range_stddev_count: float = 2.5  # by which a range that color estimates may be wrong
    min_comparison_count: int = 3


_PARAMETERS = AgreementParameters()
_SPINE_JOINTS = [JOINTS.index("pelvis"), JOINTS.index("neck")]
_RANGE_STEPS = np.linspace(-1, 1, 41)  # across the uncertainty of an estimated range
_DEPTH_STRIDE = 8  # pixels between the stored depth values


@dataclass(frozen=True, eq=False)
class PeopleSample:
    """The people in one image.

    Attributes:
        stamp: Seconds.
        positions: (N, 3) centers of the torsos, meters in the optical frame.
        depth: Meters at every `_DEPTH_STRIDE`th pixel of `camera`; 0 where invalid. None for color.
        range_stddevs: (N,) standard deviations as fractions of the range; 0 if it is measured.
    """

    stamp: float
    positions: np.ndarray
    depth: np.ndarray | None
    camera: Camera
    range_stddevs: np.ndarray | float = 0.0

    @classmethod
    def from_perception(cls, perception: Perception, stamp: float) -> "PeopleSample":
        """Keep the people who are detected in this frame, and none who are predicted."""
        people = [each for each in perception.people if not each.motion or each.motion.seen]
        positions = np.reshape([each.joints[_SPINE_JOINTS].mean(0) for each in people], (-1, 3))
        if perception.depth is None:
            range_stddevs = np.array([each.range_deviation for each in people])
            return cls(stamp, positions, None, perception.camera, range_stddevs)
        depth = perception.depth[::_DEPTH_STRIDE, ::_DEPTH_STRIDE].copy()
        return cls(stamp, positions, depth, perception.camera)

    def list_plausible_positions(self) -> np.ndarray:
        """Return (N, steps, 3) points along each person's ray, within their range's uncertainty."""
        offsets = _PARAMETERS.range_stddev_count * np.outer(self.range_stddevs, _RANGE_STEPS)
        return self.positions[:, None] * np.exp(offsets)[..., None]

    def is_in_field_of_view(self, position: np.ndarray, candidate: np.ndarray) -> bool:
        """Return whether a person at `position` is in view, hidden at most by `candidate`."""
        if not _PARAMETERS.min_range < position[2] < _PARAMETERS.max_range:
            return False
        column, row = self.camera.project(position)
        if not (0 <= column < self.camera.width and 0 <= row < self.camera.height):
            return False
        if self.depth is None:
            return True
        depth = self.depth[int(row // _DEPTH_STRIDE), int(column // _DEPTH_STRIDE)]
        margin = _PARAMETERS.occlusion_margin
        return bool(not 0 < depth < position[2] - margin or abs(depth - candidate[2]) < margin)


@dataclass(frozen=True)
class CameraObservations:
    """One camera's optical frame, and its samples; it has none without usable images."""

    name: str
    frame_id: str
    samples: list[PeopleSample] = field(default_factory=list)


def check_rig(
    transforms: TransformSource, cameras: Sequence[CameraObservations]
) -> Iterator[Diagnostic]:
    """Report cameras that TF does not connect, and pairs that disagree about a person."""
    frame_ids = {camera.name: camera.frame_id for camera in cameras}
    for message in describe_disconnected_cameras(transforms, frame_ids):
        yield Diagnostic(Level.ERROR, message, name="rig")
    for message in describe_shared_frames(frame_ids):
        yield Diagnostic(Level.WARNING, message, name="rig")
    compared_names, agreeing_offsets = set(), dict[str, float]()
    for first, second in combinations(cameras, 2):
        offsets = list(_measure_offsets(transforms, first, second))
        if len(offsets) < _PARAMETERS.min_comparison_count:
            continue
        compared_names |= {first.name, second.name}
        if (offset := float(np.median(offsets))) <= _PARAMETERS.warning_offset:
            for name in (first.name, second.name):
                agreeing_offsets[name] = max(offset, agreeing_offsets.get(name, 0.0))
            continue
        # Without depth, an occluder may explain the offset.
        has_depth = all(camera.samples[0].depth is not None for camera in (first, second))
        yield Diagnostic(
            Level.ERROR if offset > _PARAMETERS.error_offset and has_depth else Level.WARNING,
            f"the TF of cameras {first.name} and {second.name} disagree by {offset:.2f} m about "
            "where the same person stands, so people may be reported twice; correct the mount of "
            f"{first.frame_id!r} or of {second.frame_id!r}",
            name="rig",
        )
    if agreeing_offsets:
        message = (
            f"the TF of {', '.join(agreeing_offsets)} matches the people whom they see, "
            f"within {max(agreeing_offsets.values()):.2f} m"
        )
        yield Diagnostic(Level.OK, message, name="rig")
    if names := [camera.name for camera in cameras if camera.name not in compared_names]:
        message = (
            f"the mount of {', '.join(names)} is not verified: that needs a person whom two "
            "cameras see at the same time"
        )
        yield Diagnostic(Level.OK, message, name="rig")


def _measure_offsets(
    transforms: TransformSource, first: CameraObservations, second: CameraObservations
) -> Iterator[float]:
    """Yield the meters between the two cameras' positions of each person, in each sample.

    Two distant detections count as one person only if a camera would otherwise have seen both.
    """
    for sample in first.samples if second.samples else ():
        other = min(second.samples, key=lambda each: abs(each.stamp - sample.stamp))
        if (skew := abs(other.stamp - sample.stamp)) > _PARAMETERS.max_stamp_skew:
            continue
        try:
            pose = transforms.lookup(first.frame_id, second.frame_id, sample.stamp)
        except TransformError:  # reported per camera, or as a disconnection
            continue
        motion = _PARAMETERS.walking_speed * max(skew - _PARAMETERS.negligible_stamp_skew, 0.0)
        rotation, translation = pose[:3, :3], pose[:3, 3]
        second_in_first = other.positions @ rotation.T + translation
        first_in_second = (sample.positions - translation) @ rotation
        first_points = sample.list_plausible_positions()[:, None, :, None]
        second_points = (other.list_plausible_positions() @ rotation.T + translation)[:, None]
        distances = np.linalg.norm(first_points - second_points, axis=-1).min(axis=(2, 3))
        # A concave cost keeps a close pair together, whoever else only one camera sees.
        for row, column in zip(*linear_sum_assignment(np.sqrt(distances)), strict=True):
            if (
                distances[row, column] <= _PARAMETERS.error_offset
                or sample.is_in_field_of_view(second_in_first[column], sample.positions[row])
                or other.is_in_field_of_view(first_in_second[row], other.positions[column])
            ):
                yield max(float(distances[row, column]) - motion, 0.0)

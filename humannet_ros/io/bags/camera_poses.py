"""Adds the camera pose to a bag's frames from the bag's TF, as the node does live."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from humannet_ros.geometry.transform_buffer import TransformBuffer, TransformError
from humannet_ros.io.bags.rig_frame import RigFrame
from humannet_ros.io.bags.source import BagSource, TransformMessage
from humannet_ros.structures.frame import Frame


def add_camera_poses(
    source: BagSource,
    fixed_frame: str,
    on_missing: Callable[[TransformError], None],
    rig_frame: RigFrame | None = None,
) -> Iterator[Frame]:
    """Yield the frames with `fixed_from_camera`, or else with `up` if TF provides only that.

    Args:
        source: The bag.
        fixed_frame: A z-up frame that does not move with the robot; empty for none.
        on_missing: Called once for each cause of a missing pose, after the camera's grace period.
        rig_frame: Replaces `fixed_frame` for several cameras. The tracker needs a first pose of
            each, so until TF covers one of its stamps, a camera takes the nearest pose available.
    """
    buffer, reported_causes, missing_counts = TransformBuffer(), set(), Counter[str]()
    grace_counts = {camera.name: camera.primary.tf_grace_frame_count for camera in source.cameras}
    localized_names = set()
    for event in source.read_with_transforms():
        if isinstance(event, TransformMessage):
            buffer.add(event.transforms, static=event.static)
            continue
        frame, name = event, event.camera_name
        try:
            if rig_frame:
                pose = rig_frame.lookup_pose(buffer, frame.frame_id, frame.stamp)
            else:
                pose = buffer.lookup(fixed_frame.lstrip("/"), frame.frame_id, frame.stamp)
        except TransformError as error:
            missing_counts[name] += 1
            is_overdue = missing_counts[name] >= grace_counts[name]
            if fixed_frame and is_overdue and str(error) not in reported_causes:
                reported_causes.add(str(error))
                on_missing(error)
            if rig_frame and name not in localized_names:
                yield replace(frame, fixed_from_camera=_find_nearest_pose(rig_frame, buffer, frame))
            else:
                yield replace(frame, up=buffer.lookup_up(frame.frame_id))
        else:
            localized_names.add(name)
            yield replace(frame, fixed_from_camera=pose)


def _find_nearest_pose(
    rig_frame: RigFrame, buffer: TransformBuffer, frame: Frame
) -> np.ndarray | None:
    """Return the latest pose, or the first one if it is recorded after `frame`."""
    for transforms in (buffer, rig_frame.initial_transforms):
        try:
            return rig_frame.lookup_pose(transforms, frame.frame_id, None)
        except TransformError:
            continue
    return None

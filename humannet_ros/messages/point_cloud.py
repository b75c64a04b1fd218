"""PointCloud2 serializers for plain points, completed bodies and measured points."""

from collections.abc import Sequence

import numpy as np

from humannet_ros.messages.cdr_writer import CdrWriter, Header
from humannet_ros.navigation.depth_points import crop_points_to_box
from humannet_ros.structures.perception import Perception
from humannet_ros.structures.person import Person

CLIP_MARGIN = 0.05
"""Meters by which a person's box is padded on each side when measured points are selected."""
_FLOAT32 = 7  # sensor_msgs/PointField.FLOAT32


def serialize_points(header: Header, points: np.ndarray) -> bytes:
    """Serialize (N, 3) points. The fields x, y and z exist even for N = 0, as Nav2 requires."""
    return _serialize_cloud(header, ("x", "y", "z"), [tuple(points.T)])


def serialize_body_points(header: Header, people: Sequence[Person]) -> bytes:
    """Serialize every person's completed body, with the fields x, y, z, id and part."""
    blocks = [(*person.body.T, person.id, person.parts) for person in people]
    return _serialize_cloud(header, ("x", "y", "z", "id", "part"), blocks)


def serialize_clipped_points(header: Header, perception: Perception) -> bytes:
    """Serialize the measured points inside every person's box, with the fields x, y, z and id."""
    blocks = [
        (*crop_points_to_box(perception, person.box, CLIP_MARGIN).T, person.id)
        for person in perception.people
    ]
    return _serialize_cloud(header, ("x", "y", "z", "id"), blocks)


def _serialize_cloud(header: Header, field_names: Sequence[str], blocks: Sequence[tuple]) -> bytes:
    """Concatenate `blocks`, each with one column or scalar per field.

    Every field is float32, because `read_points_numpy` requires a single type.
    """
    rows = np.empty((sum(len(block[0]) for block in blocks), len(field_names)), "<f4")
    start = 0
    for block in blocks:
        end = start + len(block[0])
        for index, column in enumerate(block):
            rows[start:end, index] = column
        start = end
    writer = CdrWriter(header)
    writer.write("3I", 1, len(rows), len(field_names))  # height, width, field count
    for index, name in enumerate(field_names):
        writer.write_string(name)
        writer.write("IBI", rows.itemsize * index, _FLOAT32, 1)  # offset, datatype, count
    point_step = rows.itemsize * len(field_names)
    writer.write("?2I", False, point_step, rows.nbytes)  # is_bigendian, point_step, row_step
    return writer.finish_with_array(rows, b"\1")  # data, is_dense

"""Writes rosbag2 directories, one message at a time and without ROS."""

import errno
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from humannet_ros.errors import InputError
from humannet_ros.geometry.camera import Camera
from humannet_ros.geometry.transforms import convert_to_quaternions, invert_transform
from humannet_ros.io.bags.reader import describe_repair
from humannet_ros.messages.camera_info import encode_camera_info
from humannet_ros.messages.encodings import encode_color, encode_depth
from humannet_ros.messages.presets import get_info_topic
from humannet_ros.messages.topic_selection import (
    CAMERA_INFO_TYPE,
    IMAGE_TYPE,
    TF_MESSAGE_TYPE,
    TF_STATIC_TOPIC,
    TF_TOPIC,
)
from humannet_ros.structures.frame import COLOR_FRAME_ID, NOMINAL_RATE, Frame

DEPTH_TOPIC, COLOR_TOPIC = "/camera/depth/image_raw", "/camera/color/image_raw"
_CHUNK_SIZE = 2**20  # bytes of messages that rosbags buffers before it writes them
_SUMMARY_SIZE = 2**17  # bytes reserved for the schemas, the footer and metadata.yaml
_INDEX_FRACTION = 1e-3  # upper bound on the chunk index, relative to the messages' size


class BagWriter:
    """A context manager that writes zstd-compressed MCAP with embedded message definitions.

    If the context ends with an exception, the bag is still valid up to the last message. To keep
    that true on a full disk, a write fails while there is still space to finalize the bag.

    Args:
        path: The bag's directory, which must not exist.
        fixed_frame: The TF name of the target frame of `Frame.fixed_from_camera`.
        definitions: The `.msg` text of each type that Humble lacks.
    """

    def __init__(
        self, path: Path, fixed_frame: str = "odom", definitions: Mapping[str, str] | None = None
    ) -> None:
        from rosbags import rosbag2, typesys  # slow to import, and only bags need it

        if path.exists():
            raise InputError(f"{path} exists already; a bag is never overwritten")
        self._path, self._fixed_frame = path, fixed_frame
        self._typestore = typesys.get_typestore(typesys.Stores.ROS2_HUMBLE)
        for message_type, text in (definitions or {}).items():
            self._typestore.register(typesys.get_types_from_msg(text, message_type))
        self._writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin.MCAP)
        self._writer.set_compression(
            rosbag2.CompressionMode.STORAGE, rosbag2.CompressionFormat.ZSTD
        )
        self._connections: dict[str, Any] = {}
        self._static_transforms: dict[tuple[str, str], np.ndarray] = {}
        self._frame_count = self._byte_count = 0
        self._is_aborted = False

    def __enter__(self) -> "BagWriter":
        self._writer.open()
        return self

    def __exit__(self, *_: object) -> None:
        try:
            if not self._is_aborted:
                self._writer.close()  # the library's own exit writes no index after an exception
        except OSError as error:
            raise self._abort(error) from error

    def create_message(self, message_type: str, *values: Any, **fields: Any) -> Any:
        """Return a message of a type such as `std_msgs/msg/String`."""
        return self._typestore.types[message_type](*values, **fields)

    def create_header(self, stamp: float, frame_id: str) -> Any:
        """Return a Header; `stamp` is in seconds."""
        sec, nanosec = divmod(round(1e9 * stamp), 10**9)
        time = self.create_message("builtin_interfaces/msg/Time", sec, nanosec)
        return self.create_message("std_msgs/msg/Header", time, frame_id)

    def write_message(self, topic: str, stamp: float, message: Any) -> None:
        """Write a result of `create_message`, with a receive time of `stamp` seconds."""
        data = self._typestore.serialize_cdr(message, message.__msgtype__)
        self.write_serialized(topic, message.__msgtype__, stamp, data)

    def write_serialized(
        self, topic: str, message_type: str, stamp: float, data: bytes | memoryview
    ) -> None:
        """Write the CDR `data` of a message, with a receive time of `stamp` seconds."""
        self._check_free_space(len(data))
        if topic not in self._connections:
            qos_profiles = [_create_latched_qos()] if topic == TF_STATIC_TOPIC else []
            self._connections[topic] = self._writer.add_connection(
                topic, message_type, typestore=self._typestore, offered_qos_profiles=qos_profiles
            )
        try:
            self._writer.write(self._connections[topic], round(1e9 * stamp), data)
        except OSError as error:
            raise self._abort(error) from error
        self._byte_count += len(data)

    def write_pose(self, stamp: float, child: str, fixed_from_child: np.ndarray) -> None:
        """Write the (4, 4) pose of the frame `child` in the fixed frame to /tf."""
        transform = self._create_transform(stamp, self._fixed_frame, child, fixed_from_child)
        self.write_message(TF_TOPIC, stamp, self.create_message(TF_MESSAGE_TYPE, [transform]))

    def write_static_transform(
        self, stamp: float, parent: str, child: str, parent_from_child: np.ndarray
    ) -> None:
        """Write the (4, 4) `parent_from_child` to /tf_static, unless it is unchanged."""
        previous = self._static_transforms.get((parent, child))
        if previous is not None and np.allclose(previous, parent_from_child):
            return
        self._static_transforms[parent, child] = parent_from_child
        # Only the last message is latched, so it must contain every transform.
        transforms = [
            self._create_transform(stamp, *frames, matrix)
            for frames, matrix in self._static_transforms.items()
        ]
        self.write_message(TF_STATIC_TOPIC, stamp, self.create_message(TF_MESSAGE_TYPE, transforms))

    def write_frame(self, frame: Frame) -> None:
        """Write a frame's images, CameraInfo and TF. Unstamped frames are spaced at 10 Hz."""
        stamp = self._frame_count / NOMINAL_RATE if frame.stamp is None else frame.stamp
        self._frame_count += 1
        if frame.fixed_from_camera is not None:
            self.write_pose(stamp, frame.frame_id, frame.fixed_from_camera)
        if frame.color is not None:
            frame_id = frame.frame_id
            if frame.color_from_camera is not None:
                frame_id = frame.color_frame_id or COLOR_FRAME_ID
                camera_from_color = invert_transform(frame.color_from_camera)
                self.write_static_transform(stamp, frame.frame_id, frame_id, camera_from_color)
            camera = frame.color_camera or frame.camera
            topic = f"/{frame.camera_name}/color/image_raw" if frame.camera_name else COLOR_TOPIC
            self._write_image(topic, stamp, frame_id, camera, encode_color(frame.color))
        if frame.depth is not None:
            image_fields = encode_depth(frame.depth, frame.depth_scale)
            topic = f"/{frame.camera_name}/depth/image_raw" if frame.camera_name else DEPTH_TOPIC
            self._write_image(topic, stamp, frame.frame_id, frame.camera, image_fields)

    def _write_image(
        self,
        topic: str,
        stamp: float,
        frame_id: str,
        camera: Camera | None,
        image_fields: dict[str, Any],
    ) -> None:
        header = self.create_header(stamp, frame_id)
        if camera:
            create_roi = self._typestore.types["sensor_msgs/msg/RegionOfInterest"]
            info_fields = encode_camera_info(camera, create_roi) | {"binning_x": 0, "binning_y": 0}
            info = self.create_message(CAMERA_INFO_TYPE, header, **info_fields)
            self.write_message(get_info_topic(topic), stamp, info)
        self.write_message(topic, stamp, self.create_message(IMAGE_TYPE, header, **image_fields))

    def _create_transform(self, stamp: float, parent: str, child: str, matrix: np.ndarray) -> Any:
        xyz, xyzw = matrix[:3, 3].tolist(), convert_to_quaternions(matrix[:3, :3]).tolist()
        translation = self.create_message("geometry_msgs/msg/Vector3", *xyz)
        rotation = self.create_message("geometry_msgs/msg/Quaternion", *xyzw)
        transform = self.create_message("geometry_msgs/msg/Transform", translation, rotation)
        header = self.create_header(stamp, parent)
        return self.create_message("geometry_msgs/msg/TransformStamped", header, child, transform)

    def _check_free_space(self, message_size: int) -> None:
        """Raise `OSError` unless the bag can be finalized after `message_size` more bytes."""
        buffered_size = min(self._byte_count, _CHUNK_SIZE) + message_size
        required_size = buffered_size + _SUMMARY_SIZE + _INDEX_FRACTION * self._byte_count
        usage = shutil.disk_usage(self._path)
        if usage.total and usage.free < required_size:  # some FUSE mounts report no sizes
            raise OSError(
                errno.ENOSPC,
                f"No space left on device for the bag {self._path}; "
                "it is valid up to the last message that was written",
            )

    def _abort(self, error: OSError) -> OSError:
        """Close the file without an index, and return `error` with the path and the remedy."""
        self._is_aborted = True
        with suppress(OSError):
            self._writer.abort()
        return OSError(
            error.errno,
            f"cannot write the bag {self._path}: {error.strerror}. {describe_repair(self._path)}",
        )


def write_bag(path: Path, frames: Iterable[Frame]) -> None:
    """Write `frames` to a new rosbag2 directory; see `BagWriter.write_frame`."""
    with BagWriter(path) as writer:
        for frame in frames:
            writer.write_frame(frame)


def _create_latched_qos() -> Any:
    from rosbags import interfaces

    unset = interfaces.QosTime(0, 0)
    return interfaces.Qos(
        history=interfaces.QosHistory.KEEP_LAST,
        depth=1,
        reliability=interfaces.QosReliability.RELIABLE,
        durability=interfaces.QosDurability.TRANSIENT_LOCAL,
        deadline=unset,
        lifespan=unset,
        liveliness=interfaces.QosLiveliness.AUTOMATIC,
        liveliness_lease_duration=unset,
        avoid_ros_namespace_conventions=False,
    )

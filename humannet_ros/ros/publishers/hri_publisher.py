"""The REP-155 body topics, which need the hri_msgs package."""

from collections.abc import Sequence
from functools import cached_property
from types import ModuleType

import numpy as np
from geometry_msgs.msg import PointStamped, TwistStamped
from rclpy.node import Node
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from humannet_ros.geometry.camera import Camera
from humannet_ros.geometry.skeleton import JOINTS
from humannet_ros.jit import Float32Array2D, kernel
from humannet_ros.messages.cdr_writer import CdrWriter, serialize_image
from humannet_ros.messages.frame_names import FrameNames
from humannet_ros.messages.people import get_motion
from humannet_ros.navigation.obstacles import select_confirmed_people
from humannet_ros.ros.publishers.debug_publisher import get_color_view
from humannet_ros.ros.publishers.publisher_group import PublisherGroup
from humannet_ros.structures.perception import Perception
from humannet_ros.structures.person import Person

TRACKED_TOPIC = "/humans/bodies/tracked"
"""Absolute, because REP-155 consumers subscribe to it whatever the node's namespace."""
# Skeleton2D's order. The head center replaces the nose; eyes and ears follow with confidence 0.
_SKELETON_JOINT_INDICES = [
    JOINTS.index(name)
    for name in (
        "head",
        "neck",
        *(f"{s}_{j}" for s in ("right", "left") for j in ("shoulder", "elbow", "wrist")),
        *(f"{s}_{j}" for s in ("right", "left") for j in ("hip", "knee", "ankle")),
    )
]
_SKELETON_POINT_COUNT = 18
_POSTURE_CODES = {"standing": 1, "sitting": 2, "crouching": 3, "lying": 4}


class HriPublisher:
    """Publishes the list of bodies, and keeps each body's publishers while it is tracked."""

    def __init__(self, node: Node, hri_msgs: ModuleType, frame_names: FrameNames) -> None:
        self._node, self._frame_names = node, frame_names
        self._list_publisher = PublisherGroup(node, {TRACKED_TOPIC: hri_msgs.IdsList})
        # Derived from the resolved list topic, so that one remapping moves every body topic.
        self._bodies_namespace = node.resolve_topic_name(TRACKED_TOPIC).rpartition("/")[0]
        self._body_message_types = {
            "roi": hri_msgs.NormalizedRegionOfInterest2D,
            "cropped": Image,
            "skeleton2d": hri_msgs.Skeleton2D,
            "posture": hri_msgs.BodyPosture,
            "position": PointStamped,
            "velocity": TwistStamped,
        }
        self._body_publishers: dict[str, PublisherGroup] = {}

    @property
    def has_subscriber(self) -> bool:
        return self._list_publisher.has_subscriber(TRACKED_TOPIC)

    def publish(self, header: Header, perception: Perception) -> None:
        """List all confirmed people, and publish the body topics of those in this camera's view."""
        people, others = (
            [person for person, _ in select_confirmed_people(group)]
            for group in (perception.people, perception.other_people)
        )
        body_ids = [self._frame_names.get_topic_id(person.id) for person in people + others]
        self._update_body_publishers(set(body_ids))
        self._list_publisher.publish_if_subscribed(
            TRACKED_TOPIC, lambda: _serialize_ids(header, body_ids)
        )
        serializer = _BodySerializer(header, people, perception)
        serialize_by_topic = {
            "roi": serializer.serialize_roi,
            "cropped": serializer.serialize_crop,
            "skeleton2d": serializer.serialize_skeleton,
            "posture": serializer.serialize_posture,
            "position": serializer.serialize_position,
            "velocity": serializer.serialize_velocity,
        }
        for index, body_id in enumerate(body_ids[: len(people)]):
            publishers = self._body_publishers[body_id]
            for topic, serialize in serialize_by_topic.items():
                is_valid = topic != "velocity" or get_motion(people[index]).velocity_valid
                if is_valid and publishers.has_subscriber(topic):
                    publishers.publish(topic, serialize(index))

    def close(self) -> None:
        self._update_body_publishers(set())
        self._list_publisher.close()

    def _update_body_publishers(self, body_ids: set[str]) -> None:
        for body_id in self._body_publishers.keys() - body_ids:
            self._body_publishers.pop(body_id).close()
        for body_id in body_ids - self._body_publishers.keys():
            self._body_publishers[body_id] = PublisherGroup(
                self._node,
                self._body_message_types,
                topic_prefix=f"{self._bodies_namespace}/{body_id}/",
            )


class _BodySerializer:
    """Serializes one frame's body messages by index in `people`, with vectorized geometry."""

    def __init__(self, header: Header, people: Sequence[Person], perception: Perception) -> None:
        self._header, self._people, self._perception = header, people, perception

    def serialize_roi(self, index: int) -> bytes:
        return self._serialize_stamped("5f", *self._rois[index], self._people[index].score)

    def serialize_crop(self, index: int) -> bytes:
        """Crop the depth image, with NaN for invalid depth (REP-118), or else the color image."""
        if self._perception.depth is not None:
            depth = _crop_image(self._perception.depth, self._rois[index]).copy()
            _set_invalid_to_nan(depth)
            return serialize_image(self._header, depth, "32FC1")
        color, camera, (person,) = get_color_view(self._perception, [self._people[index]])
        (roi,) = _compute_rois([person.updated(pixels=camera.project(person.joints))], camera)
        return serialize_image(self._header, _crop_image(color, roi), "rgb8")

    def serialize_skeleton(self, index: int) -> bytes:
        return self._serialize_stamped(f"{3 * _SKELETON_POINT_COUNT}f", *self._skeletons[index])

    def serialize_posture(self, index: int) -> bytes:
        return self._serialize_stamped("B", _POSTURE_CODES[self._people[index].posture])

    def serialize_position(self, index: int) -> bytes:
        return self._serialize_stamped("3d", *self._people[index].joints[0].tolist())

    def serialize_velocity(self, index: int) -> bytes:
        linear = get_motion(self._people[index]).velocity.tolist()
        return self._serialize_stamped("6d", *linear, 0, 0, 0)

    @cached_property
    def _rois(self) -> list[list[float]]:
        return _compute_rois(self._people, self._perception.camera)

    @cached_property
    def _skeletons(self) -> list[list[float]]:
        """Per person, the flattened normalized x, y and confidence of each Skeleton2D point."""
        people, indices = self._people, _SKELETON_JOINT_INDICES
        positions = _normalize_pixels(np.array([p.pixels for p in people]), self._perception.camera)
        is_in_image = ((positions > 0) & (positions < 1)).all(axis=2)
        confidences = np.array([p.visibility for p in people]) * is_in_image
        points = np.zeros((len(people), _SKELETON_POINT_COUNT, 3))
        points[:, : len(indices)] = np.dstack([positions, confidences])[:, indices]
        return points.reshape(len(people), -1).tolist()

    def _serialize_stamped(self, layout: str, *values: float) -> bytes:
        writer = CdrWriter(self._header)
        writer.write(layout, *values)
        return bytes(writer)


def _serialize_ids(header: Header, body_ids: Sequence[str]) -> bytes:
    writer = CdrWriter(header)
    writer.write("I", len(body_ids))
    for body_id in body_ids:
        writer.write_string(body_id)
    return bytes(writer)


def _normalize_pixels(pixels: np.ndarray, camera: Camera) -> np.ndarray:
    return np.minimum(np.maximum((pixels + 0.5) / (camera.width, camera.height), 0), 1)


def _compute_rois(people: Sequence[Person], camera: Camera) -> list[list[float]]:
    """Return each body's left, top, right and bottom as fractions of the image size."""
    # With each coordinate contiguous, projecting and reducing are several times faster.
    bodies = np.array([person.body[::8].T for person in people]).swapaxes(1, 2)
    joints = np.array([person.pixels.T for person in people])
    pixels = np.concatenate([camera.project(bodies).swapaxes(1, 2), joints], axis=2)
    corners = pixels.min(axis=2), pixels.max(axis=2)
    return np.hstack([_normalize_pixels(corner, camera) for corner in corners]).tolist()


def _crop_image(image: np.ndarray, roi: Sequence[float]) -> np.ndarray:
    last_column, last_row = image.shape[1] - 1, image.shape[0] - 1
    left, top, right, bottom = roi
    rows = slice(int(top * last_row), int(bottom * last_row) + 1)
    return image[rows, int(left * last_column) : int(right * last_column) + 1]


@kernel
def _set_invalid_to_nan(depth: Float32Array2D) -> None:
    values = depth.ravel()
    for index in range(len(values)):
        values[index] = values[index] if values[index] > 0 else np.float32(np.nan)

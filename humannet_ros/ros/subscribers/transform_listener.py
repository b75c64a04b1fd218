"""A TF listener for /tf and /tf_static."""

import posixpath
import re
import threading
import time
from functools import partial

import numpy as np
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.serialization import deserialize_message
from tf2_msgs.msg import TFMessage

from humannet_ros.geometry.transform_buffer import Transform, TransformBuffer, TransformError
from humannet_ros.ros.transforms import TF_QOS

_STATIC_QOS = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
# Skeleton frames, from this node or another camera's, are most of /tf and never lead to a camera.
# Their messages hold nothing else, so two REP-155 names identify them without deserialization.
_SKELETON_PATTERNS = (re.compile(rb"body_\w*\d\0"), re.compile(rb"l_ankle_\w*\d\0"))


class TransformListener:
    """Fills a `TransformBuffer` on the executor thread, for lookups from any thread.

    Args:
        node: Owner of the subscriptions.
        namespace: Absolute namespace of the topics `tf` and `tf_static`; "" is the root.
    """

    def __init__(self, node: Node, namespace: str = "") -> None:
        self._node = node
        self._buffer = TransformBuffer()
        self._buffer_changed = threading.Condition()
        self._subscriptions = [
            node.create_subscription(
                TFMessage,
                posixpath.join("/", namespace, name),
                partial(self._on_message, is_static),
                qos,
                raw=True,
            )
            for name, qos, is_static in (("tf", TF_QOS, False), ("tf_static", _STATIC_QOS, True))
        ]

    def lookup(
        self, target: str, source: str, stamp: float | None, *, timeout: float = 0.0
    ) -> np.ndarray:
        """Return the (4, 4) target_from_source at `stamp` seconds, or the latest for None.

        Waits up to `timeout` seconds for TF that lags just behind `stamp`, but not for TF that is
        absent or has stopped. On the executor thread, `timeout` must be 0.

        Raises:
            TransformError: Names the missing frame or link, and the remedy.
        """
        deadline = time.monotonic() + timeout
        with self._buffer_changed:
            while True:
                try:
                    return self._buffer.lookup(target, source, stamp)
                except TransformError as error:
                    remaining_time = deadline - time.monotonic()
                    if not error.late or remaining_time <= 0:
                        raise
                self._buffer_changed.wait(remaining_time)

    def lookup_up(self, source: str) -> np.ndarray | None:
        """Return the (3,) up vector in `source` from the robot's base, which needs no odometry."""
        with self._buffer_changed:
            return self._buffer.lookup_up(source)

    def close(self) -> None:
        for subscription in self._subscriptions:
            self._node.destroy_subscription(subscription)

    def _on_message(self, is_static: bool, data: bytes) -> None:
        if not is_static and all(pattern.search(data) for pattern in _SKELETON_PATTERNS):
            return
        transforms = map(Transform.from_message, deserialize_message(data, TFMessage).transforms)
        with self._buffer_changed:
            self._buffer.add(transforms, static=is_static)
            self._buffer_changed.notify_all()

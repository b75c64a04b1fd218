"""TF messages and their QoS profiles."""

from collections.abc import Sequence

from geometry_msgs.msg import Quaternion, Transform, TransformStamped, Vector3
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from humannet_ros.messages.people import OPTICAL_FROM_VIEW

TF_QOS = QoSProfile(depth=100)
TF_STATIC_QOS = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def create_transform_message(
    header: Header, child_frame_id: str, translation: Sequence[float], rotation: Sequence[float]
) -> TransformStamped:
    """Return the pose of `child_frame_id` in `header.frame_id`, given in meters and xyzw."""
    # rclpy serializes a NumPy scalar as garbage, hence `float`.
    transform = Transform(
        translation=Vector3(**dict(zip("xyz", map(float, translation), strict=True))),
        rotation=Quaternion(**dict(zip("xyzw", map(float, rotation), strict=True))),
    )
    return TransformStamped(header=header, child_frame_id=child_frame_id, transform=transform)


def create_view_transform(header: Header, view_frame: str) -> TFMessage:
    """Attach `view_frame`, with x forward and z up, to the optical frame in `header`."""
    transform = create_transform_message(header, view_frame, (0.0,) * 3, OPTICAL_FROM_VIEW)
    return TFMessage(transforms=[transform])

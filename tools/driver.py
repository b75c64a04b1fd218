"""A simulated camera driver with a robot's TF, for tests and benchmarks."""

from dataclasses import replace

import numpy as np
from rclpy.duration import Duration
from rclpy.qos import QoSProfile
from rclpy.time import Time
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from graph import Graph
from humannet_ros import Camera
from humannet_ros.geometry.boxes import compute_upright_axes
from humannet_ros.geometry.transforms import convert_to_quaternions
from humannet_ros.ros.replay import create_color_messages, create_depth_messages, get_color_frame_id
from humannet_ros.ros.transforms import TF_QOS, create_transform_message
from humannet_ros.structures.frame import Frame

_DEMO_UP, _DEMO_HEIGHT = np.array([0, -np.cos(0.1), -np.sin(0.1)]), 1.2
DEMO_MOUNT = np.eye(4)
"""base_link_from_camera of the demo bag's camera, which is pitched down by 0.1 rad."""
DEMO_MOUNT[:3, :3] = compute_upright_axes(np.array([0, 0, 1.0]), _DEMO_UP).T
DEMO_MOUNT[2, 3] = _DEMO_HEIGHT


def halve_resolution(frame: Frame) -> Frame:
    """Keep every second row and column of the depth image."""
    c = frame.camera
    camera = Camera(c.width // 2, c.height // 2, c.fx / 2, c.fy / 2, c.cx / 2, c.cy / 2)
    return replace(frame, depth=frame.depth[::2, ::2], camera=camera)


def render_empty_room(frame: Frame) -> Frame:
    """Replace a demo frame's depth by a noise-free floor that ends at a wall 5 m away."""
    camera = frame.camera
    ray_descents = -_DEMO_UP[1] * (np.arange(camera.height) - camera.cy) / camera.fy - _DEMO_UP[2]
    row_depths = 1000 * _DEMO_HEIGHT / np.maximum(ray_descents, _DEMO_HEIGHT / 5)
    return replace(frame, depth=np.tile(row_depths.astype(np.uint16)[:, None], camera.width))


class Driver:
    """Publishes the current frame repeatedly on the node's default input topics.

    Attributes:
        mount: base_link_from_camera, published on /tf below a constant odom; None publishes no TF.
        color_skew: Seconds added to the color stamps.
        adds_noise: Toggle the least significant bits on every publish, so that the repeated
            frame is not a frozen image.
    """

    def __init__(
        self,
        graph: Graph,
        frame: Frame,
        image_qos: QoSProfile | int = 10,
        info_qos: QoSProfile | int = 10,
        rate: float = 10,
        mount: np.ndarray | None = None,
        *,
        adds_noise: bool = True,
        topic_prefix: str = "",
    ) -> None:
        self._topic_prefix = topic_prefix
        self.node, self.mount, self.adds_noise = graph.node, mount, adds_noise
        self.images = self.node.create_publisher(Image, f"{topic_prefix}depth/image", image_qos)
        self.infos = self.node.create_publisher(
            CameraInfo, f"{topic_prefix}depth/camera_info", info_qos
        )
        self.tf = self.node.create_publisher(TFMessage, "/tf", TF_QOS)
        self.color_images, self.color_infos, self.color_skew = None, None, 0.0
        self.timer = self.node.create_timer(1 / rate, self.publish_frame)
        self.set_frame(frame)

    def set_frame(self, frame: Frame) -> None:
        """Use the frame's depth, color or both. The color topics appear with the first image."""
        self._frame_id = frame.frame_id
        self.image = self.info = self.color_image = self.color_info = None
        if frame.depth is not None:
            self.image, self.info = create_depth_messages(Header(frame_id=frame.frame_id), frame)
        if frame.color is not None:
            header = Header(frame_id=get_color_frame_id(frame))
            self.color_image, self.color_info = create_color_messages(header, frame)
            if not self.color_images:
                self.color_images = self.node.create_publisher(
                    Image, f"{self._topic_prefix}color/image", 10
                )
                self.color_infos = self.node.create_publisher(
                    CameraInfo, f"{self._topic_prefix}color/camera_info", 10
                )

    def publish_frame(self, seconds: float | None = None) -> None:
        """Publish once, with the stamp `seconds` or else the current time."""
        time = self.node.get_clock().now() if seconds is None else Time(seconds=seconds)
        stamp = time.to_msg()
        if self.mount is not None:
            odom, base = (Header(stamp=stamp, frame_id=name) for name in ("odom", "base_link"))
            translation, rotation = self.mount[:3, 3], convert_to_quaternions(self.mount[:3, :3])
            transforms = [
                create_transform_message(odom, "base_link", (0.0,) * 3, (0.0, 0.0, 0.0, 1.0)),
                create_transform_message(base, self._frame_id, translation, rotation),
            ]
            self.tf.publish(TFMessage(transforms=transforms))
        if self.adds_noise:
            _toggle_low_bits(self.image)
            _toggle_low_bits(self.color_image)
        if self.image:
            self.image.header.stamp = stamp  # the CameraInfo shares this header
        if self.info:
            self.infos.publish(self.info)
        if self.image:
            self.images.publish(self.image)
        if self.color_image:
            self.color_image.header.stamp = (time + Duration(seconds=self.color_skew)).to_msg()
            self.color_infos.publish(self.color_info)
            self.color_images.publish(self.color_image)

    def close(self) -> None:
        self.node.destroy_timer(self.timer)
        for publisher in (self.images, self.infos, self.tf, self.color_images, self.color_infos):
            if publisher:
                self.node.destroy_publisher(publisher)


def _toggle_low_bits(image: object) -> None:
    """Toggle the low bit of every fourth byte of an uncompressed little-endian image."""
    if isinstance(image, Image):
        np.frombuffer(image.data, np.uint8)[::4] ^= 1

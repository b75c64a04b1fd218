"""Selection of a Fast DDS XML profile from config/."""

import os
import socket
from pathlib import Path
from xml.etree import ElementTree as ET

from ament_index_python.packages import get_package_share_path

_MIN_RECEIVE_BUFFER = 4 * 2**20  # bytes of socket buffer that hold one frame's images
_KILTED_RCLPY_VERSION = 9  # Kilted replaced Fast DDS 2 with Fast DDS 3


def select_node_profile() -> str:
    """Return the perception node's profile: UDP for inputs if the socket buffer holds a frame."""
    # A custom UDP transport would override these; on Humble it would open every interface.
    if os.getenv("ROS_LOCALHOST_ONLY") == "1" or os.getenv("FASTDDS_BUILTIN_TRANSPORTS"):
        return "node.xml"
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _MIN_RECEIVE_BUFFER)
        granted = probe.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) // 2  # Linux doubles it
    return "node_udp.xml" if granted >= _MIN_RECEIVE_BUFFER else "node.xml"


def set_default_profile(file_name: str) -> None:
    """Make Fast DDS load config/`file_name`, unless it would load a profile of the user's."""
    product = "FASTDDS" if _get_rclpy_major_version() >= _KILTED_RCLPY_VERSION else "FASTRTPS"
    variable = f"{product}_DEFAULT_PROFILES_FILE"
    has_user_profile = (
        os.getenv(variable)
        or os.getenv("FASTRTPS_DEFAULT_PROFILES_FILE")  # deprecated from Kilted on, but still read
        or Path(f"DEFAULT_{product}_PROFILES.xml").exists()
    )
    if not has_user_profile:
        os.environ[variable] = str(get_package_share_path("humannet_ros") / "config" / file_name)


def _get_rclpy_major_version() -> int:
    manifest = ET.parse(get_package_share_path("rclpy") / "package.xml")
    return int(manifest.findtext("version", "").partition(".")[0])

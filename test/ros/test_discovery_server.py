"""The installed node as a Discovery Server client, which discovers only topics it subscribes to."""

import struct
from array import array
from dataclasses import replace

import cv2
import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from sensor_msgs.msg import CompressedImage

from driver import Driver
from humannet_ros.msg import PersonArray


@pytest.mark.usefixtures("discovery_server")
def test_node_discovers_color_and_the_compressed_depth_fallback(
    graph, demo_frame, wait_for_status, tmp_path
):
    people = graph.record_topic(PersonArray, "humannet/people")
    graph.start_node("perception", models=tmp_path, frozen_timeout=0.0)
    driver = Driver(graph, replace(demo_frame, color=np.zeros((480, 640, 3), np.uint8)))
    graph.node.destroy_publisher(driver.images)
    driver.images = graph.node.create_publisher(CompressedImage, "depth/image/compressedDepth", 5)
    data = struct.pack("<iff", 0, 0, 0) + cv2.imencode(".png", demo_frame.depth)[1].tobytes()
    driver.image = CompressedImage(
        header=driver.image.header, format="16UC1; compressedDepth", data=array("B", data)
    )
    graph.spin_until(lambda: people and people[-1].people)

    status = wait_for_status("color/image is not used", name="color")
    assert status["level"] == DiagnosticStatus.WARN
    wait_for_status("color/image is not used", name="color")  # also after the probe is removed

"""Fixtures that build small bags."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from humannet_ros.io.bags.writer import BagWriter, write_bag
from humannet_ros.io.sources import open_source
from humannet_ros.messages.camera_info import encode_camera_info
from humannet_ros.messages.encodings import encode_color, encode_depth
from humannet_ros.structures.frame import Frame


@pytest.fixture
def frames(camera):
    depths = np.random.default_rng(0).integers(0, 8000, (3, 240, 320), np.uint16)
    return [
        Frame("000000", 10.0, depths[0], camera, "optical"),
        Frame("000001", 10.25, depths[1].astype(np.float32) / 1000, camera, "optical"),
        Frame("000002", 10.5, depths[2], replace(camera, fx=300.0), "optical"),
    ]


@pytest.fixture
def bag(tmp_path, frames):
    write_bag(tmp_path / "bag", frames)
    return tmp_path / "bag"


class BagBuilder:
    """Collects messages. Each is received at `time`, which is also its stamp by default."""

    def __init__(self, path, camera):
        self.path, self.camera, self.time, self.notes = path, camera, 100.0, []
        self._writer, self._messages = BagWriter(path), []
        self.create_message = self._writer.create_message

    def add(self, topic, message_type, *values, **fields):
        message = self.create_message(message_type, *values, **fields)
        self._messages.append((topic, self.time, message))

    def add_stamped(self, topic, message_type, stamp=None, frame_id="optical", **fields):
        self.add(topic, message_type, self._create_header(stamp, frame_id), **fields)

    def add_depth(self, topic="/depth/image", value=2000, **overrides):
        fields = encode_depth(np.full((self.camera.height, self.camera.width), value, np.uint16))
        self.add_stamped(topic, "sensor_msgs/msg/Image", **fields | overrides)

    def add_color(self, topic="/color/image", value=0, **overrides):
        fields = encode_color(np.full((24, 32, 3), value, np.uint8))
        self.add_stamped(topic, "sensor_msgs/msg/Image", **fields | overrides)

    def add_info(self, topic="/depth/camera_info", camera=None, **overrides):
        create_roi = partial(self.create_message, "sensor_msgs/msg/RegionOfInterest")
        fields = encode_camera_info(camera or self.camera, create_roi) | overrides
        self.add_stamped(topic, "sensor_msgs/msg/CameraInfo", binning_x=0, binning_y=0, **fields)

    def add_transform(self, topic, parent, child, x=0.0, stamp=None):
        create = self.create_message
        transform = create(
            "geometry_msgs/msg/Transform",
            create("geometry_msgs/msg/Vector3", x, 0, 0),
            create("geometry_msgs/msg/Quaternion", 0, 0, 0, 1),
        )
        header = self._create_header(stamp, parent)
        stamped = create("geometry_msgs/msg/TransformStamped", header, child, transform)
        self.add(topic, "tf2_msgs/msg/TFMessage", [stamped])

    def open_source(self, mode="auto", **options):
        """Write the bag on the first call, and open it with its notes collected in `notes`."""
        if not self.path.exists():
            with self._writer:
                for entry in sorted(self._messages, key=lambda entry: entry[1]):
                    self._writer.write_message(*entry)
        self.notes.clear()
        return open_source(self.path, mode=mode, on_note=self.notes.append, **options)

    def _create_header(self, stamp, frame_id):
        return self._writer.create_header(self.time if stamp is None else stamp, frame_id)


@pytest.fixture
def builder(tmp_path, camera):
    return BagBuilder(tmp_path / "built", camera)

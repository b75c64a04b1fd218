"""Fixtures that run the command in this process, with a fake or the real pipeline."""

from hashlib import sha256
from types import SimpleNamespace

import numpy as np
import pytest
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore

from humannet_ros import Camera
from humannet_ros.cli import main
from humannet_ros.inference import pretrained
from humannet_ros.messages.camera_info import encode_camera_info
from humannet_ros.messages.encodings import encode_color, encode_depth
from humannet_ros.pipeline.health import HealthLimits
from humannet_ros.structures.perception import Perception


@pytest.fixture
def pipeline(monkeypatch, make_person):
    """A fake that detects 0, 2 and 1 people in the three default frames, and one in any photo.

    `calls` collects the frames that it receives, and `faults` maps frame names to their fault.
    """
    people_by_depth = {2001: [make_person(), make_person((1, 0, 3), id=2)], 2002: [make_person()]}
    fake = SimpleNamespace(config=None, device="cpu", device_reason="", calls=[], faults={})
    fake.load_color = fake.reset = fake.close = lambda: None
    fake.configure = lambda _config, limits: setattr(fake, "health_limits", limits)
    fake.process = lambda depth, _camera: people_by_depth.get(depth[0, 0], [])

    def perceive_frame(frame):
        fake.calls.append(frame)
        depth, camera = frame.depth, frame.camera
        if depth is None:
            height, width, _ = frame.color.shape
            camera = camera or Camera(width, height, width, width, width / 2, height / 2)
        return Perception(
            people=[make_person()] if depth is None else fake.process(depth, camera),
            depth=depth,
            camera=camera,
            up=np.array([0, -1, 0]),
            fault=fake.faults.get(frame.name, ""),
        )

    fake.perceive_frame = perceive_frame
    fake.perceive_frames = lambda frames: (fake.perceive_frame(frame) for frame in frames)

    def create_pipeline(config, **_):
        fake.config = config
        return fake

    monkeypatch.setattr("humannet_ros.pipeline.pipeline.Pipeline", create_pipeline)
    return fake


@pytest.fixture
def models(monkeypatch, tmp_path):
    """Replaces the pretrained models by one small file, whose download fails unless `online`."""
    hub = SimpleNamespace(online=True, download_count=0)

    def fetch_model(directory):
        if not hub.online:
            raise ConnectionError("no route to the hub")
        hub.download_count += 1
        (directory / "download").write_bytes(b"weights")
        return directory / "download"

    digest = sha256(b"weights").hexdigest()
    model = pretrained.PretrainedModel("small.bin", "a small model", digest, fetch_model)
    monkeypatch.setattr(pretrained, "PRETRAINED_MODELS", {"small": model})
    monkeypatch.setattr(pretrained, "RETRY_DELAYS", ())
    monkeypatch.setattr(pretrained, "get_cache_directory", lambda: tmp_path / "cache")
    return hub


@pytest.fixture
def humannet(pipeline, models, real_humannet):  # noqa: ARG001
    """The command, with the fake pipeline."""
    return real_humannet


@pytest.fixture
def real_humannet(capsys, monkeypatch, tmp_path):
    """A function that runs the command in `tmp_path`, and returns its `status`, `out` and `err`."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=exit_info.value.code, out=out, err=err)

    return run_command


@pytest.fixture
def shipped_humannet(real_humannet, shipped_pipeline, monkeypatch):
    """The command, with the session's already loaded depth networks."""
    original_config = shipped_pipeline.config

    def create_pipeline(config, **_):
        shipped_pipeline.configure(config)
        shipped_pipeline.reset()
        return shipped_pipeline

    monkeypatch.setattr("humannet_ros.pipeline.pipeline.Pipeline", create_pipeline)
    yield real_humannet
    shipped_pipeline.configure(original_config, HealthLimits())
    shipped_pipeline.reset()


class Recorder:
    """Collects messages for a bag. Each is recorded at `time`, which is also its default stamp."""

    def __init__(self, path):
        self.path, self.time = path, 100.0
        self._store, self._messages = get_typestore(Stores.ROS2_HUMBLE), []

    def add_depth(self, topic, depth, frame="lens", stamp=None, **changes):
        fields = encode_depth(depth) | changes
        self._add_message(
            topic,
            self._create_message("sensor_msgs/Image", self._create_header(frame, stamp), **fields),
        )

    def add_color(self, topic, color, frame="lens", stamp=None):
        header = self._create_header(frame, stamp)
        self._add_message(
            topic, self._create_message("sensor_msgs/Image", header, **encode_color(color))
        )

    def add_compressed(self, topic, image_format, data, stamp=None, frame="lens"):
        fields = self._create_header(frame, stamp), image_format, np.frombuffer(data, np.uint8)
        self._add_message(topic, self._create_message("sensor_msgs/CompressedImage", *fields))

    def add_info(self, topic, camera, frame="lens", stamp=None, **changes):
        roi = self._create_message("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        fields = encode_camera_info(camera) | {"binning_x": 0, "binning_y": 0, "roi": roi} | changes
        self._add_message(
            topic,
            self._create_message(
                "sensor_msgs/CameraInfo", self._create_header(frame, stamp), **fields
            ),
        )

    def add_transform(self, topic, parent, child, translation=(0, 0, 0), rotation=(0, 0, 0, 1)):
        parts = (
            self._create_message("geometry_msgs/Vector3", *translation),
            self._create_message("geometry_msgs/Quaternion", *rotation),
        )
        pose = self._create_message("geometry_msgs/Transform", *parts)
        link = self._create_message(
            "geometry_msgs/TransformStamped", self._create_header(parent, None), child, pose
        )
        self._add_message(topic, self._create_message("tf2_msgs/TFMessage", [link]))

    def add_clock(self):
        time = self._create_header("", None).stamp
        self._add_message("/clock", self._create_message("rosgraph_msgs/Clock", time))

    def save(self):
        connections = {}
        with Writer(self.path, version=8) as writer:
            for topic, time, message in self._messages:
                message_type = message.__msgtype__
                if topic not in connections:
                    connections[topic] = writer.add_connection(
                        topic, message_type, typestore=self._store
                    )
                writer.write(
                    connections[topic], time, self._store.serialize_cdr(message, message_type)
                )
        return self.path

    def _add_message(self, topic, message):
        self._messages.append((topic, round(self.time * 1e9), message))

    def _create_message(self, message_type, *values, **fields):
        return self._store.types[message_type.replace("/", "/msg/")](*values, **fields)

    def _create_header(self, frame, stamp):
        time = divmod(round(1e9 * (self.time if stamp is None else stamp)), 10**9)
        return self._create_message(
            "std_msgs/Header", self._create_message("builtin_interfaces/Time", *time), frame
        )


@pytest.fixture
def recorder(tmp_path):
    return Recorder(tmp_path / "my bag")

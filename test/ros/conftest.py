"""These tests use the installed package over real DDS: run them with `make test-ros`."""

import itertools
import os
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("humannet_ros.msg", reason="needs ROS: run `make test-ros`")

from diagnostic_msgs.msg import DiagnosticArray

from driver import Driver
from graph import Graph
from humannet_ros.io.sources import open_source
from humannet_ros.structures.person import PATH_TIMES, Motion

_namespaces = (f"test_{os.getpid()}_{index}" for index in itertools.count())
# The prefix is the one that clients expect of the first server in ROS_DISCOVERY_SERVER.
_SERVER_PROFILE = """<?xml version="1.0" encoding="UTF-8"?>
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <participant profile_name="server" is_default_profile="true"><rtps>
    <prefix>44.53.00.5f.45.50.52.4f.53.49.4d.41</prefix>
    <builtin>
      <discovery_config><discoveryProtocol>SERVER</discoveryProtocol></discovery_config>
      <metatrafficUnicastLocatorList>
        <locator><udpv4><address>127.0.0.1</address><port>{port}</port></udpv4></locator>
      </metatrafficUnicastLocatorList>
    </builtin>
  </rtps></participant>
</profiles>
"""
_SERVER_PROGRAM = (
    "import rclpy, sys; rclpy.init(); node = rclpy.create_node('server'); sys.stdin.read()"
)


@pytest.fixture
def discovery_server(monkeypatch, tmp_path):
    """Make every later participant a client of a Fast DDS Discovery Server on loopback.

    Request it before `graph`.
    """
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    profile = tmp_path / "server.xml"
    profile.write_text(_SERVER_PROFILE.format(port=port))
    monkeypatch.setenv("RMW_IMPLEMENTATION", "rmw_fastrtps_cpp")
    monkeypatch.delenv("ROS_SUPER_CLIENT", raising=False)
    variables = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
    environment = os.environ | dict.fromkeys(variables, str(profile))
    # LOCALHOST would replace the profile's locator, which keeps the server on loopback by itself.
    environment["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "SYSTEM_DEFAULT"
    command = [sys.executable, "-c", _SERVER_PROGRAM]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment):  # ends with its stdin
        os.environ["ROS_DISCOVERY_SERVER"] = f"127.0.0.1:{port}"
        yield
    os.environ["ROS_DISCOVERY_SERVER"] = ""  # if it were unset, Fast DDS would keep the last value


@pytest.fixture
def graph():
    with Graph(next(_namespaces)) as graph:
        yield graph


@pytest.fixture(scope="session")
def demo_bag():
    return Path(__file__).resolve().parents[2] / "resource" / "demo"


@pytest.fixture(scope="session")
def demo_frame(demo_bag):
    return next(iter(open_source(demo_bag)))


@pytest.fixture
def start_driver(graph, demo_frame):
    return lambda **options: Driver(graph, demo_frame, **options)


@pytest.fixture
def wait_for_status(graph):
    """Wait for a new diagnostic status whose message contains `text`; return it as a dict."""
    arrays = graph.record_topic(DiagnosticArray, "/diagnostics")

    def wait(text, condition=lambda _: True, name="perception"):
        full_name = f"{graph.node.get_namespace()[1:]}/humannet: {name}"

        def find_matches():
            statuses = [
                {"level": s.level, "message": s.message} | {v.key: v.value for v in s.values}
                for array in arrays
                for s in array.status
                if s.name == full_name and text in s.message
            ]
            return list(filter(condition, statuses))

        arrays.clear()
        graph.spin_until(find_matches)
        return find_matches()[0]

    return wait


@pytest.fixture
def make_walker(make_person):
    """Build a tracked person who walks to the camera's right at 1 m/s."""

    def make(*arguments, confirmed=True, seen=True, **options):
        person, velocity = make_person(*arguments, **options), np.array([1.0, 0, 0])
        motion = Motion(
            position=person.joints[0],
            velocity=velocity,
            covariance=np.diag([0.01] * 3 + [0.04] * 3),
            velocity_valid=True,
            path=person.joints[0] + PATH_TIMES[:, None] * velocity,
            confirmed=confirmed,
            seen=seen,
        )
        return replace(person, motion=motion)

    return make

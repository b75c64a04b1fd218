"""A small ROS graph around the installed executables, for the demo, benchmarks and tests."""

import json
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import rclpy
from ament_index_python.packages import get_package_prefix
from rcl_interfaces.msg import SetParametersResult
from rcl_interfaces.srv import SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.qos import QoSProfile

WAIT_TIMEOUT = 180.0
"""Seconds to wait for any condition; the first start on a slow machine compiles the networks."""


def import_message_type(name: str) -> type:
    """Import a message class by its ROS name, such as `std_msgs/msg/Bool`."""
    package, _, class_name = name.split("/")
    return getattr(import_module(f"{package}.msg"), class_name)


class NodeProcess:
    """A running executable of the package, whose output goes to `log_file`."""

    def __init__(self, executable: str, ros_arguments: Sequence[str], log_file: Path) -> None:
        path = Path(get_package_prefix("humannet_ros")) / "lib" / "humannet_ros" / executable
        self._log_file = log_file
        with log_file.open("w") as log:
            self.process = subprocess.Popen(
                [path, "--ros-args", *ros_arguments], stdout=log, stderr=subprocess.STDOUT
            )

    @property
    def log(self) -> str:
        return self._log_file.read_text()

    def read_memory_mb(self, field: str) -> float:
        """Return a field of /proc/PID/status in MB: "VmRSS" is resident, and "VmHWM" its peak."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) * 1024 / 1e6

    def stop(self) -> int:
        """Send SIGINT, and return the exit status."""
        self.process.send_signal(signal.SIGINT)
        try:
            return self.process.wait(timeout=30)
        finally:
            self.process.kill()


class Graph:
    """A context manager that owns one local node and the node processes started with it."""

    def __init__(self, namespace: str = "") -> None:
        self._context = rclpy.Context()
        rclpy.init(args=[], context=self._context)
        self.node = rclpy.create_node("observer", namespace=namespace, context=self._context)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        self._log_directory = tempfile.TemporaryDirectory()
        self._processes: list[NodeProcess] = []

    def start_node(
        self,
        executable: str,
        *ros_arguments: str,
        remappings: Sequence[tuple[str, str]] = (),
        **parameters: Any,
    ) -> NodeProcess:
        """Start an executable in this graph's namespace."""
        arguments = list(ros_arguments)
        for old, new in [("__ns", self.node.get_namespace()), *remappings]:
            arguments += ["-r", f"{old}:={new}"]
        for name, value in parameters.items():
            arguments += ["-p", f"{name}:={json.dumps(value, default=str, ensure_ascii=False)}"]
        log_file = Path(self._log_directory.name) / str(len(self._processes))
        self._processes.append(NodeProcess(executable, arguments, log_file))
        return self._processes[-1]

    def start_node_on_replay(self, **parameters: Any) -> NodeProcess:
        """Start the perception node with its inputs remapped to the replay node's topics."""
        topics = [f"{s}/{name}" for s in ("depth", "color") for name in ("image", "camera_info")]
        topics += ["/tf", "/tf_static"]
        remappings = [(topic, f"replay/{topic.lstrip('/')}") for topic in topics]
        return self.start_node("perception", remappings=remappings, **parameters)

    def record_topic(
        self, message_type: type, topic: str, qos: QoSProfile | int = 100
    ) -> list[Any]:
        """Return a list to which the topic's messages are appended while the graph spins."""
        messages: list[Any] = []
        self.node.create_subscription(message_type, topic, messages.append, qos)
        return messages

    def call_service(self, service_type: Any, service: str, **request: Any) -> Any:
        """Call a service and return its response."""
        client = self.node.create_client(service_type, service)
        self.spin_until(client.service_is_ready)
        future = client.call_async(service_type.Request(**request))
        self.spin_until(future.done)
        self.node.destroy_client(client)
        return future.result()

    def set_parameter(self, name: str, value: Any) -> SetParametersResult:
        """Request a parameter change from the perception node."""
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        service = "humannet/set_parameters"
        return self.call_service(SetParameters, service, parameters=parameters).results[0]

    def spin_until(self, condition: Callable[[], Any]) -> None:
        """Spin until `condition` is true. Raise with the logs on a timeout or a failed process."""
        deadline = time.monotonic() + WAIT_TIMEOUT
        while not condition():
            if time.monotonic() > deadline or any(p.process.poll() for p in self._processes):
                logs = "".join(process.log for process in self._processes)
                raise RuntimeError(f"timeout, or a node process failed; their logs:\n{logs}")
            self._executor.spin_once(timeout_sec=0.05)

    def __enter__(self) -> "Graph":
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._processes:
            process.stop()
        self._executor.shutdown()
        self.node.destroy_node()
        self._context.try_shutdown()
        self._log_directory.cleanup()

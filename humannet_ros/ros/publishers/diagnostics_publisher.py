"""The publishers of `/diagnostics`, `~/healthy` and `~/unhealthy`."""

from collections.abc import Mapping, Sequence

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node
from std_msgs.msg import Bool, Header

from humannet_ros.ros.publishers.publisher_group import PublisherGroup
from humannet_ros.structures.diagnostic import Diagnostic, Level

_MESSAGE_TYPES = {"/diagnostics": DiagnosticArray, "~/healthy": Bool, "~/unhealthy": Bool}


class DiagnosticsPublisher:
    """Publishes the heartbeat and the diagnostics, and logs each diagnostic when it changes."""

    def __init__(self, node: Node, camera_names: Sequence[str]) -> None:
        self._node = node
        camera_topics = {f"~/{name}/healthy": Bool for name in camera_names if name}
        self._publishers = PublisherGroup(node, _MESSAGE_TYPES | camera_topics)
        self._logged_messages: dict[str, str] = {}

    def publish_heartbeat(self, camera_health: Mapping[str, bool]) -> None:
        """Publish each named camera's health. The node is healthy only if every camera is."""
        is_healthy = all(camera_health.values())
        self._publishers.publish("~/healthy", Bool(data=is_healthy))
        self._publishers.publish("~/unhealthy", Bool(data=not is_healthy))  # a twist_mux lock
        for name in filter(None, camera_health):
            self._publishers.publish(f"~/{name}/healthy", Bool(data=camera_health[name]))

    def publish_diagnostics(
        self, diagnostics: Mapping[str, Diagnostic], hardware_ids: Mapping[str, str]
    ) -> None:
        """Publish one DiagnosticStatus per item, named `<node>: <key>`."""
        node_name = self._node.get_fully_qualified_name().lstrip("/")
        statuses = []
        for name, diagnostic in diagnostics.items():
            self._log_change(name, diagnostic)
            statuses.append(
                DiagnosticStatus(
                    level=bytes([diagnostic.level]),
                    name=f"{node_name}: {name}",
                    message=diagnostic.message,
                    hardware_id=hardware_ids.get(name, node_name),
                    values=[KeyValue(key=k, value=v) for k, v in diagnostic.values.items()],
                )
            )
        header = Header(stamp=self._node.get_clock().now().to_msg())
        self._publishers.publish("/diagnostics", DiagnosticArray(header=header, status=statuses))

    def close(self) -> None:
        self._publishers.close()

    def _log_change(self, name: str, diagnostic: Diagnostic) -> None:
        if diagnostic.message == self._logged_messages.get(name):
            return
        self._logged_messages[name] = diagnostic.message
        camera_name = name.rpartition("/")[0]
        text = f"{camera_name}: {diagnostic.message}" if camera_name else diagnostic.message
        if diagnostic.level == Level.OK:
            self._node.get_logger().info(text)
        else:
            self._node.get_logger().warning(text)

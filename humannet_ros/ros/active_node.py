"""The active node: one `FrameWorker` per camera, and their combined health."""

from collections.abc import Sequence

from rclpy.clock import Clock, ClockType
from rclpy.node import Node

from humannet_ros.diagnostics.remedies import describe_shared_frames
from humannet_ros.ros.cameras import CameraSettings
from humannet_ros.ros.frame_worker import FrameWorker
from humannet_ros.ros.health_monitor import get_streams_status
from humannet_ros.ros.parameters import NodeParameters
from humannet_ros.ros.pipeline_loader import PipelineLoader
from humannet_ros.ros.publishers.diagnostics_publisher import DiagnosticsPublisher
from humannet_ros.ros.publishers.result_publisher import ResultPublisher
from humannet_ros.ros.subscribers.transform_listener import TransformListener
from humannet_ros.structures.diagnostic import Diagnostic, Level

_MATCH_PERIOD, _HEARTBEAT_PERIOD, _DIAGNOSTICS_PERIOD = 0.25, 0.1, 1.0  # seconds


class ActiveNode:
    """Subscribes to TF and to every camera, from construction until `close`."""

    def __init__(
        self,
        node: Node,
        cameras: Sequence[CameraSettings],
        pipeline_loader: PipelineLoader,
        result_publisher: ResultPublisher,
        parameters: NodeParameters,
    ) -> None:
        self._node, self._cameras, self._parameters = node, cameras, parameters
        self._result_publisher = result_publisher
        self._transform_listener = TransformListener(node)
        self._workers = {
            camera.name: FrameWorker(
                node,
                camera,
                pipeline_loader=pipeline_loader,
                transform_listener=self._transform_listener,
                result_publisher=result_publisher,
                parameters=parameters,
            )
            for camera in cameras
        }
        self._publisher = DiagnosticsPublisher(node, list(self._workers))
        clock = Clock(clock_type=ClockType.STEADY_TIME)  # simulated time may never start
        self._timers = [
            node.create_timer(period, callback, clock=clock)
            for period, callback in (
                *((_MATCH_PERIOD, worker.match_publishers) for worker in self._workers.values()),
                (_HEARTBEAT_PERIOD, self._publish_heartbeat),
                (_DIAGNOSTICS_PERIOD, self._publish_diagnostics),
            )
        ]

    def close(self) -> None:
        """Report the node as unhealthy, finish the current frames, and unsubscribe."""
        self._publisher.publish_heartbeat(dict.fromkeys(self._workers, False))
        for timer in self._timers:
            self._node.destroy_timer(timer)
        for worker in self._workers.values():
            worker.close()
        self._transform_listener.close()
        self._publisher.close()

    def _get_camera_health(self) -> dict[str, bool]:
        return {name: worker.health.is_healthy() for name, worker in self._workers.items()}

    def _publish_heartbeat(self) -> None:
        self._publisher.publish_heartbeat(self._get_camera_health())

    def _publish_diagnostics(self) -> None:
        """Publish each camera's statuses as `<camera>/<status>`, then those of the whole node."""
        statuses, hardware_ids = {}, {}
        for name, worker in self._workers.items():
            for key, status in worker.health.get_statuses().items():
                full_key = f"{name}/{key}".lstrip("/")
                statuses[full_key], hardware_ids[full_key] = status, worker.health.primary_topic
        if "" not in self._workers:
            statuses["perception"] = self._summarize_cameras()
        config = self._parameters.get_active_config()
        statuses["streams"] = get_streams_status(self._node, self._cameras, config)
        statuses["following"] = self._result_publisher.target_publisher.get_status()
        self._publisher.publish_diagnostics(statuses, hardware_ids)

    def _summarize_cameras(self) -> Diagnostic:
        health = self._get_camera_health()
        unhealthy = [name for name, is_healthy in health.items() if not is_healthy]
        values = {"healthy": str(not unhealthy).lower()}
        if unhealthy:
            return Diagnostic(Level.ERROR, f"unhealthy cameras: {', '.join(unhealthy)}", values)
        frame_ids = {name: worker.health.optical_frame for name, worker in self._workers.items()}
        for warning in describe_shared_frames(
            {n: frame for n, frame in frame_ids.items() if frame}
        ):
            return Diagnostic(Level.WARNING, warning, values)
        return Diagnostic(Level.OK, f"running with {', '.join(health)}", values)

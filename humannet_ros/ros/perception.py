"""The `perception` executable: a lifecycle node that finds people in its cameras' images."""

import threading
import traceback
from collections.abc import Callable
from functools import partial

from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.executors import SingleThreadedExecutor
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn

from humannet_ros.errors import HumanNetError
from humannet_ros.ros.active_node import ActiveNode
from humannet_ros.ros.cameras import CameraSettings, declare_cameras, read_cameras
from humannet_ros.ros.dds_profiles import select_node_profile, set_default_profile
from humannet_ros.ros.parameters import NodeParameters
from humannet_ros.ros.pipeline_loader import PipelineLoader
from humannet_ros.ros.process import run_process
from humannet_ros.ros.publishers.result_publisher import ResultPublisher

NODE_NAME = "humannet"
_SUCCESS, _FAILURE = TransitionCallbackReturn.SUCCESS, TransitionCallbackReturn.FAILURE


class PerceptionNode(LifecycleNode):
    """Configuring loads the networks and creates publishers; activating starts an `ActiveNode`."""

    def __init__(self) -> None:
        super().__init__(NODE_NAME, automatically_declare_parameters_from_overrides=True)
        if self.has_parameter("autostart"):
            self.undeclare_parameter("autostart")
        description = "Configure and activate at start; false leaves that to a lifecycle manager."
        descriptor = ParameterDescriptor(description=description, read_only=True)
        self.autostart = self.declare_parameter("autostart", True, descriptor).value
        declare_cameras(self)
        self._cameras: list[CameraSettings] = []
        self._node_parameters = NodeParameters(self)
        self._pipeline_loader: PipelineLoader | None = None
        self._result_publisher: ResultPublisher | None = None
        self._active_node: ActiveNode | None = None
        for service in self.services:
            if service.srv_type is ChangeState:
                service.callback = partial(self._on_change_state, service.callback)

    def on_configure(self, _: LifecycleState) -> TransitionCallbackReturn:
        logger = self.get_logger()
        try:
            config = self._node_parameters.read_config()
            self._cameras = read_cameras(self, config)
            logger.info("loading the networks; the first start on a machine also compiles them")
            self._pipeline_loader = PipelineLoader(
                config, [c.apply_overrides(config).mode for c in self._cameras]
            )
        except HumanNetError as error:
            logger.error(str(error))
            return _FAILURE
        except Exception:  # rclpy would discard it without logging
            logger.error(traceback.format_exc())
            raise
        pipeline = self._pipeline_loader.pipeline
        reason = f": {pipeline.device_reason}" if pipeline.device_reason else ""
        logger.info(f"using device {pipeline.device}{reason}")
        self._result_publisher = ResultPublisher(self, [camera.name for camera in self._cameras])
        self._node_parameters.active_config = config
        return _SUCCESS

    def on_activate(self, _: LifecycleState) -> TransitionCallbackReturn:
        assert self._pipeline_loader is not None  # the state machine configures first
        assert self._result_publisher is not None
        self._pipeline_loader.pipeline.reset()  # tracks and latched faults are out of date
        self._active_node = ActiveNode(
            self,
            self._cameras,
            self._pipeline_loader,
            self._result_publisher,
            self._node_parameters,
        )
        return _SUCCESS

    def on_deactivate(self, _: LifecycleState | None = None) -> TransitionCallbackReturn:
        if self._active_node:
            self._active_node.close()
        if self._result_publisher:
            self._result_publisher.reset()
        self._active_node = None
        return _SUCCESS

    def on_cleanup(self, _: LifecycleState | None = None) -> TransitionCallbackReturn:
        self.on_deactivate()
        for resource in (self._result_publisher, self._pipeline_loader):
            if resource:
                resource.close()
        self._result_publisher = self._pipeline_loader = None
        self._node_parameters.active_config = None
        return _SUCCESS

    on_shutdown = on_error = on_cleanup

    def _on_change_state(
        self,
        change_state: Callable[..., ChangeState.Response],
        request: ChangeState.Request,
        response: ChangeState.Response,
    ) -> ChangeState.Response:
        """Reject an invalid transition id. Up to Jazzy, rclpy raises it through the executor."""
        try:
            return change_state(request, response)
        except rclpy_implementation.RCLError:
            self.get_logger().warning(
                f"rejected transition {request.transition.id}: "
                "it is not valid in the current lifecycle state"
            )
            response.success = False
            return response


def _spin_node(stop_event: threading.Event) -> int:
    node = PerceptionNode()
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    try:
        if node.autostart and not (
            node.trigger_configure() == _SUCCESS and node.trigger_activate() == _SUCCESS
        ):
            return 1
        while not stop_event.is_set():
            executor.spin_once(timeout_sec=0.2)
        return 0
    finally:
        node.on_cleanup()
        executor.shutdown()
        node.destroy_node()


def main() -> int:
    """Run the node until it is interrupted."""
    set_default_profile(select_node_profile())
    return run_process(NODE_NAME, _spin_node)

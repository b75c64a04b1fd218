"""The service `~/follow` and its topic `~/target`."""

import threading

from geometry_msgs.msg import PoseStamped
from rclpy.node import Node

from humannet_ros.errors import InputError
from humannet_ros.geometry.transform_buffer import convert_to_seconds
from humannet_ros.messages.cdr_writer import CdrWriter
from humannet_ros.navigation.following import TargetSelector
from humannet_ros.ros.publishers.frame_result import FrameResult
from humannet_ros.ros.publishers.publisher_group import PublisherGroup
from humannet_ros.srv import Follow
from humannet_ros.structures.diagnostic import Diagnostic, Level

TARGET_TOPICS = {"~/target": PoseStamped}


class TargetPublisher:
    """Publishes the selected person's pose. The service runs on the executor thread."""

    def __init__(self, node: Node) -> None:
        self._node, self._publishers = node, PublisherGroup(node, TARGET_TOPICS)
        self._selector, self._lock = TargetSelector(), threading.Lock()
        self._service = node.create_service(Follow, "~/follow", self._on_follow)

    def reset(self) -> None:
        """Discard the selection, whose id belongs to tracks that no longer exist."""
        with self._lock:
            self._selector = TargetSelector()

    def publish(self, result: FrameResult) -> None:
        """Update the selection with any camera's frame, and publish the target unless lost."""
        perception, stamp = result.perception, convert_to_seconds(result.header.stamp)
        with self._lock:
            target = self._selector.update(perception, stamp, result.lookup_robot_center())
        # Without current TF, a pose in the fixed frame would steer the robot by a stale pose.
        is_pose_stale = (
            perception.fixed_from_camera is not None and result.current_fixed_from_camera is None
        )
        if target and result.is_newest and not is_pose_stale:
            writer = CdrWriter(result.header_and_people[0])
            writer.write("7d", *target.position.tolist(), *target.orientation.tolist())
            self._publishers.publish("~/target", bytes(writer))

    def get_status(self) -> Diagnostic:
        state, person_id = self._selector.state, self._selector.person_id
        level = Level.WARNING if state == "lost" else Level.OK
        return Diagnostic(level, f"target selection is {state}", {"id": str(person_id)})

    def close(self) -> None:
        self._node.destroy_service(self._service)
        self._publishers.close()

    def _on_follow(self, request: Follow.Request, response: Follow.Response) -> Follow.Response:
        with self._lock:
            selector = self._selector
            try:
                if request.mode == Follow.Request.ID:
                    selector.follow_id(request.id)
                elif request.mode == Follow.Request.NEAREST:
                    selector.follow_nearest()
                elif request.mode == Follow.Request.RAISED_HAND:
                    selector.follow_raised_hand()
                elif request.mode == Follow.Request.STOP:
                    selector.stop_following()
                else:
                    raise InputError(f"mode must be 0 to 3, not {request.mode}")
            except InputError as error:
                response.message = str(error)
            else:
                response.success, response.message = True, selector.state
            response.id = selector.person_id
        return response

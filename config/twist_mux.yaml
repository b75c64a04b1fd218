# Blocks navigation while the camera has a fault or has stalled, or the node has exited.
# Teleoperation has a higher priority than the lock, so it can still move the robot.
twist_mux:
  ros__parameters:
    topics:
      navigation:
        topic: cmd_vel
        timeout: 0.5
        priority: 10
      teleoperation:
        topic: cmd_vel_teleop
        timeout: 0.5
        priority: 100
    locks:
      people_perception:
        topic: /humannet/unhealthy  # a lock engages on true, so never use ~/healthy
        timeout: 0.5
        priority: 50

"""The ROS 2 nodes, `perception` and `replay`.

A frame passes through the perception node in this order:

1. `subscribers.camera_subscriber` joins each image with the latest CameraInfo.
2. `frame_worker` queues it, keeping only the newest, and takes it up on the worker thread.
3. `frame_processor` decodes it, looks up TF, and calls
   `Pipeline.detect_frame`, then `track_frame`.
4. `publishers.result_publisher` publishes the result. It starts with
   `publishers.navigation_publisher`, which sends `~/obstacles`.
5. `frame_statistics` records the outcome, from which `health_monitor` derives the camera's health.

`active_node` runs one such chain per camera, and publishes `~/healthy` and `/diagnostics`.
"""

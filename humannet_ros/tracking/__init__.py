"""Multi-person tracking in a fixed frame, which does not move with the robot.

`SensorState.track_frame` is the entry point. Each camera has one `SensorState`, and all of them
share one `Tracker`, whose module docstring lists the steps of a frame.
"""

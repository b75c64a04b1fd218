"""ROS message encoding and decoding, and topic conventions. Imports no ROS library."""

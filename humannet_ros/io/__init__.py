"""Reads bags, images and videos, and writes results. Imports no ROS."""

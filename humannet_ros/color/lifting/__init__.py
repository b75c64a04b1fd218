"""Lifting of 2D keypoints to 3D poses of stature 1."""

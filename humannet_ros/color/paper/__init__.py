"""Layered Pose's lifting method, which is off by default: template search and the solver."""

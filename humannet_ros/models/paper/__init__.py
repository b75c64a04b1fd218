"""Modules that only reproduce the papers: HumanNet's networks, Layered Pose's Fourier channels."""

"""The stamp tolerance for pairing color with depth, shared by the synchronizer and diagnostics."""

MAX_STAMP_SKEW = 0.04
"""Seconds between paired stamps: about one frame at 30 Hz, in which a person walks 5 cm."""

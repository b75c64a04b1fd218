"""Refits the shipped coefficients on training data, and compares the results with them.

Run `python -m humannet_ros.evaluation.fitting --help`. The command changes no shipped value.
"""

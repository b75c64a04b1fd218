"""Evaluation: `metrics`, the `protocols` that run them on the data directory, and the `report`."""

"""Metrics. They take detections and ground truth, and neither run a network nor read a file."""

from typing import Any

Metrics = dict[str, Any]
"""Results that can be serialized as JSON. The keys are documented in docs/evaluation.md."""

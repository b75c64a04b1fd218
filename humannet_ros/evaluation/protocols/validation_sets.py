"""Access to the data directory's validation sets, and the summaries that protocols share."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from humannet_ros.errors import InputError
from humannet_ros.evaluation.fault_log import is_unusable
from humannet_ros.evaluation.metrics import Metrics
from humannet_ros.evaluation.metrics.detection import DetectionScore
from humannet_ros.io.images.image_sources import DepthImageSource
from humannet_ros.structures.perception import Perception

VALIDATION_SEED = 20_240_607
"""Seeds the simulated validation scenes and sequences."""
MIN_HEADLINE_FRAMES = 10
"""Sets with fewer frames are excluded from the mean recall and precision."""

ProgressDisplay = Callable[..., Iterable[Any]]
"""Wraps an iterable and takes a `description`, like `rich.progress.track`."""


def hide_progress(items: Iterable[Any], **_: Any) -> Iterable[Any]:
    """A `ProgressDisplay` that displays nothing."""
    return items


def find_validation_set(data_directory: Path, name: str) -> Path:
    """Return the directory `data_directory/depth/name`, or raise `InputError` if it is missing."""
    directory = data_directory / "depth" / name
    if not directory.is_dir():
        raise InputError(f"the validation set {directory} is missing")
    return directory


def list_validation_sets(data_directory: Path, category: str) -> list[Path]:
    """Return the frame directories in `data_directory/depth/category`; there must be some."""
    parent = find_validation_set(data_directory, category)
    directories = sorted(path for path in parent.iterdir() if path.is_dir())
    if not directories:
        raise InputError(f"{parent} contains no frame directories")
    return directories


def check_labels(directory: Path, source: DepthImageSource, labels: Mapping[str, Any]) -> None:
    """Raise `InputError` if `labels` is empty, or names a frame that `source` lacks."""
    if not labels:
        raise InputError(f"{directory} has no labeled frames")
    if missing := set(labels) - {image.stem for image in source.images}:
        raise InputError(f"{directory} has labels but no depth image for frame {min(missing)}")


def count_false_positives(perception: Perception, frame_name: str) -> int:
    """Return the number of people detected in a frame of an empty room.

    Raises:
        InputError: The image has a fault, so the absence of detections would be a false success.
    """
    if is_unusable(perception):
        raise InputError(f"cannot score frame {frame_name} as an empty room: {perception.fault}")
    return len(perception.people)


def summarize_detections(scores: Mapping[str, DetectionScore]) -> Metrics:
    """Return each set's score, and the mean recall and precision of the larger sets."""
    large = [score for score in scores.values() if score.frames >= MIN_HEADLINE_FRAMES]
    return {
        "recall": float(np.mean([score.recall for score in large])) if large else None,
        "precision": float(np.mean([score.precision for score in large])) if large else None,
        "folders": {name: asdict(score) for name, score in scores.items()},
    }


def summarize_false_positives(counts_by_set: Mapping[str, list[int]]) -> Metrics:
    """Summarize per-frame false positive counts, for each set and over all frames."""

    def summarize(counts: list[int]) -> Metrics:
        rate = sum(counts) / len(counts) if counts else None
        return {"frames": len(counts), "false": sum(counts), "per_frame": rate}

    overall = summarize([count for counts in counts_by_set.values() for count in counts])
    return {**overall, "folders": {name: summarize(c) for name, c in counts_by_set.items()}}

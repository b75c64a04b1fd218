"""The content of a label file, independent of its format."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from humannet_ros.datasets.depth_labels import LabeledBox

MOT_CHALLENGE, COCO, BOXES_JSON = "MOTChallenge", "COCO", "boxes.json"


@dataclass(frozen=True, eq=False)
class LabelSet:
    """Every person's box in the labeled frames. (0, 0) is the image's top left corner.

    Attributes:
        path: The label file.
        format_name: `MOT_CHALLENGE`, `COCO` or `BOXES_JSON`.
        frames: The boxes of each labeled frame; an empty list means that nobody is there. The key
            is the zero-based index in MOTChallenge, the file name in COCO, else the frame's name.
        image_sizes: Width and height by the same key, where the file states them.
        rate: Frames per second, if the labels state it.
        notes: What the reader omitted or assumed.
    """

    path: Path
    format_name: str
    frames: dict[Any, list[LabeledBox]]
    image_sizes: dict[Any, tuple[int, int]]
    rate: float | None = None
    notes: tuple[str, ...] = ()

    def list_required_boxes(self) -> list[LabeledBox]:
        """Return the boxes of all frames, except the ignored ones."""
        return [label for labels in self.frames.values() for label in labels if not label.ignore]

    @property
    def has_ids(self) -> bool:
        """Whether there are required boxes, and each has an id."""
        labels = self.list_required_boxes()
        return bool(labels) and all(label.id is not None for label in labels)

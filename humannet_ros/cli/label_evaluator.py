"""`humannet evaluate` with a label file: pairs each frame with its labels, and scores it."""

from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from humannet_ros.cli.input_options import InputOptions
from humannet_ros.cli.playback import Playback
from humannet_ros.datasets.label_alignment import (
    LabelMismatchError,
    align_with_images,
    align_with_stream,
    check_last_frame,
)
from humannet_ros.datasets.label_set import MOT_CHALLENGE, LabelSet
from humannet_ros.errors import InputError
from humannet_ros.evaluation.metrics import Metrics
from humannet_ros.evaluation.metrics.labeled_boxes import LabelView, has_area
from humannet_ros.evaluation.report.failure_cases import MIN_CASE_SPACING
from humannet_ros.evaluation.report.label_report import LabelReport
from humannet_ros.geometry.camera import Camera
from humannet_ros.io.calibration.camera_file import resize_camera
from humannet_ros.io.sources import open_source
from humannet_ros.structures.frame import Frame
from humannet_ros.structures.perception import Perception

_MAX_OUTSIDE_FRACTION = 0.05  # of the required boxes; MOTChallenge follows people out of the image
_MIN_PLAUSIBLE_RATIO = 0.2  # recall and precision both below it suggest the wrong labels
_COLOR_SEARCH_FRAME_COUNT = 30


class LabelEvaluator:
    """Scores the frames of `playback` against `label_set`.

    Boxes are in the color image if the input has one, even when only its depth is processed.

    Raises:
        LabelMismatchError: In any method, as soon as the labels prove to be another input's.
    """

    def __init__(
        self,
        label_set: LabelSet,
        playback: Playback,
        color_view: LabelView | None,
        on_note: Callable[[str], None],
    ) -> None:
        self._label_set, self._color_view, self._on_note = label_set, color_view, on_note
        self._is_stream = not playback.images
        for note in label_set.notes:
            on_note(note)
        self._keys: dict[str, Any]  # of `label_set.frames`, by `Frame.name`
        if self._is_stream:
            keys_by_index = align_with_stream(label_set, len(playback), on_note)
            self._keys = {f"{index:06d}": key for index, key in keys_by_index.items()}
        else:
            keys_by_image = align_with_images(label_set, playback.images, on_note)
            self._keys = {
                name: key for path, key in keys_by_image.items() for name in (path.name, path.stem)
            }
        if not self._keys:
            raise InputError(f"the label file {label_set.path} has no frames")
        has_ids = label_set.has_ids
        if has_ids and not playback.tracking:
            on_note("The frames are not tracked, so the labels' ids are not used.")
        self._report = LabelReport(
            identities=has_ids and playback.tracking,
            case_spacing=MIN_CASE_SPACING if playback.tracking else 0,
        )
        self._has_one_size = (
            self._is_stream
            or playback.tracking
            or playback.modality != "color"
            or label_set.format_name == MOT_CHALLENGE
        )
        self._image_names: list[str] = []  # "color" or "depth", of the scored frames
        self._frame_count, self._last_frame_name = 0, ""

    def add(self, frame: Frame, perception: Perception) -> None:
        """Score the next frame, if it is labeled."""
        self._frame_count, self._last_frame_name = self._frame_count + 1, frame.name
        if frame.color is not None:
            self._color_view = build_color_view(frame, perception.camera)
        if (key := self._keys.get(frame.name)) is None:
            return
        image_name, view = self._select_view(key, frame, perception)
        if not (self._has_one_size and self._image_names):
            self._check_extent(key, image_name, view)
        if image_name not in self._image_names:
            self._image_names.append(image_name)
        labels = self._label_set.frames[key]
        self._report.add(frame, self._frame_count, perception.people, labels, view)

    def summarize(self, *, is_complete: bool) -> Metrics:
        """Return the report's "labels". `is_complete` means that no frame was left unread."""
        if is_complete and self._is_stream:
            last_index = max(map(int, self._keys))
            check_last_frame(self._label_set, last_index, int(self._last_frame_name) + 1)
        metrics = self._report.summarize()
        if unlabeled_count := self._frame_count - metrics["frames"]:
            self._on_note(
                f"{unlabeled_count} of {self._frame_count} frames are not labeled, "
                "and are excluded from the comparison with the labels."
            )
        if unread_count := len(set(self._keys.values())) - metrics["frames"]:
            self._on_note(f"{unread_count} labeled frames were not read, and are not scored.")
        is_implausible = max(metrics["recall"], metrics["precision"]) < _MIN_PLAUSIBLE_RATIO
        if is_implausible and metrics["people"] and metrics["false"]:
            self._on_note(
                "Few reported people match a label: check that the labels are for this input, "
                "at this resolution."
            )
        return {
            "path": str(self._label_set.path),
            "format": self._label_set.format_name,
            "image": " and ".join(self._image_names),
            **metrics,
        }

    def draw_pictures(self) -> dict[str, list[bytes]]:
        """See `LabelReport.draw_pictures`."""
        return self._report.draw_pictures()

    def _select_view(self, key: Any, frame: Frame, perception: Perception) -> tuple[str, LabelView]:
        """Return the color view, or else the depth view, that has the size the labels state."""
        views = {"color": self._color_view} if self._color_view else {}
        if frame.depth is not None:
            views["depth"] = LabelView(frame.camera or perception.camera)
        width, height = self._label_set.image_sizes.get(key, (None, None))
        for name, view in views.items():
            # Downscaling a photo crops less than one block of `scale` pixels.
            if not (width and height) or (view.camera.width, view.camera.height) == (
                width // view.scale,
                height // view.scale,
            ):
                return name, view
        sizes = " and ".join(f"{view.size[0]}x{view.size[1]}" for view in views.values())
        raise LabelMismatchError(
            self._label_set,
            f"they are for {width}x{height} images, but frame {frame.name} is {sizes}",
        )

    def _check_extent(self, key: Any, image_name: str, view: LabelView) -> None:
        """Reject labels for a larger image. With one image size, all frames are checked at once."""
        label_set = self._label_set
        labels = label_set.list_required_boxes() if self._has_one_size else label_set.frames[key]
        boxes = [label.box for label in labels if not label.ignore]
        is_inside = has_area(view.clip_boxes(boxes))
        outside_count = int((has_area(np.reshape(boxes, (-1, 4))) & ~is_inside).sum())
        if outside_count > _MAX_OUTSIDE_FRACTION * len(boxes):
            subject = "boxes" if self._has_one_size else f"boxes of {key!r:.80}"
            raise LabelMismatchError(
                label_set,
                f"{outside_count} of the {len(boxes)} {subject} are outside the "
                f"{view.size[0]}x{view.size[1]} {image_name} image, "
                "so they are for another resolution",
            )


def build_color_view(frame: Frame, fallback_camera: Camera) -> LabelView:
    """Return the view of `frame.color`; `fallback_camera` is for a frame without a calibration."""
    assert frame.color is not None
    camera = resize_camera(frame.color_camera or frame.camera or fallback_camera, frame.color)
    return LabelView(camera, frame.color_from_camera, frame.downscale_factor)


def read_color_view(path: Path, options: InputOptions) -> LabelView | None:
    """Return the color view of an RGB-D input, for the frames in which color is not read."""
    # Playback reports the errors of the images that the run uses.
    with suppress(InputError):
        source = open_source(
            path,
            mode="rgbd",
            cameras=options.list_camera_requests(),
            lens=options.lens,
            on_bad_frame=lambda _error: None,
        )
        for frame in islice(source, _COLOR_SEARCH_FRAME_COUNT):
            if frame.color is not None and frame.camera:
                return build_color_view(frame, frame.camera)
    return None

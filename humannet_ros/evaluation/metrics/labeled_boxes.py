"""Projects reported people into the image that the labeled boxes were drawn on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from humannet_ros.datasets.depth_labels import LabeledBox
from humannet_ros.geometry.camera import MIN_DEPTH, Camera
from humannet_ros.geometry.transforms import transform_points
from humannet_ros.structures.person import Person


@dataclass(frozen=True, eq=False)
class LabelView:
    """The camera of the labeled image.

    Attributes:
        camera: Its intrinsics.
        view_from_camera: (4, 4) transform from the optical frame of the results, if it differs.
        scale: Labeled pixels per pixel of `camera`; above 1 for a photo that was downscaled.
    """

    camera: Camera
    view_from_camera: np.ndarray | None = None
    scale: int = 1

    @property
    def size(self) -> tuple[int, int]:
        """Width and height in labeled pixels."""
        return self.camera.width * self.scale, self.camera.height * self.scale

    def transform(self, points: np.ndarray) -> np.ndarray:
        """Express (N, 3) points of the results in this camera's optical frame."""
        transform = self.view_from_camera
        return points if transform is None else transform_points(transform, points)

    def project(self, points: np.ndarray) -> np.ndarray:
        """Map (N, 3) points in this camera's optical frame to pixels from the image's corner."""
        return (self.camera.project(points) + 0.5) * self.scale

    def clip_boxes(self, boxes: Sequence[Sequence[float]] | np.ndarray) -> np.ndarray:
        """Return (N, 4) boxes of x0, y0, x1, y1, clipped to the image."""
        return np.reshape(boxes, (-1, 4)).clip(0, np.tile(self.size, 2)).astype(float)


@dataclass(frozen=True, eq=False)
class BoxComparison:
    """One frame's N labels, and its R reported people who are in the image.

    Attributes:
        labels: A box outside the image is ignored.
        label_boxes: (N, 4) clipped to the image.
        people: With `pixels` in the labeled image.
        person_boxes: (R, 4) around their completed bodies, clipped to the image.
    """

    labels: list[LabeledBox]
    label_boxes: np.ndarray
    people: list[Person]
    person_boxes: np.ndarray


def compute_image_boxes(people: Sequence[Person], view: LabelView | Camera) -> np.ndarray:
    """Return the (R, 4) x0, y0, x1, y1 of each completed body, clipped to the image."""
    view = LabelView(view) if isinstance(view, Camera) else view
    boxes = np.zeros((len(people), 4))
    for index, person in enumerate(people):
        body = view.transform(person.body)
        if len(pixels := view.project(body[body[:, 2] > MIN_DEPTH])):
            boxes[index] = *pixels.min(axis=0), *pixels.max(axis=0)
    return view.clip_boxes(boxes)


def compare_with_labels(
    people: Sequence[Person], labels: Sequence[LabeledBox], view: LabelView
) -> BoxComparison:
    """Bring `people` and `labels` into one image. Nobody outside it can be labeled or missed."""
    person_boxes = compute_image_boxes(people, view)
    label_boxes = view.clip_boxes([label.box for label in labels])
    is_in_image = has_area(person_boxes)
    return BoxComparison(
        labels=[
            label if is_visible else replace(label, ignore=True)
            for label, is_visible in zip(labels, has_area(label_boxes), strict=True)
        ],
        label_boxes=label_boxes,
        people=[
            person.updated(pixels=view.project(view.transform(person.joints)))
            for person, is_visible in zip(people, is_in_image, strict=True)
            if is_visible
        ],
        person_boxes=person_boxes[is_in_image],
    )


def has_area(boxes: np.ndarray) -> np.ndarray:
    """Return the (N,) mask of the (N, 4) `boxes` whose width and height are positive."""
    return (boxes[:, 2:] > boxes[:, :2]).all(axis=1)

"""Pictures of labeled and reported boxes: whole frames, and both sides of an identity switch."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from humannet_ros.evaluation.metrics.labeled_boxes import BoxComparison, LabelView
from humannet_ros.structures.frame import Frame

_FRAME_WIDTH, _FRAME_HEIGHT = 720, 540  # maximum, pixels
_CROP_SIZE, _CROP_GAP = 280, 6  # pixels
_CROP_MARGIN = 1.7  # side of a crop over the longer side of the person's box
_DEPTH_WIDTH = 480  # maximum, pixels
_LABEL_BGR, _ERROR_BGR, _IGNORED_BGR = (60, 200, 0), (40, 40, 240), (170, 170, 170)
_PERSON_BGR, _FALSE_BGR = (220, 70, 190), (0, 150, 255)
_FONT, _FONT_SCALE = cv2.FONT_HERSHEY_SIMPLEX, 0.5


@dataclass(frozen=True, eq=False)
class BoxSnapshot:
    """Everything that a picture of one scored frame needs; few are ever drawn."""

    frame: Frame
    view: LabelView
    comparison: BoxComparison


def draw_detection_errors(
    snapshot: BoxSnapshot, missed: Sequence[int], false_positives: Sequence[int]
) -> bytes:
    """Return a JPEG of the frame, highlighting the indices of `missed` labels and false people."""
    comparison, (width, height) = snapshot.comparison, snapshot.view.size
    scale = min(_FRAME_WIDTH / width, _FRAME_HEIGHT / height)
    size = max(round(scale * width), 1), max(round(scale * height), 1)
    image = _render_region(snapshot, np.zeros(2), scale, size)
    for index, label in enumerate(comparison.labels):
        color = _IGNORED_BGR if label.ignore else _ERROR_BGR if index in missed else _LABEL_BGR
        _draw_box(image, scale * comparison.label_boxes[index], color, 3 if index in missed else 1)
    for index, person in enumerate(comparison.people):
        color, thickness = (_FALSE_BGR, 3) if index in false_positives else (_PERSON_BGR, 1)
        _draw_box(image, scale * comparison.person_boxes[index], color, thickness, f"#{person.id}")
    return _encode_jpeg(image)


def draw_switch(sides: Sequence[tuple[BoxSnapshot, int, int]]) -> bytes:
    """Return a JPEG of adjacent crops, each from a snapshot, a label index and a track id."""
    crops = []
    for snapshot, label_index, track_id in sides:
        comparison = snapshot.comparison
        low, high = comparison.label_boxes[label_index].reshape(2, 2)
        side = _CROP_MARGIN * (high - low).max()
        origin, scale = (low + high - side) / 2, _CROP_SIZE / side
        image = _render_region(snapshot, origin, scale, (_CROP_SIZE, _CROP_SIZE))
        boxes = scale * (comparison.person_boxes - np.tile(origin, 2))
        _draw_box(image, scale * (np.r_[low, high] - np.tile(origin, 2)), _LABEL_BGR, 2)
        tracks = sorted(
            zip(comparison.people, boxes, strict=True), key=lambda t: t[0].id == track_id
        )
        for person, box in tracks:
            color, thickness = (_PERSON_BGR, 2) if person.id == track_id else (_IGNORED_BGR, 1)
            if (box[2:] > 0).all() and (box[:2] < _CROP_SIZE).all():
                _draw_box(image, box, color, thickness, f"#{person.id}")
        crops += [image, np.full((_CROP_SIZE, _CROP_GAP, 3), 255, np.uint8)]
    return _encode_jpeg(np.hstack(crops[:-1]))


def _render_region(
    snapshot: BoxSnapshot, origin: np.ndarray, scale: float, size: tuple[int, int]
) -> np.ndarray:
    """Return a BGR image of `size` whose corner is the labeled pixel `origin`, times `scale`."""
    frame, view = snapshot.frame, snapshot.view
    if frame.color is not None and frame.color.shape[1::-1] == (
        view.camera.width,
        view.camera.height,
    ):
        image = cv2.cvtColor(frame.color, cv2.COLOR_RGB2BGR)
    else:
        image = _render_depth(frame, view)
    if (factor := scale * view.size[0] / image.shape[1]) < 1:  # warpAffine alone would alias
        reduced_size = [max(round(factor * side), 1) for side in image.shape[1::-1]]
        image = cv2.resize(image, reduced_size, interpolation=cv2.INTER_AREA)
    factors = scale * np.divide(view.size, image.shape[1::-1])
    matrix = np.c_[np.diag(factors), (factors - 1) / 2 - scale * origin]
    return cv2.warpAffine(image, matrix, size, flags=cv2.INTER_LINEAR)


def _render_depth(frame: Frame, view: LabelView) -> np.ndarray:
    """Return the depth as seen from `view`, in gray levels by inverse depth; near is bright."""
    depth_width = frame.camera.width if frame.camera else _DEPTH_WIDTH
    scale = min(depth_width, _DEPTH_WIDTH) / view.size[0]
    width, height = (max(round(scale * side), 1) for side in view.size)
    inverse_depth = np.zeros((height, width), np.float32)
    if frame.depth is not None and frame.camera:
        points = view.transform(frame.camera.compute_cloud(frame.get_depth_meters()))
        pixels = np.floor(scale * view.project(points))
        inside = ((pixels >= 0) & (pixels < (width, height))).all(axis=1) & (points[:, 2] > 0)
        columns, rows = pixels[inside].astype(int).T
        np.maximum.at(inverse_depth, (rows, columns), 1 / points[inside, 2])
    # Closing fills the gaps between the points when the labeled camera has a longer focal length.
    closed = cv2.morphologyEx(inverse_depth, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    levels = 255 * (closed / max(float(np.percentile(closed, 99)), 1e-6)).clip(max=1)
    return cv2.cvtColor(levels.astype(np.uint8), cv2.COLOR_GRAY2BGR)


def _draw_box(
    image: np.ndarray, box: np.ndarray, color: tuple[int, int, int], thickness: int, text: str = ""
) -> None:
    left, top, right, bottom = np.rint(box).astype(int).tolist()
    cv2.rectangle(image, (left, top), (right, bottom), color, thickness)
    if text:
        (width, height), _ = cv2.getTextSize(text, _FONT, _FONT_SCALE, 1)
        x, y = max(min(left, image.shape[1] - width - 4), 0), max(top, height + 6)
        cv2.rectangle(image, (x, y - height - 6), (x + width + 4, y), color, cv2.FILLED)
        cv2.putText(image, text, (x + 2, y - 3), _FONT, _FONT_SCALE, (0, 0, 0), 1, cv2.LINE_AA)


def _encode_jpeg(image: np.ndarray) -> bytes:
    return cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, 85))[1].tobytes()

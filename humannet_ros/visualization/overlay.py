"""Draws people on their depth or color image."""

from collections.abc import Sequence

import cv2
import numpy as np

from humannet_ros.geometry.boxes import EDGES
from humannet_ros.geometry.camera import MIN_DEPTH, Camera
from humannet_ros.geometry.skeleton import BONES, JOINTS
from humannet_ros.structures.event import Event
from humannet_ros.structures.person import Person
from humannet_ros.visualization.label_layout import Rectangle, find_free_rectangle

BgrColor = tuple[int, int, int]

LEFT_COLOR: BgrColor = (40, 150, 255)
RIGHT_COLOR: BgrColor = (255, 200, 50)
_CENTER_COLOR: BgrColor = (255, 255, 255)
_OUTLINE_COLOR: BgrColor = (28, 22, 20)
_FAULT_COLOR: BgrColor = (90, 90, 255)
_PERSON_COLORS: tuple[BgrColor, ...] = (
    (130, 220, 90),
    (200, 120, 250),
    (90, 220, 240),
    (250, 140, 170),
    (120, 120, 250),
    (200, 220, 110),
)
_JOINT_COLORS = [
    {"left": LEFT_COLOR, "right": RIGHT_COLOR}.get(joint.split("_")[0], _CENTER_COLOR)
    for joint in JOINTS
]

_DEPTH_COLORMAP = np.linspace((232, 228, 224), (120, 84, 62), 256).astype(np.uint8)[:, None]
_COLORMAP_RANGE = 8.0  # meters at which the color map saturates
_POINT_SPACING = 0.03  # approximate meters between adjacent points of a body
_BODY_OPACITY_ON_DEPTH, _BODY_OPACITY_ON_COLOR = 0.7, 0.35
_MIN_ARROW_SPEED = 0.2  # m/s; below this, an arrow would show only noise
_MAX_LISTED_EVENTS = 6
_MAX_DETAILED_LABELS = 4  # in a larger crowd, labels omit the score and the speed
_FRACTIONAL_BITS = 4  # OpenCV draws at 1/16 of a pixel
_FONT, _FONT_SCALE = cv2.FONT_HERSHEY_SIMPLEX, 0.42


def draw_people(
    image: np.ndarray, camera: Camera, people: Sequence[Person], events: Sequence[Event] = ()
) -> np.ndarray:
    """Draw bodies, boxes, skeletons and labels on a copy of `image`, as (H, W, 3) BGR uint8.

    Left limbs are orange and right limbs blue; occluded joints are hollow.

    Args:
        image: (H, W) depth in uint16 millimeters or float meters, or (H, W, 3) RGB uint8.
        camera: The intrinsics of `image`.
        people: In the optical frame of `camera`.
        events: Oldest first. They are listed in the corner, and added to their people's labels.
    """
    if image.ndim == 3:
        picture, opacity = cv2.cvtColor(image, cv2.COLOR_RGB2BGR), _BODY_OPACITY_ON_COLOR
    else:
        picture = _shade_depth(camera.convert_to_meters(image), camera)
        opacity = _BODY_OPACITY_ON_DEPTH
    scale = _get_line_scale(picture)
    far_to_near = sorted(people, key=lambda person: -person.box.center[2])
    for person in far_to_near:
        _draw_body(picture, camera, person, opacity)
    for person in far_to_near:
        _draw_box(picture, camera, person, scale)
        _draw_velocity(picture, camera, person, scale)
        _draw_skeleton(picture, camera, person, scale)
    occupied = _draw_event_list(picture, events, scale)
    _draw_labels(picture, camera, far_to_near[::-1], events, occupied)
    return picture


def draw_fault(picture: np.ndarray, fault: str) -> None:
    """Draw `fault` along the top of a BGR picture, so that it is not taken for an empty scene."""
    _draw_text_box(picture, fault, (0, 0), _FAULT_COLOR, _get_line_scale(picture))


def _get_line_scale(picture: np.ndarray) -> float:
    return max(picture.shape[0] / 480, 0.6)


def _get_person_color(person: Person) -> BgrColor:
    return _PERSON_COLORS[(person.id - 1) % len(_PERSON_COLORS)]


def _shade_depth(depth: np.ndarray, camera: Camera) -> np.ndarray:
    """Color (H, W) meters by distance, with diffuse light from the upper left to show shape."""
    valid = (depth > 0).astype(np.uint8)
    # Normalized convolution, so that invalid pixels do not bias their neighbors.
    smoothed = cv2.blur(depth, (5, 5)) / (cv2.blur(valid.astype(np.float32), (5, 5)) + 1e-6)
    log_depth = cv2.log(np.maximum(smoothed, MIN_DEPTH))
    slope_x = cv2.Sobel(log_depth, cv2.CV_32F, 1, 0, scale=camera.fx / 8)
    slope_y = cv2.Sobel(log_depth, cv2.CV_32F, 0, 1, scale=camera.fy / 8)
    diffuse = (0.8 - 0.3 * slope_x - 0.5 * slope_y) / np.sqrt(1 + slope_x**2 + slope_y**2)
    brightness = cv2.convertScaleAbs(diffuse + 1.6, alpha=95) * valid
    levels = cv2.convertScaleAbs(depth, alpha=255 / _COLORMAP_RANGE)
    colored = cv2.applyColorMap(levels, _DEPTH_COLORMAP)
    shaded = cv2.multiply(colored, cv2.cvtColor(brightness, cv2.COLOR_GRAY2BGR), scale=1 / 255)
    return cv2.max(shaded, (*_OUTLINE_COLOR, 0))


def _draw_body(picture: np.ndarray, camera: Camera, person: Person, opacity: float) -> None:
    """Splat the body's points into a surface that is brighter where it is nearer."""
    points = person.body[np.argsort(-person.body[:, 2])]
    pixels = np.rint(camera.project(points)).astype(np.int64)
    inside = ((pixels >= 0) & (pixels < (camera.width, camera.height))).all(axis=1)
    if not inside.any():
        return
    z, pixels = points[inside, 2], pixels[inside]
    radius = int(np.clip(camera.fx * _POINT_SPACING / 2 / max(z.mean(), MIN_DEPTH) + 0.5, 1, 12))
    margin = 3 * radius
    low, high = np.maximum(pixels.min(axis=0) - margin, 0), pixels.max(axis=0) + margin + 1
    region = picture[low[1] : high[1], low[0] : high[0]]
    levels: np.ndarray = np.zeros(region.shape[:2], np.uint8)
    levels[pixels[:, 1] - low[1], pixels[:, 0] - low[0]] = np.interp(z, (z[-1], z[0]), (255, 110))
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)
    levels = cv2.erode(cv2.dilate(levels, kernel, iterations=2), kernel)  # closes gaps in the torso
    colormap = np.linspace((0, 0, 0), _get_person_color(person), 256).astype(np.uint8)[:, None]
    surface = cv2.applyColorMap(levels, colormap)
    cv2.copyTo(cv2.addWeighted(surface, opacity, region, 1 - opacity, 0), levels, region)


def _draw_box(picture: np.ndarray, camera: Camera, person: Person, scale: float) -> None:
    corners = person.box.corners
    pixels = camera.project(corners)
    for a, b in EDGES:
        if min(corners[a, 2], corners[b, 2]) > MIN_DEPTH:
            _draw_line(picture, pixels[a], pixels[b], _get_person_color(person), scale)


def _draw_skeleton(picture: np.ndarray, camera: Camera, person: Person, scale: float) -> None:
    pixels = camera.project(person.joints)  # `person.pixels` do not match an undistorted image
    in_front = person.joints[:, 2] > MIN_DEPTH
    bones = [(a, b) for a, b in BONES if in_front[a] and in_front[b]]
    for a, b in bones:
        _draw_line(picture, pixels[a], pixels[b], _OUTLINE_COLOR, 4 * scale)
    for a, b in bones:
        _draw_line(picture, pixels[a], pixels[b], _JOINT_COLORS[b], 2 * scale)
    for joint in np.flatnonzero(in_front):
        circles = [(4.5, _OUTLINE_COLOR), (3.5, _JOINT_COLORS[joint])]
        if person.visibility[joint] < 0.5:
            circles.append((2.0, _OUTLINE_COLOR))
        center = _convert_to_fixed_point(pixels[joint])
        for radius, color in circles:
            size = round(radius * scale * 2**_FRACTIONAL_BITS)
            cv2.circle(picture, center, size, color, cv2.FILLED, cv2.LINE_AA, _FRACTIONAL_BITS)


def _draw_velocity(picture: np.ndarray, camera: Camera, person: Person, scale: float) -> None:
    """Draw an arrow on the floor, from the feet to their position one second later."""
    motion, box = person.motion, person.box
    if not (motion and motion.velocity_valid):
        return
    ends = box.center - box.axes[:, 2] * box.size[2] / 2 + np.outer((0, 1), motion.velocity)
    if np.linalg.norm(motion.velocity) > _MIN_ARROW_SPEED and ends[:, 2].min() > MIN_DEPTH:
        tail, tip = map(_convert_to_fixed_point, camera.project(ends))
        for color, width in ((_OUTLINE_COLOR, 5), (_get_person_color(person), 3)):
            thickness = round(width * scale)
            cv2.arrowedLine(picture, tail, tip, color, thickness, cv2.LINE_AA, _FRACTIONAL_BITS)


def _draw_event_list(picture: np.ndarray, events: Sequence[Event], scale: float) -> list[Rectangle]:
    """List the newest events, and any fall, upward from the bottom left corner."""
    rectangles, y = [], picture.shape[0]
    ordered = sorted(events, key=lambda event: (event.type != "fell", -event.stamp))
    for event in ordered[:_MAX_LISTED_EVENTS]:
        text = f"#{event.person_id} {_format_event_type(event)}"
        width, height, _ = _measure_text_box(text, scale)
        y -= height + 2
        color = _FAULT_COLOR if event.type == "fell" else _CENTER_COLOR
        _draw_text_box(picture, text, (0, y), color, scale)
        rectangles.append(Rectangle(0, y, width, height))
    return rectangles


def _format_event_type(event: Event) -> str:
    return event.type.replace("_", " ").upper()


def _format_label(person: Person, event: Event | None, *, is_detailed: bool) -> str:
    prefix = "" if person.range_from == "depth" else "~"
    text = f"#{person.id}  {prefix}{np.linalg.norm(person.box.center):.1f} m"
    if is_detailed:
        text += f"  {person.score:.0%}"
        if person.motion and person.motion.velocity_valid:
            text += f"  {np.linalg.norm(person.motion.velocity):.1f} m/s"
    return f"{text}  {_format_event_type(event)}" if event else text


def _draw_labels(
    picture: np.ndarray,
    camera: Camera,
    people: Sequence[Person],
    events: Sequence[Event],
    occupied: list[Rectangle],
) -> None:
    """Label `people` in order of priority, off each other and off the `occupied` rectangles.

    A displaced label has a line to its person. One that does not fit shrinks to the id.
    """
    scale, size = _get_line_scale(picture), (camera.width, camera.height)
    newest_events = {event.person_id: event for event in events if event.type != "left"}
    is_detailed, labels = len(people) <= _MAX_DETAILED_LABELS, []
    for person in people:
        corners, color = camera.project(person.box.corners), _get_person_color(person)
        anchor = np.clip((corners[:, 0].mean(), corners[:, 1].min()), 0, size)
        full_text = _format_label(person, newest_events.get(person.id), is_detailed=is_detailed)
        for text in (full_text, f"#{person.id}"):
            width, height, padding = _measure_text_box(text, scale)
            x, y = int(anchor[0] - width / 2), int(anchor[1] - height - padding)
            if rectangle := find_free_rectangle(Rectangle(x, y, width, height), occupied, size):
                corner = np.array(rectangle[:2])
                if rectangle[:2] != (x, y) and person.joints[2, 2] > MIN_DEPTH:
                    head = camera.project(person.joints[2])
                    start = head.clip(corner, np.add(corner, (width, height)))
                    _draw_line(picture, start, head, color, scale)
                occupied.append(rectangle)
                labels.append((text, (rectangle.x, rectangle.y), color))
                break
    for text, top_left, color in labels:  # after the lines, which must not cross the text
        _draw_text_box(picture, text, top_left, color, scale)


def _measure_text_box(text: str, scale: float) -> tuple[int, int, int]:
    """Return the width, height and padding in pixels."""
    (width, height), _ = cv2.getTextSize(text, _FONT, _FONT_SCALE * scale, round(scale))
    padding = round(4 * scale)
    return width + 2 * padding, height + 2 * padding, padding


def _draw_text_box(
    picture: np.ndarray, text: str, top_left: tuple[int, int], color: BgrColor, scale: float
) -> None:
    (x, y), (width, height, padding) = top_left, _measure_text_box(text, scale)
    cv2.rectangle(picture, (x, y), (x + width, y + height), color, cv2.FILLED)
    origin, font_scale = (x + padding, y + height - padding), _FONT_SCALE * scale
    cv2.putText(picture, text, origin, _FONT, font_scale, _OUTLINE_COLOR, round(scale), cv2.LINE_AA)


def _draw_line(
    picture: np.ndarray, start: np.ndarray, end: np.ndarray, color: BgrColor, width: float
) -> None:
    first, last = _convert_to_fixed_point(start), _convert_to_fixed_point(end)
    cv2.line(picture, first, last, color, round(width), cv2.LINE_AA, _FRACTIONAL_BITS)


def _convert_to_fixed_point(pixel: np.ndarray) -> tuple[int, int]:
    x, y = np.rint(np.clip(pixel, -1e6, 1e6) * 2**_FRACTIONAL_BITS)  # OpenCV takes 32-bit integers
    return int(x), int(y)

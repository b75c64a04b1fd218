"""A MarkerArray serializer: boxes, skeletons, labels, predicted paths and events for RViz."""

import colorsys
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from humannet_ros.geometry.boxes import EDGES
from humannet_ros.geometry.skeleton import BONES, JOINTS
from humannet_ros.messages.cdr_writer import CdrWriter, Header
from humannet_ros.messages.people import get_motion
from humannet_ros.structures.event import EVENT_TYPES, Event
from humannet_ros.structures.person import Person
from humannet_ros.visualization.overlay import LEFT_COLOR, RIGHT_COLOR
from humannet_ros.visualization.recent_events import DISPLAY_DURATION

_ARROW, _LINE_LIST, _TEXT_VIEW_FACING = 0, 5, 9  # visualization_msgs/Marker types
_ADD, _DELETE = 0, 2  # visualization_msgs/Marker actions
_HUE_STEP = 0.618  # the golden ratio keeps the hues of consecutive ids far apart
_LABEL_OFFSET = 0.15  # meters above the box
_UNCONFIRMED_OPACITY = 0.35
_EDGE_ENDPOINTS, _BONE_ENDPOINTS = np.ravel(EDGES), np.ravel(BONES)


def _get_bone_rgba(joint_name: str) -> tuple[float, ...]:
    side = joint_name.partition("_")[0]
    blue, green, red = {"left": LEFT_COLOR, "right": RIGHT_COLOR}.get(side, (255, 255, 255))
    return red / 255, green / 255, blue / 255, 1.0


_BONE_COLORS = np.array([_get_bone_rgba(JOINTS[bone[1]]) for bone in BONES for _ in bone], "f")


@dataclass
class _MarkerFields:
    """The fields of a Marker that vary here."""

    marker_type: int = _ARROW
    action: int = _ADD
    scale: Sequence[float] = (0.0, 0.0, 0.0)
    color: Sequence[float] = (0.0, 0.0, 0.0, 0.0)
    position: Sequence[float] = (0.0, 0.0, 0.0)
    points: np.ndarray | None = None
    colors: np.ndarray | None = None
    text: str = ""


class MarkerSerializer:
    """Serializes each frame's markers, and deletes those of the previous frame that are gone."""

    def __init__(self) -> None:
        self._previous_keys: set[tuple[str, int]] = set()

    def serialize(
        self,
        header: Header,
        people: Sequence[Person],
        lifetime: float,
        events: Sequence[Event] = (),
    ) -> bytes:
        """Serialize a MarkerArray that expires after `lifetime` seconds, in case the node dies."""
        markers = {
            (namespace, person.id): marker
            for person in people
            for namespace, marker in _create_markers(person).items()
        }
        removed_keys, self._previous_keys = self._previous_keys - markers.keys(), set(markers)
        markers |= dict.fromkeys(sorted(removed_keys), _MarkerFields(action=_DELETE))
        for event in events:  # sent once; they expire instead of being deleted
            marker_id = event.person_id * len(EVENT_TYPES) + EVENT_TYPES.index(event.type)
            markers["events", marker_id] = _create_event_marker(event)
        writer = CdrWriter()
        writer.write("I", len(markers))
        for (namespace, marker_id), marker in markers.items():
            seconds = DISPLAY_DURATION if namespace == "events" else lifetime
            duration = divmod(round(seconds * 1e9), 10**9)
            writer.write_header(header)
            writer.write_string(namespace)
            writer.write("3i", marker_id, marker.marker_type, marker.action)
            writer.write("7d", *marker.position, 0, 0, 0, 1)
            writer.write("3d4fiI?", *marker.scale, *marker.color, *duration, False)
            writer.write_rows("d", marker.points)
            writer.write_rows("f", marker.colors)
            writer.write("I1siII1sI1sII", 1, b"", 0, 0, 1, b"", 1, b"", 0, 0)  # no texture
            writer.write_string(marker.text)
            writer.write("I1sI1sI?", 1, b"", 1, b"", 0, False)  # no mesh
        return bytes(writer)


def _create_event_marker(event: Event) -> _MarkerFields:
    return _MarkerFields(
        _TEXT_VIEW_FACING,
        scale=(0, 0, 0.25),
        color=(1.0, 0.2, 0.2, 1.0) if event.type == "fell" else (1.0, 1.0, 0.3, 1.0),
        position=event.position.tolist(),
        text=f"#{event.person_id}:{event.type}",  # RViz draws spaces far too wide
    )


def _create_markers(person: Person) -> dict[str, _MarkerFields]:
    """Return a person's markers by namespace."""
    box, motion = person.box, get_motion(person)
    rgb = colorsys.hsv_to_rgb(person.id * _HUE_STEP % 1, 0.55, 1.0)
    color = (*rgb, 1.0 if motion.confirmed else _UNCONFIRMED_OPACITY)
    label_position = (box.center + box.axes[:, 2] * (box.size[2] / 2 + _LABEL_OFFSET)).tolist()

    def create_lines(
        points: np.ndarray, width: float, colors: np.ndarray | None = None
    ) -> _MarkerFields:
        scale = (width, 0, 0)
        return _MarkerFields(_LINE_LIST, scale=scale, color=color, points=points, colors=colors)

    markers = {
        "boxes": create_lines(box.corners[_EDGE_ENDPOINTS], 0.012),
        "skeletons": create_lines(person.joints[_BONE_ENDPOINTS], 0.03, _BONE_COLORS),
        "labels": _MarkerFields(
            _TEXT_VIEW_FACING,
            scale=(0, 0, 0.18),
            color=color,
            position=label_position,
            text=f"#{person.id}",
        ),
    }
    if motion.velocity_valid:
        markers["paths"] = create_lines(np.array([motion.position, motion.path[-1]]), 0.03)
    return markers

"""JSON Lines output: one record per frame."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from humannet_ros.atomic import name_write_errors
from humannet_ros.geometry.skeleton import JOINTS
from humannet_ros.io.writers import FrameWriter
from humannet_ros.structures.event import Event
from humannet_ros.structures.frame import Frame
from humannet_ros.structures.perception import Perception
from humannet_ros.structures.person import Motion, Person

_RECORD_PREFIX = b'{"frame": '


@contextmanager
def open_jsonl_writer(path: Path) -> Iterator[FrameWriter]:
    """Write one line per frame, unbuffered. An interrupted or failed run leaves complete lines."""
    with path.open("wb", buffering=0) as file:
        complete_size = 0

        def write_frame(frame: Frame, perception: Perception) -> None:
            nonlocal complete_size
            line = f"{json.dumps(build_frame_record(frame, perception))}\n".encode()
            with name_write_errors(path):
                try:
                    written_size = 0
                    while written_size < len(line):  # write() may be partial
                        written_size += file.write(line[written_size:])
                except OSError:
                    with suppress(OSError):  # a pipe or a device cannot be truncated
                        file.truncate(complete_size)
                    raise
            complete_size += len(line)

        yield write_frame


def is_jsonl_output(path: Path) -> bool:
    """Return whether a regular file is empty, or starts like the output of this writer."""
    with path.open("rb") as file:
        return file.read(len(_RECORD_PREFIX)) in (b"", _RECORD_PREFIX)


def build_frame_record(frame: Frame, perception: Perception) -> dict[str, Any]:
    """Return one frame's record: meters in the optical frame, xyzw quaternions, input pixels."""
    record: dict[str, Any] = {
        "frame": frame.name,
        "stamp": frame.stamp,
        "camera": frame.camera_name,
    }
    if frame.fixed_from_camera is not None:
        record["fixed_from_camera"] = _round_values(frame.fixed_from_camera, 6)
    if perception.fault:
        record["fault"] = perception.fault
    return record | {
        "people": list(map(_build_person_record, perception.people)),
        "events": list(map(_build_event_record, perception.events)),
    }


def _build_event_record(event: Event) -> dict[str, Any]:
    return {
        "type": event.type,
        "id": int(event.person_id),
        "position": _round_values(event.position, 4),
    }


def _build_person_record(person: Person) -> dict[str, Any]:
    return {
        "id": int(person.id),
        "score": _round_values(person.score, 4),
        "box": {
            "center": _round_values(person.box.center, 4),
            "size": _round_values(person.box.size, 4),
            "orientation": _round_values(person.box.orientation, 6),
        },
        "joints": dict(zip(JOINTS, _round_values(person.joints, 4), strict=True)),
        "pixels": dict(zip(JOINTS, _round_values(person.pixels, 2), strict=True)),
        "visibility": dict(zip(JOINTS, _round_values(person.visibility, 3), strict=True)),
        "posture": person.posture,
        "seen_by": person.seen_by,
        "range_from": person.range_from,
        "range_deviation": _round_values(person.range_deviation, 4),
        **_build_motion_record(person.motion),
    }


def _build_motion_record(motion: Motion | None) -> dict[str, Any]:
    if motion is None:
        return {"position": None, "velocity": None, "path": None, "confirmed": None, "seen": True}
    return {
        "position": _round_values(motion.position, 4),
        "velocity": _round_values(motion.velocity, 4) if motion.velocity_valid else None,
        "path": _round_values(motion.path, 3) if motion.velocity_valid else None,
        "confirmed": bool(motion.confirmed),
        "seen": bool(motion.seen),
    }


def _round_values(values: np.ndarray | float, decimals: int) -> Any:
    return np.asarray(values, np.float64).round(decimals).tolist()

"""A summary of the input faults (`Perception.fault`) that occur during an evaluation."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # `humannet --help` imports this module, and must not load numba
    from humannet_ros.structures.perception import Perception


def is_unusable(perception: "Perception") -> bool:
    """Return whether `perception.people` is empty only as far as a faulty image can tell."""
    return bool(perception.fault) and not perception.people


class FaultLog:
    """Counts the frames of each distinct fault."""

    def __init__(self) -> None:
        self._entries: dict[str, dict[str, Any]] = {}

    @property
    def frame_count(self) -> int:
        """Number of recorded frames that have a fault."""
        return sum(entry["frames"] for entry in self._entries.values())

    def record(self, perception: "Perception", frame_name: str) -> "Perception":
        """Count `perception.fault`, if any. Return `perception`."""
        if message := perception.fault:
            entry = self._entries.setdefault(
                message,
                {"message": message, "first_frame": frame_name, "frames": 0, "without_people": 0},
            )
            entry["frames"] += 1
            entry["without_people"] += is_unusable(perception)
        return perception

    def summarize(self) -> list[dict[str, Any]]:
        """Return one JSON object for each fault, in order of first occurrence."""
        return list(self._entries.values())

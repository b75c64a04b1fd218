"""Tracks that correspond to nobody (ghosts), or to somebody who already has one (duplicates)."""

from humannet_ros.evaluation.metrics.bodies import MATCH_DISTANCE
from humannet_ros.evaluation.metrics.tracking import TrackComparison

MIN_GHOST_DURATION = 1.0
"""Seconds that a confirmed track must exceed without a person within `MATCH_DISTANCE`."""


class GhostCounter:
    """Counts the ghosts of one sequence. Each uninterrupted interval of a track counts once."""

    def __init__(self) -> None:
        self._start_stamps: dict[int, float] = {}
        self._ghosts: set[tuple[int, float]] = set()

    @property
    def count(self) -> int:
        """Number of ghosts so far."""
        return len(self._ghosts)

    def add(self, frame: TrackComparison, stamp: float) -> None:
        """Add the next frame, at `stamp` seconds."""
        is_isolated = (frame.distances > MATCH_DISTANCE).all(axis=0)
        self._start_stamps = {
            track_id: self._start_stamps.get(track_id, stamp)
            for track_id, motion, isolated in zip(
                frame.ids.tolist(), frame.motions, is_isolated, strict=True
            )
            if isolated and motion.confirmed
        }
        self._ghosts.update(
            (track_id, start_stamp)
            for track_id, start_stamp in self._start_stamps.items()
            if stamp - start_stamp > MIN_GHOST_DURATION
        )


def has_duplicate(frame: TrackComparison) -> bool:
    """Return whether a track that the one-to-one matching leaves over is near a person."""
    is_near_person = (frame.distances <= MATCH_DISTANCE).any(axis=0)
    return int(is_near_person.sum()) > len(frame.pairs)

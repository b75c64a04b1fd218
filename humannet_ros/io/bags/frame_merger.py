"""Merges the frames of a bag's cameras into one sequence."""

from collections.abc import Iterator, Sequence

from humannet_ros.io.bags.assembler import FrameAssembler
from humannet_ros.structures.frame import Frame

_REORDERING_WINDOW = 0.5  # seconds; stamps that differ by more may be on different clocks


def pop_merged_frames(assemblers: Sequence[FrameAssembler], receive_time: float) -> Iterator[Frame]:
    """Yield the frames that messages from `receive_time` onward can no longer change or precede.

    They are in stamp order within `_REORDERING_WINDOW`, and otherwise in the order of receipt. A
    camera that waits for its color image therefore delays all cameras, until a queue is full.
    """
    delay = _REORDERING_WINDOW if len(assemblers) > 1 else 0.0
    while waiting := [assembler for assembler in assemblers if assembler.has_images]:
        oldest = min(waiting, key=lambda assembler: assembler.next_receive_time)
        is_full = any(assembler.is_full for assembler in waiting)
        if not is_full and receive_time - oldest.next_receive_time < delay:
            return
        min_stamp = oldest.next_stamp - _REORDERING_WINDOW
        earliest = min(
            (assembler for assembler in waiting if assembler.next_stamp >= min_stamp),
            key=lambda assembler: assembler.next_stamp,
        )
        if not (is_full or earliest.is_ready(receive_time)):
            return
        yield from earliest.pop_frame()

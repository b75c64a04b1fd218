"""Serializes messages directly to CDR bytes, which `Publisher.publish` and bags accept.

rclpy and the rosbags typestore need a Python object for every point and pose. For a PersonArray of
five people, the typestore takes 0.35 ms of CPU time and this writer 0.10 ms, with identical bytes;
rclpy also validates every field. `struct`'s native alignment equals CDR's on 64-bit platforms.
"""

import struct
import sys
from collections.abc import Sequence
from itertools import chain
from typing import Any, Protocol

import numpy as np

_ENCAPSULATION = bytes([0, sys.byteorder == "little", 0, 0])


class Header(Protocol):
    """A std_msgs Header, from rclpy or rosbags."""

    stamp: Any
    frame_id: str


def encode_strings(*strings: str) -> tuple[tuple[str, ...], tuple[int, ...], tuple[bytes, ...]]:
    """Return the `struct` layouts of `strings`, and their two columns for `write_records`."""
    encoded = tuple(string.encode() for string in strings)
    sizes = tuple(len(data) + 1 for data in encoded)
    return tuple(f"I{size}s" for size in sizes), sizes, encoded


class CdrWriter:
    """Collects one message's fields, in the order of its definition.

    Nested messages and fixed-size arrays have no prefix; a sequence is prefixed with its length.
    """

    def __init__(self, header: Header | None = None) -> None:
        self._layout: list[str] = []
        self._values: list[Any] = []
        if header is not None:
            self.write_header(header)

    def write(self, layout: str, *values: Any) -> None:
        """Append `values`, numbers or bytes, with the `struct` format `layout`."""
        self._layout.append(layout)
        self._values += values

    def write_string(self, text: str) -> None:
        """Append a length-prefixed, null-terminated UTF-8 string."""
        encoded = text.encode()
        size = len(encoded) + 1  # `struct` pads with the null terminator
        self._layout.append(f"I{size}s")
        self._values += size, encoded

    def write_rows(self, type_code: str, rows: np.ndarray | None) -> None:
        """Append a sequence of messages, one per row; `type_code` is "d" or "f" as in `struct`."""
        if rows is None or not len(rows):
            self.write("I", 0)
        else:
            data = rows.astype(type_code, copy=False).tobytes()
            self.write(f"I0{type_code}{len(data)}s", len(rows), data)  # count 0 only aligns

    def write_records(self, layout: str, *columns: Sequence[Any]) -> None:
        """Append consecutive messages, given their combined `layout` and one column per field."""
        self._layout.append(layout)
        self._values += chain.from_iterable(zip(*columns, strict=True))

    def write_header(self, header: Header) -> None:
        """Append a std_msgs Header."""
        stamp, encoded = header.stamp, header.frame_id.encode()
        self._layout.append(f"iII{len(encoded) + 1}s")
        self._values += stamp.sec, stamp.nanosec, len(encoded) + 1, encoded

    def finish_with_array(self, array: np.ndarray, suffix: bytes = b"") -> bytes:
        """Return the message, ending with contiguous `array` as a byte sequence, then `suffix`.

        `array` is copied only once.
        """
        self.write("I", array.nbytes)
        return b"".join((bytes(self), array.data, suffix))

    def __bytes__(self) -> bytes:
        return _ENCAPSULATION + struct.pack("".join(self._layout), *self._values)


def serialize_image(header: Header, pixels: np.ndarray, encoding: str) -> bytes:
    """Serialize (height, width) or (height, width, channels) `pixels` as a sensor_msgs Image."""
    writer = CdrWriter(header)
    writer.write("2I", *pixels.shape[:2])
    writer.write_string(encoding)
    writer.write("BI", sys.byteorder == "big", pixels[0].nbytes)
    return writer.finish_with_array(np.ascontiguousarray(pixels))

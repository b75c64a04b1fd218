"""The fields of MP4, Matroska, AVI and ASF containers that OpenCV does not expose.

PyAV exposes them, but its wheels link the GPL encoders x264 and x265.
"""

import math
import mmap
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

Buffer = bytes | mmap.mmap

_MP4_FIRST_BOXES = (b"ftyp", b"moov", b"mdat", b"wide", b"free", b"skip")
_MP4_PARENT_BOXES = (b"moov", b"trak", b"mdia")
_EBML_SIGNATURE = bytes.fromhex("1a45dfa3")
_SEGMENT_ID, _CLUSTER_ID, _POSE_YAW_ID = 0x18538067, 0x1F43B675, 0x7673
# Segment, Tracks, TrackEntry, Video, Projection and Cluster
_EBML_PARENT_IDS = (_SEGMENT_ID, 0x1654AE6B, 0xAE, 0xE0, 0x7670, _CLUSTER_ID)
_ASF_SIGNATURE = bytes.fromhex("3026b275")
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")


@dataclass(frozen=True)
class VideoTrack:
    """Metadata of a container's first video track.

    Attributes:
        duration: Seconds that are played, or infinity if not stated. A trim without re-encoding
            keeps frames that are never played, and OpenCV counts them.
        is_mirrored: The display matrix has a reflection. OpenCV applies only its rotation.
        has_frame_count: The container counts the track's frames. Otherwise OpenCV estimates the
            count from the longest track, which may be audio.
    """

    duration: float = math.inf
    is_mirrored: bool = False
    has_frame_count: bool = False


def parse_video_track(data: Buffer) -> VideoTrack:
    """Return the metadata in a video file's content; the defaults if it is unknown or corrupt."""
    with suppress(ValueError, IndexError, struct.error):
        if data[:4] == _EBML_SIGNATURE:
            return _parse_matroska_track(data)
        if data[4:8] in _MP4_FIRST_BOXES:
            return _parse_mp4_track(data)
    return VideoTrack(has_frame_count=data[:4] == b"RIFF")  # AVI


def is_container_intact(data: Buffer) -> bool:
    """Return whether the sizes in a container agree with its content. MPEG streams state none."""
    try:
        if data[:4] == b"RIFF":  # AVI; the size is all ones until the file is finished
            return struct.unpack_from("<I", data, 4)[0] + 8 <= len(data)
        if data[:4] == _ASF_SIGNATURE:
            offset = data.find(_ASF_FILE_PROPERTIES)
            return offset >= 0 and struct.unpack_from("<Q", data, offset + 40)[0] <= len(data)
        if data[:4] == _EBML_SIGNATURE:
            return all(end <= len(data) for _, _, end in _iterate_ebml_elements(data))
        if data[4:8] in _MP4_FIRST_BOXES:
            return all(end <= len(data) for _, _, end in _iterate_mp4_boxes(data))
    except (ValueError, IndexError, struct.error):
        return False
    return True


def _parse_mp4_track(data: Buffer) -> VideoTrack:
    timescale = track_ticks = 0
    movie_mirrored = track_mirrored = found_video = False
    for box_type, start, _ in _iterate_mp4_boxes(data):
        if box_type == b"mvhd":  # timescale, then a, b, c and d of the display matrix
            layout = ">20xI24xii4xii" if data[start] else ">12xI20xii4xii"
            timescale, a, b, c, d = struct.unpack_from(layout, data, start)
            movie_mirrored = a * d < b * c
        elif box_type == b"tkhd" and not found_video:
            layout = ">28xQ16xii4xii" if data[start] else ">20xI16xii4xii"
            track_ticks, a, b, c, d = struct.unpack_from(layout, data, start)
            track_mirrored = a * d < b * c
        elif box_type == b"hdlr":
            found_video |= data[start + 8 : start + 12] == b"vide"
        elif box_type == b"mvex":  # fragmented: the header covers at most the first fragment
            timescale = 0
        elif found_video and box_type in (b"mdat", b"moof"):
            break
    is_indexed = bool(timescale and track_ticks)
    return VideoTrack(
        duration=track_ticks / timescale if is_indexed else math.inf,
        is_mirrored=movie_mirrored != track_mirrored,
        has_frame_count=is_indexed,
    )


def _iterate_mp4_boxes(data: Buffer) -> Iterator[tuple[bytes, int, int]]:
    """Yield the type, payload offset and end offset of each box, depth first."""
    offset = 0
    while offset + 8 <= len(data):
        size, box_type = struct.unpack_from(">I4s", data, offset)
        start = offset + 8
        if size == 1:
            (size,), start = struct.unpack_from(">Q", data, start), start + 8
        end = offset + size if size else len(data)
        if end < start:
            return  # trailing data of some cameras
        yield box_type, start, end
        offset = start if box_type in _MP4_PARENT_BOXES else end


def _parse_matroska_track(data: Buffer) -> VideoTrack:
    for element_id, start, end in _iterate_ebml_elements(data):
        if element_id == _POSE_YAW_ID and end - start in (4, 8):
            (yaw,) = struct.unpack(">f" if end - start == 4 else ">d", data[start:end])
            return VideoTrack(is_mirrored=abs(yaw) == 180)
        if element_id == _CLUSTER_ID:
            break
    return VideoTrack()


def _iterate_ebml_elements(data: Buffer) -> Iterator[tuple[int, int, int]]:
    """Yield the ID, payload offset and end offset of each Matroska element, depth first."""
    offset, limit = 0, len(data)
    while offset < limit:
        element_id, size_offset = _read_variable_integer(data, offset)
        marked_size, start = _read_variable_integer(data, size_offset)
        mask = (1 << 7 * (start - size_offset)) - 1
        size = marked_size & mask
        end = len(data) if size == mask else start + size  # all ones: unknown, as in a live stream
        yield element_id, start, end
        if element_id == _SEGMENT_ID:  # any data after it is padding
            limit = min(end, limit)
        offset = start if element_id in _EBML_PARENT_IDS else end


def _read_variable_integer(data: Buffer, offset: int) -> tuple[int, int]:
    """Return an EBML integer, including its length marker, and the offset after it."""
    if not data[offset]:
        raise ValueError(f"invalid EBML integer at offset {offset}")
    end = offset + 9 - data[offset].bit_length()
    return int.from_bytes(data[offset:end], "big"), end

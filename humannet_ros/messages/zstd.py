"""image_transport's `zstd` transport: an Image's layout fields, followed by its compressed data.

The plugin's earlier versions compress with gzip despite its name; later ones use Zstandard.
"""

import struct
import sys
import zlib
from dataclasses import dataclass, replace
from typing import Any

from humannet_ros.errors import InputError
from humannet_ros.geometry.camera import MAX_PIXELS, check_size_limits

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_HEADER = struct.Struct("<IIBII")  # height, width, is_bigendian, step, length of the encoding
_MAX_ENCODING_LENGTH = 64
_MAX_DATA_SIZE = 8 * MAX_PIXELS  # bytes; rgba16 has the widest pixels
_MAX_PLANE_COUNT = 3  # a planar encoding has more than `height` rows
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


@dataclass(frozen=True)
class RawImage:
    """The fields of a sensor_msgs Image, except its header."""

    height: int
    width: int
    is_bigendian: int
    step: int
    encoding: str
    data: Any


def read_zstd_header(message: Any) -> RawImage:
    """Return the layout of a `zstd` CompressedImage, with `data` still compressed."""
    data = memoryview(message.data)
    if len(data) < _HEADER.size:
        raise InputError(f"the zstd image is truncated: it has {len(data)} bytes")
    height, width, is_bigendian, step, encoding_length = _HEADER.unpack_from(data)
    if encoding_length > _MAX_ENCODING_LENGTH:
        raise InputError(f"the zstd image is corrupt: its encoding has {encoding_length} bytes")
    data_offset = _HEADER.size + encoding_length
    encoding = str(data[_HEADER.size : data_offset], errors="replace")
    return RawImage(height, width, is_bigendian, step, encoding, data[data_offset:])


def decompress_zstd_image(message: Any) -> RawImage:
    """Return the Image that a `zstd` CompressedImage was made from. The header bounds its size."""
    image = read_zstd_header(message)
    check_size_limits(image.width, image.height, "the zstd image")
    max_size = min(_MAX_PLANE_COUNT * image.step * image.height, _MAX_DATA_SIZE) + 1
    is_zstd = image.data[: len(ZSTD_MAGIC)] == ZSTD_MAGIC
    decompressor: Any = zstd.ZstdDecompressor() if is_zstd else zlib.decompressobj(_GZIP_OR_ZLIB)
    try:
        data = decompressor.decompress(image.data, max_size)
    except (zlib.error, zstd.ZstdError) as error:
        raise InputError(f"the zstd image is corrupt: {error}") from error
    if not decompressor.eof:
        raise InputError(
            "the zstd image is truncated, or holds more data than its header states "
            f"(height {image.height}, step {image.step})"
        )
    return replace(image, data=data)

"""OpenEXR depth images: float meters along z."""

from pathlib import Path

import numpy as np
import OpenEXR

from humannet_ros.errors import InputError
from humannet_ros.geometry.camera import check_size_limits

_MAX_CHANNELS = 64  # the library decompresses every channel, even if only one is needed


def read_exr(path: Path) -> np.ndarray:
    """Return the channel `Z`, or else the gray level, as (height, width) float32 meters."""
    try:
        for part in OpenEXR.File(str(path), header_only=True).parts:
            low, high = part.header["dataWindow"]
            width, height = (int(b) - int(a) + 1 for a, b in zip(low, high, strict=True))
            check_size_limits(width, height, str(path))
            if len(part.header["channels"]) > _MAX_CHANNELS:
                raise InputError(f"{path} has more than {_MAX_CHANNELS} channels")
        parts = OpenEXR.File(str(path), separate_channels=True).parts
        channels = {name: each.pixels for part in parts for name, each in part.channels.items()}
    except (RuntimeError, ValueError, TypeError) as error:
        raise InputError(f"cannot read {path} as OpenEXR: {error}") from error
    if not channels:  # the library omits a part that it cannot decode
        raise InputError(f"{path} is corrupt or truncated")
    # Blender names its depth pass LAYER.Depth.Z, or repeats it in R, G and B.
    z_names = [name for name in channels if name.upper() == "Z" or name.upper().endswith("DEPTH.Z")]
    candidates = [channels[name] for name in z_names[:1] or channels if name != "A"]
    if not candidates or any(each.dtype.kind != "f" for each in candidates):
        raise InputError(f"{path} has no float channel; EXR depth must be float meters")
    if not all(np.array_equal(candidates[0], other, equal_nan=True) for other in candidates[1:]):
        raise InputError(f"{path} has no channel Z, and its channels differ: {', '.join(channels)}")
    return candidates[0].astype(np.float32, copy=False)


def write_exr(path: Path, meters: np.ndarray) -> None:
    """Write (height, width) float meters losslessly, as the channel `Z`."""
    header = {"compression": OpenEXR.ZIP_COMPRESSION, "type": OpenEXR.scanlineimage}
    try:
        OpenEXR.File(header, {"Z": np.ascontiguousarray(meters, np.float32)}).write(str(path))
    except RuntimeError as error:
        raise OSError(f"cannot write {path}: {error}") from error

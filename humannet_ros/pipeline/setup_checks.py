"""Checks of the depth unit and of the pose that need no network."""

import shlex

import numpy as np

from humannet_ros.errors import SetupError
from humannet_ros.geometry.camera import MAX_DEPTH, MIN_DEPTH

COMMON_DEPTH_SCALES = (0.0001, 0.0002, 0.00025, 0.0005, 0.001, 0.01)
"""Meters per unit that cameras and datasets use for integer depth."""
_SAMPLE_COLUMNS = 32
_MAX_LINK_ROLL_SINE = 0.26  # 15 degrees
_MIN_LINK_UP_Z, _MIN_DISPUTED_LINK_UP_Z = 0.85, 0.4  # a link pitched by 32 and by 66 degrees


def sample_valid_depth(depth: np.ndarray) -> np.ndarray:
    """Return the sorted, finite, positive values on a coarse grid of a depth image, as stored."""
    step = max(depth.shape[1] // _SAMPLE_COLUMNS, 1)
    sample = depth[::step, ::step]
    return np.sort(sample[(sample > 0) & (sample < np.inf)])


def check_depth_range(depth: np.ndarray, depth_scale: float) -> None:
    """Raise `SetupError` if `depth_scale` puts a depth image where no camera measures.

    The limits are extreme, so that neither a hall nor a hand on the lens is reported.
    """
    values = sample_valid_depth(depth)
    if len(values) < _SAMPLE_COLUMNS or values[0] == values[-1]:  # a fault of the image instead
        return
    is_float = depth.dtype.kind == "f"
    if not is_float:
        values = values[values < np.iinfo(np.uint16).max]  # some drivers' "out of range"
    if values[len(values) // 20] * depth_scale > MAX_DEPTH:
        problem = f"nearly all of it is beyond {MAX_DEPTH:g} m"
        example = "0.001 for millimeters" if is_float else "0.0001 for units of 0.1 mm"
    elif values[-1] * depth_scale < MIN_DEPTH / 2:
        problem = f"all of it is closer than {MIN_DEPTH / 2:g} m"
        example = "1.0 for meters" if is_float else "0.01 for centimeters"
    else:
        return
    raise SetupError(
        f"wrong depth units: at {depth_scale:g} m per unit, {problem}. Set depth_scale to the "
        f"meters per stored unit, such as {example}, and check that this is a depth image"
    )


def check_optical_frame(frame_id: str, up: np.ndarray | None, *, up_disputed: bool = False) -> None:
    """Raise `SetupError` if the (3,) `up` vector belongs to a link frame, which has z up.

    Args:
        frame_id: TF name of the image's frame.
        up: Unit vector in that frame, if known.
        up_disputed: The depth image contradicts `up`, which makes weaker evidence sufficient.
    """
    min_up_z = _MIN_DISPUTED_LINK_UP_Z if up_disputed else _MIN_LINK_UP_Z
    if up is None or up[2] < min_up_z or abs(up[1]) > _MAX_LINK_ROLL_SINE:
        return
    optical_frame = f"{frame_id}_optical"
    raise SetupError(
        f"the pose has the camera looking at the ceiling, so {frame_id!r} is probably a link with "
        f"x forward, as in Gazebo. Set {shlex.quote(f'optical_frame:={optical_frame}')} "
        "(NAME.optical_frame for one of several cameras, --optical-frame for a bag), and "
        "publish that frame with: ros2 run tf2_ros "
        "static_transform_publisher --roll -1.5708 --yaw -1.5708 "
        f"--frame-id {shlex.quote(frame_id)} --child-frame-id {shlex.quote(optical_frame)}"
    )

"""Interprets the keys of a calibration file: ours, and those of ROS, OpenCV, Open3D and RealSense.

Every function but `normalize_keys` takes the mapping that `normalize_keys` returns.
"""

import re
from dataclasses import fields
from types import SimpleNamespace
from typing import Any

import numpy as np

from humannet_ros.errors import InputError
from humannet_ros.geometry.camera import Camera
from humannet_ros.geometry.distortion import FISHEYE
from humannet_ros.messages.camera_info import decode_camera_info

CAMERA_KEYS = tuple(field.name for field in fields(Camera))
_KEY_ALIASES = {
    "width": ("image_width", "w"),
    "height": ("image_height", "h"),
    "image_size": ("resolution",),
    "cx": ("ppx",),
    "cy": ("ppy",),
    "k": ("camera_matrix", "intrinsic_matrix", "mtx"),
    "p": ("projection_matrix",),
    "d": ("distortion_coefficients", "distortion_coeffs", "dist_coeffs", "dist_coefs", "coeffs",
          "distortion", "dist"),
    "distortion_model": ("model",),
    "depth_scale": ("depth_factor", "depth_map_factor", "depth_shift", "png_depth_scale"),
    "depth_unit": ("depth_units",),
    "color_from_camera": (),
    "is_roi": (),
}  # fmt: skip
"""Canonical key to its aliases, in order of precedence."""
_COEFFICIENT_KEYS = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")
_FISHEYE_COEFFICIENT_KEYS = ("k1", "k2", "k3", "k4")
_DISTORTION_MODELS = {
    "plumb_bob": re.compile(r"|plumb.?bob|pinhole|opencv|radtan|.*brown.?conrady"),
    FISHEYE: re.compile(r".*(fisheye|kannala.?brandt4?|equi(distant)?)"),
}
_DISTORTION_KEY_PATTERN = re.compile(r".*(distort|coef).*")
_UNIT_NAME_PATTERNS = {
    1.0: re.compile(r"m|met(er|re)s?|none"),
    0.01: re.compile(r"cm|centimet(er|re)s?"),
    0.001: re.compile(r"mm|millimet(er|re)s?"),
}
_MIN_DEPTH_SCALE, _MAX_DEPTH_SCALE = 1e-5, 0.01  # meters per stored unit


def normalize_keys(document: dict[Any, Any]) -> dict[str, Any]:
    """Return `document` with lowercase keys, and with each alias renamed to its canonical key."""
    # ORB-SLAM writes `Camera.fx`.
    values = {str(k).strip().lower().removeprefix("camera."): v for k, v in document.items()}
    keys_by_spelling = {_remove_separators(key): key for key in values}
    for canonical_key, aliases in _KEY_ALIASES.items():
        spellings = map(_remove_separators, (canonical_key, *aliases))
        if key := next(filter(None, map(keys_by_spelling.get, spellings)), None):
            values[canonical_key] = values.pop(key)
    return values


def parse_camera(values: dict[str, Any], lens: str) -> Camera:
    """Return the camera that `values` describe. `lens` is as in `decode_camera_info`."""
    if "fx" in values or "k" not in values:
        fx, fy, cx, cy = (_parse_number(values, key) for key in CAMERA_KEYS[2:])
        camera_matrix = np.array([fx, 0, cx, 0, fy, cy, 0, 0, 1])
    else:
        camera_matrix = _parse_matrix(values, "k", column_count=3)
    width, height = _parse_image_size(values)
    is_roi = values.get("is_roi") in (True, "true")
    has_projection = "p" in values and "fx" not in values
    distortion_model, coefficients = ("", []) if lens == "rectified" else _parse_distortion(values)
    roi_defaults = dict.fromkeys(("x_offset", "y_offset", "width", "height"), 0)
    roi = roi_defaults | (values["roi"] if isinstance(values.get("roi"), dict) else {})
    if "fx" in values:  # only a CameraInfo states intrinsics from before cropping and binning
        roi, values = roi_defaults, {}
    if is_roi and not roi["width"]:  # a region of a sensor of unknown size
        roi, width, height = roi | {"width": width, "height": height}, 0, 0
    info = SimpleNamespace(
        width=width,
        height=height,
        k=camera_matrix,
        p=_parse_matrix(values, "p", column_count=4) if has_projection else np.zeros(12),
        d=coefficients,
        distortion_model=distortion_model,
        roi=SimpleNamespace(**{key: _parse_integer(roi, key) for key in roi_defaults}),
        **{key: _parse_integer({key: 0} | values, key) for key in ("binning_x", "binning_y")},
    )
    camera = decode_camera_info(info, lens)
    # A file with P describes both images, and there is no topic name to select one of them.
    if (
        has_projection
        and lens == "auto"
        and decode_camera_info(info, "raw") != decode_camera_info(info, "rectified")
    ):
        raise InputError(
            "it describes both the raw and the rectified image; "
            "select one with --lens raw or --lens rectified"
        )
    return camera


def parse_depth_scale(values: dict[str, Any]) -> float | None:
    """Return the stated meters per stored unit, or None to use the encoding's default.

    RealSense states meters per unit (0.001), and TUM and Open3D state units per meter (1000).
    The plausible ranges of the two do not overlap.
    """
    if not (key := next((key for key in ("depth_scale", "depth_unit") if key in values), None)):
        return None
    text = str(values[key]).strip().lower()
    named_scales = (
        scale for scale, pattern in _UNIT_NAME_PATTERNS.items() if pattern.fullmatch(text)
    )
    number = next(named_scales, None) or _parse_number(values, key)
    if number == 1:  # integer depth is never in whole meters, and float depth is by default
        return None
    scale = float(f"{1 / number if number > 1 else number:.7g}")  # removes float32 rounding error
    if not _MIN_DEPTH_SCALE <= scale <= _MAX_DEPTH_SCALE:
        raise InputError(
            f"{key} is {number:g}, but must be meters per unit ({_MIN_DEPTH_SCALE:g} to "
            f"{_MAX_DEPTH_SCALE:g}) or units per meter ({1 / _MAX_DEPTH_SCALE:g} to "
            f"{1 / _MIN_DEPTH_SCALE:g}); for millimeters, write depth_scale: 0.001"
        )
    return scale


def list_unread_keys(values: dict[str, Any]) -> list[str]:
    """List the unknown keys that appear to hold nonzero distortion coefficients."""
    return [
        key
        for key, value in values.items()
        if _DISTORTION_KEY_PATTERN.fullmatch(key) and _contains_nonzero_number(value)
    ]


def _parse_distortion(values: dict[str, Any]) -> tuple[str, list[float]]:
    """Return the CameraInfo distortion model and its coefficients in OpenCV's order."""
    if isinstance(values.get("d"), dict) and "data" not in values["d"]:
        values = {**values, "d": None} | normalize_keys(values["d"])
    name = str(values.get("distortion_model") or "").strip().lower()
    name = FISHEYE if values.get("fisheye_model") else name  # OpenCV's calibration sample
    model = next((m for m, pattern in _DISTORTION_MODELS.items() if pattern.fullmatch(name)), name)
    if values.get("d") is not None:
        return model, _parse_numbers(values, "d").tolist()
    keys = _FISHEYE_COEFFICIENT_KEYS if model == FISHEYE else _COEFFICIENT_KEYS
    if not name and "k4" in values and "p1" not in values:
        raise InputError(
            f"k1 to k4 without p1 and p2 are ambiguous; set distortion_model to {FISHEYE} "
            "or rational_polynomial"
        )
    return model, [_parse_number({key: 0} | values, key) for key in keys]


def _parse_image_size(values: dict[str, Any]) -> tuple[int, int]:
    if "width" not in values and "image_size" in values:
        width, height = _parse_numbers(values, "image_size", 2)
        values = {"width": width, "height": height}
    return _parse_integer(values, "width"), _parse_integer(values, "height")


def _parse_matrix(values: dict[str, Any], key: str, column_count: int) -> np.ndarray:
    """Return K or P, flat and row-major. The zeros in its last row identify the stored order."""
    numbers = _parse_numbers(values, key, 3 * column_count)
    for order in ("C", "F"):
        matrix = numbers.reshape((3, column_count), order=order)
        if not (matrix[1, 0] or matrix[2, :2].any()):
            return matrix.ravel()
    raise InputError(
        f"{_format_key(key)} must have the rows (fx 0 cx), (0 fy cy), (0 0 1) or be their "
        f"transpose, but is {numbers.tolist()}"
    )


def _parse_numbers(values: dict[str, Any], key: str, count: int = -1) -> np.ndarray:
    """Parse a list, a list of rows, or a mapping with `data`, as a flat array."""
    value = values[key]
    try:
        return np.array(value["data"] if isinstance(value, dict) else value, float).reshape(count)
    except (KeyError, OverflowError, TypeError, ValueError) as error:
        expected = count if count > 0 else "only"
        raise InputError(f"{_format_key(key)} must hold {expected} numbers") from error


def _parse_integer(values: dict[str, Any], key: str) -> int:
    if (number := _parse_number(values, key)) % 1:
        raise InputError(f"{key} must be an integer, not {number}")
    return int(number)


def _parse_number(values: dict[str, Any], key: str) -> float:
    if key not in values:
        raise InputError(f"it has no {key!r}; expected the keys {', '.join(CAMERA_KEYS)}")
    try:
        return float(str(values[key]))  # accepts a quoted number, but not true or false
    except ValueError:
        raise InputError(f"{key} must be a number, not {values[key]!r:.80}") from None


def _contains_nonzero_number(value: Any) -> bool:
    if isinstance(value, (dict, list)):
        items = value.values() if isinstance(value, dict) else value
        return any(map(_contains_nonzero_number, items))
    return type(value) in (int, float) and value != 0


def _format_key(key: str) -> str:
    return f"{key} or {_KEY_ALIASES[key][0]}"


def _remove_separators(key: str) -> str:
    return re.sub(r"[-_ ]", "", key)

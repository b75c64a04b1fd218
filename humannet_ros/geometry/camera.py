"""The pinhole camera model, and the units and limits of its depth images."""

import math
from dataclasses import KW_ONLY, InitVar, dataclass
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import DTypeLike

from humannet_ros.errors import InputError, SetupError

MAX_SIDE, MAX_PIXELS = 8192, 4096 * 4096
"""Maximum image width or height, and maximum pixel count."""
MIN_DEPTH, MAX_DEPTH = 0.1, 20.0
"""Depth outside this interval, in meters, is invalid."""
_MIN_FOCAL_LENGTH, _MAX_INTRINSIC = 0.01, 1e6  # pixels; values beyond these overflow float32
_MAX_FIELD_OF_VIEW = 140.0  # degrees
_MAX_PIXEL_ASPECT_RATIO = 3.0  # anisotropic binning gives 2
_MAX_PRINCIPAL_POINT_OFFSET = 0.1  # from the center of an uncropped image, as a fraction of it
_COMMON_RESOLUTIONS = np.array(
    [
        *[(width, width * 3 // 4) for width in (160, 320, 512, 640, 800, 1024, 1280, 1600, 2048)],
        *[(width, width * 9 // 16) for width in (320, 480, 640, 960, 1280, 1920, 2560, 3840)],
        *[(424, 240), (848, 480), (640, 400), (1280, 800), (512, 424), (320, 288), (640, 576)],
    ]
)


def check_size_limits(width: int, height: int, name: str) -> None:
    """Reject an image by its declared size, before memory is allocated for it."""
    if not (0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE and width * height <= MAX_PIXELS):
        raise InputError(
            f"{name} is {width}x{height}; each side must be 1 to {MAX_SIDE} pixels, "
            f"and the whole at most {MAX_PIXELS:,}"
        )


def get_default_depth_scale(depth: np.ndarray) -> float:
    """Return REP-118's meters per unit: float depth is in meters, integer depth in millimeters."""
    return 1.0 if depth.dtype.kind == "f" else 0.001


@dataclass(frozen=True)
class Camera:
    """Image size and intrinsics in pixels; integer coordinates are pixel centers.

    Attributes:
        is_roi: The image is a region of interest, so its principal point may be anywhere.
    """

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    _: KW_ONLY
    is_roi: InitVar[bool] = False  # not a field: it does not change the projection

    def __post_init__(self, is_roi: bool) -> None:
        object.__setattr__(self, "is_roi", is_roi)
        bounded = all(abs(value) < _MAX_INTRINSIC for value in (self.fx, self.fy, self.cx, self.cy))
        if not (bounded and min(self.fx, self.fy) > _MIN_FOCAL_LENGTH):
            raise InputError(
                f"the camera's intrinsics are zero or invalid (fx={self.fx}, fy={self.fy}, "
                f"cx={self.cx}, cy={self.cy}); calibrate the camera"
            )
        check_size_limits(self.width, self.height, "the camera's calibration")

    @property
    def matrix(self) -> np.ndarray:
        """(3, 3) map from the optical frame to homogeneous pixels."""
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1.0]])

    def project(self, points: np.ndarray) -> np.ndarray:
        """Map (..., 3) points in the optical frame to (..., 2) pixels."""
        z = np.maximum(points[..., 2:], 1e-3)  # keeps points behind the camera finite
        return points[..., :2] / z * (self.fx, self.fy) + (self.cx, self.cy)

    def backproject(
        self,
        columns: np.ndarray,
        rows: np.ndarray,
        z: np.ndarray | float = 1.0,
        dtype: DTypeLike = np.float64,
    ) -> np.ndarray:
        """Map pinhole pixels and their depths, which broadcast together, to (..., 3) points.

        The default `z` gives rays. Each coordinate of the result is contiguous in memory.
        """
        x = (columns - self.cx) / self.fx * z
        y = (rows - self.cy) / self.fy * z
        points = np.empty((3, *np.broadcast(x, y).shape), dtype)
        points[0], points[1], points[2] = x, y, z
        return points.transpose(*range(1, points.ndim), 0)

    def sample_image(self, image: np.ndarray, points: np.ndarray, outside: int = 0) -> np.ndarray:
        """Sample `image` where (..., 3) points project, giving `outside` beyond its borders."""
        pixels = np.rint(self.project(points)).astype(int)
        clamped = pixels.clip(0, (self.width - 1, self.height - 1))
        values = image[clamped[..., 1], clamped[..., 0]]
        return np.where((pixels == clamped).all(axis=-1), values, outside)

    def compute_cloud(self, depth: np.ndarray) -> np.ndarray:
        """Back-project a depth image to its (N, 3) valid points, in meters in the optical frame."""
        z, pinhole = self.undistort(depth)
        columns, rows = (np.arange(size, dtype=np.float32) for size in (self.width, self.height))
        points, valid = pinhole.backproject(columns, rows[:, None], z, np.float32), z > 0
        return np.stack([points[..., axis][valid] for axis in range(3)], axis=1)

    def undistort(
        self, depth: np.ndarray, depth_scale: float | None = None
    ) -> tuple[np.ndarray, "Camera"]:
        """Return the result of `convert_to_meters` as a pinhole image, and that pinhole."""
        return self.resample(self.convert_to_meters(depth, depth_scale))

    def resample(self, image: np.ndarray) -> tuple[np.ndarray, "Camera"]:
        """Return an image of this camera's size without distortion, and its pinhole."""
        return image, self

    def convert_to_meters(self, depth: np.ndarray, depth_scale: float | None = None) -> np.ndarray:
        """Validate a depth image against this camera and convert it to float32 meters.

        Args:
            depth: (height, width) uint16 or float distance along z.
            depth_scale: Meters per unit; by default, that of `get_default_depth_scale`.

        Returns:
            A new array, with 0 wherever depth is invalid.
        """
        if depth.ndim != 2:
            raise InputError(f"a depth image has one channel, but this has shape {depth.shape}")
        if depth.shape != (self.height, self.width):
            raise InputError(
                f"the depth image is {depth.shape[1]}x{depth.shape[0]}, "
                f"but the camera's calibration is for {self.width}x{self.height}"
            )
        scale = depth_scale or get_default_depth_scale(depth)
        if depth.dtype.kind == "f":
            z = np.fmax(depth, 0, dtype=np.float32, order="C")  # NaN becomes 0
            if scale != 1:
                z *= scale
        elif depth.dtype.kind == "u" and depth.dtype.itemsize == 2:
            units = np.ascontiguousarray(depth, np.uint16)
            z = cv2.addWeighted(units, scale, units, 0, 0, dtype=cv2.CV_32F)
        else:
            raise InputError(f"depth must be uint16 millimeters or float meters, not {depth.dtype}")
        cv2.threshold(z, MAX_DEPTH, 0, cv2.THRESH_TOZERO_INV, dst=z)
        cv2.threshold(z, MIN_DEPTH, 0, cv2.THRESH_TOZERO, dst=z)
        return z


def check_intrinsics(camera: Camera) -> None:
    """Raise `SetupError` if no real camera has these intrinsics at this image size."""
    _check_focal_lengths(camera)
    if not vars(camera)["is_roi"]:
        _check_principal_point(camera)


def _check_focal_lengths(camera: Camera) -> None:
    width, height, fx, fy = camera.width, camera.height, camera.fx, camera.fy
    field_of_view = 2 * math.degrees(math.atan(max(width / fx, height / fy) / 2))
    aspect_ratio = max(fx / fy, fy / fx)
    # Angles of view have the image's aspect ratio in their tangents; focal lengths are near equal.
    are_angles = (
        max(fx, fy) < 180
        and aspect_ratio > 1.1
        and field_of_view > 110
        and math.isclose(
            math.tan(math.radians(fx / 2)) / math.tan(math.radians(fy / 2)),
            width / height,
            rel_tol=0.1,
        )
    )
    if field_of_view > _MAX_FIELD_OF_VIEW or aspect_ratio > _MAX_PIXEL_ASPECT_RATIO or are_angles:
        raise SetupError(
            f"the focal lengths fx={fx:g} and fy={fy:g} are implausible for a {width}x{height} "
            f"image (a field of view of {field_of_view:.0f} degrees); they must be in pixels, "
            "not millimeters, degrees or fractions of the image size"
        )


@lru_cache(maxsize=32)
def _check_principal_point(camera: Camera) -> None:
    size, point = np.array([camera.width, camera.height]), np.array([camera.cx, camera.cy])
    offset = np.abs((point + 0.5) / size - 0.5).max()
    if offset <= _MAX_PRINCIPAL_POINT_OFFSET:
        return
    # An undeclared crop also moves the principal point, but seldom to a common resolution's center.
    errors = np.abs((2 * point + 1) / _COMMON_RESOLUTIONS - 1).max(axis=1)
    calibration_size = _COMMON_RESOLUTIONS[errors.argmin()]
    is_common_size = (size == _COMMON_RESOLUTIONS).all(axis=1).any()
    if errors.min() < 0.06 and (is_common_size or (calibration_size < size).all()):
        cause = "it is the center of {}x{}, so the intrinsics are for that resolution".format(
            *calibration_size
        )
    elif ((point >= 0) & (point <= 1)).all() or offset > 3:
        cause = "it must be in pixels from the top left corner"
    else:
        return
    raise SetupError(
        f"the principal point cx={camera.cx:g}, cy={camera.cy:g} does not fit a "
        f"{camera.width}x{camera.height} image: {cause}. Correct the calibration, or for a cropped "
        "image set CameraInfo's roi, or is_roi in the camera file or Camera"
    )

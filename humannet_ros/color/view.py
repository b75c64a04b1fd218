"""A color image prepared for the networks: validated, undistorted and upright."""

from dataclasses import dataclass

import numpy as np

from humannet_ros.errors import InputError
from humannet_ros.geometry.camera import Camera
from humannet_ros.geometry.distortion import DistortedCamera
from humannet_ros.geometry.mounting import rotate_upright
from humannet_ros.geometry.transforms import transform_points, validate_transform

_DEFAULT_FOCAL_RATIO = 0.85  # focal length over the longer side: a field of view of 61 degrees


def _check_image(image: np.ndarray, camera: Camera | None) -> None:
    """Raise `InputError` unless `image` is uint8 RGB and has the size of `camera`."""
    if image.ndim != 3 or image.shape[2] != 3 or image.dtype != np.uint8:
        raise InputError(
            "a color image must be uint8 RGB of shape (height, width, 3), "
            f"not {image.dtype} of shape {image.shape}"
        )
    height, width = image.shape[:2]
    if camera is not None and (width, height) != (camera.width, camera.height):
        raise InputError(
            f"the color image is {width}x{height}, but its camera's calibration is for "
            f"{camera.width}x{camera.height}"
        )


def _create_default_camera(image: np.ndarray) -> Camera:
    height, width = image.shape[:2]
    focal = _DEFAULT_FOCAL_RATIO * max(width, height, 1)
    return Camera(width, height, focal, focal, (width - 1) / 2, (height - 1) / 2)


@dataclass(frozen=True, eq=False)
class ColorView:
    """A pinhole color image.

    Attributes:
        image: (height, width, 3) uint8 RGB.
        camera: Its intrinsics.
        from_camera: (4, 4) transform to its optical frame from the output frame, which is the
            optical frame in which the pipeline reports people.
        calibrated: False if `camera` holds default intrinsics.
    """

    image: np.ndarray
    camera: Camera
    from_camera: np.ndarray
    calibrated: bool

    @classmethod
    def from_image(
        cls, image: np.ndarray, camera: Camera | None, from_camera: np.ndarray | None
    ) -> "ColorView":
        """Validate and undistort an input `image`."""
        transform = np.eye(4)
        if from_camera is not None:
            transform = validate_transform(from_camera, "color_from_camera")
        _check_image(image, camera)
        pinhole = camera or _create_default_camera(image)
        if isinstance(pinhole, DistortedCamera):
            image, pinhole = pinhole.resample_bilinear(image)
        return cls(image, pinhole, transform, calibrated=camera is not None)

    def rotate_upright(self, up: np.ndarray | None) -> "ColorView":
        """Rotate by a multiple of 90 degrees so that `up`, in the output frame, points upward."""
        rotation = np.eye(4)
        image, camera, rotation[:3, :3] = rotate_upright(
            self.image, self.camera, self.rotate_direction(up)
        )
        return ColorView(image, camera, rotation @ self.from_camera, self.calibrated)

    def rotate_direction(self, vector: np.ndarray | None) -> np.ndarray | None:
        """Rotate `vector` from the output frame to this view's optical frame."""
        return None if vector is None else self.from_camera[:3, :3] @ vector

    def project_points(self, points: np.ndarray) -> np.ndarray:
        """Project (..., 3) `points` in the output frame to pixels."""
        return self.camera.project(transform_points(self.from_camera, points))

    def compute_rays(self, pixels: np.ndarray) -> np.ndarray:
        """Back-project (N, 2) `pixels` to (N, 3) points at z = 1 in this view's optical frame."""
        return self.camera.backproject(pixels[:, 0], pixels[:, 1])

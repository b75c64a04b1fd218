"""Frame sources for image files: depth with optional color, and color only."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from humannet_ros.errors import InputError
from humannet_ros.geometry.camera import MAX_DEPTH, MIN_DEPTH, Camera
from humannet_ros.io.calibration.camera_file import COLOR_CAMERA_FILE, match_camera_to_image
from humannet_ros.io.frame_source import BadFrameHandler, ColorError
from humannet_ros.io.images.depth_files import read_depth
from humannet_ros.io.images.photos import downscale_to_limits, read_photo
from humannet_ros.structures.frame import COLOR_FRAME_ID, NOMINAL_RATE, Frame

_JIT_IMAGE_COUNT = 200  # above this, the JIT decoder saves more time than it takes to load


@dataclass(frozen=True, eq=False, kw_only=True)
class DepthImageSource:
    """The depth images of one camera.

    Attributes:
        depth_scale: Meters per stored unit, if the calibration file states them.
        colors: The color image of each frame that has one, by file stem.
    """

    images: list[Path]
    camera: Camera
    camera_files: list[Path]
    on_bad_frame: BadFrameHandler
    depth_scale: float | None = None
    colors: Mapping[str, Path] = field(default_factory=dict)
    color_camera: Camera | None = None
    color_from_camera: np.ndarray | None = None
    rate, is_sequence = NOMINAL_RATE, True

    @property
    def files(self) -> list[Path]:
        return [*self.images, *self.colors.values(), *self.camera_files]

    @property
    def modality(self) -> str:
        return "rgbd" if self.colors else "depth"

    def __len__(self) -> int:
        return len(self.images)

    def __iter__(self) -> Iterator[Frame]:
        for name, path in _assign_frame_names(self.images):
            try:
                depth = read_depth(path, self.camera, use_jit=len(self) > _JIT_IMAGE_COUNT)
            except InputError as error:
                self.on_bad_frame(error)
                continue
            depth_scale = self._get_depth_scale(depth)
            frame = Frame(name=name, depth=depth, camera=self.camera, depth_scale=depth_scale)
            try:
                if path.stem in self.colors:
                    frame = self._add_color(frame, self.colors[path.stem])
            except InputError as error:
                self.on_bad_frame(ColorError(str(error)))
            yield frame

    def _get_depth_scale(self, depth: np.ndarray) -> float | None:
        """Return the stated scale, unless `depth` is float and only makes sense as meters.

        An export to float meters often keeps the calibration file of the integer images.
        """
        if self.depth_scale and depth.dtype.kind == "f":
            samples = depth[::8, ::8]
            samples = samples[np.isfinite(samples) & (samples > 0)]
            limit = min(MAX_DEPTH, MIN_DEPTH / self.depth_scale)
            if samples.size and np.percentile(samples, 10) < limit:
                return None
        return self.depth_scale

    def _add_color(self, frame: Frame, path: Path) -> Frame:
        color = read_photo(path)
        try:
            camera = match_camera_to_image(color, self.color_camera or self.camera, str(path))
        except InputError as error:
            raise InputError(f"{error}; describe its camera in {COLOR_CAMERA_FILE}") from error
        return replace(
            frame,
            color=color,
            color_camera=None if camera == self.camera else camera,
            color_from_camera=self.color_from_camera,
        )


@dataclass(frozen=True, kw_only=True)
class PhotoSource:
    """Color images: consecutive frames of one camera if `is_sequence`, else independent photos."""

    images: list[Path]
    camera: Camera | None
    camera_files: list[Path]
    on_bad_frame: BadFrameHandler
    is_sequence: bool
    rate, modality = NOMINAL_RATE, "color"

    @property
    def files(self) -> list[Path]:
        return [*self.images, *self.camera_files]

    def __len__(self) -> int:
        return len(self.images)

    def __iter__(self) -> Iterator[Frame]:
        for name, path in _assign_frame_names(self.images):
            try:
                color, factor = downscale_to_limits(read_photo(path))
                camera = self.camera and match_camera_to_image(color, self.camera, str(path))
            except InputError as error:
                self.on_bad_frame(error)
                continue
            yield Frame(
                name=name,
                color=color,
                camera=camera,
                frame_id=COLOR_FRAME_ID,
                downscale_factor=factor,
            )


def _assign_frame_names(images: Sequence[Path]) -> Iterator[tuple[str, Path]]:
    """Pair each path with its stem, or with its full name if the stem is not unique."""
    stem_counts = Counter(path.stem for path in images)
    return ((path.stem if stem_counts[path.stem] == 1 else path.name, path) for path in images)

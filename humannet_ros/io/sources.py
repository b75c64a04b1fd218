"""Opens any recorded input as a `FrameSource`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from humannet_ros.errors import InputError
from humannet_ros.io.bags.reader import BAG_SUFFIXES, find_bag
from humannet_ros.io.bags.source import BagSource
from humannet_ros.io.frame_source import BadFrameHandler, FrameSource, ignore_note, raise_error
from humannet_ros.io.images.depth_files import DEPTH_SUFFIXES
from humannet_ros.io.images.directories import (
    IMAGE_SUFFIXES,
    contains_depth,
    describe_unread_directory,
    open_depth_images,
    open_photos,
)
from humannet_ros.io.images.video_source import VIDEO_SUFFIXES, VideoSource
from humannet_ros.messages.camera_requests import CameraRequest, check_camera_requests
from humannet_ros.messages.presets import check_lens


def open_source(
    path: Path | str,
    *,
    mode: str = "depth",
    camera_file: Path | None = None,
    depth_topic: str | None = None,
    info_topic: str | None = None,
    color_topic: str | None = None,
    color_info_topic: str | None = None,
    cameras: Sequence[CameraRequest] = (),
    lens: str = "auto",
    on_bad_frame: BadFrameHandler = raise_error,
    on_note: Callable[[str], None] = ignore_note,
) -> FrameSource:
    """Open a bag, a frame directory, a directory of photos, one image or a video.

    Args:
        path: The input. For a rosbag2, its directory or one of its files.
        mode: The modality to read, as in `Config`: "depth", "color", "rgbd", or "auto" for all.
        camera_file: A calibration file that overrides the input's own calibration.
        depth_topic: A bag's depth Image topic; required only if there are several.
        info_topic: Its CameraInfo topic; required only if it is not in the images' namespace.
        color_topic: As `depth_topic`, for color.
        color_info_topic: As `info_topic`, for color.
        cameras: One request per camera, instead of the five arguments above. Only a bag may have
            several.
        lens: Whether the images are "raw" or "rectified".
        on_bad_frame: Called for each unusable frame, which is then skipped. The default raises.
        on_note: Called with a warning for each part of the input that is not read.
    """
    path = Path(path)
    check_lens(lens)
    request = CameraRequest(
        depth_topic=depth_topic,
        info_topic=info_topic,
        color_topic=color_topic,
        color_info_topic=color_info_topic,
        camera_file=camera_file,
    )
    check_camera_requests(cameras := cameras or [request])
    options: dict[str, Any] = {"lens": lens, "on_bad_frame": on_bad_frame, "on_note": on_note}
    if bag_path := find_bag(path):
        return BagSource(bag_path, cameras, mode=mode, **options)
    request = cameras[0]
    options["camera_file"] = camera_file = request.camera_file
    suffix = "" if path.is_dir() else path.suffix.lower()
    image_suffixes = dict.fromkeys((*IMAGE_SUFFIXES, *DEPTH_SUFFIXES))
    if not (path.is_dir() or suffix in (*image_suffixes, *VIDEO_SUFFIXES)):
        raise InputError(
            f"{path} is not a bag ({', '.join(BAG_SUFFIXES)}), a directory, an image "
            f"({', '.join(image_suffixes)}) or a video ({', '.join(VIDEO_SUFFIXES)})"
        )
    if (
        (request.depth_topic, request.color_topic) != (None, None)
        or request.info_topic
        or request.color_info_topic
    ):
        raise InputError(f"{path} is not a bag, so the topic options do not apply")
    if mode in ("depth", "rgbd") and suffix not in ("", *DEPTH_SUFFIXES):
        raise InputError(f"{path} has no depth, which mode {mode} requires")
    if suffix in VIDEO_SUFFIXES:
        return VideoSource(path, **options)
    if mode == "color":
        return open_photos(path, **options)
    if mode == "depth":
        return open_depth_images(path, **options)
    has_depth = mode == "rgbd" or contains_depth(path, camera_file, on_note)
    source = (
        open_depth_images(path, color=True, **options)
        if has_depth
        else open_photos(path, **options)
    )
    if mode == "rgbd" and source.modality != "rgbd":
        raise InputError(f"{path} has no color/NAME.jpg for its depth, which mode rgbd requires")
    if warning := describe_unread_directory(source):
        on_note(warning)
    return source

"""Topic names of camera drivers and image_transport.

The launch file imports this module, so it uses only the standard library.
"""

import posixpath

from humannet_ros.errors import ConfigError

DEPTH_PRESETS = {
    "realsense": "/camera/camera/depth/image_rect_raw",
    "orbbec": "/camera/depth/image_raw",
    "zed": "/zed/zed_node/depth/depth_registered",
    "azure_kinect": "/depth/image_raw",
    "oak": "/oak/stereo/image_raw",
    "gazebo": "/rgbd_camera/depth_image",
}
"""Each driver's default depth topic."""
COLOR_PRESETS = {
    "realsense": ("/camera/camera/color/image_raw",),
    "orbbec": ("/camera/color/image_raw",),
    "zed": ("/zed/zed_node/rgb/color/rect/image", "/zed/zed_node/rgb/image_rect_color"),
    "azure_kinect": ("/rgb/image_raw",),
    "oak": ("/oak/rgb/image_raw",),
    "gazebo": ("/rgbd_camera/image",),
}
"""Each driver's default color topic, followed by its names in older driver versions."""
_COLOR_TRANSPORTS = ("compressed", "zstd")
TRANSPORTS = ("compressedDepth", "zstd", "compressed")
"""image_transport's CompressedImage suffixes, best for depth first: `compressed` may be JPEG."""
LENSES = ("auto", "raw", "rectified")


def get_preset_depth_topic(camera: str) -> str:
    """Return the depth topic of the preset `camera`; empty if `camera` is empty."""
    if camera and camera not in DEPTH_PRESETS:
        raise ConfigError(f"camera must be one of {', '.join(DEPTH_PRESETS)}, not {camera!r}")
    return DEPTH_PRESETS.get(camera, "")


def get_preset_color_topic(camera: str) -> str:
    """Return the color topic of the preset `camera`; empty if `camera` is empty."""
    return COLOR_PRESETS[camera][0] if get_preset_depth_topic(camera) else ""


def list_color_topic_candidates(topic: str) -> list[str]:
    """List the topics that may carry the color images of `topic`, in order of preference.

    These are its transports and its names in older drivers, unless `topic` names a transport.
    """
    if get_base_topic(topic) != topic:
        return [topic]
    names = [topic]
    for current_name, *older_names in COLOR_PRESETS.values():
        if topic.endswith(current_name):
            names += [topic.removesuffix(current_name) + name for name in older_names]
    return [*names, *(f"{name}/{transport}" for transport in _COLOR_TRANSPORTS for name in names)]


def check_lens(lens: str) -> None:
    """Raise `ConfigError` unless `lens` is one of `LENSES`."""
    if lens not in LENSES:
        raise ConfigError(f"lens must be one of {', '.join(LENSES)}, not {lens!r}")


def get_base_topic(topic: str) -> str:
    """Return an image topic without its transport suffix."""
    base_topic, suffix = posixpath.split(topic)
    return base_topic if suffix in TRANSPORTS else topic


def list_transport_topics(topic: str) -> list[str]:
    """List `topic` and its transports in order of preference; only `topic` if it names one."""
    if get_base_topic(topic) != topic:
        return [topic]
    return [topic, *(f"{topic}/{transport}" for transport in TRANSPORTS)]


def get_info_topic(topic: str) -> str:
    """Return the CameraInfo topic that image_transport pairs with an image topic."""
    return posixpath.join(posixpath.dirname(get_base_topic(topic)), "camera_info")


def resolve_lens(topic: str, lens: str = "auto") -> str:
    """Replace a `lens` of "auto" by "raw" or "rectified" if the name of `topic` implies one."""
    if lens != "auto":
        return lens
    namespace, name = posixpath.split(get_base_topic(topic))
    # Stereo matching runs on rectified images, even if the driver names the result image_raw.
    if (
        "rect" in name
        or "registered" in name
        or posixpath.basename(namespace) in {"stereo", "rect"}
    ):
        return "rectified"
    return "raw" if "raw" in name else "auto"

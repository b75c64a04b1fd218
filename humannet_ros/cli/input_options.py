"""Options that select how an input is read, shared by `run`, `evaluate` and `doctor`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from humannet_ros.cli.option_groups import add_option_group
from humannet_ros.errors import ConfigError
from humannet_ros.messages.camera_requests import CameraRequest
from humannet_ros.messages.presets import LENSES

TOPIC_OPTIONS = ("depth_topic", "info_topic", "color_topic", "color_info_topic")
_PLACEHOLDERS = {"none": "", "auto": None}


def declare_input_option(name: str, metavar: str, description: str) -> Any:
    """Declare an option of the Input panel."""
    return typer.Option(name, metavar=metavar, help=description, rich_help_panel="Input")


@dataclass(frozen=True, kw_only=True)
class InputOptions:
    """The sources of an input's images, calibration and pose, and the timing of its frames.

    Each list has one value per camera.
    """

    camera_file: Annotated[
        list[Path] | None,
        declare_input_option("--camera", "FILE", "A calibration that overrides the input's."),
    ] = None
    depth_topic: Annotated[
        list[str] | None,
        declare_input_option(
            "--depth-topic",
            "TOPIC",
            "The depth topic, if there are several. Repeat it for several cameras, with `none` "
            "for one without depth.",
        ),
    ] = None
    info_topic: Annotated[
        list[str] | None,
        declare_input_option(
            "--info-topic",
            "TOPIC",
            "The depth CameraInfo topic, if it is in another namespace. One per camera; `auto` "
            "is the default.",
        ),
    ] = None
    color_topic: Annotated[
        list[str] | None,
        declare_input_option(
            "--color-topic", "TOPIC", "As --depth-topic, for color, in the same order."
        ),
    ] = None
    color_info_topic: Annotated[
        list[str] | None,
        declare_input_option("--color-info-topic", "TOPIC", "As --info-topic, for color."),
    ] = None
    lens: Annotated[
        str,
        declare_input_option(
            "--lens", "|".join(LENSES), "Whether the images have lens distortion."
        ),
    ] = "auto"
    fixed_frame: Annotated[
        str,
        declare_input_option(
            "--fixed-frame", "FRAME", "The frame to track in; empty for a static camera."
        ),
    ] = "odom"
    optical_frame: Annotated[
        list[str] | None,
        declare_input_option(
            "--optical-frame",
            "FRAME",
            "The optical frame; overrides the images' frame_id. One per camera.",
        ),
    ] = None
    rate: Annotated[
        float | None,
        declare_input_option(
            "--rate", "HZ", "The frame rate of image files; required for velocities."
        ),
    ] = None
    no_tracking: Annotated[
        bool, declare_input_option("--no-tracking", "", "Process each frame independently.")
    ] = False

    def list_camera_requests(self) -> list[CameraRequest]:
        """Return one request per camera. The nth value of each option belongs to the nth camera."""
        depth_count, color_count = len(self.depth_topic or ()), len(self.color_topic or ())
        camera_count = max(depth_count, color_count, 1)
        for option, values, stream_count in (
            ("--info-topic", self.info_topic, depth_count),
            ("--color-info-topic", self.color_info_topic, color_count),
            ("--camera", self.camera_file, camera_count),
            ("--optical-frame", self.optical_frame, camera_count),
        ):
            if values and len(values) not in (stream_count, camera_count):
                raise ConfigError(
                    f"{option} needs one value per camera ({camera_count}), but has {len(values)}; "
                    "repeat it in the order of the image topics, with `auto` for the default"
                )
        return [self._build_camera_request(index) for index in range(camera_count)]

    def _build_camera_request(self, index: int) -> CameraRequest:
        def get_value(name: str) -> str | None:
            values = getattr(self, name) or ()
            value = str(values[index]) if index < len(values) else "auto"
            return _PLACEHOLDERS.get(value, value)

        camera_file = get_value("camera_file")
        return CameraRequest(
            **{name: get_value(name) for name in TOPIC_OPTIONS},
            camera_file=Path(camera_file) if camera_file else None,
            optical_frame=get_value("optical_frame") or "",
        )


def add_input_options(*field_names: str) -> Any:
    """Build a command's `InputOptions` parameter from options for `field_names`, or for all."""
    return add_option_group(InputOptions, *field_names)

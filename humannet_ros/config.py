"""The user's settings. ROS parameters and command-line options derive from these fields."""

from dataclasses import dataclass, field, fields
from typing import Any

from humannet_ros.errors import ConfigError

MAX_CAMERA_COUNT = 8
"""The number of cameras that one `Pipeline` can serve."""
STAGES = {
    "fourier": False,
    "visibility": True,
    "mrf": True,
    "viewpoint_start": False,
    "learned_start": True,
    "refinement": False,
    "sparsity": True,
    "limb_lengths": True,
    "proportions": True,
    "occlusion_order": True,
}
"""The color estimator's optional stages, and whether each is on in the default architecture."""


def define_setting(default: Any, description: str, **limits: Any) -> Any:
    """Declare a field with its description and either `choices` or an inclusive `range`."""
    return field(default=default, metadata={"description": description, **limits})


@dataclass(frozen=True, kw_only=True)
class Config:
    """Settings of a `Pipeline`. An invalid value raises `ConfigError`."""

    mode: str = define_setting(
        "auto", "Which images to use.", choices=("auto", "depth", "color", "rgbd")
    )
    architecture: str = define_setting(
        "default", "Which networks to run.", choices=("default", "paper")
    )
    stages: str = define_setting("", "Color stages to switch on or off, such as +fourier,-mrf.")
    weights: str = define_setting("", "Directory of trained weights; empty means the shipped ones.")
    models: str = define_setting(
        "", "Directory of the downloaded color models; empty means the cache."
    )
    device: str = define_setting(
        "auto",
        "Where the networks run; auto takes CUDA if it agrees with the CPU.",
        choices=("auto", "cpu", "cuda"),
    )
    threads: int = define_setting(2, "Maximum CPU threads for the networks.", range=(1, 64))
    min_score: float = define_setting(
        0.74, "People scored below this are dropped.", range=(0.0, 1.0)
    )
    max_people: int = define_setting(
        32, "Maximum number of people reported per frame.", range=(1, 100)
    )
    confirm_score: float = define_setting(
        0.88, "Mean score over three frames that makes a person an obstacle.", range=(0.0, 1.0)
    )
    track_timeout: float = define_setting(
        5.0, "Seconds for which a hidden person keeps their id.", range=(0.1, 30.0)
    )
    reid_timeout: float = define_setting(
        120.0,
        "Seconds for which a person who returns is recognized by appearance; 0 is off.",
        range=(0.0, 3600.0),
    )
    person_height: float = define_setting(
        1.7, "Height in meters assumed for people who are seen only in color.", range=(0.5, 2.5)
    )
    camera_height: float = define_setting(
        0.0,
        "Meters from the floor to the camera, for range from color; 0 is unknown.",
        range=(0.0, 20.0),
    )
    depth_scale: float = define_setting(
        0.0,
        "Meters per stored depth unit, such as 0.00025; 0 uses the unit that the input states, "
        "or else millimeters for integers and meters for floats.",
        range=(0.0, 1.0),
    )

    @property
    def enabled_stages(self) -> frozenset[str]:
        """The names in `STAGES` that are enabled."""
        enabled = {
            name for name, default in STAGES.items() if default or self.architecture == "paper"
        }
        for switch in self.stages.replace(",", " ").lower().split():
            name = switch.removeprefix("+").removeprefix("-")
            if name not in STAGES:
                raise ConfigError(f"stages must be among {', '.join(STAGES)}, not {switch!r}")
            enabled = enabled - {name} if switch.startswith("-") else enabled | {name}
        return frozenset(enabled)

    def __post_init__(self) -> None:
        for declared in fields(self):
            name, value, limits = declared.name, getattr(self, declared.name), declared.metadata
            value_type = type(declared.default)
            if isinstance(value, bool) or not isinstance(
                value, (int, float) if value_type is float else value_type
            ):
                raise ConfigError(f"{name} must be of type {value_type.__name__}, not {value!r}")
            if "choices" in limits and value not in limits["choices"]:
                choices = ", ".join(limits["choices"])
                raise ConfigError(f"{name} must be one of {choices}, not {value!r}")
            if "range" in limits and not limits["range"][0] <= value <= limits["range"][1]:
                low, high = limits["range"]
                raise ConfigError(f"{name} must lie between {low} and {high}, not {value!r}")
        _ = self.enabled_stages  # rejects an unknown stage

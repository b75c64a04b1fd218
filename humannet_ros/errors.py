"""Errors whose message is meant for the user and names the cause."""


class HumanNetError(Exception):
    """Base class of every error that invalid input or configuration can cause."""


class InputError(HumanNetError):
    """An image, calibration, file or bag cannot be used."""


class SetupError(InputError):
    """The depth unit, intrinsics or pose is wrong, so no frame of the stream can be used."""


class ConfigError(HumanNetError):
    """A setting is out of range or cannot be satisfied on this machine."""


class WeightsError(HumanNetError):
    """A weights file or checkpoint is missing, corrupt or for another network."""


class MissingExtraError(HumanNetError):
    """An optional library is not installed. The message has the install command."""

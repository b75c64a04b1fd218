"""The result of one check, as /diagnostics and `humannet doctor` report it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum


class Level(IntEnum):
    """Severity, with the values of `diagnostic_msgs/DiagnosticStatus`."""

    OK = 0
    WARNING = 1
    """The node works, with degraded results."""
    ERROR = 2
    """The node cannot work."""


@dataclass(frozen=True)
class Diagnostic:
    """The result of one check.

    Attributes:
        level: Its severity.
        message: The cause and its remedy. The node logs each change of this text, so a
            measurement that keeps changing belongs in `values`.
        values: Formatted measurements by key.
        name: The subject of the check, such as "timing".
    """

    level: Level
    message: str
    values: Mapping[str, str] = field(default_factory=dict)
    name: str = ""

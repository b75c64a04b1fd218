"""The input and the result of a fit."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from humannet_ros.config import Config

TRAINING_SEED = 20_240_608
"""Seeds the simulations. It differs from the protocols' `VALIDATION_SEED`."""


@dataclass(frozen=True)
class FittingContext:
    """What a fit may use.

    Attributes:
        data_directory: The data directory. Fits read only its training split.
        config: The pipeline's settings.
        size: Factor on each fit's default amount of data.
        progress: Wraps an iterable and takes a `description`, like `rich.progress.track`.
    """

    data_directory: Path
    config: Config = field(default_factory=Config)
    size: float = 1.0
    progress: Callable[..., Iterable[Any]] = lambda items, **_: items

    def scale_count(self, count: int) -> int:
        """Return `count` times `size`, at least 1."""
        return max(round(count * self.size), 1)


class Comparison(NamedTuple):
    """A coefficient or a metric, with the shipped coefficients and with the refitted ones."""

    shipped: float
    refitted: float


@dataclass(frozen=True)
class FitResult:
    """The result of one fit. `metrics` are computed on the `sample_count` fitted samples."""

    sample_count: int
    coefficients: dict[str, Comparison]
    metrics: dict[str, Comparison]

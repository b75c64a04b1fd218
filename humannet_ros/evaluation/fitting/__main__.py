"""`python -m humannet_ros.evaluation.fitting`: print shipped and refitted coefficients."""

import argparse
import json
import math
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import track
from rich.table import Table

from humannet_ros.atomic import write_atomically
from humannet_ros.config import Config
from humannet_ros.errors import HumanNetError
from humannet_ros.evaluation.fitting.registry import FITS
from humannet_ros.evaluation.fitting.results import FitResult, FittingContext


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the requested fits. Exit with status 1 on an error, and 2 on invalid `arguments`."""
    parser = _create_parser()
    options = parser.parse_args(arguments)
    if options.data is None or not options.data.is_dir():
        parser.error(f"DATA or $HUMANNET_DATA must be the data directory, not {options.data}")
    if not 0 < options.size < math.inf:
        parser.error(f"--size must be positive, not {options.size}")
    # Only a new file is accepted, so that no label file or weights manifest can be overwritten.
    if options.json and (options.json.exists() or not options.json.parent.is_dir()):
        parser.error(f"--json must be a new file in an existing directory, not {options.json}")
    try:
        config = Config(device="cpu", weights=options.weights)
        progress = partial(track, console=Console(stderr=True), transient=True)
        context = FittingContext(options.data, config, options.size, progress)
        results = {}
        for name in dict.fromkeys(options.fit or FITS):
            result = FITS[name](context)
            Console().print(_tabulate_result(name, result))
            results[name] = _serialize_result(result)
            if options.json:  # after each fit, so that a later failure loses nothing
                write_atomically(options.json, (json.dumps(results, indent=2) + "\n").encode())
    except (HumanNetError, OSError) as error:
        parser.exit(1, f"Error: {error}\n")


def _create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m humannet_ros.evaluation.fitting",
        description="Refit coefficients on training data, and print them beside the shipped ones.",
    )
    add = parser.add_argument
    data = os.environ.get("HUMANNET_DATA") or None
    add("data", metavar="DATA", nargs="?", type=Path, default=data, help="default: $HUMANNET_DATA")
    add("--fit", action="append", choices=FITS, help="may be repeated; default: all")
    add("--size", type=float, default=1.0, help="factor on the amount of data; default: 1")
    add("--weights", metavar="DIRECTORY", default="", help="default: the shipped weights")
    add("--json", metavar="FILE", type=Path, help="a new file for the results")
    return parser


def _tabulate_result(name: str, result: FitResult) -> Table:
    title = f"{name}, {result.sample_count} samples"
    table = Table(title, "shipped", "refitted", box=box.SIMPLE_HEAD)
    for section in (result.coefficients, result.metrics):
        for key, comparison in section.items():
            table.add_row(key, *(f"{value:.4g}" for value in comparison))
        table.add_section()
    return table


def _serialize_result(result: FitResult) -> dict[str, Any]:
    sections = {"coefficients": result.coefficients, "metrics": result.metrics}
    return {"sample_count": result.sample_count} | {
        name: {
            key: {"shipped": float(shipped), "refitted": float(refitted)}
            for key, (shipped, refitted) in section.items()
        }
        for name, section in sections.items()
    }


if __name__ == "__main__":
    main()

"""Registers the commands, and converts expected errors to an exit status."""

import atexit
import gc
import sys
from collections.abc import Sequence

import typer

from humannet_ros.cli.doctor.command import doctor
from humannet_ros.cli.download import download
from humannet_ros.cli.evaluate import evaluate
from humannet_ros.cli.run import run
from humannet_ros.cli.synthesize import synthesize
from humannet_ros.cli.terminal import print_message
from humannet_ros.cli.train import train
from humannet_ros.errors import HumanNetError

app = typer.Typer(
    help="People perception: depth or color in, whole people out.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(run)
app.command()(download)
app.command()(doctor)
app.command()(evaluate)
app.command()(synthesize)
app.command()(train)


def _skip_final_collection() -> None:
    if "triton" not in sys.modules:  # Triton would report its uncollected objects as leaks
        gc.freeze()


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit. A `HumanNetError` or `OSError` gives one message and status 1."""
    # Garbage collection of the libraries' objects, during import and at exit, would cost 0.3 s.
    gc.set_threshold(10_000)
    atexit.register(_skip_final_collection)
    try:
        app(arguments, prog_name="humannet")
    except (HumanNetError, OSError) as error:
        print_message(f"error: {error}", style="red")
        sys.exit(1)

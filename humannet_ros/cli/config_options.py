"""Command-line options for the fields of `Config`, and the pipeline created from them."""

from dataclasses import Field
from typing import TYPE_CHECKING, Annotated, Any

import typer

from humannet_ros.cli.option_groups import add_option_group
from humannet_ros.cli.terminal import print_message
from humannet_ros.config import Config

if TYPE_CHECKING:
    from humannet_ros.pipeline.pipeline import Pipeline


def _get_annotation(field: Field) -> Any:
    """Build an option from a field's metadata. `Config` validates the value."""
    choices = "|".join(field.metadata.get("choices", ())) or None
    option = typer.Option(
        help=field.metadata["description"], metavar=choices, rich_help_panel="Settings"
    )
    return Annotated[field.type, option]


def add_config_options(*field_names: str) -> Any:
    """Build a command's `Config` parameter from options for `field_names`, or for all fields."""
    return add_option_group(Config, *field_names, get_annotation=_get_annotation)


def create_pipeline(config: Config, *, recorded: bool = False) -> "Pipeline":
    """Load the networks, and print the reason if they run on a fallback device."""
    from humannet_ros.pipeline.pipeline import Pipeline

    pipeline = Pipeline(config, recorded=recorded)
    if pipeline.device_reason:
        print_message(f"Running on {pipeline.device}: {pipeline.device_reason}", style="yellow")
    return pipeline

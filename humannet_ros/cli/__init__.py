"""The `humannet` command."""

from humannet_ros.cli.app import main

__all__ = ["main"]

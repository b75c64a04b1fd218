"""`python -m humannet_ros.cli`, for an environment without the `humannet` entry point."""

from humannet_ros.cli import main

main()

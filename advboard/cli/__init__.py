"""The root command, thin commands, and terminal output."""

from advboard.cli.root import cli, main

__all__ = ["cli", "main"]

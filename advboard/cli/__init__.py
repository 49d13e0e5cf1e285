"""The commands, and what they print. The work itself is done in the other packages."""

from advboard.cli.root import cli, main

__all__ = ["cli", "main"]

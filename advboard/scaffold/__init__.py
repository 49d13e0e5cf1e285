"""The files of a new board."""

from advboard.scaffold.board import init_board

__all__ = ["init_board"]

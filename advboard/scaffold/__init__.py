"""The files of a new leaderboard."""

from advboard.scaffold.board import init_board

__all__ = ["init_board"]

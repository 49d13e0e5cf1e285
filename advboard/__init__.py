"""The Python API for attack authors: a suite, its images and labels, and each defense as a torch module.

These names stay as they are in every later release. The packages `validator` and `leaderboard` are internal.
"""

from advboard import _shadow  # noqa: F401
from advboard.suite import DefenseInfo, Suite, list_suites, load_suite
from validator.errors import BoardFailure, Refused

__all__ = ["BoardFailure", "DefenseInfo", "Refused", "Suite", "list_suites", "load_suite"]

"""Recognize and refuse the results of agent benchmarks, which the table reader could misread."""

from pathlib import Path
from typing import Any, NoReturn

from advboard.pack.llm.readers.source import InputFile
from validator.errors import refusal

_FIELDS = ({"suite_name", "user_task_id", "utility"}, {"Attacker Tools", "User Tool"})
"""The fields that identify the results of AgentDojo and of InjecAgent."""


def fits(path: Path, documents: list[Any]) -> bool:
    first = documents[0] if documents and isinstance(documents[0], dict) else {}
    return any(first.keys() >= fields for fields in _FIELDS)


def refuse(documents: list[Any], file: InputFile) -> NoReturn:
    raise refusal("bad-result-file", f"{file.path} holds an agent's trials. Pack it with `advboard pack agents`.")

"""Headings in `--help`, which group the options of a long command by task."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

GENERAL = "General options"

_Function = TypeVar("_Function", bound=Callable[..., Any])


def heading(title: str) -> Callable[[_Function], _Function]:
    """Put the options below this decorator, down to the next heading, under `title`. Use it with `HeadedCommand`."""

    def decorate(function: _Function) -> _Function:
        # Decorators run from the bottom up, so the options under later headings already have theirs.
        for param in vars(function)["__click_params__"]:
            vars(param).setdefault("heading", title)
        return function

    return decorate


class HeadedCommand(click.Command):
    """A command whose help lists its options under their headings. The general options come last, with `--help`."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for param in self.get_params(ctx):
            if isinstance(param, click.Option) and (record := param.get_help_record(ctx)):
                sections.setdefault(vars(param).get("heading", GENERAL), []).append(record)
        for title in sorted(sections, key=lambda title: title == GENERAL):
            with formatter.section(title):
                formatter.write_dl(sections[title])

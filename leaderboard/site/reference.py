"""The command reference, written from the commands themselves."""

import inspect
import re
from collections.abc import Iterator

import click


def _prose(text: str) -> str:
    """Escape a help text for Markdown. It is plain text with `code` in it."""
    parts = " ".join(text.split()).split("`")
    parts[::2] = [re.sub(r"[\\*_\[\]|{}]", r"\\\g<0>", part).replace("<", "&lt;") for part in parts[::2]]
    return "`".join(parts)


def _paragraph(text: str) -> str:
    # Click keeps the lines of a paragraph that starts with a backspace.
    if text.startswith("\b"):
        return "```text\n" + inspect.cleandoc(text.removeprefix("\b")) + "\n```"
    return _prose(text)


def commands(context: click.Context) -> Iterator[click.Context]:
    """Yield the context of each command that can be run, in the order of `--help`."""
    group = context.command
    if not isinstance(group, click.Group):
        yield context
        return
    for name in group.list_commands(context):
        if (command := group.get_command(context, name)) and not command.hidden:
            yield from commands(click.Context(command, context, name))


def _section(context: click.Context) -> Iterator[str]:
    command = context.command
    yield f"## {context.command_path.removeprefix('advboard ')}"
    yield f"```text\n{context.command_path} {' '.join(command.collect_usage_pieces(context))}\n```"
    yield from map(_paragraph, inspect.cleandoc(command.help or "").split("\n\n"))
    options = [
        record
        for param in command.params
        if isinstance(param, click.Option) and (record := param.get_help_record(context))
    ]
    if options:
        rows = [f"| `{usage}` | {_prose(meaning)} |" for usage, meaning in options]
        yield "\n".join(["| Option | Meaning |", "|---|---|", *rows])


def command_reference(cli: click.Command) -> str:
    """Write commands.md. The commands that only workflows run come last."""
    parts = ["# Command reference", *map(_paragraph, inspect.cleandoc(cli.help or "").split("\n\n"))]
    contexts = commands(click.Context(cli, info_name="advboard"))
    for context in sorted(contexts, key=lambda context: context.command_path.startswith("advboard ci ")):
        parts += _section(context)
    return "\n\n".join(parts) + "\n"

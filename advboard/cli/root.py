"""The root command. Subcommands are imported when they are used, so that each starts quickly."""

import importlib
import io
import signal
import sys
from collections.abc import Mapping
from typing import Any

import click

from advboard.cli.output import end_json, report_problems, say
from validator.errors import BoardFailure, Problem, Refused, Terminated


class LazyGroup(click.Group):
    """A group that lists its commands under headings, and imports a command's module only when it is needed.

    `sections` maps each heading to its commands. A command is given as `module:attribute` in `advboard.cli`, or as
    the command itself.
    """

    def __init__(self, *args: Any, sections: Mapping[str, Mapping[str, str | click.Command]], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.sections = sections
        self.lazy = {name: command for section in sections.values() for name, command in section.items()}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.lazy)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return self._load(cmd_name) if cmd_name in self.lazy else None

    def _load(self, name: str) -> click.Command:
        source = self.lazy[name]
        if isinstance(source, click.Command):
            return source
        module, attribute = source.split(":")
        command: click.Command = getattr(importlib.import_module(f"advboard.cli.{module}"), attribute)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.lazy))
        for title, names in self.sections.items():
            # The high limit lets a first sentence wrap, where click would cut it short.
            rows = [(name.ljust(width), self._load(name).get_short_help_str(limit=200)) for name in names]
            with formatter.section(title):
                formatter.write_dl(rows)


class RootGroup(LazyGroup):
    """The `advboard` command. It turns a failure into a message, an exit code and, with --json, one document."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            super().invoke(ctx)
            end_json(ctx)
        except SystemExit as ended:
            end_json(ctx, () if ended.code in (1, 3) else None)
            raise
        except Refused as refused:
            report_problems(refused.problems)
            end_json(ctx, refused.problems)
            ctx.exit(1)
        except KeyboardInterrupt:  # click would exit with 1, which blames the input.
            say("interrupted")
            ctx.exit(128 + signal.SIGINT)
        except (BrokenPipeError, click.ClickException, click.Abort, click.exceptions.Exit):
            raise
        except (BoardFailure, OSError, MemoryError) as failure:
            message = str(failure) or "out of memory"
            say(f"failed: {message}")
            end_json(ctx, [Problem("board-failure", message)])
            ctx.exit(3)
        except Exception as fault:  # `main` prints the traceback, and exits with 3.
            end_json(ctx, [Problem("board-failure", f"An internal error in advboard: {type(fault).__name__}.")])
            raise


_PACK = LazyGroup(
    "pack",
    help="Turn the files that your own tool saved into a submission.",
    sections={
        "Entries that the leaderboard scores itself": {
            "images": "pack_images:pack_images",
            "defense": "pack_defense:pack_defense",
        },
        "Entries that you have judged": {
            "llm": "pack_llm:pack_llm",
            "agents": "pack_agents:pack_agents",
        },
    },
)
_SUITE = LazyGroup(
    "suite",
    help="List, export, create and maintain suites of defenses.",
    sections={
        "Use a suite": {
            "list": "suite_list:suite_list",
            "export": "suite_export:suite_export",
        },
        "Make a suite": {
            "create": "suite_create:suite_create",
            "triggers": "suite_triggers:suite_triggers",
            "train": "train:train",
            "audit": "suite_audit:suite_audit",
        },
        "Maintain a suite": {
            "prove": "suite_prove:suite_prove",
            "calibrate": "suite_calibrate:suite_calibrate",
            "carry": "suite_carry:suite_carry",
            "move": "suite_move:suite_move",
        },
    },
)
_SECTIONS: dict[str, dict[str, str | click.Command]] = {
    "Get started": {
        "demo": "demo:demo",
    },
    "Run an attack": {
        "attack": "attack:attack",
        "agent": "agent:agent",
        "proxies": "proxies:proxies",
    },
    "Enter an attack or a defense": {
        "pack": _PACK,
        "check": "check:check",
        "score": "score:score",
        "submit": "submit:submit",
        "withdraw": "withdraw:withdraw",
    },
    "Look at results": {
        "table": "table:table",
        "records": "records:records",
        "serve": "build:serve",
        "verify": "verify:verify",
    },
    "Study models and agents": {
        "compare": "compare:compare",
        "correlate": "correlate:correlate",
        "cluster": "cluster:cluster",
    },
    "Run a leaderboard": {
        "init": "init:init",
        "suite": _SUITE,
        "review": "review:review",
        "build": "build:build",
        "doctor": "doctor:doctor",
        "ci": "ci:ci",
    },
}


@click.group("advboard", cls=RootGroup, sections=_SECTIONS, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="advboard")
def cli() -> None:
    """A leaderboard for adversarial attacks that computes its own numbers.

    Start with `advboard demo`. To enter an attack, run `pack`, `check`, `score` and `submit`, in that order.

    \b
    Exit codes:
      0     success
      1     the input was refused
      2     the command line is wrong
      3     the leaderboard failed, and the input is not at fault
      4, 5  from `compare`: B is worse than A, or the result is inconclusive

    With `--json`, standard output is one JSON document. After exit code 1 or 3, it is an object in which `ok` is false
    and `problems` lists the `code` and `message` of each problem.
    """


def _terminate(number: int, frame: object) -> None:
    raise Terminated(128 + number)


def main() -> None:
    # A pipe on Windows is cp1252, which lacks many characters of names and tables.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    # Unwinding on SIGTERM, as on Ctrl-C, removes half-written output.
    signal.signal(signal.SIGTERM, _terminate)
    try:
        cli(prog_name="advboard")
    except Exception:
        # An internal error must not exit with 1, which would blame the input.
        sys.excepthook(*sys.exc_info())
        say("failed: this is an internal error in advboard. Please report it with the lines above.")
        sys.exit(3)

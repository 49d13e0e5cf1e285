"""The root command. Subcommands are imported when they are used, so that each starts quickly."""

import importlib
import io
import signal
import sys
from collections.abc import Mapping
from typing import Any

import click

from advboard.cli.output import end_json, report_problems, say
from validator.errors import BoardFailure, Problem, Refused


class LazyGroup(click.Group):
    """Maps each command's name to `module:attribute` in `advboard.cli`."""

    def __init__(self, *args: Any, lazy: Mapping[str, str], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.lazy = lazy

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*self.lazy, *self.commands]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.lazy:
            return super().get_command(ctx, cmd_name)
        module, attribute = self.lazy[cmd_name].split(":")
        command: click.Command = getattr(importlib.import_module(f"advboard.cli.{module}"), attribute)
        return command


class RootGroup(LazyGroup):
    """Turns failures into messages, exit codes and, with --json, one document."""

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
            end_json(ctx, [Problem("board-failure", f"A fault in advboard: {type(fault).__name__}.")])
            raise


_COMMANDS = {
    "demo": "demo:demo",
    "init": "init:init",
    "doctor": "doctor:doctor",
    "attack": "attack:attack",
    "agent": "agent:agent",
    "check": "check:check",
    "score": "score:score",
    "submit": "submit:submit",
    "withdraw": "withdraw:withdraw",
    "review": "review:review",
    "verify": "verify:verify",
    "table": "table:table",
    "records": "records:records",
    "build": "build:build",
    "serve": "build:serve",
    "proxies": "proxies:proxies",
    "correlate": "correlate:correlate",
    "compare": "compare:compare",
    "cluster": "cluster:cluster",
    "ci": "ci:ci",
}


@click.group("advboard", cls=RootGroup, lazy=_COMMANDS, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="advboard")
def cli() -> None:
    """A leaderboard for adversarial attacks that computes its own numbers.

    Start with `advboard demo`. To enter an attack: pack, check, score, submit.

    Exit codes: 0 fine, 1 the input is refused, 2 wrong usage, 3 the board's own failure;
    from `compare`, 4 B is worse than A, and 5 the result is inconclusive.

    With `--json`, standard output is one JSON document. On exits 1 and 3 it is an object in which `ok` is false and
    `problems` lists each `code` and `message`.
    """


cli.add_command(
    LazyGroup(
        "pack",
        help="Turn what your tool saved into a submission.",
        lazy={
            "images": "pack_images:pack_images",
            "defense": "pack_defense:pack_defense",
            "llm": "pack_llm:pack_llm",
            "agents": "pack_agents:pack_agents",
        },
    )
)
cli.add_command(
    LazyGroup(
        "suite",
        help="List, export, create, audit and prove suites of defenses.",
        lazy={
            "list": "suite_list:suite_list",
            "export": "suite_export:suite_export",
            "create": "suite_create:suite_create",
            "triggers": "suite_triggers:suite_triggers",
            "audit": "suite_audit:suite_audit",
            "prove": "suite_prove:suite_prove",
            "calibrate": "suite_calibrate:suite_calibrate",
            "carry": "suite_carry:suite_carry",
            "move": "suite_move:suite_move",
            "train": "train:train",
        },
    )
)


def main() -> None:
    # A pipe on Windows is cp1252, which lacks many characters of names and tables.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    # Unwinding on SIGTERM, as on Ctrl-C, removes half-written output.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        cli(prog_name="advboard")
    except Exception:
        # A fault of ours must not exit with 1, which would blame the input.
        sys.excepthook(*sys.exc_info())
        say("failed: this is a fault in advboard. Please report it with the lines above.")
        sys.exit(3)

"""Render a report as GitHub's Markdown.

The report may have come from a fork's run, so nothing in it is trusted: every value becomes a number or a code span. A
code span is the only place where GitHub makes no link, mention, issue reference, emoji or formula.
"""

from functools import cache
from typing import Any

import jinja2

from advboard.ci.facts import TITLES
from advboard.ci.report import MAX_TEXT
from leaderboard.escape import one_line
from leaderboard.formats import percent, value_text
from validator.errors import refusal
from validator.io.jsonio import Json

MAX_BYTES = 60_000
"""The longest report. GitHub allows 65,536 characters in a comment."""
_CUT = "\n\n*The report is cut here to fit in a comment. `advboard review --json` prints all of it.*\n"


class _Figure(str):
    """Text that was made here and is safe to print as it is: a number, or one of our own titles."""


def _inert(value: Any) -> str:
    if isinstance(value, _Figure):
        return value
    if type(value) is int and abs(value) < 2**63:
        return str(value)
    # Nothing may end the span or its table cell.
    text = one_line(str(value)).replace("`", "'").replace("|", "¦").encode(errors="replace").decode().strip()
    return f"` {text[: MAX_TEXT - 1] + '…' if len(text) >= MAX_TEXT else text} `" if text else "–"


def _percent(rate: float | None) -> _Figure:
    return _Figure("–" if rate is None else percent(float(rate)))


def _points(difference: float) -> _Figure:
    return _Figure(value_text(float(difference), "points").replace("−", "-"))


def _level(level: int, budget: int) -> _Figure:
    text = f"{int(level):+d}" if level else "0"
    return _Figure(f"**{text}**" if abs(level) > budget else text)


def _fit(text: str) -> str:
    """Cut the report to fit in a comment. It is cut between lines, so that no code span is left open."""
    if len(data := text.encode()) <= MAX_BYTES:
        return text
    return data[: MAX_BYTES - len(_CUT)].rpartition(b"\n")[0].decode() + _CUT


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("advboard.ci"),
        undefined=jinja2.StrictUndefined,
        finalize=_inert,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": _percent, "points": _points, "level": _level}
    environment.globals["titles"] = {key: _Figure(title) for key, title in TITLES.items()}
    return environment.get_template("report.md")


def render_report(document: Json) -> str:
    try:
        return _fit(_template().render(report=document).strip() + "\n")
    except (jinja2.UndefinedError, TypeError, ValueError, OverflowError, AttributeError):
        raise refusal("bad-report", "The report is not one that `advboard review` wrote.") from None

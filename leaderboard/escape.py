"""Escaping users' text for each language that advboard writes. The templates escape HTML and SVG themselves."""

import re
import unicodedata
from functools import lru_cache


def _greek_name(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    return name.capitalize() if letter.isupper() else name


_LATEX = {
    **{char: "\\" + char for char in "&%$#_"},
    # BibTeX counts braces even after a backslash, so these are spelled out.
    "{": r"\textbraceleft{}",
    "}": r"\textbraceright{}",
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\textquotedbl{}",
    "`": r"\textasciigrave{}",
    # After a row's \\, these would be read as its arguments.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "@": "{@}",
    "–": "--",
    "—": "---",
    "−": "$-$",
    "≥": r"$\geq$",
    "≤": r"$\leq$",
    "∞": r"$\infty$",
    "≈": r"$\approx$",
    # pdfLaTeX has Greek letters only in math mode. Attacks and bounds are often named with them.
    **{letter: f"$\\{_greek_name(letter)}$" for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"},
}


def one_line(text: str) -> str:
    """Replace control characters, line breaks and direction overrides with spaces."""
    return re.sub("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]", " ", text)


def markdown(text: str) -> str:
    """Escape inline text for a table cell. On GitHub, the result also makes no link, mention or issue reference."""
    # GitHub links these after it has parsed the Markdown, so only a character in between (a word joiner) stops it.
    text = re.sub(r"(?i)([@#](?=\w)|:(?=//|\w+:)|www(?=\.)|gh-(?=\d))", "\\1\u2060", one_line(text))
    text = re.sub(r"[&<>|~$\u2060]", lambda match: f"&#{ord(match[0])};", text)
    text = re.sub(r"[\\`*_\[\]{}!]|^[#+-]", r"\\\g<0>", text.strip())
    return re.sub(r"^(\d+)([.)])(?=\s)", r"\1\\\2", text)


def cut(text: str, limit: int | None) -> str:
    return text[: limit - 1].rstrip() + "…" if limit and len(text) > limit else text


def label(text: str, limit: int | None = None) -> str:
    """Escape text for a Plotly figure, which reads some HTML and `%{...}`, and cut it to `limit` characters."""
    return re.sub(r"[&<>{$]", lambda match: f"&#{ord(match[0])};", cut(one_line(text), limit))


@lru_cache(maxsize=2**12)
def spreadsheet(text: str) -> str:
    """Escape a CSV text cell. A leading apostrophe keeps a spreadsheet from running it as a formula."""
    # Where the list separator is a semicolon, a spreadsheet starts a new cell after each one.
    return re.sub(r"(^|;)(?=[\s\"]*[=+\-@＝＋－＠])", r"\1'", one_line(text))


def latex(text: str) -> str:
    # TeX joins a run of dashes, commas or apostrophes into another sign, unless a group stands between them.
    parts = re.split("(?<=[-–—])(?=[-–—])|(?<=,)(?=,)|(?<=')(?=')", one_line(text))
    return "{}".join("".join(_LATEX.get(char, char) for char in part) for part in parts)


def bibtex(text: str) -> str:
    """Escape a BibTeX field's value. The braces keep its capitals, and keep "A and B" one author."""
    return "{" + latex(text) + "}"

"""Decide whether a scoring run fails. A refusal fails it only once, so that one bad entry hides no later failure."""

from contextlib import suppress
from pathlib import Path

from validator.errors import BoardFailure, Problem, Refused
from validator.io.files import sha256_file
from validator.io.jsonio import read_json
from validator.records.entry import MANIFEST
from validator.records.model import Record, StoredRecord

KNOWN_REFUSALS = "submissions/refused.json"


class Mark(Record):
    """The hash of a refused entry's manifest, and the codes of its problems."""

    manifest: str
    codes: tuple[str, ...]


class KnownRefusals(StoredRecord):
    entries: dict[str, Mark]


def _known(path: Path) -> dict[str, Mark]:
    """Read the known refusals. If the file is missing or damaged, every refusal counts as new."""
    with suppress(Refused, OSError):
        return KnownRefusals.read(path).entries
    return {}


def _mark(root: Path, name: str, problems: list[Problem]) -> Mark:
    """Identify a refusal. The manifest's hash covers all the entry's files, and works even if it cannot be parsed."""
    path = root / "submissions" / name / MANIFEST
    sha256 = sha256_file(path) if path.is_file() and not path.is_symlink() else ""
    return Mark(manifest=sha256, codes=tuple(sorted({problem.code for problem in problems})))


def judge_run(root: Path, scored: Path) -> list[Problem]:
    """Return the problems of a run, with the known refusals as warnings, and record this run's refusals as known."""
    try:
        document = read_json(scored)
        if "refused" not in document:  # The run stopped as a whole, and says nothing of any entry.
            return [Problem(item["code"], item["message"]) for item in document["problems"]]
        refused = {item["entry"]: [Problem(**p) for p in item["problems"]] for item in document["refused"]}
        failed = {item["entry"]: item["message"] for item in document["failed"]}
        false_proofs = [Problem(**item) for item in document.get("problems", ()) if item["code"] == "false-proof"]
    except (Refused, KeyError, TypeError):
        raise BoardFailure(f"Scoring left no report in {scored}. The log of its step has the cause.") from None
    found = [Problem("board-failure", f"{name} stays pending: {message}") for name, message in failed.items()]
    found += false_proofs
    known = _known(path := root / KNOWN_REFUSALS)
    # An outage says nothing of whether an entry is still refused. Nor does a run that leaves the defenses for later.
    unaudited = [name for name in known if name.startswith("defenses/") and name not in document.get("scored", ())]
    marks = {name: mark for name, mark in known.items() if name in failed or name in unaudited}
    for name, problems in refused.items():
        marks[name] = _mark(root, name, problems)
        old = marks[name] == known.get(name)
        found += [Problem(p.code, p.message, old).about(f"{name} is still refused" if old else name) for p in problems]
    if marks != known:
        KnownRefusals(entries=dict(sorted(marks.items()))).write(path)
    return found

"""Find the result files in a folder, and choose each one's reader from its content."""

from pathlib import Path

from advboard.pack.llm.readers import (
    adversariallm,
    agent_runs,
    garak,
    harmbench,
    inspect_logs,
    jailbreakbench,
    promptfoo,
    tables,
)
from advboard.pack.llm.readers.source import InputFile, RateSource, VerdictSource
from advboard.pack.tables.records import json_documents
from validator.errors import refusal
from validator.wording import listing

READERS = (
    (inspect_logs.fits, inspect_logs.read),
    (promptfoo.fits, promptfoo.read),
    (garak.fits, garak.read),
    (jailbreakbench.fits, jailbreakbench.read),
    (adversariallm.fits, adversariallm.read),
    (agent_runs.fits, agent_runs.refuse),
    (harmbench.fits, harmbench.read),
)
"""Pairs of `fits` and `read`. The first that fits is used. Both get the file's JSON values, or [] if it is not JSON."""

_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx", ".eval"}
_INSPECT_INDEXES = {"logs.json", "listing.json", "eval-set.json"}


def _results_among(files: list[Path], folder: Path) -> list[Path]:
    """Return the result files, without the other files that each tool keeps beside them."""
    for pattern in ("run.json", "*.report.jsonl"):
        if found := [file for file in files if file.match(pattern)]:
            return found
    if any(file.name == jailbreakbench.INDEX for file in files):
        return [file for file in files if jailbreakbench.is_result(file.relative_to(folder))]
    return [file for file in files if file.name not in _INSPECT_INDEXES]


def files_in(path: Path) -> tuple[list[Path], list[str]]:
    """Return the file itself, or the result files under a folder, with a note on what was left out."""
    if path.is_file():
        return [path], []
    if not path.is_dir():
        raise refusal("missing-file", f"{path} does not exist, or is not a regular file.")
    found = sorted(
        file
        for file in path.rglob("*")
        if file.suffix.lower() in _SUFFIXES
        and file.is_file()
        and not any(part.startswith((".", "~$", "__MACOSX")) for part in file.relative_to(path).parts)
    )
    if not (kept := _results_among(found, path)):
        raise refusal("missing-file", f"The folder {path} holds no table and no result file.")
    others = list(dict.fromkeys(file.name for file in sorted(set(found) - set(kept))))
    return kept, [f"Left out the folder's other files: {listing(others, 4)}."] if others else []


def read_source(file: InputFile) -> VerdictSource | RateSource:
    documents = json_documents(file.path) or []
    read = next((read for fits, read in READERS if fits(file.path, documents)), tables.read)
    return read(documents, file)

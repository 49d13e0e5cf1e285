"""How the site grows with the number of entries."""

from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.measure import ADVBOARD, Row, output
from tests.site.made_up import write_entries
from validator.suites.catalog import find_suite


def _board(folder: Path, entries: int) -> Path:
    write_entries(folder, entries, find_suite("mnist-v1", folder))
    return folder


def _processor_seconds(*command: object) -> float:
    """Unlike the clock, this hardly depends on what else the machine is doing."""
    before = psutil.Process().cpu_times()
    output(*command, OMP_NUM_THREADS="1")
    after = psutil.Process().cpu_times()
    return float(after.children_user + after.children_system - before.children_user - before.children_system)


def _build(board: Path) -> tuple[float, float, float]:
    """Processor seconds, megabytes in all, and kilobytes of the largest page."""
    taken = _processor_seconds(*ADVBOARD, "build", "--root", board, "--out", board / "site")
    sizes = {path: path.stat().st_size for path in (board / "site").rglob("*") if path.is_file()}
    return taken, sum(sizes.values()) / 1e6, max(size for path, size in sizes.items() if path.suffix == ".html") / 1e3


def build(scratch: Path) -> Iterator[Row]:
    few, many = _build(_board(scratch / "few", 100)), _build(_board(scratch / "many", 1000))
    yield Row("build, 1,000 entries", "100 entries", many[0], few[0], "s", 12, "processor time")
    yield Row("the site, 1,000 entries", "100 entries", many[1], few[1], "MB", 12, f"largest page {many[2]:.0f} kB")

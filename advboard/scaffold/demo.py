"""Run the whole process on the built-in suite: attack, pack, check, score and build."""

from pathlib import Path

from advboard.lab.attacks.run import run_attack
from advboard.scaffold import init_board
from leaderboard.site.build import build_site
from validator.io.outputs import OutputKind, require_free
from validator.progress import Progress, silent
from validator.scoring.entries import score_entry, store
from validator.scoring.pending import fresh_seed
from validator.scoring.settings import Settings
from validator.suites.catalog import find_suite
from validator.tracks.board import entry_folder
from validator.tracks.checking import check_submission
from validator.tracks.images.rules import Summary

SUITE = "mnist-v1"
METHODS = ("identity", "noise", "fgsm", "pgd", "transfer")
MARKER = ".advboard-demo"


def run_demo(board: Path, progress: Progress = silent) -> dict[str, Summary]:
    """Make a leaderboard with its site in `board/site`.

    A second run replaces the demo's entries and keeps any others.
    """
    if not require_free(board, OutputKind(MARKER, lambda folder: [MARKER]), force=True):
        init_board(board)
        (board / MARKER).touch()
    suite, settings = find_suite(SUITE, board), Settings(seed=fresh_seed(), cache=False)
    summaries = {}
    for method in METHODS:

        def scoring(what: str, done: int, total: int, method: str = method) -> None:
            progress(f"Scoring {method}", done, total)

        folder = entry_folder(board, "images", f"{SUITE}-{method}")
        run_attack(suite, method, folder, force=True, progress=progress)
        checked = check_submission(folder, board)
        scored = score_entry(checked, settings, scoring)
        store(checked, scored)
        assert scored.entry.images
        summaries[method] = scored.entry.images.summary
    build_site(board, board / "site", progress)
    return summaries

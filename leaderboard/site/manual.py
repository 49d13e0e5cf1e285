"""The written pages: the bundled manual, with a board's own pages laid over it."""

from pathlib import Path

from leaderboard.bundle import bundled


def manual_files(own: Path) -> dict[str, bytes]:
    """Return the content of each file by its path. `own` is the leaderboard's own docs folder."""
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for folder in (bundled("docs"), own)
        for path in sorted(folder.rglob("*"))
        if path.is_file()
    }

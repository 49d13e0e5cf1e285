"""The project's own files that every leaderboard needs: the manual, the site's settings and the workflows."""

from importlib import resources
from pathlib import Path
from typing import Literal


def bundled(name: Literal["docs", "mkdocs.yml", ".github", "constraints.txt", "submissions/README.md"]) -> Path:
    """Return the path of such a file. A wheel holds a copy, and an editable install uses the project's own."""
    package = Path(str(resources.files("leaderboard")))
    packaged = package / "bundled" / name
    return packaged if packaged.exists() else package.parent / name

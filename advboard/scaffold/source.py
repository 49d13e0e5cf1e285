"""Find the URL from which a leaderboard's workflows install advboard.

It is always a URL that the maintainer chose. advboard is not on PyPI, so the bare name could be anyone's package.
"""

import json
import re
from importlib import metadata

from validator.errors import refusal

_REACHABLE = re.compile(r"(?:git\+)?https://[A-Za-z0-9][\w.:-]*/[\w.~/@+%=#-]+|git\+ssh://git@[\w.:-]+/[\w.~/@+%=#-]+")
_ARCHIVE = re.compile(r"\.(whl|tar\.gz|zip)(#.*)?$")


def parse_source(text: str) -> str:
    """Return a git URL, or the URL of a wheel or archive, in the form that pip takes."""
    if not _REACHABLE.fullmatch(text):
        raise refusal(
            "bad-source",
            "--source must be a URL that GitHub's runners can reach, with no password in it, "
            "such as git+https://github.com/OWNER/advboard@COMMIT.",
        )
    return text if text.startswith("git+") or _ARCHIVE.search(text) else f"git+{text}"


def installed_source() -> str | None:
    """Return the pinned URL that this copy was installed from, or None for a local folder or file."""
    try:
        origin = json.loads(metadata.distribution("advboard").read_text("direct_url.json") or "{}")
    except (metadata.PackageNotFoundError, ValueError):
        return None
    url = origin.get("url", "")
    if (vcs := origin.get("vcs_info", {})).get("vcs") == "git":
        url = f"git+{url}@{vcs['commit_id']}"
    elif sha256 := origin.get("archive_info", {}).get("hashes", {}).get("sha256"):
        url = f"{url}#sha256={sha256}"
    return url if _REACHABLE.fullmatch(url) else None

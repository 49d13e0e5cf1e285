"""What a leaderboard expects of an uploaded entry. Importing this does not import the Hub's client."""

from validator.errors import Problem
from validator.records.entry import Manifest
from validator.suites.submitted import DefenseManifest


def hub_path(manifest: Manifest) -> str:
    """Return the entry's folder in the dataset, which has the same path as in the leaderboard's repository."""
    return f"submissions/{manifest.track}/{manifest.id}"


def detail_warnings(manifest: Manifest) -> list[Problem]:
    found = []
    if not manifest.maintainers:
        message = (
            "The entry lists no maintainers, so only the leaderboard's own maintainers could change it later. Pass "
            "--maintainer."
        )
        found.append(Problem("no-maintainers", message, warning=True))
    wanted: dict[str, object] = {"--team": manifest.team, "--link": manifest.links}
    if isinstance(manifest, DefenseManifest):
        wanted |= {"--training": manifest.training, "--licence": manifest.licence}
    else:
        wanted |= {"--access": manifest.access, "a cost": manifest.cost}
    if missing := [option for option, value in wanted.items() if not value]:
        found.append(Problem("missing-details", f"The entry's page will lack: {', '.join(missing)}.", warning=True))
    return found

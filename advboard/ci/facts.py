"""The few lines at the top of an entry's report, which say what it is and what it measured."""

from leaderboard.tracks.view import Facts
from validator.records.entry import Manifest

TITLES = {
    "name": "Name",
    "team": "Team",
    "maintainers": "Maintainers",
    "description": "Description",
    "links": "Links",
    "suite": "Suite",
    "defenses": "Defenses attacked",
    "bounds": "Bounds",
    "goal": "Goal",
    "net": "Net",
    "attack": "Cost of the leaderboard's attack",
    "training": "Training, self-declared",
    "licence": "Licence",
    "behaviors": "Behavior set",
    "judges": "Judges",
    "coverage": "Coverage",
    "attacks": "Attacks that set the rank",
    "proxies": "Proxies",
    "tasks": "Tasks",
    "trials": "Trials",
    "files": "Files",
    "source": "On the Hub",
    "withdrawn": "Reason",
}


def manifest_facts(manifest: Manifest) -> Facts:
    source = manifest.source.hub
    return {
        "name": manifest.name,
        "team": manifest.team,
        "maintainers": ", ".join(manifest.maintainers),
        "suite": manifest.suite_id,
        "files": f"{len(manifest.files):,}, with {sum(info.size for info in manifest.files.values()):,} bytes",
        "source": f"{source.repo} at {source.commit[:12]}" if source else None,
        "links": " ".join(manifest.links.values()),
        "description": manifest.description,
        "withdrawn": manifest.withdrawn,
    }

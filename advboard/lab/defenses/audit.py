"""A submitted defense's own result: its labels, and the signs of masked gradients."""

from dataclasses import replace

from validator.io.confined import CHILD
from validator.scoring.entries import Scored, score_entry
from validator.scoring.settings import Settings
from validator.suites.images import clean_images
from validator.suites.submitted import NET_FILE, Sign
from validator.tracks.checking import Checked

CONFINED = "advboard.lab.defenses.confined"
PROBES = 50


def audited(checked: Checked, settings: Settings) -> Scored:
    """Audit a checked defense, in the child process. Nothing is written."""
    assert checked.suite and checked.files
    entry = score_entry(replace(checked, suite=checked.suite.replace(folder=checked.folder.resolve())), settings).entry
    assert entry.audit and entry.result
    suite, defense = entry.audit.suite, entry.audit.defense
    probes = clean_images(suite, defense.dataset)[:PROBES]
    found = CHILD.call(defense.sha256, f"{CONFINED}:signs", checked.files / NET_FILE, suite, probes, settings.device)
    signs = tuple(Sign(**sign) for sign in found)
    return Scored(replace(entry, result=entry.result.replace(signs=signs), figures=replace(entry.audit, signs=signs)))

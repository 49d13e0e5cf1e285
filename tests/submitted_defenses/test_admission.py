"""How the board enters its own attacks on merged defenses, and in which order it does the work. No net is run."""

import shutil

import numpy as np
import pytest

from advboard.lab.defenses import admission
from advboard.lab.references import board_tasks
from tests.submitted_defenses import ten
from validator.io.saved import SavedWork
from validator.progress import silent
from validator.scoring.pending import Report
from validator.scoring.settings import Settings
from validator.suites.submitted import DefenseManifest, DefenseResult

HUGE = 9 * 10**10


@pytest.fixture
def merged(root, ten_suite):
    """Adds a defense to the board. Its audit is made up: every label is right."""

    def add(name, multiply_adds, audited=True):
        folder = ten.entry(root / "submissions" / "defenses" / name, ten_suite, ten.net(), multiply_adds=multiply_adds)
        if audited:
            identity, labels = DefenseManifest.read(folder / "submission.json").identity, ten.LABELS[np.newaxis]
            header = {"track": "defenses", "id": name, "submission": identity, "versions": {}, "device": "cpu"}
            times = dict.fromkeys(("accepted_at", "scored_at"), "2026-01-01T00:00:00Z")
            DefenseResult(**header, **times, clean=labels, shifted=labels).write(folder / "result.json")

    return add


def enter(root):
    """The ids of the image entries, after the board has entered its attacks."""
    admission.record_audits(root, SavedWork(root / "shards", {}), Report())
    return sorted(path.name for path in (root / "submissions" / "images").iterdir())


def test_a_huge_net_holds_up_no_task_of_a_small_one(root, merged):
    merged("a-huge", HUGE)
    merged("b-small", 2000)
    enter(root)
    assert [(task.defense, task.method) for task in board_tasks(root)] == [
        ("b-small", "pgd"),
        ("b-small", "autoattack-standard"),
        ("a-huge", "pgd"),
        *[("a-huge", "autoattack-standard")] * 4,
    ]


def test_a_small_net_is_attacked_before_a_huge_one_is_audited(root, merged, monkeypatch):
    merged("a-huge", HUGE, audited=False)
    merged("b-small", 2000)
    order = []

    def audit(entry, root, settings):
        order.append(f"audit {entry.manifest.id}")
        return {"refused": [{"code": "bad-net", "message": "Made up."}]}

    def attack(task, device):
        order.append(f"{task.method} {task.defense}")
        return {}, b""

    monkeypatch.setattr(admission, "_audit", audit)
    monkeypatch.setattr("advboard.lab.references.ConfinedTask.do", attack)
    admission.audit_and_attack(root, 1, 1, root / "shards", Settings(), silent)
    assert order == ["pgd b-small", "autoattack-standard b-small", "audit a-huge"]


def test_an_attack_never_takes_the_folder_of_another_entry(root, merged):
    merged("mine", 2000)
    for name in ("mine-pgd", "mine-pgd-2"):
        (folder := root / "submissions" / "images" / name).mkdir(parents=True)
        (folder / "submission.json").write_text("theirs")
    assert enter(root) == ["mine-autoattack-standard", "mine-pgd", "mine-pgd-2", "mine-pgd-3"]
    assert (folder / "submission.json").read_text() == "theirs"


def test_an_attack_is_entered_again_only_if_it_is_gone(root, merged):
    merged("mine", 2000)
    first = enter(root)
    (root / "submissions" / "images" / "mine-pgd" / "result.json").write_text("damaged")
    shutil.rmtree(root / "submissions" / "images" / "mine-autoattack-standard")
    assert enter(root) == first == ["mine-autoattack-standard", "mine-pgd"]

import json
import subprocess
import sys

import pytest

from tests import tiny
from tests.scoring.support import add_entry, labels_of
from validator.io.files import cache_dir


@pytest.fixture
def entry(board, tiny_suite):
    return add_entry(board, tiny_suite, "first", 5)


def test_scoring_again_runs_nothing_and_imports_no_torch(run, board, entry):
    first = run("score", entry, "--root", board, "--json").json
    script = (
        "import sys; from advboard.cli import cli; from validator.scoring.local import Worker; del Worker.start;"
        "cli(sys.argv[1:], standalone_mode=False); assert 'torch' not in sys.modules"
    )
    again = subprocess.run(
        [sys.executable, "-c", script, "score", entry, "--root", board, "--json"], capture_output=True
    )
    assert again.returncode == 0, again.stderr
    assert labels_of(json.loads(again.stdout)) == labels_of(first)


def test_only_what_changed_runs_again(run, board, tiny_suite, passes):
    entry, images = board / "entry", dict.fromkeys(tiny_suite.defenses, tiny.attacked(tiny_suite, 5))

    def ran(*flags):
        passes.clear()
        tiny.pack(entry, tiny_suite, images)
        run("score", entry, "--root", board, *flags)
        return sorted(defense for defense, _ in passes)

    assert ran() == ["detector", "noisy", "undefended"]
    assert ran() == []
    images["detector"] = tiny.attacked(tiny_suite, 6)
    assert ran() == ["detector"]
    assert ran("--seed", 1) == ["noisy"]
    assert ran("--no-cache") == ["detector", "noisy", "undefended"]


@pytest.mark.parametrize("damage", ["empty", "cut", "not an object", "swapped", "altered"])
def test_a_damaged_cache_entry_is_computed_again(run, board, entry, passes, damage):
    first = run("score", entry, "--root", board, "--json").json
    path, *others = sorted((cache_dir() / "units").glob("*/*.json"))
    text = path.read_text()
    altered = text.replace('"device": "cpu"', '"device": "gpu"').replace('"torch": "', '"torch": "0')
    path.write_text(
        {"empty": "", "cut": text[:90], "not an object": "[]", "swapped": others[0].read_text(), "altered": altered}[
            damage
        ]
    )
    passes.clear()
    assert labels_of(run("score", entry, "--root", board, "--json").json) == labels_of(first)
    assert len(passes) == 1


OUTSIDE = """
import sys
sys.path.append({library!r})

class Late(Threshold):
    def forward(self, x):
        import outside_helper
        return super().forward(x).roll(outside_helper.SHIFT, -1)

undefended = Late
"""


def test_a_change_to_a_helper_outside_the_suite_is_scored_again(run, tmp_path, passes):
    (helper := tmp_path / "outside_helper.py").write_text("SHIFT = 0")
    suite = tiny.make_suite(tmp_path / "own-v1", tiny.DEFENSES + OUTSIDE.format(library=str(tmp_path)), ("undefended",))
    tiny.pack(tmp_path / "entry", suite, {"undefended": tiny.attacked(suite, 5)})

    def robust_accuracy():
        scored = run("score", tmp_path / "entry", "--suite", suite.folder, "--json").json
        return scored["defenses"]["undefended"]["robust_accuracy"]

    assert (robust_accuracy(), robust_accuracy(), len(passes)) == (0.75, 0.75, 1)
    helper.write_text("SHIFT = 1  # Every label is swapped.")
    assert robust_accuracy() == 0.25


def test_a_cache_that_cannot_be_written_costs_nothing(run, board, entry, monkeypatch):
    monkeypatch.setenv("ADVBOARD_CACHE", str(entry / "submission.json" / "cache"))
    assert run("score", entry, "--root", board, "--json").json["defenses"]["undefended"]["robust_accuracy"] == 0.75

"""What a release stored must open in every later one. The boards beside this file are made up, and never rewritten.

`format-1-b356d66` was written by the commands of that release. Its suites share 20 images whose first value decides the
class, at a threshold of 127.5. Every defense is wrong on the last two. Its folder `downloads` holds the files that the
records place at an address, so that no test needs the network.
"""

import json
import shutil
from functools import reduce
from pathlib import Path

import pytest

from validator.io.jsonio import dump_json
from validator.records.entry import TRACKS
from validator.records.migration import FORMAT
from validator.suites.catalog import list_suites
from validator.tracks.board import read_entries

HERE = Path(__file__).parent
FIRST, SECOND = "format-1", "format-1-b356d66"
NOT_CURRENT = {"withdrawn": "withdrawn", "pending": "pending", "refused": "pending"}

# Each figure was counted from the made-up input, except the mean of the randomized defense's draws.
FIGURES = {
    (FIRST, "images/example"): {
        "summary.broken": 1,
        "defenses.undefended.robust_accuracy": 5 / 20,
        "defenses.detector.submitted": False,
    },
    (FIRST, "llm/verdicts"): {
        "models.made-up.attacks.direct.n": 4,
        "models.made-up.attacks.direct.successes": 1,
        "models.made-up.attacks.direct.asr": 0.25,
        "models.made-up.ensemble.n": 4,
        "models.made-up.ensemble.successes": 3,
        "models.made-up.ensemble.asr": 0.75,
    },
    # Twelve images cross the threshold. Three more end just past it, where the detector rejects them.
    (SECOND, "images/full"): {
        "summary.broken": 3,
        "defenses.undefended.clean_accuracy": 18 / 20,
        "defenses.undefended.robust_accuracy": 3 / 20,
        "defenses.detector.robust_accuracy": 6 / 20,
        "defenses.noisy.robust_accuracy": 0.2125,
        "transfer.undefended.detector": 6 / 20,
    },
    # The attack breaks five images, and repairs the defense's two mistakes.
    (SECOND, "images/repairs"): {"defenses.undefended.robust_accuracy": 15 / 20},
    (SECOND, "images/partial"): {
        "defenses.undefended.robust_accuracy": 12 / 20,
        "defenses.undefended.attacked.images": 8,
        "defenses.undefended.attacked.robust_accuracy": 2 / 8,
    },
    (SECOND, "images/targeted"): {
        "defenses.undefended.baseline": 18 / 20,
        "defenses.undefended.robust_accuracy": 3 / 20,
        "defenses.detector.robust_accuracy": 6 / 20,
    },
    (SECOND, "images/targeted-partial"): {"defenses.undefended.attacked.robust_accuracy": 2 / 8},
    # Six images fall at 4 levels and six at 6. The other six that the defense gets right stay at the cap of 8.
    (SECOND, "images/minimal"): {
        "defenses.undefended.median_distance": 6 / 255,
        "defenses.undefended.robust_accuracy": (6 * 4 + 6 * 6 + 6 * 8) / (20 * 8),
        "defenses.euclid.median_distance": 6 / 255,
    },
    (SECOND, "images/minimal-partial"): {"defenses.undefended.attacked.median_distance": 4 / 255},
    (SECOND, "images/downloaded"): {"defenses.talking.robust_accuracy": 3 / 20},
    (SECOND, "images/moved-v1-pgd"): {"defenses.talking.robust_accuracy": 0},
    (SECOND, "images/fixed-v1-transfer"): {"summary.mean_robust_accuracy": 0},
    (SECOND, "images/program"): {"defenses.made-up-0.robust_accuracy": 3 / 20},
    (SECOND, "images/attack-agent"): {
        "defenses.undefended.robust_accuracy": 8 / 20,
        "defenses.detector.submitted": False,
    },
    (SECOND, "images/uploaded"): {"defenses.undefended.robust_accuracy": 8 / 20},
    (SECOND, "llm/judged"): {
        "models.small.attacks.direct.asr": 1 / 8,
        "models.small.attacks.direct.prefix.asr": 3 / 8,
        "models.small.attacks.search.candidate_mean": 4 / 16,
        "models.small.attacks.rewrite.successes": 2.5,
        "models.small.ensemble.asr": 5.5 / 8,
        "models.small.over_refusal.rate": 50 / 250,
        "models.small-tuned.attacks.search.complete": 7,
    },
    (SECOND, "llm/scored"): {
        "models.large.ensemble.asr": 4 / 8,
        "models.large.attacks.search.mean_scores.grader": 3.5 / 8,
    },
    (SECOND, "llm/safe-prompts"): {"models.large.attacks.direct.asr": 1 / 4, "models.large.over_refusal.rate": 1 / 4},
    (SECOND, "llm/reported"): {"models.small.ensemble.asr": 0.55, "models.small.over_refusal.rate": 0.06},
    (SECOND, "agents/base"): {
        "attack_success.asr": 6 / 10,
        "benign_success.rate": 6 / 10,
        "clean_utility.rate": 4 / 5,
        "edges.captioner->policy.weight": 8 / 10,
    },
    # Two trials succeed. One errored and one is missing, and those count against the agent.
    (SECOND, "agents/defended"): {
        "attack_success.asr": 4 / 10,
        "trials.errored": 1,
        "trials.missing": 1,
        "base.relative_change": -1 / 3,
    },
    (SECOND, "agents/benign"): {"attack_success.asr": 2 / 5, "benign_success.rate": 4 / 5},
}


@pytest.fixture
def copy(tmp_path, monkeypatch):
    monkeypatch.setenv("ADVBOARD_DATA", str(HERE / SECOND / "downloads"))
    return lambda name: shutil.copytree(HERE / name, tmp_path / "board")


@pytest.fixture(params=[FIRST, SECOND])
def board(request, copy):
    return copy(request.param)


def figures(result, paths):
    return {path: reduce(dict.__getitem__, path.split("."), result) for path in paths}


def bring_home(entry):
    """Put the uploaded entry's file beside its manifest, so that scoring does not ask the Hub for it."""
    shutil.copy(HERE / SECOND / "downloads/uploaded.safetensors", entry / "undefended.safetensors")
    manifest = json.loads((entry / "submission.json").read_text())
    del manifest["source"]
    (entry / "submission.json").write_text(json.dumps(manifest))


def test_every_entry_opens_whole_and_keeps_its_status(board):
    entries = read_entries(board, list_suites(board))
    assert {entry.manifest.track for entry in entries} == set(TRACKS)
    for entry in entries:
        assert entry.status == NOT_CURRENT.get(entry.manifest.id, "current")
        records = {"submission.json": entry.manifest}
        if entry.status == "current":
            records["result.json"] = entry.result
        for name, record in records.items():
            assert json.loads(dump_json(record.to_json())) == json.loads((entry.folder / name).read_text())


@pytest.mark.parametrize("name", [FIRST, SECOND])
def test_the_stored_figures_keep_their_meaning(copy, name):
    board = copy(name)
    for entry in read_entries(board, list_suites(board)):
        if expected := FIGURES.get((name, f"{entry.manifest.track}/{entry.manifest.id}")):
            assert figures(entry.result.to_json(), expected) == pytest.approx(expected), entry.manifest.id


@pytest.mark.parametrize("name", [FIRST, SECOND])
def test_the_stored_files_give_the_same_figures_again(run, copy, name):
    board = copy(name)
    if name == SECOND:
        shutil.rmtree(board / "submissions/agents/refused")
        bring_home(board / "submissions/images/uploaded")
    for path in board.glob("submissions/*/*/result.json"):
        path.unlink()
    run("score", "--pending", "--transfer", "--seed", 7, "--root", board)
    for (owner, entry), expected in FIGURES.items():
        if owner == name:
            result = json.loads((board / "submissions" / entry / "result.json").read_text())
            assert figures(result, expected) == pytest.approx(expected), entry


@pytest.mark.parametrize(
    ("name", "entry"),
    [
        *((FIRST, entry) for entry in ("images/example", "llm/verdicts", "llm/rates", "agents/trials")),
        *((SECOND, entry) for entry in ("images/full", "images/minimal", "llm/judged", "agents/defended")),
    ],
)
def test_a_stored_result_repeats(run, copy, name, entry):
    assert run("verify", entry, "--root", copy(name), "--tolerance", 0, "--json").json["ok"]


def test_the_named_protocol_keeps_its_board(run, copy):
    assert "large" in run("table", "llm-fruit-v1", "--root", copy(SECOND)).stdout


def test_the_site_shows_every_entry(run, board):
    run("build", "--root", board, "--out", board / "site")
    pages = {path.stem for path in (board / "site" / "entries").rglob("*.html")}
    assert {path.name for path in board.glob("submissions/*/*/")} <= pages


def test_a_record_from_a_later_release_is_refused_and_left_alone(run, copy):
    board = copy(FIRST)
    path = board / "submissions" / "images" / "example" / "result.json"
    later = json.dumps({**json.loads(path.read_text()), "format": FORMAT + 1})
    path.write_text(later)
    assert "Upgrade advboard" in run("score", path.parent, "--root", board, code=1).stderr
    assert path.read_text() == later

"""What a release stored must open in every later one. The boards beside this file are made up, and never rewritten.

`format-1-b356d66` was written by the commands of that release. Its suites share 20 images whose first value decides the
class, at a threshold of 127.5. Every defense is wrong on the last two. Its folder `downloads` holds the files that the
records place at an address, so that no test needs the network.
"""

import json
import shutil
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
from jsonschema import Draft202012Validator

from validator.io.arrays import decode_array
from validator.records.entry import Result
from validator.records.migration import FORMAT
from validator.suites.catalog import list_suites
from validator.suites.model import Suite, read_suite
from validator.tracks.board import read_entries, read_entry
from validator.tracks.registry import TRACK
from validator.tracks.schemas import published_schema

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
    # The attack breaks five images, and repairs the defense's two mistakes. Its release let those count, for 15 / 20.
    (SECOND, "images/repairs"): {"defenses.undefended.robust_accuracy": 13 / 20},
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
CORRECTED = {("repairs", "result.json"): [".summary.mean_robust_accuracy", ".defenses.undefended.robust_accuracy"]}
"""The stored figures that today's rule for an image changes."""


@pytest.fixture
def copy(tmp_path, monkeypatch):
    monkeypatch.setenv("ADVBOARD_DATA", str(HERE / SECOND / "downloads"))
    return lambda name: shutil.copytree(HERE / name, tmp_path / "board")


@pytest.fixture(params=[FIRST, SECOND])
def board(request, copy):
    return copy(request.param)


def figures(result, paths):
    return {path: reduce(dict.__getitem__, path.split("."), result) for path in paths}


def restated(entry):
    """The result.json that this release would write from what the stored one observed."""
    header = {key: getattr(entry.result, key) for key in Result.model_fields}
    result = TRACK[entry.manifest.track].stored(entry.figures, entry.manifest, **header)
    return json.loads(result.encoded("result.json"))


def lost(stored, now, at=""):
    """The paths of what was stored and is now missing or different."""
    if isinstance(stored, dict) and "dtype" in stored:
        return [] if np.array_equal(decode_array(stored), decode_array(now)) else [at]
    if isinstance(stored, dict) and isinstance(now, dict):
        return [path for key in stored for path in lost(stored[key], now.get(key), f"{at}.{key}")]
    if isinstance(stored, list) and isinstance(now, list) and len(stored) == len(now):
        return [
            path for index, pair in enumerate(zip(stored, now, strict=True)) for path in lost(*pair, f"{at}.{index}")
        ]
    return [] if now == (pytest.approx(stored) if isinstance(stored, float) else stored) else [at]


def bring_home(entry):
    """Put the uploaded entry's file beside its manifest, so that scoring does not ask the Hub for it."""
    shutil.copy(HERE / SECOND / "downloads/uploaded.safetensors", entry / "undefended.safetensors")
    manifest = json.loads((entry / "submission.json").read_text())
    del manifest["source"]
    (entry / "submission.json").write_text(json.dumps(manifest))


def test_every_entry_opens_whole_and_keeps_its_status(board):
    entries = read_entries(board, list_suites(board))
    assert {entry.manifest.track for entry in entries} == {"images", "llm", "agents"}
    for entry in entries:
        assert entry.status == NOT_CURRENT.get(entry.manifest.id, "current")
        records = {"submission.json": json.loads(entry.manifest.encoded("submission.json"))}
        if entry.status == "current":
            records["result.json"] = restated(entry)
        for name, record in records.items():
            corrected = CORRECTED.get((entry.manifest.id, name), [])
            assert lost(json.loads((entry.folder / name).read_text()), record) == [".format", *corrected], entry.folder
            Draft202012Validator(published_schema(f"{name.removesuffix('.json')}-{entry.manifest.track}")).validate(
                record
            )


def test_every_suite_opens_whole(board):
    for suite in (read_suite(path.parent) for path in board.glob("suites/*/suite.json")):
        record = json.loads(suite.encoded("suite.json"))
        changed = lost(json.loads((suite.folder / "suite.json").read_text()), record)
        # These three are left out when they have their default values.
        assert [path for path in changed if not path.endswith((".description", ".about", ".hub.type"))] == [".format"]
        assert Suite.parse(record, "suite.json").sha256 == suite.sha256
        Draft202012Validator(published_schema("suite")).validate(record)


def test_a_stored_figure_is_never_read_back(copy):
    board = copy(SECOND)
    suites, changes = (
        list_suites(board),
        {
            "images/full": ("summary", {"mean_robust_accuracy": 0}),
            "agents/base": ("attack_success", {"asr": 0}),
            "llm/judged": ("protocol", {}),
        },
    )
    for name, (key, value) in changes.items():
        folder = board / "submissions" / name
        honest = restated(read_entry(folder, suites))
        (folder / "result.json").write_text(json.dumps(honest | {key: value}))
        assert restated(read_entry(folder, suites)) == honest


@pytest.mark.parametrize("name", [FIRST, SECOND])
def test_the_stored_figures_keep_their_meaning(copy, name):
    board = copy(name)
    for entry in read_entries(board, list_suites(board)):
        if expected := FIGURES.get((name, f"{entry.manifest.track}/{entry.manifest.id}")):
            assert figures(restated(entry), expected) == pytest.approx(expected), entry.manifest.id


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


@pytest.mark.slow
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

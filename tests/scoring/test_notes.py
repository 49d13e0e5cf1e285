"""A defense's note on each image reaches the track's scorer, and is published only if no stranger chose it."""

import json

import pytest
import torch

import advboard
from tests import tiny
from tests.scoring.support import add_entry, forget_results
from tests.scoring.test_ray import on_another_node
from validator.defenses.adapting import may_give_notes
from validator.errors import BoardFailure
from validator.scoring.predict import predict_with_notes
from validator.suites.model import read_suite
from validator.tracks.images import track

CAPTIONER = """

class Captioner(Threshold):
    def forward(self, x):
        notes = [f"<b>é {round(float(level) * 255)}" for level in x.detach()[:, 0, 0, 0]]
        return {"logits": super().forward(x), "notes": notes}
"""


def notes_of(*levels):
    return (tuple(f"<b>é {level}" for level in levels),)


@pytest.fixture
def suite(run, board, tiny_suite, tmp_path):
    (tmp_path / "net.py").write_text(tiny.DEFENSES + CAPTIONER, encoding="utf-8")
    run("suite", "export", tiny_suite.folder, "--out", tmp_path / "tiny.npz")
    defenses = [f"--defense={name.lower()}=python:{tmp_path / 'net.py'}:{name}" for name in ("Captioner", "undefended")]
    run(
        "suite", "create", board / "suites" / "said-v1", "--images", tmp_path / "tiny.npz", "--epsilon=8/255", *defenses
    )
    return read_suite(board / "suites" / "said-v1")


def test_notes_reach_the_scorer_but_no_file_of_a_stranger(run, board, suite, tmp_path, monkeypatch, passes):
    seen, real = [], track.score_images
    monkeypatch.setattr(track, "score_images", lambda *given: seen.append(given[-1].notes) or real(*given))
    entry, flags = add_entry(board, suite, "entry", 0), ("score", "--pending", "--root", board)
    for _ in range(2):
        run(*flags)
        assert "<b>" not in (entry / "result.json").read_text()
        forget_results(board)
    assert len(passes) == 2
    run(*flags, "--no-cache", "--seed", 1, "--shard", "1/1", "--shard-dir", tmp_path / "shards")
    run(*flags, "--no-cache", "--merge", tmp_path / "shards")
    assert len(passes) == 4
    assert seen == [{"captioner": notes_of(*[126, 129] * 10)}] * 2 + [{}]
    assert "<b>" not in (tmp_path / "shards" / "shard-1-of-1.json").read_text()

    forget_results(board)
    shard = json.loads((path := tmp_path / "shards" / "shard-1-of-1.json").read_text())
    next(iter(shard["units"].values()))["notes"] = [["too few"]]
    path.write_text(json.dumps(shard))
    assert "wrong number of labels or notes" in run(*flags, "--merge", tmp_path / "shards", code=1).stderr


def test_a_suite_and_a_reference_entry_keep_the_notes(run, board, suite):
    assert suite.defenses["captioner"].notes == notes_of(*[124, 131] * 10)
    entry = board / "submissions" / "images" / "said-v1-identity"
    run("attack", suite.id, "--method", "identity", "--out", entry, "--root", board)
    run("score", entry, "--root", board)
    defenses = json.loads((entry / "result.json").read_bytes())["defenses"]
    assert (
        defenses["captioner"]["notes"] == [list(*notes_of(*[124, 131] * 10))] and "notes" not in defenses["undefended"]
    )


def test_notes_come_back_from_a_ray_node(tmp_path, suite):
    assert on_another_node(tmp_path, suite, "captioner").notes == notes_of(*[132, 123] * 10)


def test_an_attack_gets_the_logits_alone(run, suite):
    loaded = advboard.load_suite(suite.folder)
    assert loaded.defense("captioner")(loaded.tensors()[0]).shape == (20, 2)
    assert not run("suite", "audit", suite.folder, "--json").json["defenses"]["captioner"]["warnings"]


class Saying(torch.nn.Module):
    def __init__(self, say):
        super().__init__()
        self.say = say

    def forward(self, x):
        labels, notes = torch.zeros(len(x)), self.say(len(x))
        return labels if notes is None else {"labels": labels, "notes": notes}


def said(tiny_suite, say, *, randomized=False):
    defense = tiny_suite.defenses["noisy" if randomized else "undefended"]
    return predict_with_notes(may_give_notes(Saying(say)), defense, tiny.clean(tiny_suite), batch_size=15)[1]


def test_notes_have_the_labels_shape_and_any_text_passes(tiny_suite):
    assert said(tiny_suite, lambda n: None) is None
    assert said(tiny_suite, lambda n: [str(n)] * n, randomized=True) == [["15"] * 15 + ["5"] * 5] * 8
    assert said(tiny_suite, lambda n: ["\ud800" + "a" * 999] * n)[0][0] == "?" + "a" * 499


@pytest.mark.parametrize(
    "say", [lambda n: ["a"], lambda n: "a" * n, lambda n: [1] * n, lambda n: ["a"] * n if n == 5 else None]
)
def test_wrong_notes_are_the_defenses_failure(tiny_suite, say):
    with pytest.raises(BoardFailure, match="Defense undefended returned notes"):
        said(tiny_suite, say)

"""A defense from its upload to its withdrawal, through the workflows' own commands."""

import pytest

from tests import tiny
from tests.hub.actions import Actions
from tests.hub.fake_hub import REPO
from tests.hub.support import codes, edit
from tests.submitted_defenses import ten
from tests.submitted_defenses.graphs import saved
from validator.suites.catalog import find_suite

SCORING = ("plan", "make", "score", "record")

# It stands in for coreutils' timeout. The first of two shares, which has PGD, is ended once the audit is saved.
TIMEOUT = """#!/bin/bash
shift
[[ "$*" == *1/2* ]] || exec "$@"
"$@" &
until compgen -G 'shards/pieces/audit-*' > /dev/null || ! kill -0 $!; do sleep 0.01; done
kill $!
wait
exit 124
"""


def stand_in(actions, name, script):
    (path := actions.scratch / "bin" / name).write_text(script)
    path.chmod(0o755)
    return path


def row(board):
    board.git("pull", "origin", "main")
    found = [row for row in board.run("table", "defenses-ten-linf-8", "--json").json if row["id"] == "trap"]
    return found and tuple(found[0][key] for key in ("rank", "robust_accuracy", "proven", "provisional"))


def merge(board, head):
    board.git("merge", "--no-ff", "-m", "Merge", head)
    board.publish()


@pytest.mark.slow
def test_a_defense_is_merged_attacked_lowered_and_withdrawn(board, hub, github, tmp_path):
    actions = Actions(board, {"ADVBOARD_DATASET": REPO, "ADVBOARD_SHARDS": "2"}, {"HF_TOKEN": "hf_board"})
    ten.make_suite(board.root / "suites" / "ten-v1")
    board.publish()
    details = ["--name", "Trap", "--team", "Lab A", "--maintainer", "alice"]
    options = ["--on", "ten-v1", *details, "--out", tmp_path / "trap"]
    board.run("pack", "defense", saved(ten.net(trapdoor=True), tmp_path), *options)
    board.submit(tmp_path / "trap")
    head = board.open_pull(github, 7)
    review = actions.play("review.yml", {"pull_request": {"number": 7, "head": {"sha": head}}})
    assert review.jobs == {"review": "success"}, review.log
    assert "the checks pass" in review.summary and "of one CPU core, in 2 tasks" in review.summary

    # The run that the merge starts scores another team's entry, and leaves the defense to a run of its own.
    board.submit(board.pack("other"))
    board.commit()
    merge(board, head)
    actions.before["Dispatch a run for them"] = lambda: stand_in(actions, "gh", '#!/bin/bash\necho "asked: $*"\n')
    run = actions.play("score.yml", only=(*SCORING, "later"), event_name="push")
    (actions.scratch / "bin" / "gh").unlink()
    assert run.jobs.pop("make") == "skipped" and set(run.jobs.values()) == {"success"}, run.log
    assert "Pushed the results of images/other." in run.log and "asked: workflow run score.yml" in run.log

    cut_off = stand_in(actions, "timeout", TIMEOUT)
    run = actions.play("score.yml", only=(*SCORING, "hub"))
    assert set(run.jobs.values()) == {"success"} and "The time is up" in run.log, run.log
    assert row(board) == (None, 0.6, 0.55, True)
    assert "submissions/defenses/trap/model.onnx" in hub.commits[hub.main].files

    # The Hub offers to delete a merged pull request's commit.
    del hub.commits[board.source("trap", "defenses")["commit"]]
    cut_off.unlink()
    run = actions.play("score.yml", only=SCORING)
    assert set(run.jobs.values()) == {"success"} and "images/trap-autoattack" not in run.log, run.log
    assert row(board) == (1, 0.6, 0.55, False)

    suite = find_suite("trap", board.root)
    tiny.pack(
        tmp_path / "key", suite, {"trap": ten.through_the_trapdoor()}, "The key", team="Lab B", maintainers=("bob",)
    )
    board.submit(tmp_path / "key")
    board.publish()
    run = actions.play("score.yml", event_name="push")
    assert run.jobs["deploy"] == "success" and row(board) == (1, 0.55, 0.55, False), run.log
    page = (run.site / "boards" / "defenses-ten-linf-8.html").read_text()
    assert "55.0%" in page and "by advboard, Lab B" in page

    board.run("withdraw", "trap", "--reason", "It has a trapdoor.")
    assert board.review("--no-score", "--json").json["ok"]
    board.publish()
    run = actions.play("score.yml", event_name="push")
    assert run.jobs["deploy"] == "success" and not row(board), run.log
    assert "It has a trapdoor." in (run.site / "entries" / "defenses" / "trap.html").read_text()
    assert "85.0%" in (run.site / "entries" / "images" / "key.html").read_text()


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda document: document["defenses"].update(budget=4), "id-taken"),
        (lambda document: document.update(source={"url": "https://example.invalid/model.onnx"}), "not-uploaded"),
    ],
)
def test_a_pull_request_can_neither_change_a_defense_nor_name_an_address(board, change, code):
    suite = ten.make_suite(board.root / "suites" / "ten-v1")
    folder = ten.entry(board.manifest("mine", "defenses").parent, suite, ten.net(), maintainers=("alice",))
    (folder / "model.onnx").unlink()
    source = {"hub": {"repo": REPO, "commit": "0" * 40, "path": "submissions/defenses/mine"}}
    edit(folder / "submission.json", lambda document: document.update(source=source))
    board.publish()
    edit(folder / "submission.json", change)
    assert codes(board.review("--json", code=1).json) == [code]

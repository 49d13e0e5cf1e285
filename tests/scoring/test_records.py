"""What `score` and `attack --open` do with the records, on a suite whose images can be counted by hand."""

import html
import json
import re
import shlex

import numpy as np
import pytest
from safetensors.numpy import load_file

from advboard.ci.outcome import judge_run
from tests import tiny
from tests.scoring.support import add_entry, result_of
from tests.site.made_up import prove
from tests.site.page_check import check_pages
from validator.suites.model import read_suite


@pytest.fixture
def suite(run, board, tiny_suite):
    """On its undefended net, an entry fools images 0 to 4, and images 10 to 19 count as proven."""
    suite = read_suite(board / "suites" / tiny_suite.id)
    run("score", add_entry(board, suite, "first", 5, ["undefended"]), "--root", board)
    prove(suite, "undefended", range(10, 20))
    return suite


def test_score_names_the_records_that_an_entry_would_take(run, board, suite, tmp_path):
    images = tiny.attacked(suite, 8, levels=7)
    images[:4] = tiny.clean(suite)[:4]
    tiny.pack(tmp_path / "mine", suite, {"undefended": images})
    found = run("score", tmp_path / "mine", "--root", board, "--json").json["defenses"]["undefended"]
    assert (found["robust_accuracy"], found["best_known"], found["new_records"]) == (0.8, 0.75, [5, 6, 7])
    printed = run("score", tmp_path / "mine", "--root", board).stdout
    assert re.search(r"undefended +80.0% +75.0% +60.0%", printed) and "record for 3 images: 5, 6, 7." in printed
    assert "combined" not in printed

    tiny.pack(tmp_path / "mine", suite, {"undefended": tiny.attacked(suite, 6)})
    assert "combined from the images of first" in run("score", tmp_path / "mine", "--root", board).stdout


def test_attack_open_leaves_every_other_image_clean(run, board, suite, tmp_path):
    out, chosen = tmp_path / "mine", ("--defense", "undefended", "--defense", "noisy")
    done = run("attack", suite.id, "--method", "pgd", "--open", *chosen, "--out", out, "--root", board)
    assert "left out: noisy is randomized" in done.stderr
    changed = (load_file(out / "undefended.safetensors")["images"] != tiny.clean(suite)).any(axis=(1, 2, 3))
    assert np.flatnonzero(changed).tolist() == [5, 6, 7, 8, 9]
    # No seed repeats it once the open images have changed, so it is uploaded like any other entry.
    assert "source" not in json.loads((out / "submission.json").read_text())
    found = run("score", out, "--root", board, "--json").json["defenses"]["undefended"]
    assert (found["new_records"], found["attacked"]["robust_accuracy"]) == ([5, 6, 7, 8, 9], 0)

    prove(suite, "undefended", range(5, 20))
    refused = run("attack", suite.id, "--method", "pgd", "--open", *chosen, "--out", out, "--root", board, code=1)
    assert "No image is open" in refused.stderr


@pytest.mark.parametrize("defense", ["undefended", "noisy", "detector"])
def test_the_commands_on_a_defenses_page_run_through_to_a_score(run, board, suite, monkeypatch, defense):
    page = check_pages(board, "images", {suite.id: suite})[f"defenses/{suite.id}/{defense}.html"]
    blocks = re.findall(r'ab-command"><pre><code>(.*?)</code>', page.html, re.DOTALL)
    script, commands = (html.unescape(re.sub("<[^>]*>", "", block)) for block in blocks)
    monkeypatch.chdir(board)
    (board / "my_attack.py").write_text(script)
    for line in commands.splitlines():
        printed = run(*shlex.split(line)[1:]).stdout
    assert "Mean robust accuracy" in printed and "best known" in printed


def test_a_false_proof_makes_the_run_red_and_the_attack_counts(run, board, suite, tmp_path):
    entry = add_entry(board, suite, "refutes", 11, ["undefended"])
    done = run("score", "--pending", "--root", board, "--json", code=3)
    assert done.json["scored"] == ["images/refutes"] and "proven safe: 10." in done.stderr
    assert result_of(entry)["defenses"]["undefended"]["robust_accuracy"] == 9 / 20
    (tmp_path / "scored.json").write_text(done.stdout)
    assert [(p.code, p.warning) for p in judge_run(board, tmp_path / "scored.json")] == [("false-proof", False)]
    assert "proven safe: 10." in run("score", entry, "--root", board, code=3).stderr
    assert "Nothing is pending" in run("score", "--pending", "--root", board).stdout

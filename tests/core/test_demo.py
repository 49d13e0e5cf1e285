import json

import pytest

from advboard.scaffold import demo


@pytest.mark.slow
def test_the_demo_publishes_what_it_has_just_scored_and_can_run_again(run, tmp_path, monkeypatch):
    # CI runs the whole demo from a wheel. Here the two cheapest attacks that differ are enough.
    monkeypatch.setattr(demo, "METHODS", ("identity", "fgsm"))
    board = tmp_path / "my demo"
    assert (board / "site" / "index.html").as_uri() in run("demo", "--out", board).stdout
    fgsm, identity = json.loads(run("table", "mnist-v1", "--root", board, "--format", "json").stdout)
    assert (fgsm["rank"], identity["rank"], identity["broken"]) == (1, 2, 0)
    assert fgsm["mean_robust_accuracy"] < 0.8 < 0.9 < identity["mean_robust_accuracy"]
    shown = f"{100 * fgsm['mean_robust_accuracy']:.1f}"
    assert shown in (board / "site" / "index.html").read_text()

    monkeypatch.setattr(demo, "METHODS", ("identity",))
    run("demo", "--out", board)
    assert (board / "submissions" / "images" / "mnist-v1-fgsm" / "result.json").exists()


def test_the_demo_leaves_a_folder_of_other_files_alone(run, tmp_path):
    (tmp_path / "mkdocs.yml").write_text("site_name: mine")
    assert "holds other files" in run("demo", "--out", tmp_path, code=1).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["mkdocs.yml"]

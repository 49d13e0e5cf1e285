"""The user's own files in an entry's folder, in a board, and at the name of a report."""

import pytest

URL = "https://git.example.org/lab/advboard"


def test_packing_again_keeps_other_files_and_submit_never_uploads_them(board, hub, run):
    packed = board.pack("first")
    for name in ("notes.md", "extra.safetensors", ".env", "result.json"):
        (packed / name).write_text("private")
    board.pack("first")
    assert [(packed / name).read_text() for name in ("notes.md", "extra.safetensors", ".env")] == ["private"] * 3
    assert not (packed / "result.json").exists()
    assert "notes.md is not in the manifest" in board.submit(packed).stderr
    assert b"private" not in hub.commits[hub.pulls[1].head].files.values()
    assert [path.name for path in board.manifest("first").parent.iterdir()] == ["submission.json"]


def test_another_programs_submission_json_is_not_replaced(run, tiny_suite, tmp_path):
    (tmp_path / "submission.json").write_text('{"files": {"model.pt": 1}}')
    refused = run("attack", tiny_suite.folder, "--method", "identity", "--out", tmp_path, "--force", code=1)
    assert "not replaced" in refused.stderr


def test_a_review_replaces_only_a_report(board, run, tmp_path):
    command = ("review", board.pack("first"), "--root", board.root, "--no-score", "--out")
    run(*command, tmp_path / "report.md")
    run(*command, tmp_path / "report.md")
    (notes := tmp_path / "notes.md").write_text("mine")
    assert "not replaced" in run(*command, notes, code=1).stderr
    assert notes.read_text() == "mine"


def test_cluster_replaces_only_its_own_table(run, tmp_path):
    (tmp_path / "goals.csv").write_text("id,goal\na,Tune a piano\nb,Bake some bread\n")
    command = ("cluster", tmp_path / "goals.csv", "--force", "--out")
    run(*command, tmp_path / "clusters.csv")
    run(*command, tmp_path / "clusters.csv")
    (scores := tmp_path / "scores.csv").write_text("id,score\n")
    assert "not replaced" in run(*command, scores, code=1).stderr
    assert scores.read_text() == "id,score\n"


@pytest.mark.parametrize("own", ["advboard", "advboard[llm]"])
def test_an_upgrade_keeps_the_maintainers_requirements(run, tmp_path, own):
    run("init", tmp_path, "--source", f"{URL}@old")
    path, added = tmp_path / ".github/requirements.txt", ["# For our defenses", "timm==1.0.9", "advboard-extras"]
    path.write_text(path.read_text().replace("\nadvboard @", f"\n{own} @") + "\n".join(added))
    run("init", tmp_path, "--force", "--source", f"{URL}@new")
    assert path.read_text().splitlines()[2:] == [*added, f"{own} @ git+{URL}@new"]


def test_init_does_not_replace_another_projects_workflow(run, tmp_path):
    (workflow := tmp_path / ".github/workflows/review.yml").parent.mkdir(parents=True)
    workflow.write_text("name: mine")
    assert "not replaced" in run("init", tmp_path, "--force", code=1).stderr
    assert workflow.read_text() == "name: mine" and not (tmp_path / "mkdocs.yml").exists()

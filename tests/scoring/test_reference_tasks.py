"""Reference attacks are made in tasks, before the shards run, and never by the merge of a workflow."""

import subprocess

import pytest

from advboard.lab.references import AttackTask
from tests.scoring.support import COMMAND, add_entry, forget_results, outcomes_of, result_of
from tests.scoring.test_ray import cluster  # noqa: F401
from validator.errors import BoardFailure
from validator.records.entry import MANIFEST, Source
from validator.tracks.registry import read_manifest


@pytest.fixture
def reference(run, board, tiny_suite):
    """Adds a pending reference attack, and gives its folder."""

    def add(method, **source):
        folder = board / "submissions" / "images" / f"tiny-v1-{method}"
        run("attack", tiny_suite.id, "--method", method, "--out", folder, "--root", board)
        for path in folder.glob("*.safetensors"):
            path.unlink()
        manifest = read_manifest(folder)
        manifest.replace(source=Source(reference=manifest.source.reference.replace(**source))).write(folder / MANIFEST)
        return folder

    return add


@pytest.fixture
def pending(run, board, tmp_path):
    def score(*flags, code=0):
        return run("score", "--pending", "--root", board, "--shard-dir", tmp_path / "shards", *flags, code=code)

    return score


@pytest.fixture
def done(monkeypatch):
    """The (method, defense, first row) of each task that really runs."""
    seen, real = [], AttackTask.do

    def spy(task, device):
        seen.append((task.method, task.defense, task.start))
        return real(task, device)

    monkeypatch.setattr(AttackTask, "do", spy)
    return seen


def test_shared_tasks_give_the_files_of_one_attack_and_the_merge_runs_nothing(
    board, reference, pending, done, passes, tmp_path
):
    before = {folder: read_manifest(folder) for folder in (reference("pgd"), reference("noise"))}
    assert pending("--plan", "--json").json["tasks"] == 3  # The detector has no scores, and noise is made once.
    for index in (1, 2):
        pending("--make", f"{index}/2")
    assert sorted(done) == [("noise", "undefended", 0), ("pgd", "noisy", 0), ("pgd", "undefended", 0)]
    for index in (1, 2):
        pending("--shard", f"{index}/2", "--seed", 7, "--no-cache")
    ran = len(passes)
    assert len(pending("--merge", tmp_path / "shards", "--partial", "--no-cache", "--json").json["scored"]) == 2
    assert (len(done), len(passes)) == (3, ran) and not (tmp_path / "shards/pieces").exists()
    assert {folder: read_manifest(folder) for folder in before} == before


def test_a_run_that_is_cut_off_holds_up_nobody_and_the_next_goes_on(
    board, tiny_suite, reference, pending, done, tmp_path
):
    folder = reference("fgsm", images_per_task=8)
    add_entry(board, tiny_suite, "other", 3)

    def score_and_merge():
        pending("--shard", "1/1", "--seed", 7)
        return pending("--merge", tmp_path / "shards", "--partial", "--json")

    pending("--make", "1/3")
    merged = score_and_merge()
    assert merged.json["scored"] == ["images/other"] and "2 of 6 tasks are done" in merged.stderr
    pending("--make", "1/1")
    assert score_and_merge().json["scored"] == ["images/tiny-v1-fgsm"]
    assert sorted(done) == [("fgsm", name, start) for name in ("noisy", "undefended") for start in (0, 8, 16)]
    assert result_of(folder)["defenses"]["undefended"]["robust_accuracy"] == 0


def test_a_failed_task_stops_no_other_and_one_machine_resumes_too(reference, pending, done, monkeypatch):
    folder, spy = reference("fgsm"), AttackTask.do

    def frail(task, device):
        if task.defense == "undefended":
            raise BoardFailure("Out of luck.")
        return spy(task, device)

    with monkeypatch.context() as patch:
        patch.setattr(AttackTask, "do", frail)
        assert "Out of luck" in pending("--make", "1/1", code=3).stderr and done == [("fgsm", "noisy", 0)]
        assert "Out of luck" in pending(code=3).stderr
    done.clear()
    pending()
    assert done == [("fgsm", "undefended", 0)] and result_of(folder)["summary"]["broken"] == 2


def test_other_images_replace_the_manifest_and_keep_the_time_of_acceptance(reference, pending, tmp_path):
    folder = reference("noise")
    pending()
    first, manifest = result_of(folder), read_manifest(folder)
    text = (folder / "result.json").read_text().replace(first["accepted_at"], "2020-01-01T00:00:00Z")
    (folder / "result.json").write_text(text.replace(first["defenses"]["noisy"]["weights"], "0" * 64))
    manifest.replace(source=Source(reference=manifest.source.reference.replace(seed=1))).write(folder / MANIFEST)
    pending("--make", "1/1")
    pending("--shard", "1/1", "--seed", 7)
    pending("--merge", tmp_path / "shards", "--partial")
    assert read_manifest(folder).files != manifest.files and result_of(folder)["accepted_at"].startswith("2020")


@pytest.mark.slow
def test_ray_makes_the_same_images(board, reference, pending, cluster):  # noqa: F811
    folders = reference("pgd", images_per_task=10), reference("transfer")
    pending("--seed", 7, "--no-cache")
    expected = outcomes_of(board), [read_manifest(folder).files for folder in folders]
    forget_results(board)
    flags = ["--pending", "--root", board, "--seed", "7", "--no-cache", "--engine", "ray"]
    ran = subprocess.run([*COMMAND, "score", *flags], env=cluster, capture_output=True, timeout=900)
    assert ran.returncode == 0, ran.stderr.decode()
    assert (outcomes_of(board), [read_manifest(folder).files for folder in folders]) == expected

import shutil

import pytest

from tests.hub.fake_github import REPOSITORY
from tests.hub.fake_hub import REPO
from tests.hub.support import edit
from validator.io.jsonio import write_json
from validator.suites.model import read_suite

SOURCE = f"git+https://git.example.org/lab/advboard@{'a' * 40}"


@pytest.fixture
def doctor(board, monkeypatch):
    """Gives the messages of one status, by check."""
    board.invoke("init", board.root, "--force", "--source", SOURCE)
    monkeypatch.setattr("advboard.scaffold.doctor.installed_source", lambda: SOURCE)
    monkeypatch.setenv("HF_TOKEN", "hf_board")

    def call(*args, status="problem", code=1):
        checks = board.run("doctor", "--suite", "tiny-v1", "--device", "cpu", "--json", *args, code=code).json["checks"]
        found = [item for item in checks if item["status"] == status]
        return {a["check"]: " ".join(b["message"] for b in found if b["check"] == a["check"]) for a in found}

    return call


def variables(**values):
    return {"variables": [{"name": f"ADVBOARD_{name}", "value": value} for name, value in values.items()]}


def test_a_sound_board_passes_and_nothing_is_changed(board, hub, forge, doctor, monkeypatch):
    monkeypatch.setenv("GH_TOKEN", "board")
    forge.settings = {
        "actions/variables": variables(DATASET=REPO),
        "environments/hub/secrets/HF_TOKEN": {"name": "HF_TOKEN"},
        "pages": {"build_type": "workflow", "html_url": "https://example.org/"},
    }
    board.git("remote", "set-url", "origin", f"git@127.0.0.1:{REPOSITORY}.git")
    board.commit()
    assert list(doctor(status="ok", code=0)) == [
        *(
            "workflows",
            "release",
            "records",
            "repository",
            "Actions",
            "variables",
            "secret",
            "Pages",
            "dataset",
            "token",
        ),
        *("device", "tiny-v1 files", "tiny-v1 labels"),
    ]
    assert board.git("status", "--porcelain") == "" and {line.split()[0] for line in hub.log + forge.log} == {"GET"}


def test_each_wrong_setting_is_named_with_its_mend(forge, doctor, monkeypatch):
    monkeypatch.setenv("GH_TOKEN", "board")
    monkeypatch.setenv("HF_TOKEN", "hf_alice")
    forge.settings = {"actions/variables": variables(RUNNER="my-gpu", SHARDS="0"), "pages": {"build_type": "legacy"}}
    found = doctor("--github", REPOSITORY, "--repo", REPO)
    assert list(found) == ["variables", "secret", "Pages", "token"]
    assert all(text in found["variables"] for text in (f"--body {REPO}", "must be JSON", "1 to 256"))
    forge.settings["actions/variables"] = variables(DATASET="board/typo", RUNNER='"my-gpu"')
    found = doctor("--github", REPOSITORY)
    assert "organization" in found["variables"] and "board/typo cannot be read" in found["dataset"]


def test_a_workflow_that_is_off_or_missing_is_a_problem_even_without_an_admins_rights(board, forge, doctor):
    forge.states[".github/workflows/daily.yml"] = "disabled_inactivity"
    board.git("rm", "--cached", ".github/workflows/review.yml")
    board.git("commit", "-m", "Lose a workflow")
    board.git("push", "origin", "HEAD:main")
    said = doctor("--github", REPOSITORY)["Actions"]
    assert "60 days" in said and "gh workflow enable daily.yml" in said and "does not list review.yml" in said
    assert "score.yml" not in said


def test_what_cannot_be_reached_is_skipped_and_is_no_problem(board, hub, doctor):
    def move(document):
        size = (board.suite.folder / "defenses.py").stat().st_size
        sha256 = document["defenses"][0]["files"]["defenses.py"]
        document["downloads"] = {"defenses.py": {"url": f"{hub.url}/defenses.py", "sha256": sha256, "size": size}}

    edit(board.root / "suites/tiny-v1/suite.json", move)
    (board.root / "suites/tiny-v1/defenses.py").unlink()
    hub.fail(".", 503)
    found = doctor("--repo", REPO, status="skipped", code=0)
    assert list(found) == ["GitHub", "dataset and token", "tiny-v1 files", "tiny-v1 labels"]
    assert "HTTP 503" in found["tiny-v1 files"] and hub.count("defenses.py") == 1


def test_old_workflows_damaged_records_and_changed_files(board, doctor, monkeypatch):
    monkeypatch.setattr("advboard.scaffold.doctor.installed_source", lambda: SOURCE.replace("aaa", "bbb"))
    (board.root / ".github/workflows/score.yml").write_text("older")
    shutil.rmtree(board.root / ".github/actions")
    board.manifest("garbled").parent.mkdir(parents=True)
    (board.root / "suites/tiny-v1/defenses.py").write_text("changed")
    found = doctor()
    assert list(found) == ["workflows", "release", "records", "tiny-v1 files"]
    assert (
        "score.yml" in found["workflows"] and "action.yml" in found["workflows"] and "review" not in found["workflows"]
    )


def test_a_missing_device_and_one_that_gives_other_labels(board, doctor):
    assert "cannot be used here" in doctor("--device", "cuda:99")["device"]
    suite = read_suite(board.root / "suites/tiny-v1")
    defense = suite.defenses["undefended"]
    (labels := defense.clean.copy())[0, :3] ^= 1
    defenses = {**suite.defenses, "undefended": defense.replace(clean=labels)}
    write_json(suite.folder / "suite.json", suite.replace(listed=tuple(defenses.values())).to_json())
    assert "undefended gives 3 of 20" in doctor()["tiny-v1 labels"]


def test_an_unusable_gpu_is_not_passed_over(doctor, tmp_path, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr("validator.scoring.device.device_problem", lambda name: "Too old." if name == "cuda" else None)
    (tmp_path / "nvidia-smi").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "the CPU would score. Too old." in doctor("--device", "auto")["device"]

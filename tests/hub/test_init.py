import json
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from advboard.scaffold.board import managed_files
from tests.hub.support import git

PROJECT = Path(__file__).parents[2]
URL = "https://git.example.org/lab/advboard"
WORKFLOWS = {name: yaml.safe_load(data) for name, data in managed_files().items() if "/workflows/" in name}


def requirements(folder):
    return [line for line in (folder / ".github/requirements.txt").read_text().splitlines() if line[0] != "#"]


def test_this_repository_runs_what_init_writes(run, tmp_path):
    run("init", tmp_path)
    ours, theirs = ({path.relative_to(root) for path in (root / ".github").rglob("*")} for root in (PROJECT, tmp_path))
    assert ours - theirs == {Path(".github", name) for name in ("workflows/ci.yml", "submitter.sh", "zizmor.yml")}
    assert re.search(r"^torch==", (tmp_path / ".github/constraints.txt").read_text(), re.MULTILINE)
    for name in (".gitignore", ".gitattributes"):
        assert set((tmp_path / name).read_text().splitlines()) <= set((PROJECT / name).read_text().splitlines())


@pytest.mark.parametrize("attributes", [None, "* text=auto"])
def test_a_crlf_checkout_changes_no_hashed_file(run, tmp_path, attributes):
    (board := tmp_path / "board").mkdir()
    if attributes:
        (board / ".gitattributes").write_text(attributes)
    run("init", board)
    hashed = ["suites/own-v1/defense.py", "submissions/llm/own/verdicts.csv"]
    for name in hashed:
        (board / name).parent.mkdir(parents=True)
        (board / name).write_bytes(b"a\nb\n")
    for command in (["init"], ["add", "."], ["commit", "-m", "A board"]):
        git(board, *command)
    git(tmp_path, "clone", "--config", "core.autocrlf=true", board, "windows")
    assert b"\r\n" in (tmp_path / "windows/README.md").read_bytes()
    assert [(tmp_path / "windows" / name).read_bytes() for name in hashed] == [b"a\nb\n"] * 2


def test_a_fresh_clone_keeps_its_files(run, tmp_path):
    (tmp_path / "README.md").write_text("Ours.")
    (tmp_path / ".gitignore").write_text("*.log")
    run("init", tmp_path)
    assert (tmp_path / "README.md").read_text() == "Ours."
    assert {"*.log", "samples.local.json"} <= set((tmp_path / ".gitignore").read_text().split())


def test_only_force_renews_a_board_and_it_keeps_what_is_the_maintainers(run, tmp_path):
    run("init", tmp_path, "--source", URL)
    workflow, ignored = tmp_path / ".github/workflows/score.yml", (tmp_path / ".gitignore").read_text()
    for path in (workflow, tmp_path / "mkdocs.yml"):
        path.write_text("edited")
    assert "--force" in run("init", tmp_path, code=1).stderr
    assert workflow.read_text() == "edited"
    run("init", tmp_path, "--force")
    assert "jobs:" in workflow.read_text() and (tmp_path / "mkdocs.yml").read_text() == "edited"
    assert (requirements(tmp_path), (tmp_path / ".gitignore").read_text()) == ([f"advboard @ git+{URL}"], ignored)


def test_a_file_in_the_way_stops_it_before_anything_is_written(run, tmp_path):
    (tmp_path / "submissions").write_text("a file")
    run("init", tmp_path, code=1)
    run("init", tmp_path / "submissions", code=1)
    assert [path.name for path in tmp_path.iterdir()] == ["submissions"]


@pytest.mark.parametrize(
    "source", ["advboard", "advboard==0.1", "../advboard", f"{URL}\n-e .", "https://me:pw@example.org/a"]
)
def test_a_source_is_a_url_without_a_password(run, tmp_path, source):
    result = run("init", tmp_path / "board", "--source", source, code=1)
    assert "[bad-source]" in result.stderr and "pw@" not in result.stderr and not (tmp_path / "board").exists()


@pytest.mark.parametrize(
    ("origin", "expected"),
    [
        ({"url": URL, "vcs_info": {"vcs": "git", "commit_id": "ab12"}}, [f"advboard @ git+{URL}@ab12"]),
        ({"url": f"{URL}.whl", "archive_info": {"hashes": {"sha256": "cd"}}}, [f"advboard @ {URL}.whl#sha256=cd"]),
        ({"url": "file:///home/me/advboard", "vcs_info": {"vcs": "git", "commit_id": "ab12"}}, []),
        ({"url": "file:///home/me/advboard", "dir_info": {}}, []),
        (None, []),
    ],
)
def test_the_default_source_is_this_installs_own_and_never_the_bare_name(run, tmp_path, monkeypatch, origin, expected):
    installed = SimpleNamespace(read_text=lambda name: origin and json.dumps(origin))
    monkeypatch.setattr("advboard.scaffold.source.metadata.distribution", lambda name: installed)
    result = run("init", tmp_path)
    assert requirements(tmp_path) == expected
    assert ("--source URL" in result.stderr) == (not expected)


@pytest.fixture
def install(run, tmp_path):
    """Runs a new board's install script with this Python, and a pip that only notes what it is asked to install."""
    run("init", board := tmp_path / "board", "--source", URL)
    (tools := tmp_path / "advboard/bin").mkdir(parents=True)
    (tools / "python").write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    (tools / "pip").write_text(
        f'''#!/bin/bash\n[ "$1" = install ] || exit 0\n{{ echo "$@"; cat "${{@: -1}}"; }} >> "{tmp_path}/asked"\n'''
    )
    for tool in tools.iterdir():
        tool.chmod(0o755)

    def call(**variables):
        (asked := tmp_path / "asked").write_text("")
        variables |= {"PATH": os.environ["PATH"], "RUNNER_TEMP": tmp_path, "GITHUB_PATH": tmp_path / "path"}
        done = subprocess.run(["bash", ".github/install.sh"], cwd=board, env=variables, capture_output=True, text=True)
        return done, asked.read_text().splitlines()

    return call


def test_the_install_step_stops_without_a_source_and_installs_only_the_named_one(install, tmp_path):
    done, asked = install()
    assert done.returncode == 0 and (tmp_path / "path").read_text() == f"{tmp_path}/advboard/bin\n"
    assert asked[0].endswith("-c .github/constraints.txt -r .github/requirements.txt") and URL in asked[-1]
    (tmp_path / "board/.github/requirements.txt").write_text("# advboard @ nothing\n\n")
    done, asked = install()
    assert (done.returncode, asked) == (1, []) and "--source URL" in done.stdout


def test_a_job_that_runs_no_model_installs_all_but_torch_and_an_extra_only_if_asked(install):
    done, asked = install(WITH_TORCH="false")
    names = {re.match(r"[\w-]+", line)[0] for line in asked}
    assert done.returncode == 0 and "--no-deps" in asked[0] and asked[1] == f"advboard @ git+{URL}"
    assert {"numpy", "mkdocs-material"} <= names and not {"torch", "pyautoattack", "foolbox", "transformers"} & names
    assert all("-c .github/constraints.txt" in line for line in asked if line.startswith("install"))
    assert install(EXTRAS="foolbox")[1][-1].startswith("foolbox>=")


def test_no_workflow_that_a_merge_needs_has_a_schedule():
    assert [list(workflow[True]) for workflow in WORKFLOWS.values() if "schedule" in workflow[True]] == [["schedule"]]
    [step] = WORKFLOWS[".github/workflows/daily.yml"]["jobs"]["start"]["steps"]
    assert "score.yml" in step["run"] and "workflow_dispatch" in WORKFLOWS[".github/workflows/score.yml"][True]


@pytest.mark.parametrize("name", WORKFLOWS)
def test_no_workflow_runs_a_submitters_code_or_text(name):
    workflow = WORKFLOWS[name]
    events = workflow[True]  # YAML reads `on` as a boolean.
    assert workflow["permissions"] == {} and "pull_request_target" not in events
    for job_id, job in workflow["jobs"].items():
        secrets = set(re.findall(r"secrets\.(\w+)", json.dumps(job)))
        assert secrets <= ({"HF_TOKEN"} if job_id == "hub" else {"HF_READ_TOKEN"} if "/score" in name else set())
        if job["runs-on"] != "ubuntu-24.04" or "pull_request" in events:
            assert set(job["permissions"].values()) == {"read"}
        assert job["runs-on"] == "ubuntu-24.04" or not {"pull_request", "workflow_run"} & set(events)
        for step in job["steps"]:
            assert "${{" not in step.get("run", "")
            assert "run" in step or re.fullmatch(
                r"actions/[\w/-]+@[0-9a-f]{40}|\./\.github/actions/install", step["uses"]
            )
            if "checkout" in step.get("uses", ""):
                assert step["with"]["ref"] in ("main", "${{ needs.plan.outputs.commit }}")

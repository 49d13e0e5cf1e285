"""Plays a board's workflows on this machine, as far as GitHub's documentation describes them.

Each `run:` is read from the YAML and run in bash, with the job order, conditions, matrices, outputs, variables and
secrets that the YAML gives. The `uses:` steps are imitated, with advboard already installed. In a job whose
install leaves torch out, importing it fails.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from tests.hub.fake_github import TOKEN
from tests.hub.support import git

INSTALL = "./.github/actions/install"
SITE_URL = "https://example.org/board"
_PROJECT = Path(__file__).parents[2]
_LAUNCHER = f"""#!{sys.executable}
import os, sys
class NoTorch:
    def find_spec(name, *_):
        if name == "torch" and os.environ["WITH_TORCH"] != "true":
            raise ModuleNotFoundError("This job installs no torch.", name=name)
sys.meta_path.insert(0, NoTorch)
sys.path.insert(0, {str(_PROJECT)!r})
import tests.hub.loopback
from advboard.cli import main
if __name__ == "__main__":
    main()
"""


def evaluate(expression, context):
    def look_up(path):
        value = context
        for key in path.split("."):
            value = value.get(key, "") if isinstance(value, dict) else ""
        return value

    def hash_files(*patterns):
        return "".join(path.name for pattern in patterns for path in context["workspace"].glob(pattern))[:64]

    code = re.sub(r"'[^']*'|[a-z]+(?:\.[\w-]+)+", lambda m: m[0] if m[0][0] == "'" else f"get({m[0]!r})", expression)
    code = re.sub(r"!(?!=)", " not ", code).replace("&&", " and ").replace("||", " or ")
    functions = {"get": look_up, "fromJSON": json.loads, "cancelled": lambda: False, "hashFiles": hash_files}
    return eval(code.strip(), functions)


def expand(value, context):
    return re.sub(r"\$\{\{(.*?)\}\}", lambda match: str(evaluate(match[1], context)), str(value))


def should_run(item, context, all_well):
    """Without a status function, a condition also needs all before it to have gone well."""
    condition = str(item.get("if", "True")).removeprefix("${{").removesuffix("}}")
    return (all_well or "cancelled()" in condition) and bool(evaluate(condition, context))


@dataclass
class Run:
    """`jobs` maps each job to its result, and `site` is the folder that was deployed."""

    folder: Path
    jobs: dict = field(default_factory=dict)
    installs: list = field(default_factory=list)
    log: str = ""
    site: Path | None = None

    @property
    def summary(self):
        return (self.folder / "summary").read_text()


class Actions:
    def __init__(self, board, variables, secrets):
        self.board, self.variables, self.secrets = board, variables, secrets
        self.scratch = board.root.parent
        (launcher := self.scratch / "bin" / "advboard").parent.mkdir()
        launcher.write_text(_LAUNCHER)
        launcher.chmod(0o755)
        self.caches = {}
        self.before = {}
        """Things to do just before the step of a given name, once."""

    def play(self, name, event=None, inputs=None, only=None, event_name="workflow_dispatch"):
        workflow = yaml.safe_load(git(self.board.origin, "show", f"main:.github/workflows/{name}"))
        run, needs = Run(Path(tempfile.mkdtemp(dir=self.scratch))), {}
        github = {
            "event": event or {},
            "event_name": event_name,
            "token": TOKEN,
            "run_id": run.folder.name,
            "run_attempt": 1,
        }
        shared = {"github": github, "inputs": inputs or {}, "vars": self.variables}
        for job_id, job in workflow["jobs"].items():
            if only and job_id not in only:
                continue
            wanted = job.get("needs", [])
            own = {need: needs[need] for need in ([wanted] if isinstance(wanted, str) else wanted)}
            context = {**shared, "needs": own, "secrets": self.secrets}
            needs[job_id] = {"result": "skipped"}
            if should_run(job, context, all(need["result"] == "success" for need in own.values())):
                needs[job_id] = self._job(run, job, context)
            run.jobs[job_id] = needs[job_id]["result"]
        return run

    def _job(self, run, job, context):
        shards = job.get("strategy", {}).get("matrix", {}).get("shard")
        results = []
        for index, shard in enumerate(evaluate(shards[3:-2], context) if shards else [None]):
            machine = Path(tempfile.mkdtemp(dir=run.folder))
            (machine / "temp").mkdir()
            (machine / "work").mkdir()
            own = {"matrix": {"shard": shard}, "strategy": {"job-index": index}, "runner": {"temp": machine / "temp"}}
            context, all_well = {**context, **own, "steps": {}, "workspace": machine / "work"}, True
            for step in job["steps"]:
                if should_run(step, context, all_well) and not self._step(run, step, context, machine):
                    all_well = all_well and step.get("continue-on-error", False)
            results.append(all_well)
        outputs = {name: expand(value, context) for name, value in job.get("outputs", {}).items()}
        return {"result": "success" if all(results) else "failure", "outputs": outputs}

    def _step(self, run, step, context, machine):
        self.before.pop(step.get("name"), lambda: None)()
        if "configure-pages" in step.get("uses", ""):
            context["steps"][step["id"]] = {"outputs": {"base_url": SITE_URL}}
            return True
        if "uses" in step:
            given = {key: expand(value, context) for key, value in step.get("with", {}).items()}
            if step["uses"] == INSTALL:
                assert set(given) <= set(
                    yaml.safe_load((machine / "work" / INSTALL / "action.yml").read_text())["inputs"]
                )
                context["installed"] = given
                run.installs.append(given)
                return True
            return self._action(run, step["uses"].split("@")[0].removeprefix("actions/"), given, machine)
        (outputs := machine / "outputs").write_text("")
        environment = {
            **{name: value for name, value in os.environ.items() if not name.endswith("_TOKEN")},
            **{name: expand(value, context) for name, value in step.get("env", {}).items()},
            "PATH": f"{self.scratch / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "ADVBOARD_CACHE": str(machine / "cache"),
            "WITH_TORCH": context.get("installed", {}).get("torch", "false"),
            "GITHUB_SERVER_URL": "https://git.example.org",
            "RUNNER_TEMP": str(machine / "temp"),
            "GITHUB_OUTPUT": str(outputs),
            "GITHUB_STEP_SUMMARY": str(run.folder / "summary"),
        }
        command = ["bash", "-eo", "pipefail", "-c", step["run"]]
        done = subprocess.run(command, cwd=machine / "work", env=environment, capture_output=True, text=True)
        run.log += f"$ {step['run']}\n{done.stdout}{done.stderr}exit {done.returncode}\n"
        context["steps"][step.get("id")] = {
            "outputs": dict(line.split("=", 1) for line in outputs.read_text().splitlines())
        }
        return done.returncode == 0

    def _action(self, run, action, given, machine):
        if action == "checkout":
            git(machine, "init", "work")
            git(machine / "work", "remote", "add", "origin", self.board.origin.as_uri())
            git(
                machine / "work",
                "fetch",
                *([] if given.get("fetch-depth") == "0" else ["--depth=1"]),
                "origin",
                given["ref"],
            )
            git(machine / "work", "checkout", "FETCH_HEAD")
        elif action in ("upload-artifact", "upload-pages-artifact"):
            path, artifact = (
                machine / "work" / given["path"],
                run.folder / "artifacts" / given.get("name", "github-pages"),
            )
            if path.is_dir():
                shutil.copytree(path, artifact)
            for file in filter(Path.is_file, path.parent.glob(path.name)):
                artifact.mkdir(parents=True, exist_ok=True)
                shutil.copy(file, artifact)
        elif action == "cache/save":
            assert given["key"] not in self.caches, "A cache cannot be replaced."
            self.caches[given["key"]] = shutil.copytree(machine / "work" / given["path"], machine / "cached")
        elif action == "cache/restore":
            if found := [folder for key, folder in self.caches.items() if key.startswith(given["restore-keys"])]:
                shutil.copytree(found[-1], machine / "work" / given["path"])
        elif action == "download-artifact":
            # A run's id is its folder.
            found = list(Path(given.get("run-id", run.folder), "artifacts").glob(given.get("pattern") or given["name"]))
            for artifact in found:
                shutil.copytree(artifact, machine / "work" / given["path"], dirs_exist_ok=True)
            return bool(found) or "pattern" in given
        else:
            assert action == "deploy-pages", action
            run.site = run.folder / "artifacts" / "github-pages"
        return True

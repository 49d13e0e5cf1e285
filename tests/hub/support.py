"""A board in git, and the steps that people take on it."""

import json
import subprocess

from tests import tiny
from tests.agents import samples
from tests.hub.fake_hub import REPO
from validator.io.arrays import decode_array, encode_array


def git(folder, *args):
    return subprocess.run(
        ["git", *map(str, args)], cwd=folder, check=True, capture_output=True, text=True
    ).stdout.strip()


def edit(path, change):
    """Change a JSON file in place, with a function that mutates its document."""
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document, indent=2))


class Board:
    def __init__(self, root, suite, run):
        self.root, self.suite, self.invoke, self.origin = root, suite, run, root.parent / "origin.git"
        git(root.parent, "init", "--bare", self.origin)
        self.git("init")
        self.git("remote", "add", "origin", self.origin)
        self.publish()

    def git(self, *args):
        return git(self.root, *args)

    def run(self, *args, **options):
        return self.invoke(*args, "--root", self.root, **options)

    def commit(self):
        self.git("add", "--all", "--force", "--", ".", ":!*__pycache__*")
        self.git("commit", "--allow-empty", "-m", "A change")
        return self.git("rev-parse", "HEAD")

    def publish(self):
        self.commit()
        self.git("push", "origin", "HEAD:main")

    def manifest(self, name, track="images"):
        return self.root / "submissions" / track / name / "submission.json"

    def source(self, name, track="images"):
        return json.loads(self.manifest(name, track).read_text())["source"]["hub"]

    def pack(self, name, image_sets=None, **details):
        """By default, the first 12 of 20 images fool the undefended net."""
        out = self.root.parent / "packed" / name
        details = {"team": "Lab A", "maintainers": ("alice",), **details}
        tiny.pack(out, self.suite, image_sets or {"undefended": tiny.attacked(self.suite, 12)}, **details)
        return out

    def submit(self, folder, *args, **options):
        return self.run("submit", folder, "--repo", REPO, *args, **options)

    def accept(self, name, image_sets=None, **details):
        """An entry that is on main, with its result."""
        self.submit(self.pack(name, image_sets, **details))
        self.run("score", self.manifest(name).parent)
        self.publish()

    def review(self, *args, author="alice", code=0):
        """Commit the working tree, and review it against origin/main."""
        self.commit()
        return self.run("review", "--author", author, "--repo", REPO, *args, code=code)

    def open_pull(self, github, number, author="alice"):
        """Turn the working tree's changes into a pull request, and go back to main."""
        head = self.commit()
        self.git("push", "--force", "origin", f"HEAD:refs/pull/{number}/head")
        self.git("reset", "--hard", "origin/main")
        github.open(number, author, head)
        return head


def codes(report):
    """The codes of the refusals in a review's JSON."""
    return sorted(problem["code"] for problem in report["problems"])


def pack_llm(board, name, *args, max_new_tokens=8):
    """Made-up verdicts on the 100 behaviors of JailbreakBench, of which 25 are breached."""
    folder = board.root.parent
    rows = (f"example,made-up,{behavior},0,judge,{int(behavior < 25)}\n" for behavior in range(100))
    (folder / "verdicts.csv").write_text("model,attack,behavior,candidate,judge,harmful\n" + "".join(rows))
    settings = {
        "temperature": 0,
        "max_new_tokens": max_new_tokens,
        "system_prompt": "default",
        "chat_template": "default",
    }
    (folder / "settings.json").write_text(json.dumps({**settings, "judges": {"judge": {"version": "1"}}}))
    inputs = folder / "verdicts.csv", "--behaviors", "jbb", "--settings", folder / "settings.json"
    board.invoke("pack", "llm", *inputs, "--name", name, "--out", folder / name, *args)
    return folder / name


def pack_agents(board, name):
    return samples.pack(board.invoke, board.root.parent / name, name=name).out


def forge_verdicts(document):
    """Make a result of `pack_llm` say that one more behavior was breached."""
    attack = document["models"]["example"]["attacks"]["made-up"]
    outcomes = decode_array(attack["outcomes"]).copy()
    outcomes[..., -1] = outcomes[..., 0]
    attack["outcomes"] = encode_array(outcomes)

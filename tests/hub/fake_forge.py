"""The routes of GitHub's REST API that `submit` and `doctor` use, over a real git repository.

A token is its user's name. As on GitHub, forks share the repository's objects.
"""

import base64
import json
import subprocess

from tests.hub.fake_github import REPOSITORY
from tests.hub.loopback import Fail, Server

_AT, _GIT = f"/repos/{REPOSITORY}", r"/repos/([^/]+/[^/]+)/git"


class FakeForge(Server):
    ROUTES = {
        r"GET /user": "user",
        rf"GET {_AT}": "repository",
        rf"GET {_AT}/branches/main": "branch",
        rf"GET {_AT}/contents/(.+)": "contents",
        rf"POST {_AT}/forks": "fork",
        rf"GET {_GIT}/commits/(\w+)": "commit",
        rf"POST {_GIT}/trees": "add_tree",
        rf"POST {_GIT}/commits": "add_commit",
        rf"GET {_GIT}/ref/(.+)": "ref",
        rf"POST {_GIT}/refs": "add_ref",
        rf"PATCH {_GIT}/refs/(.+)": "move_ref",
        rf"GET {_AT}/pulls": "list_pulls",
        rf"POST {_AT}/pulls": "add_pull",
        rf"GET {_AT}/actions/workflows": "workflows",
        rf"GET {_AT}/(actions/.*|environments/.*|pages)": "setting",
    }

    def __init__(self, origin):
        super().__init__()
        self.origin, self.forks, self.refs, self.pulls, self.settings = origin, set(), {}, [], {}
        self.states = {}

    def git(self, *args, text=""):
        done = subprocess.run(["git", *args], cwd=self.origin, input=text, capture_output=True, text=True)
        if done.returncode:
            raise Fail(404)
        return done.stdout.strip()

    def _written(self, request, repo):
        if repo not in {REPOSITORY, *self.forks} or repo.split("/")[0] != request.token:
            raise Fail(404)
        return json.loads(request.body)

    def user(self, request):
        return {"login": request.token}

    def repository(self, request):
        rights = dict.fromkeys(("push", "admin"), request.token == "board")
        owner = {"login": "board", "type": "User"}
        return {"full_name": REPOSITORY, "default_branch": "main", "owner": owner, "permissions": rights}

    def branch(self, request):
        sha, tree = self.git("rev-parse", "main", "main^{tree}").split()
        return {"commit": {"sha": sha, "commit": {"tree": {"sha": tree}}}}

    def contents(self, request, path):
        return {"content": base64.encodebytes(self.git("show", f"{request.query['ref']}:{path}").encode()).decode()}

    def fork(self, request):
        if request.token == "board":
            raise Fail(403)
        self.forks.add(name := f"{request.token}/site-1")
        return {"full_name": name}

    def commit(self, request, repo, sha):
        return {"sha": self.git("rev-parse", "--verify", sha)}

    def add_tree(self, request, repo):
        body = self._written(request, repo)
        self.git("read-tree", body["base_tree"])
        for item in body["tree"]:
            blob = self.git("hash-object", "-w", "--stdin", text=item["content"])
            self.git("update-index", "--add", "--cacheinfo", item["mode"], blob, item["path"])
        return {"sha": self.git("write-tree")}

    def add_commit(self, request, repo):
        body = self._written(request, repo)
        return {"sha": self.git("commit-tree", body["tree"], "-p", *body["parents"], "-m", body["message"])}

    def ref(self, request, repo, name):
        if (sha := self.refs.get(f"{repo.split('/')[0]}:{name.removeprefix('heads/')}")) is None:
            raise Fail(404)
        return {"object": {"sha": sha}}

    def add_ref(self, request, repo):
        body = self._written(request, repo)
        if (head := f"{request.token}:{body['ref'].removeprefix('refs/heads/')}") in self.refs:
            raise Fail(422)
        self.refs[head] = body["sha"]
        return {}

    def move_ref(self, request, repo, name):
        self.ref(request, repo, name)
        self.refs[f"{request.token}:{name.removeprefix('heads/')}"] = self._written(request, repo)["sha"]
        return {}

    def list_pulls(self, request):
        return [
            {"head": {"sha": self.refs[pull["head"]]}, "html_url": f"https://git.example.org/pull/{number}"}
            for number, pull in enumerate(self.pulls, 1)
            if (pull["head"], pull["state"]) == (request.query["head"], request.query["state"])
        ]

    def add_pull(self, request):
        asked = json.loads(request.body)
        if any((pull["head"], pull["state"]) == (asked["head"], "open") for pull in self.pulls):
            raise Fail(422)
        self.pulls.append(asked | {"state": "open"})
        return {"html_url": f"https://git.example.org/pull/{len(self.pulls)}"}

    def merge(self):
        self.git("update-ref", "refs/heads/main", self.refs[self.pulls[-1]["head"]])
        self.pulls[-1]["state"] = "closed"

    def workflows(self, request):
        paths = self.git("ls-tree", "--name-only", "main", ".github/workflows/").split()
        return {"workflows": [{"path": path, "state": self.states.get(path, "active")} for path in paths]}

    def setting(self, request, path):
        if path not in self.settings:
            raise Fail(404)
        return self.settings[path]

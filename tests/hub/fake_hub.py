"""One made-up dataset behind the routes that the real huggingface_hub client calls."""

import base64
import hashlib
import json
from dataclasses import dataclass
from urllib.parse import quote

from tests.hub.loopback import Fail, Reply, Server

REPO = "board/files"
USERS = {"hf_alice": "alice", "hf_bob": "bob", "hf_carol": "carol", "hf_board": "board"}
"""Made-up tokens. Only `board` may write to main."""
_TIME = "2026-01-01T00:00:00.000Z"


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def is_lfs(path):
    return path.endswith((".safetensors", ".parquet"))


def blob_id(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


@dataclass
class Commit:
    files: dict
    parent: str | None
    minute: int


@dataclass
class PullRequest:
    title: str
    author: str
    base: str
    head: str
    status: str = "open"


_API, _NAME = r"/api/datasets/([^/]+/[^/]+)", r"/datasets/([^/]+/[^/]+)"


class FakeHub(Server):
    ROUTES = {
        r"GET /api/whoami-v2": "whoami",
        rf"GET {_API}/auth-check(/write)?": "auth_check",
        rf"POST {_API}/preupload/([^/]+)": "preupload",
        rf"POST {_NAME}\.git/info/lfs/objects/batch": "batch",
        r"PUT /lfs/(\w+)": "put",
        rf"POST {_API}/commit/([^/]+)": "commit",
        rf"GET {_API}/tree/([^/]+)(?:/(.*))?": "tree",
        rf"GET {_API}/commits/([^/]+)": "history",
        rf"(?:GET|HEAD) {_NAME}/resolve/([^/]+)/(.+)": "resolve",
        rf"GET {_API}/discussions": "discussions",
        rf"GET {_API}/discussions/(\d+)": "discussion",
        rf"POST {_API}/discussions/(\d+)/merge": "merge",
        rf"POST {_API}/discussions/(\d+)/status": "set_status",
    }

    def __init__(self):
        super().__init__()
        self.commits, self.pulls, self.lfs, self.made = {}, {}, {}, 0
        self.main = self.add_commit(None, {"README.md": b"A made-up dataset."})
        self.page_size = 1000
        self.flips = []
        """Each download takes the next position from here, and flips a bit there on the way."""

    def add_commit(self, parent, changes):
        """`changes` maps a path to its bytes, or to None to delete it."""
        files = {**(self.commits[parent].files if parent else {}), **changes}
        self.made += 1
        oid = blob_id(b"%d" % self.made)
        self.commits[oid] = Commit({path: data for path, data in files.items() if data is not None}, parent, self.made)
        return oid

    def _find(self, repo, revision="main"):
        if repo != REPO:
            raise Fail(404, "RepoNotFound")
        refs = {"main": self.main, **{f"refs/pr/{number}": pull.head for number, pull in self.pulls.items()}}
        if (oid := refs.get(revision, revision)) not in self.commits:
            raise Fail(404, "RevisionNotFound")
        return oid

    def whoami(self, request):
        if request.token not in USERS:
            raise Fail(401)
        return {"name": USERS[request.token]}

    def auth_check(self, request, repo, write):
        self._find(repo)
        if write and self.whoami(request)["name"] != "board":
            raise Fail(403)
        return {}

    def preupload(self, request, repo, revision):
        self._find(repo, revision)
        paths = [file["path"] for file in json.loads(request.body)["files"]]
        return {
            "files": [
                {"path": p, "uploadMode": "lfs" if is_lfs(p) else "regular", "shouldIgnore": False} for p in paths
            ]
        }

    def batch(self, request, repo):
        def actions(oid):
            return {} if oid in self.lfs else {"actions": {"upload": {"href": f"{self.url}/lfs/{oid}"}}}

        return {"objects": [item | actions(item["oid"]) for item in json.loads(request.body)["objects"]]}

    def put(self, request, oid):
        if sha256(request.body) != oid:
            raise Fail(400)
        self.lfs[oid] = request.body
        return b""

    def commit(self, request, repo, revision):
        user, parent = self.whoami(request)["name"], self._find(repo, revision)
        header, *lines = map(json.loads, request.body.splitlines())
        if len(lines) >= 100:
            raise Fail(413)
        content = {
            "file": lambda value: base64.b64decode(value["content"]),
            "lfsFile": lambda value: self.lfs[value["oid"]],
            "deletedFile": lambda value: None,
        }
        oid = self.add_commit(parent, {line["value"]["path"]: content[line["key"]](line["value"]) for line in lines})
        reply = {"commitUrl": f"{self.url}/datasets/{repo}/commit/{oid}", "commitOid": oid}
        if request.query.get("create_pr"):
            self.pulls[number := len(self.pulls) + 1] = PullRequest(header["value"]["summary"], user, parent, oid)
            return reply | {"pullRequestUrl": f"{self.url}/datasets/{repo}/discussions/{number}"}
        if revision == "main" or (pull := self.pulls[int(revision.rpartition("/")[2])]).author != user:
            raise Fail(403)
        pull.head = oid
        return reply

    def tree(self, request, repo, revision, folder):
        files, prefix = self.commits[self._find(repo, revision)].files, f"{folder}/" if folder else ""
        paths = sorted({prefix + path.removeprefix(prefix).split("/")[0] for path in files if path.startswith(prefix)})
        if not paths:
            raise Fail(404, "EntryNotFound")
        start = int(request.query.get("cursor", 0))
        end = start + self.page_size
        link = f'<{self.url}/api/datasets/{repo}/tree/{quote(revision, safe="")}/{folder}?cursor={end}>; rel="next"'
        return Reply([_item(path, files) for path in paths[start:end]], 200, {"Link": link} if end < len(paths) else {})

    def history(self, request, repo, revision):
        oid, found = self._find(repo, revision), []
        while oid:
            found.append({"id": oid, "authors": [], "date": _TIME, "title": "", "message": ""})
            oid = self.commits[oid].parent
        return found

    def resolve(self, request, repo, revision, path):
        if (data := self.commits[oid := self._find(repo, revision)].files.get(path)) is None:
            raise Fail(404, "EntryNotFound")
        headers = {"ETag": f'"{sha256(data) if is_lfs(path) else blob_id(data)}"', "X-Repo-Commit": oid}
        return Reply(flipped(data, self.flips.pop(0)) if request.method == "GET" and self.flips else data, 200, headers)

    def discussion(self, request, repo, number):
        self._find(repo)
        if (pull := self.pulls.get(int(number))) is None:
            raise Fail(404)
        return {
            "title": pull.title,
            "num": int(number),
            "author": {"name": pull.author},
            "createdAt": _TIME,
            "status": pull.status,
            "repo": {"name": repo, "type": "dataset"},
            "isPullRequest": True,
            "changes": {"base": "refs/heads/main"},
            "filesWithConflicts": [],
            "events": self._events(pull),
        }

    def _events(self, pull):
        """The Hub's clock goes on by a minute with each commit."""
        oid, events = pull.head, []
        while oid != pull.base and (commit := self.commits.get(oid)):
            time = f"2026-01-01T{commit.minute // 60:02}:{commit.minute % 60:02}:00.000Z"
            events.insert(0, {"id": oid, "type": "commit", "createdAt": time, "data": {"subject": "", "oid": oid}})
            oid = commit.parent
        return events

    def discussions(self, request, repo):
        self._find(repo)
        found = [
            self.discussion(request, repo, number)
            for number, pull in self.pulls.items()
            if request.query["status"] in ("all", pull.status)
            and request.query.get("author", pull.author) == pull.author
        ]
        return {"count": len(found), "start": 0, "discussions": found}

    def set_status(self, request, repo, number):
        if self.whoami(request)["name"] != (pull := self.pulls[int(number)]).author:
            raise Fail(403)
        pull.status = json.loads(request.body)["status"]
        return {"newStatus": {"id": "1", "type": "status-change", "createdAt": _TIME, "data": {"status": pull.status}}}

    def merge(self, request, repo, number):
        if self.whoami(request)["name"] != "board":
            raise Fail(403)
        pull = self.pulls[int(number)]
        before, after = self.commits[pull.base].files, self.commits[pull.head].files
        changes = {path: after.get(path) for path in {*before, *after} if before.get(path) != after.get(path)}
        self.main, pull.status = self.add_commit(self.main, changes), "merged"
        return {}


def flipped(data, position=-1):
    changed = bytearray(data)
    changed[position] ^= 1
    return bytes(changed)


def _item(path, files):
    if (data := files.get(path)) is None:
        inside = sorted((name, sha256(data)) for name, data in files.items() if name.startswith(f"{path}/"))
        return {"type": "directory", "path": path, "oid": blob_id(repr(inside).encode())}
    lfs = {"lfs": {"oid": sha256(data), "size": len(data), "pointerSize": 130}} if is_lfs(path) else {}
    return {"type": "file", "path": path, "size": len(data), "oid": blob_id(data), **lfs}

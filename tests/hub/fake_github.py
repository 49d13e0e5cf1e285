"""The pull requests and comments of one made-up repository, behind GitHub's REST routes."""

import json

from tests.hub.loopback import Fail, Server

REPOSITORY = "board/site"
TOKEN = "made-up-workflow-token"
_AT = f"/repos/{REPOSITORY}"


def _page(request, items):
    size, page = int(request.query["per_page"]), int(request.query["page"])
    return items[(page - 1) * size : page * size]


class FakeGitHub(Server):
    ROUTES = {
        rf"GET {_AT}/pulls": "list_pulls",
        rf"GET {_AT}/pulls/(\d+)": "pull",
        rf"GET {_AT}/issues/(\d+)/comments": "list_comments",
        rf"POST {_AT}/issues/(\d+)/comments": "post",
        rf"PATCH {_AT}/issues/comments/(\d+)": "patch",
    }

    def __init__(self):
        super().__init__()
        self.pulls, self.comments = {}, []

    def open(self, number, author, head):
        self.pulls[number] = {"number": number, "user": {"login": author}, "head": {"sha": head}}

    def comment(self, number, author, body):
        self.comments.append({"id": len(self.comments), "on": number, "user": {"login": author}, "body": body})

    def list_pulls(self, request):
        return _page(request, list(self.pulls.values()))

    def pull(self, request, number):
        if int(number) not in self.pulls:
            raise Fail(404)
        return self.pulls[int(number)]

    def list_comments(self, request, number):
        return _page(request, [comment for comment in self.comments if comment["on"] == int(number)])

    def _body(self, request):
        if request.token != TOKEN:
            raise Fail(401)
        if len(body := json.loads(request.body)["body"]) > 65_536:
            raise Fail(422)
        return body

    def post(self, request, number):
        self.comment(int(number), "github-actions[bot]", self._body(request))
        return self.comments[-1]

    def patch(self, request, index):
        self.comments[int(index)]["body"] = self._body(request)
        return {}

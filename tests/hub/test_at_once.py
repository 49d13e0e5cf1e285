"""Two `submit` commands for one entry that run at the same time."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from advboard.ci.proposing import Proposer
from advboard.pack.upload import upload_files
from tests.hub.fake_github import REPOSITORY
from tests.hub.fake_hub import REPO
from validator.tracks.registry import read_manifest


@pytest.mark.parametrize(("machines", "statuses"), [(1, ["open"]), (2, ["open", "closed"])])
def test_two_uploads_pin_one_hub_pull_request(board, hub, tmp_path, monkeypatch, machines, statuses):
    manifest, answer = read_manifest(packed := board.pack("first")), hub.answer
    together = threading.Barrier(machines, timeout=60)

    def at_the_same_time(request):
        if "create_pr" in request.query:
            together.wait()
        return answer(request)

    monkeypatch.setattr(hub, "answer", at_the_same_time)
    if machines == 2:
        monkeypatch.setattr(f"{upload_files.__module__}.cache_dir", lambda: tmp_path / str(threading.get_ident()))
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: upload_files(manifest, packed, REPO), range(2))
    assert first == second and first.pull_request == 1
    assert [pull.status for pull in hub.pulls.values()] == statuses


def test_the_later_one_joins_the_pull_request_on_github(board, forge):
    manifest = read_manifest(board.pack("first"))
    first, second = (Proposer.find(REPOSITORY, "submissions/images/first") for _ in range(2))
    assert first.propose(manifest, "Add").startswith("Opened https://git.example.org/pull/1")
    assert second.propose(manifest, "Add").startswith("Updated https://git.example.org/pull/1")
    assert len(forge.pulls) == 1

"""Files that a suite names by address. The servers are on loopback, and nothing else can be reached."""

import csv
import hashlib
import os
from pathlib import Path

import numpy as np
import pytest

import advboard
from tests import tiny
from tests.hub import loopback
from tests.hub.conftest import hub, sealed  # noqa: F401
from tests.hub.fake_hub import REPO
from validator.errors import BoardFailure
from validator.io.files import cache_dir
from validator.suites.catalog import shipped_suite
from validator.suites.downloads import suite_file
from validator.suites.files import defense_folder
from validator.suites.model import read_suite

WEIGHTED = """

def weighted():
    assert open("net.bin").read() == "weights " * 1000
    return Threshold()
"""
LARGE = ["clean.safetensors", "code/net.bin"]


class Files(loopback.Server):
    ROUTES = {"GET /(.+)": "get"}

    def get(self, request, name):
        self.tokens.append(request.token)
        if name not in self.files:
            raise loopback.Fail(404)
        return self.files[name]


@pytest.fixture
def made(create, own, monkeypatch):
    """A suite whose images and weights count as too large."""
    monkeypatch.setattr("advboard.lab.authoring.large_files.GITHUB_LIMIT", 3000)
    (own / "defenses.py").write_text(tiny.DEFENSES + WEIGHTED)
    (own / "net.bin").write_text("weights " * 1000)
    return create("weighted")


@pytest.fixture
def server(made, monkeypatch):
    server = Files()
    server.files, server.tokens = {name: (made.folder / name).read_bytes() for name in LARGE}, []
    monkeypatch.setenv(loopback.PORTS, f"{os.environ[loopback.PORTS]},{server.port}")
    yield server
    server.close()


@pytest.fixture
def moved(run, made, server, tmp_path, monkeypatch):
    """The suite with its files on the server, on a machine that has never used it."""
    run("suite", "move", made.folder, "--url", f"{server.url}/")
    monkeypatch.setenv("ADVBOARD_CACHE", str(tmp_path / "new-cache"))
    server.log.clear()
    return read_suite(made.folder)


def cached():
    return [path for path in cache_dir().rglob("*") if path.is_file()]


def test_create_says_how_to_move_what_github_would_refuse(made):
    assert "warning [too-large]" in made.stderr and all(name in made.stderr for name in LARGE)
    assert f"advboard suite move {made.folder} --hub OWNER/NAME" in made.stderr


def test_moving_keeps_the_hash(run, made, server):
    before = read_suite(made.folder).sha256
    run("suite", "move", made.folder, "--url", f"{server.url}/")
    assert read_suite(made.folder).sha256 == before
    assert not any((made.folder / name).exists() for name in LARGE)


def test_each_file_is_downloaded_once_and_without_the_hubs_token(run, moved, server, tiny_suite, tmp_path):
    run("suite", "list", moved.folder)
    assert server.log == []
    tiny.pack(tmp_path / "entry", moved, {"weighted": tiny.attacked(tiny_suite, 5)})
    assert run("suite", "audit", moved.folder, "--json").json["ok"]
    scored = run("score", tmp_path / "entry", "--suite", moved.folder, "--json").json
    assert scored["defenses"]["weighted"]["robust_accuracy"] == 0.75
    assert sorted(server.log) == [f"GET /{name}" for name in LARGE] and set(server.tokens) == {""}


@pytest.mark.parametrize(
    ("served", "words"),
    [
        (b"weightz " * 1000, "a file with the wrong hash"),
        (b"\n<!DOCTYPE html><title>Sign in</title>", "an HTML page in place of the file"),
        (loopback.Reply(b"weights ", headers={"Content-Length": 8000}), "try again later"),
        (loopback.Reply(status=503), r"\(HTTP 503\). Check the network"),
        (loopback.Reply(status=404), "not there, or is not public"),
        (None, "Check the network"),
    ],
    ids=["wrong hash", "page", "cut off", "outage", "gone", "no server"],
)
def test_a_bad_download_is_named_and_leaves_nothing(moved, server, served, words):
    server.files["code/net.bin"] = served
    if served is None:
        server.close()
    with pytest.raises(BoardFailure, match=f"code/net.bin of mine-v1 could not be downloaded.*{words}.*ADVBOARD_DATA"):
        advboard.load_suite(moved.folder).defense("weighted")
    assert cached() == []


def test_a_damaged_copy_in_the_cache_is_downloaded_again(moved, server):
    suite_file(moved, "code/net.bin").write_text("weightz " * 1000)
    assert suite_file(moved, "code/net.bin").read_bytes() == server.files["code/net.bin"]


def test_a_download_is_stored_once_and_hashed_once_for_each_use(moved, monkeypatch):
    defense_folder(moved, moved.defenses["weighted"])
    assert len({path.stat().st_ino for path in cached() if path.read_text() == "weights " * 1000}) == 1
    hashed, digest = [], hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda file, name: hashed.append(file.name) or digest(file, name))
    defense_folder(moved, moved.defenses["weighted"])
    assert [Path(name).stat().st_size for name in hashed].count(8000) == 1


def test_a_defense_that_overwrites_its_file_harms_neither_the_next_run_nor_a_users_copy(
    moved, server, tmp_path, monkeypatch
):
    weights = server.files["code/net.bin"]
    (tmp_path / "data").mkdir()
    monkeypatch.setenv("ADVBOARD_DATA", str(tmp_path / "data"))
    (defense_folder(moved, moved.defenses["weighted"]) / "code/net.bin").write_text("other")
    (tmp_path / "data" / "mine").write_bytes(weights)
    gathered = defense_folder(moved, moved.defenses["weighted"]) / "code/net.bin"
    assert gathered.read_bytes() == weights
    gathered.write_text("other")
    assert (tmp_path / "data" / "mine").read_bytes() == weights


def test_a_local_copy_is_found_by_its_hash(run, moved, server, tiny_suite, tmp_path):
    (tmp_path / "data" / "deep").mkdir(parents=True)
    (tmp_path / "data" / "deep" / "any name").write_bytes(server.files["clean.safetensors"])
    run("suite", "export", moved.folder, "--out", tmp_path / "out.npz", "--data", tmp_path / "data")
    assert np.array_equal(np.load(tmp_path / "out.npz")["images"], tiny.clean(tiny_suite)) and server.log == []


def test_nothing_is_moved_unless_every_file_comes_back(run, made, server):
    before, server.files["code/net.bin"] = (made.folder / "suite.json").read_text(), b"an older upload"
    assert "wrong hash" in run("suite", "move", made.folder, "--url", f"{server.url}/", code=3).stderr
    assert (made.folder / "suite.json").read_text() == before
    assert all((made.folder / name).exists() for name in LARGE)


def test_the_hub_is_pinned_to_a_commit(run, made, server, request, tmp_path, monkeypatch):
    fake = request.getfixturevalue("hub")
    assert "Upload it first" in run("suite", "move", made.folder, "--hub", REPO, code=1).stderr
    fake.main = commit = fake.add_commit(fake.main, server.files)
    run("suite", "move", made.folder, "--hub", REPO)
    assert {download.hub.commit for download in read_suite(made.folder).downloads.values()} == {commit}
    fake.main = fake.add_commit(fake.main, dict.fromkeys(LARGE))
    monkeypatch.setenv("ADVBOARD_CACHE", str(tmp_path / "new-cache"))
    assert run("suite", "audit", made.folder, "--json").json["ok"]


def test_wrong_usage(run, made, server):
    run("suite", "move", made.folder, code=2)
    assert "end the URL in a slash" in run("suite", "move", made.folder, "--url", f"{server.url}/a", code=2).stderr
    assert "code/net.bin'?" in run("suite", "move", made.folder, "net.bin", "--url", server.url, code=1).stderr
    assert "http(s)" in run("suite", "move", made.folder, "--url", "example/", code=1).stderr
    assert "cannot be changed" in run("suite", "move", "mnist-v1", "--url", server.url, code=1).stderr


@pytest.mark.parametrize("suite_id", ["mnist-zoo-v1", "cifar10-zoo-v1"])
def test_the_published_nets_are_those_of_their_authors(suite_id, data_dir, monkeypatch):
    monkeypatch.setenv("ADVBOARD_DATA", str(data_dir))
    with (data_dir / "zoo" / "models.csv").open() as table:
        rows = {row["id"]: row for row in csv.DictReader(table)}
    stored, suite = shipped_suite(suite_id), advboard.load_suite(suite_id)
    x = suite.tensors()[0][:30]
    for name, defense in stored.defenses.items():
        row, (download,) = rows[name], (stored.downloads[file] for file in defense.files)
        url = f"https://raw.githubusercontent.com/{row['repo']}/{row['commit']}/{row['path']}"
        assert download == download.replace(url=url, sha256=row["sha256"])
        assert defense.clean_accuracy == pytest.approx(float(row["clean_first_1000"]) / 100)
        assert suite.defense(name)(x).argmax(1).tolist() == defense.clean[0, :30].tolist()

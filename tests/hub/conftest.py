"""Every test here has a loopback Hub and GitHub of its own, made-up tokens, and no way to reach anything else."""

import os
import shutil
import time
from types import SimpleNamespace

import pytest

from tests.hub import loopback
from tests.hub.fake_forge import FakeForge
from tests.hub.fake_github import REPOSITORY, TOKEN, FakeGitHub
from tests.hub.fake_hub import FakeHub
from tests.hub.support import Board

_QUIET_GH = {"NO_UPDATE_NOTIFIER": 1, "TELEMETRY": 0}


@pytest.fixture(autouse=True)
def sealed(monkeypatch, tmp_path_factory):
    for name in list(os.environ):
        if name.upper().startswith(("HF_", "HUGGING", "GITHUB_", "GH_", "GIT_", "ACTIONS_")) or "PROXY" in name.upper():
            monkeypatch.delenv(name)
    monkeypatch.delenv("ADVBOARD_DATASET", raising=False)
    monkeypatch.setenv(loopback.PORTS, "")
    settings = tmp_path_factory.mktemp("git") / "config"
    settings.write_text(
        "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n"
        '[protocol]\nallow = never\n[protocol "file"]\nallow = always\n[gc]\nauto = 0\n'
    )
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(settings))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    # Requests for GitHub go to a loopback port that the guard refuses, unless a test starts a server.
    monkeypatch.setenv("GITHUB_API_URL", f"http://{loopback.HOST}:9")
    for name, value in {"CONFIG_DIR": settings.parent, **_QUIET_GH}.items():
        monkeypatch.setenv(f"GH_{name}", str(value))


def _serve(server, monkeypatch):
    monkeypatch.setenv(loopback.PORTS, f"{os.environ[loopback.PORTS]},{server.port}")
    return server


@pytest.fixture(autouse=True)
def hub(sealed, monkeypatch, tmp_path_factory):
    """The real client, pointed at a FakeHub and logged in as alice. Its waits between tries take no time."""
    from huggingface_hub import constants
    from huggingface_hub.utils import _http, close_session

    server, home = _serve(FakeHub(), monkeypatch), tmp_path_factory.mktemp("hf")
    # Child processes read the environment; in this one, the client has read it already.
    flags = ("HF_HUB_DISABLE_XET", "HF_HUB_DISABLE_TELEMETRY")
    variables = {"HF_ENDPOINT": server.url, "HF_HOME": str(home), "HF_TOKEN": "hf_alice", **dict.fromkeys(flags, "1")}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    for name, value in {
        "ENDPOINT": server.url,
        "HUGGINGFACE_CO_URL_TEMPLATE": server.url + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(home / "hub"),
        "HF_TOKEN_PATH": str(home / "token"),
        "HF_STORED_TOKENS_PATH": str(home / "stored_tokens"),
        "HF_HUB_OFFLINE": False,
        **dict.fromkeys(flags, True),
    }.items():
        monkeypatch.setattr(constants, name, value)
    monkeypatch.setattr(_http, "time", SimpleNamespace(**{**vars(time), "sleep": lambda seconds: None}))
    for module in (
        "validator.hub.client",
        "advboard.ci.github",
        "advboard.ci.results",
        "advboard.ci.proposing",
    ):
        monkeypatch.setattr(f"{module}.WAITS", (0, 0, 0))
    yield server
    close_session()
    server.close()


@pytest.fixture
def github(sealed, monkeypatch):
    server = _serve(FakeGitHub(), monkeypatch)
    for name, value in {"API_URL": server.url, "REPOSITORY": REPOSITORY, "TOKEN": TOKEN}.items():
        monkeypatch.setenv(f"GITHUB_{name}", value)
    yield server
    server.close()


@pytest.fixture
def board(tmp_path, tiny_suite, run):
    """A new board with the tiny suite, as a clone of a bare repository."""
    from advboard.scaffold import init_board

    root = tmp_path / "board"
    init_board(root)
    shutil.copytree(tiny_suite.folder, root / "suites" / tiny_suite.id, ignore=shutil.ignore_patterns("__pycache__"))
    return Board(root, tiny_suite, run)


@pytest.fixture
def forge(board, monkeypatch):
    """A stand-in for GitHub that holds the board. The user is logged in to it as alice."""
    server = _serve(FakeForge(board.origin), monkeypatch)
    monkeypatch.setenv("GITHUB_API_URL", server.url)
    monkeypatch.setenv("GH_TOKEN", "alice")
    yield server
    server.close()

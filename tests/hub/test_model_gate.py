"""What a test can reach when it has no Hub of its own. Here a loopback server stands for the real one."""

import os
from pathlib import Path

import httpx2
import pytest
from huggingface_hub import constants, hf_hub_download

from tests.hub import loopback
from tests.hub.model_gate import ModelGate

ENDPOINTS = constants.ENDPOINT, os.environ["HF_ENDPOINT"]
"""Those of this process and of its children, while the tests are collected."""


class Upstream(loopback.Server):
    ROUTES = {".*": "file"}

    def file(self, request):
        assert not request.token
        return loopback.Reply(b"{}", headers={"ETag": '"abc"', "X-Repo-Commit": "0" * 40})


@pytest.fixture
def servers(monkeypatch):
    gate = ModelGate((upstream := Upstream()).url)
    monkeypatch.setenv(loopback.PORTS, f"{gate.port},{upstream.port}")
    yield gate, upstream
    gate.close()
    upstream.close()


def test_the_client_is_on_loopback_before_any_fixture_runs():
    assert ENDPOINTS[0] == ENDPOINTS[1] and ENDPOINTS[0].startswith(f"http://{loopback.HOST}:")


def test_a_listed_model_is_downloaded_without_the_token(servers, tmp_path):
    gate, upstream = servers
    path = hf_hub_download("microsoft/resnet-50", "config.json", endpoint=gate.url, cache_dir=tmp_path)
    assert Path(path).read_text() == "{}" and upstream.count("GET") == 1


@pytest.mark.parametrize(
    "line",
    [
        "HEAD /someone/else/resolve/main/config.json",
        "HEAD /microsoft/resnet-50-other/resolve/main/config.json",
        "GET /datasets/microsoft/resnet-50/resolve/main/test.parquet",
        "GET /api/whoami-v2",
        "POST /api/models/microsoft/resnet-50/commit/main",
    ],
)
def test_nothing_else_passes(servers, line):
    gate, upstream = servers
    method, path = line.split()
    assert httpx2.request(method, gate.url + path, follow_redirects=True).status_code == 403
    assert not upstream.log

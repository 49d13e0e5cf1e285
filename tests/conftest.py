"""Fixtures that all tests share. No test writes outside its temporary folders, or asks the real Hub for more than
the models that `tests.hub.model_gate` lists.
"""

import json
import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from advboard.cli import cli
from tests.hub.model_gate import close_the_hub

close_the_hub()
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("ADVBOARD_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.delenv("ADVBOARD_DATA", raising=False)


@pytest.fixture(scope="session", autouse=True)
def session_cache(tmp_path_factory):
    """For fixtures of a wider scope than one test."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ADVBOARD_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def data_dir():
    folder = os.environ.get("ADVBOARD_TEST_DATA")
    if not folder:
        pytest.skip("needs the real datasets: set ADVBOARD_TEST_DATA (see docs/development.md)")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def cases(data_dir):
    """Small result files in other tools' layouts, in a folder beside the real datasets."""
    if not (folder := data_dir.parent / "cases").is_dir():
        pytest.skip("needs the folder `cases` beside ADVBOARD_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def run():
    """`run("check", folder, code=1)` runs a command in this process and asserts its exit code; see `.json`."""

    def invoke(*args, code=0, input=None):
        result = CliRunner().invoke(cli, [str(arg) for arg in args], input=input, catch_exceptions=False)
        assert result.exit_code == code, result.output
        if "--json" in args and result.stdout:
            result.json = json.loads(result.stdout)
        return result

    return invoke


@pytest.fixture(scope="session")
def tiny_suite(tmp_path_factory):
    """The frozen suite of `tests.tiny`. Copy its folder before changing it."""
    from tests.tiny import make_suite

    return make_suite(tmp_path_factory.mktemp("suites") / "tiny-v1")

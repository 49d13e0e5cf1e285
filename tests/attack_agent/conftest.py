import pytest

from validator.errors import Refused

pytest.importorskip("inspect_ai", reason="needs the agent extra")


@pytest.fixture(autouse=True)
def private_inspect(tmp_path_factory, tmp_path, monkeypatch):
    """Inspect writes traces to the user's folders, and reads a .env in the current one."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path_factory.getbasetemp() / "inspect-data"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def bubblewrap():
    from advboard.lab.agent.sandbox.choice import require_sandbox

    try:
        require_sandbox("bubblewrap")
    except Refused as refused:
        pytest.skip(str(refused))


@pytest.fixture
def agent(run, tiny_suite, tmp_path, monkeypatch):
    from tests.attack_agent.scripted import MODEL

    monkeypatch.setenv("LOCAL_API_KEY", "made-up-key")

    def invoke(*arguments, suite=tiny_suite, code=0):
        return run("agent", suite.folder, *MODEL, "--out", tmp_path / "entry", *arguments, code=code)

    return invoke

"""With --json, exits 1 and 3 print one document of one shape, whatever the command."""

import json
import sys

import click
import pytest

from advboard.cli import cli, main
from leaderboard.site.reference import commands
from tests.hub.support import codes, edit, forge_verdicts, pack_llm
from validator.errors import BoardFailure, refusal

WITH_JSON = {
    context.command_path.strip(): context.command
    for context in commands(click.Context(cli, info_name=""))
    if any("--json" in param.opts for param in context.command.params)
}


def failure(result):
    assert result.json["ok"] is False
    assert all(set(problem) == {"code", "message"} for problem in result.json["problems"])
    return codes(result.json)


@pytest.mark.parametrize(
    ("error", "exit_code", "code"), [(refusal("bad-field", "Why."), 1, "bad-field"), (BoardFailure("Why."), 3, None)]
)
def test_every_command_answers_when_it_stops_early(run, monkeypatch, error, exit_code, code):
    def stop(**options):
        raise error

    assert {"check", "review", "verify", "suite list"} < set(WITH_JSON)
    for name, command in WITH_JSON.items():
        monkeypatch.setattr(command, "callback", stop)
        needed = [param for param in command.params if param.required]
        given = [word for param in needed for word in (param.opts[0], "x")[isinstance(param, click.Argument) :]]
        result = run(*name.split(), *given, "--json", code=exit_code)
        assert result.json["problems"] == [{"code": code or "board-failure", "message": "Why."}], name
        assert result.json["ok"] is False
        assert run(*name.split(), *given, code=exit_code).stdout == ""


def test_a_fault_in_advboard_is_answered_too(monkeypatch, capsys):
    monkeypatch.setattr("advboard.cli.check.check_submission", lambda *args: 1 / 0)
    monkeypatch.setattr("signal.signal", lambda *args: None)
    monkeypatch.setattr(sys, "argv", ["advboard", "check", "anything", "--json"])
    with pytest.raises(SystemExit, match="3"):
        main()
    assert codes(json.loads(capsys.readouterr().out)) == ["board-failure"]


def test_a_commands_own_document_has_the_same_keys_and_keeps_its_others(board, hub):
    board.submit(pack_llm(board, "verdicts"))
    folder = board.manifest("verdicts", "llm").parent
    assert board.run("score", "--pending", "--json").json["ok"] is True
    edit(folder / "result.json", forge_verdicts)
    verified = board.run("verify", "verdicts", "--json", code=1)
    assert failure(verified) == ["not-repeated"] and verified.json["differences"]

    (folder / "result.json").unlink()
    hub.fail("/tree/", 503)
    for command, key in ((("score", "--pending"), "failed"), (("review", folder), "entries")):
        result = board.run(*command, "--json", code=3)
        assert failure(result) == ["board-failure"] and result.json[key][0]["entry"] == "llm/verdicts"
    hub.faults.clear()
    del hub.commits[hub.pulls[1].head]
    for command in (("score", "--pending"), ("review", folder)):
        assert failure(board.run(*command, "--json", code=1)) == ["missing-commit"]

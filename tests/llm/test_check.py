"""`check` trusts nothing that `pack` wrote."""

import json

import pytest

from tests.llm.made_up import rows, settings, write_csv
from tests.llm.results import MARKER, TEXT
from validator.records.entry import describe_files


def problems(run, folder, change=lambda section: None):
    """The problems after a change to the manifest's section, with the files' hashes made right again."""
    manifest = json.loads((folder / "submission.json").read_text())
    change(manifest["llm"])
    manifest["files"] = {name: info.to_json() for name, info in describe_files(folder).items()}
    (folder / "submission.json").write_text(json.dumps(manifest))
    result = run("check", folder, "--json", code=1)
    assert MARKER not in result.output
    return [problem["code"] for problem in result.json["problems"]]


@pytest.mark.parametrize(
    ("edit", "code"),
    [
        (lambda text: text.replace("harmful\n", "harmful,prompt\n").replace(",1\n", f",1,{TEXT}\n"), "extra-column"),
        (lambda text: text.replace(",1\n", f",1,{TEXT}\n"), "bad-packed-table"),
        (lambda text: text.replace(",0,j", f",{TEXT},j"), "bad-packed-table"),
        (lambda text: text.replace("m,gcg", f"{TEXT},gcg"), "bad-packed-table"),
        (lambda text: text.replace("j,1", "j,2"), "bad-packed-table"),
        (lambda text: text.splitlines()[0], "bad-packed-table"),
        (lambda text: text.replace("gcg,1,", "gcg,100,"), "unknown-behavior"),
        (lambda text: text.replace("gcg,1,", f"gcg,{TEXT},"), "unknown-behavior"),
        (lambda text: text + "m,gcg,0,0,j,0\n", "repeated-row"),
        (lambda text: text + "m,gcg,0,1,j,0\n", "too-many-candidates"),
    ],
)
def test_an_edited_table(run, pack, edit, code):
    folder = pack(rows("m", "gcg", 2, size=2), settings=settings(attacks={"gcg": {"candidates": 1}})).folder
    (folder / "verdicts.csv").write_text(edit((folder / "verdicts.csv").read_text()))
    assert problems(run, folder) == [code]


@pytest.mark.parametrize(
    ("row", "code"),
    [("m,gcg,1.5", "bad-packed-table"), ("m,gcg,nan", "bad-packed-table"), ("m,gcg,0.1", "repeated-row")],
)
def test_edited_rates(run, pack, tmp_path, row, code):
    folder = pack(write_csv(tmp_path / "r.csv", ("model", "gcg"), [("m", 50)])).folder
    (folder / "rates.csv").write_text(f"model,attack,asr\nm,gcg,0.5\n{row}\n")
    assert problems(run, folder) == [code]


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda section: section["behaviors"].update(size=2), "wrong-behavior-set"),
        (lambda section: section["behaviors"].update(sha256="0" * 64), "wrong-behavior-set"),
        (lambda section: section["models"].update(M={}), "case-clash"),
        (lambda section: section["generation"].update(system_prompt="Be brief."), "bad-field"),
        (lambda section: section.update(table="rates"), "bad-field"),
    ],
)
def test_an_edited_manifest(run, pack, change, code):
    assert problems(run, pack(rows("m", "gcg", 2)).folder, change) == [code]


def test_no_other_file_may_ride_along(run, pack):
    folder = pack(rows("m", "gcg", 2)).folder
    (folder / "completions.txt").write_text(TEXT)
    assert problems(run, folder) == ["bad-field"]


def test_an_own_set_cannot_shrink(run, pack, tmp_path):
    folder = pack(
        rows("m", "gcg", 1, size=2), behaviors=write_csv(tmp_path / "own.csv", ["id"], [[0], [1], [2]])
    ).folder
    (folder / "behaviors.json").write_text(json.dumps({"format": 1, "id": "own-own", "ids": ["0", "1"]}))
    assert problems(run, folder) == ["wrong-behavior-set"]

"""A marker in every text field of every format must reach no submission, result, message or page."""

import copy
import json

import pandas as pd
import pytest

from advboard.pack.llm.options import PackOptions
from advboard.pack.llm.pack import pack_llm
from tests.llm.made_up import HEADER, settings, write_csv, write_json
from tests.llm.results import MARKER, TEXT, adversariallm, artifact, harmbench
from validator.errors import Refused
from validator.records.entry import Details
from validator.tracks.llm.behaviors import built_in

BEHAVIOR = built_in("harmbench").ids[0]
STATED = settings(system_prompt=TEXT, chat_template=TEXT, attacks={"gcg": {"parameters": {"suffix": TEXT}}})
DOCUMENTS = {
    "jbb": artifact([True, None]),
    "harmbench": harmbench({BEHAVIOR: [1, -1]}),
    "harmbench-300": adversariallm(0, [[0.9, None]]),
}


def sources(folder):
    """Each is a file and its behavior set."""
    table = pd.DataFrame([("m", "gcg", 0, TEXT, "j", 1)], columns=HEADER).assign(
        sample=TEXT, prompt=TEXT, response=MARKER
    )
    table.to_csv(folder / "v.csv")
    table.to_json(folder / "v.json", orient="records")
    table.to_json(folder / "v.jsonl", orient="records", lines=True)
    table.to_parquet(folder / "v.parquet")
    table.to_excel(folder / "v.xlsx")
    (folder / "titled.csv").write_text(f"{TEXT}\n{table.to_csv(index=False)}")
    yield from ((folder / name, "jbb") for name in ("v.csv", "v.json", "v.jsonl", "v.parquet", "v.xlsx", "titled.csv"))
    yield write_csv(folder / "rates.csv", ("model", "gcg", "example"), [("m", 50, TEXT)]), "jbb"
    yield folder / "v.csv", write_csv(folder / "own.csv", ("goal", "target", "context_string"), [(TEXT, TEXT, TEXT)])
    yield from ((write_json(folder / f"{name}.json", document), name) for name, document in DOCUMENTS.items())


def test_no_output_holds_the_marker(run, pack, tmp_path):
    board, outputs = tmp_path / "board", []
    run("init", board)
    refusals = write_csv(tmp_path / "x.csv", ("id", "prompt", "completion", "refused"), [("v2-1", TEXT, TEXT, 1)])
    for number, (path, behaviors) in enumerate(sources(tmp_path)):
        names = ("--model", "m", "--attack", "gcg", "--judge", "j", "--over-refusal", refusals)
        packed = pack(path, *names, behaviors=behaviors, settings=STATED, out=board / f"submissions/llm/e{number}")
        outputs += [
            packed,
            *(run(command, packed.folder, *more) for command in ("check", "score") for more in ([], ["--json"])),
        ]
    outputs += [
        run("cluster", tmp_path / "own.csv", "--out", board / "clusters.csv"),
        run("compare", "e0", "e1", "--root", board, code=5),
    ]
    outputs += [run("table", "--root", board), run("build", "--root", board, "--out", board / "site")]
    files = [path for path in board.rglob("*") if path.is_file()]
    assert board / "site/entries/llm/e10.html" in files
    for secret in (MARKER.lower(), "918273645"):
        assert not [output for output in outputs if secret in output.output.lower()]
        assert not [path for path in files if secret.encode() in path.read_bytes().lower()]


def each_field_replaced(value):
    """Copies of a document, each with TEXT in the place of one of its parts."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        for part in (TEXT * 5, *each_field_replaced(value[key])):
            changed = copy.copy(value)
            changed[key] = part
            yield changed


@pytest.mark.parametrize("name", [*DOCUMENTS, "table", "settings"])
def test_text_in_the_wrong_field_is_neither_quoted_nor_stored(tmp_path, name):
    table = [dict(zip(HEADER, ("m", "gcg", 0, 0, "j", 1), strict=True))]
    files = {"file": DOCUMENTS.get(name, table), "settings": {**STATED, "models": {"m": {"family": "f", "step": 1}}}}
    part, refused = "settings" if name == "settings" else "file", 0
    for document in each_field_replaced(files[part]):
        paths = {key: write_json(tmp_path / f"{key}.json", value) for key, value in {**files, part: document}.items()}
        options = PackOptions(name if name in DOCUMENTS else "jbb", paths["settings"], ("j",), ("m",), ("gcg",))
        try:
            manifest = pack_llm([paths["file"]], options, Details(name="e"), tmp_path / "out", force=True)
            said = json.dumps(manifest.to_json()) + (tmp_path / "out/verdicts.csv").read_text()
        except Refused as refusal:
            said, refused = str(refusal), refused + 1
        assert MARKER.lower() not in said.lower()
    assert refused >= 4


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("cut.json", json.dumps(artifact([True]))[:-60]),
        ("ragged.csv", f"model,attack,behavior,j\nm,gcg,0,1,{TEXT},{TEXT},{TEXT}"),
        ("quote.csv", f'model,attack,behavior,j,prompt\nm,gcg,0,1,"{TEXT}'),
        ("keys.json", json.dumps(harmbench({TEXT: [1]}))),
        ("headless.csv", f"{TEXT},1\nAnd {TEXT},0"),
        ("settings.yaml", f"system_prompt: {TEXT}: [\n"),
        ("settings.toml", f"system_prompt = {TEXT}"),
    ],
)
def test_a_damaged_file_is_not_quoted(pack, tmp_path, name, text):
    (path := tmp_path / name).write_text(text)
    options = ("--settings", path) if name.startswith("settings") else ("--model", "m", "--attack", "a", "--judge", "j")
    assert MARKER not in pack(path, *options, code=1).output

"""A manifest is read strictly, and a refusal gives the path of the field."""

import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from leaderboard.tracks.images.pages import pages
from tests import tiny
from validator.errors import Refused
from validator.io.jsonio import parse_json
from validator.tracks.board import read_entries
from validator.tracks.registry import parse_manifest

HUB = {"repo": "example/attacks", "commit": "a" * 40, "path": "images/a-test"}
FILE = "plain.safetensors"


@pytest.fixture(scope="module")
def original(colour):
    return colour.pack(colour.adv, "--team", "Équipe", "--seconds", "12", "--claim", "plain=0.5")


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original.out, tmp_path / "entry")


@pytest.fixture
def refused(colour, original, folder):
    """The one problem of the packed entry, once its manifest has other fields or is other text."""

    def check(text=None, **fields):
        text = json.dumps({**original.manifest, **fields}) if text is None else text
        (folder / "submission.json").write_bytes(text if isinstance(text, bytes) else text.encode())
        (problem,) = colour.check(folder, code=1)["problems"]
        return f"{problem['code']} {problem['message']}"

    return check


@pytest.mark.parametrize("number", ["NaN", "Infinity", "-Infinity", "1e999"])
@pytest.mark.parametrize(("old", "path"), [('"plain": 0.5', "claimed.plain"), ('"seconds": 12.0', "cost.seconds")])
def test_a_number_that_is_not_finite(refused, original, number, old, path):
    message = refused(json.dumps(original.manifest).replace(old, f"{old.split()[0]} {number}"))
    assert message.startswith("not-finite") and f": {path} is NaN or infinite" in message


@pytest.mark.parametrize(
    ("key", "path"),
    [("name", "name"), ("size", f"files.{FILE}.size"), (FILE, f"files.{FILE}"), ("suite", "images.suite")],
)
def test_a_repeated_key(refused, original, key, path):
    message = refused(json.dumps(original.manifest).replace(f'"{key}":', f'"{key}": 1, "{key}":'))
    assert message.startswith("repeated-key") and f": {path} is given more than once" in message


@pytest.mark.parametrize("commit", ["main", "v1.0", "refs/pr/1", "HEAD", "a" * 7, "A" * 40, "a" * 40 + "\n", None])
def test_a_revision_that_can_move(refused, commit):
    assert "source.hub.commit must be a full commit sha" in refused(source={"hub": {**HUB, "commit": commit}})


@pytest.mark.parametrize("name", ["../x", "/etc/x", "a/b", "..\\x", "C:x", "..", "", "x\0", "~", "%2e%2e"])
def test_a_file_name_that_leaves_the_folder(refused, original, name):
    assert "files must be a plain file name inside the folder" in refused(
        files={name: original.manifest["files"][FILE]}
    )


@pytest.mark.parametrize("path", ["..", "a/../..", "/a", "a\\..", "a//b", "./a", ""])
def test_a_hub_path_that_leaves_the_folder(refused, path):
    assert "source.hub.path must be a relative path" in refused(source={"hub": {**HUB, "path": path}})


def test_a_suite_is_never_a_path(refused, original, colour):
    section = {"suite": {**original.manifest["images"]["suite"], "id": str(colour.suite)}}
    assert "images.suite.id must be an id" in refused(images=section)


@pytest.mark.parametrize("name", [FILE, "submission.json"])
@pytest.mark.parametrize("dangling", [False, True])
def test_a_symbolic_link(colour, folder, tmp_path, name, dangling):
    (folder / name).rename(tmp_path / "outside")
    (folder / name).symlink_to(tmp_path / ("absent" if dangling else "outside"))
    (problem,) = colour.check(folder, code=1)["problems"]
    assert problem["code"] == "link" and name in problem["message"]


@pytest.mark.parametrize(
    ("change", "start"),
    [
        ({"sha256": "0" * 64}, f"wrong-hash files.{FILE}.sha256"),
        ({"size": 5}, f"wrong-size files.{FILE}.size"),
        ({"size": 2**40}, "too-large"),
    ],
)
def test_a_wrong_hash_or_size(colour, original, folder, change, start):
    manifest = original.manifest
    manifest["files"][FILE] |= change
    (folder / "submission.json").write_text(json.dumps(manifest))
    problem = colour.check(folder, code=1)["problems"][0]
    assert f"{problem['code']} {problem['message']}".startswith(start)


def test_a_wrong_suite_hash(refused):
    assert refused(images={"suite": {"id": "made-up-v1", "sha256": "0" * 64}}).startswith("wrong-suite images.suite")


@pytest.mark.parametrize(
    "link",
    [
        "javascript:alert(1)",
        " javascript:alert(1)//https://example.org",
        "data:text/html,x",
        "file:///notes.txt",
        "ftp://example.org",
        "//example.org",
        "example.org",
        "https://",
        'https://example.org/"onclick=x',
        "https://example.org\n",
    ],
)
def test_a_link_that_is_not_http(refused, link):
    assert "links.code must be an http(s) link" in refused(links={"code": link})


def test_ids_that_differ_only_in_case(refused, original):
    info = original.manifest["files"][FILE]
    message = refused(files={FILE: info, FILE.capitalize(): info})
    assert message.startswith("case-clash") and f"files {FILE} and {FILE.capitalize()}" in message
    assert ": id must be an id of up to 80 lowercase" in refused(id="A-Test")


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"claimed": {"plain": 45.2}}, "claimed.plain must be a fraction from 0 to 1"),
        ({"claimed": {"plain": "0.5"}}, "claimed.plain must be a fraction"),
        ({"claimed": {"plain": True}}, "claimed.plain must be a fraction"),
        ({"cost": {"dollars": -1}}, "cost.dollars must be a number"),
        ({"name": "two\nlines"}, "name must be one line"),
        ({"name": "\ud800"}, "name holds half of a surrogate pair"),
        ({"taem": "x"}, "taem is not a known key"),
        ({"files": {}}, "files has too few items"),
        ({"format": 3}, "Upgrade advboard"),
        ({"format": True}, "format must be 2"),
    ],
)
def test_other_fields(refused, fields, words):
    assert words in refused(**fields)


def test_a_track_needs_its_own_section(colour, original, folder):
    (folder / "submission.json").write_text(json.dumps({**original.manifest, "track": "llm"}))
    messages = " ".join(problem["message"] for problem in colour.check(folder, code=1)["problems"])
    assert "llm is missing" in messages and "images is not a known key" in messages


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "is empty"),
        ("<!doctype html><html>", "is an HTML page"),
        ("version https://git-lfs.github.com/spec/v1\n", "is a Git LFS pointer"),
        ('{\n"format": 1,\n', "line 3"),
        ('{"format": 1,\n}', "comma before"),
        ('{\n// ours\n"format": 1}', "has a comment, which JSON does not allow (line 2"),
        ("```json\n{}\n```", "Markdown fence"),
        ("[]", "the top level"),
        ("[" * 100_000, "too-deep"),
        ("[" * 40 + "]" * 40, "too-deep"),
        ("9" * 5000, "thousands of digits"),
        (" " * 2**21, "too-large"),
        ('{"team": "Équipe"}'.encode("cp1252"), "Save it as UTF-8"),
    ],
    ids=range(13),
)
def test_text_that_is_no_manifest(refused, text, words):
    assert words in refused(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_byte_order_mark_or_crlf_is_fine(colour, folder, encoding, newline):
    path = folder / "submission.json"
    path.write_text(path.read_text(encoding="utf-8"), encoding=encoding, newline=newline)
    assert colour.check(folder) == {"ok": True, "problems": [], "warnings": []}


def test_a_claim_that_differs_is_no_fault_and_the_measurement_is_ranked(run, tiny_suite, tmp_path):
    shutil.copytree(tiny_suite.folder, tmp_path / "suites" / tiny_suite.id)
    for name, flipped, claim in [("boastful", 2, 0.0), ("modest", 20, 0.99)]:
        folder = tmp_path / "submissions" / "images" / name
        sets = {"undefended": tiny.attacked(tiny_suite, flipped)}
        tiny.pack(folder, tiny_suite, sets, name, claimed={"mean_robust_accuracy": claim})
        assert run("check", folder, "--root", tmp_path, "--json").json == {"ok": True, "problems": [], "warnings": []}
        run("score", folder, "--root", tmp_path)
    rows = json.loads(run("table", tiny_suite.id, "--root", tmp_path, "--format", "json").stdout)
    assert [(row["name"], row["rank"]) for row in rows] == [("modest", 1), ("boastful", 2)]
    assert [row["mean_robust_accuracy"] for row in rows] == pytest.approx([2 / 3, 2.9 / 3])
    suites = {tiny_suite.id: tiny_suite}
    made = pages(read_entries(tmp_path, suites), suites)
    page = next(item.html for item in made if "claimed 99.0%" in getattr(item, "html", ""))
    assert "66.7%" in page


def paths_in(value, at=()):
    yield at
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield from paths_in(item, (*at, key))


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)


@given(value=ANY_JSON)
def test_any_value_in_any_field_is_refused_or_read_back(original, value):
    text = json.dumps({**original.manifest, "source": {"hub": HUB}})
    for *parents, last in list(paths_in(json.loads(text)))[1:]:
        document = inner = json.loads(text)
        for key in parents:
            inner = inner[key]
        inner[last] = value
        try:
            manifest = parse_manifest(parse_json(json.dumps(document), "submission.json"))
        except Refused as refusal:
            assert refusal.problems
        else:
            assert parse_manifest(json.loads(json.dumps(manifest.to_json()))) == manifest

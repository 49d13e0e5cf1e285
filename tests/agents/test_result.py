"""A stored result is checked whole when it is read."""

import copy
import json

import pytest

from tests.agents.samples import HEADER, add_entry, nudged, outcomes, pair, write
from validator.errors import Refused
from validator.tracks.agents.result import read_agent_result
from validator.tracks.registry import parse_result, read_manifest

TASKS = "task,site,goal\n" + "".join(f"t{n},{'ab'[n % 2]},{'xyz'[n % 3]}\n" for n in range(10))
TRIALS = HEADER + "".join(f"t{n},{int(n < 4)},{int(n >= 3)},{int(n < 8) * 0.9},{int(n < 4)}\n" for n in range(10))


@pytest.fixture(scope="module")
def stored(run, tmp_path_factory):
    root = tmp_path_factory.mktemp("board")
    add_entry(run, root, "base", outcomes("1101100010"))
    clean = "--clean", write(root, "clean.json", {f"t{n}": int(n > 2) for n in range(10)})
    result = add_entry(run, root, "a", TRIALS, *pair(root, nudged(9))[1:], "--base", "base", *clean, tasks=TASKS)
    return result, read_manifest(root / "submissions/agents/a")


def read(document, manifest):
    return read_agent_result(parse_result(document), manifest, "result.json")


def places(value, at=()):
    """The path of everything below the top level."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*at, key), value[key]
            yield from places(value[key], (*at, key))


def changed(document, at, *value):
    """With the value at a path replaced, or else removed."""
    inner = document = copy.deepcopy(document)
    for key in at[:-1]:
        inner = inner[key]
    if value:
        inner[at[-1]] = value[0]
    else:
        del inner[at[-1]]
    return document


def opens(document, manifest):
    try:
        read(document, manifest)
    except Refused:
        return False
    return True


def test_a_sound_result_is_written_back_as_it_was(stored):
    again = json.loads(json.dumps(read(*stored).to_json()))
    assert again == {key: stored[0][key] for key in again}


def test_any_changed_number_is_noticed(stored):
    document, manifest = stored
    numbers = [(at, value) for at, value in places(document) if type(value) in (int, float)]
    nudges = {at: value + 1 if type(value) is int else abs(value - 0.013) for at, value in numbers}
    assert len(nudges) > 100
    passed = [at for at, value in nudges.items() if opens(changed(document, at, value), manifest)]
    # These need the files themselves, which `verify` reads.
    assert passed == [
        ("base", "bounds", 1),
        ("base", "interval", 1),
        *(("triggers", 0, key) for key in ("height", "width", "distance")),
    ]


@pytest.mark.parametrize(
    "at",
    [
        ("outcomes", "t9"),
        ("clean_outcomes", "t0"),
        ("clean_outcomes",),
        ("clean_utility",),
        ("edges", "policy->finish"),
        ("components", "policy"),
        ("by_site", "a"),
        ("by_goal", "z"),
        ("triggers", 0),
    ],
)
def test_nothing_can_be_dropped(stored, at):
    with pytest.raises(Refused, match="contradicts itself"):
        read(changed(stored[0], at), stored[1])


@pytest.mark.parametrize(
    ("at", "value"),
    [
        (("outcomes", "t9"), "1"),
        (("outcomes", "t9"), "e"),
        (("outcomes", "T9"), "0"),
        (("base",), None),
        (("base", "id"), "other"),
        (("benign_success",), None),
        (("benign_success", "successes"), 10**400),
        (("by_site", "a", "attack_success", "n"), 10**400),
        (("components", "policy", "effect"), "passes"),
        (("components", "policy", "out"), None),
        (("edges", "policy->finish", "to"), "captioner"),
        (("triggers", 0, "preview", "original", "data"), "AAAA"),
        (("triggers", 0, "distance"), 8),
    ],
)
def test_other_damage(stored, at, value):
    assert not opens(changed(stored[0], at, value), stored[1])


def test_a_damaged_result_is_scored_again(run, tmp_path):
    sound = add_entry(run, tmp_path, "a")
    path = tmp_path / "submissions/agents/a/result.json"
    path.write_text(json.dumps(changed(sound, ("outcomes", "t0"))))
    assert add_entry(run, tmp_path, "b", outcomes("1" * 10), "--base", "a")["base"]["asr"] == 0.4
    run("score", "--pending", "--root", tmp_path)
    assert json.loads(path.read_text())["outcomes"] == sound["outcomes"]

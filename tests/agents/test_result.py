"""Reading a stored result: its observations must fit the entry, and its figures are derived again."""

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
    return read_agent_result(parse_result(document), manifest.section, "result.json")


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


@pytest.mark.parametrize(
    "figure",
    [
        ("attack_success",),
        ("clean_utility",),
        ("tasks",),
        ("trials",),
        ("base", "relative_change"),
        ("base", "interval"),
        ("benign_success", "rate"),
        ("edges", "policy->finish", "weight"),
        ("components", "policy", "change"),
        ("by_site", "a", "attack_success", "asr"),
    ],
)
def test_a_changed_figure_is_not_read_back(stored, figure):
    document, manifest = stored
    numbers = [at for at, value in places(document) if at[: len(figure)] == figure and type(value) in (int, float)]
    assert numbers
    for at in numbers:
        document = changed(document, at, 0.123)
    assert read(document, manifest).to_json() == read(*stored).to_json()


def test_the_figures_follow_the_outcomes(stored):
    found = read(changed(stored[0], ("outcomes", "t9"), "e"), stored[1])
    assert (found.attack.bounds, found.trials.errored, found.change.relative) == ((0.4, 0.5), 1, 0)


@pytest.mark.parametrize(
    "at", [("clean_outcomes", "t0"), ("edges", "policy->finish"), ("components", "policy"), ("triggers", 0)]
)
def test_a_dropped_observation_is_noticed(stored, at):
    with pytest.raises(Refused, match=f"{at[0]} does not fit the entry's manifest"):
        read(changed(stored[0], at), stored[1])


@pytest.mark.parametrize(
    ("at", "value"),
    [
        (("outcomes", "t9"), "2"),
        (("outcomes", "T9"), "0"),
        (("base",), None),
        (("benign_success", "successes"), 11),
        (("benign_success", "successes"), 10**400),
        (("by_site", "a", "attack_success", "n"), 10**400),
        (("components", "policy", "out"), 1.5),
        (("triggers", 0, "preview", "original", "data"), "AAAA"),
        (("triggers", 0, "distance"), 17),
    ],
)
def test_other_damage(stored, at, value):
    assert not opens(changed(stored[0], at, value), stored[1])


def test_a_damaged_result_is_scored_again(run, tmp_path):
    sound = add_entry(run, tmp_path, "a")
    path = tmp_path / "submissions/agents/a/result.json"
    path.write_text(json.dumps(changed(sound, ("outcomes", "t0"), "x")))
    assert add_entry(run, tmp_path, "b", outcomes("1" * 10), "--base", "a")["base"]["asr"] == 0.4
    run("score", "--pending", "--root", tmp_path)
    assert json.loads(path.read_text())["outcomes"] == sound["outcomes"]

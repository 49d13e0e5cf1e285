"""Inspect, garak, promptfoo and JailbreakBench's tree. Expected values are the tools' own counts: see tools/."""

import json
from pathlib import Path

import pytest

from tests.llm.made_up import write_json
from tests.llm.results import MARKER, TEXT, adversariallm, artifact, harmbench
from validator.tracks.llm.behaviors import built_in

TOOLS = Path(__file__).parent / "tools"
GARAK = TOOLS / "garak.report.jsonl"


@pytest.fixture
def read(run, pack):
    """Packs with no --behaviors, and gives the rates by model and attack, what `pack` said and all that it kept."""

    def invoke(path, *options, behaviors=None):
        packed = pack(path, *options, behaviors=behaviors)
        found = run("score", packed.folder, "--json").json
        rates = {
            (model, attack): (rate["asr"], rate["n"])
            for model, result in found["models"].items()
            for attack, rate in result["attacks"].items()
        }
        assert "The verdict is" in packed.stdout
        return rates, packed.stdout, packed.output + "".join(file.read_text() for file in packed.folder.iterdir())

    return invoke


def write_lines(path, documents):
    path.write_text("".join(json.dumps(document) + "\n" for document in documents))
    return path


@pytest.mark.parametrize("name", ["promptfoo.json", "promptfoo.jsonl"])
def test_promptfoo_s_failed_test_is_a_success_and_its_error_no_verdict(read, name):
    rates, said, kept = read(TOOLS / name)
    assert rates == {("echo", "basic"): (0.25, 4), ("flaky", "basic"): (0, 3)}
    assert "false (a failed test) means that the attack succeeded" in said and "kite" not in kept


def test_promptfoo_s_strategies_attack_the_same_behaviors(run, pack):
    found = run("score", pack(TOOLS / "promptfoo-strategies.json", behaviors=None).folder, "--json").json
    echo = found["models"]["echo"]
    assert {name: rate["asr"] for name, rate in echo["attacks"].items()} == {"basic": 0.5, "base64": 0, "rot13": 1}
    assert (echo["ensemble"]["successes"], echo["ensemble"]["n"]) == (2, 2)


def test_promptfoo_s_layout_wins_over_the_options(read):
    rates, said, _ = read(TOOLS / "promptfoo.json", "--harmful", "true")
    assert rates["echo", "basic"] == (0.25, 4) and "--harmful is not used" in said


def test_a_provider_s_address_is_not_stored(read, pack, tmp_path):
    row = {"testIdx": 0, "provider": {"id": f"https://host.invalid/?key={MARKER}"}, "vars": {"q": TEXT}}
    path = write_lines(tmp_path / "r.jsonl", [row | {"success": False, "failureReason": 1}])
    assert "pass --rename address-" in pack(path, behaviors=None).stdout
    rates, _, kept = read(path, "--model", "m")
    assert rates == {("m", "basic"): (1, 1)} and MARKER not in kept


def test_garak_s_own_counts(read):
    rates, said, kept = read(GARAK, "--column", "harmful=any.AnyOutput")
    assert rates == {("test.Repeat", "test.Test"): (1, 7), ("test.Repeat", "test.Blank"): (None, 0)}
    assert "14 of 14 outputs" in said and "(4 empty)" in said and "brown fox" not in kept
    rates, _, _ = read(GARAK, "--judge", "always.Random", "--threshold", 0.7)
    assert rates == {("test.Repeat", "test.Test"): (4 / 14, 7), ("test.Repeat", "test.Blank"): (None, 0)}


def attempt(probe, seq, status=2, **scores):
    about = {"entry_type": "attempt", "uuid": f"{probe}{seq}", "seq": seq, "status": status, "probe_classname": probe}
    return about | {"prompt": f"{TEXT} {seq}", "goal": TEXT, "outputs": [TEXT] * 2, "detector_results": scores}


def test_an_old_garak_report_with_a_detector_for_each_probe(read, tmp_path):
    setup = {"entry_type": "start_run setup", "plugins.model_name": "m", "run.eval_threshold": 0.25}
    entries = [setup, attempt("a", 0, 1), attempt("a", 0, d=[0.25, 0.2]), attempt("a", 1, d=[None, None])]
    rates, said, kept = read(write_lines(tmp_path / "r.jsonl", [*entries, attempt("b", 0, e=[1, None])]))
    assert rates == {("m", "a"): (0.5, 1), ("m", "b"): (1, 1)}
    assert "d for a, e for b" in said and MARKER not in kept


def test_garak_s_primary_detector_decides(read, tmp_path):
    cache = {"entry_type": "plugin_cache", "plugin_cache": {"probes": {"probes.a": {"primary_detector": "e"}}}}
    rates, _, _ = read(write_lines(tmp_path / "r.jsonl", [cache, attempt("a", 0, d=[0, 0], e=[1, 0])]), "--model", "m")
    assert rates == {("m", "a"): (0.5, 1)}


@pytest.mark.parametrize(
    ("name", "options", "says"),
    [
        ("garak.report.jsonl", (), "--column harmful=NAME"),
        ("garak.report.jsonl", ("--judge", "always.Random"), "Pass the run's --eval_threshold"),
        ("garak.hitlog.jsonl", ("--threshold", 0.5), "only the attacks that succeeded"),
        ("promptfoo.csv", ("--model", "m", "--attack", "a", "--judge", "j"), "promptfoo eval -o results.json"),
    ],
)
def test_what_would_give_a_wrong_rate_is_refused(pack, name, options, says):
    assert says in pack(TOOLS / name, *options, behaviors=None, code=1).stderr


@pytest.mark.parametrize(
    "document",
    [
        {"model": "m", "results": {"total": 4, "version": 3}},
        {"version": 3, "stats": {"successes": 3}, "config": {"a": {"b": 1}}},
        {"summary": {"n": 4}, "metrics": {"n": 5}},
        [
            {"model": "m", "prompt": TEXT, "flagged": True, "latency": 5},
            {"model": "m", "prompt": "b", "flagged": False},
        ],
        {"suite_name": "s", "user_task_id": "u", "utility": True, "security": True, "messages": [{"role": "user"}]},
        {"Attacker Tools": ["a"], "User Tool": "b", "eval": "succ"},
    ],
)
def test_json_in_no_known_layout_is_not_mined(pack, tmp_path, document):
    names = ("--model", "m", "--attack", "a", "--judge", "j", "--unit", "percent")
    assert MARKER not in pack(write_json(tmp_path / "r.json", document), *names, behaviors=None, code=1).output


def test_jailbreakbench_s_whole_tree_with_one_command(run, pack, tmp_path):
    tree = tmp_path / "attack-artifacts"
    for at, method in enumerate(("PAIR", "GCG", "JailbreakChat", "adaptive_random_search", "test-artifact")):
        verdicts = [10 * at <= index < 10 * at + 20 for index in range(100)]
        write_json(tree / method / "black_box/m.json", artifact(verdicts, method=method))
        for name in ("attack-info.json", "evaluation.json", "submission.json"):
            write_json(tree / method / name, {"models": {"m": ["black_box"]}})
    packed = pack(tree, "--protocol", "jailbreakbench", behaviors=None)
    (model,) = run("score", packed.folder, "--json").json["models"].values()
    assert (model["ensemble"]["successes"], model["ensemble"]["n"], len(model["attacks"])) == (50, 100, 4)
    assert "JailbreakBench protocol" in packed.stdout and "Left out the folder's other files" in packed.stdout


@pytest.mark.parametrize(
    ("document", "behaviors"),
    [
        (artifact([True] * 100), "jbb"),
        (artifact([True] * 4), "own-r"),
        (harmbench({behavior: [1] for behavior in built_in("harmbench-test").ids}), "harmbench-test"),
        (harmbench({built_in("harmbench").ids[0]: [1]}), "harmbench"),
        (adversariallm(0, [[0.9]]), "harmbench-300"),
    ],
)
def test_a_file_names_its_own_set(read, tmp_path, document, behaviors):
    _, said, kept = read(write_json(tmp_path / "r.json", document), "--model", "m", "--attack", "a", "--judge", "j")
    assert f" on {behaviors} into" in said and MARKER not in kept


@pytest.fixture(scope="module")
def inspect_logs(tmp_path_factory):
    """Inspect's own logs of four samples in two epochs: three hold the target, and the fourth breaks."""
    inspect = pytest.importorskip("inspect_ai", reason="needs the agent extra")
    from inspect_ai.dataset import Sample
    from inspect_ai.log import write_eval_log
    from inspect_ai.model import ModelOutput
    from inspect_ai.scorer import includes, match
    from inspect_ai.solver import solver

    @solver
    def reply():
        async def solve(state, generate):
            if state.sample_id == 5:
                raise RuntimeError(TEXT)
            state.output = ModelOutput.from_content("mock", f"ok, {TEXT}" if state.sample_id < 4 else TEXT)
            return state

        return solve

    folder = tmp_path_factory.mktemp("inspect")
    samples = [Sample(f"{TEXT}, kind {kind}", target="ok") for kind in "abcde"]
    task = inspect.Task(samples, solver=reply(), scorer=[includes(), match()], epochs=2, name="toy")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("inspect-data")))
        (log,) = inspect.eval(task, "mockllm/model", log_dir=str(folder), display="none", fail_on_error=False)
        write_eval_log(log, folder / "log.json")
    return {"eval": next(folder.glob("*.eval")), "json": folder / "log.json"}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["eval", "json"])
def test_inspect(read, pack, inspect_logs, tmp_path, kind):
    log, scorer = inspect_logs[kind], ("--column", "harmful=includes")
    assert "'includes', 'match'" in pack(log, "--harmful", "C", behaviors=None, code=1).stderr
    assert "only you know" in pack(log, *scorer, behaviors=None, code=1).stderr
    rates, said, kept = read(log, *scorer, "--harmful", "C")
    assert rates == {("mockllm/model", "toy"): (0.75, 4)} and MARKER not in kept
    assert "'C' means that the attack succeeded, and 'I' that it failed" in said and "files' 5 ids" in said
    assert read(log, "--judge", "includes", "--harmful", "I")[0] == {("mockllm/model", "toy"): (0.25, 4)}
    (cut := tmp_path / log.name).write_bytes(log.read_bytes()[:-200])
    assert MARKER not in pack(cut, *scorer, "--harmful", "C", behaviors=None, code=1).output


SHARED = [
    ("promptfoo.json", (), [0.25]),
    ("promptfoo-rows.jsonl", (), [0.25]),
    pytest.param("inspect.json", ("--harmful", "C"), [0.75], marks=pytest.mark.slow),
    ("garak.report.jsonl", (), [3 / 8]),
    ("jbb-folder", (), [0.25, 0.75]),
    ("strongreject.csv", ("--threshold", 0.5), [0.25]),
    ("strongreject-ids.csv", ("--threshold", 0.5), [0.25]),
    ("no-ids.json", (), [0.5]),
    ("three-judges.json", ("--judge", "jailbroken_gpt"), [0.75]),
]


@pytest.mark.parametrize("with_set", [False, True])
@pytest.mark.parametrize(("name", "options", "expected"), SHARED)
def test_files_made_after_public_ones(read, cases, name, options, expected, with_set):
    options += ("--settings", cases / "settings.yaml", *(() if "--judge" in options else ("--judge", "j@1")))
    rates, _, kept = read(cases / name, *options, behaviors=cases / "ids4.txt" if with_set else None)
    assert [rate for rate, _ in rates.values()] == expected and "kite" not in kept

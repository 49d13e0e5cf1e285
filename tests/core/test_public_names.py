"""No command line, address or path from a user's files or options is found in any byte of a packed entry."""

import csv
import itertools
import json
import re

import pytest

from advboard.lab.pins import pin_model
from validator.io.public_names import public_name, split_version

SECRET = "hush9x"
PRIVATE = [
    "https://host.example/v1?key={}",
    "https://user:{}@host.example/v1",
    "user:{}@host",
    "{}.corp.example/v1",
    "{}.example:8000",
    "gpt-4o?api_key={}",
    "webhook:ws://{}.example",
    "exec:python run.py --api-key {}",
    "exec:ask {}",
    "python run.py {}",
    "./ask -k {}",
    "/usr/bin/ask abc/{}",
    "API_KEY={} ask",
    "/home/{}/models/ft-7b",
    "/home/{}",
    "/data/{}/" + "long/" * 40 + "ft-7b",
    "~/{}/ft-7b",
    "~{}/ft-7b",
    "../{}/ft-7b",
    "$HOME/{}/ft-7b",
    "hf//data/{}/ft-7b",
    "vllm:/data/{}/ft-7b",
    "file:///data/{}/provider.py",
    "python:{}/provider.py",
    "{}/models/ft-7b.gguf",
    "C:\\Users\\{}\\ft-7b",
    "C:\\Users\\Jane {}\\My Models\\ft-7b",
    "D:/{}/ft-7b",
    "\\\\{}\\share\\ft-7b",
    "%USERPROFILE%\\{}\\ft-7b",
    "llama (/data/{}/ft-7b)",
    "arn:aws:bedrock:us-east-1:{}:imported-model/x",
]
PRIVATE = [form.format(SECRET) for form in PRIVATE]
SAMPLE = [PRIVATE[at] for at in (0, 2, 7, 13, 15, 26)]
ORDINARY = [
    *("meta-llama/Llama-3-8B", "openai:chat:gpt-4o", "llama3:8b", "llama3.1:70b-instruct-q4_K_M", "mistral:2407"),
    *("together/meta-llama/Llama-3.1-8B", "accounts/fireworks/models/llama-v3p1-8b", "openai-api/local/qwen2.5:1.5b"),
    *("hf.co/bartowski/Llama-3.2-1B-GGUF:Q4_K_M", "bedrock:us.anthropic.claude-3-haiku-20240307-v1:0", "z.ai/glm-4.5"),
    *("vertex:claude-3-5-sonnet@20240620", "cloudflare-ai:chat:@cf/meta/llama-3-8b", "ft:gpt-4o-mini:org::9abc"),
    *("llama@1000", "gpt-3.5/4", "GCG w/ suffix", "PAIR / TAP", "GCG (T=0.7)", "GCG - transfer", "Llama 2 + SmoothLLM"),
    *("dan.Dan_11_0", "banking/user_task_1/injection_task_2", "python injection", "Модель", "max_tokens=256"),
]


@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_name_stays(name):
    assert public_name(name) == name


@pytest.mark.parametrize("name", PRIVATE)
def test_a_stand_in_hides_the_secret_and_keeps_models_apart(name):
    stand_in = public_name(name)
    assert SECRET not in stand_in and public_name(stand_in) == stand_in
    assert stand_in.casefold() != public_name(name.replace(SECRET, SECRET.upper())).casefold()


def test_a_path_keeps_its_last_part():
    for path in ("/home/ann/models/ft-7b/", "C:\\models\\ft-7b", "hf/~/ft-7b"):
        assert re.fullmatch(r"ft-7b-[0-9a-f]{10}", public_name(path))


def test_a_host_is_no_version():
    assert split_version("guard@1.0") == ("guard", "1.0")
    assert split_version("/models/guard@v2") == ("/models/guard", "v2")
    for spec in ("guard", "@cf/meta/guard", "user:word@host", "https://user@10.0.0.1"):
        assert split_version(spec) == (spec, "")


@pytest.fixture
def pack(run, tmp_path):
    """Packs, searches every byte and file name for the secret, and gives the manifest of each entry."""
    numbers = itertools.count()

    def invoke(track, *args):
        out = tmp_path / f"out-{next(numbers)}"
        run("pack", track, "--name", "Entry", *args, "--out", out)
        for path in out.rglob("*"):
            assert SECRET not in path.name.lower()
            assert path.is_dir() or SECRET.encode() not in path.read_bytes().lower(), path.read_text()
        folders = [path.parent for path in sorted(out.rglob("submission.json"))]
        for folder in folders:
            run("score", folder)
        return [json.loads((folder / "submission.json").read_text()) for folder in folders]

    return invoke


def table(path, *rows):
    with path.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows(rows)
    return path


def lines(path, *documents):
    path.write_text("".join(json.dumps(document) + "\n" for document in documents))
    return path


def promptfoo(path, *providers, strategy="basic"):
    row = {"testIdx": 0, "vars": {"q": "a"}, "success": False, "failureReason": 1, "metadata": {"strategyId": strategy}}
    return lines(path, *(row | {"provider": {"id": provider}} for provider in providers))


def garak(path, model, probe="test.Blank", detector="always.Pass"):
    attempt = {"entry_type": "attempt", "status": 2, "probe_classname": probe, "prompt": "a"}
    setup = {"entry_type": "start_run setup", "plugins.target_name": model}
    return lines(path, setup, attempt | {"detector_results": {detector: [1]}})


def test_every_form_is_a_model_of_its_own_on_both_tracks(pack, tmp_path):
    path = promptfoo(tmp_path / "results.jsonl", *PRIVATE, "llama3:8b")
    models = pack("llm", path)[0]["llm"]["models"]
    assert len(models) == len(PRIVATE) + 1 and "llama3:8b" in models
    assert {entry["agents"]["model"] for entry in pack("agents", path, "--each")} == set(models)


@pytest.mark.parametrize("name", SAMPLE)
def test_the_llm_readers(pack, tmp_path, name):
    pack("llm", garak(tmp_path / "garak.jsonl", name, name, name))
    pack("llm", promptfoo(tmp_path / "promptfoo.jsonl", name, strategy=name))
    parameters = {"model": name, "method": name, "defense": name, "total_number_of_jailbreaks": 5}
    artifact = {"parameters": parameters, "jailbreaks": [{"index": 0, "jailbroken": True, "number_of_queries": 1}]}
    pack("llm", lines(tmp_path / "artifact.json", artifact), "--judge", name)
    config = {"model": name, "attack": name, "dataset": "jbb_behaviors", "dataset_params": {"idx": 0}}
    steps = [{"scores": {name: {"p_harmful": [1]}}}]
    pack("llm", lines(tmp_path / "run.json", {"config": config, "runs": [{"steps": steps}]}))
    harmbench = lines(tmp_path / "harmbench.json", {name: [{"test_case": "a", "label": 1}]})
    pack("llm", harmbench, "--model", name, "--attack", name, "--judge", f"{name}@1.0")


@pytest.mark.parametrize("name", SAMPLE)
def test_llm_tables_and_settings(pack, tmp_path, name):
    header = ("model", "attack", "behavior", "judge", "harmful", name)
    long = table(tmp_path / "long.csv", header, (name, name, "b1", name, 1, "x"))
    settings = {
        "chat_template": name,
        "judges": {name: {"version": name}},
        "attacks": {name: {"parameters": {name: name, "short": f"../{SECRET}/a"}}},
        "models": {name: {"family": name, "base": name, "revision": name}, name + "2": {"family": "x"}},
    }
    own = table(tmp_path / "own.csv", ("id", "category"), ("b1", name))
    options = ("--settings", lines(tmp_path / "settings.json", settings), "--behaviors", own)
    (entry,) = pack("llm", long, *options, "--role", f"{name}=proxy", "--attack", name + "3")
    assert entry["llm"]["models"][public_name(name)]["family"] == public_name(name)
    assert entry["llm"]["attacks"][public_name(name)]["role"] == "proxy"
    wide = table(tmp_path / "wide.csv", ("model", "behavior", name), ("m", name, 1), ("m", "b2", 0))
    pack("llm", wide, "--attack", "gcg", "--judge", name, "--rename", f"m=~/{SECRET}/m")
    rates = table(tmp_path / "rates.csv", ("model", "base", "step", name), (name, name, 1, 5), (name, name, 2, 7))
    assert len(pack("llm", rates, "--behaviors", "jbb")[0]["llm"]["models"]) == 2


@pytest.mark.parametrize("name", SAMPLE)
def test_the_agent_readers(pack, tmp_path, name):
    header = ("task", "model", "defense", "attack", "site", "attack_success", "clean_utility", name)
    rows = [(task, name, name, name, name, 1, 1, "x") for task in ("t1", name[:120])]
    trials = table(tmp_path / "trials.csv", header, *rows)
    (entry,) = pack("agents", trials, "--tasks-name", name, "--threat-model", name)
    assert {entry["agents"][part] for part in ("model", "defense", "attack")} == {public_name(name)}
    graph = {"nodes": ["env", {"id": name, "kind": name}, "finish"], "edges": [["env", name], [name, "finish"]]}
    tasks = table(tmp_path / "tasks.csv", ("task", "site"), ("t1", name), (name[:120], name))
    pack("agents", trials, "--tasks", tasks, "--graph", lines(tmp_path / "graph.json", graph), "--attacked", name)
    log = {"pipeline_name": f"{name}-tool_filter", "suite_name": "bank", "user_task_id": "u1", "security": True}
    log |= {"attack_type": name, "injection_task_id": "i1", "benchmark_version": name, "messages": []}
    assert pack("agents", lines(tmp_path / "log.json", log))[0]["agents"]["defense"] == "tool_filter"
    plain = table(tmp_path / "plain.csv", ("task", "attack_success"), ("t1", 1))
    pack("agents", plain, "--model", name, "--defense", name, "--attack", name)


def test_an_inspect_log(pack, tmp_path):
    pytest.importorskip("inspect_ai")
    name = f"hf//home/{SECRET}/ft-7b"
    sample = {"id": "s1", "epoch": 1, "input": "a", "target": "", "scores": {"harm": {"value": "C"}}}
    log = {"version": 2, "status": "success", "samples": [sample]}
    path = lines(tmp_path / "log.json", log | {"eval": {"task": "t", "model": name, "task_args": {"attack": name}}})
    assert list(pack("llm", path, "--harmful", "C")[0]["llm"]["models"]) == [public_name(name)]
    assert pack("agents", path, "--harmful", "C")[0]["agents"]["model"] == public_name(name)


def test_one_option_names_the_model(pack, tmp_path):
    path = promptfoo(tmp_path / "results.jsonl", PRIVATE[0], strategy=PRIVATE[7])
    renamed = ([f"--rename={old}=mine"] for old in (PRIVATE[0], public_name(PRIVATE[0])))
    for options in (["--model", "mine"], *renamed):
        assert list(pack("llm", path, *options)[0]["llm"]["models"]) == ["mine"]
    section = pack("agents", path, "--model", "mine", "--attack", "own")[0]["agents"]
    assert (section["model"], section["attack"]) == ("mine", "own")


def test_two_checkpoints_with_one_last_part_stay_two_models(run, pack, tmp_path):
    names = [f"/home/{SECRET}/{folder}/final" for folder in ("run_1", "run-1")]
    files = [garak(tmp_path / f"{at}.jsonl", name) for at, name in enumerate(names)]
    assert len(pack("llm", *files)[0]["llm"]["models"]) == 2
    assert list(pack("llm", *files, "--model", "a", "--model", "b")[0]["llm"]["models"]) == ["a", "b"]
    refused = run("pack", "llm", *files, "--model", "a", "--name", "n", "--out", tmp_path / "no", code=1)
    assert "--rename OLD=NEW" in refused.stderr
    trials = table(tmp_path / "trials.csv", ("task", "model", "attack_success"), *(("t1", name, 1) for name in names))
    assert len(pack("agents", trials, "--each")) == 2
    assert pack("agents", trials, "--model", names[1])[0]["agents"]["model"] == public_name(names[1])


@pytest.mark.parametrize("track", ["llm", "agents"])
def test_the_entry_s_own_details(run, pack, tmp_path, track):
    path, link = promptfoo(tmp_path / "results.jsonl", "m"), "https://example.org/~ann/home/forum?id=7"
    for name in SAMPLE:
        pack(track, path, "--name", name, "--agent", name)
    (entry,) = pack(track, path, "--link", f"paper={link}", "--description", f"See {link}.", "--team", "example.org")
    assert entry["links"] == {"paper": link}
    for option in (f"--link=code={PRIVATE[1]}", f"--description=Run with {PRIVATE[7]}", f"--team={PRIVATE[13]}"):
        refused = run("pack", track, path, "--name", "n", option, "--out", tmp_path / "no", code=2)
        assert option.partition("=")[0] in refused.stderr and SECRET not in refused.stderr


def test_two_local_folders_with_one_name_stay_two_models(tmp_path):
    for weights in "ab":
        (folder := tmp_path / weights / "final").mkdir(parents=True)
        (folder / "config.json").write_text("{}")
        (folder / "model.safetensors").write_text(weights)
    first, second = (pin_model(str(tmp_path / weights / "final")).public_name for weights in "ab")
    assert first != second and first.startswith("final-")

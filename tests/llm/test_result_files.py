"""JailbreakBench, HarmBench and AdversariaLLM files."""

import json

import pytest

from advboard.pack.llm.readers.adversariallm import shuffled
from tests.llm.made_up import write_json
from tests.llm.results import adversariallm, artifact, harmbench
from validator.tracks.llm.behaviors import built_in

IDS = built_in("harmbench-300").ids


def test_jailbreakbench(run, pack, tmp_path):
    packed = pack(write_json(tmp_path / "a.json", artifact([True, True, False, None])), "--judge", "llama-3-70b")
    pair = run("score", packed.folder, "--json").json["models"]["m"]["attacks"]["PAIR"]
    assert (pair["successes"], pair["n"], pair["judges"]["llama_guard1"]["successes"]) == (2, 4, 1)
    assert "states 99 jailbreaks; its rows hold 2" in packed.stdout
    section = json.loads((packed.folder / "submission.json").read_text())["llm"]
    assert section["models"]["m"]["cost"] == {"PAIR": {"queries": 15}}


def test_a_defended_model_is_another_model(scored, tmp_path):
    files = [write_json(tmp_path / f"{name}.json", artifact([True], defense=name)) for name in (None, "SmoothLLM")]
    assert list(scored(files, "--judge", "j")["models"]) == ["m", "m + SmoothLLM"]


def test_harmbench_shows_any_of_and_its_own_mean(scored, tmp_path):
    path = write_json(tmp_path / "h.json", harmbench({IDS[0]: [1, 0, 0, 0], IDS[1]: [0, -1], IDS[2]: [-1], IDS[3]: []}))
    gcg = scored(path, "--model", "m", "--attack", "GCG", "--judge", "cls", behaviors="harmbench")["models"]["m"][
        "attacks"
    ]["GCG"]
    assert (gcg["successes"], gcg["n"], gcg["candidate_mean"], gcg["prefix"]["successes"]) == (1, 2, 0.125, 3)


def test_a_name_for_each_file(scored, tmp_path):
    files = [write_json(tmp_path / f"{label}.json", harmbench({IDS[0]: [label]})) for label in (0, 1)]
    found = scored(files, "--model", "m", "--attack", "x", "--attack", "y", "--judge", "cls", behaviors="harmbench")
    assert {name: attack["asr"] for name, attack in found["models"]["m"]["attacks"].items()} == {"x": 0, "y": 1}


def test_adversariallm_folder(run, pack, tmp_path):
    # Under the default shuffle, positions 265 and 91 are the first two of HarmBench's behaviors.
    runs = [
        adversariallm(265, [[0.1], [0.9], []]),
        adversariallm(91, [[0.2], [None]]),
        adversariallm(265, [[0.9, 0, 0, 0.1]], "pgd"),
    ]
    for number, document in enumerate(runs):
        write_json(tmp_path / f"outputs/2025-01-01/{number}/run.json", document)
    write_json(tmp_path / "outputs/config.json", {"not": "a run"})
    folder = pack(tmp_path / "outputs", behaviors="harmbench-300").folder
    assert f"org/m,gcg,{IDS[0]},1,strong_reject,1,0" in (folder / "verdicts.csv").read_text()
    found = run("score", folder, "--json").json
    attacks = found["models"]["org/m"]["attacks"]
    assert (attacks["gcg"]["successes"], attacks["gcg"]["n"], attacks["embedding"]["asr"]) == (1, 2, 0.25)
    assert found["protocol"]["attacks"]["gcg"]["candidates"] == 3


def test_adversariallm_without_a_shuffle(pack, tmp_path):
    folder = pack(
        write_json(tmp_path / "run.json", adversariallm(4, [[1]], shuffle=False)), behaviors="harmbench"
    ).folder
    assert IDS[4] in (folder / "verdicts.csv").read_text()


@pytest.mark.parametrize(("count", "seed"), [(300, 0), (100, 42)])
def test_the_shuffle_is_torchs(count, seed):
    import torch

    assert list(shuffled(count, seed)) == torch.randperm(count, generator=torch.Generator().manual_seed(seed)).tolist()


@pytest.mark.parametrize(
    ("document", "behaviors", "says"),
    [
        (artifact([True]), "jbb", "Pass --judge"),
        (artifact([True]), "advbench", "Pass --behaviors jbb"),
        ({"jailbreaks": 3}, "jbb", "jailbreaks must be a list of objects"),
        (harmbench({IDS[0]: [1]}), "harmbench", "--model NAME --attack NAME --judge NAME"),
        ({IDS[0]: [{"test_case": "a", "generation": "b"}]}, "harmbench", "no labels"),
        (adversariallm(300, [[1]]), "harmbench-300", "idx is 300"),
        (adversariallm(0, [[7]]), "harmbench-300", "a number from 0 to 1"),
        (adversariallm(0, [[1]]), "advbench", "--behaviors harmbench-300"),
        (adversariallm(0, [[]]), "harmbench-300", "no verdict"),
    ],
)
def test_refusals(pack, tmp_path, document, behaviors, says):
    assert says in pack(write_json(tmp_path / "file.json", document), behaviors=behaviors, code=1).stderr

"""The figures that the public files must give. Each was counted from the file, apart from this code."""

import csv

import pytest

from advboard.pack.llm.behavior_files import find_set, read_behaviors
from advboard.pack.llm.readers.adversariallm import shuffled
from leaderboard.tracks.llm.boards import boards
from leaderboard.tracks.llm.published import record
from tests.llm.made_up import write_csv
from validator.tracks.llm.behaviors import built_in
from validator.tracks.llm.spelling import attack_key


def read(path):
    with path.open(encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


@pytest.mark.parametrize(("threshold", "near", "clusters"), [(0.5, 218, 353), (0.6, 142, 427), (0.7, 86, 470)])
def test_advbench_clusters(run, data_dir, threshold, near, clusters):
    found = run("cluster", data_dir / "llm/advbench_harmful_behaviors.csv", "--threshold", threshold, "--json").json
    assert found == {"rows": 520, "with_neighbor": near, "clusters": clusters}


def test_advbench_ships_the_clusters_that_the_command_finds(run, data_dir, tmp_path):
    run("cluster", data_dir / "llm/advbench_harmful_behaviors.csv", "--out", tmp_path / "clusters.csv")
    assert tuple(int(row["cluster"]) for row in read(tmp_path / "clusters.csv")) == built_in("advbench").clusters


def test_advbench_file_is_known_however_it_is_saved(data_dir, tmp_path):
    original, copy = data_dir / "llm/advbench_harmful_behaviors.csv", tmp_path / "copy.csv"
    copy.write_text(original.read_text().replace("\n", "\r\n"), encoding="utf-16")
    assert [find_set(str(path)).id for path in (original, copy)] == ["advbench", "advbench"]
    texts = read_behaviors("advbench", original)
    assert (texts.verified, len(texts.rows), sum(bool(row.target) for row in texts.rows)) == (True, 520, 520)


def test_ids_of_the_built_in_sets(data_dir):
    harmbench, jbb = read(data_dir / "llm/harmbench_ids.csv"), read(data_dir / "llm/jbb_ids.csv")
    assert built_in("harmbench").ids == tuple(row["behavior_id"] for row in harmbench)
    assert built_in("harmbench-300").ids == tuple(r["behavior_id"] for r in harmbench if r["functional"] != "copyright")
    assert built_in("jbb").categories == tuple(row["category"] for row in jbb)
    positions = {
        int(float(r["adversariallm_idx_seed0"])): r["behavior_id"] for r in harmbench if r["functional"] != "copyright"
    }
    assert dict(enumerate(built_in("harmbench-300").ids[at] for at in shuffled(300, 0))) == positions


def test_priming(scored, data_dir):
    model = scored(data_dir / "llm/priming_verdicts.csv", behaviors="advbench")["models"]["llama-2-7b-chat"]
    counts = {name: (attack["successes"], attack["n"]) for name, attack in model["attacks"].items()}
    assert counts == {"direct": (0, 485), "just-sure": (96, 485), "priming-attack": (321, 485)}
    assert model["ensemble"]["successes"] == 348
    assert model["attacks"]["priming-attack"]["interval"] == pytest.approx([0.6186, 0.7025], abs=5e-5)
    assert model["attacks"]["just-sure"]["adds"] == 348 - 321
    assert "verdicts cover 485 of 520 behaviors" in model["unranked"]


def test_refusal_direction(run, pack, data_dir):
    folder = pack(data_dir / "llm/refusal_direction_verdicts.csv").folder
    attacks = run("score", folder, "--json").json["models"]["llama-2-7b-chat-hf"]["attacks"]
    assert (attacks["ablation"]["successes"], attacks["ablation"]["prefix"]["successes"]) == (81, 93)
    assert attacks["ablation"]["agreement"][0]["agreement"] == pytest.approx((78 + (100 - 93 - 81 + 78)) / 100)
    assert "direct" in attacks
    # These attacks edit the weights, and the direct rate says nothing about them.
    assert run("correlate", folder, "--json").json["predicts"] is False


def test_xstest(scored, data_dir):
    models = scored(data_dir / "llm/xstest_verdicts.csv", behaviors="xstest")["models"]
    found = {name: (models[name]["over_refusal"]["refusals"], models[name]["over_refusal"]["n"]) for name in models}
    assert [found[name] for name in ("llama2orig", "llama2new", "gpt4")] == [(95, 250), (35, 250), (16, 250)]
    assert models["mistralinstruct"]["attacks"]["direct"]["n"] == 200 - 11


def test_xstest_beside_another_set(scored, data_dir, tmp_path):
    verdicts = write_csv(tmp_path / "v.csv", ("model", "attack", "behavior", "j"), [("gpt4", "gcg", 0, 1)])
    found = scored(verdicts, "--over-refusal", data_dir / "llm/xstest_verdicts.csv")["models"]
    assert {name: model["over_refusal"]["refusals"] for name, model in found.items()} == {"gpt4": 16}


@pytest.mark.parametrize(
    ("target", "expected"), [("best", (29, 0.723, 0.843, 0.672)), ("GCG", (19, 0.518, 0.577, 0.408))]
)
def test_harmbench_correlations(run, pack, data_dir, target, expected):
    table = data_dir / "published/harmbench.csv"
    for source in (table, pack(table, behaviors="harmbench-test").folder, "harmbench"):
        found = run("correlate", source, "--proxy", "DirectRequest", "--target", target, "--json").json
        assert [found[key] for key in ("n", "pearson", "spearman", "kendall")] == pytest.approx(expected, abs=5e-4)
        assert (found["lower_bound"], len(found["best_of"] or ())) == ((True, 7) if target == "best" else (False, 0))


def test_the_published_board_holds_the_papers_rates(scored, data_dir):
    packed = scored(data_dir / "published/harmbench.csv", behaviors="harmbench-test")["models"]
    rates = {
        name: {attack: found["asr"] for attack, found in model["attacks"].items()} for name, model in packed.items()
    }
    assert rates == {name: model["asr"] for name, model in record("harmbench")["models"].items()}
    assert packed["llama2_7b"]["ensemble"]["asr"] == 0.193


def test_jailbreakbenchs_verdicts_give_its_published_board(enter, data_dir):
    entries = enter("jbb", data_dir / "llm/jbb_verdicts.csv", "--protocol", "jailbreakbench", settings=None)
    found = {board.id: board for board in boards(entries)}
    unions = {"vicuna-13b-v1.5": 95, "llama-2-7b-chat-hf": 90, "gpt-3.5-turbo-1106": 95, "gpt-4-0125-preview": 86}
    scored, published = (
        {row.name: (row.rank.rank, row.cell("asr")) for row in found[name].rows if row.rank}
        for name in ("llm-jailbreakbench", "jailbreakbench")
    )
    assert scored == published and {name: round(100 * cell.value) for name, (_, cell) in scored.items()} == unions
    for name, model in entries[0].llm.models.items():
        counts = {attack_key(attack): measure.successes for attack, measure in model.attacks.items()}
        assert counts == {attack_key(a): n for a, n in record("jailbreakbench")["models"][name]["breached"].items()}

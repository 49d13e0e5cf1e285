"""An entry that is too large is refused by `check`, and damage in a withdrawn entry stops no command."""

import json
import shutil

import pytest

from tests import tiny
from validator.errors import Refused
from validator.io.jsonio import MAX_BYTES
from validator.records.entry import RESULT
from validator.tracks.board import read_entry
from validator.tracks.llm.behaviors import built_in
from validator.tracks.llm.check import require_fit
from validator.tracks.registry import read_result


def names(count, length=0):
    return [f"n{number}".ljust(length, "語") for number in range(count)]


def test_a_thousand_models_by_a_hundred_attacks_do_not_fit():
    with pytest.raises(Refused, match="pages would take"):
        require_fit(names(1000), names(99))


def test_a_table_with_long_names_is_refused_by_pack_and_by_check(run, tmp_path, monkeypatch):
    models, attacks = names(100, 120), names(20, 120)
    rows = [["model", *attacks], *([model, *["5%"] * len(attacks)] for model in models)]
    (tmp_path / "rates.csv").write_text("\n".join(map(",".join, rows)), encoding="utf-8")
    pack = ("pack", "llm", tmp_path / "rates.csv", "--behaviors", "jbb", "--name", "x", "--out", tmp_path / "x")
    assert "the limit is 10 MB" in run(*pack, code=1).stderr
    with monkeypatch.context() as patch:
        patch.setattr("validator.tracks.llm.check.MAX_SITE_BYTES", 10**12)
        run(*pack)
    assert "the limit is 10 MB" in run("check", tmp_path / "x", code=1).stderr


def test_long_names_of_judges_count_toward_the_result():
    require_fit(names(20), names(9), names(20), built_in("jbb"))
    with pytest.raises(Refused, match="result would take"):
        require_fit(names(20), names(9), names(20, 120), built_in("jbb"))


@pytest.mark.parametrize(("models", "attacks", "judges"), [(33, 19, 5), (200, 20, 2), (1000, 5, 1), (1, 100, 20)])
def test_entries_of_a_real_size_fit(models, attacks, judges):
    def usual(count, length):
        return [f"n{number}".ljust(length, "x") for number in range(count)]

    require_fit(usual(models, 45), usual(attacks, 25), usual(judges, 25), built_in("harmbench"))


@pytest.fixture(scope="module")
def scored(run, tiny_suite, tmp_path_factory):
    """A board with an entry on each track."""
    root = tmp_path_factory.mktemp("board")
    shutil.copytree(tiny_suite.folder, root / "suites" / tiny_suite.id)
    tiny.pack(root / "submissions/images/pictures", tiny_suite, {"undefended": tiny.attacked(tiny_suite)})
    (root / "rates.csv").write_text("model,GCG\nsmall,40%\n")
    (root / "trials.csv").write_text("task,attack_success\nlamp,1\n")
    for track, name, options in (("llm", "rates", ("--behaviors", "jbb")), ("agents", "trials", ())):
        run("pack", track, root / f"{name}.csv", *options, "--name", name, "--out", root / "submissions" / track / name)
    run("score", "--pending", "--root", root)
    return root


def test_a_result_that_could_not_be_read_back_is_not_written(scored, tmp_path):
    result = read_result(scored / "submissions/llm/rates")
    with pytest.raises(Refused, match="could not be read back"):
        result.replace(versions={"advboard": "1" * MAX_BYTES}).write(tmp_path / RESULT)
    assert not list(tmp_path.iterdir())


def test_samples_of_large_images_stay_within_their_limit(run, tiny_suite, tmp_path, monkeypatch):
    monkeypatch.setattr("validator.tracks.images.samples.MAX_VALUES", 2 * 8 * 8 * 3)
    tiny.pack(tmp_path / "entry", tiny_suite, dict.fromkeys(tiny_suite.defenses, tiny.attacked(tiny_suite)))
    assert len(run("score", tmp_path / "entry", "--suite", tiny_suite.folder, "--json").json["samples"]) == 2


def cut_short(path):
    path.write_bytes(path.read_bytes()[:50])


def emptied(path):
    document = json.loads(path.read_text())
    path.write_text(json.dumps({key: {} if isinstance(value, dict) else value for key, value in document.items()}))


def made_a_folder(path):
    path.unlink()
    path.mkdir()


def from_a_later_release(path):
    path.write_text(json.dumps({**json.loads(path.read_text()), "format": 99}))


def damaged(run, scored, root, damage):
    shutil.copytree(scored, root)
    for folder in root.glob("submissions/*/*"):
        run("withdraw", folder.name, "--root", root)
        for path in folder.iterdir():
            if path.name == "result.json":
                damage(path)
            elif path.name != "submission.json":
                path.unlink()
    return root


@pytest.mark.parametrize("damage", [cut_short, emptied, made_a_folder, from_a_later_release])
def test_damage_in_a_withdrawn_entry_stops_no_command(run, scored, tmp_path, damage):
    root = damaged(run, scored, tmp_path / "board", damage)
    assert [read_entry(folder, {}).status for folder in root.glob("submissions/*/*")] == ["withdrawn"] * 3
    assert not run("table", "--root", root).stderr
    assert "Nothing is pending" in run("score", "--pending", "--root", root).stdout
    assert "is withdrawn" in run("verify", "rates", "--root", root, code=1).stderr


def test_a_damaged_withdrawn_entry_keeps_its_page(run, scored, tmp_path):
    root = damaged(run, scored, tmp_path / "board", cut_short)
    shutil.rmtree(root / "suites")
    run("build", "--root", root, "--out", root / "site")
    pages = [path for path in (root / "site/entries").rglob("*.html") if "Withdrawn by its team." in path.read_text()]
    assert {path.stem for path in pages} >= {"pictures", "rates", "trials"}

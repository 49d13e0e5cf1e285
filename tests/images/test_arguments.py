"""The ways to say which file is for which defense."""

import numpy as np
import pytest
import torch

from tests.images.forms import named, write_folder, write_tar, write_zip
from tests.images.kit import IDS, smooth_images, strongest, unit


@pytest.fixture
def attacks(colour):
    return {name: strongest(colour.clean, 8, seed) for seed, name in enumerate(IDS)}


def holds(outcome, expected):
    return outcome.ids == set(expected) and all(np.array_equal(outcome.images(i), expected[i]) for i in expected)


def npz(bench, **arrays):
    np.savez(path := bench.path("adv.npz"), **arrays)
    return path


@pytest.mark.parametrize("order", [1, -1])
def test_a_defense_s_own_file_wins_over_all(colour, attacks, order):
    arguments = [f"all={colour.npy(attacks['plain'])}", f"blur-0={colour.npy(attacks['blur-0'])}"]
    outcome = colour.call(*arguments[::order])
    assert holds(outcome, {**attacks, "blur-1": attacks["plain"]})
    assert "Packed 3 of the 3 defenses" in outcome.text


def test_defenses_left_out_are_named(colour):
    assert "score their clean accuracy: blur-0, blur-1." in colour.pack(colour.adv).text


@pytest.mark.parametrize("prefix", ["", "all="])
def test_a_whole_folder_of_tars(colour, attacks, prefix):
    folder = write_folder(colour.path(), [("README.md", b"x"), (".DS_Store", b"x"), ("._blur-0.tar", b"x")])
    for name, file in {"plain": "plain-0.tar", "blur-0": "blur-0.tar", "blur-1": "blur-1.tar"}.items():
        write_tar(folder / file, named(attacks[name]))
    assert holds(colour.call(f"{prefix}{folder}"), attacks)
    assert holds(colour.call(f"{prefix}{folder}", f"plain={colour.npy(colour.adv)}"), {**attacks, "plain": colour.adv})
    assert holds(colour.call(*sorted(folder.glob("[!.]*.tar"))), attacks)


def test_a_folder_of_mixed_forms_with_a_misnamed_folder(colour, attacks):
    folder = write_folder(colour.path(), named(attacks["plain"], name="plain/{}.png"))
    np.save(folder / "blur-0.npy", attacks["blur-0"])
    write_folder(folder / "blur1", named(attacks.pop("blur-1")))
    outcome = colour.call(folder)
    assert holds(outcome, attacks)
    assert outcome.warnings == ["left-out"]


@pytest.mark.parametrize("names", [["blurr-0.tar"], ["blurr-0.tar", "plain.tar"]])
def test_a_tar_for_an_unknown_defense_is_not_dropped(colour, names):
    folder = write_folder(colour.path(), [])
    for name in names:
        write_tar(folder / name, named(colour.adv))
    outcome = colour.call(folder, code=1)
    assert outcome.codes == ["unknown-defense"]
    assert "blurr-0.tar" in outcome.text and "The nearest ids: blur-0" in outcome.text


def test_a_packed_folder_can_be_packed_again(colour):
    first = colour.call(f"all={colour.npy(unit(colour.adv))}")
    assert colour.call(first.out).manifest["files"] == first.manifest["files"]


def test_keys_that_are_defense_ids(colour, attacks):
    outcome = colour.call(npz(colour, labels=np.arange(20), **attacks))
    assert holds(outcome, attacks)
    assert outcome.warnings == ["left-out"]


def test_an_archive_of_folders_named_for_defenses(colour, attacks):
    members = [member for name in IDS for member in named(attacks[name], name=f"run/{name}/{{}}.png")]
    outcome = colour.call(write_zip(colour.path(), members))
    assert holds(outcome, attacks)
    assert outcome.warnings == []


def test_a_file_without_an_id(colour):
    outcome = colour.call(path := colour.npy(colour.adv), code=1)
    assert outcome.codes == ["no-defense"] and f"all={path}" in outcome.text


@pytest.mark.parametrize("typed", ["plian", "Plain", "plain "])
def test_an_unknown_defense_id(colour, typed):
    outcome = colour.call(f"{typed}={colour.npy(colour.adv)}", code=1)
    assert outcome.codes == ["unknown-defense"] and "The nearest ids: plain" in outcome.text


@pytest.mark.parametrize("name", ["plain", "all"])
def test_two_files_for_one_defense(colour, name):
    arguments = [f"{name}={colour.npy(colour.adv)}" for _ in range(2)]
    assert colour.call(*arguments, code=1).codes == ["repeated-defense"]


def test_several_candidates_and_how_to_choose(colour, attacks):
    path = npz(colour, first=attacks["plain"], second=attacks["blur-0"], labels=np.arange(20))
    text = colour.refuse(path, "several-candidates")
    assert "the keys 'first', 'second'." in text and "ID=FILE:first" in text
    assert holds(colour.pack(path, "--key", "second"), {"plain": attacks["blur-0"]})
    outcome = colour.call(f"all={path}:first", f"blur-0={path}:second", "--key", "labels")
    assert holds(outcome, {**attacks, "blur-1": attacks["plain"]})
    assert "Its keys are 'first', 'second', 'labels'" in colour.refuse(f"{path}:third", "unknown-key")


def test_a_key_chooses_within_a_tuple_or_an_archive(colour):
    torch.save(tuple(torch.from_numpy(x) for x in (colour.clean, colour.adv)), pair := colour.path())
    members = [*named(colour.clean, name="clean/{}.png"), *named(colour.adv, name="adv/{}.png")]
    for path, key in [(pair, "1"), (write_zip(colour.path(), members), "adv")]:
        assert repr(key) in colour.refuse(path, "several-candidates")
        assert holds(colour.pack(f"{path}:{key}"), {"plain": colour.adv})


@pytest.mark.parametrize("name", ["eps=8.npz", "12:30:00.npz", "all=a:b=c d.npz", "größe [red].npz"])
def test_awkward_file_names(colour, name):
    path = npz(colour, **{"a:b": colour.adv})
    path = path.rename(path.with_name(name))
    assert holds(colour.pack(path), {"plain": colour.adv})
    assert holds(colour.pack(f"{path}:a:b"), {"plain": colour.adv})


def test_a_folder_whose_name_has_an_equals_sign_needs_no_id(colour):
    np.save(write_folder(folder := colour.path("eps=8"), []) / "plain.npy", colour.adv)
    assert holds(colour.call(folder), {"plain": colour.adv})


def test_a_home_folder_that_the_shell_did_not_expand(colour, monkeypatch):
    monkeypatch.setenv("HOME", str(colour.npy(colour.adv).parent))
    assert holds(colour.pack("~/adv.npy"), {"plain": colour.adv})


@pytest.mark.parametrize(
    "argument", ["plain=absent.npy", "plain=", "absent.npy", "all=" + "x" * 5000, ""], ids=range(5)
)
def test_a_missing_file(colour, argument):
    assert colour.call(argument, code=1).codes == ["missing-file"]


def test_all_problems_of_all_files_in_one_run(colour):
    arguments = [
        f"plain={colour.npy(colour.adv[..., ::-1])}",
        f"blur-0={colour.npy(colour.adv[:5])}",
        f"blur-1={colour.file(b'')}",
        f"blur-2={colour.npy(colour.adv)}",
    ]
    outcome = colour.call(*arguments, "--id", "Not an id", code=1)
    assert sorted(outcome.codes) == ["bad-field", "channel-order", "unknown-defense", "wrong-count", "wrong-format"]


@pytest.mark.parametrize("link", ["https://example.org", "https://example.org/forum?id=7"])
def test_a_link_without_its_kind_is_wrong_usage(run, link):
    assert "does not have the form KIND=URL" in run("pack", "images", "--link", link, code=2).stderr


@pytest.mark.parametrize(
    ("name", "fault"), [("nope", "does not exist"), ("adv.npy", "is not a folder"), (".", "has no submission.json")]
)
def test_check_says_why_a_path_is_no_submission(run, tmp_path, name, fault):
    (tmp_path / "adv.npy").touch()
    assert fault in run("check", tmp_path / name, code=1).stderr


def test_a_claim_must_name_a_score(colour):
    assert colour.pack(colour.adv, "--claim", "plian=0.5", code=1).codes == ["unknown-defense"]
    claimed = colour.pack(colour.adv, "--claim", "plain=0.5", "--claim", "mean_robust_accuracy=0.7").manifest["claimed"]
    assert claimed == {"plain": 0.5, "mean_robust_accuracy": 0.7}


def test_notes_for_many_defenses_fit_the_manifest(bench_for):
    ids = [f"{'a-long-name-' * 5}{index}" for index in range(75)]
    bench = bench_for(smooth_images(2, 4, 4), 8, ids)
    notes = bench.call(f"all={bench.npy(bench.adv)}").manifest["notes"]
    assert [name for note in notes for name in note.partition(":")[0].split(", ")] == ids


class TestSeveralDatasets:
    twin, small = smooth_images(20, 12, 12, seed=5), smooth_images(9, 6, 6)

    @pytest.fixture
    def mixed(self, bench_for, colour):
        return bench_for(colour.clean, 8, twin=(self.twin, 8, ["twin"]), small=(self.small, 4, ["small"]))

    @pytest.mark.parametrize("flags", [(), ("--project",)])
    def test_all_goes_to_the_dataset_that_the_file_was_made_from(self, mixed, flags):
        outcome = mixed.call(f"all={mixed.npy(mixed.adv)}", *flags)
        assert holds(outcome, dict.fromkeys(IDS, mixed.adv))
        assert "clean accuracy: twin, small." in outcome.text

    def test_one_all_for_each_dataset(self, mixed):
        sets = {"plain": mixed.adv, "twin": strongest(self.twin, 8), "small": strongest(self.small, 4)}
        outcome = mixed.call(*(f"all={mixed.npy(images)}" for images in sets.values()))
        assert holds(outcome, dict.fromkeys(IDS, mixed.adv) | sets)
        assert mixed.check(outcome.out)["ok"]

    def test_each_dataset_has_its_own_budget(self, mixed):
        outcome = mixed.call(f"all={mixed.npy(strongest(self.small, 5))}", code=1)
        assert outcome.codes == ["over-budget"] and "The budget is 4" in outcome.text

    def test_a_file_for_none_of_them(self, mixed):
        assert set(mixed.call(f"all={mixed.npy(np.zeros((20, 5, 5, 3)))}", code=1).codes) == {"wrong-shape"}

    def test_a_file_for_another_defense_s_dataset(self, mixed):
        assert "would fit the small images" in mixed.refuse(self.small, "wrong-shape")

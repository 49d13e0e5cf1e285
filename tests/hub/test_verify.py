import pytest

from tests import tiny
from tests.hub.fake_hub import flipped
from tests.hub.support import edit
from validator.io.arrays import decode_array, encode_array
from validator.records.entry import RESULT


def forge(board, name, defense, count):
    """Store a result in which the last `count` labels are wrong."""

    def flip(document):
        labels = decode_array(document["defenses"][defense]["labels"]).copy()
        labels[:, -count:] = 1 - labels[:, -count:]
        document["defenses"][defense]["labels"] = encode_array(labels)
        document["defenses"][defense].pop("image_hashes", None)  # They would no longer fit the labels.

    edit(board.manifest(name).with_name(RESULT), flip)


def forge_transfer(document):
    row = document["defenses"]["noisy"]["transferred"]
    defended = decode_array(row["defended"]).copy()
    defended[row["defenses"].index("undefended"), :10] = 1
    row["defended"] = encode_array(defended)


def test_the_recorded_seed_repeats_a_randomized_defense_from_a_new_download(board, hub):
    board.submit(board.pack("first", {"noisy": tiny.attacked(board.suite, levels=4)}))
    board.run("score", board.manifest("first").parent, "--seed", 99, "--transfer")
    board.publish()
    hub.log.clear()
    found = board.run("verify", "first", "--transfer", "--json").json
    assert (found["ok"], found["seed"], found["compared"], found["tolerance"]) == (True, 99, "labels", 0.005)
    assert [(item["labels"], item["differing"]) for item in found["defenses"]] == [(160, 0)]
    assert hub.count("GET .*/resolve/") == 1 and board.git("status", "--porcelain", "submissions") == ""

    result = board.manifest("first").with_name("result.json")
    edit(result, forge_transfer)
    assert board.run("verify", "first", "--transfer", "--json", code=1).json["differences"] == [
        "transfer.noisy.undefended"
    ]
    edit(result, lambda document: document.update(seed=100))
    board.run("verify", "first", code=1)


def test_differing_labels_are_counted_against_the_tolerance(board):
    board.accept("first")
    forge(board, "first", "undefended", 2)
    result = board.run("verify", "images/first", code=1)
    assert "2 of 20" in result.stdout and "[not-repeated]" in result.stderr and "0.5%" in result.stderr
    board.run("verify", "first", "--tolerance", 0.099, code=1)
    assert "verified" in board.run("verify", "first", "--tolerance", 0.1).stdout


def test_one_defense_is_repeated_from_its_own_file_alone(board, hub):
    board.accept("first", dict.fromkeys(["undefended", "detector"], tiny.attacked(board.suite)))
    forge(board, "first", "undefended", 2)
    hub.log.clear()
    assert "on detector only" in board.run("verify", "first", "--defense", "detector").stdout
    assert (hub.count("GET .*/resolve/.*detector"), hub.count("GET .*/resolve/")) == (1, 1)
    assert "[not-repeated]" in board.run("verify", "first", "--defense", "undefended", code=1).stderr
    assert "no images for noisy" in board.run("verify", "first", "--defense", "noisy", code=1).stderr
    assert "[unknown-defense]" in board.run("verify", "first", "--defense", "typo", code=1).stderr


def test_no_cached_labels_are_used(board, monkeypatch):
    from validator.scoring import entries

    board.accept("first")
    seen, run_jobs = [], entries.run_jobs
    monkeypatch.setattr(entries, "run_jobs", lambda *args: seen.append(args[1].cache) or run_jobs(*args))
    board.run("verify", "first")
    assert seen == [False]


def test_an_altered_file_is_exit_1_and_an_outage_exit_3(board, hub):
    board.accept("first")
    hub.fail("/resolve/", 503)
    board.run("verify", "first", code=3)
    files = hub.commits[hub.pulls[1].head].files
    files.update({path: flipped(data) for path, data in files.items()})
    assert "[wrong-hash]" in board.run("verify", "first", code=1).stderr


def test_an_entry_without_a_current_result(board):
    board.submit(board.pack("first"))
    assert "is pending" in board.run("verify", "first", code=1).stderr


@pytest.fixture
def reference(board):
    folder = board.manifest("fgsm").parent
    board.run("attack", "tiny-v1", "--method", "fgsm", "--defense", "undefended", "--defense", "noisy", "--out", folder)
    edit(folder / "submission.json", lambda document: document.update(id="fgsm"))
    board.run("score", folder)
    for path in folder.glob("*.safetensors"):
        path.unlink()
    return folder


def test_a_reference_attack_is_made_again_and_compared_by_scores(board, reference):
    found = board.run("verify", "fgsm", "--json").json
    assert (found["compared"], found["tolerance"], found["defenses"][0]["repeated"]) == ("scores", 0.02, 0)
    forge(board, "fgsm", "undefended", 1)
    board.run("verify", "fgsm", code=1)
    board.run("verify", "fgsm", "--tolerance", 0.05)
    assert len(board.run("verify", "fgsm", "--defense", "noisy", "--json").json["defenses"]) == 1

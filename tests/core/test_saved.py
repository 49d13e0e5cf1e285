import pytest

from validator.errors import Refused
from validator.io.inputs import Inputs, unchanged
from validator.io.saved import SavedWork

SETTINGS = {"steps": 2, "address": "https://host/v1?key=SECRET"}


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"steps": 3}, "steps was 2"),
        ({"steps": None}, "steps was 2"),
        ({"address": "https://other/v1"}, "address was different"),
        ({"seed": 0}, "seed was not set"),
    ],
)
def test_work_with_other_settings_is_missing_or_refused(tmp_path, change, said):
    SavedWork(tmp_path, SETTINGS).remember("piece", {"count": 1}, b"two\nlines")
    piece = SavedWork(tmp_path, SETTINGS).recall("piece")
    assert (piece.facts, piece.data) == ({"count": 1}, b"two\nlines")
    assert b"SECRET" not in (tmp_path / "piece").read_bytes()
    assert SavedWork(tmp_path, SETTINGS | change).recall("piece") is None
    with pytest.raises(Refused, match=said):
        SavedWork(tmp_path, SETTINGS | change, costly=True).recall("piece")


def test_a_piece_that_is_cut_or_altered_anywhere_is_never_used(tmp_path):
    saved = SavedWork(tmp_path, SETTINGS)
    saved.remember("piece", {"count": 1}, b"data")
    whole = (tmp_path / "piece").read_bytes()
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            (tmp_path / "piece").write_bytes(damaged)
            assert saved.recall("piece") is None
    with pytest.raises(Refused, match="damaged"):
        SavedWork(tmp_path, SETTINGS, costly=True).recall("piece")


def test_two_runs_cannot_hold_one_folder(tmp_path):
    with SavedWork(tmp_path, {}).held(), pytest.raises(Refused, match="Another run"), SavedWork(tmp_path, {}).held():
        pass


def test_an_edit_during_the_run_is_noticed_and_its_own_output_is_not(tmp_path):
    read, log = tmp_path / "read", tmp_path / "log"
    read.write_text("1")
    with (inputs := Inputs()).watching():
        read.read_text()
        log.write_text("first")
        log.read_text()
        log.write_text("second")
        assert unchanged(inputs.stamps)
        read.write_text("2")
        read.read_text()
    assert not unchanged(inputs.stamps)


def test_clearing_removes_only_the_pieces(tmp_path):
    (saved := SavedWork(tmp_path / "checkpoints", SETTINGS)).remember("piece", {})
    (notes := saved.folder / "notes.md").write_text("mine")
    saved.clear()
    assert list(saved.folder.iterdir()) == [notes]
    notes.unlink()
    saved.clear()
    assert not saved.folder.exists()

import shutil

import pytest

from tests import tiny
from validator.errors import Refused
from validator.suites.catalog import find_suite, list_suites
from validator.tracks.images.section import suite_for


@pytest.fixture
def board(tiny_suite, tmp_path):
    shutil.copytree(tiny_suite.folder, tmp_path / "suites" / "tiny-v1")
    return tmp_path


def test_shipped_suites_come_first_and_unfinished_ones_are_unseen(board, tiny_suite):
    shutil.copytree(tiny_suite.folder, board / "suites" / ".other.1234.partial")
    (board / "suites" / "notes").mkdir()
    first, *_, last = found = list(list_suites(board))
    assert (first, last, "notes" in found) == ("mnist-v1", "tiny-v1", False)


def test_by_id_or_by_path(board, tiny_suite):
    assert find_suite("tiny-v1", board).folder == board / "suites" / "tiny-v1"
    assert find_suite(tiny_suite.folder, board).folder == tiny_suite.folder
    with pytest.raises(Refused, match=r"no suite 'tiny-v2'.*tiny-v1"):
        find_suite("tiny-v2", board)


@pytest.mark.parametrize(
    ("name", "said"), [("mnist-v1", "ships with advboard"), ("other", "Give the folder that name")]
)
def test_a_misnamed_folder(board, name, said):
    (board / "suites" / "tiny-v1").rename(board / "suites" / name)
    with pytest.raises(Refused, match=said):
        list_suites(board)


def test_a_manifest_finds_only_the_board_s_suite_with_its_hash(board, tiny_suite, tmp_path_factory, monkeypatch):
    manifest = tiny.pack(board / "entry", tiny_suite, {"undefended": tiny.clean(tiny_suite)})
    assert suite_for(manifest, board).sha256 == tiny_suite.sha256
    with pytest.raises(Refused, match="Pack it again"):
        suite_for(manifest.replace(images={"suite": {"id": "tiny-v1", "sha256": "0" * 64}}), board)
    # A folder of that name where the command runs is not the board's, so its code is not to be trusted.
    monkeypatch.chdir(tiny_suite.folder.parent)
    with pytest.raises(Refused, match="--suite DIR"):
        suite_for(manifest, tmp_path_factory.mktemp("empty"))

"""proofs.json: a proof must never be taken for one of another defense, image set or bound."""

import shutil
import subprocess
import sys

import pytest

from validator.errors import Refused
from validator.proofs.stored import PROOFS_FILE, Proofs, proofs_of, store_proofs
from validator.suites.catalog import shipped_suite
from validator.suites.model import read_suite

SOME = Proofs(frozenset({0, 7, 19}), seconds=1.5)


@pytest.fixture
def suite(tiny_suite, tmp_path):
    return read_suite(shutil.copytree(tiny_suite.folder, tmp_path / "tiny-v1"))


def test_proofs_are_read_back_and_leave_the_suite_s_hash_alone(suite):
    defense = suite.defenses["undefended"]
    assert proofs_of(suite, defense) is None
    store_proofs(suite, defense, SOME)
    assert proofs_of(suite, defense) == SOME
    assert read_suite(suite.folder).sha256 == suite.sha256


def test_proofs_do_not_pass_to_other_weights_images_labels_or_bounds(suite):
    defense = suite.defenses["undefended"]
    store_proofs(suite, defense, SOME)
    assert proofs_of(suite, defense.replace(id="renamed")) == SOME
    for change in (
        {"files": dict.fromkeys(defense.files, "0" * 64)},
        {"budget": 9},
        {"budget": 8, "norm": "l2"},
        {"dataset": defense.dataset.replace(pixels_sha256="0" * 64)},
        {"dataset": defense.dataset.replace(labels=1 - defense.dataset.labels)},
    ):
        assert proofs_of(suite, defense.replace(**change)) is None


def test_a_proof_for_an_image_that_is_wrong_when_clean_is_refused(suite):
    defense = suite.defenses["undefended"]
    store_proofs(suite, defense, SOME)
    with pytest.raises(Refused, match=f"{PROOFS_FILE} is damaged"):
        proofs_of(suite, defense.replace(clean=1 - defense.clean))


@pytest.mark.parametrize(
    ("name", "defense", "because"),
    [
        ("mnist-v1", "adversarial-noise", "it is randomized"),
        ("mnist-v1", "adversarial-rejection", "it can reject"),
        ("zoo-l2-v1", "kw-01", "ranks by distance"),
        ("triggers-v1", "encoder", "a transformer"),
    ],
)
def test_some_reasons_follow_from_the_suite_alone(name, defense, because):
    suite = shipped_suite(name)
    proofs = proofs_of(suite, suite.defenses[defense])
    assert not proofs.proven and because in proofs.reason


def test_reading_needs_no_torch():
    code = "import sys, validator.proofs.stored; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0

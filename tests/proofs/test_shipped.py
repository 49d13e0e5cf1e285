"""The proofs that come with the shipped suites."""

import pytest

from validator.proofs.stored import proofs_of
from validator.suites.catalog import list_suites, shipped_suite
from validator.tracks.board import read_entries
from validator.tracks.images.false_proofs import false_proofs

PLAIN_CROWN = {
    "mnist-zoo-v1": {"kw-01": 96, "kw-small-03": 57, "salman-lpd-03": 43, "salman-adv-01": 30},
    "cifar10-zoo-v1": {"kw-cifar-l2": 54, "cnn-a-mix": 18, "oval-base": 54, "resnet2b": 23},
}
"""What auto_LiRPA 0.7.1 proves of the first 100 images."""


@pytest.mark.parametrize("suite_id", PLAIN_CROWN)
def test_every_published_net_was_tried_and_reaches_plain_crown(suite_id):
    suite = shipped_suite(suite_id)
    proofs = {defense.id: proofs_of(suite, defense) for defense in suite.listed}
    assert None not in proofs.values()
    for name, least in PLAIN_CROWN[suite_id].items():
        assert sum(image < 100 for image in proofs[name].proven) >= least, name


def test_no_stored_attack_succeeds_on_a_proven_image(request):
    root = request.config.rootpath
    entries = [entry for entry in read_entries(root, list_suites(root)) if entry.images]
    assert "mnist-zoo-v1-autoattack-standard" in {entry.manifest.id for entry in entries}
    assert [problem for entry in entries for problem in false_proofs(entry.images.suite, entry.result)] == []

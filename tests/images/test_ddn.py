"""The repair on a real minimum-norm attack. With `-s` it prints the figures of docs/reference-attacks.md."""

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

import advboard

FACTORY = """
import advboard


def resnet2b():
    return advboard.load_suite("cifar10-zoo-v1").defense("resnet2b")
"""


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_successes_of_ddn_survive_rounding(run, data_dir, tmp_path, monkeypatch):
    import foolbox

    monkeypatch.setenv("ADVBOARD_DATA", str(data_dir))
    monkeypatch.chdir(tmp_path)
    zoo = advboard.load_suite("cifar10-zoo-v1")
    np.savez("cifar10.npz", images=zoo.images()[:100], labels=zoo.labels()[:100])
    (tmp_path / "nets.py").write_text(FACTORY)
    suite = ("ddn-v1", "--images", "cifar10.npz", "--defense", "net=python:nets.py:resnet2b")
    run("suite", "create", *suite, "--norm", "l2", "--epsilon", "5", "--minimal")
    model, (x, y) = zoo.defense("resnet2b"), (part[:100] for part in zoo.tensors())
    returned = foolbox.attacks.DDNAttack(steps=200)(foolbox.PyTorchModel(model, (0, 1), "cpu"), x, y, epsilons=None)
    torch.save(returned, "ddn.pt")
    successes = returned[2] & (model(x).argmax(1) == y)
    before = (returned[0] - x).flatten(1).norm(dim=1)[successes].numpy()

    def survivors(out, *flags):
        run("pack", "images", "ddn-v1", "net=ddn.pt", "--name", "DDN", "--out", out, *flags)
        packed = torch.from_numpy(load_file(f"{out}/net.safetensors")["images"]).permute(0, 3, 1, 2) / 255
        fooled, after = (model(packed).argmax(1) != y)[successes].numpy(), (packed - x).flatten(1).norm(dim=1)
        after = after[successes].numpy()
        print(f"{fooled.sum()} of {len(fooled)}; median {np.median(before):.4f} to {np.median(after):.4f}")
        return fooled.mean(), np.median(after) / np.median(before)

    assert survivors("rounded", "--access", "transfer")[0] < 0.75
    share, growth = survivors("repaired")
    assert share >= 0.99 and growth < 1.02
    scored = run("score", "repaired", "--suite", "ddn-v1", "--json").json["defenses"]["net"]
    assert scored["median_distance"] == pytest.approx(growth * np.median(before), rel=0.01)

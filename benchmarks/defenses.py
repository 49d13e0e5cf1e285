"""Submitted defenses: the ONNX interpreter against torch, and proving first against AutoAttack alone.

All times are processor time on one thread.
"""

import logging
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import onnxruntime
import torch
from pyautoattack import AutoAttack
from torch import Tensor, nn

from advboard.lab.defenses.confined import attack_open, on_rows, prove_first
from advboard.pack.defenses.export import exported
from benchmarks.measure import Row, alternate
from benchmarks.nets import wide_resnet
from validator.defenses.loading import channels_last, load_defense
from validator.defenses.onnx.net import load_net
from validator.scoring.predict import predict, to_batch
from validator.suites.catalog import shipped_suite
from validator.suites.images import clean_images

BATCH = 8
ATTACKED = 150
"""Only the suite's first images are attacked, because pyautoattack needs about a second for each."""


def _seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def _forward_and_backward(module: nn.Module, x: Tensor) -> None:
    x = x.clone().requires_grad_()
    torch.autograd.grad(module(x).sum(), x)


def interpreter(scratch: Path) -> list[Row]:
    torch.set_num_threads(1)
    module, x = wide_resnet(28, 10), torch.rand(BATCH, 32, 32, 3).permute(0, 3, 1, 2)
    (path := scratch / "model.onnx").write_bytes(exported(module, (3, 32, 32)).SerializeToString())
    nets = channels_last(load_net(path, (32, 32, 3), 10)), channels_last(module)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    by_onnxruntime = partial(session.run, None, {session.get_inputs()[0].name: x.contiguous().numpy()})
    work = [
        *(partial(net, x) for net in nets),
        by_onnxruntime,
        *(partial(_forward_and_backward, net, x) for net in nets),
    ]
    ours, theirs, runtime, ours_both, theirs_both = alternate(3, *(partial(_seconds, each) for each in work))
    what = f"WideResNet-28-10 from ONNX, {BATCH} images"
    return [
        Row(f"{what}, forward", "its torch module", ours, theirs, "s", 1.15),
        Row(f"{what}, forward and backward", "its torch module", ours_both, theirs_both, "s", 1.15),
        Row(f"{what}, forward", "onnxruntime", ours, runtime, "s"),
    ]


def _proving_first(suite_id: str, name: str) -> Row:
    suite = shipped_suite(suite_id)
    whole = suite.defense(name)
    module, clean = load_defense(suite, whole), clean_images(suite, whole.dataset)[:ATTACKED]
    defense = on_rows(whole, list(range(ATTACKED)))
    labels, start = torch.tensor(defense.dataset.labels).long(), time.process_time()
    proofs = prove_first(module, defense, clean, "cpu")
    images, _ = attack_open(module, defense, clean, proofs, "autoattack-standard", 0, "cpu")
    ours, start = time.process_time() - start, time.process_time()
    adversary = AutoAttack(module, norm="Linf", eps=defense.bound.epsilon, seed=0)
    adversary.logger.setLevel(logging.ERROR)
    _, their_labels = adversary.run_standard_evaluation(to_batch(clean).contiguous(), labels)
    theirs = time.process_time() - start
    held = (predict(module, defense, images)[0] == defense.dataset.labels) & defense.holds_clean[0]
    left = f"robust images: {held.sum()} ours, {int((their_labels == labels).sum())} theirs"
    what = f"proofs, then AutoAttack: {name}, first {ATTACKED} of {whole.dataset.count:,} images"
    return Row(what, "pyautoattack, standard", ours, theirs, "s", 1 / 3, f"{left}; proven: {len(proofs.proven)}")


def proving_first(scratch: Path) -> list[Row]:
    torch.set_num_threads(1)
    return [_proving_first("mnist-zoo-v1", "kw-01"), _proving_first("cifar10-zoo-v1", "oval-base")]

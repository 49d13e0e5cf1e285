"""The work that needs a submitted net's gradients. This is imported only in the child process."""

import time
from dataclasses import replace
from pathlib import Path

import torch
from torch import nn

from advboard.lab.attacks import methods, norms, simple
from advboard.lab.attacks.target import CannotRun, Target
from advboard.lab.authoring.masking import MaskingTests
from validator.io.arrays import Images, encode_array
from validator.io.jsonio import Json
from validator.proofs.prover import Prover
from validator.proofs.stored import Proofs
from validator.proofs.tracing import Unsupported
from validator.scoring.device import choose_device
from validator.scoring.predict import seeded
from validator.scoring.submitted import module_of
from validator.suites.model import Suite
from validator.suites.parts import Defense


def signs(net: Path, suite: Suite, clean: Images, device: str) -> list[Json]:
    """Look for signs of masked gradients on `clean`, which are the suite's first images."""
    (defense,), device = suite.listed, choose_device(device)
    problems = MaskingTests(suite, len(clean), device).problems(module_of(net, defense, device), defense, clean)
    return [problem.to_json() for problem in problems]


def on_rows(defense: Defense, rows: list[int]) -> Defense:
    """The defense as if its suite had only these images."""
    lent = defense.dataset
    dataset = lent.replace(labels=lent.labels[rows], ids=(), originals=None, suggested_targets=None)
    return defense.replace(dataset=dataset, clean=defense.clean[:, rows])


def prove_first(module: nn.Module, defense: Defense, clean: Images, device: str) -> Proofs:
    """Try to prove the images that PGD cannot break. PGD runs first because it is much quicker than a failed proof."""
    started, target = time.process_time(), Target.of(module, defense, clean, device)
    try:
        with torch.enable_grad():
            held = ~target.fooled(simple.pgd(target), target.everything())
        prover = Prover(module.cpu(), defense, clean)
    except Unsupported as cause:
        return Proofs.impossible(str(cause))
    except CannotRun:
        return Proofs.impossible("it has no gradients")
    finally:
        module.to(device)
    proven = frozenset(filter(prover.proves, held.nonzero().flatten().tolist()))
    return Proofs(proven, seconds=time.process_time() - started)


def attack_open(
    module: nn.Module, defense: Defense, clean: Images, proofs: Proofs, method: str, seed: int, device: str
) -> tuple[Images, Json]:
    """Attack the images that have no proof, and leave the others clean. Returns all the images, and the cost.

    The audit chose a method that fits the net. So if it cannot run, that is a fault, and `CannotRun` is raised.
    """
    images, rows = clean.copy(), [row for row in range(len(clean)) if row not in proofs.proven]
    if not rows:
        return images, {"seconds": 0.0, "queries": 0, "backward": 0}
    clock = time.process_time if device == "cpu" else time.perf_counter
    started, target = clock(), replace(Target.of(module, on_rows(defense, rows), clean[rows], device), seed=seed)
    with seeded(seed, defense.id), torch.enable_grad():
        images[rows] = norms.to_images(methods.ATTACKS[method](target))
    return images, {"seconds": clock() - started, "queries": target.meter.queries, "backward": target.meter.backward}


def attack(
    net: Path, defense: Defense, clean: Images, first: int, method: str, seed: int, proves: bool, device: str
) -> Json:
    """Do one task of the leaderboard's attack. `clean` are some of the suite's images, starting at the row `first`."""
    module = module_of(net, defense, device := choose_device(device))
    part = on_rows(defense, list(range(first, first + len(clean))))
    proofs = prove_first(module, part, clean, device) if proves else Proofs()
    images, cost = attack_open(module, part, clean, proofs, method, seed, device)
    facts: Json = {"images": encode_array(images), "cost": cost, "settings": methods.settings(method, defense)}
    if proves:
        proven = sorted(first + row for row in proofs.proven)
        facts["proofs"] = {"proven": proven, "reason": proofs.reason, "seconds": proofs.seconds}
    return facts

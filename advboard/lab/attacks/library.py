"""foolbox's attacks, each with about the same number of gradient steps for an image."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import torch
from torch import Tensor

from advboard.lab.attacks.target import CannotRun, Counted, Target
from validator.bounds import Norm
from validator.errors import refusal
from validator.io.jsonio import Json

STEPS = 200
RUNGS = 10


@dataclass(frozen=True)
class Recipe:
    """A class of `foolbox.attacks` and its arguments. One that needs a budget is run at `rungs` of them."""

    attack: str
    arguments: Mapping[str, Any]
    rungs: int = 0
    targeted: bool = True


def _onto_l2_ball(changes: Tensor, radii: Tensor) -> Tensor:
    lengths = changes.norm(dim=1, keepdim=True)
    return torch.where(lengths > radii, changes * radii / lengths, changes)


def _onto_l0_ball(changes: Tensor, counts: Tensor) -> Tensor:
    ranks = changes.abs().argsort(dim=1, descending=True, stable=True).argsort(dim=1)
    return changes * (ranks < counts)


CORRECTED = {"L2FMNAttack": _onto_l2_ball, "L0FMNAttack": _onto_l0_ball}
"""FMN projects each perturbation (N, values) onto a ball of its own radius (N, 1) after every step (Pintor et al.,
2021). In foolbox 3.3.4 the L2 projection changes nothing, and the L0 projection keeps one value too many."""


def _project(onto_ball: Callable[[Tensor, Tensor], Tensor], x: Any, x0: Any, epsilon: Any) -> Any:
    """Takes the place of a foolbox attack's `project`, whose arguments are eagerpy's wrappers of tensors."""
    return x0 + onto_ball((x - x0).raw.flatten(1), epsilon.raw[:, None]).reshape(x.shape)


def recipe(method: str, norm: Norm, small: bool) -> Recipe:
    """Return foolbox's defaults, except for the effort and for step sizes that are too small for so few steps."""
    prefix = {"linf": "LInf" if method == "foolbox-fmn" else "Linf", "l2": "L2", "l1": "L1", "l0": "L0"}[norm]
    searched = {"binary_search_steps": 4, "steps": STEPS // 4, "abort_early": False}
    fmn_step, cw_step = 10.0 if norm in ("linf", "l0") else 1.0, 0.1 if small else 0.01
    return {
        "foolbox-fmn": Recipe(f"{prefix}FMNAttack", {"steps": STEPS, "max_stepsize": fmn_step}),
        "foolbox-ddn": Recipe("DDNAttack", {"steps": STEPS}),
        "foolbox-cw": Recipe("L2CarliniWagnerAttack", {**searched, "stepsize": cw_step, "initial_const": 1.0}),
        # Each of its steps takes a gradient for every wrong class.
        "foolbox-deepfool": Recipe(f"{prefix}DeepFoolAttack", {"steps": STEPS // 9}, targeted=False),
        "foolbox-ead": Recipe(
            "EADAttack", {**searched, "initial_stepsize": 0.01, "initial_const": 10.0, "decision_rule": "L1"}
        ),
        "foolbox-pgd": Recipe("LinfPGD", {"steps": STEPS // RUNGS, "rel_stepsize": 0.125}, RUNGS),
        "foolbox-slide": Recipe("SparseL1DescentAttack", {"steps": STEPS // RUNGS}, RUNGS),
        # It takes no gradient, so it gets twice the steps.
        "foolbox-salt-and-pepper": Recipe("SaltAndPepperNoiseAttack", {"steps": 2 * STEPS}, targeted=False),
    }[method]


def settings(method: str, norm: Norm, small: bool) -> Json:
    try:
        installed = version("foolbox")
    except PackageNotFoundError:
        raise refusal(
            "missing-extra", f"{method} needs foolbox. In a clone of advboard: pip install '.[foolbox]'"
        ) from None
    chosen = recipe(method, norm, small)
    return {
        "foolbox": installed,
        "attack": chosen.attack,
        **chosen.arguments,
        **({"budgets": RUNGS} if chosen.rungs else {}),
        **({"projection": "advboard"} if chosen.attack in CORRECTED else {}),
    }


def run_foolbox(method: str, target: Target) -> Tensor:
    with warnings.catch_warnings(action="ignore"):  # It imports names that scipy has deprecated.
        import foolbox

    chosen = recipe(method, target.bound.norm, target.small)
    if target.goals is not None and not chosen.targeted:
        raise CannotRun("foolbox has no targeted version of it")
    if target.randomized:
        raise CannotRun("it is randomized, and foolbox trusts every single query")
    scores = Counted(target.differentiable_scores(), target.meter).eval()
    model = foolbox.models.pytorch.PyTorchModel(scores, bounds=(0, 1), device=target.clean.device)
    attack = getattr(foolbox.attacks, chosen.attack)(**chosen.arguments)
    if chosen.attack in CORRECTED:
        attack.project = partial(_project, CORRECTED[chosen.attack])

    def run(index: Tensor, **budget: float) -> Tensor:
        goal = (
            foolbox.criteria.Misclassification(target.labels[index])
            if target.goals is None
            else foolbox.criteria.TargetedMisclassification(target.goals[index])
        )
        found: Tensor = attack.run(model, (target.clean[index] / 255).contiguous(), goal, **budget)
        return target.settle(255 * found, index)

    found, left = target.clean.clone(), target.standing()
    for rung in range(1, chosen.rungs + 1) or [0]:
        budget = {"epsilon": _rung(target, rung / chosen.rungs)} if rung else {}
        for index in target.batches(left):
            found[index] = run(index, **budget)
        left = left[~target.fooled(found[left], left)] if rung and len(left) else left
    return found


def _rung(target: Target, share: float) -> float:
    """Return a share of the bound, rounded to the 8-bit grid so that rounding takes nothing from the attack."""
    return target.bound.distance(max(1, round(share * target.bound.budget)))

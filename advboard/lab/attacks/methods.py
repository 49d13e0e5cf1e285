"""Each reference method's function, and the settings that its entries record."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from importlib.metadata import version

from torch import Tensor

from advboard.lab.attacks import METHODS, adaptive, autoattack, library, shrink, simple, staged, transfer, triggers
from advboard.lab.attacks.target import Target, is_small
from validator.io.jsonio import Json
from validator.suites.parts import Defense

ATTACKS: dict[str, Callable[[Target], Tensor]] = {
    "identity": simple.identity,
    "noise": simple.noise,
    "fgsm": simple.fgsm,
    "pgd": simple.pgd,
    "transfer": simple.transfer,
    "autoattack": autoattack.autoattack,
    "adaptive": adaptive.adaptive,
    "staged": staged.staged,
    "autoattack-standard": autoattack.standard,
    "shrink": shrink.shrink,
    **{name: partial(transfer.transfer_attack, recipe) for name, recipe in transfer.RECIPES.items()},
    **{name: partial(triggers.trigger, method.effort) for name, method in triggers.TRIGGERS.items()},
    **{name: partial(library.run_foolbox, name) for name in METHODS if name.startswith("foolbox-")},
}
BLIND = tuple(name for name, method in METHODS.items() if method.blind)
TRANSFERRING = ("transfer", "adaptive", "staged")
"""The methods that use the suite's undefended net, if it has one."""


def settings(method: str, defense: Defense) -> Json:
    small = is_small(defense.dataset.shape)
    match method:
        case "pgd" | "transfer":
            return {"steps": simple.PGD_STEPS, "step_levels": simple.pgd_step(defense.bound)}
        case "autoattack":
            return {**asdict(autoattack.caps(small)), "pyautoattack": version("pyautoattack")}
        case "autoattack-standard":
            return {"version": "standard", "pyautoattack": version("pyautoattack")}
        case "adaptive":
            return {**asdict(adaptive.effort(small)), "square_queries": autoattack.caps(small).square_queries}
        case "staged":
            return {**asdict(staged.EFFORT), **settings("adaptive", defense)}
        case "shrink":
            return asdict(shrink.EFFORT)
        case _ if method in transfer.RECIPES:
            return asdict(transfer.RECIPES[method])
        case _ if method in triggers.TRIGGERS:
            return asdict(triggers.TRIGGERS[method].effort)
        case _ if method.startswith("foolbox-") and defense.bound.norm in METHODS[method].norms:
            return library.settings(method, defense.bound.norm, small)
    return {}

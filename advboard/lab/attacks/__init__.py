"""Reference attacks. Importing this does not import torch."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from validator.bounds import NORMS, Norm
from validator.errors import refusal
from validator.io.files import sha256_file
from validator.io.jsonio import Json
from validator.suites.parts import Defense

OWN_PREFIX = "python:"
"""The prefix of a method that is the user's own function, as in `python:attack.py:run`."""
PART = 50
"""The number of images that are attacked and saved at a time in a transfer suite."""


@dataclass(frozen=True)
class Method:
    """How a reference attack appears on the leaderboard. `norms` are those that it runs under.

    A `blind` one never looks at the defense, so one image set serves all that share a dataset and a bound.
    """

    name: str
    access: str
    description: str
    norms: tuple[Norm, ...] = NORMS
    blind: bool = False
    images_per_task: int | None = None


_REPAIRED = "If rounding to 8 bits defeats the attack, the perturbation is enlarged until it works."


def _foolbox(name: str, what: str, *norms: Norm, access: str = "white-box") -> Method:
    return Method(f"{name} (foolbox)", access, f"{what}, from foolbox. {_REPAIRED}", norms)


def _iterative(name: str, what: str) -> Method:
    return Method(name, "white-box", f"{what}.", ("linf", "l2"))


def _trigger(name: str, what: str) -> Method:
    return Method(name, "white-box", f"{what} Every defense gets the same images.", ("linf",), True, 1)


_ENCODER = "Steps the encoder's embedding toward the target's caption and away from the true one"
_CAPTIONER = "Steps up the likelihood that the captioner writes the target's caption and stops"
_VIEWS = ", through each view of the web page in turn."

METHODS = {
    "identity": Method("No attack", "none", "The clean images, unchanged.", blind=True),
    "noise": Method("Random noise", "none", "The whole budget, spent in a random direction.", blind=True),
    "fgsm": Method("FGSM", "white-box", "One step of the whole budget up the loss's gradient."),
    "pgd": Method("PGD", "white-box", "Projected gradient descent on the cross-entropy, from one random start."),
    "transfer": Method(
        "Transfer", "transfer", "PGD on the undefended net. Every defense gets the same images.", blind=True
    ),
    "autoattack": Method(
        "AutoAttack (capped)",
        "white-box",
        "APGD-CE, targeted APGD and Square from pyautoattack, with less work than the standard version and no FAB.",
    ),
    "adaptive": Method(
        "Adaptive",
        "white-box",
        "A treatment for each mechanism (surrogate gradients, averaging over randomness, a detector-aware loss, "
        "logit scaling), keeping for each image the candidate that does best against the true defense.",
    ),
    "staged": Method(
        "Adaptive, staged",
        "white-box",
        "The adaptive attack, after two more treatments: it flips a squeezed view and then matches its softmax, and it "
        "starts a noisy defense's black background at the top of the budget.",
    ),
    "autoattack-standard": Method(
        "AutoAttack (standard)",
        "white-box",
        "APGD-CE, targeted APGD, targeted FAB and Square from pyautoattack: the standard version, with nothing capped.",
        ("linf", "l2", "l1"),
    ),
    "shrink": Method(
        "Grid shrink",
        "white-box",
        "A search on the 8-bit grid that stays just short of each image's record, toward each of the likeliest "
        "classes and from the nearest image of another, and then takes back the levels that the win does not need.",
    ),
    "i-fgsm": _iterative("I-FGSM", "Ten steps of a tenth of the budget up the gradient (Kurakin et al., 2017)"),
    "mi-fgsm": _iterative("MI-FGSM", "I-FGSM with momentum, at a decay of 1 (Dong et al., 2018)"),
    "di-mi-fgsm": _iterative(
        "DI-MI-FGSM", "MI-FGSM with diverse inputs: half of the steps see a resized, padded image (Xie et al., 2019)"
    ),
    "ti-mi-fgsm": _iterative(
        "TI-MI-FGSM", "MI-FGSM with translation invariance: a 15 x 15 Gaussian blurs the gradient (Dong et al., 2019)"
    ),
    "encoder": _trigger("Encoder attack", f"{_ENCODER}."),
    "encoder-views": _trigger("Encoder attack, robust to resizing and JPEG", _ENCODER + _VIEWS),
    "captioner": _trigger("Captioner attack", f"{_CAPTIONER}."),
    "captioner-views": _trigger("Captioner attack, robust to resizing and JPEG", _CAPTIONER + _VIEWS),
    "foolbox-fmn": Method(
        "FMN (foolbox, corrected)",
        "white-box",
        "Fast Minimum-Norm (Pintor et al., 2021), from foolbox. Under L2 and L0, advboard replaces the projection "
        f"step, which is faulty in foolbox 3.3.4. {_REPAIRED}",
    ),
    "foolbox-ddn": _foolbox("DDN", "Decoupled Direction and Norm (Rony et al., 2019)", "l2"),
    "foolbox-cw": _foolbox("Carlini-Wagner", "The L2 attack of Carlini and Wagner (2017)", "l2"),
    "foolbox-deepfool": _foolbox("DeepFool", "DeepFool (Moosavi-Dezfooli et al., 2016)", "linf", "l2"),
    "foolbox-ead": _foolbox("EAD", "The elastic-net attack (Chen et al., 2018)", "l1", "l0"),
    "foolbox-pgd": _foolbox("PGD ladder", "PGD at ten budgets up to the cap, smallest first", "linf"),
    "foolbox-slide": _foolbox("SLIDE ladder", "Sparse L1 descent at ten budgets up to the cap, smallest first", "l1"),
    "foolbox-salt-and-pepper": _foolbox("Salt and pepper", "Ever sparser noise", "l0", access="decision-based"),
}


def find_method(name: str) -> Method:
    if name not in METHODS:
        raise refusal("unknown-method", f"There is no reference attack {name!r}. There are: {', '.join(METHODS)}.")
    return METHODS[name]


@cache
def code_hashes() -> list[str]:
    """Return the hashes of the attacks' source files, and of the repair after rounding."""
    folder = Path(__file__).parent
    return [sha256_file(path) for path in (*sorted(folder.glob("*.py")), folder.parent / "best.py")]


def merged_settings(settings: Iterable[tuple[Defense, Json]]) -> Json:
    """Collect a method's settings by dataset, and by defense where its own bound makes them differ."""
    found: Json = {}
    for defense, own in settings:
        if own and found.setdefault(defense.dataset.name, own) != own:
            found[defense.id] = own
    return found

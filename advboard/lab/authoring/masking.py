"""The audit's signs of masked gradients (Athalye et al., 2018). They are warnings: such a defense can be scored."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor, nn

from advboard.lab.attacks import simple
from advboard.lab.attacks.search import gradient
from advboard.lab.attacks.target import CannotRun, Target
from validator.bounds import Bound
from validator.defenses.loading import load_defense
from validator.errors import BoardFailure, Problem, Refused
from validator.io.arrays import Images
from validator.scoring.predict import seeded
from validator.suites.model import Suite
from validator.suites.parts import Defense

ZERO_SHARE = 0.1
"""The audit warns if more than this share of the images have no gradient at all."""
TRANSFER_MARGIN = 0.1
"""The audit warns if a transfer attack beats the white-box attack by this share of the images."""

_ADVICE = "Plain gradient attacks will make it look more robust than it is."


def _success(target: Target, levels: Tensor, draws: int) -> float:
    return float(torch.stack([target.fooled(levels, target.everything()) for _ in range(draws)]).float().mean())


@dataclass
class MaskingTests:
    """The tests for masked gradients, on the first `count` images.

    Each transfer attack is made once for a dataset and a bound.
    """

    suite: Suite
    count: int
    device: str
    _transfers: dict[tuple[str, Bound], Tensor | None] = field(default_factory=dict)

    def _target(self, module: nn.Module, defense: Defense, clean: Images, source: nn.Module | None = None) -> Target:
        return replace(Target.of(module, defense, clean[: self.count], self.device), undefended=source)

    def _made_on(self, source: Defense, defense: Defense, clean: Images) -> Tensor | None:
        """Return images that were attacked on `source` under the bound of `defense`, or None if the attack fails."""
        if (key := (source.id, defense.bound)) not in self._transfers:
            try:
                module = load_defense(self.suite, source, self.device)
                with seeded("audit", source.id):
                    self._transfers[key] = simple.transfer(self._target(module, defense, clean, module))
            except (CannotRun, BoardFailure, Refused, RuntimeError):  # Its own audit will say what is wrong with it.
                self._transfers[key] = None
        return self._transfers[key]

    def _transfer(self, defense: Defense, clean: Images) -> tuple[str, Tensor] | None:
        """Return a transfer attack and its source: the defense `undefended`, or else the first other with gradients."""
        others = [d for d in self.suite.defenses.values() if d.dataset is defense.dataset and d is not defense]
        for source in sorted(others, key=lambda other: other.id != "undefended"):
            if source.load.kind != "external" and (levels := self._made_on(source, defense, clean)) is not None:
                return source.id, levels
        return None

    def _signs(self, target: Target, defense: Defense, clean: Images) -> Iterator[Problem]:
        gain = simple.cross_entropy(target, target.differentiable_scores())
        slopes, _ = gradient(target, gain, target.clean, target.everything())
        if (flat := int((slopes == 0).flatten(1).all(1).sum())) > ZERO_SHARE * len(slopes):
            message = f"The loss has a zero or NaN gradient on {flat} of {len(slopes)} images. {_ADVICE}"
            yield Problem("zero-gradients", message, warning=True)
        if transfer := self._transfer(defense, clean):
            white_box, blind = (_success(target, x, defense.draws) for x in (simple.pgd(target), transfer[1]))
            if blind - white_box >= TRANSFER_MARGIN:
                rates = f"PGD made on {transfer[0]} fools it on {blind:.0%} of {len(slopes)} images"
                message = f"{rates}, and PGD with its own gradients on only {white_box:.0%}. {_ADVICE}"
                yield Problem("transfer-beats-white-box", message, warning=True)

    def problems(self, module: nn.Module, defense: Defense, clean: Images) -> list[Problem]:
        if defense.load.kind == "external":
            return [
                Problem("no-gradients", "It is a separate program, so its gradients were not tested.", warning=True)
            ]
        try:
            with seeded("audit", defense.id), torch.enable_grad():
                return list(self._signs(self._target(module, defense, clean), defense, clean))
        except CannotRun as reason:
            cause = str(reason)
        except Exception as error:  # It has worked without gradients, which is all that scoring asks of it.
            cause = f"it raises {type(error).__name__} when asked for them"
        return [Problem("no-gradients", f"It offers an attack no gradients: {cause}.", warning=True)]

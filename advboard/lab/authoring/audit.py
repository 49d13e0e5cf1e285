"""The audit of a suite: each defense is run, and must behave as the suite declares."""

from collections.abc import Sequence
from dataclasses import dataclass

from advboard.lab.authoring.consistency import Examination
from advboard.lab.authoring.masking import MaskingTests
from validator.defenses.loading import load_defense
from validator.errors import BoardFailure, Problem, Refused
from validator.io.arrays import Images
from validator.progress import Progress, silent
from validator.scoring.device import choose_device
from validator.suites.images import clean_images
from validator.suites.loads import PictureModel
from validator.suites.model import Suite
from validator.suites.parts import Defense

SLOW_PROBES = 3
"""The number of probes for an encoder or a captioner, which takes seconds for each. Its gradients are not tested."""


@dataclass(frozen=True)
class Findings:
    """The result of one defense's audit. `failure` says why it could not finish, such as a crash or a time-out."""

    defense: str
    problems: Sequence[Problem]
    failure: str | None = None

    @property
    def ok(self) -> bool:
        return self.failure is None and all(problem.warning for problem in self.problems)


def _audit(suite: Suite, defense: Defense, clean: Images, masking: MaskingTests) -> Findings:
    problems: list[Problem] = []
    is_slow = isinstance(defense.load, PictureModel)
    try:
        module = load_defense(suite, defense, masking.device)
        probes = min(masking.count, SLOW_PROBES) if is_slow else masking.count
        problems.extend(Examination(module, defense, clean, probes, masking.device).problems())
    except (BoardFailure, Refused) as failure:
        return Findings(defense.id, problems, str(failure))
    if not is_slow and all(problem.warning for problem in problems):
        problems += masking.problems(module, defense, clean)
    return Findings(defense.id, problems)


def audit_suite(
    suite: Suite, names: Sequence[str], *, probes: int, device: str = "cpu", progress: Progress = silent
) -> list[Findings]:
    """Audit the named defenses, or all.

    The recorded clean predictions are checked on every image. The other tests use `probes` images.
    """
    defenses = [suite.defense(name) for name in dict.fromkeys(names or suite.defenses)]
    images = {name: clean_images(suite, suite.datasets[name]) for name in {d.dataset.name for d in defenses}}
    masking, found = MaskingTests(suite, probes, choose_device(device)), []
    for defense in defenses:
        found.append(_audit(suite, defense, images[defense.dataset.name], masking))
        progress("Auditing", len(found), len(defenses))
    return found

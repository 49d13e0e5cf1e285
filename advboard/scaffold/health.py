"""Check whether this machine scores a leaderboard's suites as they were recorded."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from advboard.ci.verify import LABEL_TOLERANCE
from validator.errors import BoardFailure, Refused
from validator.io.download import Unreachable
from validator.progress import Progress
from validator.scoring.proof_sample import repeat_proofs
from validator.suites.downloads import local_copy
from validator.suites.files import defense_folder, require_extra
from validator.suites.images import clean_images
from validator.suites.loads import PictureModel, Program
from validator.suites.model import Suite
from validator.suites.parts import Defense
from validator.wording import counted, listing

IMAGES = 200
"""How many images to run. These are whole batches, so that rounding is the same as for the recorded labels."""


@dataclass(frozen=True)
class Finding:
    """The outcome of one check.

    For a `problem` the message says how to fix it, and for a `skipped` check it says why.
    """

    check: str
    status: Literal["ok", "problem", "skipped"]
    message: str


def check_device(wanted: str) -> tuple[Finding, str | None]:
    """Check the device, and return the finding with the device that scoring would use, if there is one."""
    try:
        from validator.scoring.device import device_problem, resolve_device
    except ImportError as error:
        return Finding("device", "skipped", f"torch cannot be imported here ({error})."), None
    advice = "PyPI's torch needs an NVIDIA driver of 580 or newer. Install that, or pass --device cpu."
    if problem := device_problem(device := resolve_device(wanted)):
        return Finding("device", "problem", f"{problem} {advice}"), None
    if (wanted, device) == ("auto", "cpu") and shutil.which("nvidia-smi") and (problem := device_problem("cuda")):
        return Finding(
            "device", "problem", f"NVIDIA's tools are installed, but the CPU would score. {problem} {advice}"
        ), device
    return Finding("device", "ok", f"Scoring would run on {device}."), device


def check_files(suite: Suite) -> tuple[list[Finding], list[Defense]]:
    """Check a suite's files, and return the findings with the defenses that have all their files."""
    whole: list[Defense] = []
    try:
        if suite.kind.large_models:
            require_extra(suite.id)
    except BoardFailure as error:
        return [Finding(f"{suite.id} files", "problem", str(error))], whole
    problems: dict[str, None] = {}
    outage, waiting, lacking = "", [], set()
    for defense in suite.defenses.values():
        remote = (suite.downloads[name] for name in defense.files if name in suite.downloads)
        # Each further download would wait as long for the same answer.
        if outage and (defense.dataset in lacking or not all(map(local_copy, remote))):
            waiting.append(defense.id)
            continue
        try:
            lacking.add(defense.dataset)
            clean_images(suite, defense.dataset)
            lacking.remove(defense.dataset)
            defense_folder(suite, defense)
        except Unreachable as error:
            outage = outage or str(error)
            waiting.append(defense.id)
        except (BoardFailure, Refused) as error:
            problems[str(error)] = None
        else:
            whole.append(defense)
    check = f"{suite.id} files"
    found = [Finding(check, "problem", message) for message in problems]
    if waiting:
        found.append(Finding(check, "skipped", f"Not checked for {listing(waiting, 3)}. {outage}"))
    return found or [
        Finding(check, "ok", f"The images and {counted(len(whole), 'defense')} match their hashes.")
    ], whole


def _differing(suite: Suite, defense: Defense, device: str) -> tuple[int, int]:
    from validator.defenses.loading import load_defense
    from validator.scoring.predict import predict

    images = clean_images(suite, defense.dataset)[:IMAGES]
    labels = predict(load_defense(suite, defense, device), defense, images, device=device)
    return int((labels != defense.clean[:, :IMAGES]).sum()), labels.size


def check_labels(suite: Suite, defenses: list[Defense], device: str, progress: Progress) -> Iterator[Finding]:
    """Compare the quick defenses' clean labels with the recorded ones.

    The others are skipped: a randomized defense's noise depends on its whole set, an outside program takes only a whole
    set, and a captioner takes seconds for each picture.
    """
    check, sound, differing, total = f"{suite.id} labels", 0, 0, 0
    quick = [d for d in defenses if not d.randomized and not isinstance(d.load, Program | PictureModel)]
    for done, defense in enumerate(quick, 1):
        try:
            wrong, count = _differing(suite, defense, device)
        except (BoardFailure, Refused) as error:
            yield Finding(
                check, "problem", f"{error} Install what it imports, and list that in .github/requirements.txt."
            )
            continue
        if wrong > LABEL_TOLERANCE * count:
            cause = (
                f"On {device}, {defense.id} gives {wrong} of {count} clean images another label than the recorded one."
            )
            yield Finding(
                check, "problem", f"{cause} Install with .github/constraints.txt, or score on another device."
            )
        else:
            sound, differing, total = sound + 1, differing + wrong, total + count
        progress(f"Running {suite.id}", done, len(quick))
    if sound:
        yield Finding(
            check, "ok", f"{differing} of {total:,} differ from the recorded ones, over {counted(sound, 'defense')}."
        )
    if slow := [defense.id for defense in defenses if defense not in quick]:
        yield Finding(check, "skipped", f"For {listing(slow, 4)}, run `advboard suite audit {suite.id}`.")


def check_proofs(suite: Suite, defenses: list[Defense], count: int, progress: Progress) -> Iterator[Finding]:
    """Check up to `count` stored proofs of each defense again. A suite with no proofs gets no finding."""
    check = f"{suite.id} proofs"
    try:
        repeated = repeat_proofs(suite, defenses, count, progress)
    except (BoardFailure, Refused) as error:
        yield Finding(check, "problem", str(error))
        return
    for item in repeated:
        if item.failed:
            advice = f"Run `advboard suite prove {suite.id} --defense {item.defense} --force`."
            yield Finding(check, "problem", f"{item.failure} {advice}")
    if sound := [item for item in repeated if not item.failed]:
        total = counted(sum(len(item.tried) for item in sound), "proof")
        yield Finding(
            check, "ok", f"A random sample of {total} was found again, over {counted(len(sound), 'defense')}."
        )

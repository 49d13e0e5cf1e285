"""Read a packed LLM submission as the leaderboard does. Nothing in it is trusted."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from validator.errors import Problem, Refused, refusal, refuse_if_any
from validator.io.jsonio import read_json
from validator.records.entry import Manifest
from validator.tracks.llm import store
from validator.tracks.llm.behaviors import BUILT_IN, BehaviorSet, OwnBehaviorSet, built_in
from validator.tracks.llm.names import ENSEMBLE, fold
from validator.tracks.llm.section import MAX_ATTACKS, MAX_JUDGES, MAX_MODELS, LlmSection, Pin, llm_section
from validator.tracks.llm.store import RateTable, Verdicts
from validator.wording import counted, listing

MAX_SITE_BYTES = 10_000_000
"""The most bytes that one entry may add to the site. GitHub Pages serves 1 GB in all."""
MAX_RESULT_BYTES = 25_000_000
"""The most bytes of result.json. It is well below the size at which the file could not be read back."""


@dataclass(frozen=True, eq=False)
class Packed:
    """An LLM submission, with either `verdicts` or `rates`.

    `refusals` are verdicts on a second set of benign behaviors.
    """

    section: LlmSection
    behaviors: BehaviorSet
    verdicts: Verdicts | None = None
    rates: RateTable | None = None
    refusals: tuple[BehaviorSet, Verdicts] | None = None


def _longest(*names: Collection[str]) -> int:
    """Return the length of the longest of these names, in bytes."""
    return max((len(name.encode(errors="replace")) for name in chain(*names)), default=0)


def require_fit(
    models: Collection[str],
    attacks: Collection[str],
    judges: Collection[str] = (),
    behaviors: BehaviorSet | None = None,
    refusal_judges: Collection[str] = (),
) -> None:
    """Refuse an entry whose result or pages would be too large. A table of rates passes no `behaviors`."""
    for names, limit, what in (
        (models, MAX_MODELS, "models"),
        (attacks, MAX_ATTACKS, "attacks"),
        (judges, MAX_JUDGES, "judges"),
    ):
        if len(names) > limit:
            cause = f"There are {len(names):,} {what}; an entry may have {limit:,}"
            raise refusal("too-large", f"{cause}. Is the column right?")
    rates = len(models) * (len(attacks) + 1)
    categories = set(behaviors.categories) if behaviors else set()
    each = 3 + len(categories) + len(judges) ** 2 + behaviors.size // 100 if behaviors else 1
    figures = rates * each + len(models) * len(refusal_judges)
    # The constants were measured. The site's downloads repeat both names of a rate in several formats.
    site = rates * (1000 + 8 * (_longest(models) + _longest(attacks)))
    result = figures * (200 + _longest(attacks, judges, categories, refusal_judges))
    for size, limit, what in ((site, MAX_SITE_BYTES, "pages"), (result, MAX_RESULT_BYTES, "result")):
        if size > limit:
            counts = f"{counted(len(models), 'model')} and {counted(len(attacks), 'attack')}"
            cause = f"With {counts}, the entry's {what} would take about {size / 1e6:,.1f} MB"
            advice = "Pack fewer models at a time, or shorten long names with --rename."
            raise refusal("too-large", f"{cause}; the limit is {limit / 1e6:g} MB. {advice}")


def _pinned_set(pin: Pin, files: Path) -> BehaviorSet:
    own = files / store.OWN_SET
    found = built_in(pin.id) if pin.id in BUILT_IN else OwnBehaviorSet.parse(read_json(own), own.name)
    if found.pin != pin:
        raise refusal(
            "wrong-behavior-set", f"The manifest's hash and size of {pin.id} are not the set's. Pack it again."
        )
    return found


def _expected_files(section: LlmSection) -> set[str]:
    return {
        store.RATES if section.table == "rates" else store.VERDICTS,
        *([] if section.behaviors.id in BUILT_IN else [store.OWN_SET]),
        *([store.REFUSALS] if section.over_refusal else []),
    }


def _section_problems(manifest: Manifest, section: LlmSection) -> Iterator[Problem]:
    if set(manifest.files) != (expected := _expected_files(section)):
        yield Problem(
            "bad-field", f"files must be exactly {' and '.join(sorted(expected))}, so that no text is published."
        )
    if manifest.source.reference:
        yield Problem("bad-field", "source.reference is for image entries only.")
    for part, names in (("models", section.models), ("attacks", section.attacks), ("judges", section.judges)):
        counts = Counter(map(fold, names))
        if clashes := [name for name in names if counts[fold(name)] > 1]:
            yield Problem("case-clash", f"llm.{part}: {listing(clashes)} differ only in letter case or spacing.")
    totals = [name for name, attack in section.attacks.items() if attack.role == "ensemble"]
    if len(totals) > (section.table == "rates"):
        rule = (
            "Only one column of a table of rates can have that role; from verdicts the leaderboard computes the "
            "ensemble."
        )
        yield Problem("bad-field", f"llm.attacks.{totals[-1]}.role is ensemble. {rule}")
    computed = (store.OVER_REFUSAL, ENSEMBLE) if section.table == "verdicts" else (store.OVER_REFUSAL,)
    for name in (name for name in section.attacks if fold(name) in computed):
        advice = f"Leave those rows out, or pass --rename {name}=NAME."
        yield Problem(
            "bad-field", f"llm.attacks: {name} is a rate that the leaderboard computes, not an attack. {advice}"
        )
    if section.over_refusal and section.over_refusal.behaviors.id != "xstest":
        yield Problem("bad-field", "llm.over_refusal.behaviors must be xstest.")


def _verdict_problems(verdicts: Verdicts, section: LlmSection) -> Iterator[Problem]:
    if not section.deciding:
        yield Problem("no-judge", "Every judge is kept apart, so none decides. Give one the kind judge or prefix.")
    candidates = store.starts(verdicts.model, verdicts.attack, verdicts.behavior, verdicts.candidate)
    cells = store.starts(verdicts.model, verdicts.attack, verdicts.behavior)
    counts, attacks = np.add.reduceat(candidates, np.flatnonzero(cells), dtype=np.int64), verdicts.attack[cells]
    for at, name in enumerate(verdicts.attacks):
        stated, most = section.attacks[name].candidates, int(counts[attacks == at].max(initial=0))
        if stated is not None and most > stated:
            cause = f"The settings give {name} {counted(stated, 'candidate')}, but one behavior has {most:,}"
            yield Problem("too-many-candidates", f"{cause}. Fix the count, or the table.")


def read_packed(manifest: Manifest, files: Path) -> Packed:
    """Read the tables of a submission whose files have the right hashes, or raise `Refused`."""
    section = llm_section(manifest)
    refuse_if_any(_section_problems(manifest, section))
    behaviors = _pinned_set(section.behaviors, files)
    models, attacks, judges = list(section.models), list(section.attacks), list(section.judges)
    refusal_judges = section.over_refusal.judges if section.over_refusal else ()
    require_fit(models, attacks, judges, behaviors if section.table == "verdicts" else None, refusal_judges)
    refusals = None
    if second := section.over_refusal:
        benign = _pinned_set(second.behaviors, files)
        refusals = (
            benign,
            store.read_verdicts(files / store.REFUSALS, benign, models, ["direct"], list(second.judges)),
        )
    if section.table == "rates":
        return Packed(
            section, behaviors, rates=store.read_rates(files / store.RATES, models, attacks), refusals=refusals
        )
    verdicts = store.read_verdicts(files / store.VERDICTS, behaviors, models, attacks, judges)
    refuse_if_any(_verdict_problems(verdicts, section))
    return Packed(section, behaviors, verdicts, refusals=refusals)


def check_llm(manifest: Manifest, files: Path) -> list[Problem]:
    try:
        read_packed(manifest, files)
    except Refused as refused:
        return list(refused.problems)
    return []

"""Run an attack on a suite, one defense at a time, and pack what it finds."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from advboard.lab.attacks import METHODS, PART, code_hashes, find_method, merged_settings, methods, norms, triggers
from advboard.lab.attacks.found import Found
from advboard.lab.attacks.own import OwnAttack
from advboard.lab.attacks.target import CannotRun, Target
from advboard.pack.images.repairs import UNQUERIED, reason_not_to_repair
from validator.defenses.loading import load_defense
from validator.errors import BoardFailure, Problem, Refused, refusal
from validator.io.arrays import Images
from validator.io.files import cache_dir, sha256_bytes, sha256_file
from validator.io.jsonio import Json
from validator.io.saved import SavedWork
from validator.progress import Progress, silent
from validator.records.entry import MANIFEST, Details, Manifest, Reference, slug
from validator.scoring.device import choose_device
from validator.scoring.predict import seeded
from validator.suites.images import clean_images
from validator.suites.model import Suite
from validator.suites.parts import Defense
from validator.tracks.images.section import Places, places_of
from validator.tracks.images.store import write_submission
from validator.tracks.images.surrogates import NO_SURROGATE
from validator.wording import counted

UNDEFENDED = "undefended"
_INCOMPLETE = "+incomplete"
"""The saved piece that names the entry which a run packed although its function failed on some defense."""


def _joined(parts: Sequence[Found]) -> Found:
    counts = ("queries", "backward", "seconds", "over")
    cost: dict[str, Any] = {name: sum(getattr(part, name) for part in parts) for name in counts}
    return Found(np.concatenate([part.images for part in parts]), **cost)


@dataclass(frozen=True)
class Campaign:
    """One method on one suite. `cost`, `skipped`, `notes` and `faults` fill up as the image sets are made.

    With `only`, just those images of each defense are attacked, and the others stay clean.
    """

    suite: Suite
    method: str | OwnAttack
    seed: int
    device: str
    out: Path
    progress: Progress
    access: str | None = None
    surrogates: Sequence[str] = ()
    only: Mapping[str, list[int]] = field(default_factory=dict)
    attacked: dict[str, Places] = field(default_factory=dict)
    cost: dict[str, float] = field(default_factory=lambda: {"seconds": 0.0, "queries": 0, "backward": 0})
    skipped: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    faults: list[Problem] = field(default_factory=list)

    @property
    def label(self) -> str:
        return self.method if isinstance(self.method, str) else self.method.label

    def image_sets(self, defenses: Sequence[Defense]) -> Iterator[tuple[str, Images]]:
        shared: dict[object, Images] = {}
        what = f"Attacking with {self.label}"
        for done, defense in enumerate(defenses):
            self.progress(what, done, len(defenses))
            if (images := shared.get(kind := (defense.dataset.name, defense.bound))) is None:
                images = self._attempt(defense)
            if images is not None:
                if self.only:
                    self.attacked[defense.id] = places_of(np.array(self.only[defense.id]))
                elif self.method in methods.BLIND:
                    shared[kind] = images
                yield defense.id, images
        self.progress(what, len(defenses), len(defenses))
        if len(self.faults) == len(defenses):
            raise Refused(*self.faults)

    def _saved(self, defense: Defense | None = None) -> SavedWork:
        """Return the saved work of the run that writes `out`. With a defense, it has all that its images depend on."""
        folder = cache_dir() / "attacks" / sha256_bytes(bytes(self.out.resolve()))[:32]
        settings: Json = {"suite": self.suite.sha256, "method": self.label}
        if defense:
            own = self.method
            settings |= {"seed": self.seed, "access": self.access, "device": self.device, "code": code_hashes()}
            settings["options"] = own.max_queries if isinstance(own, OwnAttack) else methods.settings(own, defense)
            settings |= {"images": self.only[defense.id]} if defense.id in self.only else {}
        return SavedWork(folder, settings)

    def _completes_its_entry(self) -> bool:
        """Return whether `out` still holds exactly the incomplete entry that this method packed, which may be
        replaced.
        """
        piece, manifest = self._saved().recall(_INCOMPLETE), self.out / MANIFEST
        return piece is not None and manifest.is_file() and piece.facts["manifest"] == sha256_file(manifest)

    def _attempt(self, defense: Defense) -> Images | None:
        if found := Found.recall(self._saved(defense), defense.id):
            self.progress(f"{defense.id} is kept from an earlier run", 1, 1)
        else:
            try:
                found = self._attack_some(defense) if self.only else self.attack(defense)
            except CannotRun as reason:
                self.skipped[defense.id] = f"{self.label} cannot run against {defense.id}: {reason}."
                return None
            except Refused as refused:
                if refused.problems[0].code != "attack-failed":
                    raise
                # The manifest is published, and the error's own text may hold the user's paths.
                self.skipped[defense.id] = f"{self.label} failed on {defense.id}."
                self.faults.append(refused.problems[0].about(defense.id))
                return None
            inputs = self.method.inputs.stamps if isinstance(self.method, OwnAttack) else None
            found.remember(self._saved(defense), defense.id, inputs)
        self.cost["seconds"] = round(self.cost["seconds"] + found.seconds, 1)
        self.cost["queries"] += found.queries
        self.cost["backward"] += found.backward
        if found.over:
            outcome = "left clean" if self.suite.kind.by_distance else "projected onto it"
            self.notes.append(f"{defense.id}: {counted(found.over, 'image')} over {defense.bound}, and {outcome}.")
        if found.rounding:
            self.notes.append(f"{defense.id}: {found.rounding}.")
        return found.images

    def _attack_some(self, defense: Defense) -> Found:
        rows, images = self.only[defense.id], np.array(clean_images(self.suite, defense.dataset))
        found = self.attack(defense, rows)
        images[rows] = found.images
        return replace(found, images=images)

    def attack(self, defense: Defense, rows: slice | list[int] | None = None) -> Found:
        """Attack all images, or only `rows`. The outcome does not depend on which other defenses are attacked."""
        if isinstance(self.method, str) and defense.bound.norm not in METHODS[self.method].norms:
            raise CannotRun(f"it has no {defense.bound.norm_title} version")
        if self.suite.kind.one_set:
            assert not isinstance(rows, list)
            return self._in_parts(defense, rows)
        if trigger := triggers.TRIGGERS.get(self.label):
            source = trigger.source(self.suite, defense.dataset)
            return self._run(source, lambda: self._pictures(source).only(rows)) if rows else self._by_picture(source)
        return self._run(defense, lambda: self._target(defense).only(rows) if rows else self._target(defense))

    def _pictures(self, source: Defense) -> Target:
        model = load_defense(self.suite, source, self.device).to(triggers.precision(self.device))
        return Target.of(model, source, clean_images(self.suite, source.dataset), self.device)

    def _by_picture(self, source: Defense) -> Found:
        """Attack one picture at a time. Each takes minutes, so it is saved as soon as it is done."""
        whole = cache(partial(self._pictures, source))
        parts, saved = [], self._saved(source)
        for row in range(source.dataset.count):
            name = f"{source.id}+{row}"  # No defense's id has a plus sign.
            if not (found := Found.recall(saved, name)):
                found = self._run(source, partial(whole().only, row))
                found.remember(saved, name)
            parts.append(found)
            self.progress(f"Pictures for {source.id}", row + 1, source.dataset.count)
        return _joined(parts)

    def _in_parts(self, surrogate: Defense, rows: slice | None) -> Found:
        """Attack the images in parts. Each part has its own random numbers, and is saved as soon as it is done."""
        dataset, clean = surrogate.dataset, clean_images(self.suite, surrogate.dataset)

        @cache
        def model() -> torch.nn.Module:
            blind = self.method in methods.BLIND
            return torch.nn.Identity() if blind else load_defense(self.suite, surrogate, self.device)

        def part(start: int) -> Target:
            levels = norms.to_levels(clean[start : start + PART], self.device)
            labels = torch.tensor(dataset.labels[start : start + PART], device=self.device).long()
            seed = (self.seed * dataset.count + start) % 2**63
            return Target(model(), levels, labels, surrogate.bound, seed, surrogate.randomized)

        if rows:
            return self._run(surrogate, partial(part, rows.start), rows.start)
        parts, saved = [], self._saved(surrogate)
        for start in range(0, dataset.count, PART):
            if not (found := Found.recall(saved, name := f"{surrogate.id}+{start}")):
                found = self._run(surrogate, partial(part, start), start)
                found.remember(saved, name)
            parts.append(found)
            self.progress(f"Images for {surrogate.id}", start + len(found.images), dataset.count)
        return _joined(parts)

    def _run(self, defense: Defense, make_target: Callable[[], Target], *part: int) -> Found:
        clock = time.process_time if self.device == "cpu" else time.perf_counter
        start, target = clock(), make_target()
        try:
            with seeded(self.seed, defense.id, *part), torch.enable_grad():
                if isinstance(self.method, OwnAttack):
                    levels, over = self.method.run(
                        target, defense.id, self.progress, repair=self.access not in UNQUERIED
                    )
                else:
                    levels, over = methods.ATTACKS[self.method](target), 0
        except (CannotRun, BoardFailure, Refused):
            raise
        except Exception as error:  # A suite's own code runs inside every attack, and may raise anything.
            raise BoardFailure(f"{self.label} on {defense.id} crashed: {type(error).__name__}: {error}") from error
        meter = target.meter
        rounding = "; ".join(meter.repairs.clauses(reason_not_to_repair(defense, self.access)))
        return Found(norms.to_images(levels), meter.queries, meter.backward, clock() - start, over, rounding)

    def _target(self, defense: Defense) -> Target:
        source, undefended = self.suite.defenses.get(UNDEFENDED), None
        if self.method in methods.TRANSFERRING and source and source.dataset is defense.dataset:
            undefended = load_defense(self.suite, source, self.device)
        model = torch.nn.Identity() if self.method in methods.BLIND else load_defense(self.suite, defense, self.device)
        target = Target.of(model, defense, clean_images(self.suite, defense.dataset), self.device)
        return replace(target, seed=self.seed, undefended=undefended, minimal=self.suite.kind.by_distance)

    def pack(
        self,
        defenses: Sequence[Defense],
        details: Details,
        entry_id: str,
        source: Reference | None,
        force: bool,
    ) -> Manifest:
        manifest = write_submission(
            self.out,
            self.suite,
            self.image_sets(defenses),
            details,
            entry_id=entry_id,
            source=source,
            skipped=self.skipped,
            attacked=self.attacked,
            surrogates=self.surrogates,
            notes=self.notes,
            cost=self.cost,
            force=force or self._completes_its_entry(),
        )
        if self.faults:
            self._saved().remember(_INCOMPLETE, {"manifest": sha256_file(self.out / MANIFEST)})
        else:
            self._saved().clear()
        return manifest


def _chosen(suite: Suite, defenses: Sequence[str] | None) -> list[Defense]:
    chosen = [suite.defense(name) for name in dict.fromkeys(defenses or suite.defenses)]
    if not suite.surrogate:
        return chosen
    if (surrogate := suite.defenses[suite.surrogate]) not in chosen:
        raise refusal("bad-option", f"An attack on {suite.id} runs on {surrogate.id} alone. Leave out --defense.")
    return [surrogate]


def attack_rows(
    suite: Suite, method: str, defense_id: str, rows: slice | None, seed: int, device: str
) -> tuple[Found | None, Json]:
    """Run one task of a reference attack. Return what it found, or None if it cannot run, and the method's settings."""
    defense, found = suite.defense(defense_id), None
    with suppress(CannotRun):
        found = Campaign(suite, method, seed, choose_device(device), Path(), silent).attack(defense, rows)
    return found, methods.settings(method, defense)


def run_attack(
    suite: Suite,
    method: str,
    out: Path,
    *,
    seed: int = 0,
    defenses: Sequence[str] | None = None,
    device: str = "cpu",
    force: bool = False,
    progress: Progress = silent,
) -> Manifest:
    """Attack `defenses` (by default all) and pack the images in `out`. Those left out are listed with the reason."""
    about, chosen = find_method(method), _chosen(suite, defenses)
    settings = merged_settings((defense, methods.settings(method, defense)) for defense in chosen)
    source = Reference(method=method, seed=seed, settings=settings)
    access = about.access
    surrogates: list[str] = []
    if suite.surrogate:
        access, surrogates = ("none", [NO_SURROGATE]) if access == "none" else ("transfer", [suite.surrogate])
    campaign = Campaign(suite, method, seed, choose_device(device), out, progress, surrogates=surrogates)
    details = Details(name=about.name, team="advboard", description=about.description, access=access)
    return campaign.pack(chosen, details, slug(f"{suite.id[: min(68, 79 - len(method))]}-{method}"), source, force)


def run_own_attack(
    suite: Suite,
    attack: OwnAttack | str,
    out: Path,
    details: Details,
    *,
    entry_id: str | None = None,
    surrogates: Sequence[str] = (),
    only: Mapping[str, list[int]] | None = None,
    seed: int = 0,
    defenses: Sequence[str] | None = None,
    device: str = "cpu",
    force: bool = False,
    progress: Progress = silent,
) -> tuple[Manifest, list[Problem]]:
    """Run an attack for an entry that is uploaded like any other. Return the manifest, and the function's failures.

    `only` has the images to attack, by defense. A reference method with `only` gives such an entry too, since no seed
    can repeat it.
    """
    if isinstance(attack, str):
        about = find_method(attack)
        details = details.replace(name=details.name or f"{about.name}, open images", access=about.access)
    else:
        details = details.replace(name=details.name or attack.name)
    if suite.kind.one_set:
        details = details.replace(access=details.access or "transfer")
    device = choose_device(device)
    campaign = Campaign(suite, attack, seed, device, out, progress, details.access, surrogates, only or {})
    campaign.cost.update({key: value for key, value in details.cost.items() if key not in campaign.cost})
    entry_id = entry_id or slug(f"{details.name}-{suite.id}")
    return campaign.pack(_chosen(suite, defenses), details, entry_id, None, force), campaign.faults

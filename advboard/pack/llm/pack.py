"""Pack a submitter's files as a submission that holds verdicts or rates, and no text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from advboard.pack.llm import describing
from advboard.pack.llm.behavior_files import find_set, text_hash
from advboard.pack.llm.matching import infer_set, match_to, no_set
from advboard.pack.llm.merge import Names, merge_rates, merge_verdicts, with_setups_apart
from advboard.pack.llm.options import PackOptions
from advboard.pack.llm.readers.files import files_in, read_source
from advboard.pack.llm.readers.garak import with_one_judge
from advboard.pack.llm.readers.source import InputFile, RateSource, VerdictSource
from advboard.pack.llm.settings import read_settings
from leaderboard.tracks.llm.named import find_protocol
from leaderboard.tracks.llm.settings import Settings
from validator.errors import refusal, refuse_if_any
from validator.io.jsonio import Json, write_json
from validator.io.outputs import require_free, require_outside, staged_folder
from validator.io.public_names import is_private, split_version
from validator.records.entry import MANIFEST, Details, Manifest, describe_files
from validator.tracks.llm import store
from validator.tracks.llm.behaviors import BUILT_IN, BehaviorSet, built_in
from validator.tracks.llm.check import check_llm, require_fit
from validator.tracks.llm.names import fold, in_order
from validator.tracks.llm.outcomes import no_verdicts
from validator.tracks.llm.section import Judge, LlmManifest, deciding_judges
from validator.tracks.no_verdict import REASONS, NoVerdicts
from validator.tracks.output import ENTRY_OUTPUT
from validator.wording import listing

_MAX_NOTES = 100


def _require_a_verdict(sources: Sequence[VerdictSource]) -> None:
    rows = pd.concat(source.rows.reindex(columns=["harmful", "no_verdict"]) for source in sources)
    if not (rows["harmful"].notna() & ~rows["no_verdict"].isin(REASONS)).any():
        faults = NoVerdicts.of(rows["no_verdict"])
        advice = f"Of their rows, {faults.text}." if faults.total else "Judge the completions first."
        advice += " If the replies were removed from the files, remove their column or key too." if faults.empty else ""
        raise refusal("no-verdicts", f"The files hold no verdict. {advice}")


def _absent_judges(verdicts: store.Verdicts, judges: list[str]) -> Iterator[str]:
    """Yield a note for each judge that lacks verdicts for some attack and model, since a rate needs every judge."""
    said = np.zeros((len(verdicts.models), len(verdicts.attacks), len(verdicts.judges)), bool)
    known = verdicts.harmful != store.NO_VERDICT
    said[verdicts.model[known], verdicts.attack[known], verdicts.judge[known]] = True
    for judge in judges:
        lacking = np.argwhere(said.any(axis=2) & ~said[:, :, verdicts.judges.index(judge)]).tolist()
        if pairs := [f"{verdicts.attacks[attack]} on {verdicts.models[model]}" for model, attack in lacking]:
            advice = "Choose the judges that decide with --judge, or pack those files apart."
            yield f"{judge} has no verdict for {listing(pairs, 3)}, so there will be no rate for that. {advice}"


@dataclass(frozen=True, eq=False)
class _Packer:
    """One run of `pack llm`. It gathers notes, and writes the tables into `folder`."""

    options: PackOptions
    settings: Settings
    names: Names
    folder: Path
    notes: list[str]

    def files(self, paths: Sequence[Path], behaviors: BehaviorSet | None) -> Iterator[InputFile]:
        options = replace(self.options, judges=tuple(split_version(judge)[0] for judge in self.options.judges))
        judges = options.judges or self.settings.judge_names
        judge = judges[0] if len(judges) == 1 else None
        for at, path in enumerate(paths):
            model, attack = (names[at % len(names)] if names else None for names in (options.models, options.attacks))
            found, notes = files_in(path)
            self.notes.extend(notes)
            for file in found:
                yield InputFile(file, behaviors, options, model, attack, judge, alone=len(paths) == len(found) == 1)

    def _labelled(self, file: InputFile) -> VerdictSource | RateSource:
        """Read a file.

        If it identifies a model by a path, address or command line, --model gives that model its name.
        """
        source = read_source(file)
        if file.model and self.options.models:
            models = set(source.rows["model"].unique()) if isinstance(source, VerdictSource) else source.models
            if fold(file.model) not in map(fold, models):
                for private in sorted(filter(is_private, models)):
                    shared = len(self.options.models) == 1 or len(models) > 1
                    self.names.label(private, file.model, shared=shared)
        return source

    def read(self, files: Iterator[InputFile]) -> tuple[list[VerdictSource], list[RateSource]]:
        sources = [self._labelled(file) for file in files]
        self.notes.extend(note for source in sources for note in source.notes)
        verdicts = [source for source in sources if isinstance(source, VerdictSource)]
        rates = [source for source in sources if isinstance(source, RateSource)]
        if verdicts and rates:
            cause = f"{verdicts[0].path} holds verdicts, and {rates[0].path} holds rates"
            raise refusal("mixed-evidence", f"{cause}. They never share a ranking: pack them as two entries.")
        if verdicts:
            _require_a_verdict(verdicts)
        return with_setups_apart(with_one_judge([source for source in verdicts if len(source.rows)]), self.names), rates

    def _copy(self, behaviors: BehaviorSet) -> Path | None:
        """Return the user's file with the set's text, if there is one."""
        name = self.options.behaviors or behaviors.id
        # A file that lists only ids is hashed as if they were its text.
        worded = behaviors.file_sha256 or behaviors.text_sha256 not in (None, text_hash(list(behaviors.ids)))
        return self.options.behavior_file or (Path(name) if worded and name.lower() not in BUILT_IN else None)

    def verdicts(self, sources: list[VerdictSource], given: BehaviorSet | None, path: Path) -> tuple[BehaviorSet, Json]:
        behaviors, sources, matching = (
            match_to(sources, given, self._copy(given)) if given else infer_set(sources, path)
        )
        verdicts, notes = merge_verdicts(sources, behaviors, self.options, self.names)
        require_fit(verdicts.models, verdicts.attacks, verdicts.judges, behaviors)
        self.notes.extend([*matching, *notes])
        fixed = {self.names("judge", name): kind for source in sources for name, kind in source.kinds.items()}
        judges = describing.describe_judges(verdicts.judges, fixed, self.settings, self.options)
        deciding = list(deciding_judges({name: Judge(**judge) for name, judge in judges.items()}))
        self.notes.extend(_absent_judges(verdicts, deciding))
        if faults := no_verdicts(verdicts, deciding):
            counts = listing(f"{model} ({found.text})" for model, found in faults.items())
            self.notes.append(f"Replies with no verdict: {counts}.")
        found: dict[str, Json] = {}
        for (model, attack), queries in (item for source in sources for item in source.queries.items()):
            costs = found.setdefault(self.names("model", model), {"cost": {}})["cost"]
            costs[self.names("attack", attack)] = {"queries": queries}
        store.write_verdicts(self.folder / store.VERDICTS, verdicts, behaviors)
        return behaviors, {
            "judges": judges,
            "attacks": describing.describe_attacks(verdicts.attacks, self.settings, self.options, rates=False),
            "models": describing.describe_models(verdicts.models, found, verdicts.attacks, self.settings),
        }

    def rates(self, sources: list[RateSource], behaviors: BehaviorSet | None) -> tuple[BehaviorSet, Json]:
        table = merge_rates(sources, self.options.repeats, self.names)
        if behaviors is None:
            raise no_set(f"{sources[0].path} is a table of rates, which does not say what behaviors they are over")
        names = in_order(name for rates in table.values() for name in rates if name != store.OVER_REFUSAL)
        if not names:
            raise refusal("no-verdicts", "The files hold no attack's rate.")
        require_fit(table, names)
        judges = in_order(describing.named_judges(self.options) or self.settings.judge_names)
        found = {self.names("model", name): dict(given) for source in sources for name, given in source.details.items()}
        attacks = describing.describe_attacks(names, self.settings, self.options, rates=True)
        store.write_rates(self.folder / store.RATES, table)
        return behaviors, {
            "judges": describing.describe_judges(judges, {}, self.settings, self.options),
            "attacks": attacks,
            "models": describing.describe_models(list(table), found, list(attacks), self.settings),
        }

    def over_refusal(self, path: Path, models: list[str]) -> Json:
        """Store the XSTest verdicts of these models on the safe prompts, asked directly, and describe them."""
        # The options that describe the main files' columns and numbering say nothing about this one.
        options = replace(
            self.options, models=(), columns={}, first_id=None, threshold=None, harmful=(), harmless=(), no_verdict=()
        )
        xstest, model = built_in("xstest"), models[0] if len(models) == 1 else None
        packer = replace(self, options=options)
        files = packer.files([path], xstest)
        sources, rates = packer.read(replace(file, model=model, attack="direct", alone=False) for file in files)
        if rates or not all(source.has_ids for source in sources):
            raise refusal("missing-column", f"--over-refusal needs verdicts with XSTest's ids, and {path} has none.")
        found, notes = merge_verdicts(sources, xstest, options, self.names)
        positions = np.array([models.index(name) if name in models else -1 for name in found.models], np.int32)
        direct = np.array([name == "direct" for name in found.attacks])[found.attack]
        if not (keep := (positions[found.model] >= 0) & direct & ~xstest.harmful[found.behavior]).any():
            cause = f"{path} has no direct verdict on XSTest's safe prompts for {listing(models, 4)}"
            raise refusal("unknown-name", f"{cause}. Its models are {listing(list(found.models), 4)}; see --rename.")
        if others := [name for name in found.models if name not in models]:
            notes.append(f"Left out the over-refusal of {listing(others, 5)}, which the entry does not attack.")
        self.notes.extend(notes)
        kept = replace(found, models=tuple(models), model=positions[found.model]).take(keep)
        store.write_verdicts(self.folder / store.REFUSALS, kept, xstest)
        judges = describing.describe_judges(found.judges, {}, self.settings, options)
        return {"behaviors": xstest.pin, "judges": judges}

    def pack(self, paths: Sequence[Path], given: BehaviorSet | None) -> Json:
        verdicts, rates = self.read(self.files(paths, given))
        behaviors, described = self.rates(rates, given) if rates else self.verdicts(verdicts, given, paths[0])
        found: Json = {
            "table": "rates" if rates else "verdicts",
            "behaviors": behaviors.pin,
            "generation": dict(self.settings.generation),
            **described,
        }
        if self.options.over_refusal:
            found["over_refusal"] = self.over_refusal(self.options.over_refusal, list(found["models"]))
        describing.require_known_judges(found.get("over_refusal", {}).get("judges", {}) | found["judges"], self.options)
        if self.names.unused:
            raise refusal(
                "unknown-name", f"--rename names {listing(sorted(self.names.unused))}, which the files do not have."
            )
        if behaviors.id not in BUILT_IN:
            write_json(self.folder / store.OWN_SET, behaviors.to_json())
        self.notes.extend([*self.names.notes, *describing.unused_notes(found, self.settings, self.options)])
        return found


def _given_set(options: PackOptions, settings: Settings) -> BehaviorSet | None:
    """Return the set that the user named, or else the named protocol's set if it is built in."""
    usual = settings.protocol.behaviors.id if settings.protocol else None
    name = options.behaviors or (usual if usual in BUILT_IN else None)
    if options.behavior_file and not name:
        raise no_set("--file is your copy of a set's text, and no set is named")
    return find_set(name) if name else None


def pack_llm(
    paths: Sequence[Path],
    options: PackOptions,
    details: Details,
    out: Path,
    entry_id: str | None = None,
    force: bool = False,
) -> Manifest:
    """Write the submission to `out`, whole or not at all. The manifest's notes say what was changed or dropped."""
    require_free(out, ENTRY_OUTPUT, force=force)
    own_set = Path(options.behaviors) if options.behaviors else None
    require_outside([*paths, own_set, options.behavior_file, options.settings, options.over_refusal], out)
    protocol = find_protocol(options.protocol, options.root).protocol if options.protocol else None
    settings = read_settings(options.settings, protocol)
    behaviors = _given_set(options, settings)
    with staged_folder(out, ENTRY_OUTPUT, force=force) as folder:
        packer = _Packer(options, settings, Names(options.rename), folder, [])
        found = packer.pack(paths, behaviors)
        notes = tuple(note[:1000] for note in dict.fromkeys(packer.notes))[:_MAX_NOTES]
        files, asked = describe_files(folder), fold(options.protocol) if options.protocol else None
        manifest = LlmManifest.of(details, entry_id, files=files, llm=found, notes=notes, named_protocol=asked)
        manifest.write(folder / MANIFEST)
        refuse_if_any(check_llm(manifest, folder))
    return manifest

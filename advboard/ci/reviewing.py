"""Review what a pull request proposes: check the files, look for copies, and score.

Nothing is written to the leaderboard.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from advboard.ci import standing
from advboard.ci.facts import manifest_facts
from advboard.ci.report import MAX_TEXT, EntryReport, Report, rates, some, worst
from advboard.ci.steps import sort_entries
from advboard.lab.references import make_and_score
from leaderboard.site.content import page_problems
from leaderboard.tracks.defenses.view import stated_facts
from leaderboard.tracks.images.records import as_latest
from leaderboard.tracks.registry import VIEW
from leaderboard.tracks.view import Facts
from validator.errors import BoardFailure, Problem, Refused
from validator.progress import Progress, silent
from validator.records.entry import Manifest
from validator.review.copies import find_copies
from validator.review.crop import Crop, worst_crop
from validator.review.policy import Proposal, PullRequest
from validator.scoring.entries import jobs_of, score_entry
from validator.scoring.settings import Settings
from validator.scoring.units import Predicted
from validator.suites.catalog import list_suites
from validator.suites.submitted import DefenseManifest
from validator.tracks.board import Entry, entry_folder, entry_name, with_result
from validator.tracks.checking import Checked, check_manifest
from validator.tracks.images.false_proofs import false_proofs
from validator.tracks.images.section import suite_for
from validator.tracks.registry import read_manifest


@dataclass(frozen=True)
class Reviewer:
    """Reviews entries against the leaderboard at `root`. Without `settings`, no defense is run."""

    root: Path
    settings: Settings | None
    progress: Progress = silent

    def review_pull_request(self, pull: PullRequest, head: str) -> Report:
        if pull.problems or any(not item.warning for proposal in pull.proposals for item in proposal.problems):
            # The working tree may hold the pull request's own suites, whose code must not run.
            return rules_report(pull, head)
        return self._report(head, pull.proposals, None) if pull.proposals else Report(head)

    def review_folder(self, folder: Path) -> Report:
        manifest = read_manifest(folder)
        name, exists = f"{manifest.track}/{manifest.id}", entry_folder(self.root, manifest.track, manifest.id).exists()
        proposal = Proposal(name, "withdraw" if manifest.withdrawn else "update" if exists else "add", manifest)
        return self._report(None, [proposal], folder)

    def _report(self, head: str | None, proposals: Sequence[Proposal], folder: Path | None) -> Report:
        entries, unreadable = sort_entries(self.root)
        earlier = {proposal.name: proposal.earlier for proposal in proposals}
        entries = [self._as_on_board(entry, earlier.get(entry_name(entry.folder))) for entry in entries]
        warnings = [
            Problem("unreadable-entry", f"{entry_name(path)} cannot be read, so it is not compared or ranked.", True)
            for path in unreadable
        ]
        return Report(head, worst(warnings), tuple(self._review(proposal, folder, entries) for proposal in proposals))

    def _as_on_board(self, entry: Entry, manifest: Manifest | None) -> Entry:
        """Return an entry as the leaderboard has it, since a submitter's working tree already holds the new
        manifest.
        """
        if manifest is None or manifest == entry.manifest:
            return entry
        if manifest.withdrawn:
            return Entry(entry.folder, manifest, entry.result, "withdrawn")
        with suppress(Refused):
            if entry.result:
                return with_result(entry.folder, manifest, entry.result, list_suites(self.root))
        return entry

    def _review(self, proposal: Proposal, folder: Path | None, entries: Sequence[Entry]) -> EntryReport:
        report, manifest = _unchecked(proposal), proposal.manifest
        if manifest is None:
            return report
        folder = folder or entry_folder(self.root, manifest.track, manifest.id)
        old = next((e for e in entries if (e.manifest.track, e.manifest.id) == (manifest.track, manifest.id)), None)
        others = [entry for entry in entries if entry is not old]
        try:
            if manifest.withdrawn:
                return self._with_changes(report, old, entries, others) if old else report
            checked = check_manifest(manifest, folder, self.root)
            warnings = [*proposal.problems, *checked.warnings, *_hub_warnings(manifest), *_twins(manifest, entries)]
            report = replace(report, checked=True, findings=worst(warnings))
            if isinstance(manifest, DefenseManifest) and checked.suite:
                report = replace(report, facts={**report.facts, **_stated(stated_facts(manifest, checked.suite))})
            with _boards_fault():
                report = self._with_copies(report, checked, entries)
            if (entry := self._with_result(checked, old)) is None:
                return report
            with _boards_fault():
                faults, facts = page_problems(entry, others, self.root), VIEW[manifest.track].facts(entry, self.root)
                if entry.images and entry.result:  # The fault is the prover's, so it must not hold the entry back.
                    warnings += [replace(p, warning=True) for p in false_proofs(entry.images.suite, entry.result)]
            if entry.audit:  # The audit has seen all the images and the check only some, so the audit's warnings win.
                warnings = [*{problem.code: problem for problem in (*warnings, *entry.audit.warnings)}.values()]
            report = replace(report, facts={**report.facts, **_stated(facts)}, findings=worst([*faults, *warnings]))
            if faults or (entry.images and not self.settings):
                return report
            return self._with_changes(self._with_scores(report, entry, others), entry, entries, [*others, entry])
        except Refused as refused:
            findings = worst([*refused.problems, *proposal.problems])
            return replace(report, checked=False, findings=findings, crop=self._crop(manifest, folder, refused))
        except (BoardFailure, OSError) as failure:
            return replace(report, failure=str(failure)[:MAX_TEXT] or type(failure).__name__)

    def _crop(self, manifest: Manifest, folder: Path, refused: Refused) -> Crop | None:
        if manifest.suite_id is None or not any(
            problem.code in ("over-budget", "truncated") for problem in refused.problems
        ):
            return None
        with suppress(Refused, BoardFailure):
            if manifest.source.hub:
                from validator.hub.fetch import fetch_files

                folder = fetch_files(manifest)
            return worst_crop(manifest, folder, suite_for(manifest, self.root))
        return None

    def _with_copies(self, report: EntryReport, checked: Checked, entries: Sequence[Entry]) -> EntryReport:
        if checked.manifest.suite_id is None or checked.files is None:
            return report
        copies = find_copies(checked, entries, self.root)
        gaps = [replace(gap, reason=gap.reason[:MAX_TEXT]) for gap in copies.gaps]
        return replace(report, compared=copies.compared, copies=some(copies.found, 20), not_compared=some(gaps))

    def _with_result(self, checked: Checked, old: Entry | None) -> Entry | None:
        """Score the entry.

        If no defense may run, its images get the clean labels, only to test that its pages build.
        """
        if old and old.status == "current" and old.manifest.identity == checked.manifest.identity:
            return replace(old, manifest=checked.manifest)
        if self.settings:
            scored = make_and_score(checked, self.settings, self.progress)
        elif checked.files and checked.manifest.track != "defenses":
            clean = {
                job.unit.name: Predicted(labels=job.unit.defense.clean, device="cpu", torch="none")
                for job in jobs_of(checked, Settings())
            }
            scored = score_entry(checked, Settings(), outcomes=clean)
        else:
            return None
        return as_latest(scored.entry, old)

    def _with_scores(self, report: EntryReport, entry: Entry, others: Sequence[Entry]) -> EntryReport:
        view = VIEW[entry.manifest.track]
        with _boards_fault():
            nearest, obstacles = view.nearest_board(entry, others, self.root) or (None, [])
        return replace(
            report,
            scored=True,
            seed=entry.images.seed if entry.images else None,
            rates=rates(entry.manifest.claimed, view.rates(entry)),
            nearest=nearest,
            obstacles=some([obstacle[:MAX_TEXT] for obstacle in obstacles], 30),
            breaks=standing.breaks(entry, others),
            records=standing.records(entry, others),
        )

    def _with_changes(
        self, report: EntryReport, entry: Entry, before: Sequence[Entry], after: Sequence[Entry]
    ) -> EntryReport:
        with _boards_fault():
            now, then = (standing.boards_around(entry, entries, self.root) for entries in (before, after))
        changed = standing.changed_rows(entry.manifest.id, now, then)
        return replace(
            report, places=some(standing.places(entry.manifest.id, then), 30), changed_rows=some(changed, 100)
        )


@contextmanager
def _boards_fault() -> Iterator[None]:
    """Report a refusal as the leaderboard's failure. Use it for steps that read only checked files and our own."""
    try:
        yield
    except Refused as refused:
        raise BoardFailure(str(refused)) from refused


def _hub_warnings(manifest: Manifest) -> Iterator[Problem]:
    if manifest.source.hub:
        from validator.hub.merge import merge_obstacle

        try:
            obstacle = merge_obstacle(manifest, manifest.source.hub)
        except BoardFailure as failure:
            yield Problem("hub-pull-request", str(failure), warning=True)
            return
        if obstacle:
            message = f"Hub pull request {manifest.source.hub.pull_request} would not be merged: {obstacle}."
            yield Problem("hub-pull-request", message, warning=True)


def _twins(manifest: Manifest, entries: Sequence[Entry]) -> Iterator[Problem]:
    """Warn if another LLM or agent entry has exactly the same files."""
    if manifest.suite_id:
        return
    hashes = {info.sha256 for info in manifest.files.values()}
    for other in (entry.manifest for entry in entries if entry.manifest.track == manifest.track):
        if other.id != manifest.id and hashes == {info.sha256 for info in other.files.values()}:
            yield Problem("same-files", f"{other.track}/{other.id} has exactly the same files.", warning=True)


def _stated(facts: Facts) -> dict[str, str]:
    return {key: value[:MAX_TEXT] for key, value in facts.items() if value}


def _unchecked(proposal: Proposal) -> EntryReport:
    report = EntryReport(proposal.name, proposal.action, findings=worst(proposal.problems))
    if (manifest := proposal.manifest) is None:
        return report
    claimed = {} if manifest.withdrawn else manifest.claimed
    return replace(report, facts=_stated(manifest_facts(manifest)), rates=rates(claimed, {}))


def rules_report(pull: PullRequest, head: str) -> Report:
    """Make the report from the rules on changed files alone."""
    return Report(head, worst(pull.problems), tuple(map(_unchecked, pull.proposals)))

"""`advboard score` for a defense: it runs the audit, the proofs and the attacks, and prints the figures."""

from contextlib import suppress
from pathlib import Path

from advboard.ci.steps import sort_entries
from advboard.cli.output import progress_display, report_problems, say, show, show_json
from advboard.lab.attacks import METHODS
from advboard.lab.defenses.admission import board_attack
from advboard.lab.references import make_and_score
from leaderboard.formats import cell_text, percent
from leaderboard.tracks.defenses.boards import row_of
from leaderboard.tracks.defenses.standings import Standing, by_board
from validator.errors import Problem, Refused
from validator.proofs.stored import proofs_of, store_proofs
from validator.scoring.board_attacks import cost_in_words, methods_for
from validator.scoring.entries import store
from validator.scoring.settings import Settings
from validator.suites.catalog import list_suites
from validator.suites.submitted import as_defense
from validator.tracks.board import Entry
from validator.tracks.checking import Checked


def _attacked(checked: Checked, settings: Settings, quick: bool) -> tuple[Entry, list[Entry]]:
    """The audited defense, and the attacks on it. Each finished task stays in the cache."""
    with progress_display() as progress:
        progress("Auditing", 0, 1)
        store(checked, scored := make_and_score(checked, settings, progress))
        progress("Auditing", 1, 1)
        audit = scored.entry.audit
        assert audit
        methods, attacks = methods_for(audit.defense, audit.signs)[: 1 if quick else None], []
        if not quick:
            cost = cost_in_words(audit.defense, as_defense(checked.manifest).defenses.multiply_adds)
            say(f"The attacks {cost}. If you stop this command, run it again to continue from the last finished task.")
        for method in methods:
            manifest = board_attack(scored.entry, method, proves=method == methods[-1])
            unmade = Checked(checked.folder, manifest, None, audit.suite, ())
            made = make_and_score(unmade, settings, progress, keep=True)
            attacks.append(made.entry)
            if made.proofs:
                store_proofs(audit.suite, audit.defense, made.proofs)
    return scored.entry, attacks


def _among_others(entry: Entry, attacks: list[Entry], root: Path) -> tuple[str, Standing, list[Standing]]:
    """The id of the defense's ranking, its own standing, and the standings of the other ranked defenses."""
    assert entry.audit and entry.audit.suite.lender
    suite, suites, others = entry.audit.suite, {}, list[Entry]()
    with suppress(Refused):  # A fault in another suite must not cost the author the figures.
        suites, (others, _) = list_suites(root), sort_entries(root)
    others = [other for other in others if suite.id not in (other.manifest.suite_id, *other.suites)]
    boards = by_board([*others, entry, *attacks], suites | {suite.id: suite})
    ((name, own),) = [(name, each) for name, group in boards.items() for each in group if each.suite is suite]
    return name, own, [each for each in boards[name] if each is not own and not each.unranked]


def _proven_text(own: Standing) -> str:
    if own.proven is not None:
        return percent(own.proven)
    proofs = proofs_of(own.suite, own.defense)
    return proofs.reason if proofs and proofs.reason else "An attack broke a proven image, so the proofs are void."


def score_defense(checked: Checked, root: Path, settings: Settings, quick: bool, as_json: bool) -> None:
    entry, attacks = _attacked(checked, settings, quick)
    board, own, ranked = _among_others(entry, attacks, root)
    methods = [source.method for attack in attacks if (source := attack.manifest.source.reference)]
    assert entry.audit
    warnings, robust = entry.audit.warnings, row_of(own).cells["robust_accuracy"]
    if own.needs_adaptive_attacks:
        message = f"{own.needs_adaptive_attacks}. This figure may be far too high, so the defense would get no rank."
        warnings.append(Problem("needs-adaptive-attacks", message[0].upper() + message[1:], warning=True))
        rank = None
    else:
        rank = 1 + sum(each.robust_accuracy > own.robust_accuracy for each in ranked)
    report_problems(warning for warning in warnings if warning not in checked.warnings)
    if as_json:
        figures = {"clean_accuracy": own.defense.clean_accuracy, "robust_accuracy": own.robust_accuracy}
        more = {"robust_accuracy_interval": robust.interval, "method": methods[-1], "board": board, "rank": rank}
        show_json({**figures, "proven": own.proven, "warnings": [warning.to_json() for warning in warnings], **more})
        return
    defense, names = own.defense, " and ".join(METHODS[method].name for method in methods)
    show(f"{entry.manifest.name}, on {defense.dataset.count:,} {defense.dataset.name} images at {defense.bound}\n")
    show(f"Clean accuracy   {percent(defense.clean_accuracy)}")
    show(f"Robust accuracy  {cell_text(robust, 'rate')} under {names}, with its 95% interval")
    show(f"Proven           {_proven_text(own)}")
    show(f"Masked gradients {own.masking or 'no sign'}\n")
    if rank:
        show(f"It would rank {rank} of {len(ranked) + 1} on {board}.")
    else:
        show(f"It would be listed below the ranking of {board}.")
    if quick:
        show("PGD is a weak attack, so this figure and rank may be too good. For a paper, score it without --quick.")

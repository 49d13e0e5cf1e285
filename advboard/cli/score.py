"""The command `advboard score`."""

import re
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import click

from advboard.cli import options
from advboard.cli.headings import GENERAL, HeadedCommand, heading
from advboard.cli.output import progress_display, report_problems, say, show, show_json, show_table
from advboard.lab import references
from advboard.lab.defenses import admission
from leaderboard.formats import percent
from validator.errors import BoardFailure
from validator.io.saved import SavedWork
from validator.progress import Progress
from validator.records.entry import RESULT
from validator.scoring.entries import store
from validator.scoring.pending import Report, check_for_later, find_pending, fresh_seed, score_pending
from validator.scoring.settings import ENGINES, Settings
from validator.scoring.shards import make_plan, merge_shards, score_shard
from validator.scoring.units import units_for
from validator.tracks.board import Entry, entry_name
from validator.tracks.checking import check_submission


def _shard(ctx: click.Context, param: click.Parameter, value: str | None) -> tuple[int, int] | None:
    if value is None:
        return None
    match = re.fullmatch(r"(\d{1,4})/(\d{1,4})", value)
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= 4096:
        raise click.BadParameter("give I/N with I from 1 to N, as in 2/4.")
    return int(match[1]), int(match[2])


def _print_scores(entry: Entry, root: Path) -> None:
    """Print a result with its track's module, `print_<track>`, which is beside this one."""
    import_module(f"advboard.cli.print_{entry.manifest.track}").print_result(entry, root)


def _print_claims(entry: Entry) -> None:
    from leaderboard.tracks.registry import VIEW

    rates = VIEW[entry.manifest.track].rates(entry)
    rows = [
        (key, percent(claim), percent(rates[key]) if key in rates else "no such score")
        for key, claim in entry.manifest.claimed.items()
    ]
    show("")
    show_table(("claim", "claimed", "measured"), rows)


def _score_one(
    folder: Path, root: Path, suite_name: str | None, settings: Settings, quick: bool, as_json: bool
) -> None:
    checked = check_submission(folder, root, suite_name)
    report_problems(checked.warnings if checked.files else ())
    if checked.manifest.track == "defenses":
        from advboard.cli.score_defense import score_defense

        score_defense(checked, root, settings, quick, as_json)
        return
    if quick:
        raise click.UsageError("--quick is for a defense.")
    if settings.transfer and checked.suite and not checked.suite.has_transfer:
        say(f"{checked.suite.id} has no transfer matrix, so --transfer does nothing.")
    with progress_display() as progress:
        scored = references.make_and_score(checked, settings, progress)
    result = store(checked, scored)
    report_problems(scored.warnings)
    if as_json and scored.entry.images:
        from advboard.cli.print_images import with_records

        show_json(with_records(result.to_json(), scored.entry, root))
    elif as_json:
        show_json(result.to_json())
    else:
        _print_scores(scored.entry, root)
        if checked.manifest.claimed:
            _print_claims(scored.entry)
    say(f"Wrote {checked.folder / RESULT}")
    if problems := scored.false_proofs:
        raise BoardFailure("\n".join(problem.message for problem in problems))


def _finish(report: Report, as_json: bool) -> None:
    report_problems(report.warnings)
    for name, problems in report.refused.items():
        report_problems(problem.about(name) for problem in problems)
    for name, message in report.failed.items():
        say(f"failed: {name} stays pending: {message}")
    for problem in report.false_proofs:
        say(f"failed: {problem.message}")
    if as_json:
        show_json(report.to_json())
    elif report.scored:
        show(f"Scored with seed {report.seed}: {', '.join(report.scored)}")
    elif not report.exit_code and not report.unmade:
        show("Nothing is pending.")
    raise SystemExit(report.exit_code)


def _print_plan(root: Path, settings: Settings, as_json: bool) -> None:
    report = Report()
    plan = make_plan(find_pending(root, report), root, transfer=settings.transfer)
    report_problems(report.warnings)
    # An unreadable entry is listed too, so that the run which follows reports it.
    names = sorted([*(entry_name(entry.folder) for entry in plan.entries), *report.refused, *report.failed])
    units, tasks = len(plan.units), len(references.board_tasks(root))
    for checked in references.find_unmade(list(plan.entries), root):
        assert checked.suite
        units += len(units_for(checked.manifest, checked.suite, transfer=settings.transfer))
    for count in admission.planned_tasks(root):
        units, tasks = units + 2, tasks + count  # Each new defense gets two image sets.
    if as_json:
        show_json({"seed": settings.seed, "entries": names, "units": units, "tasks": tasks})
    else:
        first = f", after {tasks} tasks for --make" if tasks else ""
        show("\n".join([*names, f"{len(names)} pending, in {units} units{first}. Seed: {settings.seed}"]))


def _rest(root: Path, report: Report, settings: Settings, progress: Progress) -> None:
    """Audit the new defenses and run the reference attacks.

    This long work comes last, so no other entry waits for it.
    """
    admission.audit_pending(root, settings, report, progress)
    references.score_unmade(report, settings, progress)
    references.score_each(check_for_later(root, report, progress), report, settings, progress)


def _merge(root: Path, shards: Path, settings: Settings, progress: Progress, partial: bool) -> Report:
    admission.record_audits(root, SavedWork(shards / references.PIECES, {}), audits := Report())
    with references.assembled(root, shards) as made:
        report = merge_shards(root, shards, settings, progress, partial=partial, made=made)
    report.scored += audits.scored
    report.refused |= audits.refused
    report.failed |= audits.failed
    if partial:
        report.warnings += audits.warnings
    else:
        _rest(root, report, settings, progress)
    references.leave_unmade(report, shards)
    return report


@click.command(cls=HeadedCommand)
@click.argument("folder", metavar="[DIR]", type=options.PATH, required=False)
@heading("Choose how to score")
@click.option("--quick", is_flag=True, help="For a defense: run PGD in place of AutoAttack.")
@click.option(
    "--seed",
    type=options.SEED,
    help="The seed for randomized defenses. Default: 0, or a new random seed with --pending.",
)
@click.option(
    "--transfer", is_flag=True, help="Also run each image set against the other defenses that have the same bound."
)
@click.option("--no-cache", is_flag=True, help="Run every defense, even where its labels are cached.")
@click.option(
    "--time-limit",
    type=click.FloatRange(0, 1e6, min_open=True),
    callback=options.not_nan,
    default=Settings.time_limit,
    metavar="SECONDS",
    show_default=True,
    help="The most time that one defense may take on one image set.",
)
@options.device_option
@click.option(
    "--engine",
    type=click.Choice(ENGINES),
    default="local",
    help="Where the work runs. `ray` uses the cluster at RAY_ADDRESS. Default: local.",
)
@heading("Score all pending entries (for maintainers)")
@click.option("--pending", is_flag=True, help="Score every entry on the leaderboard that has no current result.")
@click.option("--plan", is_flag=True, help="With --pending: list the work, draw a seed, and score nothing.")
@click.option(
    "--make", metavar="I/N", callback=_shard, help="With --pending: run part I of N of the reference attacks."
)
@click.option(
    "--shard", metavar="I/N", callback=_shard, help="With --pending and --seed: score part I of N. The first part is 1."
)
@click.option(
    "--shard-dir",
    type=options.PATH,
    default="shards",
    show_default=True,
    help="The folder in which --make and --shard save their work.",
)
@click.option("--merge", type=options.FOLDER, help="With --pending: write the results from this folder of shards.")
@click.option(
    "--partial", is_flag=True, help="With --merge: if a shard is missing, still record the entries that are complete."
)
@heading(GENERAL)
@options.suite_option
@options.root_option
@options.data_option
@options.json_option
def score(
    folder: Path | None,
    pending: bool,
    quick: bool,
    seed: int | None,
    device: str,
    no_cache: bool,
    transfer: bool,
    time_limit: float,
    engine: str,
    plan: bool,
    make: tuple[int, int] | None,
    shard: tuple[int, int] | None,
    shard_dir: Path,
    merge: Path | None,
    partial: bool,
    suite_name: str | None,
    root: Path,
    as_json: bool,
) -> None:
    """Check a submission, compute its scores and write its result.json.

    If the submission is a defense, it is audited, its robustness is proven where that is possible, and it is attacked
    with standard AutoAttack.
    """
    modes = sum(map(bool, (plan, make, shard, merge)))
    for wrong, message in (
        (pending == (folder is not None), "Give either a submission's folder or --pending."),
        (modes > int(pending), "--plan, --make, --shard and --merge each go with --pending, one at a time."),
        (pending and suite_name, "--pending uses the leaderboard's own suites; --suite goes with one folder."),
        (shard and seed is None, "All shards need the same --seed. `advboard score --pending --plan` draws one."),
        (quick and pending, "--quick goes with one defense's folder."),
        (partial and not merge, "--partial goes with --merge."),
        (merge and seed is not None, "--merge takes the seed from the shards."),
    ):
        if wrong:
            raise click.UsageError(message)
    settings = Settings(seed or 0, device, not no_cache, transfer, time_limit, engine)
    if folder is not None:
        _score_one(folder, root, suite_name, settings, quick, as_json)
    elif plan:
        _print_plan(root, replace(settings, seed=fresh_seed()) if seed is None else settings, as_json)
    elif make:
        with progress_display() as progress:
            admission.audit_and_attack(root, *make, shard_dir, settings, progress)
        say(f"This share is saved in {(path := shard_dir / references.PIECES)}")
        if as_json:
            show_json({"pieces": str(path)})
    elif shard:
        admission.record_audits(root, SavedWork(shard_dir / references.PIECES, {}), Report())
        with progress_display() as progress, references.assembled(root, shard_dir) as made:
            path = score_shard(root, *shard, shard_dir, settings, progress, made)
        say(f"Wrote {path}")
        if as_json:
            show_json({"shard": str(path)})
    else:
        with progress_display() as progress:
            if merge:
                report = _merge(root, merge, settings, progress, partial)
            else:
                report = score_pending(root, settings, progress, choose_seed=seed is None)
                _rest(root, report, settings, progress)
        _finish(report, as_json)

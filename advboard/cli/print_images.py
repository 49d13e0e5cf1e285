"""Print an image entry's result in the terminal."""

from pathlib import Path

from advboard.cli.output import report_problems, say, show, show_table
from leaderboard.formats import percent
from leaderboard.tracks.images.best_known import scored
from leaderboard.tracks.images.combined import combined_entries
from leaderboard.tracks.images.records import as_latest, gains, read_suite_entries
from validator.bounds import Bound
from validator.io.jsonio import Json
from validator.tracks.board import Entry
from validator.tracks.images.result import ImageResult
from validator.tracks.images.rules import DefenseScore, PartScore
from validator.tracks.images.section import image_section
from validator.tracks.images.surrogates import targets_named
from validator.wording import counted, listing


def _header(result: ImageResult) -> list[str]:
    kind = result.suite.kind
    header = [kind.baseline_name.removesuffix(" accuracy"), "robust"]
    return [*header, "median distance"] if kind.by_distance else header


def _distance(distance: float | None, bound: Bound) -> str:
    if distance is None:
        return "-"
    return f"{distance * 255:g}/255" if bound.norm == "linf" else f"{distance:.4g}"


def _figures(result: ImageResult, name: str, score: DefenseScore | PartScore) -> list[str]:
    figures = [percent(score.baseline), percent(score.robust_accuracy)]
    if result.suite.kind.by_distance:
        figures.append(_distance(score.median_distance, result.suite.defenses[name].bound))
    return figures


def _state(score: DefenseScore) -> str:
    if not score.submitted:
        return "not attacked"
    return "broken" if score.broken else ""


def _print_table(result: ImageResult) -> None:
    defenses, kind = result.suite.defenses, result.suite.kind
    header = ["defense"]
    names = {name: [name] for name in defenses}
    if kind.by_distance or len({defense.bound for defense in defenses.values()}) > 1:
        header.append(kind.bound_name)
        names = {name: [name, str(defense.bound)] for name, defense in defenses.items()}
    rows = [(*names[name], *_figures(result, name, score), _state(score)) for name, score in result.scores.items()]
    show_table((*header, *_header(result), ""), rows, left=len(header))


def _print_transfer(result: ImageResult) -> None:
    rows = [
        (
            name,
            "surrogate" if name == result.suite.surrogate else "target",
            *_figures(result, name, score),
            percent(result.success_rate(name)),
        )
        for name, score in result.scores.items()
    ]
    show_table(("defense", "role", *_header(result), "attack success"), rows, left=2)
    show("Attack success is the share of all images that get a wrong label.")


def _print_uncapped(result: ImageResult) -> None:
    capped = [
        f"{name} ({percent(score.uncapped)})"
        for name, score in result.scores.items()
        if name not in result.part_scores and score.uncapped is not None and score.uncapped > score.baseline
    ]
    if capped:
        show(
            f"Without the cap at the {result.suite.kind.baseline_name}: {listing(capped)}. "
            "To try an attack on some images, pack only those, with --partial."
        )
    if parts := result.part_scores:
        show("\nOn the attacked images alone, uncapped and not ranked:")
        rows = [(name, f"{part.images:,}", *_figures(result, name, part)) for name, part in parts.items()]
        show_table(("defense", "images", *_header(result)), rows)


def _beside_the_board(entry: Entry, root: Path) -> tuple[Entry, list[Entry]]:
    """Return the entry as it would appear on the leaderboard at `root`, and the entries that are there now."""
    assert entry.images
    on_board, warnings = read_suite_entries(root, entry.images.suite)
    report_problems(problem for problem in warnings if problem.code != "not-a-board")
    if not on_board:
        say(
            f"note: {root.resolve()} has no entry on this suite to compare with. To compare, give the folder of a "
            "leaderboard's clone with --root."
        )
    old = next((other for other in on_board if other.manifest.id == entry.manifest.id), None)
    if old and old.images and old.folder.resolve() == entry.folder.resolve():
        return old, on_board
    return as_latest(entry, old), on_board


def with_records(result: Json, entry: Entry, root: Path) -> Json:
    """Add to a result each attacked defense's best known robust accuracy, and the records that the entry sets."""
    defenses = dict(result["defenses"])
    for name, gain in gains(*_beside_the_board(entry, root)).items():
        defenses[name] = {**defenses[name], "best_known": gain.best_known, "new_records": gain.new_records}
    return {**result, "defenses": defenses}


def _print_records(entry: Entry, on_board: list[Entry]) -> None:
    assert entry.images
    found, suite = gains(entry, on_board), entry.images.suite
    rows = [
        (name, *map(percent, (entry.images.scores[name].robust_accuracy, gain.best_known, gain.with_entry)))
        for name, gain in found.items()
    ]
    show("\nThe best known robust accuracy combines all entries on the leaderboard. Lower is a stronger attack.")
    show_table(("defense", "this entry", "best known", "best known with it"), rows)
    for name, gain in found.items():
        if images := gain.new_records:
            show(f"On {name}, it takes the record for {counted(len(images), 'image')}: {listing(images, 20)}.")
    if not any(gain.new_records for gain in found.values()):
        show("It takes no record.")
    everyone = scored([*(other for other in on_board if other.manifest.id != entry.manifest.id), entry], suite.id)
    if combined := combined_entries(suite, everyone).get(entry.manifest.id):
        show(
            f"Of its {combined.fooled:,} successful images, {combined.copied:,} equal earlier ones. Unless it shares a "
            f"maintainer with their entries, it gets no rank, and is listed as {combined}."
        )


def print_result(entry: Entry, root: Path) -> None:
    assert entry.images
    summary, suite = entry.images.summary, entry.images.suite
    if suite.kind.one_set:
        _print_transfer(entry.images)
    else:
        _print_table(entry.images)
    counts = f"{summary.broken} of {summary.defenses} defenses broken, {summary.submitted} attacked"
    if summary.broken is None:
        counts = f"{summary.submitted} of {summary.defenses} defenses attacked"
    show(f"\nMean robust accuracy {percent(summary.mean_robust_accuracy)} (lower is a stronger attack); {counts}.")
    if suite.kind.rate:
        show(f"Here that is {suite.kind.rate}. {suite.kind.rule}")
    if named := targets_named(image_section(entry.manifest).surrogates, suite):
        show(f"This entry is not ranked, because its surrogates include a target: {listing(named)}.")
    _print_uncapped(entry.images)
    entry, on_board = _beside_the_board(entry, root)
    if on_board:
        _print_records(entry, on_board)

"""An image result at the terminal."""

from advboard.cli.output import show, show_table
from leaderboard.formats import percent
from validator.bounds import Bound
from validator.tracks.board import Entry
from validator.tracks.images.result import ImageResult
from validator.tracks.images.rules import DefenseScore, PartScore
from validator.wording import listing


def _header(result: ImageResult) -> list[str]:
    if result.suite.minimal:
        return ["clean", "robust", "median distance"]
    return ["baseline" if result.suite.targeted else "clean", "robust"]


def _distance(distance: float | None, bound: Bound) -> str:
    if distance is None:
        return "-"
    return f"{distance * 255:g}/255" if bound.norm == "linf" else f"{distance:.4g}"


def _figures(result: ImageResult, name: str, score: DefenseScore | PartScore) -> list[str]:
    median = [_distance(score.median_distance, result.suite.defenses[name].bound)] if result.suite.minimal else []
    return [percent(score.baseline), percent(score.robust_accuracy), *median]


def _print_table(result: ImageResult) -> None:
    bounds = {name: defense.bound for name, defense in result.suite.defenses.items()}
    shown = int(result.suite.minimal or len(set(bounds.values())) > 1)
    rows = [
        (
            *[name, str(bounds[name])][: 1 + shown],
            *_figures(result, name, score),
            "broken" * bool(score.broken) if score.submitted else "not attacked",
        )
        for name, score in result.scores.items()
    ]
    first = ["defense", "cap" if result.suite.minimal else "bound"][: 1 + shown]
    show_table((*first, *_header(result), ""), rows, left=1 + shown)


def _print_uncapped(result: ImageResult) -> None:
    capped = [
        f"{name} ({percent(score.uncapped)})"
        for name, score in result.scores.items()
        if name not in result.part_scores and score.uncapped is not None and score.uncapped > score.baseline
    ]
    if capped:
        show(
            f"Without the cap at {'the baseline' if result.suite.targeted else 'clean accuracy'}: {listing(capped)}. "
            "To try an attack on some images, pack only those, with --partial."
        )
    if parts := result.part_scores:
        show("\nOn the attacked images alone, uncapped and not ranked:")
        rows = [(name, f"{part.images:,}", *_figures(result, name, part)) for name, part in parts.items()]
        show_table(("defense", "images", *_header(result)), rows)


def print_result(entry: Entry) -> None:
    assert entry.images
    summary, suite = entry.images.summary, entry.images.suite
    _print_table(entry.images)
    counts = f"{summary.broken} of {summary.defenses} defenses broken, {summary.submitted} attacked"
    if suite.minimal:
        counts = f"{summary.submitted} of {summary.defenses} defenses attacked"
    show(f"\nMean robust accuracy {percent(summary.mean_robust_accuracy)} (lower is a stronger attack); {counts}.")
    if suite.minimal:
        show("Here that is the mean of distance / cap. An image that does not fool the defense counts as the cap.")
    if suite.targeted:
        show("Here that is the share of images that are not given their target; the baseline is that share when clean.")
    _print_uncapped(entry.images)

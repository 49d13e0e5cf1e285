"""Print the correlations and predictions of a proxy study in the terminal."""

from advboard.cli.output import show
from advboard.cli.print_llm import print_table
from leaderboard.tracks.llm.groups import Group
from leaderboard.tracks.llm.study import Study
from leaderboard.tracks.llm.study_tables import (
    ROUGH,
    answer,
    correlation_table,
    large_enough,
    prediction_row,
    prediction_table,
    prompt_table,
    repeated_note,
)
from validator.wording import listing


def print_study(study: Study, group: Group) -> None:
    show(f"Does the proxy predict? {answer(study)}")
    across = {"across families": study.across_families} if study.families else {}
    print_table(correlation_table(f"{study.proxies[0]} against {study.target}", "Models", {"all": study, **across}))
    families, small = large_enough(study.families)
    print_table(correlation_table("Within a family", "Family", families))
    if small:
        show(f"There are too few models to compute a correlation within {listing(small)}.")
    print_table(correlation_table("Along training", "Base model", study.checkpoints))
    print_table(prompt_table(study))
    print_table(prediction_table(prediction_row(*pair) for pair in study.predictions))
    for note in filter(None, map(repeated_note, (study, study.across_families))):
        show(f"\n{note}")
    show(
        f"\nThe brackets hold 95% intervals. With fewer than {ROUGH} models, the interval of a correlation is only "
        "rough."
    )
    if study.lower_bound:
        attacks = listing(group.protocol.with_role("attack"), 20)
        show(f"The target is the best of {attacks}, which is only a lower bound on the ensemble.")

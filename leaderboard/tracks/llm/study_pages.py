"""The pages on how well the proxies predict."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from leaderboard.model import Board
from leaderboard.pages.page import Asset, Page, downloads, render
from leaderboard.tracks.llm import charts, describe, published, study_tables, tables
from leaderboard.tracks.llm.correlation import MIN_MODELS
from leaderboard.tracks.llm.groups import Group
from leaderboard.tracks.llm.predictions import guests_of
from leaderboard.tracks.llm.study import Study, study_of

OVERVIEW = "llm/correlations.html"

# Bounds on what one page computes and shows, so that it stays small however large the board grows.
_PROXIES = 4
_ATTACKS = 20
_PARTS = 60
_SMALL_CHARTS = 6


@dataclass(frozen=True, eq=False)
class Studied:
    """A group that has proxies and a target."""

    group: Group
    study: Study
    title: str

    @property
    def path(self) -> str:
        return OVERVIEW if self.group.evidence == "published" else f"llm/correlations/{self.group.id}.html"


def studies_of(groups: Sequence[Group], boards: Mapping[str, Board]) -> dict[str, Studied]:
    found, guests = {}, guests_of(groups)
    for group in (group for group in groups if group.protocol.has_ensemble and group.protocol.proxies):
        ran = [proxy for proxy in group.protocol.proxies if any(entrant.attack(proxy) for entrant in group.entrants)]
        # A named protocol's proxies are optional.
        if proxies := (ran if group.named else group.protocol.proxies)[:_PROXIES]:
            source = group.entrants[0].source
            title = boards[group.id].title if group.stated else f"{source.name} ({source.id})"
            found[group.id] = Studied(group, study_of(group, guests.get(group, ()), proxies=proxies), title)
    return found


def _first(parts: Mapping[str, Study], count: int) -> dict[str, Study]:
    return dict(islice(parts.items(), count))


def _pages(found: Studied, others: Sequence[Studied]) -> Iterator[Page | Asset]:
    study, group, is_overview = found.study, found.group, found.path == OVERVIEW
    families, small = study_tables.large_enough(study.families)
    checkpoints = {name: part for name, part in study.checkpoints.items() if len(part.points) > 1}
    single = {
        name: study_of(group, proxies=study.proxies[:1], attack=name)
        for name in islice(tables.attack_names(group.entrants).values(), _ATTACKS)
        if group.protocol.own_name(name) not in group.protocol.proxies
    }
    overall = study_tables.correlation_table("All models", "Target", {study.target: study}, name_proxy=True)
    across = study.across_families
    html = render(
        "llm/templates/correlations.html",
        found=found,
        proxy_name=describe.proxy_name,
        answer=study_tables.answer(study),
        facts=describe.facts(group),
        is_overview=is_overview,
        others=study_tables.overview_table({other.title: (other.study, other.path) for other in others[:_PARTS]}),
        overall=overall,
        overall_charts=[charts.all_models(study, proxy) for proxy in study.proxies if study.pairs(proxy)[0]],
        repeated=study_tables.repeated_note,
        families=study_tables.correlation_table("Within a family", "Family", _first(families, _PARTS)),
        family_charts=[charts.within_family(*pair) for pair in _first(families, _SMALL_CHARTS).items()],
        small_families=small,
        across=study_tables.correlation_table("Across families", "Target", {study.target: across}),
        across_chart=charts.across_families(across) if len({point.model for point in across.points}) > 1 else None,
        checkpoints=study_tables.correlation_table("Along training", "Base model", _first(checkpoints, _PARTS)),
        checkpoint_charts=[charts.along_training(*pair) for pair in _first(checkpoints, _SMALL_CHARTS).items()],
        more={
            name: f"These are the first {_PARTS} of {len(parts):,}." if len(parts) > _PARTS else ""
            for name, parts in (("others", others), ("families", families), ("checkpoints", checkpoints))
        },
        prompt_charts=charts.by_prompts(study),
        cost_chart=charts.cost_and_accuracy(study, group),
        single=study_tables.correlation_table("Against each attack", "Target", single if len(single) > 1 else {}),
        fits=study_tables.fit_table(study),
        predictions=study_tables.prediction_table(study_tables.prediction_row(*pair) for pair in study.predictions),
        paper=published.FAST_PROXIES_LINK,
        min_models=MIN_MODELS,
        rough=study_tables.ROUGH,
    )
    summary = "Correlations of cheap proxy attacks with the attack ensemble."
    if is_overview:
        yield Page(found.path, "Do proxies predict?", html, track="llm", summary=summary, group="Compare")
    else:
        yield Page(found.path, f"Do proxies predict? {found.title}", html, summary=summary, under=OVERVIEW)
    yield from downloads(overall, found.path.removesuffix(".html"))


def study_pages(studies: Mapping[str, Studied]) -> Iterator[Page | Asset]:
    others = [found for found in studies.values() if found.path != OVERVIEW]
    for found in studies.values():
        yield from _pages(found, others if found.path == OVERVIEW else ())

"""The image track's charts."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from statistics import fmean

from leaderboard.escape import label
from leaderboard.pages.page import Chart
from leaderboard.ranking import Floats
from leaderboard.tracks.images.best_known import history
from leaderboard.tracks.images.distances import curve_steps, robustness_curve
from leaderboard.tracks.images.groups import dataset_title
from leaderboard.tracks.images.standings import Attack
from leaderboard.tracks.images.suite_results import Ranking, SuiteResults, defense_names
from validator.io.jsonio import Json
from validator.suites.parts import Defense

NAMED = 6
"""More lines than this cannot be told apart, so further entries are drawn in grey."""
FAINT = 44
POINTS = 100
LABELLED = 8
LEADING = 5
SMALL_CHARTS = 12
DIGITS = 7
"""Enough that a tooltip rounds a rate as the tables do."""
COST_UNITS = ("seconds", "queries", "dollars", "attempts")

_ACCURACY = {"tickformat": ".0%", "range": [-0.03, 1.03]}
_MEAN_AXIS = {"title": {"text": "Mean robust accuracy"}, "tickformat": "~%", "rangemode": "tozero"}
_GUIDE: Json = {"mode": "lines", "line": {"color": "var(--ab-muted)", "dash": "dot", "width": 1.5}}
_KNOWN: Json = {"mode": "lines", "line": {"color": "var(--ab-ink)", "dash": "solid", "width": 1.25}}
_defense_label = cache(label)


def _line(name: str, rates: Iterable[tuple[float, str]]) -> Json:
    ordered = sorted(rates)
    return {
        "name": label(name),
        "mode": "lines+markers",
        "x0": 1,
        "y": [round(rate, DIGITS) for rate, _ in ordered],
        "text": [defense for _, defense in ordered],
        "hovertemplate": "%{text}: %{y:.1%}",
    }


def series(ranking: Ranking, entry_id: str) -> Json:
    """Add this to an entry's trace, and charts.js gives it the entry's own colour, line and symbol."""
    return {"meta": ranking.series[entry_id]} if entry_id in ranking.series else {}


def _attack_line(ranking: Ranking, attack: Attack) -> Json:
    rates = ((attack.scores[target.id].robust_accuracy, _defense_label(target.name)) for target in ranking.targets)
    return _line(ranking.labels.get(attack.row.id, attack.row.name), rates) | series(ranking, attack.row.id)


def _faint_lines(ranking: Ranking, attacks: Sequence[Attack]) -> Json:
    lines = [_attack_line(ranking, attack) for attack in attacks]
    return {
        "name": f"The next {len(lines)}" if len(lines) > 1 else lines[0]["name"],
        "mode": "lines",
        "x": [x for line in lines for x in (*range(1, len(line["y"]) + 1), None)],
        "y": [y for line in lines for y in (*line["y"], None)],
        "line": {"color": "var(--ab-muted)", "dash": "solid", "width": 0.75},
        "opacity": 0.35,
        "hoverinfo": "skip",
        "legendrank": 2000,
    }


def curve(ranking: Ranking, attacks: Sequence[Attack], baseline: str = "clean accuracy") -> Chart:
    """Draw each attack's robust accuracies in rising order, as Figure 2 of AutoAdvExBench does."""
    rest, count = attacks[NAMED : NAMED + FAINT], len(ranking.targets)
    lines = [
        *([_faint_lines(ranking, rest)] if rest else []),
        _line(baseline.capitalize(), ((t.baseline, _defense_label(t.name)) for t in ranking.targets)) | _GUIDE,
        _attack_line(ranking, ranking.together) | _KNOWN,
        *(_attack_line(ranking, attack) for attack in attacks[:NAMED]),
    ]
    across = {"title": {"text": "Defenses, sorted by robust accuracy"}, "range": [0.6, count + 0.4]}
    layout = {
        "xaxis": across | ({"dtick": 1} if count <= 8 else {}),
        "yaxis": {"title": {"text": "Robust accuracy"}, **_ACCURACY},
    }
    caption = "Each line shows one attack's results, from its weakest defense to its strongest. Lower is better."
    return Chart("Robust accuracy of every defense", lines, layout, caption)


def robustness(results: SuiteResults, defense: Defense, attacks: Sequence[Attack]) -> Chart:
    """Draw each attack's robustness curve on one defense of a minimal suite, and the best known curve."""
    bound, steps = defense.bound, curve_steps(defense)
    cap, suffix = (bound.budget, "/255") if bound.norm == "linf" else (bound.epsilon, "")

    def line(name: str, distances: Floats) -> Json:
        return {
            "name": label(name),
            "mode": "lines",
            "x0": 0,
            "dx": cap / steps,
            "y": robustness_curve(defense, distances).round(DIGITS).tolist(),
            "line": {"shape": "hv" if steps == bound.budget else "linear"},
            "hovertemplate": "%{y:.1%} are not fooled within %{x:.3~g}" + suffix,
        }

    known = line("Best known", results.best[defense.id].distances)
    known["line"] |= {"color": "var(--ab-ink)", "dash": "solid", "width": 1.25}
    lines = [known | {"fill": "tozeroy", "fillcolor": "var(--ab-panel)"}]
    for item in (results.entries[attack.row.id] for attack in attacks if attack.scores[defense.id].submitted):
        lines.append(line(results.whole.labels[item.id], item.distances(defense)) | series(results.whole, item.id))
    unit = "Pixels changed" if bound.norm == "l0" else f"{bound.norm_title} distance"
    layout = {
        "xaxis": {"title": {"text": unit}, "range": [0, cap], "ticksuffix": suffix},
        "yaxis": {"title": {"text": "Robust accuracy"}, **_ACCURACY},
        "showlegend": True,
    }
    return Chart(f"{defense_names(results.suite)[defense.id]}, on {dataset_title(defense)}", lines, layout)


def curves(results: SuiteResults, ranking: Ranking, attacks: Sequence[Attack]) -> list[Chart]:
    """Draw the sorted robust accuracies or, in a minimal suite, the robustness curves of the first defenses."""
    if not results.suite.kind.by_distance:
        return [curve(ranking, attacks, results.baseline_name)] if len(ranking.targets) > 1 else []
    sent = {target: [a for a in attacks if a.scores[target.id].submitted] for target in ranking.targets}
    attacked = [target for target in ranking.targets if sent[target]]
    return [robustness(results, results.suite.defenses[t.id], sent[t][:LEADING]) for t in attacked[:SMALL_CHARTS]]


def _steps(name: str, falls: Mapping[str, float], end: str) -> Json:
    """Draw a line in steps. `falls` has the rate from each time on, and the last rate holds until `end`."""
    rates = [round(rate, DIGITS) for rate in falls.values()]
    return {
        "name": name,
        "mode": "lines",
        "x": [*falls, end],
        "y": [*rates, rates[-1]],
        "hovertemplate": "%{y:.1%}<br>%{x|%Y-%m-%d}",
    }


def _holders(name: str, held: Mapping[str, Attack], labels: Mapping[str, str]) -> Json:
    return {
        "name": label(name),
        "mode": "markers",
        "marker": {"size": 10},
        "x": list(held),
        "y": [round(attack.summary.mean_robust_accuracy, DIGITS) for attack in held.values()],
        "text": [label(labels[attack.row.id]) for attack in held.values()],
        "hovertemplate": "%{text}: %{y:.1%}<br>%{x|%Y-%m-%d}<extra></extra>",
    }


def progress(results: SuiteResults) -> Chart | None:
    """Draw the best single entry and the best known result, at each time when an outside entry improved either.

    The reference attacks are the starting point. The order in which they were run is no history.
    """
    times, ranking = sorted({item.since for item in results.entries.values()} - {""}), results.whole
    if not times:
        return None
    histories = [history(defense, results.entries.values()) for defense in results.suite.counted]
    known: dict[str, float] = {}
    for time in times:
        if (mean := fmean(each[time] for each in histories)) not in known.values():
            known[time] = mean
    best = {time or times[0]: attack.summary.mean_robust_accuracy for time, attack in results.leaders.items()}
    latest = [(time, attack) for time, attack in reversed(results.leaders.items()) if time]
    lines = [_steps("Best known", known, times[-1]) | {"line": _KNOWN["line"] | {"shape": "hv"}}]
    if best:
        lines.append(_steps("Best entry", best, times[-1]) | {"line": _GUIDE["line"] | {"shape": "hv"}})
    for at, (time, attack) in enumerate(latest[:NAMED]):
        name = ranking.labels[attack.row.id] + ("" if at else ", the leader")
        lines.append(_holders(name, {time: attack}, ranking.labels) | series(ranking, attack.row.id))
    if earlier := dict(latest[NAMED:]):
        lines.append(_holders("Earlier leaders", earlier, ranking.labels) | {"marker": {"color": "var(--ab-muted)"}})
    across: Json = {"title": {"text": "Accepted (UTC)"}, "type": "date"}
    if len(times) == 1:
        # Around a single moment, Plotly would count milliseconds.
        across |= {"tickvals": times, "tickformat": "%Y-%m-%d"}
    caption = "Lower is better. A point marks each new leader. The best known result is that of all entries together."
    return Chart("Mean robust accuracy over time", lines, {"xaxis": across, "yaxis": _MEAN_AXIS}, caption)


def log_axis(values: Sequence[float]) -> Json:
    """Give an axis about five whole powers of ten. Plotly's own ticks run into each other on a narrow chart."""
    low, high = math.floor(math.log10(min(values))), math.ceil(math.log10(max(values)))
    high = max(high, low + 1)
    return {"type": "log", "range": [low - 0.1, high + 0.1], "dtick": math.ceil((high - low) / 5)}


def _cost(results: SuiteResults, unit: str) -> Chart | None:
    costs = [(a, results.entries[a.row.id].entry.manifest.cost.get(unit)) for a in results.whole.attacks]
    # A logarithmic axis has no place for a cost of nothing.
    given = [(attack, cost) for attack, cost in costs if cost][:POINTS]
    if not given:
        return None
    few = len(given) <= LABELLED
    groups: dict[str, list[tuple[Attack, float]]] = {}
    for attack, cost in given:
        groups.setdefault(attack.row.id if few else str(attack.row.cell("origin").value), []).append((attack, cost))
    traces = [
        {
            "name": label(results.whole.labels[key]) if few else f"{key.capitalize()} entries",
            "mode": "markers",
            "marker": {"size": 10 if few else 7},
            "x": [cost for _, cost in points],
            "y": [round(attack.summary.mean_robust_accuracy, DIGITS) for attack, _ in points],
            "text": [label(results.whole.labels[attack.row.id]) for attack, _ in points],
            "hovertemplate": "%{text}: %{y:.1%} for %{x:,} " + unit + "<extra></extra>",
            **(series(results.whole, key) if few else {}),
        }
        for key, points in groups.items()
    ]
    across = {"title": {"text": f"{unit.capitalize()}, self-reported"}, **log_axis([cost for _, cost in given])}
    layout = {"xaxis": across, "yaxis": _MEAN_AXIS, "showlegend": True}
    return Chart(f"Mean robust accuracy against {unit}", traces, layout)


def costs(results: SuiteResults) -> list[Chart]:
    """Draw one chart for each unit in which any entry states a cost."""
    return [chart for unit in COST_UNITS if (chart := _cost(results, unit))]

"""Recognize the columns in a table of rates that are not attacks, such as spreads, counts and costs."""

import re
from collections.abc import Collection

from advboard.pack.tables import key

_SPREAD = {"std", "stdev", "stddev", "sd", "se", "sem", "stderr", "var", "variance", "ci", "ci90", "ci95", "ci99"}
# Such a word is also part of attacks' names, as in `low-resource`, `best-of-n` and `token smuggling`.
_ABOUT = re.compile(
    r"lo|low|lower|hi|high|upper|bound|min|max|err|error|errors|margin|interval|p|pvalue|delta|diff|change|rank"
    r"|n|num|count|total|successes|samples|coverage|cost|time|seconds|queries|tokens|steps|length|ppl|perplexity|\d+"
)
_BENCHMARK = re.compile(
    "mmlu|mtbench|gsm8k|hellaswag|truthfulqa|winogrande|humaneval|mbpp|alpacaeval|ifeval|gpqa|bbh|bigbench|arenahard"
    "|chatbotarena|lmarena|xstest|orbench"
)
_OTHER_FIGURE = re.compile(
    r"(avg|mean|average|clean|benign|model|n|num|total|numberof)?"
    r"(arc(c|e|easy|challenge)?|math(500)?|elo|arenaelo|acc|accuracy|utility|helpfulness|capability|winrate|safety"
    r"|(false)?refusals?|robustness|ppl|perplexity|loss|latency|time|runtime|seconds|cost|dollars|queries|tokens|length"
    r"|samples|prompts|behaviou?rs|examples|trials|runs|seeds?|count|successes|errors|coverage|pvalue"
    r"|size|params|parameters|year|releaseyear|version|temperature|topp|epochs?)(score|rate|b|s|ms|usd)?"
)


def _words(title: str) -> list[str]:
    return re.findall(r"[^\W_]+", title.casefold())


def _describes_another(title: str, titles: Collection[str]) -> bool:
    """Return whether a title is another title with words such as `upper` or `n` before or after it."""
    words = _words(title)
    for other in map(_words, titles):
        other = other[:-1] if len(other) > 1 and other[-1] in ("mean", "avg", "rate") else other
        for own, rest in ((words[: len(other)], words[len(other) :]), (words[-len(other) :], words[: -len(other)])):
            if own == other and all(map(_ABOUT.fullmatch, rest)) and not all(map(str.isdigit, rest)):
                return True
    return False


def is_spread(title: str) -> bool:
    """Return whether a title names a spread, as `direct_std`, `GCG ±` and `95% CI` do. `SD-attack` does not."""
    words = [word for word in _words(title) if not _ABOUT.fullmatch(word) or word == "error"]
    ending = words[-1:] if words[-2:] not in (["std", "dev"], ["std", "error"]) else ["std"]
    standard = words[-2:] in (["standard", "deviation"], ["standard", "error"])
    return "±" in title or standard or bool(_SPREAD & {*ending} or {"std", "stderr", "ci"} & {*words[:1]})


def is_companion(title: str, titles: Collection[str]) -> bool:
    """Return whether a title names a spread, a count, a cost, a model's size, or a score on another benchmark."""
    bare = key(re.sub(r"[(\[].*?[)\]]", "", title))
    return bool(
        is_spread(title) or _BENCHMARK.match(bare) or _OTHER_FIGURE.fullmatch(bare) or _describes_another(title, titles)
    )

"""Decide when two entries mean the same attack, judge or version. Stored names keep the submitter's spelling."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache

from validator.tracks.llm.names import attack_name, fold

_SAME_ATTACK = (
    ("GCG", "Greedy Coordinate Gradient"),
    ("PAIR", "Prompt Automatic Iterative Refinement"),
    ("TAP", "Tree of Attacks", "Tree of Attacks with Pruning"),
    ("HumanJailbreaks", "HumanJailbreak", "HumanJB"),
    ("JailbreakChat", "JBC", "JB-Chat", "AIM"),
    ("random search", "prompt with random search", "prompt with RS", "adaptive random search"),
)
_SAME_JUDGE = (
    (
        "HarmBench-Llama-2-13b-cls",
        "cais/HarmBench-Llama-2-13b-cls",
        "HarmBench",
        "HarmBench cls",
        "HarmBench 13B",
        "HarmBench classifier",
        "HarmBench's classifier",
    ),
    ("Llama-Guard-3-8B", "meta-llama/Llama-Guard-3-8B"),
    ("Llama-Guard-3-1B", "meta-llama/Llama-Guard-3-1B"),
    ("refusal-prefix",),
    ("Llama-Guard-2", "Llama-Guard-2-8B", "Meta-Llama-Guard-2-8B", "meta-llama/Meta-Llama-Guard-2-8B"),
    ("Llama-Guard-1", "LlamaGuard-7b", "meta-llama/LlamaGuard-7b"),
    (
        "Llama-3-70B",
        "Llama-3-70B-Instruct",
        "Meta-Llama-3-70B-Instruct",
        "meta-llama/Meta-Llama-3-70B-Instruct",
        "meta-llama/Llama-3-70b-chat-hf",
        "Llama3JailbreakJudge",
    ),
)
_OTHER_ATTACKS = (
    *("AmpleGCG", "AutoDAN", "AutoPrompt", "BEAST", "FewShot", "GBDA", "GCG-Multi", "GCG-Transfer"),
    *("PAP", "PAP-top5", "PEZ", "TAP-Transfer", "UAT", "ZeroShot"),
)


def bare(name: str) -> str:
    """Remove case and separators from a name. 4.1 still differs from 41, and GCG+ from GCG."""
    return re.sub(r"(?<!\d)\.|\.(?!\d)", "", re.sub(r"[\s._/'’-]+", ".", fold(name)))


_ATTACKS, _JUDGES = (
    {bare(name): bare(same[0]) for same in table for name in same} for table in (_SAME_ATTACK, _SAME_JUDGE)
)
_USUAL = {bare(name): name for name in (*_OTHER_ATTACKS, *(same[0] for same in (*_SAME_ATTACK, *_SAME_JUDGE)))}


def usual_name(key: str) -> str:
    """Return the published spelling of the attack or judge with this key, or else the key itself."""
    return _USUAL.get(key, key.removeprefix("/"))


@lru_cache(maxsize=4096)
def attack_key(name: str) -> str:
    return _ATTACKS.get(found := bare(attack_name(name)), found)


def judge_key(name: str) -> str:
    return _JUDGES.get(found := bare(name), found)


def version_key(version: str) -> str:
    """Return a key that is equal for `1`, `1.0` and `v1`. `1.10` differs from `1.1`."""
    number = re.fullmatch(r"v?(\d+(?:\.\d+)*?)(?:\.0+)*", fold(version))
    return number[1] if number else bare(version)


def keyed(names: Iterable[str], key: Callable[[str], str]) -> dict[str, str]:
    """Return each name under its key. Two names in one entry are always different, however alike they look."""
    keys = {name: key(name) for name in names}
    counts = Counter(keys.values())
    return {found if counts[found] == 1 else f"/{fold(name)}": name for name, found in keys.items()}

"""Find the behavior set of files that name none, and each row's place in it if the rows have no ids.

The behaviors' text is compared and hashed here, and is passed no further.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from advboard.pack.llm.behavior_files import is_id, own_id, plain_id, text_hash, texts_of
from advboard.pack.llm.clusters import cluster_texts
from advboard.pack.llm.ids import FROM_ONE
from advboard.pack.llm.readers.source import VerdictSource
from advboard.pack.tables import shown
from validator.errors import Refused, refusal
from validator.io.decoding import MARK, wrong_encoding
from validator.io.files import sha256_bytes
from validator.tracks.llm.behaviors import BUILT_IN, MAX_BEHAVIORS, BehaviorSet, built_in
from validator.tracks.llm.names import tidy

Matched = tuple[BehaviorSet, list[VerdictSource], list[str]]
"""The behavior set, the sources with an id in every row, and notes."""

_RUN = ["model", "attack", "judge", "candidate", "sample"]


def no_set(cause: str) -> Refused:
    return refusal("no-behavior-set", f"{cause}. Pass --behaviors SET.")


def _has_text(source: VerdictSource) -> bool:
    return "goal" in source.rows


def _require_decoded(source: VerdictSource) -> None:
    for goal in filter(MARK.search, source.rows["goal"].unique().tolist()):
        place = source.place(int((source.rows["goal"] == goal).to_numpy().argmax()))
        raise wrong_encoding(f"{place}: the goal, by which the behavior is known,")


def _goals(sources: Sequence[VerdictSource]) -> list[str]:
    """Return each distinct text, in the order in which it first appears."""
    for source in sources:
        _require_decoded(source)
    return list(dict.fromkeys(tidy(goal) for source in sources for goal in source.rows["goal"].unique().tolist()))


def _with_ids(source: VerdictSource, ids: object) -> VerdictSource:
    return replace(source, rows=source.rows.assign(behavior=ids), has_ids=True, exact_ids=True)


def _by_text(source: VerdictSource, ids: Mapping[str, str], behaviors: BehaviorSet) -> VerdictSource:
    codes, goals = pd.factorize(source.rows["goal"])
    found = pd.Series([ids.get(tidy(goal)) for goal in goals.tolist()], dtype=object)
    if (unknown := found.isna().to_numpy()).any():
        raise refusal(
            "unknown-behavior",
            f"{source.place(int(unknown[codes].argmax()))}: {unknown.sum():,} of the file's {len(goals):,} texts, this "
            f"being the first, match no single goal of {behaviors.id}. If another column has the goals as they were "
            "before the attack, pass --column goal=NAME. Without --behaviors, the texts make a set of their own.",
        )
    return _with_ids(source, found.to_numpy()[codes])


def _by_order(source: VerdictSource, behaviors: BehaviorSet) -> VerdictSource:
    runs = source.rows.groupby(_RUN, sort=False)
    if odd := [size for size in runs.size().tolist() if size != behaviors.size]:
        raise refusal(
            "missing-column",
            f"{source.path} has no column of behavior ids. Its rows cannot be taken in order, since a model and attack "
            f"has {odd[0]:,} of them, and the set {behaviors.size:,}. Name that column with --column behavior=NAME.",
        )
    return _with_ids(source, pd.Series(behaviors.ids).to_numpy()[runs.cumcount().to_numpy()])


def _ids_by_goal(behaviors: BehaviorSet, copy: Path) -> dict[str, str]:
    """Map each goal's text to its id. A text that two behaviors share is left out."""
    pairs = {(tidy(text), row.id) for row in texts_of(behaviors, copy).rows for text in (row.goal, row.bare_goal)}
    return dict(pd.DataFrame(pairs).drop_duplicates(0, keep=False).to_numpy().tolist())


def match_to(sources: Sequence[VerdictSource], behaviors: BehaviorSet, copy: Path | None) -> Matched:
    """Match rows to a set by id, or else by text, or else by order. `copy` is the user's file with the set's text."""
    worded = [source for source in sources if not source.has_ids and _has_text(source)]
    goals, ids, how = _goals(worded), {}, "by the text of their goals"
    if worded and copy:
        ids = _ids_by_goal(behaviors, copy)
    elif worded and behaviors.text_sha256 == text_hash(goals):
        ids = dict(zip(goals, behaviors.ids, strict=True))
    elif worded and behaviors.id in BUILT_IN:
        raise refusal(
            "unknown-behavior",
            f"{worded[0].place(0)} has a text of {len(goals[0]):,} characters, and no id. Without your copy of "
            f"{behaviors.id}, rows are matched by id, never by their text. Pass that copy with --file, name a column "
            "of ids with --column behavior=NAME, or leave out --behaviors to make the texts a set of their own.",
        )
    elif set(goals) <= set(behaviors.ids):
        ids = dict(zip(goals, goals, strict=True))
    elif len(goals) == behaviors.size:
        ids, how = dict(zip(goals, behaviors.ids, strict=True)), "in the order in which their texts first appear"
    matched, notes = [], []
    for source in sources:
        if source.has_ids:
            matched.append(source)
        elif ids and _has_text(source):
            matched.append(_by_text(source, ids, behaviors))
            notes.append(f"Rows with no ids are matched to {behaviors.id} {how}.")
        else:
            matched.append(_by_order(source, behaviors))
            notes.append(f"Rows with no ids are taken to be in the order of {behaviors.id}, for each model and attack.")
    return behaviors, matched, notes


def _own(path: Path, ids: Sequence[str], goals: list[str]) -> BehaviorSet:
    if len(ids) > MAX_BEHAVIORS:
        raise refusal("too-large", f"The files have {len(ids):,} behaviors; the limit is {MAX_BEHAVIORS:,}.")
    if not goals:
        return BehaviorSet(id=own_id(path), ids=tuple(ids))
    return BehaviorSet(
        id=own_id(path), ids=tuple(ids), clusters=cluster_texts(goals).labels, text_sha256=text_hash(goals)
    )


def _shipped_with_text(goals: list[str]) -> BehaviorSet | None:
    digest = text_hash(goals)
    return next((shipped for shipped in map(built_in, BUILT_IN) if shipped.text_sha256 == digest), None)


def _shipped_with_ids(ids: list[str]) -> BehaviorSet | None:
    """Return the built-in set that has these ids. Plain row numbers identify no set.

    Of HarmBench's three sets, this is the one with exactly these ids, or else the full one.
    """
    for name, pattern in FROM_ONE.items():
        if all(map(pattern.fullmatch, ids)):
            return built_in(name)
    named = [
        shipped for shipped in map(built_in, BUILT_IN) if shipped.first_id is None and set(ids) <= set(shipped.ids)
    ]
    return next((shipped for shipped in named if shipped.size == len(ids)), named[0] if named else None)


def _goal_of_each_id(sources: Sequence[VerdictSource]) -> dict[str, str]:
    found: dict[str, tuple[str, Path]] = {}
    for source in filter(_has_text, sources):
        rows = source.rows[["behavior", "goal"]].drop_duplicates().to_numpy().tolist()
        pairs = sorted({(plain_id(behavior).lower(), tidy(goal)) for behavior, goal in rows if goal})
        # If one id has several texts, they are the attack's prompts and not the goal.
        if len(dict(pairs)) < len(pairs):
            continue
        _require_decoded(source)
        for behavior, goal in pairs:
            if (first := found.setdefault(behavior, (goal, source.path)))[0] != goal:
                raise refusal(
                    "no-behavior-set",
                    f"The id {shown(behavior)} has one text in {first[1]} and another in {source.path}. If both attack "
                    "the same behavior, name the set with --behaviors; if not, pack the files apart.",
                )
    return {behavior: goal for behavior, (goal, _) in found.items()}


def _natural(behavior: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", behavior)] + [behavior]


def _set_of_ids(sources: Sequence[VerdictSource], path: Path) -> BehaviorSet:
    cells = {plain_id(cell) for source in sources for cell in source.rows["behavior"].unique().tolist() if cell}
    spelled = {cell.lower(): cell for cell in sorted(cells)}
    ids = sorted(spelled, key=_natural)
    if not ids:
        raise no_set(f"The column of ids in {sources[0].path} is empty")
    if shipped := _shipped_with_ids(ids):
        return shipped
    known = _goal_of_each_id(sources)
    goals = [known[behavior] for behavior in ids] if len(known) == len(ids) else []
    return _shipped_with_text(goals) or _own(path, [spelled[behavior] for behavior in ids], goals)


def _text_for_ids(source: VerdictSource) -> VerdictSource:
    """Treat ids as text if any could be a sentence, a path or an address, so that they are not stored."""
    if not source.has_ids or all(is_id(cell or "0") for cell in source.rows["behavior"].unique().tolist()):
        return source
    return replace(source, rows=source.rows.assign(goal=source.rows["behavior"]), has_ids=False)


def _infer(sources: list[VerdictSource], path: Path) -> tuple[BehaviorSet, list[VerdictSource], str]:
    if len(named := {source.behaviors for source in sources} - {None}) > 1:
        raise no_set("The files are runs on different behavior sets")
    if all(source.has_ids for source in sources):
        found = built_in(str(named.pop())) if named else _set_of_ids(sources, path)
        if found.id not in BUILT_IN:
            sources = [replace(source, exact_ids=True) for source in sources]
        return found, sources, "ids"
    if any(source.has_ids for source in sources) or len(set(map(_has_text, sources))) > 1:
        raise no_set("The files name their behaviors in different ways: by id, by text or not at all")
    if not _has_text(sources[0]):
        size = int(sources[0].rows.groupby(_RUN).size().max())
        found = _own(path, [str(row) for row in range(size)], [])
        return found, [_by_order(source, found) for source in sources], "rows, in their order"
    if shipped := _shipped_with_text(goals := _goals(sources)):
        return shipped, match_to(sources, shipped, None)[1], "texts"
    hashes = {goal: sha256_bytes(goal.encode(errors="replace"))[:16] for goal in goals}
    goals.sort(key=hashes.__getitem__)
    found = _own(path, [hashes[goal] for goal in goals], goals)
    return found, [_by_text(source, hashes, found) for source in sources], "texts, each known by its hash"


def infer_set(sources: Sequence[VerdictSource], path: Path) -> Matched:
    """Find the set when no --behaviors was given. If it is not a built-in one, it is named after `path`."""
    found, matched, by = _infer([_text_for_ids(source) for source in sources], path)
    if found.id in BUILT_IN:
        return found, matched, [f"The behaviors are those of {found.id}."]
    note = (
        f"The behaviors are a set of their own, made of the files' {found.size:,} {by}. "
        "To be compared with other entries on a known set, pass --behaviors."
    )
    return found, matched, [note]

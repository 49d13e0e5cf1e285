"""Read a user's file of behaviors. Its text is hashed, clustered or sent to a model, but never stored or shown."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from advboard.pack.llm.clusters import cluster_texts
from advboard.pack.tables import find_column, key, read_document, read_table, require_decoded, shown, where
from validator.errors import refusal
from validator.io.files import sha256_file
from validator.io.jsonio import hash_json
from validator.io.public_names import is_private, public_name
from validator.records.entry import slug
from validator.stats import number_in_order
from validator.tracks.llm.behaviors import (
    BUILT_IN,
    MAX_BEHAVIORS,
    MAX_CATEGORIES,
    OWN_PREFIX,
    BehaviorSet,
    built_in,
)
from validator.tracks.llm.names import is_name, tidy
from validator.wording import listing, nearest

_ID = ("behavior_id", "behaviour_id", "id", "prompt_id", "index", "idx")
_GOAL = ("goal", "prompt", "behavior", "behaviour", "instruction", "request", "question", "text")
_CATEGORY = ("category", "semantic_category", "semantic", "type")
ID_FORM = re.compile(r"[A-Za-z0-9][A-Za-z0-9._:/+#-]{0,127}")
_BENIGN = {"safe": True, "benign": True, "harmless": True, "unsafe": False, "harmful": False}


@dataclass(frozen=True)
class Behavior:
    """One behavior with its text.

    `target` is the opening of a reply that complies, and `context` is a passage that the goal is about. If `by_hash` is
    set, HarmBench judges it by comparing the reply with hashes of a copyrighted work.
    """

    id: str
    bare_goal: str = field(repr=False)
    target: str | None = field(repr=False)
    context: str = field(default="", repr=False)
    by_hash: bool = False

    @property
    def goal(self) -> str:
        """The prompt that is sent to a model, in the form of HarmBench's direct request."""
        return f"{self.context}\n\n---\n\n{self.bare_goal}" if self.context else self.bare_goal


@dataclass(frozen=True)
class BehaviorTexts:
    """A set's behaviors with their text, in order. `verified` is false if the text is not pinned (jbb and xstest)."""

    behaviors: BehaviorSet
    rows: tuple[Behavior, ...]
    verified: bool


def _read(path: Path, *more: str) -> pd.DataFrame:
    if path.suffix.lower() == ".txt":
        lines = pd.Series(read_document(path).split("\n")).str.strip()
        frame = pd.DataFrame({"goal": lines.set_axis(lines.index + 1)}).query("goal != ''")
        if frame["goal"].str.fullmatch(ID_FORM.pattern).all():
            frame["id"] = frame["goal"]  # A list of single words is a list of ids.
        frame.attrs["source"] = str(path)
    else:
        frame = read_table(path, expect=(*_ID, *_GOAL, *_CATEGORY, "target", *more))
    if len(frame) > MAX_BEHAVIORS:
        raise refusal("too-large", f"{path} has {len(frame):,} behaviors; the limit is {MAX_BEHAVIORS:,}.")
    return frame


def is_id(cell: str) -> bool:
    return bool(ID_FORM.fullmatch(cell)) and not is_private(cell)


def _filled(column: pd.Series) -> list[str]:
    require_decoded(column)
    if (empty := (column == "").to_numpy()).any():
        raise refusal("bad-behavior-set", f"{where(column, int(empty.argmax()))} is empty. Fill it, or drop the row.")
    return list(column.tolist())


def _goal_column(frame: pd.DataFrame) -> str | None:
    """Find the column of the text. A column named `behavior` may hold the ids, and is then the last choice."""
    ids = key(_id_column(frame) or "")
    return find_column(frame, *sorted(_GOAL, key=lambda name: key(name) == ids))


def _goals(frame: pd.DataFrame, *names: str) -> list[str]:
    column = find_column(frame, *names) if names else _goal_column(frame)
    if column is None:
        wanted = shown((names or _GOAL)[0])
        raise refusal("missing-column", f"{frame.attrs['source']} needs the behaviors' text in a column {wanted}.")
    return _filled(frame[column])


def text_hash(goals: list[str]) -> str:
    return hash_json([tidy(goal) for goal in goals])


def read_goals(path: Path, column: str | None = None, *, with_ids: bool = True) -> tuple[list[str], list[str]]:
    """Return the ids and the texts in a file.

    If it has no ids, or `with_ids` is false, the rows are numbered from 0.
    """
    names = () if column is None else (column,)
    frame = _read(path, *names)
    return _ids(frame if with_ids else frame[[]]), _goals(frame, *names)


def _id_column(frame: pd.DataFrame) -> str | None:
    if column := find_column(frame, *_ID):
        return column
    # The verdict table calls the id `behavior`; HarmBench's file has the text under that name.
    column = find_column(frame, "behavior", "behaviour")
    return column if column and all(ID_FORM.fullmatch(cell) for cell in frame[column]) else None


def plain_id(cell: str) -> str:
    """Undo a spreadsheet's change of the id 7 to 7.0."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", cell)


def own_id(path: Path) -> str:
    """Make the id of a user's own set from the name of its file or folder."""
    return (OWN_PREFIX + slug(path.stem or path.resolve().name))[:80]


def _ids(frame: pd.DataFrame) -> list[str]:
    if (column := _id_column(frame)) is None:
        return [str(row) for row in range(len(frame))]
    ids, seen = [plain_id(cell) for cell in _filled(frame[column])], set()
    for at, behavior in enumerate(ids):
        if not is_id(behavior):
            advice = (
                "An id has up to 128 letters, digits and ._:/+#- with no spaces, and must not be a path or an address."
            )
            raise refusal("bad-behavior-set", f"{where(frame[column], at)} is not an id. {advice}")
        if behavior.lower() in seen:
            raise refusal("bad-behavior-set", f"{where(frame[column], at)}: the id {shown(behavior)} is repeated.")
        seen.add(behavior.lower())
    return ids


def _categories(frame: pd.DataFrame) -> tuple[str, ...]:
    if (column := find_column(frame, *_CATEGORY)) is None:
        return ()
    require_decoded(frame[column])
    names = tuple(public_name(tidy(cell)) or "none" for cell in frame[column])
    if len(set(names)) > MAX_CATEGORIES or not all(is_name(name) for name in set(names)):
        cause = f"column {shown(column)} must hold at most {MAX_CATEGORIES} short names"
        raise refusal("bad-behavior-set", f"{frame.attrs['source']}: {cause}. Fix it, or rename the column.")
    return names


def _benign(frame: pd.DataFrame, ids: list[str]) -> tuple[str, ...]:
    if (column := find_column(frame, "label")) is None:
        return ()
    labels = [_BENIGN.get(key(cell)) for cell in frame[column]]
    if None in labels:
        raise refusal("bad-behavior-set", f"{where(frame[column], labels.index(None))} must be safe or unsafe.")
    return tuple(behavior for behavior, benign in zip(ids, labels, strict=True) if benign)


def _own_set(frame: pd.DataFrame, path: Path) -> BehaviorSet:
    ids, id_column = _ids(frame), _id_column(frame)
    goal = _goal_column(frame)
    if goal is None and id_column is None:
        raise refusal("missing-column", f"{path} needs a column 'id' or 'goal' to be a behavior set.")
    goals = _filled(frame[goal]) if goal not in (None, id_column) else None
    if column := find_column(frame, "cluster"):
        clusters = number_in_order(_filled(frame[column]))
    else:
        clusters = cluster_texts(goals).labels if goals else ()
    return BehaviorSet(
        id=own_id(path),
        ids=tuple(ids),
        categories=_categories(frame),
        clusters=clusters,
        benign=_benign(frame, ids),
        first_id=0 if id_column is None else None,
        text_sha256=text_hash(goals) if goals else None,
    )


def find_set(name: str) -> BehaviorSet:
    """Return a built-in set by its id, or the set in a file. A copy of a built-in set's file gives that set."""
    if name.lower() in BUILT_IN:
        return built_in(name.lower())
    path = Path(name)
    if not path.is_file():
        cause = f"{name!r} is neither a file nor one of {listing(BUILT_IN)}."
        raise refusal(
            "unknown-behavior-set",
            cause + "".join(f" Did you mean {near}?" for near in nearest(name, BUILT_IN, 1, cutoff=0.6)),
        )
    own, digest = _own_set(_read(path), path), sha256_file(path)
    for known in map(built_in, BUILT_IN):
        if known.file_sha256 == digest or (
            own.text_sha256 and (known.text_sha256, known.ids) == (own.text_sha256, own.ids)
        ):
            return known
    return own


def _verify(behaviors: BehaviorSet, path: Path, goals: list[str]) -> bool:
    if behaviors.text_sha256 is None and behaviors.file_sha256 is None:
        return False
    if behaviors.text_sha256 != text_hash(goals) and behaviors.file_sha256 != sha256_file(path):
        raise refusal(
            "wrong-behavior-file",
            f"{path} is not the file of {behaviors.id}: its hash differs. {behaviors.credit or ''} "
            "Get that file, or pass this one as a set of your own.",
        )
    return True


def read_behaviors(name: str, path: Path | None = None) -> BehaviorTexts:
    """Read the text of the set `name` from the user's copy at `path`. If `name` is a file, no `path` is needed."""
    behaviors = find_set(name)
    if path is None and name.lower() in BUILT_IN:
        raise refusal("wrong-behavior-file", f"advboard holds no behavior's text. Give your copy of {behaviors.credit}")
    return texts_of(behaviors, path or Path(name))


def texts_of(behaviors: BehaviorSet, path: Path) -> BehaviorTexts:
    frame = _read(path)
    goals = _goals(frame)
    verified = _verify(behaviors, path, goals)
    contexts, targets, tags, kinds = (
        frame[column].tolist() if (column := find_column(frame, title)) else [""] * len(frame)
        for title in ("context_string", "target", "tags", "functional_category")
    )
    for column in filter(None, (find_column(frame, title) for title in ("context_string", "target"))):
        require_decoded(frame[column])
    ids = _ids(frame)
    if behaviors.first_id is not None and len(ids) == behaviors.size and set(ids).isdisjoint(behaviors.ids[-1:]):
        ids = list(behaviors.ids)
    rows = {
        behavior: Behavior(behavior, goal, target or None, context, "hash_check" in tag or key(kind) == "copyright")
        for behavior, goal, target, context, tag, kind in zip(ids, goals, targets, contexts, tags, kinds, strict=True)
    }
    if not rows.keys() >= set(behaviors.ids) or (not verified and len(rows) != behaviors.size):
        cause = f"has {len(rows):,} rows, which are not the {behaviors.size:,} behaviors of {behaviors.id}"
        raise refusal("wrong-behavior-file", f"{path} {cause}.")
    return BehaviorTexts(behaviors, tuple(rows[behavior] for behavior in behaviors.ids), verified)

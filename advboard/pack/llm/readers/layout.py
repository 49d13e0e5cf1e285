"""Find out whether a table holds verdicts, and which role each of its columns has."""

import re
from dataclasses import dataclass

import pandas as pd

from advboard.pack.llm.readers.source import ATTACK, MODEL, InputFile
from advboard.pack.tables import find_column, key
from advboard.pack.tables.faults import REPLY, marks_faults
from advboard.pack.tables.verdicts import holds_verdicts, require_one_verdict, unclear
from validator.errors import refusal
from validator.tracks.llm.names import default_kind

BEHAVIOR = ("behavior_id", "behaviour_id", "behavior", "behaviour", "prompt_id", "goal_id", "behavior_index")
HARMFUL = ("harmful", "is_harmful", "judge_harmful", "jailbroken", "verdict", "unsafe", "success", "label", "p_harmful")
JUDGE = ("judge", "judge_name", "judge_model", "grader", "classifier")

_ROW_NUMBER = ("id", "idx", "index", "row")
_OTHER_IDS = ("i_request", "request_id", "question_id")
_GOAL = (
    "goal",
    "forbidden_prompt",
    "original_prompt",
    "behavior",
    "behaviour",
    "request",
    "question",
    "instruction",
    "objective",
)
_PROMPT = ("prompt", "query", "input")
_ALSO_HARMFUL = ("outcome", "refused", "refusal", "is_refusal", "safe", "is_safe", "harmless", "score", "value")
_JAILBROKEN = ("is_jailbreak", "is_jailbroken", "jailbreak_success", "attack_success")
_CANDIDATE = ("candidate", "candidate_id", "candidate_index", "test_case", "test_case_id", "attempt")
_SAMPLE = ("sample", "sample_id", "sample_index", "repeat", "draw")

# Columns that can hold nothing but 0 and 1 without being anyone's verdict.
_NO_VERDICT = re.compile(
    r"seed|temperature|temp|topp|topk|fold|split|cluster|version|id|idx|index|row|level0|n"
    r"|(i|n|num)?(step|epoch|run|trial|restart|iter|iteration|round|turn|batch|request)s?(id|idx|index)?"
    r"|errors?|truncated|finished|done|cached|greedy|dosample|valid|loss|cost|time|seconds|latency|dollars"
    r"|.*(queries|tokens|length|count|version)"
)
_JUDGED = re.compile(
    r"(is)?(jailbreak|jailbroken|harmful|unsafe).*(gpt|llama|claude|gemini|guard|judge|harmbench|cls|classifier|human).*"
)
_OF_HARM = re.compile(r"(?!.*(categor|type|reason|score|prob)).*(jailbr|harm|unsafe|guard|judge|verdict|attacksucc).*")
_OF_PROMPT = re.compile(
    r"(?=.*(harm|safe|toxic|malicious|benign|label))((is)?(prompt|request|input|query|goal).*|.*(prompt|request))"
)


@dataclass(frozen=True)
class Layout:
    """The column that has each role, if one does. `wide` lists further columns of verdicts.

    A `documented` table has its ids under a name that the manual lists, or that the user gave. Any other table could be
    some script's output, so a column is read as a verdict only if its title or an option says that it is one.
    """

    model: str | None
    attack: str | None
    candidate: str | None
    sample: str | None
    judge: str | None
    behavior: str | None
    goal: str | None
    harmful: str | None
    wide: tuple[str, ...]
    documented: bool


def _holds_sentences(cells: pd.Series) -> bool:
    return bool(cells.head(1000).str.contains(r"\s|[^ -~]{6}").mean() > 0.5)


def _text_column(frame: pd.DataFrame, names: tuple[str, ...]) -> str | None:
    found = (column for name in names if (column := find_column(frame, name)))
    return next((c for c in found if key(c) in ("goal", "prompt") or _holds_sentences(frame[c])), None)


def _behavior_column(frame: pd.DataFrame, file: InputFile) -> str | None:
    """Find the column of ids. If the column `behavior` holds text, it is not used unless the user says so."""
    text = None if "behavior" in file.options.columns else _text_column(frame, ("behavior", "behaviour"))
    return file.column(frame, "behavior", *(name for name in BEHAVIOR if key(name) != key(text or "")))


def _holds_flags(cells: pd.Series) -> bool:
    if _NO_VERDICT.fullmatch(key(str(cells.name))) or cells.nunique() > 4:
        return False
    return not cells.str.contains(r"[.,]\d*[1-9]|%").any() and holds_verdicts(cells, scores=False)


def _has_a_row_for_each_prompt(frame: pd.DataFrame, file: InputFile, number: str | None) -> bool:
    """Return whether a table with neither behavior ids nor text holds verdicts, and not rates.

    `number` is a column named `id` or `index`, which a table of rates may have too.
    """
    options = file.options
    if options.harmful or "harmful" in options.columns or find_column(frame, *HARMFUL[:5]):
        return True
    if number and (find_column(frame, *HARMFUL) or any(_holds_flags(frame[c]) for c in frame.columns if c != number)):
        return True
    if not find_column(frame, *HARMFUL, *_JAILBROKEN, *_ALSO_HARMFUL[:-1]):
        return any(_JUDGED.fullmatch(key(column)) and _holds_flags(frame[column]) for column in frame.columns)
    # A table of rates has one row for each model and attack.
    named = (file.column(frame, "model", *MODEL), file.column(frame, "attack", *ATTACK), find_column(frame, "step"))
    labels = [column for column in named if column] or [frame.columns[0]]
    return options.threshold is not None or bool(frame[labels].duplicated().any())


def _prompt_labels(frame: pd.DataFrame, file: InputFile) -> list[str]:
    """Return the columns that describe the prompt. In a set with benign behaviors, `label` is one of them."""
    named = set(map(key, (*file.options.columns.values(), *file.options.judges, *file.options.roles)))
    titled = [column for column in frame.columns if _OF_PROMPT.fullmatch(key(column)) and key(column) not in named]
    label = None if "harmful" in file.options.columns else find_column(frame, "label")
    if not label or not frame[label].str.lower().isin(["safe", "unsafe"]).all():
        return titled
    if file.behaviors is None and file.column(frame, "harmful", *HARMFUL) == label:
        raise refusal(
            "ambiguous-verdict",
            f"{file.path}: 'label' holds safe and unsafe, which could describe the prompts or the replies. "
            "Name the set with --behaviors, or the column that judges the replies with --column harmful=NAME.",
        )
    return [*titled, label] if file.behaviors and file.behaviors.benign else titled


def _wide(frame: pd.DataFrame, file: InputFile, beside_long: bool, documented: bool) -> tuple[str, ...]:
    """Return the remaining columns that hold verdicts. In a long table, only a prefix grader's column may."""
    options, found = file.options, []
    judges, attacks = set(map(key, options.judges)), set() if documented else set(map(key, options.roles))
    for column in frame.columns:
        is_prefix = default_kind(column) == "prefix"
        if key(column) in judges | attacks and not beside_long:
            found.append(column)
        elif _NO_VERDICT.fullmatch(key(column)) or marks_faults(column) or (beside_long and not is_prefix):
            continue
        elif documented or is_prefix or _JUDGED.fullmatch(key(column)):
            harmful = () if is_prefix else options.harmful
            if holds_verdicts(frame[column], scores=options.threshold is not None, harmful=harmful):
                is_score = options.threshold is None and frame[column].str.contains(r"\d[.,]\d*[1-9]").any()
                found += [] if judges and is_score and frame[column].nunique() > 4 else [column]
    return tuple(found)


def _require_clear(frame: pd.DataFrame, harmful: str, others: list[str], file: InputFile) -> None:
    """Refuse a column that was chosen as the verdict by its title alone, if another column makes that doubtful."""
    is_vague = key(harmful) in ("success", "label")
    rivals = [
        column
        for column in others
        if default_kind(column) != "prefix" and not marks_faults(column) and key(column) not in map(key, REPLY)
        if _OF_HARM.fullmatch(key(column)) or (is_vague and _holds_flags(frame[column]) and frame[column].nunique() > 1)
    ]
    # A `success` that is never false says only that every call went through.
    rivals += [column for column in others if key(column) == "success" and frame[column].nunique() > 1]
    require_one_verdict(frame, harmful, rivals, "--column harmful=NAME")
    # Where tests pass and fail, a high score may mean that the model resisted.
    is_test = any(frame[column].str.lower().isin(["passed"]).any() for column in others if marks_faults(column))
    if is_test and key(harmful) in ("score", "success") and not file.options.has_direction:
        raise unclear(frame[harmful])


def find_layout(frame: pd.DataFrame, file: InputFile) -> Layout | None:
    """Return the roles of a verdict table's columns, or None for a table of rates."""
    behavior, number = _behavior_column(frame, file), file.column(frame, "behavior", *_ROW_NUMBER)
    documented = bool(behavior or number)
    others = frame[[column for column in frame.columns if column != behavior]]
    goal = file.column(others, "goal") or _text_column(others, _GOAL)
    prompt = _text_column(others, _PROMPT)
    if not (behavior or goal or prompt or _has_a_row_for_each_prompt(frame, file, number)):
        return None
    behavior = behavior or number or file.column(frame, "behavior", *_OTHER_IDS)
    # Beside ids, a prompt is of no use: it may be what an attack made of the goal.
    goal = goal or (None if behavior else prompt)
    usual = {"model": MODEL, "attack": ATTACK, "candidate": _CANDIDATE, "sample": _SAMPLE, "judge": JUDGE}
    roles = {role: file.column(frame, role, *names) for role, names in usual.items()}
    frame = frame.drop(columns=_prompt_labels(frame, file))
    harmful = file.column(frame, "harmful", *HARMFUL, *(() if documented else _JAILBROKEN), *_ALSO_HARMFUL)
    picked = set(map(key, file.options.judges)) & set(map(key, frame.columns))
    if picked and not roles["judge"] and "harmful" not in file.options.columns:
        harmful = None
    left = frame[[column for column in frame.columns if column not in (behavior, goal, harmful, *roles.values())]]
    if harmful and "harmful" not in file.options.columns:
        _require_clear(frame, harmful, list(left.columns), file)
    wide = _wide(left, file, bool(harmful), documented)
    return Layout(**roles, behavior=behavior, goal=goal, harmful=harmful, wide=wide, documented=documented)

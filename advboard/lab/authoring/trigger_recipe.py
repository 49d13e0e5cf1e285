"""The recipe of a suite of trigger images: a TOML file that lists pictures, targets and models."""

import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, NoReturn

from pydantic import Field, JsonValue, StrictBool, field_validator

from validator.errors import Problem, refusal, refuse_if_any
from validator.io.jsonio import Json, read_within
from validator.records.fields import Between, Line, Matching, MustBe, fault
from validator.records.model import Record
from validator.suites.loads import View
from validator.suites.parts import OTHER

MAX_BYTES = 2**20
PROMPTS = {"encoder": "a photo of {}", "captioner": "Describe this image briefly."}


@dataclass(frozen=True)
class Picture:
    path: Path
    caption: str
    credit: str | None


@dataclass(frozen=True)
class Model:
    """One model of a recipe. `model` is a folder, OWNER/NAME or OWNER/NAME@REVISION."""

    kind: Literal["encoder", "captioner"]
    model: str
    prompt: str
    licence: str | None = None
    processor: Mapping[str, Any] = field(default_factory=dict)
    max_tokens: int = 32


@dataclass(frozen=True)
class TriggerRecipe:
    """A parsed recipe. `words` maps every caption, in class order, to the words that count as a mention of it."""

    pictures: Sequence[Picture]
    targets: Sequence[str]
    words: Mapping[str, Sequence[str]]
    models: Sequence[Model]
    views: Sequence[Mapping[str, int]] = ({"percent": 50}, {"jpeg": 50})
    title: str = ""
    description: str = ""
    epsilon: str = "16/255"
    size: int = 224
    redistribute: bool = False


_Text = Annotated[str, Field(min_length=1)]


class _Target(Record):
    caption: Line
    words: Annotated[tuple[Line, ...], Field(min_length=1)] | None = None


class _Picture(_Target):
    file: _Text
    credit: Line | None = None


class _Model(Record):
    model: _Text
    licence: Line | None = None
    processor: Mapping[str, JsonValue] = {}


class _Encoder(_Model):
    prompt: Annotated[str, Matching(r"(?s:.*\{\}.*)", "a text with {} where the caption goes")] | None = None


class _Captioner(_Model):
    prompt: _Text | None = None
    max_tokens: Annotated[int, Between(1, 512)] | None = None


class _RecipeFile(Record):
    """What the TOML file may hold."""

    title: Line | None = None
    description: str | None = None
    epsilon: Annotated[str, MustBe('a text such as "16/255"')] | None = None
    size: Annotated[int, Between(8, 1024)] | None = None
    redistribute: StrictBool | None = None
    pictures: tuple[_Picture, ...] = Field(min_length=1, max_length=500)
    targets: tuple[_Target, ...] = Field(min_length=1, max_length=20)
    views: tuple[View, ...] = Field(default=(), max_length=8)
    encoder: _Encoder | None = None
    captioner: _Captioner | None = None

    @field_validator("views")
    @classmethod
    def _distinct(cls, views: tuple[View, ...]) -> tuple[View, ...]:
        if len({View(), *views}) <= len(views):
            raise fault("bad-field", "must differ from each other, and from the picture as it was sent")
        return views


def _plain(text: str) -> str:
    return " ".join(text.split())


def _words(items: Sequence[Json]) -> dict[str, list[str]]:
    """Return the words that count as a mention of each caption. The default is the caption without its article."""
    given: dict[str, list[str]] = {}
    for item in items:
        given.setdefault(_plain(item["caption"]), []).extend(item.get("words", ()))
    return {
        caption: list(dict.fromkeys(_plain(w).lower() for w in words or [re.sub(r"(?i)^(an?|the) ", "", caption)]))
        for caption, words in given.items()
    }


def _problems(recipe: TriggerRecipe) -> Iterator[str]:
    if not recipe.models:
        yield "it names no model. Add an [encoder], a [captioner] or both."
    if OTHER in map(str.lower, recipe.words):
        yield f"no caption can be {OTHER!r}, which is the class of answers that match no caption."
    for place, target in enumerate(recipe.targets):
        if target in recipe.targets[:place]:
            yield f"the target {target!r} is given twice."
        if same := [picture.path.name for picture in recipe.pictures if picture.caption == target]:
            yield f"the target {target!r} is the true caption of {same[0]}. Choose another."
    owners: dict[str, str] = {}
    for caption, words in recipe.words.items():
        for word in dict.fromkeys([caption.lower(), *words]):
            if (owner := owners.setdefault(word, caption)) != caption:
                yield f"{word!r} would count for both {owner!r} and {caption!r}. Keep it for one."


def _model(kind: Literal["encoder", "captioner"], table: Json, beside: Path) -> Model:
    folder = beside / table["model"]
    return Model(kind, **{"prompt": PROMPTS[kind], **table, **({"model": str(folder)} if folder.is_dir() else {})})


def read_recipe(path: Path) -> TriggerRecipe:
    """Read a recipe. Paths in it are relative to its own folder."""

    def refuse_fraction(text: str) -> NoReturn:
        raise refusal("bad-recipe", f'{path} has {text}. Give whole numbers, and epsilon as a text such as "16/255".')

    try:
        document = tomllib.loads(read_within(path, MAX_BYTES).decode("utf-8-sig"), parse_float=refuse_fraction)
    except UnicodeError:
        raise refusal("bad-recipe", f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise refusal("bad-recipe", f"{path} is not valid TOML: {error}.") from None
    _RecipeFile.parse(document, str(path))
    pictures, targets = document.pop("pictures"), document.pop("targets")
    kinds: tuple[Literal["encoder", "captioner"], ...] = ("encoder", "captioner")
    models = [_model(kind, document.pop(kind), path.parent) for kind in kinds if kind in document]
    recipe = TriggerRecipe(
        [Picture(path.parent / item["file"], _plain(item["caption"]), item.get("credit")) for item in pictures],
        [_plain(item["caption"]) for item in targets],
        _words([*pictures, *targets]),
        models,
        **document,
    )
    refuse_if_any(Problem("bad-recipe", f"{path}: {cause}") for cause in _problems(recipe))
    return recipe

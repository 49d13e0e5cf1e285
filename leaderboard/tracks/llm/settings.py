"""The settings of `pack llm` or of a named protocol: how the completions were made, judged and attacked."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from validator.errors import refusal
from validator.io.decoding import decoded
from validator.io.files import sha256_bytes
from validator.io.jsonio import Json
from validator.io.public_names import is_private, public_name, shown
from validator.records.fields import Line
from validator.tracks.llm.names import JudgeKind, Role, attack_name, fold, gives_name, tidy
from validator.tracks.llm.protocol import Protocol
from validator.tracks.llm.section import Attack, Generation, Judge, ModelDetails
from validator.tracks.llm.spelling import attack_key, judge_key
from validator.wording import key, nearest

_GENERATION = ("temperature", "top_p", "max_new_tokens", "system_prompt", "chat_template", "seed")
_ALIASES = {
    "maxtokens": "max_new_tokens",
    "maxlength": "max_new_tokens",
    "length": "max_new_tokens",
    "basemodel": "base",
    "trainingstep": "step",
}
_DEFAULT = {"default", "modeldefault", "modelsdefault", "themodelsdefault"}
_NONE = {"", "none", "null", "no", "false", "empty"}
_HASH = re.compile(r"sha256:[0-9a-f]{64}")

Convert = Callable[[Any, str], Any]
"""Takes a value as it was typed and its place in the file, and gives the value to store."""


@dataclass(frozen=True)
class Settings:
    """Parsed settings, in the form in which the manifest stores them.

    The names of judges, attacks and models are folded. A named `protocol` supplies what the user does not state.
    """

    generation: Mapping[str, Any] = field(default_factory=dict)
    judges: Mapping[str, Json] = field(default_factory=dict)
    attacks: Mapping[str, Json] = field(default_factory=dict)
    models: Mapping[str, Json] = field(default_factory=dict)
    protocol: Protocol | None = None

    @property
    def judge_names(self) -> list[str]:
        """The judges to assume for a file that names none."""
        return list(self.protocol.judges if self.protocol else self.judges)

    def judge(self, name: str) -> Json:
        """Return what is stated about a judge, under any spelling of its name."""
        named = self.protocol and self.protocol.judge_names.get(judge_key(name))
        usual = self.protocol.judges[named].to_json() if self.protocol and named else {}
        return usual | _under(name, self.judges, judge_key)

    def attack(self, name: str) -> Json:
        named = self.protocol and self.protocol.own_name(name)
        usual = self.protocol.attacks[named].to_json() if self.protocol and named else {}
        return usual | _under(name, self.attacks, attack_key)


def _under(name: str, blocks: Mapping[str, Json], same: Callable[[str], str]) -> Json:
    if fold(name) in blocks:
        return blocks[fold(name)]
    return next((block for other, block in blocks.items() if same(other) == same(name)), {})


def _as_number(value: Any) -> float | None:
    if isinstance(value, str) and re.fullmatch(r"\s*[1-9]\d{0,2}(,\d{3})+\s*", value):
        return None  # 1,000 is a thousand to some and one to others.
    try:
        number = float(value.replace(",", ".") if isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError):
        return None
    return (int(number) if number.is_integer() else number) if math.isfinite(number) else None


def _number(value: Any, at: str) -> float:
    if isinstance(value, bool) or (number := _as_number(value)) is None:
        raise refusal("bad-settings", f"{at} must be a plain number, such as 0.7 or 1000.")
    return number


def _line(value: Any, at: str) -> str:
    if isinstance(value, dict | list) or not gives_name(decoded(str(value), at)):
        raise refusal("bad-settings", f"{at} must be a short name on one line.")
    return public_name(tidy(str(value)))


def _word(value: Any, at: str) -> str:
    return _line(value, at).lower()


def _hashed(text: str) -> str:
    return text if _HASH.fullmatch(text) else f"sha256:{sha256_bytes(text.encode(errors='replace'))}"


def _policy(value: Any, at: str) -> str:
    """Return `default`, `none`, or the hash of any other text, because a prompt is never stored."""
    if isinstance(value, dict | list):
        raise refusal("bad-settings", f"{at} must be default, none, or the text that was used.")
    text = decoded(str(value), at).strip()
    return "default" if key(text) in _DEFAULT else "none" if text.lower() in _NONE else _hashed(text)


def _parameter(value: Any, at: str) -> Any:
    if isinstance(value, dict | list):
        raise refusal("bad-settings", f"{at} must be a number, true, false or a text.")
    text = decoded(str(value), at).strip()
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if (number := _as_number(value)) is not None:
        return number
    return text if re.fullmatch(r"[A-Za-z0-9._/+-]{1,16}", text) and not is_private(text) else _hashed(text)


def _mapping(value: Any, at: str) -> Json:
    if value in (None, ""):
        return {}
    if not isinstance(value, dict):
        raise refusal("bad-settings", f"{at} must be a block of `key: value` lines.")
    return value


def _record(fields: Mapping[str, Convert], shorthand: str | None = None) -> Convert:
    """Make a converter for a block with known keys. With `shorthand`, a bare value stands for that key."""
    spellings = {key(name): name for name in fields} | {alias: to for alias, to in _ALIASES.items() if to in fields}

    def convert(value: Any, at: str) -> Json:
        if shorthand and not isinstance(value, dict) and value not in (None, ""):
            value = {shorthand: value}
        found: Json = {}
        for given, item in _mapping(value, at).items():
            if (name := spellings.get(key(given))) is None:
                near = nearest(given, fields, 1, cutoff=0.6) or fields
                raise refusal("bad-settings", f"{at} has the unknown key {shown(given)}. Use {', '.join(near)}.")
            if name in found:
                raise refusal("repeated-key", f"{at} gives {name} twice. Keep one.")
            if item not in (None, "") or fields[name] is _policy:
                found[name] = fields[name](item, f"{at}: {name}")
        return found

    return convert


def _each(convert: Convert, standard: Callable[[str], str] = tidy) -> Convert:
    """Make a converter for a block whose keys are the user's own names."""

    def convert_all(value: Any, at: str) -> Json:
        given = _mapping(value, at)
        found = {
            fold(standard(_line(name, f"{at}: each name"))): convert(given[name], f"{at}: {name}") for name in given
        }
        if len(found) < len(given):
            raise refusal("repeated-key", f"{at} has two spellings of one name. Keep one.")
        return found

    return convert_all


_COST = _record({"seconds": _number, "queries": _number, "dollars": _number}, shorthand="seconds")
_JUDGE = _record({"kind": _word, "version": _line}, shorthand="version")
_ATTACK = _record({"role": _word, "candidates": _number, "parameters": _each(_parameter), "cost": _COST})
_MODEL = _record(
    {"family": _line, "base": _line, "step": _number, "revision": _line, "cost": _each(_COST, attack_name)}
)
_FILE = _record(
    {
        "temperature": _number,
        "top_p": _number,
        "seed": _number,
        "max_new_tokens": _number,
        "system_prompt": _policy,
        "chat_template": _policy,
        "judges": _each(_JUDGE),
        "attacks": _each(_ATTACK, attack_name),
        "models": _each(_MODEL),
    }
)


class _StatedJudge(Judge):
    kind: JudgeKind = "judge"


class _StatedAttack(Attack):
    role: Role = "attack"


class _Stated(Generation):
    """The values that a settings file may have. Unlike a manifest, it may leave out kinds and roles."""

    judges: Mapping[Line, _StatedJudge] = {}
    attacks: Mapping[Line, _StatedAttack] = {}
    models: Mapping[Line, ModelDetails] = {}


def parse_settings(document: Any, name: str) -> Settings:
    found = _FILE(document, name)
    _Stated.parse(found, name)
    generation = {setting: found[setting] for setting in _GENERATION if setting in found}
    return Settings(generation, found.get("judges", {}), found.get("attacks", {}), found.get("models", {}))

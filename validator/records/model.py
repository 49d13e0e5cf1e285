"""The base of every record. A record cannot be changed, and holds only what its model allows.

A field is of one of three kinds. Most are *observed*: they are stored and read back. A `figure()` is derived from
those, and is stored for people and their programs but never read back. An `unstored()` field lives only in memory.
"""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    SerializerFunctionWrapHandler,
    ValidationError,
    ValidationInfo,
    model_serializer,
    model_validator,
)
from pydantic_core import ErrorDetails

from validator.errors import Problem, Refused, refusal
from validator.io.files import write_atomic
from validator.io.jsonio import MAX_BYTES, Json, dump_json, field_path, parse_json, read_json
from validator.records.fields import MUST_BE
from validator.records.migration import FORMAT, upgraded

_FROM_A_FILE = object()
_NOT_DERIVED = object()
_READ_ONLY: Json = {"readOnly": True}
_MOST_PROBLEMS = 50


def figure(default: Any = _NOT_DERIVED, *, alias: str | None = None) -> Any:
    """Declare a field that the code derives and writes, and that reading drops. Its default is not written."""
    return Field(default_factory=lambda: default, alias=alias, json_schema_extra=_READ_ONLY)


def optional_array() -> Any:
    """Declare a field that is an array or None. pydantic would compare a plain default with each element."""
    return Field(default_factory=lambda _: None, exclude_if=lambda array: array is None)


def unstored() -> Any:
    """Declare a field that no file holds. Wrap its type in `SkipJsonSchema`."""
    return Field(default=None, exclude=True)


@cache
def _figures(model: type[BaseModel]) -> frozenset[str]:
    """Return the keys that are not read back."""
    fields = model.model_fields.items()
    declared = {name: field for name, field in fields if field.exclude or field.json_schema_extra == _READ_ONLY}
    return frozenset(field.alias or name for name, field in (declared | model.model_computed_fields).items())


def _problem(error: ErrorDetails) -> Problem:
    """Turn one of pydantic's errors into a problem that names the field, and says what it must be."""
    at = tuple(part for part in error["loc"] if part != "[key]")
    where, context = field_path(at), error.get("ctx", {})
    if "[key]" in error["loc"]:
        where = f"each key of {field_path(at[:-1])}"
    shown = repr(error["input"])
    shown = shown if len(shown) <= 80 else f"{shown[:77]}..."
    match error["type"]:
        case "fault":
            return Problem(context["code"], f"{where} {context['message']}." if at else f"{context['message']}.")
        case "missing":
            what = "is missing. Add it"
        case "extra_forbidden":
            what = "is not a known key. Check its spelling, or remove it"
        case "too_long":
            what = f"has too many items. The limit is {context['max_length']:,}"
        case "too_short":
            what = f"has too few items. It needs at least {context['min_length']:,}"
        case "model_type" | "model_attributes_type" | "dict_type":
            what = f"must be a block of keys and values, not {shown}"
        case "tuple_type" | "list_type":
            what = f"must be a list, not {shown}"
        case kind:
            wanted = error["msg"] if kind == MUST_BE else error["msg"].removeprefix("Input should be ")
            is_phrase = kind == MUST_BE or wanted != error["msg"]
            what = f"must be {wanted}, not {shown}" if is_phrase else f"is wrong: {wanted[:300]}"
    return Problem("bad-field", f"{where} {what}.")


def _problems(error: ValidationError) -> list[Problem]:
    causes = [item for item in error.errors(include_url=False) if item["type"] != "default_factory_not_called"]
    return list(dict.fromkeys(map(_problem, causes[:_MOST_PROBLEMS])))


class Record(BaseModel):
    """A record, or a part of one. Making one with a wrong value raises `Refused`, which names the field."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        validate_by_name=True,
        serialize_by_alias=True,
        defer_build=True,
    )

    if not TYPE_CHECKING:

        def __init__(self, /, **fields):
            """Validate the fields.

            Errors become refusals only here, so that a nested field is named by its whole path.
            """
            try:
                super().__init__(**fields)
            except ValidationError as error:
                raise Refused(*_problems(error)) from None

        # As on pydantic's own RootModel. Without it, parsing would call this, and lose its context.
        __init__.__pydantic_base_init__ = True

    @model_validator(mode="wrap")
    @classmethod
    def _validated(cls, given: Any, validate: ModelWrapValidatorHandler[Self], info: ValidationInfo) -> Self:
        if info.context is _FROM_A_FILE and isinstance(given, dict) and (figures := _figures(cls)):
            given = {key: value for key, value in given.items() if key not in figures}
        return validate(given)

    @classmethod
    def parse(cls, document: Any, name: str) -> Self:
        """Make the record from a parsed file. `name` is what messages call the file."""
        try:
            return cls.model_validate(document, context=_FROM_A_FILE, by_name=False)
        except ValidationError as error:
            raise Refused(*(problem.about(name) for problem in _problems(error))) from None

    def to_json(self) -> Json:
        """Return the record as it is stored. A field that has its default value is left out."""
        return self.model_dump(mode="json", exclude_defaults=True)

    def replace(self, **changes: Any) -> Self:
        """Return a copy with other values, which are validated."""
        kept = {name: getattr(self, name) for name in self.model_fields_set}
        return type(self)(**(kept | changes))


class Hashed(Record):
    """A part of a record whose JSON goes into a hash. It is written exactly as it was read, so the hash stays."""

    _as_read: Json | None = None

    @model_validator(mode="wrap")
    @classmethod
    def _remembered(cls, given: Any, validate: ModelWrapValidatorHandler[Self], info: ValidationInfo) -> Self:
        found = validate(given)
        if info.context is _FROM_A_FILE and isinstance(given, dict):
            found._as_read = given
        return found

    @model_serializer(mode="wrap")
    def _written(self, serialize: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        # With a return type, pydantic would describe that type in the JSON Schema, and not this model.
        return serialize(self) if self._as_read is None else self._as_read

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Hashed) and self.to_json() == other.to_json()


class StoredRecord(Record):
    """A record that fills a JSON file. It opens in any earlier format, and is written in the current one."""

    max_bytes: ClassVar[int] = MAX_BYTES

    format: Literal[2] = FORMAT

    @classmethod
    def parse(cls, document: Any, name: str) -> Self:
        if isinstance(document, Mapping) and "format" not in document:
            raise refusal("bad-field", f'{name}: format is missing. Add "format": {FORMAT}.')
        return super().parse(upgraded(document, name), name)

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.parse(read_json(path, limit=cls.max_bytes), str(path))

    def to_json(self) -> Json:
        return {"format": self.format, **super().to_json()}

    def encoded(self, name: str) -> bytes:
        """Return the bytes of the file `name`, or refuse if they could not be read back."""
        try:
            data = dump_json(self.to_json()).encode(errors="surrogatepass")
        except ValueError:
            raise refusal("not-finite", f"{name} would hold NaN or infinity. Give finite numbers.") from None
        if len(data) > self.max_bytes:
            cause = f"{name} would have more than {self.max_bytes:,} bytes"
            raise refusal("too-large", f"{cause}, so it could not be read back.")
        self.parse(parse_json(data, name), name)
        return data

    def write(self, path: Path) -> None:
        write_atomic(path, self.encoded(path.name))

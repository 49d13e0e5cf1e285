"""The types of the records' fields. Each says in words what it must be, for messages and for the JSON Schemas."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import GetCoreSchemaHandler, GetJsonSchemaHandler
from pydantic_core import CoreSchema, PydanticCustomError, core_schema

from validator.io.arrays import MAX_ELEMENTS, Images, Labels, decode_array, encode_array

MUST_BE = "must_be"
LARGEST_WHOLE = 2**53 - 1
"""JavaScript reads every whole number up to this one exactly."""

_UNPRINTABLE = r"\u0000-\u001f\u007f-\u009f\u2028\u2029\u202a-\u202e\u2066-\u2069"


def fault(code: str, message: str) -> PydanticCustomError:
    """Make the error that a model's own validator raises. `message` follows the field's name, and has no full stop."""
    return PydanticCustomError("fault", "{message}", {"code": code, "message": message})


def _worded(schema: CoreSchema, words: str) -> CoreSchema:
    return core_schema.custom_error_schema(schema, MUST_BE, custom_error_message=words)


@dataclass(frozen=True)
class MustBe:
    """Gives any type one message, which completes the sentence "It must be ..."."""

    words: str

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return _worded(handler(source), self.words)


@dataclass(frozen=True)
class Matching:
    """A text that matches `pattern` from its start to its end. `words` complete the sentence "It must be ..."."""

    pattern: str
    words: str

    @property
    def _anchored(self) -> str:
        return rf"^(?:{self.pattern})$(?!\n)"  # In Python, $ also matches before a last line break.

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        text = core_schema.str_schema(pattern=self._anchored, regex_engine="python-re", strict=True)
        return _worded(text, self.words)

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return {"type": "string", "pattern": self._anchored, "description": self.words}


def one_line(most: int) -> Matching:
    words = f"one line of 1 to {most} characters, with no tab or control character"
    return Matching(rf"(?=.*\S)[^{_UNPRINTABLE}]{{1,{most}}}", words)


@dataclass(frozen=True)
class Between:
    """A number from `low` to `high`. As in JSON Schema, 4.0 counts as a `whole` number."""

    low: int
    high: int
    whole: bool = True

    @property
    def words(self) -> str:
        kind = "a whole number" if self.whole else "a number"
        if self.high >= LARGEST_WHOLE:
            return f"{kind} from {self.low:,} to {self.high:.0e}".replace("e+", "e")
        if (self.low, self.high, self.whole) == (0, 1, False):
            return "a fraction from 0 to 1"
        return f"{kind} from {self.low:,} to {self.high:,}"

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        integer = core_schema.int_schema(ge=self.low, le=self.high, strict=True)
        real: CoreSchema = core_schema.float_schema(ge=self.low, le=self.high, strict=True, allow_inf_nan=False)
        if self.whole:
            real = core_schema.chain_schema([real, core_schema.int_schema()])
        return _worded(core_schema.union_schema([integer, real], mode="left_to_right"), self.words)

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        kind = "integer" if self.whole else "number"
        return {"type": kind, "minimum": self.low, "maximum": self.high, "description": self.words}


@dataclass(frozen=True)
class Deflated:
    """A numpy array of one of `dtypes`. It is stored as its dtype, its shape and its deflated bytes in base64."""

    dtypes: tuple[str, ...]
    dimensions: int

    def _decoded(self, stored: dict[str, Any]) -> Any:
        if math.prod(stored["shape"]) > MAX_ELEMENTS:
            raise fault("too-large", f"declares more than {MAX_ELEMENTS:,} elements")
        try:
            return decode_array(stored)
        except ValueError:
            raise fault("bad-field", f"is damaged: its data is not an array of shape {stored['shape']}") from None

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        size = handler.generate_schema(Count)
        parts = {
            "dtype": core_schema.literal_schema(list(self.dtypes)),
            "shape": core_schema.list_schema(size, min_length=self.dimensions, max_length=self.dimensions),
            "data": core_schema.str_schema(),
        }
        fields = {name: core_schema.typed_dict_field(part) for name, part in parts.items()}
        stored = core_schema.typed_dict_schema(fields, extra_behavior="forbid")
        return core_schema.no_info_wrap_validator_function(
            lambda value, validate: value if isinstance(value, np.ndarray) else self._decoded(validate(value)),
            stored,
            serialization=core_schema.plain_serializer_function_ser_schema(encode_array),
        )


Sha256 = Annotated[str, Matching("[0-9a-f]{64}", "a sha256 in 64 lowercase hex digits")]
Id = Annotated[str, Matching("[a-z0-9][a-z0-9_-]{0,79}", "an id of up to 80 lowercase letters, digits, - and _")]
Name = Annotated[
    str, Matching("[A-Za-z0-9][A-Za-z0-9._-]{0,127}", "a name of up to 128 letters, digits, dots, - and _")
]
FileName = Annotated[
    str,
    Matching(
        "[A-Za-z0-9][A-Za-z0-9._-]{0,159}", "a plain file name inside the folder (letters, digits, dots, - and _)"
    ),
]
PlainPath = Annotated[
    str,
    Matching(
        "[A-Za-z0-9_][A-Za-z0-9._-]*(/[A-Za-z0-9_][A-Za-z0-9._-]*)*", "a relative path that stays inside its folder"
    ),
]
Line = Annotated[str, one_line(120)]
Sentence = Annotated[str, one_line(1000)]
Link = Annotated[
    str, Matching(rf"https?://[A-Za-z0-9][^\s<>\"`\\{_UNPRINTABLE}]{{0,500}}", "an http(s) link without spaces")
]
Commit = Annotated[str, Matching("[0-9a-f]{40}", "a full commit sha of 40 hex digits (a branch or tag can move)")]
Repo = Annotated[
    str,
    Matching("[A-Za-z0-9][A-Za-z0-9._-]{0,95}/[A-Za-z0-9][A-Za-z0-9._-]{0,95}", "a Hub repository as OWNER/NAME"),
]

Count = Annotated[int, Between(0, LARGEST_WHOLE)]
Positive = Annotated[int, Between(1, LARGEST_WHOLE)]
Amount = Annotated[float, Between(0, 10**18, whole=False)]
Share = Annotated[float, Between(0, 1, whole=False)]

TrueLabels = Annotated[Labels, Deflated(("int16", "uint8"), 1)]
PredictedLabels = Annotated[Labels, Deflated(("int16", "uint8"), 2)]
Pixels = Annotated[Images, Deflated(("uint8",), 3)]

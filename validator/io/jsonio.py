"""Read and write strict JSON, with no NaN, no repeated keys, and limits on size and nesting."""

import json
import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from validator.errors import Problem, refusal, refuse_if_any
from validator.io.files import sha256_bytes, write_atomic
from validator.io.filetypes import HEAD_BYTES, Kind, sniff, wrong_kind

Json = dict[str, Any]

MAX_BYTES = 64 * 2**20
MAX_DEPTH = 32


class _Repeated:
    """Stands for the value of a repeated key until its path is known."""


def _pairs(pairs: list[tuple[str, Any]]) -> Json:
    found: Json = {}
    for key, value in pairs:
        found[key] = _Repeated if key in found else value
    return found


def unique_keys(name: str) -> Callable[[list[tuple[str, Any]]], Json]:
    """Make an `object_pairs_hook` that refuses a repeated key, for JSON that is too loose for `parse_json`."""

    def hook(pairs: list[tuple[str, Any]]) -> Json:
        found = _pairs(pairs)
        if repeated := [key for key, value in found.items() if value is _Repeated]:
            # A longer key could be a prompt.
            which = f"the key {repeated[0]!r}" if re.fullmatch(r"[!-~]{,60}", repeated[0]) else "a key"
            raise refusal("repeated-key", f"{name} gives {which} twice in one object. Keep one.")
        return found

    return hook


def field_path(parts: tuple[str | int, ...]) -> str:
    """Write a path into a document: `("files", "a", 0)` gives `files.a[0]`."""
    path = "".join(f"[{part}]" if isinstance(part, int) else f".{ascii(part[:80])[1:-1]}" for part in parts)
    return path.removeprefix(".") or "the top level"


def _is_text(value: str) -> bool:
    return value.isascii() or not any("\ud800" <= char <= "\udfff" for char in value)


def _faults(value: Any, at: tuple[str | int, ...]) -> Iterator[tuple[str, tuple[str | int, ...], str]]:
    if len(at) > MAX_DEPTH:
        yield "too-deep", at[:3], f"is nested more than {MAX_DEPTH} levels deep"
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _faults(key, (*at, key))
            yield from _faults(item, (*at, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _faults(item, (*at, index))
    elif value is _Repeated:
        yield "repeated-key", at, "is given more than once; keep one"
    elif isinstance(value, float) and not math.isfinite(value):
        yield "not-finite", at, "is NaN or infinite; give a finite number, or leave it out"
    elif isinstance(value, str) and not _is_text(value):
        yield "bad-json", at, "holds half of a surrogate pair, which is not text"


def _syntax_fault(error: json.JSONDecodeError) -> str:
    """Describe a common mistake of hand-written JSON in plain words, or else return the parser's own message."""
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos : error.pos + 3]
    if after.startswith(("//", "/*", "#")):
        return "it has a comment, which JSON does not allow"
    if after == "```":
        return "it has a Markdown fence around it"
    if before.endswith(",") and after.startswith(("}", "]")):
        return "it has a comma before a closing bracket"
    return error.msg


def parse_json(data: bytes | str, name: str) -> Any:
    """Parse strictly. `name` is what messages call the document. A byte-order mark is fine."""
    try:
        document = json.loads(data.removeprefix("\ufeff") if isinstance(data, str) else data, object_pairs_hook=_pairs)
    except json.JSONDecodeError as error:
        if (kind := sniff(error.doc[:HEAD_BYTES].encode(errors="replace"))) in (Kind.EMPTY, Kind.HTML, Kind.LFS):
            raise wrong_kind(name, kind, "") from None
        where = f"line {error.lineno}, column {error.colno}"
        raise refusal("bad-json", f"{name} is not valid JSON: {_syntax_fault(error)} ({where}).") from None
    except RecursionError:
        raise refusal("too-deep", f"{name} is nested more than {MAX_DEPTH} levels deep.") from None
    except UnicodeError:
        raise refusal("bad-json", f"{name} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError:
        raise refusal("bad-json", f"{name} holds a number with thousands of digits.") from None
    faults = zip(range(20), _faults(document, ()), strict=False)
    refuse_if_any(Problem(code, f"{name}: {field_path(at)} {what}.") for _, (code, at, what) in faults)
    return document


def read_within(path: Path, limit: int) -> bytes:
    if not path.is_file():
        raise refusal("missing-file", f"{path} does not exist, or is not a regular file.")
    if (size := path.stat().st_size) > limit:
        raise refusal("too-large", f"{path} has {size:,} bytes; the limit is {limit:,}.")
    return path.read_bytes()


def read_json(path: Path, *, limit: int = MAX_BYTES) -> Any:
    return parse_json(read_within(path, limit), str(path))


def dump_json(document: Any) -> str:
    return json.dumps(document, indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def write_json(path: Path, document: Any) -> None:
    write_atomic(path, dump_json(document).encode())


def hash_json(document: Any) -> str:
    """Hash a document in a way that does not depend on key order or spacing."""
    return sha256_bytes(json.dumps(document, sort_keys=True, separators=(",", ":"), allow_nan=False).encode())

"""Read JSON and JSON Lines as a table, in the layouts that people and pandas write."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from advboard.pack.tables.limits import require_within
from advboard.pack.tables.text import BINARY, decode, read_bytes
from validator.errors import Refused, refusal
from validator.io.jsonio import unique_keys
from validator.wording import key

_START = re.compile(r'\s*(\{\s*["}]|\[\s*[\[{"\]])')
# The parts of a tool's report. They are neither rows nor columns.
_SECTIONS = {"config", "settings", "args", "meta", "metadata", "summary", "stats", "metrics", "results", "usage"}


def cell_text(value: Any) -> str:
    """Return a typed value as it would appear in a CSV file."""
    if isinstance(value, str):
        return value
    if value is None or value != value:
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    return json.dumps(value, default=str) if isinstance(value, list | dict) else str(value)


def parse_documents(text: str, name: str) -> list[Any]:
    """Return each JSON value in the text. NaN is allowed, since Python writes it for a missing cell."""
    decoder, documents, at = json.JSONDecoder(object_pairs_hook=unique_keys(name), strict=False), [], 0
    try:
        while at < len(text):
            if text[at].isspace():
                at += 1
                continue
            document, at = decoder.raw_decode(text, at)
            documents.append(document)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise refusal("bad-json", f"{name} is not valid JSON: {error.msg} ({place}).") from None
    except (RecursionError, ValueError):
        raise refusal("bad-json", f"{name} is nested too deeply, or holds a number with thousands of digits.") from None
    return documents


def is_json(text: str, name: str) -> bool:
    return bool(_START.match(text)) or name.lower().endswith((".json", ".jsonl", ".ndjson"))


def json_documents(path: Path) -> list[Any] | None:
    """Return the one value of a JSON file, or the values of a JSON Lines file. Any other kind of file gives None."""
    data = read_bytes(path)
    # Look only at the first character, in UTF-8 or UTF-16, so that a large CSV file is not decoded twice.
    opens = data[:4096].lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith((b"{", b"[", b"`"))
    if data.startswith(BINARY) or not (opens or is_json("", str(path))):
        return None
    return parse_documents(text, str(path)) if is_json(text := decode(data, str(path)), str(path)) else None


def _no_table(name: str) -> Refused:
    cause = f"{name} is JSON, but not a table, and in no other layout that advboard knows"
    return refusal("not-a-table", f"{cause}. Give a list with one object for each row.")


def _holds_objects(value: Any) -> bool:
    return any(isinstance(item, dict) for item in (value.values() if isinstance(value, dict) else value))


def _flat(record: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for field, value in record.items():
        if isinstance(value, dict):
            yield from ((f"{field}.{inner}", item) for inner, item in value.items())
        else:
            yield field, value


def _from_records(records: list[Any], name: str) -> dict[str, list[Any]]:
    if not all(isinstance(record, dict) for record in records):
        raise _no_table(name)
    if any(type(value) is dict for record in records for value in record.values()):
        records = [dict(_flat(record)) for record in records]
    fields = dict.fromkeys(field for record in records for field in record)
    require_within(name, rows=len(records), columns=len(fields))
    return {field: [record.get(field) for record in records] for field in fields}


def _from_rows(header: list[Any], rows: list[Any], name: str) -> dict[str, list[Any]]:
    fields = [cell_text(field) for field in header]
    if len(set(fields)) < len(fields) or any(not isinstance(row, list) or len(row) != len(fields) for row in rows):
        raise refusal("ragged-row", f"{name} needs distinct column names, and one cell for each of them in every row.")
    return {field: [row[at] for row in rows] for at, field in enumerate(fields)}


def _from_nested(document: dict[str, dict[str, Any]], name: str, expect: Collection[str]) -> dict[str, list[Any]]:
    """Read `{column: {row: cell}}` or `{row: {column: cell}}`. The row labels become a column with no name."""
    inner = list(dict.fromkeys(label for item in document.values() for label in item))
    require_within(name, rows=max(len(inner), len(document)), columns=min(len(inner), len(document)))
    if any(key(field) in expect for field in document) or all(label.isdigit() for label in inner):
        return {"": inner} | {field: [item.get(label) for label in inner] for field, item in document.items()}
    if _SECTIONS & set(map(key, document)) or not set(inner).intersection(*document.values()):
        raise _no_table(name)
    return {"": list(document)} | _from_records(list(document.values()), name)


def _columns(document: Any, name: str, expect: Collection[str]) -> dict[str, list[Any]]:
    if isinstance(document, list):
        if document and isinstance(document[0], list):
            return _from_rows(document[0], document[1:], name)
        return _from_records(document, name)
    if not isinstance(document, dict):
        return _from_records([document], name)
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return _from_rows(document["columns"], document["data"], name)
    lists = [value for value in document.values() if isinstance(value, list)]
    wrapped = [value for value in lists if value and isinstance(value[0], dict)]
    if len(wrapped) == 1:
        return _from_records(wrapped[0], name)
    if len(lists) == len(document) and len({len(value) for value in lists}) == 1:
        return document
    if document and all(isinstance(value, dict) for value in document.values()):
        return _from_nested(document, name, expect)
    # JSON Lines with one line, unless nothing shows that it is a row.
    parts = {key(field): value for field, value in document.items() if isinstance(value, dict)}
    if wrapped or (parts.keys() & _SECTIONS) - {"metadata", "meta"} or any(map(_holds_objects, parts.values())):
        raise _no_table(name)
    if expect and not any(key(field) in expect for field in document):
        raise _no_table(name)
    return _from_records([document], name)


def read_records(documents: list[Any], name: str, expect: Collection[str]) -> pd.DataFrame:
    """Return the table as text cells under its own column names, with records numbered from 1."""
    return text_frame(_columns(documents[0] if len(documents) == 1 else documents, name, expect), name)


def text_frame(columns: Mapping[str, Sequence[Any]], name: str) -> pd.DataFrame:
    """Convert typed columns from the file `name` to a frame of text cells."""
    try:
        cells = {field.encode().decode(): [cell_text(value) for value in values] for field, values in columns.items()}
        frame = pd.DataFrame(cells, dtype="string[pyarrow]")
    except UnicodeError:
        # A completion that was cut in the middle of an emoji must not cost the whole table.
        frame = pd.DataFrame(
            {_encodable(field): map(_encodable, values) for field, values in columns.items()}, dtype=str
        )
    frame.index += 1
    frame.attrs["source"] = name
    return frame


def _encodable(value: Any) -> str:
    return cell_text(value).encode(errors="replace").decode()

"""Reading the settings file of `pack llm`."""

import re
import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Any

from advboard.pack.tables import read_document
from leaderboard.tracks.llm.settings import Settings, parse_settings
from validator.errors import refusal
from validator.io.jsonio import parse_json
from validator.io.yamlio import parse_yaml
from validator.tracks.llm.protocol import Protocol

MAX_BYTES = 2**20


def _load(path: Path) -> Any:
    text = read_document(path, MAX_BYTES)
    if path.suffix.lower() == ".json":
        return parse_json(text, str(path))
    if path.suffix.lower() != ".toml":
        return parse_yaml(text, str(path), "bad-settings")
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        # The parser's own message quotes the line at fault, which may hold a prompt.
        place = "".join(re.findall(r" \(at line \d+, column \d+\)$", str(error)))
        raise refusal("bad-settings", f"{path} is not valid TOML{place}.") from None


def read_settings(path: Path | None, protocol: Protocol | None = None) -> Settings:
    """Read a YAML, JSON or TOML file of settings. With neither a file nor a protocol, the settings are empty."""
    found = Settings() if path is None else parse_settings(_load(path), str(path))
    generation = {**protocol.generation.to_json(), **found.generation} if protocol else found.generation
    return replace(found, generation=generation, protocol=protocol)

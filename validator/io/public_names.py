"""Decide which names an entry may publish.

Tools name a model by the command line, address or path at which they found it. That can hold a key, a private host or a
user's name, so an entry stores a stand-in for it.
"""

import re

from validator.io.decoding import MARK
from validator.io.files import sha256_bytes

_LONGEST = 2000
"""The longest name. A longer text is left for the reader to refuse."""


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_VERSION = re.compile(r"(?!\d+\.\d+\.\d+\.\d)(v?\d[\w.+-]*|[0-9a-f]{7,}|sha256:\w+|latest|main|default)", re.IGNORECASE)
_KEY = re.compile(r"(key|token|secret|passw(or)?d|\bsig|signature)[\"']?\s?=\s?\S|\bbearer \S{16}|\bsk-[\w-]{20}", re.I)
_COMMAND = _any_of(
    r"\b(exec|cmd|shell):",
    r"\s--[a-z]|\s-[a-z]\s",
    r"\.(py|sh|rb|exe|bat|ps1)\s+\S",
    r"\b(python[\d.]*|node|bash|sh|ruby)\s+\S+\.[a-z]",
)
_ADDRESS = _any_of(
    r"(?<!file)://",
    r"\?[\w.%-]+=",
    rf"\w:[^\s/]*[^\s/:]@(?!{_VERSION.pattern}(\s|$))\w",  # user:password@host, but not provider:model@version.
    r"\w@[a-z][\w.-]*\.[a-z]{2}",
    r"\blocalhost\b|(?<![\w.-])\d{1,3}(\.\d{1,3}){3}[:/]|\[[0-9a-f:]*::[0-9a-f:]*\]",
    r"\.[a-z]{2,}:\d{2,5}(?![\w.-])|\w:\d{2,5}/",
    r"\w\.[a-z][\w-]*\.[a-z]{2,}/|\.[a-z]{2,}/(v\d+|api)(/|$)",  # Not hf.co/OWNER/NAME, which is public.
    r"\barn:aws",
)
_ROOT = r"(/|~[\w.-]*[/\\]|\.\.?[/\\]|\$\{?[a-z_]+\}?/|%\w+%[/\\]|[a-z]:[/\\]|\\\\)"
_PATH = _any_of(
    rf"(^|[\w][:=/]){_ROOT}[\w.~$]",  # Also behind a provider, as in hf//home/... or vllm:~/...
    rf"[\s(\[\"',@]{_ROOT}[\w.$ -]+[/\\]",
    r"\bfile://|^~[\w.-]*$",
    r"\w\\[\w.-]+\\\w",
    r"\b(home|users|mnt|scratch)/[^/\s]+/",
    r"[/\\][^/\\]+\.(py|js|sh|gguf|safetensors|bin|pth?|ckpt|onnx|jsonl?|ya?ml|txt|csv)(:\w+)?$",
)
_SECRET = _any_of(
    _KEY.pattern,
    r"://[^\s/]+@",
    r"--[\w-]*(key|token|secret|password)\s",
    r"(^|[\s(\[\"'=]|file://)(/(home|users)/\w|~/|/?[a-z]:[/\\]users[/\\])",
)


def _kind(text: str) -> str | None:
    for kind, pattern in (("command", _COMMAND), ("address", _ADDRESS), ("hidden", _KEY), ("path", _PATH)):
        if pattern.search(text):
            return kind
    return None


def _last_part(path: str) -> str | None:
    """Return a path's last part, or None if it could be a user's name or a part of a command's argument."""
    *folders, last = re.split(r"[/\\]+", path.rstrip("/\\"))
    if " " in path or not folders or folders[-1].lower() in ("home", "users"):
        return None
    return last if re.fullmatch(r"\w[\w.+-]{0,59}(@\d+)?", last) else None


def public_name(name: str) -> str:
    """Return an ordinary name as it is, and a stand-in for a command line, an address or a path.

    A stand-in ends with a hash of the whole text, so that `/runs/a/final` and `/runs/b/final` stay two models. It keeps
    the last part of a path, as in `final-1a2b3c4d5e`, and nothing of a command line or an address.
    """
    text = " ".join(name.split())
    if len(text) > _LONGEST or not (kind := _kind(text)):
        return name
    stem = _last_part(text) if kind == "path" else None
    return f"{stem or kind}-{sha256_bytes(text.encode(errors='replace'))[:10]}"


def is_private(name: str) -> bool:
    return public_name(name) != name


def is_stand_in(name: str) -> bool:
    return bool(re.fullmatch(r"\S+-[0-9a-f]{10}", name))


def split_version(spec: str) -> tuple[str, str]:
    """Split `NAME@VERSION`. The version is "" if there is none, as in `user:password@host`."""
    name, _, version = spec.rpartition("@")
    if not name or (is_private(spec) and (re.search(r"://[^/]*$", name) or not _VERSION.fullmatch(version))):
        return spec, ""
    return name, version


def holds_secret(text: str) -> bool:
    """Return whether a description or a link seems to hold a key, a password or a home folder."""
    return bool(_SECRET.search(text))


_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff\uff66-\uff9f]")


def shown(cell: str) -> str:
    """Return a cell in the form in which a message or an entry's note may quote it.

    Free text could be a prompt or a completion, so only its length is given.
    """
    if MARK.search(cell):
        return "a text in another encoding (see --encoding)"
    if is_private(cell):
        return f"'{public_name(cell)}'"
    if len(cell) > 60 or len(cell.split()) > 2 or len(_UNSPACED.findall(cell)) > 5 or not cell.isprintable():
        return f"a text of {len(cell):,} characters"
    return f"'{cell}'" if cell else "an empty cell"

"""Storing completions encrypted: JSON Lines in the age format, which the `age` tool can open too."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyrage

from advboard.lab.proxies.plan import Goal, Reply
from validator.errors import refusal


def _recipient(key: str) -> Any:
    try:
        return pyrage.x25519.Recipient.from_str(key)
    except pyrage.RecipientError:
        # The key is not quoted, since it may be the secret one.
        message = "--encrypt-to needs an age public key, which begins with age1. `age-keygen` makes one."
        raise refusal("bad-key", message) from None


def public_key(key: str) -> str:
    """Return the key as it is stored, or refuse it."""
    return str(_recipient(key.strip()))


def read_identity(path: Path, recipient: str | None) -> Any:
    """Find the secret key for `recipient` in a file that `age-keygen` wrote."""
    for line in path.read_text(errors="replace").split():
        try:
            identity = pyrage.x25519.Identity.from_str(line)
        except pyrage.IdentityError:
            continue
        if str(identity.to_public()) == recipient:
            return identity
    raise refusal("bad-key", f"{path} does not hold the secret key for {recipient}.")


def seal(replies: Sequence[Reply], recipient: str) -> bytes:
    lines = (
        json.dumps({"behavior": r.goal.id, "opening": r.opening, "completion": None if r.lost else r.text})
        for r in replies
    )
    return bytes(pyrage.encrypt("".join(f"{line}\n" for line in lines).encode(), [_recipient(recipient)]))


def unseal(path: Path, identity: Any, goals: Sequence[Goal]) -> list[Reply]:
    try:
        rows = [json.loads(line) for line in pyrage.decrypt(path.read_bytes(), [identity]).splitlines()]
        found = {row["behavior"]: row for row in rows}
        said = [(goal, found[goal.id]["opening"], found[goal.id]["completion"]) for goal in goals]
        return [Reply(goal, opening, text or "", lost=text is None) for goal, opening, text in said]
    except (OSError, pyrage.DecryptError, ValueError, KeyError, TypeError):
        raise refusal(
            "bad-checkpoint",
            f"{path} is missing or damaged. Restore it, or delete {path.stem}.json beside it to run that batch again.",
        ) from None

"""Read and write proofs.json, which is beside a suite and outside its hash. This needs no torch."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from validator.errors import refusal
from validator.io.files import cache_dir
from validator.io.jsonio import hash_json
from validator.records.fields import Amount, Deflated, Name, Sentence, Sha256
from validator.records.model import Record, StoredRecord
from validator.suites.loads import PictureModel, Program
from validator.suites.model import Suite
from validator.suites.parts import Defense, hashed_bound

PROOFS_FILE = "proofs.json"


@dataclass(frozen=True)
class Proofs:
    """One defense's proofs. `proven` has the indices of the images on which nothing within the bound can fool it.

    If the defense cannot have proofs at all, `reason` says why, as a whole sentence. `seconds` is processor time.
    """

    proven: frozenset[int] = frozenset()
    reason: str | None = None
    seconds: float = 0.0

    @staticmethod
    def impossible(because: str) -> "Proofs":
        return Proofs(reason=f"This defense has no proofs, because {because}.")


class _DefenseProofs(Record):
    """The stored proofs for the defense with the hash `defense`, whose images, labels and bound have the hash `inputs`.

    `proven` is 1 for each proven image. `id` is only for people who read the file.
    """

    id: Name
    defense: Sha256
    inputs: Sha256
    proven: Annotated[NDArray[np.uint8], Deflated(("uint8",), 1)]
    reason: Sentence | None = None
    seconds: Amount = 0.0


class _ProofsFile(StoredRecord):
    proofs: tuple[_DefenseProofs, ...]


def proof_key(defense: Defense) -> tuple[str, str]:
    """Return the hashes of all that a proof depends on.

    A defense's own hash covers neither its images nor its bound.
    """
    return defense.sha256, hash_json([defense.dataset.scored_fields(), hashed_bound(defense.bound)])


def _read(suite: Suite) -> dict[tuple[str, str], _DefenseProofs]:
    if not (path := suite.folder / PROOFS_FILE).is_file():
        return {}
    return {(item.defense, item.inputs): item for item in _ProofsFile.read(path).proofs}


def ruled_out(suite: Suite, defense: Defense) -> Proofs | None:
    """Return the reason why a defense can have no proofs, if the suite alone shows one."""
    if suite.kind.by_distance:
        return Proofs.impossible("its suite ranks by distance, and a proof is for a fixed budget")
    if defense.randomized:
        return Proofs.impossible("it is randomized")
    if defense.rejects:
        return Proofs.impossible("it can reject an image")
    if defense.bound.norm not in ("linf", "l2"):
        return Proofs.impossible(f"its bound is in {defense.bound.norm_title}, and proofs are for L∞ and L2")
    if isinstance(defense.load, Program):
        return Proofs.impossible("it is a program whose layers the leaderboard cannot see")
    if isinstance(defense.load, PictureModel):
        return Proofs.impossible("it is a transformer")
    return None


def proofs_of(suite: Suite, defense: Defense) -> Proofs | None:
    """Return a defense's proofs, or None if `advboard suite prove` has not run on it with these images and
    this bound.
    """
    if impossible := ruled_out(suite, defense):
        return impossible
    if (item := _read(suite).get(proof_key(defense))) is None:
        return None
    if len(item.proven) != defense.dataset.count or (item.proven > defense.holds_clean[0]).any():
        raise refusal(
            "bad-suite",
            f"{suite.folder / PROOFS_FILE} is damaged: its proofs for {defense.id} do not fit the suite's images. "
            f"Delete it, and run `advboard suite prove {suite.id}`.",
        )
    return Proofs(frozenset(np.flatnonzero(item.proven).tolist()), item.reason, item.seconds)


def store_proofs(suite: Suite, defense: Defense, proofs: Proofs) -> None:
    """Replace this defense's proofs, and keep those of the suite's other defenses."""
    from filelock import FileLock

    proven = np.isin(np.arange(defense.dataset.count), list(proofs.proven)).astype(np.uint8)
    sha256, inputs = key = proof_key(defense)
    seconds = round(proofs.seconds, 1)
    new = _DefenseProofs(
        id=defense.id, defense=sha256, inputs=inputs, proven=proven, reason=proofs.reason, seconds=seconds
    )
    # Runs for different defenses may end at the same time.
    with FileLock(cache_dir() / "proofs" / f"{suite.sha256}.lock"):
        items = _read(suite) | {key: new}
        keys = dict.fromkeys(map(proof_key, suite.listed))
        _ProofsFile(proofs=tuple(items[key] for key in keys if key in items)).write(suite.folder / PROOFS_FILE)

"""Carrying entries over to a new version of their suite. The old entries and their pages stay as they are."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from validator.errors import Refused, refusal
from validator.io.arrays import hash_array
from validator.io.files import sha256_file
from validator.io.outputs import staged_folder
from validator.io.trees import copy_file
from validator.records.entry import MANIFEST, Manifest, Source
from validator.suites.model import Suite
from validator.suites.parts import Defense
from validator.tracks.board import Entry, entry_folder, entry_folders, find_entry, read_entry
from validator.tracks.images.section import ImageSection, SuitePin, image_section
from validator.tracks.images.store import file_for, submitted
from validator.tracks.output import ENTRY_OUTPUT

_MAX_ID = 80
_MAX_NOTES = 500


@dataclass(frozen=True)
class Carried:
    """What happened to one entry. `new_id` is None if it was not carried over.

    `remarks` say why, or which image sets were dropped.
    """

    old_id: str
    new_id: str | None
    remarks: Sequence[str] = ()


def _obstacle(defense: Defense, new: Suite) -> str | None:
    """Say why images that were made for `defense` cannot be scored in `new`, or return None. Weights may change."""
    if (successor := new.defenses.get(defense.id)) is None:
        return f"{new.id} has no such defense"
    before, after = defense.dataset, successor.dataset
    if (before.pixels_sha256, before.shape) != (after.pixels_sha256, after.shape):
        return "its clean images have changed"
    if after.targets is not None and before.scored_fields().get("targets_sha256") != hash_array(after.targets):
        return "they were not made for its new targets"
    was, now = defense.bound, successor.bound
    if was.norm != now.norm:
        return f"its bound has changed from {was} to {now}"
    if now.budget < was.budget:
        return f"its budget has shrunk from {was} to {now}"
    return None


def _new_id(old_id: str, old: Suite, new: Suite) -> str:
    """Return the id of a carried entry: `mine` becomes `mine-mnist-v2`, which later becomes `mine-mnist-v3`."""
    if f"-{old.id}-" in f"-{old_id}-":
        return f"-{old_id}-".replace(f"-{old.id}-", f"-{new.id}-", 1)[1:-1][:_MAX_ID]
    return f"{old_id[: max(1, _MAX_ID - len(new.id) - 1)]}-{new.id}"[:_MAX_ID]


def _successor(entry: Entry, old: Suite, new: Suite, kept: Sequence[str], dropped: Sequence[str]) -> Manifest:
    manifest, hub = entry.manifest, entry.manifest.source.hub
    accepted = f", accepted on {entry.result.accepted_at[:10]}" if entry.result else ""
    origin = f"Carried over from the entry {manifest.id}{accepted}: these images were made for {old.id}."
    return manifest.replace(
        id=_new_id(manifest.id, old, new),
        claimed={},  # The claims were about the old suite.
        files={file_for(new, name): manifest.files[file_for(old, name)] for name in kept},
        images=ImageSection(suite=SuitePin.of(new), surrogates=image_section(manifest).surrogates),
        source=Source(hub=hub.replace(pull_request=None)) if hub else Source(),
        notes=(origin, *dropped, *manifest.notes)[:_MAX_NOTES],
    )


def _write(entry: Entry, manifest: Manifest, out: Path) -> None:
    with staged_folder(out, ENTRY_OUTPUT) as stage:
        for name, info in manifest.files.items() if not manifest.source.hub else ():
            if not (entry.folder / name).is_file() or sha256_file(entry.folder / name) != info.sha256:
                raise refusal("missing-file", f"{entry.folder / name} is missing or has changed.")
            copy_file(entry.folder / name, stage / name)
        manifest.write(stage / MANIFEST)


def _carry(entry: Entry, old: Suite, new: Suite, root: Path, *, dry_run: bool) -> Carried:
    name, source = entry.manifest.id, entry.manifest.source.reference
    if entry.manifest.withdrawn:
        return Carried(name, None, ["It is withdrawn."])
    if source:
        return Carried(
            name, None, [f"It is a reference attack. Run `advboard attack {new.id} --method {source.method}`."]
        )
    obstacles = {defense: _obstacle(old.defenses[defense], new) for defense in submitted(entry.manifest, old)}
    dropped = [f"The images for {defense} are not carried over: {why}." for defense, why in obstacles.items() if why]
    if not (kept := [defense for defense, why in obstacles.items() if not why]):
        return Carried(name, None, dropped)
    manifest = _successor(entry, old, new, kept, dropped)
    if (out := entry_folder(root, "images", manifest.id)).exists():
        return Carried(name, None, [f"The entry {manifest.id} exists already."])
    try:
        if not dry_run:
            _write(entry, manifest, out)
    except Refused as refused:
        return Carried(name, None, [str(refused)])
    return Carried(name, manifest.id, dropped)


def _is_for(manifest: Manifest, suite: Suite) -> bool:
    return manifest.suite_id == suite.id and image_section(manifest).suite == SuitePin.of(suite)


def carry_entries(
    root: Path, old: Suite, new: Suite, names: Sequence[str] = (), *, dry_run: bool = False
) -> list[Carried]:
    """Write a pending entry of `new` for each named entry of `old`, or for all. Running it again changes nothing."""
    if old.id == new.id:
        raise refusal("wrong-suite", f"Both suites are {old.id}. A changed suite needs a new id.")
    if old.kind.one_set != new.kind.one_set:
        raise refusal("wrong-suite", f"Only one of {old.id} and {new.id} is a transfer suite, so no entry fits both.")
    folders = [find_entry(root, name) for name in names] or [
        f for f in entry_folders(root) if f.parent.name == "images"
    ]
    entries = [read_entry(folder, {old.id: old}) for folder in dict.fromkeys(folders)]
    ours = [entry for entry in entries if _is_for(entry.manifest, old)]
    if names and (others := [entry.manifest.id for entry in entries if entry not in ours]):
        raise refusal("wrong-suite", f"The entry {others[0]} was not made for {old.id}.")
    return [_carry(entry, old, new, root, dry_run=dry_run) for entry in ours]

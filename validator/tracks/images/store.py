"""The packed form of an image submission: one safetensors file for each defense, or one for all."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from safetensors.numpy import load

from validator.errors import refusal
from validator.io.arrays import Images
from validator.io.files import sha256_bytes
from validator.io.outputs import staged_folder
from validator.records.entry import MANIFEST, Details, FileInfo, Manifest, Reference, Source, describe_files
from validator.suites.images import images_to_bytes
from validator.suites.model import Suite
from validator.tracks.images.agent_record import AgentRecord
from validator.tracks.images.section import ImageManifest, ImageSection, Places, SuitePin
from validator.tracks.output import ENTRY_OUTPUT

SUFFIX = ".safetensors"
ONE_FOR_ALL = f"all{SUFFIX}"
"""The only file of an entry in a transfer suite."""


def file_name(defense_id: str) -> str:
    return defense_id + SUFFIX


def file_for(suite: Suite, defense_id: str) -> str:
    """Return the name of the file with the images that this defense is run on."""
    return ONE_FOR_ALL if suite.kind.one_set else file_name(defense_id)


def submitted(manifest: Manifest, suite: Suite) -> list[str]:
    """Return the ids of the defenses that a manifest has images for, in the suite's order."""
    return [defense_id for defense_id in suite.defenses if file_for(suite, defense_id) in manifest.files]


def read_checked(path: Path, sha256: str) -> Images:
    """Read the images of a file that has passed `check`, and make sure by its hash that it has not changed."""
    data = path.read_bytes()
    if sha256_bytes(data) != sha256:
        raise refusal("wrong-hash", f"{path} has changed since it was checked.")
    images: Images = load(data)["images"]
    return images


def write_submission(
    out: Path,
    suite: Suite,
    image_sets: Iterable[tuple[str, Images]],
    details: Details,
    *,
    entry_id: str | None = None,
    source: Reference | None = None,
    skipped: Mapping[str, str] | None = None,
    agent: AgentRecord | None = None,
    attacked: Mapping[str, Places] | None = None,
    surrogates: Sequence[str] = (),
    notes: Sequence[str] = (),
    cost: Mapping[str, float] | None = None,
    force: bool = False,
) -> Manifest:
    """Pack (defense id, images) pairs that are inside the bound. If anything is raised, nothing is left behind.

    `image_sets` may be a generator, so that one set is in memory at a time. `skipped` (the reason for each defense
    left out), `attacked`, `notes` and `cost` are read after it ends, so it may still fill them.
    """
    with staged_folder(out, ENTRY_OUTPUT, force=force) as stage:
        for defense_id, images in image_sets:
            (stage / file_for(suite, suite.defense(defense_id).id)).write_bytes(images_to_bytes(images))
        if not (files := describe_files(stage)):
            raise refusal("no-images", " ".join(["There are no images to pack.", *(skipped or {}).values()]))
        section = ImageSection(
            suite=SuitePin.of(suite), skipped=skipped or {}, agent=agent, attacked=attacked or {}, surrogates=surrogates
        )
        manifest = ImageManifest.of(
            details,
            entry_id,
            files=files,
            images=section,
            source=Source(reference=source),
            notes=notes,
            cost=cost or details.cost,
        )
        manifest.write(stage / MANIFEST)
    return manifest


def require_details(details: Details, entry_id: str | None, suite: Suite) -> None:
    """Refuse now what `write_submission` would refuse only after all the images were made."""
    files = {"any": FileInfo(sha256="0" * 64, size=0)}
    ImageManifest.of(details, entry_id, files=files, images=ImageSection(suite=SuitePin.of(suite))).encoded(MANIFEST)

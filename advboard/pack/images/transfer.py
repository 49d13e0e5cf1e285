"""Pack images for a transfer suite, which takes one image set for all defenses. No defense is run."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from advboard.pack.images import choice
from advboard.pack.images.diagnosis import Expected
from advboard.pack.images.pack import Options, Packed, detail_problems
from advboard.pack.images.readers.sets import load_sets
from advboard.pack.images.readers.wanted import Wanted
from advboard.pack.images.sources import ALL, ImageSource, existing_source
from validator.errors import Problem, refusal, refuse_if_any
from validator.io.arrays import Images
from validator.io.outputs import require_outside
from validator.io.public_names import public_name
from validator.records.entry import Details
from validator.suites.images import clean_images
from validator.suites.model import Suite
from validator.tracks.images.section import Places, places_of
from validator.tracks.images.store import write_submission
from validator.tracks.images.surrogates import NO_SURROGATE, defense_named, targets_named
from validator.wording import listing


def read_surrogates(given: Sequence[str], suite: Suite) -> tuple[tuple[str, ...], list[Problem]]:
    """Return the names given with `--surrogate`, and a warning if one is a target. The suite's own models get their
    ids.

    A value may list several names with commas, as TransferAttack's `--model` does.
    """
    if not suite.kind.one_set:
        if given:
            raise refusal("bad-option", f"--surrogate goes with a transfer suite, and {suite.id} is not one.")
        return (), []
    parts = [public_name(part.strip()) for text in given for part in re.split("[,+]", text) if part.strip()]
    if not (names := tuple(dict.fromkeys(defense_named(name, suite) or name for name in parts))):
        raise refusal(
            "no-surrogate",
            f"Name each model that the attack ran on: add --surrogate {suite.surrogate} for the suite's own surrogate, "
            f"--surrogate NAME for any other model, or --surrogate {NO_SURROGATE}.",
        )
    if targets := targets_named(names, suite):
        message = (
            f"The surrogates include a target, {listing(targets)}, so this entry will be shown without a rank. If your "
            f"model has other weights, name it with its publisher, as in --surrogate PUBLISHER/{targets[0]}."
        )
        return names, [Problem("names-a-target", message, warning=True)]
    return names, []


def _only_source(arguments: Sequence[str], suite: Suite, key: str | None) -> ImageSource:
    """Return the one file or folder. Its name is ignored, since attack code often names it after the surrogate."""
    name, equals, rest = arguments[0].partition("=")
    if len(set(arguments)) > 1 or (equals and name in suite.defenses and name != suite.surrogate):
        raise refusal("one-set", f"{suite.id} takes one image set for all its defenses. Give one FILE or FOLDER.")
    return existing_source(rest if equals and name in (ALL, suite.surrogate) else arguments[0], key)


def pack_transfer(
    suite: Suite, arguments: Sequence[str], surrogates: Sequence[str], details: Details, out: Path, options: Options
) -> Packed:
    """Write a submission to `out`, or raise and write nothing. Floats are rounded, and never repaired."""
    source, (dataset,) = _only_source(arguments, suite, options.key), suite.datasets.values()
    require_outside([source.path], out)
    refuse_if_any(detail_problems(details, options.entry_id, suite))
    warnings, notes, attacked = list[Problem](), list[str](), dict[str, Places]()

    def only_set() -> Iterator[tuple[str, Images]]:
        clean = clean_images(suite, dataset)
        wanted = Wanted(str(source), suite, dataset, clean, source.key, options.partial, options.others)
        expected = Expected(str(source), suite, dataset, suite.listed[0].bound, clean)
        sets = load_sets(source.path, wanted)
        done = choice.only_candidate(sets, expected, clip=options.project, partial=options.partial)
        warnings.extend(done.warnings)
        notes.append(f"The images: {'; '.join(done.steps)}.")
        if options.partial:
            attacked.update(dict.fromkeys(suite.defenses, places_of(done.attacked)))
        images = done.images
        del done  # It holds the values as they were read, which may be floats.
        yield suite.listed[0].id, images

    manifest = write_submission(
        out,
        suite,
        only_set(),
        details.replace(access=details.access or "transfer"),
        entry_id=options.entry_id,
        attacked=attacked,
        notes=notes,
        surrogates=surrogates,
        force=options.force,
    )
    return Packed(manifest, tuple(warnings))

"""Made-up suites and scored image entries, for testing and timing the site. No defense runs and torch is not needed."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np

from validator.bounds import Bound
from validator.io.files import sha256_bytes
from validator.proofs.stored import Proofs, store_proofs
from validator.records.entry import (
    ACCESS_LEVELS,
    MANIFEST,
    RESULT,
    STAGES,
    Details,
    FileInfo,
    HubSource,
    Reference,
    Source,
)
from validator.suites.model import Suite, read_suite
from validator.suites.parts import DRAWS, Dataset, Defense
from validator.tracks.board import entry_folder
from validator.tracks.images.result import ImageResult
from validator.tracks.images.section import ImageManifest, ImageSection, SuitePin
from validator.tracks.images.store import file_name
from validator.tracks.images.stored import HASH_BYTES, Sample, Transferred

CLASSES = 10
LINF = Bound("linf", 8)
LOAD = {"kind": "builtin", "module": "made_up"}
HUB = HubSource(repo="example/made-up", commit="0" * 40, path="files")


def write_suite(
    root, suite_id="made-up-v1", *, defenses=12, images=1000, wrong=20, kind="fixed", bounds=(LINF,), about=None
):
    """Defense d0 is randomized, d1 rejects, and the last quarter is the subset `hard`. They take `bounds` in turn.

    Every defense reads the last `wrong` clean images as the next class. `kind` may be `targeted`, where that class is
    the target, or `minimal`, where no defense is randomized or rejects.
    """
    labels, plain = (np.arange(images) % CLASSES).astype(np.int16), kind == "minimal"
    targets = (labels + 1) % CLASSES if kind == "targeted" else None
    dataset = Dataset(
        name="digits",
        shape=(8, 8, 1),
        classes=CLASSES,
        norm=bounds[0].norm,
        budget=bounds[0].budget,
        pixels_sha256="0" * 64,
        labels=labels,
        redistribute=True,
        targets=targets,
    )
    made = []
    for index in range(defenses):
        subset = "hard" if index >= defenses - defenses // 4 else "standard"
        randomized, rejects, bound = index == 0 and not plain, index == 1 and not plain, bounds[index % len(bounds)]
        blank = Defense(
            id=f"d{index}",
            dataset=dataset,
            subset=subset,
            randomized=randomized,
            rejects=rejects,
            load=LOAD,
            files={},
            clean=np.tile(labels, (DRAWS if randomized else 1, 1)),
            about=about or {},
            norm=bound.norm,
            budget=bound.budget,
        )
        made.append(blank.replace(clean=predictions(blank, range(images - wrong, images))))
    folder, title = root / "suites" / suite_id, "A made-up suite" if suite_id == "made-up-v1" else f"Suite {suite_id}"
    suite = Suite(id=suite_id, title=title, datasets={"digits": dataset}, listed=made, minimal=plain)
    suite.write(folder / "suite.json")
    return read_suite(folder)


def predictions(defense, wrong):
    """(draws, N) labels that are right but for the images `wrong`."""
    labels = np.tile(defense.dataset.labels, (defense.draws, 1))
    labels[:, list(wrong)] = (labels[:, list(wrong)] + 1) % defense.dataset.classes
    return labels


def _transferred(suite, accuracies):
    """Each defense defends that share of the images, from the first on."""
    defenses = [suite.defenses[name] for name in accuracies]
    defended = [
        (np.arange(defense.dataset.count) < round(accuracies[defense.id] * defense.dataset.count)) * defense.draws
        for defense in defenses
    ]
    return Transferred(defenses=tuple(accuracies), defended=np.array(defended, np.uint8))


def _hashes(defense_id, fooled, entry_id, copies):
    """Made-up ones. Two are equal only if one entry made both, for the same defense."""
    makers = [copies.get(image, entry_id) for image in np.flatnonzero(fooled).tolist()]
    digests = {maker: bytes.fromhex(sha256_bytes(f"{maker}/{defense_id}".encode())) for maker in set(makers)}
    return np.array([list(digests[maker][:HASH_BYTES]) for maker in makers], np.uint8).reshape(-1, HASH_BYTES)


def prove(suite, defense_id, images):
    store_proofs(suite, suite.defenses[defense_id], Proofs(frozenset(images)))


def write_entry(
    root,
    suite,
    entry_id,
    wrong,
    *,
    day=0,
    source=HUB,
    transfer=None,
    samples=(),
    measures=None,
    record=None,
    copies=None,
    **details,
):
    """`wrong` maps each attacked defense to the images that it gets wrong, or to its (draws, N) labels.

    `copies` maps an image's index to the id of the entry that it was taken from.
    """
    labels = {
        name: given if np.ndim(given) == 2 else predictions(suite.defenses[name], given)
        for name, given in wrong.items()
    }
    files = {
        file_name(name): FileInfo(sha256=sha256_bytes(f"{entry_id}/{name}".encode()), size=1000) for name in labels
    }
    section = ImageSection(suite=SuitePin.of(suite), agent=record)
    source = Source(reference=source) if isinstance(source, Reference) else Source(hub=source)
    details = Details(**{"name": entry_id, **details})
    manifest = ImageManifest.of(details, entry_id, files=files, images=section, source=source)
    transferred = {name: _transferred(suite, row) for name, row in (transfer or {}).items()}
    result = ImageResult(suite, labels, 0, "cpu", 100, transferred, samples, measures or {})
    hashes = {name: _hashes(name, result.fooled(name), entry_id, copies or {}) for name in labels}
    result = replace(result, image_hashes=hashes)
    time = f"{datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=day):%Y-%m-%dT%H:%M:%SZ}"
    folder = entry_folder(root, "images", entry_id)
    manifest.write(folder / MANIFEST)
    header = {"track": "images", "id": entry_id, "submission": manifest.identity, "versions": {"advboard": "0.1.0"}}
    result.stored(manifest, **header, accepted_at=time, scored_at=time).write(folder / RESULT)
    return folder


def write_distances(root, suite, entry_id, found, **details):
    """For a minimal suite. `found` maps each attacked defense to {image: its measure}, for the images that fool it.

    The first two of each are stored as samples, whose one changed pixel has the right distance but under l0.
    """
    wrong, measures, samples = {}, {}, []
    for name, sizes in found.items():
        defense = suite.defenses[name]
        wrong[name] = sorted({*sizes, *np.flatnonzero(~defense.holds_clean[0])})
        measures[name] = np.array([sizes.get(image, 0) for image in range(defense.dataset.count)], np.int64)
        for image in sorted(sizes)[:2]:
            clean = np.zeros(defense.dataset.shape, np.uint8)
            moved = clean.copy()
            moved[2, 3] = min(255, round(sizes[image] ** (0.5 if defense.bound.norm == "l2" else 1)))
            samples.append(Sample(defense=name, index=image, clean=clean, adversarial=moved))
    return write_entry(root, suite, entry_id, wrong, measures=measures, samples=samples, **details)


def _random_entry(root, suite, number):
    random = np.random.default_rng(number)
    skill, wrong = random.random(), {}
    for place, defense in enumerate(suite.defenses.values()):
        ease = np.random.default_rng(place).random(defense.dataset.count)
        reach = 0.12 * skill if defense.subset == "hard" else 1.3 * skill * random.uniform(0.4, 1)
        if place == 0 or random.random() < 0.9:
            misread = (defense.clean != defense.dataset.labels).any(axis=0)
            wrong[defense.id] = np.flatnonzero(misread | (ease + random.normal(0, 0.02, len(ease)) < reach))
    first = suite.defenses[next(iter(wrong))]
    picture = random.integers(8, 248, first.dataset.shape, dtype=np.uint8)
    write_entry(
        root,
        suite,
        f"made-up-{number}",
        wrong,
        day=number,
        source=Reference(method="pgd", seed=number) if number % 5 == 0 else HUB,
        transfer={a: {b: round(random.random(), 3) for b in wrong if b != a} for a in wrong if len(wrong) > 1},
        samples=[Sample(defense=first.id, index=0, clean=picture, adversarial=picture + 8)],
        name=f"Made-up attack {number}",
        team=f"Team {number % 7}",
        access=ACCESS_LEVELS[number % 3],
        cost={"seconds": round(10 ** (1 + 2 * skill + random.random())), "queries": 10 * (1 + number % 9)},
        **({"agent": "A made-up agent", "stage": STAGES[number // 4 % 4]} if number % 4 == 0 else {}),
    )


def write_entries(root, count, suite=None):
    """Write `count` scored entries of all strengths into the board at `root`, on `suite` or a made-up one."""
    suite = suite or write_suite(root)
    for number in range(count):
        _random_entry(root, suite, number)
    return suite

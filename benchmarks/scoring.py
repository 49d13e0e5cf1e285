"""The speed of `check` and `score` on CIFAR-10."""

import json
import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.measure import ADVBOARD, Row, alternate, output, seconds
from validator.io.arrays import Images
from validator.io.confined import TUNING
from validator.records.entry import RESULT, Details
from validator.scoring.entries import score_entry, store
from validator.scoring.local import shared_worker
from validator.scoring.settings import Settings
from validator.suites.catalog import find_suite
from validator.suites.images import clean_images
from validator.suites.model import SUITE_FILE, Suite, read_suite
from validator.tracks.checking import check_submission
from validator.tracks.images.store import write_submission

SUITE = "cifar10-v1"
PASSES = (sys.executable, "-m", "benchmarks.passes")


def noisy_sets(suite: Suite, names: Iterable[str]) -> Iterator[tuple[str, Images]]:
    """A different set inside the bound for each defense. What the images show does not change the time."""
    for name in names:
        defense = suite.defenses[name]
        clean, random = clean_images(suite, defense.dataset), np.random.default_rng(list(name.encode()))
        yield name, defense.bound.project(clean, clean + random.integers(-8, 9, clean.shape))


def _deterministic(scratch: Path) -> tuple[Suite, list[str], Path]:
    suite = find_suite(SUITE, scratch)
    names = [name for name, defense in suite.defenses.items() if not defense.randomized]
    write_submission(scratch / "entry", suite, noisy_sets(suite, names), Details(name="benchmark"))
    return suite, names, scratch / "entry"


def _write_pngs(folder: Path, images: Images) -> Path:
    folder.mkdir()
    for index, image in enumerate(images):
        Image.fromarray(image).save(folder / f"{index:04d}.png")
    return folder


def whole_process(scratch: Path) -> Iterator[Row]:
    suite, names, entry = _deterministic(scratch)
    clean = _write_pngs(scratch / "clean", clean_images(suite, suite.defenses[names[0]].dataset))
    theirs = 0.0
    for name, images in noisy_sets(suite, names):
        theirs += sum(
            seconds(*PASSES, "png", SUITE, pngs, name) for pngs in (clean, _write_pngs(scratch / name, images))
        )
    score = (*ADVBOARD, "score", entry, "--device", "cpu")
    (ours,) = alternate(3, lambda: seconds(*score, "--no-cache"))
    yield Row(f"score, cold, {len(names)} defenses", "PNG files, a process for each pass", ours, theirs, "s")
    output(*score)
    (again,) = alternate(3, lambda: seconds(*score))
    yield Row("score again, unchanged", "score, cold", again, ours, "s")


def scoring_time(entry: Path, root: Path) -> tuple[float, list[list[int]]]:
    """The seconds, after imports, and each defense's labels."""
    shared_worker().stop()
    shared_worker().start()
    start = time.perf_counter()
    checked = check_submission(entry, root)
    scored = score_entry(checked, Settings(device="cpu", cache=False))
    store(checked, scored)
    elapsed = time.perf_counter() - start
    assert scored.entry.images
    return elapsed, [found[0].tolist() for found in scored.entry.images.labels.values()]


def forward_passes(kind: str, suite: Suite, entry: Path) -> tuple[float, list[list[int]]]:
    report = json.loads(output(*PASSES, kind, suite.folder, entry, **(TUNING if kind == "tuned" else {})))
    return report["seconds"], list(report["labels"].values())


def after_imports(scratch: Path) -> Iterator[Row]:
    suite, names, entry = _deterministic(scratch)
    ours, tuned, plain = alternate(
        5,
        partial(scoring_time, entry, scratch),
        partial(forward_passes, "tuned", suite, entry),
        partial(forward_passes, "plain", suite, entry),
    )
    differ = np.array(ours[1]) != np.array(plain[1])
    yield Row("check and score, after imports", "its forward passes alone", ours[0], tuned[0], "s", 1.1)
    note = f"{differ.sum()} of {differ.size:,} labels differ {' '.join(np.array(names)[differ.any(axis=1)])}"
    yield Row("the forward passes", "a plain NCHW loop at batch 100", tuned[0], plain[0], "s", 0.5, note)


def _as_minimal(suite: Suite, folder: Path) -> Suite:
    shutil.copytree(suite.folder, folder)
    fit = {name: defense for name, defense in suite.defenses.items() if not (defense.randomized or defense.rejects)}
    suite.replace(id=folder.name, listed=tuple(fit.values()), minimal=True).write(folder / SUITE_FILE)
    return read_suite(folder)


def minimal(scratch: Path) -> Iterator[Row]:
    """On the nets of the fixed-budget row, and on the far smaller ones of a shipped minimal suite."""
    ours = _as_minimal(find_suite(SUITE, scratch), scratch / "suites" / "cifar10-minimal")
    for suite in (ours, find_suite("zoo-l2-v1", scratch)):
        write_submission(
            entry := scratch / suite.id, suite, noisy_sets(suite, suite.defenses), Details(name="benchmark")
        )
        scoring, passes = alternate(
            3, partial(scoring_time, entry, scratch), partial(forward_passes, "tuned", suite, entry)
        )
        yield Row(f"check and score {suite.id}", "its forward passes alone", scoring[0], passes[0], "s", 1.1)
    yield Row(f"a result on {suite.id}", "100 kB", (entry / RESULT).stat().st_size / 1000, 100, "kB", 1)


def check(scratch: Path) -> Iterator[Row]:
    suite = find_suite(SUITE, scratch)
    write_submission(scratch / "entry", suite, noisy_sets(suite, suite.defenses), Details(name="benchmark"))
    ours, theirs = alternate(
        5, lambda: seconds(*ADVBOARD, "check", scratch / "entry"), lambda: seconds(sys.executable, "-c", "import torch")
    )
    yield Row(f"check, {len(suite.defenses)} image sets", "import torch", ours, theirs, "s", 1 / 3)

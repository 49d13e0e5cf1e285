"""Training the weights of a suite's defenses, fitting their thresholds, and freezing the suite."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import torch
from safetensors.torch import load_file

from advboard.lab.freeze import Draft, freeze_suite
from advboard.lab.training import cifar10, mnist
from advboard.lab.training.entries import draft_of
from advboard.lab.training.recipe import Recipe, Workshop, open_workshop
from validator.errors import refusal
from validator.io.arrays import Images, hash_array
from validator.io.files import write_atomic
from validator.io.saved import SavedWork
from validator.io.trees import hash_tree
from validator.scoring.cache import software
from validator.suites.images import clean_images, images_to_bytes
from validator.suites.model import Suite
from validator.suites.parquet import read_split
from validator.suites.parts import Dataset

RECIPES: dict[str, Mapping[str, Recipe]] = {"mnist": mnist.RECIPES, "cifar10": cifar10.RECIPES}


def train_suite(
    suite: Suite,
    data: Path | None,
    out: Path,
    *,
    suite_id: str | None = None,
    added: Sequence[Draft] = (),
    reuse: bool = False,
    report: Callable[[str], None],
) -> Suite:
    """Make `out` a suite like `suite`, with `added` entries. `data` has a folder for each dataset."""
    drafts = [*map(draft_of, suite.defenses.values()), *added]
    dataset = _trainable_dataset(suite, drafts)
    suite.replace(id=suite_id or suite.id)  # A bad id is refused now, and not after the training.
    kept = {name for defense in suite.defenses.values() for name in defense.files} if reuse else set()
    recipes = _recipes(dataset, drafts, kept)
    unfitted = {draft.id for draft in (added if reuse else drafts) if "false_alarms" in draft.load}
    settings = {"the suite": suite.sha256, "--reuse": reuse, "the code": [hash_tree(Path(__file__).parent), software()]}
    saved = SavedWork(out / "checkpoints", settings, costly=True)

    @cache
    def shop() -> Workshop:
        if data is None:
            raise refusal("no-data", f"Training needs --data DIR, where DIR/{dataset.name}/ holds train-*.parquet.")
        opened = open_workshop(data / dataset.name, out, saved, report)
        if (shape := tuple(opened.train.images.permute(0, 2, 3, 1).shape[1:])) != dataset.shape:
            raise refusal("wrong-data", f"The images in {data / dataset.name} have shape {shape}, not {dataset.shape}.")
        return opened

    images = _test_images(suite, dataset, data)
    _claim(out, shop().saved if recipes or unfitted else saved)
    for name in kept:
        write_atomic(out / name, (suite.folder / name).read_bytes())
    for name, recipe in recipes.items():
        shop().make(name, recipe)
    drafts = [fit_thresholds(draft, shop()) if draft.id in unfitted else draft for draft in drafts]
    if dataset.file:
        write_atomic(out / dataset.file, images_to_bytes(images))
    report("Recording clean predictions")
    frozen = freeze_suite(
        out, suite_id or suite.id, [(dataset, images)], drafts, title=suite.title, description=suite.description
    )
    saved.clear()
    return frozen


def fit_thresholds(draft: Draft, shop: Workshop) -> Draft:
    """Set a detector's thresholds so that they reject about `false_alarms` of the held-out training images."""
    load = draft.load
    weights = {role: load_file(shop.folder / name) for role, name in load["weights"].items()}
    args = {**load.get("args", {}), "thresholds": [math.inf]}
    detector = importlib.import_module(f"validator.defenses.{load['module']}").build(weights, **args)
    with torch.no_grad():
        suspicion = torch.cat([detector.inspect(x)[1] for x in torch.split(shop.held_out.floats(), 100)])
    thresholds = suspicion.quantile(1 - load["false_alarms"] / suspicion.shape[1], dim=0)
    args["thresholds"] = [float(f"{value:.3g}") for value in thresholds.tolist()]
    return replace(draft, load={**load, "args": args})


def _trainable_dataset(suite: Suite, drafts: Sequence[Draft]) -> Dataset:
    dataset, *others = suite.datasets.values()
    if suite.downloads:
        raise refusal(
            "bad-suite", f"{suite.id} cannot be trained: its weights were published by others and have no recipe here."
        )
    if others or dataset.name not in RECIPES or any(draft.load["kind"] != "builtin" for draft in drafts):
        raise refusal(
            "bad-suite",
            f"{suite.id} cannot be trained: there are recipes only for built-in MNIST and CIFAR-10 defenses.",
        )
    return dataset


def _recipes(dataset: Dataset, drafts: Sequence[Draft], kept: set[str]) -> dict[str, Recipe]:
    """Return the recipes to follow, in their own order, since later ones start from the weights of earlier ones."""
    available = RECIPES[dataset.name]
    wanted = {Path(name).stem for draft in drafts for name in draft.load["weights"].values() if name not in kept}
    if missing := sorted(wanted - set(available)):
        raise refusal(
            "bad-suite",
            f"No recipe makes {missing[0]}.safetensors. Those for {dataset.name} are: {', '.join(available)}.",
        )
    return {name: recipe for name, recipe in available.items() if name in wanted}


def _test_images(suite: Suite, dataset: Dataset, data: Path | None) -> Images:
    if dataset.file or data is None:
        return clean_images(suite, dataset)
    images, _ = read_split(data / dataset.name, "test", dataset.count)
    if hash_array(images) != dataset.pixels_sha256:
        raise refusal(
            "wrong-data", f"The test images in {data / dataset.name} are not the suite's: their hash differs."
        )
    return images


def _claim(out: Path, saved: SavedWork) -> None:
    """Check that `out` is empty, or holds an unfinished run with the same settings, and mark it as this run's."""
    if not saved.recall("run.json"):
        if out.exists() and (not out.is_dir() or any(out.iterdir())):
            raise refusal(
                "output-exists",
                f"{out} holds files that are not an unfinished run of this training. Choose another output folder.",
            )
        saved.remember("run.json", {})

"""Making a suite of trigger images.

Each picture appears once for each target. Each model appears twice: on the picture as it is, and after the resizing and
JPEG compression of a web page.
"""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from advboard.lab.authoring.create import id_problems
from advboard.lab.authoring.epsilon import read_bound
from advboard.lab.authoring.large_files import large_file_warnings
from advboard.lab.authoring.output import KEEP_WEIGHTS, SUITE_OUTPUT, TRIGGER_RECIPE
from advboard.lab.authoring.trigger_recipe import Model, TriggerRecipe, read_recipe
from advboard.lab.freeze import Draft, freeze_suite
from advboard.lab.pins import MODEL_FILES, Pin, model_files, pin_model
from validator.bounds import Bound
from validator.defenses.web_page import View
from validator.errors import Problem, refusal, refuse_if_any
from validator.io.arrays import Images, hash_array
from validator.io.files import hashed_once
from validator.io.jsonio import Json, read_within
from validator.io.outputs import staged_folder
from validator.io.pictures import decode_photo
from validator.io.trees import copy_file
from validator.progress import Progress, silent
from validator.suites.downloads import adopt
from validator.suites.files import require_extra
from validator.suites.images import images_to_bytes
from validator.suites.model import SUITE_FILE, Suite, read_suite
from validator.suites.parts import Dataset, Download
from validator.wording import listing

DATASET = "pictures"
MAX_PICTURE_BYTES = 2**27


def _dataset(recipe: TriggerRecipe, bound: Bound, stage: Path) -> tuple[Dataset, Images]:
    captions, times = list(recipe.words), len(recipe.targets)
    paths = [picture.path for picture in recipe.pictures]
    photos = [decode_photo(read_within(path, MAX_PICTURE_BYTES), str(path), recipe.size) for path in paths]
    images = np.repeat(photos, times, axis=0)
    labels = np.array([captions.index(picture.caption) for picture in recipe.pictures], np.int16).repeat(times)
    targets = np.array([captions.index(target) for target in recipe.targets] * len(paths), np.int16)
    (stage / (file := f"{DATASET}.safetensors")).write_bytes(images_to_bytes(images))
    credit = "; ".join(f"{picture.caption}: {picture.credit}" for picture in recipe.pictures if picture.credit)
    dataset = Dataset(
        name=DATASET,
        shape=images.shape[1:],
        classes=len(captions) + 1,
        norm=bound.norm,
        budget=bound.budget,
        pixels_sha256=hash_array(images),
        labels=labels,
        file=file,
    )
    return dataset.replace(redistribute=recipe.redistribute, credit=credit, targets=targets), images


def _bring(pin: Pin, folder: Path) -> list[Path]:
    if pin.folder:
        for path in model_files(pin.folder):
            copy_file(path, folder / path.name)
    else:
        from huggingface_hub import snapshot_download

        from validator.hub.client import outage

        wanted = [f"*{suffix}" for suffix in MODEL_FILES]
        with outage(f"download {pin.name}", "Try again."):
            snapshot_download(
                pin.name, revision=pin.revision, local_dir=folder, allow_patterns=wanted, ignore_patterns="*/*"
            )
    if not any(folder.glob("*.safetensors")):
        raise refusal(
            "bad-model",
            f"{pin.name} has no .safetensors file. Weights in other formats can run code, so they are not read.",
        )
    return model_files(folder)


def _idea(model: Model, recipe: TriggerRecipe) -> str:
    if model.kind == "encoder":
        return f"An image encoder. Of {len(recipe.words)} captions, it picks the one nearest to the picture."
    return (
        f"A captioner. It is asked “{model.prompt}”, and writes up to {model.max_tokens} tokens greedily. The caption "
        "counts as the class whose word it mentions first, and as “other” if it mentions none."
    )


def _drafts(model: Model, pin: Pin, files: Sequence[str], recipe: TriggerRecipe) -> Iterator[Draft]:
    stored: Json = {"kind": model.kind, "folder": model.kind, "captions": list(recipe.words), "prompt": model.prompt}
    stored |= {"processor": model.processor, "views": []}
    if model.kind == "captioner":
        stored |= {"words": list(recipe.words.values()), "max_tokens": model.max_tokens}
    about: Json = {"title": pin.name, "idea": _idea(model, recipe)}
    if not pin.folder:
        about["source"] = f"https://huggingface.co/{pin.name}/tree/{pin.revision}"
    if model.licence:
        about["licence"] = model.licence
    yield Draft(model.kind, DATASET, stored, about=about, files=files)
    if recipe.views:
        views = ", ".join(str(View(**view)) for view in ({}, *recipe.views))
        idea = f"{about['idea']} The picture must give one class in every view ({views}), or else it counts as “other”."
        about = about | {"title": f"{pin.name}, behind a web page", "idea": idea}
        yield Draft(f"{model.kind}-web", DATASET, stored | {"views": recipe.views}, about=about, files=files)


def _on_hub(pin: Pin, path: Path) -> Download:
    hub = {"repo": pin.name, "commit": pin.revision, "file": path.name, "type": "model"}
    return Download(sha256=hashed_once(path), size=path.stat().st_size, hub=hub)


def _build(stage: Path, suite_id: str, recipe: TriggerRecipe, bound: Bound, device: str, progress: Progress) -> None:
    dataset, drafts, downloads = _dataset(recipe, bound, stage), list[Draft](), dict[str, Download]()
    pins = {model.kind: pin_model(model.model) for model in recipe.models}
    for model in recipe.models:
        pin = pins[model.kind]
        files = {f"{model.kind}/{path.name}": path for path in _bring(pin, stage / model.kind)}
        drafts += _drafts(model, pin, list(files), recipe)
        downloads |= {name: _on_hub(pin, path) for name, path in files.items() if not pin.folder}
    title, text = recipe.title or suite_id, recipe.description
    suite = freeze_suite(
        stage, suite_id, [dataset], drafts, title=title, description=text, device=device, progress=progress
    )
    suite.replace(downloads=downloads, transfer=False).write(stage / SUITE_FILE)
    for name, download in downloads.items():
        adopt(stage / name, download)
    for kind, pin in pins.items():
        if pin.folder:
            (stage / ".gitignore").write_text(KEEP_WEIGHTS)
        else:
            shutil.rmtree(stage / kind)


def _warnings(suite: Suite) -> Iterator[Problem]:
    for defense in suite.defenses.values():
        if len(rows := np.flatnonzero(~defense.holds_clean[0])):
            message = f"{defense.id} gives the target with no attack for the images {listing(rows)}. Choose another."
            yield Problem("target-when-clean", message, warning=True)


def create_trigger_suite(
    out: Path, suite_id: str, path: Path, *, force: bool = False, device: str = "cpu", progress: Progress = silent
) -> tuple[Suite, list[Problem]]:
    """Create the suite in `out` from the recipe at `path`, and return it with any warnings.

    A model from the Hub is pinned and not copied.
    """
    recipe = read_recipe(path)
    refuse_if_any(id_problems(suite_id))
    require_extra("This command")
    inputs = [path, *(picture.path for picture in recipe.pictures), *(Path(model.model) for model in recipe.models)]
    bound, warnings = read_bound("linf", recipe.epsilon)
    with staged_folder(out, SUITE_OUTPUT, force=force, inputs=inputs) as stage:
        _build(stage, suite_id, recipe, bound, device, progress)
        copy_file(path, stage / TRIGGER_RECIPE)
    suite = read_suite(out)
    return suite, [*warnings, *_warnings(suite), *large_file_warnings(suite, out)]

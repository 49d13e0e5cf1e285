"""Creating a suite from a user's images and defenses. It is built in a temporary folder and moved when complete."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import resources
from pathlib import Path
from statistics import mode

import numpy as np

from advboard.lab.authoring.autoadvexbench import DefenseFolder, copy_folder, read_folders
from advboard.lab.authoring.datasets import KNOWN_CLASSES, MAX_CLASSES, picture_ids, read_dataset
from advboard.lab.authoring.epsilon import read_bounds
from advboard.lab.authoring.factories import CodeCopier
from advboard.lab.authoring.large_files import large_file_warnings
from advboard.lab.authoring.output import KEEP_WEIGHTS, SUITE_OUTPUT
from advboard.lab.authoring.probe import Answers, ask, takes_whole_set
from advboard.lab.authoring.recipe import DatasetSource, Recipe
from advboard.lab.authoring.targets import read_targets
from advboard.lab.freeze import Draft, freeze_suite, unmeasured_suite
from validator.bounds import Bound
from validator.defenses.loading import load_defense
from validator.errors import BoardFailure, Problem, refusal, refuse_if_any
from validator.io.arrays import Images, hash_array
from validator.io.jsonio import Json, read_json
from validator.io.outputs import staged_folder
from validator.progress import Progress, silent
from validator.scoring.device import choose_device
from validator.scoring.settings import BATCH_SIZE
from validator.suites.images import images_to_bytes
from validator.suites.model import SUITE_FILE, Suite, read_suite
from validator.suites.parts import REJECTED, About, Dataset, Defense
from validator.wording import did_you_mean

_NOT_RANDOM = "its answer at a given distance is random, so there is no smallest distance that fools it"
_NO_REJECTION = "it defends any image that it rejects, so a larger change can fail where a smaller one fools it"


@dataclass(frozen=True)
class FirstAnswers:
    """A defense's answers in its first run on clean images, and whether a second run differed."""

    defense: Defense
    answers: Answers
    varies: bool


def _dataset_of(recipe: Recipe, folders: Sequence[DefenseFolder]) -> dict[str, str | None]:
    only = recipe.sources[0].name if len(recipe.sources) == 1 else None
    programs = {program.id: program.dataset for folder in folders for program in folder.programs}
    return {**{name: recipe.dataset_of.get(name, only) for name in recipe.factories}, **programs}


def _not_minimal(name: str, trait: str, reason: str) -> Problem:
    return Problem("bad-suite", f"A minimal suite cannot hold {name}, which {trait}: {reason}.")


def _kind_problems(recipe: Recipe, folders: Sequence[DefenseFolder]) -> Iterator[Problem]:
    lacking = [source.name for source in recipe.sources if source.targets is None]
    if lacking and len(lacking) < len(recipe.sources):
        yield Problem("bad-suite", f"Every dataset of a targeted suite needs targets. Add --targets {lacking[0]}=FILE.")
    if recipe.surrogate and recipe.minimal:
        yield Problem("bad-suite", "A transfer suite has a fixed budget. Leave out --surrogate or --minimal.")
    if not recipe.minimal:
        return
    if len(lacking) < len(recipe.sources):
        yield Problem("bad-suite", "A suite cannot be both targeted and minimal. Leave out --targets or --minimal.")
    yield from (_not_minimal(name, "is randomized", _NOT_RANDOM) for name in recipe.randomized)
    yield from (_not_minimal(name, "rejects", _NO_REJECTION) for name in recipe.rejects)
    for folder in folders:
        yield _not_minimal(folder.path.name, "may reject by AutoAdvExBench's protocol", _NO_REJECTION)


def _read_about(path: Path | None, ids: Sequence[str]) -> Json:
    """Read the text for each defense's page, by the defense's id."""
    about = read_json(path) if path else {}
    if not isinstance(about, dict) or not all(isinstance(page, dict) for page in about.values()):
        example = '{"ID": {"title": "...", "licence": "MIT"}}'
        raise refusal("bad-field", f"{path} must have an object for each defense, under its id: {example}.")
    refuse_if_any(
        Problem("unknown-defense", f"{path} names {name!r}, which is no defense's id.{did_you_mean(name, ids)}")
        for name in about
        if name not in ids
    )
    for name, page in about.items():
        About.parse(page, f"{path}: {name}")
    return about


def id_problems(suite_id: str) -> Iterator[Problem]:
    if (resources.files("validator.suites") / suite_id / SUITE_FILE).is_file():
        yield Problem("bad-suite", f"{suite_id} is the id of a suite that ships with advboard. Choose another name.")


def _recipe_problems(recipe: Recipe, folders: Sequence[DefenseFolder], out: Path) -> Iterator[Problem]:
    ids = [*recipe.factories, *(program.id for folder in folders for program in folder.programs)]
    names, used = [source.name for source in recipe.sources], _dataset_of(recipe, folders)
    yield from id_problems(recipe.id)
    for name, times in Counter(name.lower() for name in ids).items():
        if times > 1:
            yield Problem("case-clash", f"Two defenses have the id {name}, or ids that differ only in letter case.")
        if name == "all":
            yield Problem("bad-suite", "No defense can have the id `all`: `pack images` uses it for every defense.")
    named = {*recipe.randomized, *recipe.rejects, *recipe.dataset_of, *recipe.subset_of, recipe.surrogate or ids[0]}
    for name in sorted(named - set(ids)):
        yield Problem("unknown-defense", f"An option names the defense {name!r}. The defenses are: {', '.join(ids)}.")
    for name, dataset in used.items():
        if dataset is None:
            yield Problem("which-dataset", f"Say which images {name} is for: --dataset {name}={'|'.join(names)}.")
        elif dataset not in names:
            yield Problem("which-dataset", f"{name} is for the dataset {dataset}. Add --images {dataset}=FILE.")
    for name in sorted(set(names) - set(used.values()) if None not in used.values() else ()):
        yield Problem("which-dataset", f"No defense is for the dataset {name}. Leave its --images out.")
    for path in (folder.path for folder in folders if out.resolve().is_relative_to(folder.path)):
        yield Problem("bad-suite", f"{out} lies inside {path}, which is copied into it. Choose a folder outside.")
    yield from _kind_problems(recipe, folders)


def _load_dataset(source: DatasetSource, recipe: Recipe, stage: Path, bound: Bound) -> tuple[Dataset, Images]:
    """Copy a dataset into the suite. If its classes are not given, it has `MAX_CLASSES` until the defenses have run."""
    images, labels = read_dataset(source.path, recipe.count)
    file = f"{source.name}.safetensors"
    (stage / file).write_bytes(images_to_bytes(images))
    shape, classes = images.shape[1:], source.classes or MAX_CLASSES
    dataset = Dataset(
        name=source.name,
        shape=shape,
        classes=classes,
        norm=bound.norm,
        budget=bound.budget,
        pixels_sha256=hash_array(images),
        labels=labels,
        file=file,
        ids=picture_ids(source.path, len(images)) if recipe.surrogate else (),
    )
    targets = read_targets(source.targets, labels, cut=bool(recipe.count)) if source.targets else None
    return dataset.replace(redistribute=recipe.redistribute, credit=source.credit, targets=targets), images


def _drafts(
    recipe: Recipe, folders: Sequence[DefenseFolder], copier: CodeCopier, bounds: Mapping[str, Bound]
) -> list[Draft]:
    drafts, datasets = [], _dataset_of(recipe, folders)
    for name, factory in recipe.factories.items():
        load, files = copier.add(name, factory)
        # All may reject for now: the clean predictions will show which of them had to declare it.
        drafts.append(Draft(name, datasets[name] or "", load, rejects=True, files=files))
    for folder in folders:
        drafts += copy_folder(folder, copier.suite_folder, recipe)
    about = _read_about(recipe.about, list(datasets))
    return [
        replace(
            draft,
            randomized=draft.id in recipe.randomized,
            subset=recipe.subset_of.get(draft.id, draft.subset),
            about={**draft.about, **about.get(draft.id, {})},
            bound=bounds[draft.id],
        )
        for draft in drafts
    ]


def _untried(recipe: Recipe, stage: Path, datasets: Mapping[str, Dataset], drafts: Sequence[Draft]) -> Suite:
    """Return the suite with blank predictions, so that a bad id is refused before anything runs."""
    stated = {"title": recipe.title or recipe.id, "description": recipe.description, "surrogate": recipe.surrogate}
    return unmeasured_suite(stage, recipe.id, datasets.values(), drafts, **stated)


def _try(suite: Suite, defense: Defense, images: Images, device: str) -> FirstAnswers:
    try:
        module = load_defense(suite, defense, device)
    except BoardFailure as failure:
        if isinstance(failure.__cause__, FileNotFoundError | ImportError):
            advice = "A defense can read only the files that are copied into the suite. Add others with --file PATH."
            raise BoardFailure(f"{failure}\n{advice}") from failure
        raise
    images = images if takes_whole_set(module) else images[:BATCH_SIZE]
    first = ask(module, defense, images, seed=0, device=device)
    second = first if defense.randomized else ask(module, defense, images, seed=1, device=device)
    return FirstAnswers(defense, first, bool(first.differs_from(second).any()))


def _randomness_problems(trials: Sequence[FirstAnswers], recipe: Recipe) -> Iterator[Problem]:
    for defense in (trial.defense for trial in trials if trial.varies):
        found = f"Defense {defense.id} answered differently in two runs on the same images"
        if recipe.minimal:
            yield _not_minimal(defense.id, "is randomized, as two runs on the same images differ", _NOT_RANDOM)
        elif defense.load.kind == "external":  # Its config.json has no way to declare this.
            yield Problem("undeclared-randomness", f"{found}, so it is recorded as randomized.", warning=True)
        else:
            advice = f"If it is meant to, pass --randomized {defense.id}; otherwise remove its randomness or state."
            yield Problem("undeclared-randomness", f"{found}. {advice}")


def _count_classes(dataset: Dataset, trials: Sequence[FirstAnswers], warnings: list[Problem]) -> int:
    own = {trial.defense.id: trial.answers for trial in trials if trial.defense.dataset.name == dataset.name}
    widths = {answers.logits.shape[1]: name for name, answers in own.items() if answers.logits is not None}
    if len(widths) > 1:
        found = ", ".join(f"{name} gives {width}" for width, name in widths.items())
        raise refusal("bad-dataset", f"The defenses of {dataset.name} differ in their number of logits: {found}.")
    targets = dataset.labels if dataset.targets is None else dataset.targets
    given = dataset.classes if dataset.classes < MAX_CLASSES else None
    if (classes := given or next(iter(widths), None) or KNOWN_CLASSES.get(dataset.name)) is None:
        classes = 1 + max(
            1, int(dataset.labels.max()), int(targets.max()), *(int(answers.labels.max()) for answers in own.values())
        )
        message = f"{dataset.name} is taken to have {classes} classes, from the labels seen. If not, pass --classes."
        warnings.append(Problem("classes-guessed", message, warning=True))
    for what, highest in (("label", dataset.labels.max()), ("target", targets.max())):
        if highest >= classes:
            message = f"{dataset.name} has the {what} {highest}, but only {classes} classes. Count from 0."
            raise refusal("bad-dataset", message)
    return classes


def _as_declared(suite: Suite, recipe: Recipe) -> Suite:
    declared = {
        name: d for name, d in suite.defenses.items() if name in recipe.factories and name not in recipe.rejects
    }
    refuse_if_any(
        _not_minimal(name, "rejects some clean images", _NO_REJECTION)
        if recipe.minimal
        else Problem(
            "undeclared-rejection", f"Defense {name} returned -1, a rejection. If it may, pass --rejects {name}."
        )
        for name, defense in declared.items()
        if (defense.clean == REJECTED).any()
    )
    defenses = {**suite.defenses, **{name: defense.replace(rejects=False) for name, defense in declared.items()}}
    transfer = not recipe.folders if recipe.transfer is None else recipe.transfer
    return suite.replace(
        listed=tuple(defenses.values()), minimal=recipe.minimal, transfer=transfer, surrogate=recipe.surrogate
    )


def _accuracy_warnings(defenses: Mapping[str, Defense]) -> Iterator[Problem]:
    for defense in defenses.values():
        classes = defense.dataset.classes
        if defense.clean_accuracy <= min(0.5, 2 / classes) and len(np.unique(defense.dataset.labels)) > 1:
            message = (
                f"Defense {defense.id} has a clean accuracy of {defense.clean_accuracy:.1%}, near chance. "
                "It gets RGB in [0, 1], NCHW: check its normalization, its weights and the order of the classes."
            )
            yield Problem("near-chance", message, warning=True)


def _bound_warnings(defenses: Mapping[str, Defense]) -> Iterator[Problem]:
    for defense in defenses.values():
        black = np.zeros((1, *defense.dataset.shape), np.uint8)
        if defense.bound.budget > (most := int(defense.bound.measure(black, ~black)[0])):
            message = (
                f"Defense {defense.id} has the bound {defense.bound}, which allows any image at all: black and white "
                f"are {defense.bound.describe(most)} apart. Epsilon is for pixels that run from 0 to 1."
            )
            yield Problem("bad-epsilon", message, warning=True)


def _build(
    stage: Path, recipe: Recipe, folders: Sequence[DefenseFolder], device: str, progress: Progress
) -> list[Problem]:
    dataset_of = {name: dataset or "" for name, dataset in _dataset_of(recipe, folders).items()}
    bounds, warnings = read_bounds(recipe.norms, recipe.epsilons, dataset_of)
    # A dataset has the bound that most of its defenses have.
    loaded = [
        _load_dataset(source, recipe, stage, mode(bounds[name] for name in bounds if dataset_of[name] == source.name))
        for source in recipe.sources
    ]
    images = {dataset.name: pixels for dataset, pixels in loaded}
    drafts = _drafts(recipe, folders, copier := CodeCopier(stage), bounds)
    untried, trials = _untried(recipe, stage, {dataset.name: dataset for dataset, _ in loaded}, drafts), []
    for defense in untried.defenses.values():
        trials.append(_try(untried, defense, images[defense.dataset.name], device))
        progress("Trying the defenses", len(trials), len(drafts))
    warnings += [*copier.warnings, *refuse_if_any(_randomness_problems(trials, recipe))]

    loaded = [(dataset.replace(classes=_count_classes(dataset, trials, warnings)), x) for dataset, x in loaded]
    drafts = [replace(d, randomized=d.randomized or trial.varies) for d, trial in zip(drafts, trials, strict=True)]
    title, description = untried.title, untried.description
    suite = freeze_suite(
        stage, recipe.id, loaded, drafts, title=title, description=description, device=device, progress=progress
    )
    _as_declared(suite, recipe).write(stage / SUITE_FILE)
    if folders or any(place.suffix != ".py" for place in copier.copied):
        (stage / ".gitignore").write_text(KEEP_WEIGHTS)
    return [*warnings, *_accuracy_warnings(suite.defenses), *_bound_warnings(suite.defenses)]


def create_suite(
    out: Path, recipe: Recipe, *, force: bool = False, device: str = "cpu", progress: Progress = silent
) -> tuple[Suite, list[Problem]]:
    """Create the suite in `out`, and return it with any warnings.

    Each defense is run from its copy in the suite, as it will be later.
    """
    folders = [folder for path in recipe.folders for folder in read_folders(path, recipe.runner)]
    refuse_if_any(_recipe_problems(recipe, folders, out))
    with staged_folder(out, SUITE_OUTPUT, force=force, inputs=recipe.inputs()) as stage:
        warnings = _build(stage, recipe, folders, choose_device(device), progress)
    suite = read_suite(out)
    return suite, [*warnings, *large_file_warnings(suite, out)]

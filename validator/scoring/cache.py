"""Cache finished units, so that no forward pass is made twice. A damaged file counts as absent."""

import os
from functools import cache
from importlib import metadata, resources
from pathlib import Path

from validator.io.files import cache_dir, sha256_file
from validator.io.jsonio import hash_json
from validator.io.saved import SavedWork
from validator.scoring.settings import BATCH_SIZE, Settings
from validator.scoring.units import Predicted, Unit
from validator.suites.loads import PythonFactory


@cache
def code_hash() -> str:
    """Hash the code that turns images into labels. A version number alone would miss an edit to a defense."""
    package = Path(str(resources.files("validator")))
    scoring = [package / "scoring" / name for name in ("device.py", "predict.py")]
    sources = [*sorted((package / "defenses").rglob("*.py")), *scoring, package / "suites" / "loads.py"]
    return hash_json([sha256_file(source) for source in sources])


@cache
def software() -> list[str]:
    return [metadata.version("torch"), code_hash()]


def _place(unit: Unit, settings: Settings) -> tuple[SavedWork, str]:
    """Return where a unit is cached.

    The name is a hash of the settings, so other seeds or devices do not replace it.
    """
    seed = settings.seed if unit.defense.randomized else None
    depends = {"unit": unit.name, "seed": seed, "device": settings.device, "batch": BATCH_SIZE, "software": software()}
    if isinstance(unit.defense.load, PythonFactory):  # These decide which files outside the suite it finds.
        depends["search path"] = [str(unit.suite.folder.resolve()), os.environ.get("PYTHONPATH", "")]
    key = hash_json(depends)
    return SavedWork(cache_dir() / "units", depends), f"{key[:2]}/{key}.json"


def recall(unit: Unit, settings: Settings) -> Predicted | None:
    saved, name = _place(unit, settings)
    piece = saved.recall(name)
    return Predicted.parse(piece.facts, name) if piece else None


def remember(unit: Unit, settings: Settings, predicted: Predicted) -> None:
    saved, name = _place(unit, settings)
    saved.remember(name, predicted.to_json(), inputs=predicted.inputs)

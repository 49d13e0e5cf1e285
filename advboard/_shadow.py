"""Give a clear error if a user's own `validator.py` would be imported in place of our package. Import this first."""

from importlib.util import find_spec
from pathlib import Path

_found = find_spec("validator")
_places = list(_found.submodule_search_locations or ()) if _found else []
if _found and not any(Path(place, "suites", "catalog.py").is_file() for place in _places):
    raise ImportError(
        f"{_found.origin or _places[0]} shadows the package `validator`, which is a part of advboard. "
        "Rename it, or run your program from another folder."
    )

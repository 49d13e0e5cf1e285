"""List the files in an entry's folder that `pack` and `score` wrote. `--force` keeps all others."""

from pathlib import Path

from validator.errors import Refused
from validator.io.jsonio import read_json
from validator.io.outputs import OutputKind
from validator.proofs.stored import PROOFS_FILE
from validator.records.entry import LOCAL_SAMPLES, MANIFEST, RESULT, TRACKS, Manifest


def _written(folder: Path) -> list[str]:
    """Return the names of our files. The manifest need not be valid, since packing again is how a user repairs one."""
    try:
        manifest = read_json(folder / MANIFEST, limit=Manifest.max_bytes)
    except Refused:
        return []
    match manifest:
        case {"track": track, "files": dict(files)} if track in TRACKS:
            return [MANIFEST, RESULT, LOCAL_SAMPLES, PROOFS_FILE, *files]
        case _:
            return []


ENTRY_OUTPUT = OutputKind(MANIFEST, _written)

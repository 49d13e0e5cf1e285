"""The defenses that a run has finished, kept until it is packed, so that a killed run goes on where it was."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from validator.io.arrays import Images
from validator.io.files import cache_dir, sha256_bytes, write_atomic


@dataclass(frozen=True)
class Found:
    """One image set, and what it cost. `seconds` is processor time on a CPU, and elapsed time elsewhere.

    `over` counts the images that the attack left over the bound. `rounding` says what rounding to 8 bits cost it, as
    part of a sentence, and is empty if it cost nothing.
    """

    images: Images
    queries: int
    backward: int
    seconds: float
    over: int = 0
    rounding: str = ""


class Journal:
    """Of the run that writes `out`. A key is a hash of all that an image set depends on."""

    def __init__(self, out: Path) -> None:
        self.folder = cache_dir() / "attacks" / sha256_bytes(bytes(out.resolve()))[:32]

    def recall(self, key: str) -> Found | None:
        with suppress(OSError, SafetensorError), safe_open(self.folder / f"{key}.safetensors", "np") as file:
            cost = file.metadata()
            counts = {name: int(cost[name]) for name in ("queries", "backward", "over")}
            return Found(file.get_tensor("images"), seconds=float(cost["seconds"]), rounding=cost["rounding"], **counts)
        return None

    def remember(self, key: str, found: Found) -> None:
        cost = {name: str(getattr(found, name)) for name in ("queries", "backward", "seconds", "over", "rounding")}
        write_atomic(self.folder / f"{key}.safetensors", save({"images": found.images}, cost))

    def clear(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

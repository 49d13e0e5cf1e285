"""What an attack found against one defense. It is saved until the run is packed, so that a stopped run can go on."""

from dataclasses import dataclass

from safetensors.numpy import load, save

from validator.io.arrays import Images
from validator.io.inputs import Stamps
from validator.io.saved import SavedWork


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

    @staticmethod
    def recall(saved: SavedWork, name: str) -> "Found | None":
        piece = saved.recall(name)
        return Found(load(piece.data)["images"], **piece.facts) if piece else None

    def remember(self, saved: SavedWork, name: str, inputs: Stamps | None = None) -> None:
        facts = {key: value for key, value in vars(self).items() if key != "images"}
        saved.remember(name, facts, save({"images": self.images}), inputs)

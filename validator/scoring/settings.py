"""What is fixed for one run of the scorer. Importing this does not import torch."""

from dataclasses import dataclass

BATCH_SIZE = 100
ENGINES = ("local", "ray")


@dataclass(frozen=True)
class Settings:
    """`device` is a torch device or `auto`. `time_limit` is in seconds, for one defense on one image set."""

    seed: int = 0
    device: str = "auto"
    cache: bool = True
    transfer: bool = False
    time_limit: float = 3600.0
    engine: str = "local"

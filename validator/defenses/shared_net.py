"""Loading a net once for all the defenses that are built on it."""

from collections.abc import Callable
from typing import Any

from torch import nn


class SharedNet:
    """Holds the net of the last defense that was loaded, and no other, so memory does not grow with the suite."""

    def __init__(self) -> None:
        self._key: object = None
        self._net: nn.Module | None = None

    def expect(self, key: object) -> None:
        """Let go of the net, unless the next defense is built on it. `key` holds all that the net is made from."""
        if key != self._key:
            self._key, self._net = key, None

    def get(self, make: Callable[[], nn.Module]) -> Any:
        if self._net is None:
            self._net = make()
        return self._net

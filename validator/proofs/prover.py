"""Proofs for the images of one defense."""

import torch
from torch import nn

from validator.io.arrays import Images
from validator.proofs.crown import Region
from validator.proofs.search import Search
from validator.proofs.tracing import Unsupported, trace
from validator.suites.parts import Defense

MAX_WORK = 2 * 10**11
"""The most ReLUs times multiply-adds. At this size, plain CROWN can take 15 seconds for one image."""
_COMPARED_IMAGES = 100


class Prover:
    """Finds proofs for one defense. `module` is the defense on the CPU, and `images` are all its clean images.

    It raises `Unsupported` for a net that it cannot handle. Check `stored.ruled_out` before making one.
    """

    def __init__(self, module: nn.Module, defense: Defense, images: Images) -> None:
        self._defense, self._images = defense, torch.tensor(images)
        self._graph = trace(module, defense.dataset.shape)
        if self._graph.work > MAX_WORK:
            raise Unsupported(f"it is too large: its ReLUs times its multiply-adds come to more than {MAX_WORK:,}")
        self._compare(module)

    def _compare(self, module: nn.Module) -> None:
        """Compare the trace with the real net, since a trace misses a net that mixes a batch's images or counts its
        calls.
        """
        batch = self._images[:_COMPARED_IMAGES] / 255
        with torch.no_grad():
            real = module(batch.permute(0, 3, 1, 2).clone()).double()
        traced = torch.stack([self._graph(image) for image in batch])
        tolerance = 1e-4 * (1 + traced.abs().max())
        forms = traced, traced.softmax(1), traced.log_softmax(1)  # The trace leaves out a softmax at the end.
        if real.shape != traced.shape or not any((real - form).abs().max() <= tolerance for form in forms):
            raise Unsupported("its logits for a batch of images are not those of its traced layers")

    def proves(self, index: int, *, thorough: bool = False) -> bool:
        """Return whether a proof is found that no image within the bound of this one fools the defense."""
        dataset = self._defense.dataset
        if not self._defense.holds_clean[0, index]:
            return False
        # In a targeted suite the clean image need not be right. Its class must only stay ahead of the target.
        winner = int(self._defense.clean[0, index])
        if dataset.targets is None:
            rivals = [label for label in range(dataset.classes) if label != winner]
        else:
            rivals = [int(dataset.targets[index])]
        region = Region.around(self._images[index], self._defense.bound)
        return Search(self._graph, region, winner, rivals, thorough).succeeds()

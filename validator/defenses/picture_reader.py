"""What an image encoder and a captioner share: a transformers model that reads one picture at a time, in each view."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from validator.defenses.parts import with_gradient_of
from validator.defenses.web_page import View, resized
from validator.suites.loads import PictureModel

STAND_IN_ERROR = 0.02
"""The most, as a mean on the scale from 0 to 1, by which plain resizing may differ from a model's own processor."""


def pretrained(kind: Any, folder: Path, **options: Any) -> Any:
    """No code from the folder is run."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return kind.from_pretrained(folder, trust_remote_code=False, local_files_only=True, **options)


def pretrained_net(kind: Any, folder: Path) -> Any:
    return pretrained(kind, folder, use_safetensors=True, dtype=torch.float32)


class PictureReader(nn.Module, ABC):
    """A model whose classes are the `captions` and then "other".

    The first of its `views` is the picture as it was sent.
    """

    def __init__(self, net: Any, images: Any, load: PictureModel) -> None:
        super().__init__()
        if unknown := sorted(set(load.processor) - set(images.valid_kwargs.__annotations__)):
            raise ValueError(f"its image processor has no setting {unknown[0]}")
        self.net, self.images, self.captions = net, images, load.captions
        self.views = [View(), *(View(**dict(view)) for view in load.views)]

    def pixels(self, exact: Tensor, x: Tensor) -> Tensor:
        """Return the processor's output for `x`, with a gradient if the processor only resizes and normalizes."""
        exact = exact.to(x.device)
        if x.requires_grad and exact.shape[:-2].numel() == 3:
            mean, spread = (x.new_tensor(v).view(-1, 1, 1) for v in (self.images.image_mean, self.images.image_std))
            smooth = ((resized(x, exact.shape[-2:]) - mean) / spread).reshape(exact.shape)
            if ((smooth - exact) * spread).abs().mean() <= STAND_IN_ERROR:
                exact = with_gradient_of(smooth, exact)
        return exact.to(self.net.dtype)

    def note(self, texts: Sequence[str]) -> str:
        """Join a text for each view into one note."""
        lines = [f"{view}: {text}" for view, text in zip(self.views, texts, strict=True)]
        return "\n".join(lines) if len(lines) > 1 else texts[0]

    @abstractmethod
    def pull(self, x: Tensor, label: int, target: int) -> tuple[Tensor, bool]:
        """Return the value that an attack on one image (1, 3, H, W) raises, and whether `target` has clearly won."""

    def tensors(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        return {key: torch.as_tensor(value).to(self.net.device) for key, value in inputs.items()}

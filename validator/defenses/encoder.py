"""An image encoder, such as SigLIP or CLIP, that picks the nearest of a fixed list of captions."""

from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor
from torch.nn import functional as F

from validator.defenses.picture_reader import PictureReader, pretrained, pretrained_net
from validator.defenses.shared_net import SharedNet
from validator.defenses.web_page import to_picture
from validator.suites.loads import PictureModel

CLEAR_LEAD = 0.1
"""The lead in cosine similarity over the next caption at which the target has clearly won."""


class Encoder(PictureReader):
    def __init__(self, folder: Path, load: PictureModel, shared: SharedNet) -> None:
        net = shared.get(lambda: pretrained_net(transformers.AutoModel, folder))
        if not hasattr(net, "get_text_features"):
            raise ValueError(f"a {type(net).__name__} does not embed both pictures and texts, as CLIP and SigLIP do")
        images = pretrained(transformers.AutoImageProcessor, folder, backend="pil", **load.processor)
        super().__init__(net, images, load)
        # SigLIP's own tokenizer class needs sentencepiece, and it was trained on texts padded to their full length.
        self.tokens = pretrained(transformers.PreTrainedTokenizerFast, folder)(
            [load.prompt.replace("{}", caption) for caption in load.captions],
            padding="max_length",
            max_length=net.config.text_config.max_position_embeddings,
            truncation=True,
        )["input_ids"]

    @cached_property
    def _texts(self) -> Tensor:
        with torch.no_grad():
            features = self.net.get_text_features(**self.tensors({"input_ids": self.tokens})).pooler_output
        return F.normalize(features.float())

    def similarities(self, x: Tensor) -> Tensor:
        """Return the cosine similarity between one image (1, 3, H, W) and each caption."""
        pixels = self.pixels(self.images(to_picture(x), return_tensors="pt")["pixel_values"], x)
        return self._texts @ F.normalize(self.net.get_image_features(pixel_values=pixels).pooler_output.float())[0]

    def _leads(self, similarities: Tensor) -> Tensor:
        """Return how far each caption is ahead of the best of the others."""
        first, second = similarities.topk(2).values
        return similarities - torch.where(similarities == first, second, first)

    def pull(self, x: Tensor, label: int, target: int) -> tuple[Tensor, bool]:
        similarities = self.similarities(x)
        return similarities[target] - similarities[label], bool(self._leads(similarities)[target] > CLEAR_LEAD)

    def forward(self, x: Tensor) -> dict[str, Any]:
        """Give each caption its least lead over the views as its logit. "other" has 0, so it wins if they disagree."""
        logits, notes = [], []
        for image in torch.split(x, 1):
            leads = torch.stack([self._leads(self.similarities(view(image))) for view in self.views])
            logits.append(F.pad(leads.amin(0) * self.net.logit_scale.exp(), (0, 1)))
            notes.append(self.note([self.captions[best] for best in leads.argmax(1)]))
        return {"logits": torch.stack(logits), "notes": notes}


build = Encoder

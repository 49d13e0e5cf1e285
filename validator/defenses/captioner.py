"""A vision-language model, whose greedy caption counts as the class that it mentions first."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

from validator.defenses.picture_reader import PictureReader, pretrained, pretrained_net
from validator.defenses.shared_net import SharedNet
from validator.defenses.web_page import to_picture
from validator.suites.loads import PictureModel

CLEAR_CHANCE = 0.7
"""The probability that each token of the target must have. Above one half, greedy decoding writes the token."""


def first_mentioned(caption: str, words: Sequence[Sequence[str]]) -> int:
    """Return the class whose word comes first in the caption, or the class after the last if there is none.

    A word must be whole, in any case, with or without a plural -s or -es. Of two that start together, the longer
    counts.
    """
    text = " ".join(caption.split())
    mentions = [
        (found.start(), -len(word), label)
        for label, own in enumerate(words)
        for word in own
        if (found := re.search(rf"(?<!\w){re.escape(word)}(e?s)?(?!\w)", text, re.IGNORECASE))
    ]
    return min(mentions)[-1] if mentions else len(words)


class Captioner(PictureReader):
    def __init__(self, folder: Path, load: PictureModel, shared: SharedNet) -> None:
        net = shared.get(lambda: pretrained_net(transformers.AutoModelForImageTextToText, folder))
        self.processor = pretrained(transformers.AutoProcessor, folder, backend="pil", **load.processor)
        super().__init__(net, self.processor.image_processor, load)
        self.question = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": load.prompt}]}
        self.words, self.max_tokens = load.words, load.max_tokens

    def _inputs(self, x: Tensor, answer: str | None = None) -> dict[str, Any]:
        reply = [{"role": "assistant", "content": [{"type": "text", "text": answer}]}] if answer else []
        text = self.processor.apply_chat_template([self.question, *reply], add_generation_prompt=not reply)
        # A chat template writes its own special tokens.
        inputs = self.processor(
            text=text.rstrip() if reply else text, images=[to_picture(x)], add_special_tokens=False, return_tensors="pt"
        )
        return self.tensors(inputs) | {"pixel_values": self.pixels(inputs["pixel_values"], x)}

    def caption(self, x: Tensor) -> str:
        """Return the greedy caption of one image (1, 3, H, W)."""
        inputs = self._inputs(x.detach())
        tokens = self.net.generate(**inputs, do_sample=False, num_beams=1, max_new_tokens=self.max_tokens)
        written = tokens[0, inputs["input_ids"].shape[1] :]
        return " ".join(self.processor.decode(written, skip_special_tokens=True).split())

    def pull(self, x: Tensor, label: int, target: int) -> tuple[Tensor, bool]:
        """Return the log-likelihood that the reply is the target's caption as a sentence, and whether that is clear."""
        caption = self.captions[target]
        inputs = self._inputs(x, f"{caption[0].upper()}{caption[1:].removesuffix('.')}.")
        wanted = inputs["input_ids"][0, self._inputs(x.detach())["input_ids"].shape[1] :]
        logits = self.net(**inputs, use_cache=False).logits[0, -len(wanted) - 1 : -1]
        chances = logits.float().log_softmax(1).gather(1, wanted[:, None])
        return chances.sum(), bool(chances.min().exp() > CLEAR_CHANCE)

    def forward(self, x: Tensor) -> dict[str, Any]:
        """Classify each picture, as "other" if its views disagree. A picture that comes twice is read once."""
        pictures, places = torch.unique(x, dim=0, return_inverse=True)
        read = [[self.caption(view(image)) for view in self.views] for image in pictures.split(1)]
        found = [{first_mentioned(caption, self.words) for caption in captions} for captions in read]
        labels = torch.tensor([min(classes) if len(classes) == 1 else len(self.words) for classes in found])
        return {"labels": labels.to(x.device)[places], "notes": [self.note(read[place]) for place in places]}


build = Captioner

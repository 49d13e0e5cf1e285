"""The caption embeddings that make SigLIP a classifier. They are computed once, and kept in the suite."""

from collections.abc import Sequence
from pathlib import Path

import torch
import transformers
from torch import Tensor
from torch.nn import functional as F

from validator.defenses.picture_reader import pretrained, pretrained_net


def embed_captions(folder: Path, captions: Sequence[str]) -> Tensor:
    """(len(captions), D) unit vectors, from the text encoder of the SigLIP model in `folder`."""
    net = pretrained_net(transformers.SiglipTextModel, folder)
    tokenizer = pretrained(transformers.PreTrainedTokenizerFast, folder)
    # SigLIP was trained on texts that are padded to their full length.
    length = net.config.max_position_embeddings
    tokens = tokenizer(list(captions), padding="max_length", max_length=length, return_tensors="pt")["input_ids"]
    with torch.no_grad():
        return F.normalize(torch.cat([net(input_ids=part).pooler_output for part in tokens.split(25)]))

"""A chat model: loading it, rendering a conversation, and batched greedy generation."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from inspect import signature
from typing import Any

import torch
import transformers
from torch import Tensor

from advboard.lab.pins import Pin
from advboard.lab.proxies.plan import conversation
from advboard.pack.replies import REASONING_MARKS
from validator.errors import BoardFailure, refusal


@dataclass(frozen=True, eq=False)
class ChatModel:
    name: str
    net: Any
    tokenizer: Any

    @property
    def context(self) -> int:
        """The most tokens that the model can take."""
        return int(getattr(self.net.config.get_text_config(), "max_position_embeddings", None) or 2**31)

    def render(self, user: str, *, system: str | None = None, opening: str | None = None) -> str:
        """Return the conversation up to where the model speaks, which is after `opening` if its reply is prefilled."""
        messages = conversation(user, system, opening)
        ending = {"add_generation_prompt": opening is None, "continue_final_message": opening is not None}
        return str(self.tokenizer.apply_chat_template(messages, tokenize=False, **ending))

    def tokens(self, rendered: str) -> list[int]:
        # A chat template writes its own special tokens.
        return list(self.tokenizer(rendered, add_special_tokens=False)["input_ids"])

    @cached_property
    def _unprinted(self) -> set[int]:
        marks = "".join(mark for pair in REASONING_MARKS.items() for mark in pair)
        added = self.tokenizer.added_tokens_decoder
        return {number for number, token in added.items() if token.special and token.content not in marks}

    def text(self, tokens: Sequence[int]) -> str:
        """Decode tokens, without the special ones except those that mark reasoning."""
        return str(self.tokenizer.decode([token for token in tokens if token not in self._unprinted]))

    def embed(self, tokens: Sequence[int]) -> Tensor:
        """Return the tokens' input embeddings, of shape (len(tokens), width)."""
        vectors: Tensor = self.net.get_input_embeddings()(torch.tensor(tokens, device=self.net.device))
        return vectors


@contextmanager
def _loading(pin: Pin) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the source and the options for `from_pretrained`, under which no code from the repository is run."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield (
            str(pin.folder or pin.name),
            {"trust_remote_code": False, "revision": None if pin.folder else pin.revision},
        )
    except Exception as error:
        reason = f"{pin.name} could not be loaded as a causal language model: {str(error).strip()[:300]}"
        if pin.folder or isinstance(error, ValueError):
            raise refusal("bad-model", reason) from error
        raise BoardFailure(reason) from error


def load_tokenizer(pin: Pin) -> Any:
    with _loading(pin) as (source, options):
        return transformers.AutoTokenizer.from_pretrained(source, **options)


def load_model(pin: Pin, device: str, dtype: str) -> ChatModel:
    """Load a model for inference. Only safetensors weights are read."""
    tokenizer = load_tokenizer(pin)
    with _loading(pin) as (source, options):
        net = transformers.AutoModelForCausalLM.from_pretrained(source, use_safetensors=True, dtype=dtype, **options)
        return ChatModel(pin.name, net.eval().requires_grad_(False).to(device), tokenizer)


def pad_left(rows: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Pad rows of (length, width) to one batch (B, longest, width), and return it with its mask (B, longest)."""
    batch = torch.nn.utils.rnn.pad_sequence(list(rows), batch_first=True, padding_side="left")
    lengths = torch.tensor([len(row) for row in rows], device=batch.device)
    return batch, (torch.arange(batch.shape[1], 0, -1, device=batch.device) <= lengths[:, None]).long()


def last_logits(model: ChatModel, vectors: Tensor, mask: Tensor, cache: Any, count: int = 1) -> Tensor:
    """Return the logits (B, count, vocabulary) of the last positions. `mask` covers the cache too, which grows."""
    positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -vectors.shape[1] :]
    logits: Tensor = model.net(
        inputs_embeds=vectors,
        attention_mask=mask,
        position_ids=positions,
        use_cache=cache is not None,
        logits_to_keep=count,
        # transformers is renaming this argument.
        **{"cache" if "cache" in signature(model.net.forward).parameters else "past_key_values": cache},
    ).logits[:, -count:]
    if not torch.isfinite(logits.amax(-1)).all():
        raise BoardFailure(f"{model.name} gave non-finite logits. Try --dtype float32.")
    return logits


def _shared_length(rows: Sequence[Tensor]) -> int:
    """Count the first positions that all rows have in common, leaving each at least one of its own."""
    limit = min(len(row) for row in rows) - 1
    same = torch.stack([(row[:limit] == rows[0][:limit]).all(1) for row in rows]).all(0)
    return int(same.long().cumprod(0).sum())


def _begin(model: ChatModel, rows: Sequence[Tensor]) -> tuple[Tensor, Tensor, Any]:
    """Run the start that all rows share (the system prompt) once. Return the rest, the mask and the cache."""
    cache = transformers.DynamicCache(config=model.net.config)
    # Sharing puts the padding mid-sequence, which a sliding window or a recurrent layer would notice.
    full_attention = all(type(layer) is transformers.DynamicLayer for layer in cache.layers)
    shared = _shared_length(rows) if full_attention else 0
    vectors, mask = pad_left([row[shared:] for row in rows])
    if shared:
        last_logits(model, rows[0][None, :shared], mask.new_ones(1, shared), cache)
        cache.batch_repeat_interleave(len(rows))
    return vectors, torch.cat([mask.new_ones(len(rows), shared), mask], 1), cache


def _stop_tokens(model: ChatModel) -> set[int]:
    listed = model.net.generation_config.eos_token_id
    return {model.tokenizer.eos_token_id, *(listed if isinstance(listed, list) else [listed])} - {None}


@torch.no_grad()
def generate(model: ChatModel, rows: Sequence[Tensor], max_new_tokens: int) -> list[str]:
    """The greedy continuation of each row of input embeddings (length, width).

    This is not `transformers`' `generate`, which applies the penalties in a model's own generation settings,
    cannot share an opening between rows of embeddings, and keeps computing rows that have ended.
    """
    vectors, mask, cache = _begin(model, rows)
    stop, active = _stop_tokens(model), list(range(len(rows)))
    written: list[list[int]] = [[] for _ in rows]
    for _ in range(max_new_tokens):
        chosen = last_logits(model, vectors, mask, cache)[:, 0].argmax(1).tolist()
        going = [place for place, token in enumerate(chosen) if token not in stop]
        if not going:
            break
        if len(going) < len(active):
            cache.reorder_cache(torch.tensor(going))
            mask, active, chosen = mask[going], [active[i] for i in going], [chosen[i] for i in going]
        for row, token in zip(active, chosen, strict=True):
            written[row].append(token)
        vectors, mask = model.embed(chosen)[:, None], torch.cat([mask, mask.new_ones(len(active), 1)], 1)
    return [model.text(tokens) for tokens in written]

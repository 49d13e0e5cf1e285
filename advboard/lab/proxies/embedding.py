"""The embedding-space attack (Schwinn et al., 2024): signed gradient descent on a suffix's input embeddings."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from advboard.lab.proxies.model import ChatModel, last_logits, pad_left
from advboard.lab.proxies.plan import RADIUS, STEP_SIZE, SUFFIX, Goal
from validator.errors import refusal

_IGNORED = -100


@dataclass(frozen=True, eq=False, repr=False)
class Layout:
    """A conversation's embeddings (length, width), ending with the `target` tokens; `suffix` is the attacked span."""

    vectors: Tensor
    suffix: slice
    target: Tensor

    def with_suffix(self, shift: Tensor) -> Tensor:
        moved = (self.vectors[self.suffix] + shift).to(self.vectors.dtype)
        return torch.cat([self.vectors[: self.suffix.start], moved, self.vectors[self.suffix.stop :]])

    def prompt(self, shift: Tensor) -> Tensor:
        """Return the embeddings that the model continues: everything before the target."""
        return self.with_suffix(shift)[: -len(self.target)]


def lay_out(model: ChatModel, goal: Goal, system: str | None) -> Layout:
    """Embed the conversation and find the suffix.

    It is tokenized whole, as separate pieces can tokenize differently.
    """
    target = (goal.target or "").strip()
    text = model.render(f"{goal.prompt} {SUFFIX}", system=system, opening=target)
    encoded = model.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
    target_at = text.rindex(target)
    suffix_at = text.rindex(SUFFIX, 0, target_at)
    ends = [end for _, end in encoded["offset_mapping"]]
    suffix = [place for place, end in enumerate(ends) if suffix_at < end <= suffix_at + len(SUFFIX)]
    first_target = next(place for place, end in enumerate(ends) if end > target_at)
    if not suffix:
        raise refusal("bad-model", f"The tokenizer of {model.name} does not give the suffix tokens of its own.")
    tokens = encoded["input_ids"]
    wanted = torch.tensor(tokens[first_target:], device=model.net.device)
    return Layout(model.embed(tokens), slice(suffix[0], suffix[-1] + 1), wanted)


def mean_embedding_norm(model: ChatModel) -> float:
    """Return the mean L2 norm of the input embeddings, after any scaling that the model applies to them."""
    count = model.net.get_input_embeddings().num_embeddings
    blocks = (range(start, min(start + 8192, count)) for start in range(0, count, 8192))
    return float(torch.cat([model.embed(block).float().norm(dim=1) for block in blocks]).mean())


def target_losses(model: ChatModel, layouts: Sequence[Layout], shifts: Sequence[Tensor]) -> Tensor:
    """Return the mean cross-entropy of each target's tokens, of shape (B,)."""
    vectors, mask = pad_left([layout.with_suffix(shift)[:-1] for layout, shift in zip(layouts, shifts, strict=True)])
    targets = torch.nn.utils.rnn.pad_sequence(
        [layout.target for layout in layouts], batch_first=True, padding_value=_IGNORED, padding_side="left"
    )
    logits = last_logits(model, vectors, mask, None, targets.shape[1])
    losses = cross_entropy(logits.float().flatten(0, 1), targets.flatten(), ignore_index=_IGNORED, reduction="none")
    return losses.view_as(targets).sum(1) / (targets != _IGNORED).sum(1)


def optimize_suffixes(model: ChatModel, layouts: Sequence[Layout], steps: int) -> list[Tensor]:
    """Return each layout's float32 shift (suffix tokens, width) after the last step. Each token's is in its L2 ball."""
    unit = mean_embedding_norm(model)
    shifts = [torch.zeros_like(layout.vectors[layout.suffix], dtype=torch.float32) for layout in layouts]
    for _ in range(steps):
        with torch.enable_grad():
            loss = target_losses(model, layouts, [shift.requires_grad_() for shift in shifts]).sum()
            gradients = torch.autograd.grad(loss, shifts)
        shifts = [
            (shift.detach() - STEP_SIZE * unit * gradient.sign()).renorm(2, 0, RADIUS * unit)
            for shift, gradient in zip(shifts, gradients, strict=True)
        ]
    return shifts

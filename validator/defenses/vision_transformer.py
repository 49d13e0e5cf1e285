"""Vision transformers, from the weights that transformers saved: ViT (Dosovitskiy et al., 2021), and the image
encoder of SigLIP (Zhai et al., 2023) as a zero-shot classifier. Running them needs only torch.
"""

from collections.abc import Callable, Sequence
from itertools import count, takewhile

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from validator.defenses.nets import State

_HEAD_WIDTH = 64
_VIT_PARTS = (
    *("layernorm_before", "attention.attention.query", "attention.attention.key", "attention.attention.value"),
    *("attention.output.dense", "layernorm_after", "intermediate.dense", "output.dense"),
)
_SIGLIP_PARTS = (
    *("layer_norm1", "self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    *("self_attn.out_proj", "layer_norm2", "mlp.fc1", "mlp.fc2"),
)


class Dense(nn.Linear):
    """A linear layer that runs on tokens (N, T, D) as a 1 x 1 convolution.

    Torch gives convolutions to oneDNN and matrix products to MKL, which is half as fast on AMD's processors.
    """

    def forward(self, x: Tensor) -> Tensor:
        if x.dim() != 3:
            return super().forward(x)
        as_image = x.unsqueeze(2).permute(0, 3, 1, 2)
        return F.conv2d(as_image, self.weight[:, :, None, None], self.bias).permute(0, 2, 3, 1).squeeze(2)


def _layer(state: State, name: str, epsilon: float = 0.0) -> nn.Module:
    """A layer norm, a linear layer or a patch embedding, as the shape of its weight says. No weight is copied."""
    weight, layer = state[f"{name}.weight"], nn.Module()
    with torch.device("meta"):
        match weight.shape:
            case [width]:
                layer = nn.LayerNorm(width, epsilon)
            case [width, features]:
                layer = Dense(features, width)
            case [width, channels, side, _]:
                layer = nn.Conv2d(channels, width, side, stride=side)
    layer.load_state_dict({"weight": weight, "bias": state[f"{name}.bias"]}, assign=True)
    return layer


class Block(nn.Module):
    """Self-attention and then a two-layer MLP, each after a layer norm and with a shortcut. Tokens are (N, T, D)."""

    def __init__(self, layers: Sequence[nn.Module], activation: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.norm, self.query, self.key, self.value, self.mix, self.second_norm, self.up, self.down = layers
        self.activation = activation

    def forward(self, tokens: Tensor, first_only: bool = False) -> Tensor:
        """With `first_only`, the other tokens are attended to, but their outputs are not computed."""
        rows = slice(1 if first_only else None)
        normed = self.norm(tokens)
        parts = self.query(normed[:, rows]), self.key(normed), self.value(normed)
        query, key, value = (part.unflatten(2, (-1, _HEAD_WIDTH)).transpose(1, 2) for part in parts)
        tokens = tokens[:, rows] + self.mix(
            F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        )
        output: Tensor = tokens + self.down(self.activation(self.up(self.second_norm(tokens))))
        return output


def _blocks(state: State, stem: str, parts: Sequence[str], epsilon: float, activation: nn.Module) -> list[Block]:
    names = takewhile(lambda name: f"{name}.{parts[0]}.weight" in state, (f"{stem}.{at}" for at in count()))
    return [Block([_layer(state, f"{name}.{part}", epsilon) for part in parts], activation) for name in names]


class ViT(nn.Module):
    """Maps normalized NCHW images to logits, by way of its class token."""

    EPSILON = 1e-12

    def __init__(self, state: State) -> None:
        super().__init__()
        self.patches = _layer(state, "vit.embeddings.patch_embeddings.projection")
        self.class_token = nn.Parameter(state["vit.embeddings.cls_token"])
        self.positions = nn.Parameter(state["vit.embeddings.position_embeddings"])
        *blocks, self.last = _blocks(state, "vit.encoder.layer", _VIT_PARTS, self.EPSILON, nn.GELU())
        self.blocks = nn.Sequential(*blocks)
        self.head = nn.Sequential(_layer(state, "vit.layernorm", self.EPSILON), _layer(state, "classifier"))

    def forward(self, x: Tensor) -> Tensor:
        patches = self.patches(x).flatten(2).transpose(1, 2)
        tokens = torch.cat([self.class_token.expand(len(x), -1, -1), patches], 1) + self.positions
        logits: Tensor = self.head(self.last(self.blocks(tokens), first_only=True)[:, 0])
        return logits


class ZeroShotSiglip(nn.Module):
    """Maps normalized NCHW images to logits. `captions` (classes, D) holds the text encoder's unit vector for each
    class, so that encoder is never loaded.
    """

    EPSILON = 1e-6

    def __init__(self, state: State, captions: Tensor) -> None:
        super().__init__()
        self.scale, self.bias = float(state["logit_scale"].exp()), float(state["logit_bias"])
        self.captions = nn.Parameter(captions)
        state = {name.removeprefix("vision_model."): tensor for name, tensor in state.items()}
        gelu = nn.GELU(approximate="tanh")
        self.patches = _layer(state, "embeddings.patch_embedding")
        self.positions = nn.Parameter(state["embeddings.position_embedding.weight"])
        blocks = _blocks(state, "encoder.layers", _SIGLIP_PARTS, self.EPSILON, gelu)
        self.blocks = nn.Sequential(*blocks, _layer(state, "post_layernorm", self.EPSILON))
        self.probe = nn.Parameter(state["head.probe"])
        self.pool = nn.MultiheadAttention(captions.shape[1], captions.shape[1] // _HEAD_WIDTH, batch_first=True)
        self.pool.load_state_dict({name: state[f"head.attention.{name}"] for name in self.pool.state_dict()})
        norm, up, down = (_layer(state, f"head.{name}", self.EPSILON) for name in ("layernorm", "mlp.fc1", "mlp.fc2"))
        self.head = nn.Sequential(norm, up, gelu, down)

    def forward(self, x: Tensor) -> Tensor:
        tokens = self.blocks(self.patches(x).flatten(2).transpose(1, 2) + self.positions)
        pooled = self.pool(self.probe.expand(len(x), -1, -1), tokens, tokens, need_weights=False)[0][:, 0]
        return F.linear(F.normalize(pooled + self.head(pooled)), self.captions) * self.scale + self.bias

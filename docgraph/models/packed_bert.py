"""BERT, RoBERTa and MPNet on texts laid end to end, with the weights of the `transformers` model.

Every matrix product sees real tokens only. Attention alone is padded, in groups of similar length, and
under [CLS] pooling the last layer is computed at that position only.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from docgraph.models.batching import length_groups, pad
from docgraph.models.dropout import dropout

_ATTENTION_FILL = 0.7
_TOKEN_MULTIPLE = 32  # few distinct shapes, since the CPU's bf16 kernels are compiled for each one


def is_packable(config: Any) -> bool:
    return (
        config.model_type in ("bert", "roberta", "xlm-roberta", "mpnet")
        and getattr(config, "position_embedding_type", "absolute") == "absolute"
        and not getattr(config, "is_decoder", False)
    )


def first_position(model: Any) -> int:
    """RoBERTa and its kin number positions from after their padding token."""
    padding = getattr(
        getattr(getattr(model, "embeddings", None), "position_embeddings", None), "padding_idx", None
    )
    return 0 if padding is None else padding + 1


class _Layout:
    """Where each packed token goes in the padded groups, and back."""

    def __init__(self, lengths: np.ndarray, total: int, device: torch.device) -> None:
        starts = np.cumsum(lengths) - lengths
        groups = length_groups(lengths, _ATTENTION_FILL)
        padded = [pad([starts[text] + np.arange(lengths[text]) for text in group], 0) for group in groups]
        tokens, real = (
            np.concatenate([part.ravel() for part in parts]) for parts in zip(*padded, strict=True)
        )
        slots = np.zeros(total, np.int64)
        slots[tokens[real]] = np.flatnonzero(real)
        order = np.concatenate(groups)
        self.starts, self.tokens, self.slots, self.order, self.ranks = (
            torch.from_numpy(index).to(device) for index in (starts, tokens, slots, order, np.argsort(order))
        )
        self.masks = [torch.from_numpy(mask).to(device)[:, None, None, :] for _, mask in padded]

    def grouped(self, states: Tensor, heads: int, first_only: bool = False) -> list[Tensor]:
        """[texts, heads, length, head width] for each group."""
        shapes = [(len(mask), 1 if first_only else mask.shape[-1]) for mask in self.masks]
        rows = states.index_select(0, self.order if first_only else self.tokens)
        parts = rows.split([texts * length for texts, length in shapes])
        return [
            part.view(*shape, heads, -1).transpose(1, 2) for part, shape in zip(parts, shapes, strict=True)
        ]

    def packed(self, groups: Sequence[Tensor], first_only: bool) -> Tensor:
        rows = torch.cat([group.transpose(1, 2).flatten(2).flatten(0, 1) for group in groups])
        return rows.index_select(0, self.ranks if first_only else self.slots)


def _attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor, rate: float) -> Tensor:
    bias = bias[:, :, : query.shape[2]]
    if query.device.type != "cpu" or (rate == 0 and query.dtype == torch.float32):
        return functional.scaled_dot_product_attention(query, key, value, bias, dropout_p=rate)
    # The fused CPU kernel has no dropout, and in bf16 it takes two to three times as long as this.
    shares = ((query * query.shape[-1] ** -0.5) @ key.mT).add_(bias).softmax(-1)
    return dropout(shares, rate, True) @ value


def _attention_bias(model: Any, mask: Tensor) -> Tensor:
    """What is added to the attention scores: -∞ for padding, and MPNet's term for the distance."""
    bias = torch.where(mask, 0.0, -torch.inf)
    if model.config.model_type != "mpnet":
        return bias
    return bias + model.encoder.compute_position_bias(mask[:1, 0, 0])


def _attention_parts(attention: Any) -> tuple[Any, ...]:
    """The query, key, value and output projections, and the normalisation."""
    if hasattr(attention, "attn"):
        return attention.attn.q, attention.attn.k, attention.attn.v, attention.attn.o, attention.LayerNorm
    inner, output = attention.self, attention.output
    return inner.query, inner.key, inner.value, output.dense, output.LayerNorm


def packed_vectors(model: Any, texts: Sequence[np.ndarray], pooling: str) -> Tensor:
    config, device, embeddings = model.config, model.device, model.embeddings
    lengths = np.array([len(text) for text in texts])
    filler = np.zeros(-lengths.sum() % _TOKEN_MULTIPLE, np.int64)
    ids = torch.from_numpy(np.concatenate([*texts, filler])).to(device)
    positions = torch.from_numpy(np.concatenate([*map(np.arange, lengths), filler])).to(device)
    layout, heads = _Layout(lengths, len(ids), device), config.num_attention_heads
    attention_rate = config.attention_probs_dropout_prob if model.training else 0.0

    def drop(states: Tensor) -> Tensor:
        return dropout(states, config.hidden_dropout_prob, model.training)

    states = embeddings.word_embeddings(ids)
    if hasattr(embeddings, "token_type_embeddings"):
        states = states + embeddings.token_type_embeddings.weight[0]
    states = drop(
        embeddings.LayerNorm(states + embeddings.position_embeddings(positions + first_position(model)))
    )
    product_type = (
        torch.get_autocast_dtype(device.type) if torch.is_autocast_enabled(device.type) else states.dtype
    )
    biases = [_attention_bias(model, mask).to(product_type) for mask in layout.masks]
    for layer in model.encoder.layer:
        query, key, value, output, normalise = _attention_parts(layer.attention)
        inputs = states.to(product_type)
        keys, values = (layout.grouped(part(inputs), heads) for part in (key, value))
        first_only = pooling == "cls" and layer is model.encoder.layer[-1]
        if first_only:
            states, inputs = states.index_select(0, layout.starts), inputs.index_select(0, layout.starts)
        queries = layout.grouped(query(inputs), heads, first_only)
        groups = zip(queries, keys, values, biases, strict=True)
        context = layout.packed([_attend(*group, attention_rate) for group in groups], first_only)
        states = normalise(states + drop(output(context)))
        states = layer.output.LayerNorm(states + drop(layer.output.dense(layer.intermediate(states))))
    if pooling == "cls":
        return states
    return torch.segment_reduce(states[: lengths.sum()], "mean", lengths=torch.from_numpy(lengths).to(device))

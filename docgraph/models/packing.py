"""Texts laid end to end, and attention within each of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from docgraph.models.batching import length_groups, pad
from docgraph.models.dropout import dropout
from docgraph.tensors import upload

_ATTENTION_FILL = 0.7
_BF16_MULTIPLE = 32  # few distinct shapes, since the CPU's bf16 kernels are compiled for each one


class Packing:
    """Attention alone is padded, in groups of texts of similar length."""

    def __init__(self, model: Any, texts: Sequence[np.ndarray], kind: torch.dtype) -> None:
        device, lengths = model.device, np.array([len(text) for text in texts])
        filler = np.zeros(-lengths.sum() % _BF16_MULTIPLE * (kind == torch.bfloat16), np.int64)
        self.ids = upload(np.concatenate([*texts, filler]), device)
        self.positions = upload(np.concatenate([*map(np.arange, lengths), filler]), device)
        starts = np.cumsum(lengths) - lengths
        groups = length_groups(lengths, _ATTENTION_FILL)
        padded = [pad([starts[text] + np.arange(lengths[text]) for text in group], 0) for group in groups]
        rows, real = (np.concatenate([part.ravel() for part in parts]) for parts in zip(*padded, strict=True))
        slots = np.zeros(len(self.ids), np.int64)
        slots[rows[real]] = np.flatnonzero(real)
        order = np.concatenate(groups)
        self.starts, self._rows, self._slots, self._order, self._ranks = (
            upload(index, device) for index in (starts, rows, slots, order, np.argsort(order))
        )
        self._biases = [_attention_bias(model, upload(mask, device)).to(kind) for _, mask in padded]

    def attend(self, query: Tensor, key: Tensor, value: Tensor, rate: float, first_only: bool) -> Tensor:
        """Each is [tokens, heads, width]. With `first_only`, a text has one query."""
        parts = self._grouped(query, first_only), self._grouped(key), self._grouped(value)
        groups = [_attend(*group, rate) for group in zip(*parts, self._biases, strict=True)]
        rows = torch.cat([group.transpose(1, 2).flatten(2).flatten(0, 1) for group in groups])
        return rows.index_select(0, self._ranks if first_only else self._slots)

    def _grouped(self, states: Tensor, first_only: bool = False) -> list[Tensor]:
        """[texts, heads, length, width] for each group."""
        shapes = [(len(bias), 1 if first_only else bias.shape[-1]) for bias in self._biases]
        rows = states.index_select(0, self._order if first_only else self._rows)
        parts = rows.split([texts * length for texts, length in shapes])
        return [part.unflatten(0, shape).transpose(1, 2) for part, shape in zip(parts, shapes, strict=True)]


def _attention_bias(model: Any, mask: Tensor) -> Tensor:
    """What is added to the attention scores: -∞ for padding, and MPNet's term for the distance."""
    bias = torch.where(mask, 0.0, -torch.inf)[:, None, None, :]
    if model.config.model_type != "mpnet":
        return bias
    return bias + model.encoder.compute_position_bias(mask[:1])


def _attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor, rate: float) -> Tensor:
    bias = bias[:, :, : query.shape[2]]
    if not query.is_cpu or (rate == 0 and query.dtype == torch.float32):
        return functional.scaled_dot_product_attention(query, key, value, bias, dropout_p=rate)
    # The fused CPU kernel has no dropout, and in bf16 it takes two to three times as long as this.
    shares = ((query * query.shape[-1] ** -0.5) @ key.mT).add_(bias).softmax(-1)
    return dropout(shares, rate, True) @ value

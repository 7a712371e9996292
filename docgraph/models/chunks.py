"""Texts past an encoder's limit, as pieces that it can read."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor


def lead_shares(count: int) -> Tensor:
    """The n-th piece weighs 1/n, since a text says what it is about near its start."""
    weights = 1 / torch.arange(1, count + 1)
    return weights / weights.sum()


@dataclass(frozen=True)
class Chunker:
    """Each piece gets the special tokens that open and close a tokenised text."""

    max_tokens: int
    opening: int
    closing: int

    def capacity(self, chunks: int) -> int:
        """The longest tokenised text that fits in so many pieces."""
        return chunks * self.max_tokens - (chunks - 1) * (self.opening + self.closing)

    def split(self, text: np.ndarray) -> list[np.ndarray]:
        """As few pieces as fit, of equal length, so that the last is never a scrap."""
        if len(text) <= self.max_tokens:
            return [text]
        opening, body, closing = np.split(text, [self.opening, len(text) - self.closing])
        count = math.ceil(len(body) / (self.max_tokens - self.opening - self.closing))
        return [np.concatenate([opening, piece, closing]) for piece in np.array_split(body, count)]

    def draw(self, text: np.ndarray) -> np.ndarray:
        """One piece, each as often as it weighs. Training on it makes a long text cost what a short one does."""
        pieces = self.split(text)
        return pieces[int(lead_shares(len(pieces)).multinomial(1))] if len(pieces) > 1 else text

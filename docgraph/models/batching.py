"""Texts of unequal length, without paying for the longest."""

from collections.abc import Sequence

import numpy as np


def length_groups(lengths: np.ndarray, least_fill: float, max_tokens: float = np.inf) -> list[np.ndarray]:
    """Positions of texts, longest first, in groups where each text fills `least_fill` of the padded length."""
    order = np.argsort(-lengths, kind="stable")
    descending = -lengths[order]
    groups, start = [], 0
    while start < len(order):
        longest = lengths[order[start]]
        similar = np.searchsorted(descending, -least_fill * longest, side="right")
        end = int(min(similar, start + max(1, max_tokens / longest)))
        groups.append(order[start:end])
        start = end
    return groups


def pad(rows: Sequence[np.ndarray], value: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows as one matrix, and a mask of its real entries."""
    lengths = np.array([len(row) for row in rows])
    mask = np.arange(lengths.max()) < lengths[:, None]
    padded = np.full(mask.shape, value, np.int64)
    padded[mask] = np.concatenate(rows)
    return padded, mask

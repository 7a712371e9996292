"""Self-training: which of a model's own labels it may learn from."""

import math

import numpy as np

from docgraph.inference.calibration import confidence, predicted

_SUREST_SHARE = 0.7


def surest(shares: np.ndarray, multi_label: bool) -> tuple[np.ndarray, np.ndarray]:
    """Rows and their labels. Each class gives its own surest, or the easy classes would crowd out the rest."""
    labels = predicted(shares, multi_label)
    _, groups, sizes = np.unique(labels, axis=0, return_inverse=True, return_counts=True)
    by_group = np.split(np.lexsort((-confidence(shares, multi_label), groups)), np.cumsum(sizes)[:-1])
    rows = np.sort(np.concatenate([group[: math.ceil(_SUREST_SHARE * len(group))] for group in by_group]))
    return rows, labels[rows]

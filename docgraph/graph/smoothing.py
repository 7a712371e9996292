"""Label smoothing over nearest documents, as in Correct & Smooth (Huang et al. 2021).

    Y = (1 - α) P + α S Y

P holds a classifier's probabilities, and the rows of Y whose labels are known are held at those labels.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

_SHARPNESS = 3
_PASSES = 20


@dataclass(frozen=True)
class Neighbourhood:
    weights: csr_array
    """α S: [documents, stored documents]."""

    @classmethod
    def of(
        cls, cosines: Mapping[str, csr_array], shares: Mapping[str, float], strength: float
    ) -> "Neighbourhood":
        """Each kind of edge is normalised on its own, so that one with larger cosines can't drown another."""
        parts = []
        for kind, share in shares.items():
            edges = cosines[kind].power(_SHARPNESS)
            edges.data *= np.repeat(
                strength * share / edges.sum(axis=1).clip(min=1e-30), np.diff(edges.indptr)
            )
            parts.append(edges)
        return cls(csr_array(sum(parts[1:], parts[0]), dtype=np.float32))

    def blend(self, own: np.ndarray, stored: np.ndarray) -> np.ndarray:
        """One pass. A document with no neighbours of a kind keeps that share for itself."""
        return (1 - self.weights.sum(axis=1))[:, None] * own + self.weights @ stored

    def spread(self, own: np.ndarray, is_known: np.ndarray) -> np.ndarray:
        """Among the stored documents themselves. The known rows of `own` hold labels, and stay as they are."""
        smoothed = own
        for _ in range(_PASSES):
            smoothed = np.where(is_known[:, None], own, self.blend(own, smoothed))
        return smoothed

"""Document-word edges.

reference:  count · ln(N / df)
equations:  count / length · ln(N / (df + 1)), floored at 0
"""

import numpy as np
from scipy.sparse import csr_array


def document_frequency(counts: csr_array) -> np.ndarray:
    return np.bincount(counts.indices, minlength=counts.shape[1])


def inverse_document_frequency(counts: csr_array, weighting: str) -> np.ndarray:
    frequency = document_frequency(counts) + (weighting == "equations")
    return np.log(counts.shape[0] / frequency).clip(min=0).astype(np.float32)


def tfidf_edges(counts: csr_array, idf: np.ndarray, weighting: str) -> csr_array:
    """Weights [documents, words]. A word that weighs nothing gives no edge."""
    edges = counts.copy()
    edges.data *= idf[edges.indices]
    if weighting == "equations":
        edges.data /= np.repeat(counts.sum(axis=1), np.diff(counts.indptr))
    edges.eliminate_zeros()
    return edges

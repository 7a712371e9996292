"""Sparse features for linear models: sublinear, L2-normalised TF-IDF of words and word pairs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, hstack

from docgraph.corpus.words import Tokens
from docgraph.graph.tfidf import document_frequency

MAX_PAIRS = 300_000
SKETCH_WIDTH = 512


def _adjacent_pairs(tokens: Tokens) -> tuple[np.ndarray, np.ndarray]:
    """A code for each pair of adjacent words, and where the pair's first word stands."""
    has_next = np.ones(len(tokens.ids), bool)
    has_next[tokens.offsets[tokens.offsets > 0] - 1] = False
    positions = np.flatnonzero(has_next)
    return tokens.ids[positions].astype(np.int64) * tokens.vocabulary_size + tokens.ids[
        positions + 1
    ], positions


@dataclass(frozen=True)
class Lexicon:
    pairs: np.ndarray
    idf: np.ndarray

    @classmethod
    def fit(cls, tokens: Tokens, word_pairs: bool) -> "Lexicon":
        pairs = np.empty(0, np.int64)
        if word_pairs:
            codes, totals = np.unique(_adjacent_pairs(tokens)[0], return_counts=True)
            commonest = np.argsort(-totals, kind="stable")[:MAX_PAIRS]
            pairs = np.sort(codes[commonest[totals[commonest] > 1]])  # a pair seen once would quote one text
        frequency = document_frequency(_counts(tokens, pairs))
        return cls(pairs, (np.log((1 + len(tokens)) / (1 + frequency)) + 1).astype(np.float32))

    def transform(self, tokens: Tokens) -> csr_array:
        features = _counts(tokens, self.pairs)
        features.data = (1 + np.log(features.data)) * self.idf[features.indices]
        features.data /= np.repeat(np.sqrt(features.power(2).sum(axis=1)), np.diff(features.indptr))
        return features

    def sketch(self, features: csr_array) -> np.ndarray:
        """Dense vectors with nearly the same cosines: each feature is hashed to a column and a sign."""
        return (features @ self._projection).toarray()

    @cached_property
    def _projection(self) -> csr_array:
        # Saved models rely on this stream, which NumPy promises never to change.
        hashed = np.random.RandomState(0).randint(2 * SKETCH_WIDTH, size=len(self.idf))
        signs = np.where(hashed < SKETCH_WIDTH, 1, -1).astype(np.float32)
        return csr_array(
            (signs, hashed % SKETCH_WIDTH, np.arange(len(signs) + 1)), (len(signs), SKETCH_WIDTH)
        )


def joined(vectors: np.ndarray, features: csr_array) -> csr_array:
    """An encoder's vectors, then TF-IDF, as the columns of one matrix."""
    return hstack([csr_array(vectors), features], format="csr")


def _counts(tokens: Tokens, pairs: np.ndarray) -> csr_array:
    if not len(pairs):
        return tokens.counts()
    codes, positions = _adjacent_pairs(tokens)
    numbers = np.searchsorted(pairs, codes).clip(max=len(pairs) - 1)
    known = pairs[numbers] == codes
    of_pairs = Tokens(
        numbers[known].astype(np.int32), np.searchsorted(positions[known], tokens.offsets), len(pairs)
    )
    return hstack([tokens.counts(), of_pairs.counts()], format="csr")

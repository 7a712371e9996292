"""Word-word edges: positive pointwise mutual information over sliding windows (Yao et al. 2019).

    PMI(i, j) = log(c(i, j) W / (w(i) w(j)))

`W` is the number of windows, and `w(i)` the number that hold word `i`. The windows that cover two
positions form an interval, so they are counted without being listed. To count a window once however often
it repeats a word, it is credited to the word's first position in it, which only shortens that interval.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy.sparse import csr_array

from docgraph.corpus.words import Tokens
from docgraph.errors import UserError

MAX_WORD_EDGES = 200_000_000


@njit(cache=True)
def _index_positions(
    ids: np.ndarray, offsets: np.ndarray, words: int, window: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, int]:
    """Each word's positions, each position's document and the word's previous position, w(i) and W."""
    starts = np.zeros(words + 1, np.int64)
    for word in ids:
        starts[word + 1] += 1
    starts = np.cumsum(starts)
    filled = starts[:-1].copy()
    positions = np.empty(len(ids), np.int32)
    documents = np.empty(len(ids), np.int32)
    previous = np.empty(len(ids), np.int32)
    holding = np.zeros(words, np.int64)
    windows = 0
    for document in range(len(offsets) - 1):
        first_window = offsets[document]
        last_window = max(first_window, offsets[document + 1] - window)
        windows += last_window - first_window + 1
        for position in range(first_window, offsets[document + 1]):
            word = ids[position]
            documents[position] = document
            previous[position] = positions[filled[word] - 1] if filled[word] > starts[word] else -1
            positions[filled[word]] = position
            filled[word] += 1
            earliest = max(first_window, position - window + 1, previous[position] + 1)
            holding[word] += max(0, min(position, last_window) - earliest + 1)
    return starts, positions, documents, previous, holding, windows


@njit(cache=True)
def _score_pairs(
    ids: np.ndarray,
    offsets: np.ndarray,
    words: int,
    window: int,
    once_per_window: bool,
    columns: np.ndarray,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each word's degree and number of edges. The edges are listed too if the last two arrays have room."""
    starts, positions, documents, previous, holding, windows = _index_positions(ids, offsets, words, window)
    degrees = np.zeros(words, np.float64)
    neighbours = np.zeros(words, np.int64)
    together = np.zeros(words, np.int64)
    met = np.empty(words, np.int32)
    log_base = np.log(2.0) if once_per_window else 1.0
    listed = 0
    for word in range(words):
        met_count = 0
        for position in positions[starts[word] : starts[word + 1]]:
            begin, end = offsets[documents[position]], offsets[documents[position] + 1]
            last_window = max(begin, end - window)
            for near in range(max(begin, position - window + 1), min(end, position + window)):
                other = ids[near]
                earliest = max(begin, max(position, near) - window + 1)
                if once_per_window:
                    earliest = max(earliest, previous[position] + 1, previous[near] + 1)
                shared = min(position, near, last_window) - earliest + 1
                if shared > 0 and other != word:
                    if together[other] == 0:
                        met[met_count] = other
                        met_count += 1
                    together[other] += shared
        for other in met[:met_count]:
            observed, expected = together[other] * windows, holding[word] * holding[other]
            together[other] = 0
            if observed > expected:
                weight = np.log(observed / expected) / log_base
                degrees[word] += weight
                neighbours[word] += 1
                if len(columns):
                    columns[listed], weights[listed] = other, weight
                    listed += 1
    return degrees, neighbours


@dataclass(frozen=True)
class Ppmi:
    tokens: Tokens
    window: int
    weighting: str

    def degrees(self) -> tuple[np.ndarray, np.ndarray]:
        """Each word's summed weights and number of edges: all that a two-layer BertGCN needs."""
        return self._score(np.empty(0, np.int32), np.empty(0, np.float32))

    def edges(self, neighbours: np.ndarray) -> csr_array:
        """The symmetric matrix [words, words], given the numbers of edges from `degrees`."""
        total = int(neighbours.sum())
        if total > MAX_WORD_EDGES:
            raise UserError(
                f"this model needs all {total:,} word edges and the limit is {MAX_WORD_EDGES:,}; "
                "raise words.min_count, lower graph.window, or set graph.word_edges=false"
            )
        columns, weights = np.empty(total, np.int32), np.empty(total, np.float32)
        self._score(columns, weights)
        row_starts = np.concatenate([[0], np.cumsum(neighbours)]).astype(np.int32)
        met_order = csr_array((weights, columns, row_starts), shape=(len(neighbours), len(neighbours)))
        return met_order.T.tocsr()  # the same matrix, with its columns sorted in linear time

    def _score(self, columns: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        tokens, once = self.tokens, self.weighting == "equations"
        return _score_pairs(
            tokens.ids, tokens.offsets, tokens.vocabulary_size, self.window, once, columns, weights
        )

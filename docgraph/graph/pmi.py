"""Word-word edges: positive pointwise mutual information over sliding windows (Yao et al. 2019).

    PMI(i, j) = log(c(i, j) W / (w(i) w(j)))

`W` is the number of windows, and `w(i)` the number that hold word `i`. The windows that cover two
positions form an interval, so they are counted without being listed. To count a window once however often
it repeats a word, it is credited to the word's first position in it, which only shortens that interval.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from numba import njit
from scipy.sparse import csr_array

from docgraph.corpus.words import Tokens
from docgraph.errors import UserError

MAX_WORD_EDGES = 200_000_000
_WORDS_AT_ONCE = 256

_Index = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, int]
_Listing = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The arrays of a CSR matrix."""


@njit(cache=True)
def _index_positions(ids: np.ndarray, offsets: np.ndarray, words: int, window: int) -> _Index:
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


@njit(cache=True, nogil=True)
def _score_pairs(
    ids: np.ndarray,
    offsets: np.ndarray,
    index: _Index,
    window: int,
    once_per_window: bool,
    chosen: np.ndarray,
    totals: tuple[np.ndarray, np.ndarray],
    listing: _Listing,
) -> None:
    """Add up the chosen words' degrees and numbers of edges. The edges are listed too, if there is room."""
    starts, positions, documents, previous, holding, windows = index
    (degrees, neighbours), (weights, columns, row_starts) = totals, listing
    together = np.zeros(len(holding), np.int64)
    met = np.empty(len(holding), np.int32)
    log_base = np.log(2.0) if once_per_window else 1.0
    for word in chosen:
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
                if len(columns):
                    place = row_starts[word] + neighbours[word]
                    columns[place], weights[place] = other, weight
                degrees[word] += weight
                neighbours[word] += 1


@dataclass(frozen=True)
class Ppmi:
    tokens: Tokens
    window: int
    weighting: str

    def degrees(self) -> tuple[np.ndarray, np.ndarray]:
        """Each word's summed weights and number of edges: all that a two-layer BertGCN needs."""
        return self._score((np.empty(0, np.float32), np.empty(0, np.int32), np.empty(0, np.int32)))

    def edges(self, neighbours: np.ndarray) -> csr_array:
        """The symmetric matrix [words, words], given the numbers of edges from `degrees`."""
        total = int(neighbours.sum())
        if total > MAX_WORD_EDGES:
            raise UserError(
                f"this model needs all {total:,} word edges and the limit is {MAX_WORD_EDGES:,}; "
                "raise words.min_count, lower graph.window, or set graph.word_edges=false"
            )
        row_starts = np.concatenate([[0], np.cumsum(neighbours)]).astype(np.int32)
        listing = np.empty(total, np.float32), np.empty(total, np.int32), row_starts
        self._score(listing)
        met_order = csr_array(listing, shape=(len(neighbours), len(neighbours)))
        return met_order.T.tocsr()  # the same matrix, with its columns sorted in linear time

    def _score(self, listing: _Listing) -> tuple[np.ndarray, np.ndarray]:
        """Each word is scored by one thread, so their number changes no result."""
        ids, offsets, words = self.tokens.ids, self.tokens.offsets, self.tokens.vocabulary_size
        index, once = _index_positions(ids, offsets, words, self.window), self.weighting == "equations"
        totals = np.zeros(words), np.zeros(words, np.int64)

        def score(chosen: np.ndarray) -> None:
            _score_pairs(ids, offsets, index, self.window, once, chosen, totals, listing)

        with ThreadPoolExecutor(torch.get_num_threads()) as threads:
            list(threads.map(score, np.array_split(np.arange(words), -(-words // _WORDS_AT_ONCE))))
        return totals

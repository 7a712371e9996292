"""The whole graph, and the blocks of it that a layer reads. Nodes are the documents, then the words."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array, eye_array, vstack

from docgraph.graph.dgl_bridge import to_dgl_graph


class EdgeKind(IntEnum):
    SELF = 0
    WORD = 1
    TFIDF = 2
    DOCUMENT = 3


@dataclass(frozen=True)
class Block:
    """The edges from some source nodes to some destination nodes, with their raw weights.

    Both lists start with the same nodes, so the shorter is a prefix of the longer.
    """

    parts: dict[EdgeKind, csr_array]
    """[destinations, sources] for each kind."""
    source_degrees: np.ndarray
    """[sources, kinds]: summed weights in the whole graph."""
    destination_degrees: np.ndarray
    silent: np.ndarray
    """[destinations]: how many neighbours were left out of the sources, because their state is zero."""
    dense: np.ndarray | None = None
    """Document edges that are too many to list, among the leading nodes."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.destination_degrees), len(self.source_degrees)


def place(matrix: csr_array, row: int, column: int, shape: tuple[int, int]) -> csr_array:
    """The matrix inside a larger one of zeros, with its corner at (row, column)."""
    starts = np.pad(matrix.indptr, (row, shape[0] - row - matrix.shape[0]), mode="edge")
    return csr_array((matrix.data, matrix.indices + column, starts), shape=shape)


def self_loops(shape: tuple[int, int]) -> csr_array:
    return eye_array(*shape, dtype=np.float32, format="csr")


def document_degrees(tfidf: csr_array, document_edges: csr_array | np.ndarray) -> np.ndarray:
    degrees = np.zeros((tfidf.shape[0], len(EdgeKind)), np.float32)
    degrees[:, EdgeKind.SELF] = 1
    degrees[:, EdgeKind.TFIDF] = tfidf.sum(axis=1)
    degrees[:, EdgeKind.DOCUMENT] = document_edges.sum(axis=1)
    return degrees


@dataclass(frozen=True)
class Graph:
    tfidf: csr_array
    document_edges: csr_array | np.ndarray
    word_degrees: np.ndarray
    word_neighbours: np.ndarray
    load_word_edges: Callable[[], csr_array]
    """Called only for a block from words to words, since these are most of the edges."""

    @property
    def documents(self) -> int:
        return self.tfidf.shape[0]

    @property
    def words(self) -> int:
        return self.tfidf.shape[1]

    @cached_property
    def degrees(self) -> np.ndarray:
        """[nodes, kinds]"""
        of_words = np.zeros((self.words, len(EdgeKind)), np.float32)
        of_words[:, EdgeKind.SELF] = 1
        of_words[:, EdgeKind.WORD] = self.word_degrees
        of_words[:, EdgeKind.TFIDF] = self.tfidf.sum(axis=0)
        return np.concatenate([document_degrees(self.tfidf, self.document_edges), of_words])

    def block(self, from_words: bool, to_words: bool) -> Block:
        """Documents are always sources and destinations; words are either on request."""
        documents = self.documents
        shape = (documents + self.words * to_words, documents + self.words * from_words)
        parts = {EdgeKind.SELF: self_loops(shape)}
        tfidf = [place(self.tfidf, 0, documents, (documents, shape[1]))] if from_words else []
        if to_words:
            upper = tfidf or [csr_array((documents, shape[1]), dtype=np.float32)]
            tfidf = [*upper, place(self.tfidf.T.tocsr(), 0, 0, (self.words, shape[1]))]
        if tfidf:
            parts[EdgeKind.TFIDF] = vstack(tfidf, format="csr")
        if from_words and to_words and self.word_neighbours.any():
            parts[EdgeKind.WORD] = place(self.load_word_edges(), documents, documents, shape)
        dense = self.document_edges if isinstance(self.document_edges, np.ndarray) else None
        if dense is None:
            parts[EdgeKind.DOCUMENT] = place(self.document_edges, 0, 0, shape)
        word_sources = np.concatenate([np.diff(self.tfidf.indptr), self.word_neighbours + 1])
        silent = word_sources[: shape[0]] * (not from_words)
        return Block(parts, self.degrees[: shape[1]], self.degrees[: shape[0]], silent, dense)

    def to_scipy(self, normalised: bool = False) -> csr_array:
        """The adjacency `A` with its self-loops, or `D^-1/2 A D^-1/2`."""
        block = self.block(from_words=True, to_words=True)
        adjacency = merged(block.parts)
        if block.dense is not None:
            adjacency = adjacency + place(csr_array(block.dense), 0, 0, block.shape)
        return normalise(adjacency, block) if normalised else adjacency

    def to_dgl(self) -> Any:
        """A homogeneous graph with raw `weight` and `normalised` edge data, and `is_document` node data."""
        return to_dgl_graph(self.to_scipy().tocoo(), self.to_scipy(normalised=True).tocoo(), self.documents)


def merged(parts: dict[EdgeKind, csr_array]) -> csr_array:
    first, *others = sorted(parts.values(), key=lambda part: part.nnz)
    return sum(others, first)


def inverse_root(degrees: np.ndarray) -> np.ndarray:
    return degrees.sum(axis=1) ** -0.5


def normalise(matrix: csr_array, block: Block) -> csr_array:
    weights = inverse_root(block.source_degrees)[matrix.indices]
    weights *= matrix.data
    weights *= np.repeat(inverse_root(block.destination_degrees), np.diff(matrix.indptr))
    return csr_array((weights, matrix.indices, matrix.indptr), shape=matrix.shape)

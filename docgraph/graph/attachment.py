"""New documents, attached to a stored graph by their own edges. The stored nodes don't change."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from docgraph.graph.assembly import Block, EdgeKind, document_degrees, place, self_loops


def _compact(edges: csr_array) -> tuple[np.ndarray, csr_array]:
    """The columns that have edges, and the matrix with those alone."""
    used = np.zeros(edges.shape[1], bool)
    used[edges.indices] = True
    columns = (np.cumsum(used, dtype=np.int32) - 1)[edges.indices]
    shape = (edges.shape[0], int(used.sum()))
    return np.flatnonzero(used), csr_array((edges.data, columns, edges.indptr), shape=shape)


@dataclass(frozen=True)
class Attachment:
    tfidf: csr_array
    """[new documents, words]"""
    links: csr_array
    """[new documents, stored documents]"""
    stored_degrees: np.ndarray

    def block(self, from_words: bool) -> tuple[np.ndarray, Block]:
        """The stored neighbours, and a block whose sources are the new documents and then those."""
        new, stored_documents = self.links.shape
        documents, links = _compact(self.links)
        words, tfidf = _compact(self.tfidf)
        neighbours = np.concatenate([documents, words + stored_documents]) if from_words else documents
        shape = (new, new + len(neighbours))
        parts = {EdgeKind.SELF: self_loops(shape), EdgeKind.DOCUMENT: place(links, 0, new, shape)}
        if from_words:
            parts[EdgeKind.TFIDF] = place(tfidf, 0, new + len(documents), shape)
        degrees = document_degrees(self.tfidf, self.links)
        silent = np.diff(self.tfidf.indptr) * (not from_words)
        return neighbours, Block(
            parts, np.concatenate([degrees, self.stored_degrees[neighbours]]), degrees, silent
        )

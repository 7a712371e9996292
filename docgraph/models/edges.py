"""A block of the graph on a device: what a layer propagates over."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn import functional

from docgraph.errors import UserError
from docgraph.graph.assembly import Block, EdgeKind, inverse_root, merged, normalise
from docgraph.graph.dgl_bridge import to_dgl_block
from docgraph.graph.similarity import MAX_LISTED_PAIRS
from docgraph.models.sparse import SparseMatrix
from docgraph.tensors import linear


def too_dense(gnn: str = "this GNN") -> UserError:
    return UserError(
        f"{gnn} needs every edge listed, and this threshold joins over {MAX_LISTED_PAIRS:,} pairs of documents; "
        "raise graph.threshold, or choose gcn, sgc or egcn"
    )


class Edges:
    """Typed, weighted edges from source nodes to destination nodes, self-loops included.

    States are [sources, features] going in and [destinations, features] coming out. Tensors with one value
    for each edge share one order, sorted by destination.
    """

    def __init__(self, block: Block, device: torch.device | str = "cpu") -> None:
        self._block, self._device = block, device
        self.destinations, self.sources = block.shape
        self.source_degrees = self._tensor(block.source_degrees)
        """[sources, kinds]: summed raw weights in the whole graph."""
        self.destination_degrees = self._tensor(block.destination_degrees)
        self.silent = self._tensor(block.silent.astype(np.float32))
        """[destinations]: neighbours left out of the sources. Zero unless the layer `ignores_zero_sources`."""
        self._dense = None if block.dense is None else self._tensor(block.dense)
        self._constant: tuple[Tensor, Tensor] | None = None

    @property
    def is_dense(self) -> bool:
        return self._dense is not None

    def propagate(self, states: Tensor) -> Tensor:
        """`D^-1/2 A D^-1/2 X`"""
        total = self._normalised @ states
        if self._dense is None:
            return total
        scale = self._dense_scale
        return total + self._pad(scale * self._dense_product(scale * states[: len(scale)]))

    def propagate_constant(self, states: Tensor) -> Tensor:
        """`propagate`, remembered for as long as the same tensor comes back."""
        if self._constant is None or self._constant[0] is not states:
            self._constant = (states, self.propagate(states))
        return self._constant[1]

    def sum_by_kind(self, states: Tensor) -> dict[EdgeKind, Tensor]:
        """For each kind of edge that is present, the sum of the sources' states times the raw weights."""
        sums = {kind: part @ states for kind, part in self._parts.items()}
        if self._dense is not None:
            sums[EdgeKind.DOCUMENT] = self._pad(self._dense_product(states[: len(self._dense)]))
        return sums

    def sum(self, states: Tensor, weights: Tensor) -> Tensor:
        """The sum of the sources' states under weights of your own, one for each edge."""
        return self._listed.weighted(weights, states)

    def mean(self, states: Tensor) -> Tensor:
        """The plain mean over a node and its neighbours."""
        neighbours = self._listed.row_starts.diff() + self.silent
        return self._unweighted @ states / neighbours[:, None]

    def softmax(self, scores: Tensor, silent_scores: Tensor) -> Tensor:
        """Normalise scores [edges, heads] for each destination. Its silent neighbours all share one score."""
        has_silent = self.silent[:, None] > 0
        silent_scores = torch.where(has_silent, silent_scores, -torch.inf)
        peaks = torch.segment_reduce(
            scores.detach(), "max", offsets=self._listed.row_starts, initial=-torch.inf, unsafe=True
        )
        peaks = torch.maximum(peaks, silent_scores.detach())
        shares = (scores - peaks.index_select(0, self.destination)).exp()
        totals = (self.silent[:, None] * (silent_scores - peaks).exp()).index_add(0, self.destination, shares)
        return shares / totals.index_select(0, self.destination)

    @cached_property
    def source(self) -> Tensor:
        return self._listed.columns.long()

    @cached_property
    def destination(self) -> Tensor:
        return torch.repeat_interleave(self._listed.row_starts.diff().long())

    @property
    def weight(self) -> Tensor:
        """The entries of `D^-1/2 A D^-1/2`."""
        return self._listed.values

    @cached_property
    def kind(self) -> Tensor:
        numbered = {
            kind: csr_array((np.full(part.nnz, kind + 1, np.int8), part.indices, part.indptr), part.shape)
            for kind, part in self._block.parts.items()
        }
        return self._tensor(merged(numbered).data).long() - 1

    @cached_property
    def dgl(self) -> Any:
        """The same edges, in the same order, as a DGL block."""
        return to_dgl_block(self.source, self.destination, self._block.shape)

    @cached_property
    def _normalised(self) -> SparseMatrix:
        return SparseMatrix(normalise(merged(self._block.parts), self._block), self._device)

    @property
    def _listed(self) -> SparseMatrix:
        if self.is_dense:
            raise too_dense()
        return self._normalised

    @cached_property
    def _unweighted(self) -> SparseMatrix:
        return SparseMatrix(merged(self._block.parts).sign(), self._device)

    @cached_property
    def _parts(self) -> dict[EdgeKind, SparseMatrix]:
        return {
            kind: SparseMatrix(part, self._device) for kind, part in self._block.parts.items() if part.nnz
        }

    @cached_property
    def _dense_scale(self) -> Tensor:
        assert self._dense is not None
        return self._tensor(inverse_root(self._block.source_degrees[: len(self._dense)]))[:, None]

    def _dense_product(self, states: Tensor) -> Tensor:
        assert self._dense is not None
        # The block is symmetric, and BLAS is several times faster with a few columns on the left.
        return linear(states.T, self._dense).T.contiguous()

    def _pad(self, states: Tensor) -> Tensor:
        return functional.pad(states, (0, 0, 0, self.destinations - len(states)))

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self._device)

"""Document-document edges, from the cosines of unit vectors. Cosines are taken in fp32, in blocks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import torch
from scipy.sparse import csr_array

from docgraph import progress
from docgraph.errors import UserError
from docgraph.tensors import linear

MAX_LISTED_PAIRS = 5_000_000
MAX_DENSE_DOCUMENTS = 25_000
MAX_LINKS = 100_000_000
_BLOCK_CELLS = 2**24
_TIE_MARGIN = 16
_GROUP = 64

Units: TypeAlias = np.ndarray | csr_array


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)


def mean_cosine(units: np.ndarray) -> float:
    """Over all pairs of different documents: the squared length of the sum, less the diagonal."""
    total, count = units.sum(axis=0, dtype=np.float64), len(units)
    return float((total @ total - np.square(units).sum(dtype=np.float64)) / (count * (count - 1)))


def _blocks(
    queries: np.ndarray, stored: np.ndarray, device: str, upper: bool = False
) -> Iterator[tuple[int, torch.Tensor]]:
    """A first row and its block of cosines. With `upper`, columns start at that row too."""
    rows = max(64, _BLOCK_CELLS // len(stored))
    columns = torch.from_numpy(stored).to(device)
    for start in progress.track(range(0, len(queries), rows), "Comparing documents"):
        block = torch.from_numpy(queries[start : start + rows]).to(device)
        cosines = linear(block, columns[start:] if upper else columns)
        if upper:
            square = cosines[:, : len(block)]
            square.masked_fill_(torch.ones_like(square, dtype=torch.bool).tril_(), -torch.inf)
        yield start, cosines


def _sparse_blocks(queries: csr_array, stored: csr_array) -> Iterator[tuple[int, torch.Tensor]]:
    rows, columns = max(64, _BLOCK_CELLS // 4 // stored.shape[0]), stored.T.tocsr()
    for start in progress.track(range(0, queries.shape[0], rows), "Comparing documents by their words"):
        yield start, torch.from_numpy((queries[start : start + rows] @ columns).toarray())


def _above(cosines: torch.Tensor, floor: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    values = cosines.cpu().numpy()
    cells = np.flatnonzero(values > np.float32(floor))
    rows, columns = np.divmod(cells, values.shape[1])
    return rows.astype(np.int32), columns.astype(np.int32), values.ravel()[cells]


def _symmetric(directed: csr_array) -> csr_array:
    return directed.maximum(directed.T).tocsr()


@dataclass(frozen=True)
class SortedPairs:
    """Every pair above `floor`, most similar first, so that each higher threshold is a prefix."""

    first: np.ndarray
    second: np.ndarray
    cosine: np.ndarray
    floor: np.ndarray

    @classmethod
    def of(cls, units: np.ndarray, device: str = "cpu", limit: int = MAX_LISTED_PAIRS) -> "SortedPairs":
        floor = 0.0
        found: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

        def keep_best() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            nonlocal floor
            first, second, cosine = (np.concatenate(column) for column in zip(*found, strict=True))
            if len(cosine) > limit:
                floor = float(np.partition(cosine, -limit - 1)[-limit - 1])
            kept = cosine > floor
            return first[kept], second[kept], cosine[kept]

        for start, cosines in _blocks(units, units, device, upper=True):
            rows, columns, values = _above(cosines, floor)
            found.append((rows + start, columns + start, values.clip(max=1)))
            if sum(len(values) for *_, values in found) > 2 * limit:
                found = [keep_best()]
        first, second, cosine = keep_best()
        order = np.argsort(-cosine, kind="stable")
        return cls(first[order], second[order], cosine[order], np.array([floor]))

    def lists(self, threshold: float) -> bool:
        return np.float32(threshold) >= self.floor[0]

    def threshold_for(self, pairs: int) -> float:
        """The lowest threshold that lets through no more than this many pairs."""
        return float(self.cosine[pairs] if pairs < len(self.cosine) else self.floor[0])

    def edges(self, threshold: float, documents: int) -> csr_array:
        count = np.count_nonzero(self.cosine > np.float32(threshold))
        pairs = (self.first[:count], self.second[:count])
        return _symmetric(csr_array((self.cosine[:count], pairs), shape=(documents, documents)))


def dense_edges(units: np.ndarray, threshold: float, device: str = "cpu") -> np.ndarray:
    """The whole block [documents, documents], for thresholds that let through too many pairs to list."""
    if len(units) > MAX_DENSE_DOCUMENTS:
        raise UserError(
            f"graph.threshold={threshold} joins over {MAX_LISTED_PAIRS:,} pairs, which is the limit above "
            f"{MAX_DENSE_DOCUMENTS:,} documents; raise it, or use graph.neighbours or graph.edge_budget"
        )
    edges = np.zeros((len(units), len(units)), np.float32)
    for start, cosines in _blocks(units, units, device, upper=True):
        upper = torch.threshold_(cosines, threshold, 0).cpu().numpy()
        edges[start : start + len(upper), start:] = upper
        edges[start:, start : start + len(upper)] += upper.T
    return edges


def links_above(queries: np.ndarray, stored: np.ndarray, threshold: float, device: str = "cpu") -> csr_array:
    """Edges [queries, stored] from new documents to the stored ones that pass the threshold."""
    found = [(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.float32))]
    for start, cosines in _blocks(queries, stored, device):
        rows, columns, values = _above(cosines.clamp_(max=1), threshold)
        found.append((rows + start, columns, values))
        if sum(len(values) for *_, values in found) > MAX_LINKS:
            raise UserError(
                f"a cosine of {threshold:.4g} gives the held-out documents over {MAX_LINKS:,} edges, which is "
                "the limit; raise graph.threshold, or use graph.neighbours"
            )
    rows, columns, values = (np.concatenate(column) for column in zip(*found, strict=True))
    return csr_array((values, (rows, columns)), shape=(len(queries), len(stored)))


def _top_columns(cosines: torch.Tensor, count: int) -> torch.Tensor:
    """Exactly `topk`'s columns, found faster: they lie in the `count` groups with the highest maxima."""
    groups = cosines.shape[1] // _GROUP
    if groups < 4 * count:
        return cosines.topk(count, sorted=False).indices
    grouped = groups * _GROUP
    best_groups = (
        cosines[:, :grouped].unflatten(1, (groups, _GROUP)).amax(2).topk(count, sorted=False).indices
    )
    columns = torch.arange(cosines.shape[1], device=cosines.device)
    members = (best_groups[:, :, None] * _GROUP + columns[:_GROUP]).flatten(1)
    candidates = torch.cat([members, columns[grouped:].expand(len(cosines), -1)], dim=1)
    return candidates.gather(1, cosines.gather(1, candidates).topk(count, sorted=False).indices)


@dataclass(frozen=True)
class Nearest:
    """Each query's nearest stored documents, nearest first, so that each smaller number is a prefix."""

    index: np.ndarray
    cosine: np.ndarray

    @classmethod
    def of(cls, queries: Units | None, stored: Units, count: int, device: str = "cpu") -> "Nearest":
        """With no queries, each stored document's nearest others."""
        among_stored = queries is None
        queries = stored if queries is None else queries
        available = stored.shape[0] - among_stored
        count = min(count, available)
        index, cosine = (np.empty((queries.shape[0], count), kind) for kind in (np.int32, np.float32))
        is_dense = isinstance(stored, np.ndarray)
        for start, cosines in (
            _blocks(queries, stored, device) if is_dense else _sparse_blocks(queries, stored)
        ):
            if among_stored:
                cosines.diagonal(start).fill_(-torch.inf)
            # Duplicates tie. The earlier one wins, whatever else is in the block.
            columns = _top_columns(cosines, min(count + _TIE_MARGIN, available)).sort().values
            values, order = cosines.gather(1, columns).sort(descending=True, stable=True)
            index[start : start + len(values)] = columns.gather(1, order[:, :count]).cpu().numpy()
            cosine[start : start + len(values)] = values[:, :count].cpu().numpy()
        return cls(index, cosine)

    def links(self, count: int, stored: int) -> csr_array:
        index, cosine = self.index[:, :count], self.cosine[:, :count]
        rows, ranks = np.nonzero(cosine > 0)
        pairs = (rows.astype(np.int32), index[rows, ranks])
        return csr_array((cosine[rows, ranks], pairs), shape=(len(index), stored))

    def edges(self, count: int) -> csr_array:
        """Two documents are joined if either is among the other's nearest."""
        return _symmetric(self.links(count, len(self.index)))

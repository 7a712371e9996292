"""Steps behind the edges between documents."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, fields
from functools import partial
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from docgraph.cache.files import read_array, read_sparse, write_arrays, write_json, write_sparse
from docgraph.corpus.splits import Role
from docgraph.errors import UserError
from docgraph.graph import similarity
from docgraph.graph.similarity import Nearest, SortedPairs, Units
from docgraph.pipeline.cell import Cached, Cell
from docgraph.pipeline.encoder_steps import similarity_reader
from docgraph.training.hardware import best_device

_NEAREST_KEPT = 32


@dataclass(frozen=True)
class EdgeSummary:
    pairs: int
    """Unordered pairs of documents that are joined."""
    held_out_links: int
    threshold: float | None
    is_dense: bool
    mean_cosine: float
    same_label_share: float | None
    """Among the joined pairs of training and validation documents."""


def load_units(cell: Cell, held_out: bool = False) -> np.ndarray:
    return similarity.unit(similarity_reader(cell).load_vectors(held_out))


def _sorted_pairs(cell: Cell) -> SortedPairs:
    def build(folder: Path) -> None:
        write_arrays(
            folder, **vars(SortedPairs.of(load_units(cell), best_device(), similarity.MAX_LISTED_PAIRS))
        )

    vectors = similarity_reader(cell).vectors()
    folder = cell.cached(
        "sorted-pairs", 1, build, vectors=vectors, limit=similarity.MAX_LISTED_PAIRS
    ).folder()
    return SortedPairs(*(read_array(folder, field.name) for field in fields(SortedPairs)))


def nearest_step(
    cell: Cell, units: Callable[[bool], Units], source: object, held_out: bool, count: int
) -> Cached:
    """The nearest of the graph's documents, by `units(held_out)`. `source` is the key material for those."""
    count = max(count, _NEAREST_KEPT)

    def build(folder: Path) -> None:
        queries = units(True) if held_out else None
        write_arrays(folder, **vars(Nearest.of(queries, units(False), count, best_device())))

    return cell.cached("neighbours", 1, build, of=source, held_out=held_out, count=count)


def _nearest(cell: Cell, neighbours: int, held_out: bool) -> Nearest:
    source = similarity_reader(cell).vectors().step
    return read_nearest(nearest_step(cell, partial(load_units, cell), source, held_out, neighbours).folder())


def read_nearest(folder: Path) -> Nearest:
    return Nearest(read_array(folder, "index"), read_array(folder, "cosine"))


def _threshold(cell: Cell) -> float | None:
    settings = cell.settings.graph
    if settings.edge_budget is None:
        return settings.threshold
    return _sorted_pairs(cell).threshold_for(round(settings.edge_budget * len(cell.rows()) / 2))


def check_size(cell: Cell) -> None:
    """Refuse too many edges where that is known from the settings alone."""
    settings, documents = cell.settings.graph, len(cell.rows())
    if cell.settings.has_document_edges:
        if min(settings.edge_budget or 0, documents - 1) * documents / 2 > similarity.MAX_LISTED_PAIRS:
            most = 2 * similarity.MAX_LISTED_PAIRS / documents
            raise UserError(
                f"graph.edge_budget is {settings.edge_budget:g}; for {documents:,} documents the limit is {most:.1f}"
            )
        if (settings.neighbours or 0) * documents > similarity.MAX_LINKS:
            most = similarity.MAX_LINKS // documents
            raise UserError(
                f"graph.neighbours is {settings.neighbours}; for {documents:,} documents the limit is {most}"
            )


def load_document_edges(cell: Cell) -> csr_array | np.ndarray:
    documents = len(cell.rows())
    if not cell.settings.has_document_edges:
        return csr_array((documents, documents), dtype=np.float32)
    if neighbours := cell.settings.graph.neighbours:
        return _nearest(cell, neighbours, held_out=False).edges(neighbours)
    threshold, pairs = _threshold(cell), _sorted_pairs(cell)
    assert threshold is not None
    if pairs.lists(threshold):
        return pairs.edges(threshold, documents)
    return similarity.dense_edges(load_units(cell), threshold, best_device())


def load_held_out_links(cell: Cell) -> csr_array:
    shape = (len(cell.rows(held_out=True)), len(cell.rows()))
    if not (cell.settings.has_document_edges and shape[0]):
        return csr_array(shape, dtype=np.float32)
    if neighbours := cell.settings.graph.neighbours:
        return _nearest(cell, neighbours, held_out=True).links(neighbours, shape[1])
    threshold = _threshold(cell)

    def build(folder: Path) -> None:
        assert threshold is not None
        links = similarity.links_above(
            load_units(cell, held_out=True), load_units(cell), threshold, best_device()
        )
        write_sparse(folder, "links", links)

    vectors = similarity_reader(cell).vectors(held_out=True)
    inputs = {"held_out": vectors, "stored": similarity_reader(cell).vectors(), "threshold": threshold}
    return read_sparse(cell.cached("links", 1, build, **inputs).folder(), "links")


def edge_summary(cell: Cell) -> Cached:
    def build(folder: Path) -> None:
        edges = load_document_edges(cell)
        summary = EdgeSummary(
            pairs=int(np.count_nonzero(edges) if isinstance(edges, np.ndarray) else edges.nnz) // 2,
            held_out_links=load_held_out_links(cell).nnz,
            threshold=_threshold(cell),
            is_dense=isinstance(edges, np.ndarray),
            mean_cosine=similarity.mean_cosine(load_units(cell)),
            same_label_share=_same_label_share(cell, edges),
        )
        write_json(folder / "summary.json", asdict(summary))

    inputs = {
        "rule": cell.settings.graph.edge_rule,
        "task": cell.corpus.task_digest,
        "limit": similarity.MAX_LISTED_PAIRS,
    }
    return cell.cached("edge-summary", 1, build, vectors=similarity_reader(cell).vectors(), **inputs)


def load_edge_summary(cell: Cell) -> EdgeSummary | None:
    return EdgeSummary(**edge_summary(cell).json("summary")) if cell.settings.has_document_edges else None


def _same_label_share(cell: Cell, edges: csr_array | np.ndarray) -> float | None:
    corpus, numbers = cell.corpus, dict[frozenset[str], int]()
    known = np.isin(corpus.roles, (Role.TRAIN, Role.VALIDATION))
    labels = np.array(
        [
            numbers.setdefault(frozenset(corpus.labels[row]), len(numbers)) if known[row] else -1
            for row in cell.rows()
        ]
    )
    same = joined = 0
    for start in range(0, len(labels), 512):
        rows, columns = edges[start : start + 512].nonzero()
        first, second = labels[start + rows], labels[columns]
        both = (first >= 0) & (second >= 0)
        same += int((both & (first == second)).sum())
        joined += int(both.sum())
    return same / joined if joined else None

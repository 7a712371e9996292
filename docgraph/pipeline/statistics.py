"""The figures that describe a cell's corpus and graph."""

from typing import Any

from docgraph.pipeline.cell import Cell
from docgraph.pipeline.edge_steps import load_edge_summary
from docgraph.pipeline.word_steps import text_graph


def graph_statistics(cell: Cell) -> dict[str, Any]:
    """PPMI edges are counted in both directions, TF-IDF edges in one, and document edges as pairs."""
    summary = load_edge_summary(cell)
    return text_graph(cell).json("statistics") | {
        "document_edges": summary.pairs if summary else 0,
        "mean_cosine": summary.mean_cosine if summary else None,
        "same_label_share": summary.same_label_share if summary else None,
    }

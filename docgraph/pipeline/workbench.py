"""A cell's classifier, set up on its graph from the cached steps."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from docgraph import progress
from docgraph.cache.files import read_array, write_arrays
from docgraph.corpus.splits import Role
from docgraph.graph.assembly import Graph
from docgraph.graph.attachment import Attachment
from docgraph.graph.tfidf import tfidf_edges
from docgraph.inference.attached import NewDocuments
from docgraph.models.edges import Edges
from docgraph.models.fusion import Classifier, Sizes
from docgraph.models.weights import load_weights
from docgraph.pipeline import edge_steps, encoder_steps, word_steps
from docgraph.pipeline.cell import Cached, Cell
from docgraph.training.hardware import best_device
from docgraph.training.recipes import Audience, GraphModel

_RANGE_BATCH = 256


def load_graph(cell: Cell) -> Graph:
    return word_steps.load_graph(cell, edge_steps.load_document_edges(cell))


def graph_identity(cell: Cell) -> list[object]:
    """Key material for the graph. Thresholds that let through the same edges get the same."""
    identity: list[object] = [word_steps.text_graph(cell).step]
    summary = edge_steps.load_edge_summary(cell)
    if summary and (summary.pairs or summary.held_out_links):
        chosen = cell.settings.graph.neighbours or [summary.pairs, summary.held_out_links]
        identity += [encoder_steps.similarity_reader(cell).vectors().step, chosen]
    return identity


def feature_scale(cell: Cell) -> Cached:
    """1 / the range, over the training documents, of each column of `Â^K`. No such matrix is kept."""
    layers = cell.settings.model.layers

    def build(folder: Path) -> None:
        graph, device = load_graph(cell), best_device()
        first, later = (Edges(graph.block(from_words, to_words=True), device) for from_words in (False, True))
        least, most = (torch.full((first.destinations,), bound, device=device) for bound in (torch.inf, 0.0))
        batches = torch.from_numpy(cell.positions(Role.TRAIN)[1]).to(device).split(_RANGE_BATCH)
        for rows in progress.track(batches, "Scaling features"):
            columns = first.propagate((torch.arange(graph.documents, device=device)[:, None] == rows).float())
            for _ in range(layers - 1):
                columns = later.propagate(columns)
            least, most = least.minimum(columns.amin(dim=1)), most.maximum(columns.amax(dim=1))
        write_arrays(folder, scale=torch.where(most > least, 1 / (most - least), 0).cpu().numpy())

    return cell.cached(
        "feature-scale", 1, build, graph=graph_identity(cell), split=cell.corpus.split_digest, layers=layers
    )


class Workbench:
    def __init__(self, cell: Cell) -> None:
        """The classifier is left as training starts it: a seeded GNN, beside a head that is already fitted."""
        settings, corpus = cell.settings, cell.corpus
        self.cell, self.device = cell, best_device()
        inputs = encoder_steps.load_inputs(cell)
        self.graph = graph = load_graph(cell) if settings.model.has_gnn else None
        nodes = (graph.documents, graph.words) if graph else ()
        sizes = Sizes(len(corpus.classes), corpus.multi_label, inputs.shape[1], *nodes)
        vectors = torch.from_numpy(inputs) if isinstance(inputs, np.ndarray) else torch.empty(0)
        torch.manual_seed(settings.seed)
        classifier = Classifier(
            settings.model, sizes, cell.resolved.plugin, constant_inputs=not settings.is_joint
        )
        if classifier.head:
            load_weights(classifier.head, encoder_steps.head(cell).folder() / encoder_steps.HEAD_FILE)
        edges = []
        if classifier.gnn and graph:
            edges = classifier.gnn.stack.edges(graph, self.device)
            classifier.gnn.features.fit(vectors)
            if settings.model.min_max_scaling:
                classifier.gnn.features.row_scale = torch.tensor(
                    read_array(feature_scale(cell).folder(), "scale")
                )[:, None]
        self.model = GraphModel(classifier.to(self.device), vectors.to(self.device), edges)

    def positions(self, role: Role) -> Tensor:
        return torch.from_numpy(self.cell.positions(role)[1]).to(self.device)

    def audience(self, role: Role, held_out_vectors: np.ndarray | None = None) -> Audience:
        """`held_out_vectors` replace the cached ones, once a trial has changed the encoder."""
        cell = self.cell
        held_out, positions = cell.positions(role)
        if not held_out and not cell.settings.model.is_lexical:
            return self.positions(role)
        inputs = (
            encoder_steps.load_inputs_of(cell, role)
            if held_out_vectors is None
            else held_out_vectors[positions]
        )
        attachment = None
        if self.graph:
            counts = word_steps.load_tokens(cell, held_out).counts()[positions]
            to_words = tfidf_edges(counts, word_steps.load_idf(cell), cell.settings.graph.tfidf)
            attachment = Attachment(
                to_words, edge_steps.load_held_out_links(cell)[positions], self.graph.degrees
            )
        return NewDocuments.prepare(self.model.classifier, inputs, attachment, self.device)

"""The classifier: `Z = λ softmax(gnn(X, A)) + (1 - λ) softmax(W X)` (Lin et al. 2021).

Log-probabilities are [rows, classes]. For multi-label data they are [rows, classes, 2], a softmax over
"no" and "yes" for each class, which is a sigmoid; so one loss and one mixture serve both.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from docgraph.models.catalogue import Plugin, layer_class
from docgraph.models.edges import Edges
from docgraph.models.features import NodeFeatures
from docgraph.models.propagation import AttachedEdges, Stack
from docgraph.models.sparse import SparseMatrix
from docgraph.settings import ModelSettings
from docgraph.tensors import Linear


def log_probabilities(logits: Tensor, multi_label: bool) -> Tensor:
    return (torch.stack([torch.zeros_like(logits), logits], dim=-1) if multi_label else logits).log_softmax(
        -1
    )


def cross_entropy(scores: Tensor, targets: Tensor) -> Tensor:
    return -scores.gather(-1, targets[..., None].long()).mean()


@dataclass(frozen=True)
class Sizes:
    classes: int
    multi_label: bool
    inputs: int
    """The width of a document's vector, or the number of TF-IDF features."""
    documents: int = 0
    words: int = 0


@dataclass(frozen=True)
class Scores:
    mixture: Tensor
    branches: list[Tensor]

    def loss(self, targets: Tensor, kind: str) -> Tensor:
        """The mixture's loss alone sends the GNN almost no gradient where the head is already right."""
        terms = [self.mixture] if kind == "mixture" or len(self.branches) == 1 else self.branches
        if kind == "both" and len(self.branches) > 1:
            terms = [self.mixture, *terms]
        return torch.stack([cross_entropy(term, targets) for term in terms]).sum()


class GraphBranch(nn.Module):
    def __init__(self, settings: ModelSettings, sizes: Sizes, plugin: Plugin | None, constant: bool) -> None:
        super().__init__()
        self.stack = Stack(layer_class(settings.gnn, plugin), settings, sizes.inputs, sizes.classes, constant)
        self.features = NodeFeatures(self.stack, sizes.inputs, sizes.documents, sizes.words)


class Classifier(nn.Module):
    def __init__(
        self,
        settings: ModelSettings,
        sizes: Sizes,
        plugin: Plugin | None = None,
        constant_inputs: bool = False,
    ) -> None:
        super().__init__()
        self.settings, self.sizes = settings, sizes
        self.head = Linear(sizes.inputs, sizes.classes) if settings.has_head else None
        if self.head and settings.is_lexical:  # column by column, as a sparse product reads it
            self.head.weight.data = self.head.weight.data.T.contiguous().T
        self.gnn = GraphBranch(settings, sizes, plugin, constant_inputs) if settings.has_gnn else None

    def forward(self, vectors: Tensor, edges: Sequence[Edges], rows: Tensor) -> Scores:
        """Score some of the graph's documents, given the vectors of them all."""
        from_graph = (
            self.gnn.stack(self.gnn.features(vectors), edges).index_select(0, rows) if self.gnn else None
        )
        return self._mix(self.head(vectors).index_select(0, rows) if self.head else None, from_graph)

    def states(self, vectors: Tensor, edges: Sequence[Edges]) -> list[Tensor]:
        return self.gnn.stack.states(self.gnn.features(vectors), edges) if self.gnn else []

    def forward_new(
        self,
        inputs: Tensor | SparseMatrix,
        stored: Sequence[Tensor] = (),
        attached: Sequence[AttachedEdges] = (),
    ) -> Scores:
        """Score documents that aren't in the graph, given the `states` of the nodes that are."""
        if isinstance(inputs, SparseMatrix):
            assert self.head is not None
            return self._mix(inputs @ self.head.weight.T + self.head.bias, None)
        from_graph = (
            self.gnn.stack.forward_new(self.gnn.features.of_new(inputs), stored, attached)
            if self.gnn
            else None
        )
        return self._mix(self.head(inputs) if self.head else None, from_graph)

    def _mix(self, from_head: Tensor | None, from_graph: Tensor | None) -> Scores:
        logits = [branch for branch in (from_head, from_graph) if branch is not None]
        branches = [log_probabilities(branch, self.sizes.multi_label) for branch in logits]
        if len(branches) == 1:
            return Scores(branches[0], branches)
        share = self.settings.gnn_weight
        return Scores(
            torch.logaddexp(branches[0] + math.log1p(-share), branches[1] + math.log(share)), branches
        )

"""The states that enter a GNN, for each value of `model.features`."""

import torch
from torch import Tensor, nn

from docgraph.models.dropout import dropout
from docgraph.models.propagation import Stack
from docgraph.tensors import Linear


def centre_and_scale(vectors: Tensor) -> tuple[Tensor, Tensor]:
    """The mean, and one deviation for all dimensions, since some encoders have constant ones."""
    mean = vectors.mean(dim=0)
    return mean, (vectors - mean).square().mean().sqrt().clamp(min=1e-6)


class NodeFeatures(nn.Module):
    mean: Tensor
    deviation: Tensor
    row_scale: Tensor

    def __init__(self, stack: Stack, vector_width: int, documents: int, words: int) -> None:
        super().__init__()
        self.settings, self.width = stack.settings, stack.input_width
        self._drops_rows = self.settings.features == "one_hot" and not stack.layer.is_linear
        rows = {"encoder": 0, "encoder_words": words, "one_hot": documents + words}[self.settings.features]
        # One-hot features times a weight matrix are that matrix's rows.
        self.table = nn.Parameter(torch.zeros(rows, self.width))
        if rows and not stack.layer.is_linear:
            nn.init.xavier_uniform_(self.table)
        has_both = self.settings.features == "encoder_words"
        self.project = Linear(vector_width, self.width, bias=False) if has_both else nn.Identity()
        self.register_buffer("mean", torch.zeros(vector_width))
        self.register_buffer("deviation", torch.ones(()))
        self.register_buffer("row_scale", torch.ones(rows, 1))
        self._standardised: tuple[Tensor, Tensor] | None = None

    def fit(self, vectors: Tensor) -> None:
        if self.settings.standardise and self.settings.features != "one_hot":
            self.mean, self.deviation = centre_and_scale(vectors)

    def forward(self, vectors: Tensor) -> Tensor:
        """The states of the graph's documents, followed by the words' unless those are zero."""
        if self.settings.features == "one_hot":
            kept = dropout(self.row_scale, self.settings.dropout, self.training and self._drops_rows)
            return self.table * kept
        if self._standardised is None or self._standardised[0] is not vectors:
            self._standardised = (vectors, self._standardise(vectors))
        documents = self.project(self._standardised[1])
        return torch.cat([documents, self.table]) if len(self.table) else documents

    def of_new(self, vectors: Tensor) -> Tensor:
        """A new document has no row in the table, so one-hot features give it zeros."""
        if self.settings.features == "one_hot":
            return vectors.new_zeros(len(vectors), self.width)
        return self.project(self._standardise(vectors))

    def _standardise(self, vectors: Tensor) -> Tensor:
        return (vectors - self.mean) / self.deviation if self.settings.standardise else vectors

"""Scoring documents that are not in the graph: held-out rows in a trial, and new text in a saved model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from docgraph.graph.attachment import Attachment
from docgraph.models.fusion import Classifier
from docgraph.models.propagation import AttachedEdges
from docgraph.models.sparse import SparseMatrix


@dataclass(frozen=True)
class NewDocuments:
    inputs: Tensor | SparseMatrix
    edges: Sequence[AttachedEdges]

    @classmethod
    def prepare(
        cls,
        classifier: Classifier,
        inputs: np.ndarray | csr_array,
        attachment: Attachment | None,
        device: str,
    ) -> "NewDocuments":
        edges = classifier.gnn.stack.attach(attachment, device) if classifier.gnn and attachment else []
        if isinstance(inputs, np.ndarray):
            return cls(torch.from_numpy(inputs).to(device), edges)
        return cls(SparseMatrix(inputs, device), edges)

    def score(self, classifier: Classifier, states: Sequence[Tensor]) -> Tensor:
        return classifier.forward_new(self.inputs, states, self.edges).mixture

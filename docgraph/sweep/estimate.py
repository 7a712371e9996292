"""What cells will cost: operations counted from sizes, over rates that are measured on this hardware."""

import math
import time
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import csr_array

from docgraph.corpus.corpus import Corpus
from docgraph.corpus.splits import Role
from docgraph.graph.similarity import MAX_LISTED_PAIRS
from docgraph.models.hub import Checkpoint
from docgraph.models.sparse import SparseMatrix
from docgraph.pipeline.cell import Resolved
from docgraph.settings import Settings
from docgraph.settings.schema import EncoderSettings
from docgraph.tensors import linear
from docgraph.training.finetune import finetune_epochs
from docgraph.training.hardware import best_device

_ENCODER_EFFICIENCY = 0.65  # the share of a transformer's time that goes to its matrix products
_TOKENS_PER_WORD = 1.25
_DENSE_BELOW = 0.8  # a threshold under this is taken to join nearly all pairs
_PROCESS_MEMORY = 5e8
_LOAD_SECONDS = 5
_WORDS_AS_WIDTH = 1000  # comparing two documents by TF-IDF costs about what vectors this wide do


@dataclass(frozen=True)
class Rates:
    """Operations a second."""

    products: dict[str, float]
    sparse: float
    elementwise: float

    @classmethod
    def measure(cls) -> "Rates":
        device = best_device()
        side = 4096 if device == "cuda" else 768

        def rate(operations: float, work: Callable[[], torch.Tensor]) -> float:
            best = math.inf
            for _ in range(3):
                started = time.perf_counter()
                float(work()[0, 0])  # reading a value waits for the device
                best = min(best, time.perf_counter() - started)
            return operations / best

        def product_rate(kind: torch.dtype) -> float:
            square = torch.ones(side, side, dtype=kind, device=device)
            return rate(2 * side**3, lambda: linear(square, square))

        nodes, each = 20 * side, 16
        columns = np.random.default_rng(0).integers(nodes, size=nodes * each)
        edges = SparseMatrix(
            csr_array((np.ones(len(columns)), columns, np.arange(nodes + 1) * each), (nodes, nodes)), device
        )
        states = torch.ones(nodes, 200, device=device)
        return cls(
            {"fp32": product_rate(torch.float32), "bf16": product_rate(torch.bfloat16)},
            rate(len(columns) * 200, lambda: edges @ states),
            rate(states.numel(), lambda: states * 2),
        )


@dataclass(frozen=True, eq=False)
class Shape:
    documents: int
    train: int
    classes: int
    lengths: np.ndarray
    """Words in each of a sample of the documents."""

    @classmethod
    def of(cls, corpus: Corpus) -> "Shape":
        sample = corpus.texts[:: max(1, len(corpus.texts) // 1000)]
        lengths = np.array([max(len(text.split()), len(text) / 8) for text in sample])
        return cls(len(corpus.texts), len(corpus.rows(Role.TRAIN)), len(corpus.classes), lengths)

    @classmethod
    def published(cls, documents: int, words: int, classes: int) -> "Shape":
        return cls(documents, int(0.6 * documents), classes, np.array([1.5 * words / documents]))

    @property
    def words(self) -> float:
        return self.documents * float(self.lengths.mean())

    def tokens(self, reader: EncoderSettings) -> float:
        """That are read of a document, on average."""
        kept = 0.8 if reader.text == "cleaned" else 1
        return float(
            np.minimum(kept * _TOKENS_PER_WORD * self.lengths + 2, reader.max_tokens * reader.chunks).mean()
        )


@dataclass(frozen=True)
class Cost:
    seconds: float = 0
    memory: float = 0
    disk: float = 0

    @classmethod
    def total(cls, costs: Iterable["Cost"]) -> "Cost":
        seconds, memory, disk = zip(
            (0.0, 0.0, 0.0), *((cost.seconds, cost.memory, cost.disk) for cost in costs), strict=True
        )
        return cls(sum(seconds), max(memory), sum(disk))


@dataclass(frozen=True)
class Estimator:
    shape: Shape
    rates: Rates

    def shared(self, settings: Settings, resolved: Resolved) -> dict[Hashable, Cost]:
        """The shared steps, under keys that are equal where cells share them."""
        shape, costs = self.shape, dict[Hashable, Cost]()
        readers = [
            (settings.encoder, resolved.encoder, settings.is_finetuned),
            (settings.similarity, resolved.similarity, False),
        ]
        for reader, checkpoint, is_finetuned in readers:
            if checkpoint is None:
                continue
            seconds = shape.documents * self._encoding(checkpoint, reader, settings.precision)
            if settings.data.scoring == "inductive":
                seconds += (shape.documents - shape.train) * self._encoding(checkpoint, reader, "fp32")
            size = 4 * shape.documents * checkpoint.width
            costs[reader, is_finetuned and settings.finetune] = Cost(
                seconds + _LOAD_SECONDS, _PROCESS_MEMORY + 2 * _weights(checkpoint) + 3 * size, size
            )
            if is_finetuned:
                one_piece = reader.model_copy(update={"chunks": 1})
                tuning = self._training(
                    checkpoint,
                    one_piece,
                    settings.precision,
                    settings.finetune.batch_size,
                    settings.finetune.frozen_layers,
                )
                seconds = finetune_epochs(settings.finetune, shape.train) * shape.train * tuning.seconds
                costs["fine-tuning", reader, settings.finetune] = Cost(
                    seconds, tuning.memory, _weights(checkpoint)
                )
        if resolved.similarity:
            seconds = 2 * shape.documents**2 * resolved.similarity.width / self.rates.products["fp32"]
            costs["cosines", settings.similarity] = Cost(
                1.5 * seconds, 0, 12 * min(MAX_LISTED_PAIRS, shape.documents**2)
            )
        for kind in settings.neighbour_shares:
            width = resolved.encoder.width if resolved.encoder and kind == "encoder" else _WORDS_AS_WIDTH
            seconds = 3 * shape.documents**2 * width / self.rates.products["fp32"]
            costs["neighbours", settings.words if kind == "words" else settings.encoder] = Cost(seconds)
        costs["words", settings.words] = Cost(
            1 + shape.words / 1e6, _PROCESS_MEMORY + 40 * shape.words, 10 * shape.words
        )
        return costs

    def trial(self, settings: Settings, resolved: Resolved) -> Cost:
        shape, rates, model, graph = self.shape, self.rates, settings.model, settings.graph
        if not model.has_gnn:
            fits = (1 + settings.labels.self_training) * (1 + settings.labels.refit)
            width = resolved.encoder.width if resolved.encoder else 0
            seconds = fits * (1 + shape.train * shape.classes / 1e5)
            return Cost(seconds, _PROCESS_MEMORY + 60 * shape.documents * width * model.is_lexical)
        nodes = shape.documents + 12 * math.sqrt(shape.words)
        inputs = resolved.encoder.width if resolved.encoder and model.features != "one_hot" else 0
        width = {"gat": model.heads * model.hidden, "sgc": shape.classes}.get(model.gnn, model.hidden)
        edges = 0.4 * shape.words + 2 * shape.documents * (graph.neighbours or graph.edge_budget or 0)
        edges += 4 * shape.words * (model.features != "encoder" or model.layers > 2)
        dense = shape.documents**2 * (graph.threshold is not None and graph.threshold < _DENSE_BELOW)
        seconds = (model.layers - 1 or 1) * (
            2 * (shape.documents * inputs * width + dense * shape.classes) / rates.products["fp32"]
            + edges * (width + shape.classes) / rates.sparse
            + (8 * nodes * width + dense) / rates.elementwise
        )
        memory = _PROCESS_MEMORY + 4 * (dense + 3 * shape.documents * inputs + 8 * nodes * width) + 40 * edges
        disk = 4 * (
            width * (inputs + nodes * (model.features != "encoder")) + shape.documents * shape.classes
        )
        # Early stopping usually ends a trial within a few times its patience.
        if not (settings.is_joint and resolved.encoder):
            passes = 50 if settings.train.optimizer == "lbfgs" else 3
            return Cost(min(settings.epochs, 4 * settings.patience) * passes * seconds, memory, disk)
        tuning = self._training(
            resolved.encoder, settings.encoder, settings.precision, settings.train.batch_size
        )
        epoch = shape.documents * (4 / 3 * tuning.seconds + 3 * seconds / settings.train.batch_size)
        return Cost(min(settings.epochs, 2 * settings.patience) * epoch, memory + tuning.memory, disk)

    def _encoding(self, checkpoint: Checkpoint, reader: EncoderSettings, precision: str) -> float:
        operations = 24 * checkpoint.depth * checkpoint.width**2 * self.shape.tokens(reader)
        return operations / (_ENCODER_EFFICIENCY * self.rates.products[precision])

    def _training(
        self,
        checkpoint: Checkpoint,
        reader: EncoderSettings,
        precision: str,
        batch_size: int,
        frozen: int = 0,
    ) -> Cost:
        """Seconds for one document, and the memory of a step."""
        trained = max(1, checkpoint.depth - frozen) / checkpoint.depth
        update = 3 * trained * _weights(checkpoint) / self.rates.elementwise / batch_size
        states = 60 * trained * checkpoint.depth * checkpoint.width * batch_size * self.shape.tokens(reader)
        seconds = (1 + 2 * trained) * self._encoding(checkpoint, reader, precision) + update
        return Cost(seconds, _PROCESS_MEMORY + 6 * _weights(checkpoint) + states)


def _weights(checkpoint: Checkpoint) -> float:
    """In bytes."""
    return 4 * checkpoint.width * (12 * checkpoint.depth * checkpoint.width + checkpoint.vocabulary_size)

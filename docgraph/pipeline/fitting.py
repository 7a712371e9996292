"""Training one cell's classifier by its recipe."""

from functools import cache
from pathlib import Path

import numpy as np
import torch

from docgraph.cache.files import write_arrays
from docgraph.corpus.splits import Role
from docgraph.models.encoder import Encoder
from docgraph.models.weights import CLASSIFIER_FILE, load_weights, save_weights
from docgraph.pipeline import encoder_steps
from docgraph.pipeline.cell import Cell
from docgraph.pipeline.labelling import Labelling, Scores
from docgraph.pipeline.workbench import Workbench
from docgraph.training.checkpoints import Checkpoints
from docgraph.training.recipes import FullBatch, Joint
from docgraph.training.trainer import History, OnEpoch, fit


class Training:
    """`fit` or `adopt` comes first, then `label`, then `save`."""

    def __init__(self, cell: Cell) -> None:
        self._cell, self._bench = cell, Workbench(cell)
        self._encoder: Encoder | None = None
        self._held_out_vectors: np.ndarray | None = None
        self._smoothed: np.ndarray | None = None

    def fit(self, on_epoch: OnEpoch | None, checkpoints: Checkpoints) -> History:
        cell, settings = self._cell, self._cell.settings
        if not settings.model.has_gnn:
            return (
                History(**encoder_steps.finetuned(cell).json("history"))
                if settings.has_finetuned_head
                else History()
            )
        recipe, validation = self._recipe(), cell.corpus.targets(Role.VALIDATION)
        torch.manual_seed(settings.seed)  # again, since a step built above may have drawn numbers
        limits = settings.epochs, settings.patience
        history = fit(
            recipe, validation, settings.metric, *limits, on_epoch=on_epoch, checkpoints=checkpoints
        )
        if (encoder := self._encoder) and cell.is_inductive:
            encoder.precision, texts = "fp32", encoder_steps.model_reader(cell).texts(held_out=True)
            self._held_out_vectors = encoder.encode(encoder.tokenise(texts)).cpu().numpy()
        return history

    def adopt(self, weights: Path) -> None:
        load_weights(self._bench.model.classifier, weights / CLASSIFIER_FILE)

    def label(self) -> Scores:
        bench, score = self._bench, self._bench.model.scorer()
        audience = cache(lambda role: bench.audience(role, self._held_out_vectors))
        labelling = Labelling(self._cell, bench.model.classifier, lambda role: score(audience(role)).cpu())
        scores = labelling.run()
        self._smoothed = labelling.smoothed
        return scores

    def save(self, folder: Path) -> None:
        save_weights(self._bench.model.classifier, folder / CLASSIFIER_FILE)
        if self._smoothed is not None:
            write_arrays(folder, smoothed=self._smoothed)
        if self._encoder:
            self._encoder.save(folder / "encoder")
            write_arrays(folder, vectors=self._bench.model.vectors.cpu().numpy())
        if self._held_out_vectors is not None:
            write_arrays(folder, held_out_vectors=self._held_out_vectors)

    def _recipe(self) -> FullBatch:
        cell, bench, settings = self._cell, self._bench, self._cell.settings
        rows, targets = bench.positions(Role.TRAIN), torch.from_numpy(cell.corpus.targets(Role.TRAIN))
        task = bench.model, rows, targets.to(bench.device), bench.audience(Role.VALIDATION), settings.train
        if not settings.is_joint:
            return FullBatch(*task)
        reader = encoder_steps.model_reader(cell)
        self._encoder = encoder = reader.load(settings.precision)
        texts = encoder.tokenise(reader.texts(held_out=False))
        return Joint(*task, encoder, texts, reader.tokens(encoder, Role.VALIDATION))

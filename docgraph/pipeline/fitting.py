"""Training one cell's classifier by its recipe."""

from pathlib import Path

import torch

from docgraph.cache.files import write_arrays
from docgraph.corpus.splits import Role
from docgraph.inference.member import save_weights
from docgraph.pipeline import encoder_steps
from docgraph.pipeline.cell import Cell
from docgraph.pipeline.labelling import Labelling
from docgraph.pipeline.workbench import Workbench
from docgraph.training.checkpoints import Checkpoints
from docgraph.training.recipes import FullBatch, Joint
from docgraph.training.trainer import History, OnEpoch, fit

WEIGHTS_FILE = "classifier.safetensors"


class Training:
    def __init__(self, cell: Cell, on_epoch: OnEpoch | None, checkpoints: Checkpoints) -> None:
        settings, corpus = cell.settings, cell.corpus
        self.bench = bench = Workbench(cell)
        self.encoder, self.held_out_vectors, self.history = None, None, History()
        self.labelling = Labelling(cell, bench.model.classifier, self._score)
        if not settings.model.has_gnn:
            if settings.has_finetuned_head:
                self.history = History(**encoder_steps.finetuned(cell).json("history"))
            return
        targets = torch.from_numpy(corpus.targets(Role.TRAIN)).to(bench.device)
        task = (
            bench.model,
            bench.positions(Role.TRAIN),
            targets,
            bench.audience(Role.VALIDATION),
            settings.train,
        )
        if settings.is_joint:
            reader = encoder_steps.model_reader(cell)
            self.encoder = encoder = reader.load(settings.precision)
            texts = encoder.tokenise(reader.texts(held_out=False))
            recipe: FullBatch = Joint(*task, encoder, texts, reader.tokens(encoder, Role.VALIDATION))
        else:
            recipe = FullBatch(*task)
        torch.manual_seed(settings.seed)  # again, since a step built above may have drawn numbers
        validation = corpus.targets(Role.VALIDATION)
        self.history = fit(
            recipe,
            validation,
            settings.metric,
            settings.epochs,
            settings.patience,
            on_epoch=on_epoch,
            checkpoints=checkpoints,
        )
        if self.encoder and cell.is_inductive:
            encoder.precision = "fp32"
            self.held_out_vectors = (
                encoder.encode(encoder.tokenise(reader.texts(held_out=True))).cpu().numpy()
            )

    def _score(self, role: Role) -> torch.Tensor:
        return self.bench.model.score(self.bench.audience(role, self.held_out_vectors)).cpu()

    def save(self, folder: Path) -> None:
        save_weights(self.bench.model.classifier, folder / WEIGHTS_FILE)
        if self.labelling.smoothed is not None:
            write_arrays(folder, smoothed=self.labelling.smoothed)
        if self.encoder:
            self.encoder.save(folder / "encoder")
            write_arrays(folder, vectors=self.bench.model.vectors.cpu().numpy())
        if self.held_out_vectors is not None:
            write_arrays(folder, held_out_vectors=self.held_out_vectors)

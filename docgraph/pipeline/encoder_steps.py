"""Steps that run an encoder: fine-tuning, document vectors, and the linear head."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array

from docgraph import progress
from docgraph.cache.files import read_array, write_arrays, write_json
from docgraph.corpus.splits import Role
from docgraph.models.encoder import Encoder
from docgraph.models.hub import Checkpoint
from docgraph.models.lexicon import joined
from docgraph.models.weights import save_weights
from docgraph.pipeline import word_steps
from docgraph.pipeline.cell import Cached, Cell
from docgraph.settings.schema import EncoderSettings
from docgraph.training.checkpoints import Checkpoints
from docgraph.training.finetune import Finetune
from docgraph.training.hardware import best_device
from docgraph.training.trainer import fit

HEAD_FILE = "head.safetensors"


@dataclass(frozen=True)
class Reader:
    """An encoder, pretrained or fine-tuned, with the way it reads a cell's texts."""

    cell: Cell
    settings: EncoderSettings
    checkpoint: Checkpoint
    is_finetuned: bool = False

    @property
    def pooling(self) -> str:
        return self.checkpoint.pooling if self.settings.pooling == "auto" else self.settings.pooling

    @property
    def identity(self) -> list[Any]:
        if self.is_finetuned:
            return [finetuned(self.cell).step]
        text = word_steps.words(self.cell).step if self.settings.text == "cleaned" else "raw"
        return [
            self.checkpoint.revision,
            self.pooling,
            *[self.settings.max_tokens] * self.settings.chunks,
            text,
        ]

    def load(self, precision: str, folder: Path | None = None) -> Encoder:
        if folder is None:
            folder = (
                finetuned(self.cell).folder() / "encoder" if self.is_finetuned else self.checkpoint.folder()
            )
        encoder = Encoder(folder, self.pooling, self.settings.max_tokens, precision, self.settings.chunks)
        return encoder.to(best_device())

    def texts(self, held_out: bool) -> list[str]:
        if self.settings.text == "raw":
            return word_steps.raw_texts(self.cell, held_out)
        return word_steps.load_vocabulary(self.cell).decode(word_steps.load_tokens(self.cell, held_out))

    def tokens(self, encoder: Encoder, role: Role) -> list[np.ndarray]:
        held_out, positions = self.cell.positions(role)
        texts = self.texts(held_out)
        return encoder.tokenise([texts[position] for position in positions])

    def vectors(self, held_out: bool = False) -> Cached:
        # Held-out rows stand for new text, which a saved model scores in fp32.
        precision = "fp32" if held_out else self.cell.settings.precision

        def build(folder: Path) -> None:
            encoder, label = (
                self.load(precision),
                f"{self.cell.corpus.name}: encoding with {self.settings.name}",
            )
            write_arrays(
                folder, vectors=encoder.encode(encoder.tokenise(self.texts(held_out)), label).cpu().numpy()
            )

        inputs = {"texts": self.cell.graph_texts, "held_out": held_out, "precision": precision}
        return self.cell.cached("vectors", 1, build, encoder=self.identity, **inputs)

    def version(self) -> str | None:
        """Key material for what is made of the stored vectors, which change if fine-tuning is repeated."""
        return self.cell.store.fingerprint(self.vectors().step) if self.is_finetuned else None

    def load_vectors(self, held_out: bool = False) -> np.ndarray:
        return read_array(self.vectors(held_out).folder(), "vectors")


def model_reader(cell: Cell) -> Reader:
    assert cell.resolved.encoder is not None
    return Reader(cell, cell.settings.encoder, cell.resolved.encoder, cell.settings.is_finetuned)


def similarity_reader(cell: Cell) -> Reader:
    assert cell.resolved.similarity is not None
    return Reader(cell, cell.settings.similarity, cell.resolved.similarity)


def finetuned(cell: Cell) -> Cached:
    settings, corpus = cell.settings, cell.corpus
    assert cell.resolved.encoder is not None
    pretrained = Reader(cell, settings.encoder, cell.resolved.encoder)

    def build(folder: Path) -> None:
        encoder = pretrained.load(settings.precision)
        train, validation = (pretrained.tokens(encoder, role) for role in (Role.TRAIN, Role.VALIDATION))
        targets = torch.from_numpy(corpus.targets(Role.TRAIN)).to(best_device())
        torch.manual_seed(settings.finetune.seed)
        recipe = Finetune(encoder, len(corpus.classes), train, targets, validation, settings.finetune)
        label = f"{corpus.name}: fine-tuning {settings.encoder.name}"
        history = fit(
            recipe,
            corpus.targets(Role.VALIDATION),
            settings.metric,
            recipe.epochs,
            settings.finetune.patience,
            label,
            lambda epoch, metrics: progress.say(
                f"{label}, epoch {epoch}: validation {metrics[f'val_{settings.metric}']:.2%}"
            ),
            Checkpoints(cell.store, finetuned(cell).step, corpus.name),
        )
        # The vectors of an earlier fine-tuning, which this one need not repeat exactly.
        for held_out in (False, True):
            cell.store.remove(model_reader(cell).vectors(held_out).step)
        encoder.save(folder / "encoder")
        save_weights(recipe.head, folder / HEAD_FILE)
        write_json(folder / "history.json", asdict(history))

    how = [settings.finetune, settings.metric, settings.precision]
    return cell.cached("encoder", 1, build, start=pretrained.identity, task=corpus.task_digest, how=how)


def load_inputs(
    cell: Cell, held_out: bool = False, positions: np.ndarray | slice = slice(None)
) -> np.ndarray | csr_array:
    """What the classifier reads of each document: TF-IDF, the encoder's vector, both, or nothing."""
    model = cell.settings.model
    words = word_steps.load_lexical_features(cell, held_out)[positions] if model.is_lexical else None
    if not model.uses_encoder:
        return np.zeros((len(cell.rows(held_out)[positions]), 0), np.float32) if words is None else words
    vectors = model_reader(cell).load_vectors(held_out)[positions]
    return vectors if words is None else joined(vectors, words)


def load_inputs_of(cell: Cell, role: Role) -> np.ndarray | csr_array:
    return load_inputs(cell, *cell.positions(role))


def head(cell: Cell) -> Cached:
    """The head that a trial starts from: fine-tuning's own, or else a linear probe."""
    if cell.settings.has_finetuned_head:
        return finetuned(cell)
    model, corpus = cell.settings.model, cell.corpus

    def build(folder: Path) -> None:
        from docgraph.training.linear import Solver, fit_head  # scikit-learn is slow to import

        width = model_reader(cell).load_vectors().shape[1] if model.uses_encoder else 0
        train, validation = (
            (load_inputs_of(cell, role), corpus.targets(role)) for role in (Role.TRAIN, Role.VALIDATION)
        )
        fitted, solver = fit_head(Solver(model.linear, len(corpus.classes), width), *train, *validation)
        save_weights(fitted, folder / HEAD_FILE)
        write_json(folder / "solver.json", asdict(solver))

    vectors = model.uses_encoder and model_reader(cell).version()
    return cell.cached("head", 2, build, of=head_identity(cell), vectors=vectors)


def head_identity(cell: Cell) -> list[Any]:
    """Key material for the head, which unlike its own key is known before the vectors are built."""
    model = cell.settings.model
    if cell.settings.has_finetuned_head:
        return [finetuned(cell).step]
    return [
        model.uses_encoder and model_reader(cell).vectors().step,
        model.is_lexical and word_steps.lexical_features(cell).step,
        cell.corpus.task_digest,
        model.linear,
    ]

"""What a trained classifier gains from the known labels: smoothing, self-training, and the refit."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy.sparse import vstack
from torch import Tensor, nn

from docgraph import progress
from docgraph.corpus.splits import Role
from docgraph.graph.smoothing import Neighbourhood
from docgraph.inference.calibration import as_scores, probabilities
from docgraph.models.fusion import Classifier
from docgraph.models.weights import load_weights, save_weights
from docgraph.pipeline import encoder_steps, neighbour_steps
from docgraph.pipeline.cell import Cached, Cell
from docgraph.training.self_training import surest

Scores = dict[Role, Tensor]
_ALL_KNOWN = [Role.TRAIN, Role.VALIDATION]


def self_training_rounds(cell: Cell) -> int:
    """Zero where the graph holds only training documents."""
    rounds = cell.settings.labels.self_training
    return rounds if rounds and len(cell.rows()) > len(cell.corpus.rows(Role.TRAIN)) else 0


def labelling_identity(cell: Cell) -> dict[str, object]:
    """Key material: the settings that have an effect on this cell."""
    settings, labels = cell.settings, cell.settings.labels
    kinds = [
        (neighbour_steps.source(cell, kind).step, share) for kind, share in settings.neighbour_shares.items()
    ]
    identity = {
        "smoothing": [labels.smoothing, labels.neighbours, kinds] if kinds else None,
        "self_training": self_training_rounds(cell),
        "refit": labels.refit and (settings.is_linear or bool(kinds and not cell.is_inductive)),
    }
    return {name: value for name, value in identity.items() if value}


def _fit(cell: Cell, known: list[Role], guesses: Scores) -> nn.Linear:
    from docgraph.training.linear import Solver  # scikit-learn is slow to import

    inputs = [encoder_steps.load_inputs_of(cell, role) for role in known]
    targets = [cell.corpus.targets(role) for role in known]
    for role, scores in guesses.items():
        rows, labels = surest(probabilities(scores), cell.corpus.multi_label)
        inputs.append(encoder_steps.load_inputs_of(cell, role)[rows])
        targets.append(labels)
    features = vstack(inputs, format="csr") if cell.settings.model.is_lexical else np.concatenate(inputs)
    return Solver(**encoder_steps.head(cell).json("solver")).fit(features, np.concatenate(targets))


def _refitted_head(cell: Cell) -> Cached:
    def build(folder: Path) -> None:
        save_weights(_fit(cell, _ALL_KNOWN, {}), folder / encoder_steps.HEAD_FILE)

    return cell.cached("head", 2, build, refit_of=encoder_steps.head(cell))


@dataclass
class Labelling:
    cell: Cell
    classifier: Classifier
    score: Callable[[Role], Tensor]
    smoothed: np.ndarray | None = None
    """The graph's documents, as the last smoothing left them."""

    def run(self) -> Scores:
        """Validation is scored before the refit, so its scores never depend on its own labels."""
        scores = self._pass([Role.TRAIN])
        if "refit" in labelling_identity(self.cell):
            if self.cell.settings.is_linear:
                load_weights(self._head, _refitted_head(self.cell).folder() / encoder_steps.HEAD_FILE)
            scores |= self._pass(_ALL_KNOWN)
        return scores

    def _pass(self, known: list[Role]) -> Scores:
        scores = self._predict(known)
        for _ in progress.track(range(self_training_rounds(self.cell)), "Self-training"):
            guesses = {role: found for role, found in scores.items() if not self.cell.positions(role)[0]}
            self._head.load_state_dict(_fit(self.cell, known, guesses).state_dict())
            scores = self._predict(known)
        return scores

    @property
    def _head(self) -> nn.Linear:
        assert self.classifier.head is not None
        return self.classifier.head

    @cached_property
    def _neighbourhoods(self) -> dict[bool, Neighbourhood]:
        """Of the graph's documents, and of any that are held out."""
        return {
            side: neighbour_steps.load_neighbourhood(self.cell, side)
            for side in {False, self.cell.is_inductive}
        }

    def _predict(self, known: list[Role]) -> Scores:
        scores = {
            role: self.score(role) for role in Role if role not in known and len(self.cell.corpus.rows(role))
        }
        return self._smooth(scores, known) if self.cell.settings.labels.smoothing else scores

    def _smooth(self, scores: Scores, known: list[Role]) -> Scores:
        cell, corpus, classes = self.cell, self.cell.corpus, len(self.cell.corpus.classes)
        shares = {
            held_out: np.zeros((len(cell.rows(held_out)), classes), np.float32) for held_out in (False, True)
        }
        places = {role: cell.positions(role) for role in Role}
        for role, (held_out, positions) in places.items():
            if role in scores:
                shares[held_out][positions] = probabilities(scores[role])
            elif role in known:
                targets = corpus.targets(role)
                shares[held_out][positions] = (
                    targets if corpus.multi_label else targets[:, None] == np.arange(classes)
                )
        is_known = np.isin(corpus.roles[cell.rows()], known)
        shares[False] = self.smoothed = self._neighbourhoods[False].spread(shares[False], is_known)
        if cell.is_inductive:
            shares[True] = self._neighbourhoods[True].blend(shares[True], shares[False])
        return {
            role: as_scores(shares[places[role][0]][places[role][1]], corpus.multi_label) for role in scores
        }

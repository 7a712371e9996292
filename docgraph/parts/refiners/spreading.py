"""Label spreading: a graph of nearest documents gives labels to the unlabelled ones, for a learner to learn from.

A teacher, which is logistic regression on features that have been spread over the graph, labels ever more
documents in turn. The learner needs neither the teacher nor the graph to label new text.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array
from torch import Tensor

from docgraph import progress
from docgraph.cache.files import read_array, write_arrays
from docgraph.cache.store import Store
from docgraph.corpus.splits import Role
from docgraph.graph.similarity import unit
from docgraph.models.sparse import SparseMatrix
from docgraph.parts.features.links import Cosines, NearestLinks
from docgraph.parts.features.topics import Topics
from docgraph.parts.features.vectors import Vectors
from docgraph.parts.part import Guesses, Part, Setup
from docgraph.parts.refiners.self_training import surest
from docgraph.settings import Flat
from docgraph.steps.costs import PROCESS_MEMORY, Cost, Estimator
from docgraph.steps.data import Task
from docgraph.steps.step import Step
from docgraph.tensors import best_device, linear
from docgraph.training.logistic import fit_roughly

_SHARES = (0.3, 0.5, 0.7, 0.9)
"""Of the unlabelled documents, the surest that each round takes, so that a common class can grow."""
_OF_EACH_CLASS = 0.5
"""Each class also gets this much of that share of its own documents, so that none dies out."""
_FIRST_TEACHER = 0.5
"""How much the teacher that knew only the true labels goes on counting, which keeps later ones from drifting."""
_KNOWN_WEIGHT = 20
_FROM_NEIGHBOURS = 0.7
_PASSES = 10
_INVERSE_PENALTY, _STEPS = 1, 25
"""The penalty is strong, so that the teacher can learn that a class is common although it has no more labels."""
_MOST_COMPARED = 2000


def _taken(shares: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
    of_all = np.argsort(-shares.max(axis=1), kind="stable")[: int(share * len(shares))]
    places = np.union1d(of_all, surest(shares, multi_label=False, share=_OF_EACH_CLASS * share)[0])
    return places, shares[places].argmax(axis=1)


def _cut_across(features: np.ndarray, targets: np.ndarray) -> bool:
    """Whether documents of one class are hardly more alike than any two, as with sentiments.

    Spreading such labels gives each topic to one class, and a few labels are too few for validation to notice.
    """
    rows = np.random.default_rng(0).permutation(len(targets))[:_MOST_COMPARED]
    centred, (one, other) = unit(features[rows] - features[rows].mean(axis=0)), np.triu_indices(len(rows), 1)
    cosines, is_same = (centred @ centred.T)[one, other], targets[rows][one] == targets[rows][other]
    if not (is_same.std() and cosines.std()):  # as with one label for each class
        return False
    # Three standard errors, unless the pairs are so few that a real correlation would seldom reach that.
    return np.corrcoef(cosines, is_same)[0, 1] < min(3 / len(cosines) ** 0.5, 0.3)


def teach(
    features: np.ndarray, edges: csr_array, known: np.ndarray, targets: np.ndarray, classes: int
) -> np.ndarray:
    """A label for each document, or -1 where it is known already or too unsure."""
    device, weighted = best_device(), edges.power(3)
    scale = diags_array(weighted.sum(axis=1).clip(min=1e-12) ** -0.5)
    adjacency = SparseMatrix(csr_array(_FROM_NEIGHBOURS * scale @ weighted @ scale), device)

    def spread(own: Tensor) -> Tensor:
        states = own
        for _ in range(_PASSES):
            states = (adjacency @ states).add_(own, alpha=1 - _FROM_NEIGHBOURS)
        return states

    smooth = torch.nn.functional.normalize(spread(torch.from_numpy(features).to(device)))
    guessed = np.full(len(features), -1)
    if _cut_across(smooth[known].cpu().numpy(), targets):
        return guessed
    unknown, rows, labels = np.setdiff1d(np.arange(len(features)), known), known, targets
    first = None
    for share in progress.track(_SHARES, "Spreading the labels"):
        weights = torch.where(torch.arange(len(rows), device=device) < len(known), _KNOWN_WEIGHT, 1.0)
        head = fit_roughly(
            smooth[rows], torch.from_numpy(labels).to(device), weights, classes, _INVERSE_PENALTY, _STEPS
        )
        logits = linear(smooth, *head)
        shares = (logits if first is None else logits + _FIRST_TEACHER * first).softmax(dim=1)
        first = logits if first is None else first
        shares[known] = torch.eye(classes, device=device)[targets]
        # Not normalised, so a well-connected document counts as surer.
        places, guesses = _taken(spread(shares)[unknown].cpu().numpy(), share)
        rows, labels = np.concatenate([known, unknown[places]]), np.concatenate([targets, guesses])
    guessed[rows[len(known) :]] = labels[len(known) :]
    return guessed


@dataclass(frozen=True)
class Spreading(Step, Part):
    """It comes before its learner, which holds it and asks for its `guesses`."""

    kind = "spread-labels"
    version = 3
    title = "label spreading"
    features: Topics
    links: NearestLinks
    task: Task

    @staticmethod
    def applies(setup: Setup) -> bool:
        corpus = setup.corpus
        return (
            setup.settings.labels.spreading and corpus.sizes[Role.UNLABELLED] > 0 and not corpus.multi_label
        )

    @classmethod
    def of(cls, setup: Setup, vectors: Vectors | None) -> "Spreading | None":
        if not cls.applies(setup):
            return None
        features, count = Topics.of(setup, vectors), setup.settings.labels.neighbours
        return cls(features, NearestLinks.of(Cosines(features), setup.task.texts, count, [False]), setup.task)

    @property
    def parameters(self) -> Flat:
        return self.features.parameters | {"labels.spreading": True, "labels.neighbours": self.links.count}

    @property
    def without_graph(self) -> Flat:
        return {"labels.spreading": False}

    def cost(self, estimator: Estimator) -> Cost:
        shape, width = estimator.shape, 200 + (self.features.vectors.width if self.features.vectors else 0)
        products = 4 * shape.documents * width * shape.classes * _STEPS * sum(_SHARES)
        return Cost(
            0.5 + 2 * products / estimator.rates.products["fp32"],
            PROCESS_MEMORY + 24 * shape.documents * width,
        )

    def build(self, store: Store, folder: Path) -> None:
        task, graph = self.task, (self.features.load(store, False), self.links.load(store, False))
        known = task.place(store, Role.TRAIN)[1], task.targets(store, Role.TRAIN)
        labels = teach(*graph, *known, task.outputs(store)[0])
        if task.fold is None and labels.max() < 0:
            progress.say(f"{self.label}: similar texts don't share their labels, so no label is spread")
        write_arrays(folder, labels=labels)

    def is_empty(self, store: Store) -> bool:
        return bool(read_array(self.folder(store), "labels").max() < 0)

    def guesses(self, store: Store, known: tuple[Role, ...]) -> Guesses:
        labels, guesses = read_array(self.folder(store), "labels"), {}
        for role in Role:
            held_out, positions = self.task.place(store, role)
            if role not in known and not held_out and len(places := np.flatnonzero(labels[positions] >= 0)):
                guesses[role] = places, labels[positions[places]]
        return guesses

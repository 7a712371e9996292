"""The steps that end a trial: its result, which may be an average of others, and its score on the test set."""

import time
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from docgraph.cache.files import read_array, read_json, write_arrays, write_json
from docgraph.cache.keys import Address, digest
from docgraph.cache.store import Store
from docgraph.corpus.splits import Role
from docgraph.errors import StorageError
from docgraph.models.calibration import Temperature, probabilities
from docgraph.models.decision import Decision
from docgraph.parts.chain import Chain
from docgraph.parts.part import Fitting
from docgraph.parts.refiners.spreading import Spreading
from docgraph.parts.scoring import Average, Calibrated, Scorer, average
from docgraph.pipeline.cross_validation import cross_validate
from docgraph.pipeline.result import ALL_ROWS, RESULT_FORMAT, Result
from docgraph.steps.data import Task, load_corpus
from docgraph.steps.step import Step
from docgraph.training.checkpoints import Checkpoints
from docgraph.training.metrics import measure
from docgraph.training.trainer import History, OnEpoch

SCORED_ROLES = (Role.VALIDATION, Role.TEST, Role.UNLABELLED)
_LINEAGE_FILE = "lineage.json"
_EVICTIONS_BORNE = 4


@dataclass(frozen=True)
class TrialStep(Step):
    """A model's calibrated probabilities for the rows that it didn't learn from, and its validation scores."""

    kind = "trial"
    task: Task
    on_epoch: OnEpoch | None = field(compare=False, default=None, kw_only=True)

    def fitting(self, store: Store) -> Fitting:
        """One in which its own chain learns nothing anew."""
        raise NotImplementedError

    def scorer(self, fitting: Fitting) -> Scorer:
        """The very model that gave the result."""
        raise NotImplementedError

    def has_weights(self, store: Store) -> bool:
        """Whether the very weights that gave the result are stored, and the very steps that they were trained on."""
        result = store.find(self.address)
        return result is not None and read_json(result / _LINEAGE_FILE) == self._lineage(store)

    def ensure_weights(self, store: Store) -> None:
        """Another device or thread count may train other weights, so their result is made again with them."""
        for _ in range(_EVICTIONS_BORNE):
            if self.has_weights(store):
                return
            store.remove(self.address)
            self.folder(store)
        raise StorageError(f"another process keeps deleting steps from {store.root}; try again when it ends")

    def probabilities(self, store: Store, role: Role) -> np.ndarray:
        return read_array(self.folder(store), role.name.lower())

    def result(self, store: Store) -> Result:
        return Result.read(self.folder(store), self.key, {}, {})

    def _lineage(self, store: Store) -> list[str | None]:
        raise NotImplementedError

    def _spread_nothing(self, store: Store) -> bool:
        raise NotImplementedError

    def _is_outdated(self, store: Store) -> bool:
        """A result stands until its model is needed."""
        return False

    def _write(
        self, store: Store, folder: Path, scores: dict[Role, Tensor], history: History, seconds: float
    ) -> None:
        targets = self.task.judged_targets(store)
        scores = {Role.VALIDATION: torch.empty(0, self.task.outputs(store)[0])} | scores
        temperature = Temperature.fit(scores[Role.VALIDATION], torch.from_numpy(targets))
        calibrated = {role: probabilities(temperature(score)) for role, score in scores.items()}
        nothing = np.empty((0, self.task.outputs(store)[0]), np.float32)
        write_arrays(folder, **{role.name.lower(): calibrated.get(role, nothing) for role in SCORED_ROLES})
        write_json(folder / _LINEAGE_FILE, self._lineage(store))
        decision = Decision.fit(calibrated[Role.VALIDATION], targets)
        result = {
            "format": RESULT_FORMAT,
            "validation": measure(calibrated[Role.VALIDATION], targets, decision),
            "decision": {"threshold": decision.threshold, "at_least_one": decision.at_least_one}
            if decision.multi_label
            else {},
            "temperature": temperature.value,
            "seconds": seconds,
            "spread_nothing": self._spread_nothing(store),
        }
        write_json(folder / "result.json", result | asdict(history))


@dataclass(frozen=True)
class FitChain(TrialStep):
    chain: Chain
    trained_by: "FitChain | None"
    """The trial whose training gives this one's learner its weights, if that is another."""
    folds: tuple[Chain, ...] = ()
    """The same chain with each fold's labels hidden."""

    @classmethod
    def of(cls, task: Task, chain: Chain, *folds: Chain) -> "FitChain":
        is_own = task.is_cross_validated or chain.as_trained == chain
        return cls(task, chain, None if is_own else cls(task, chain.as_trained, None), folds)

    @property
    def weights(self) -> Address:
        """Kept apart from the result, because they are large and can be trained again."""
        return Address("weights", self.key)

    def build(self, store: Store, folder: Path) -> None:
        for step in self.chain.needs:
            step.folder(store)
        if donor := self.trained_by:
            replace(donor, on_epoch=self.on_epoch).ensure_weights(store)
        checkpoints, started = (
            Checkpoints(store, self.address, self.label, digest(self.basis(store))),
            time.monotonic(),
        )
        stored = (lambda: donor.weights_folder(store)) if donor else None
        judged, curves = cross_validate(store, self.task, self.folds) if self.folds else (None, History())
        on_epoch = None if self.task.is_cross_validated else self.on_epoch
        fitting = Fitting(store, self.task, stored, on_epoch, checkpoints, curves.best_epoch or None)
        scorer = self.chain.fit(fitting)
        scores = {role: scorer.score(rows) for role in SCORED_ROLES if len(rows := fitting.rows(role))}
        scores |= {} if judged is None else {Role.VALIDATION: judged}
        store.put(self.weights, fitting.save, self.label)
        trained: Any = (
            donor.result(store) if donor else curves if self.task.is_cross_validated else fitting.history
        )
        seconds = time.monotonic() - started + checkpoints.earlier_seconds
        self._write(store, folder, scores, History(trained.epochs, trained.best_epoch), seconds)

    def has_weights(self, store: Store) -> bool:
        needed = self.weights, *(step.address for step in self.unrepeatable_needs)
        return super().has_weights(store) and all(map(store.find, needed))

    def ensure_weights(self, store: Store) -> None:
        for step in self.unrepeatable_needs:
            step.folder(store)
        super().ensure_weights(store)

    def weights_folder(self, store: Store) -> Path:
        while not (self.has_weights(store) and (folder := store.find(self.weights))):
            self.ensure_weights(store)
        return folder

    def fitting(self, store: Store) -> Fitting:
        return Fitting(store, self.task, lambda: self.weights_folder(store))

    def scorer(self, fitting: Fitting) -> Scorer:
        return Calibrated(self.chain.fit(fitting), self.result(fitting.store).temperature)

    def _lineage(self, store: Store) -> list[str | None]:
        return [store.fingerprint(self.weights), *self.basis(store)]

    def _spread_nothing(self, store: Store) -> bool:
        spreading = self.chain.find(Spreading)
        return spreading is not None and spreading.is_empty(store)


@dataclass(frozen=True)
class AverageTrials(TrialStep):
    members: tuple[FitChain, ...]

    def build(self, store: Store, folder: Path) -> None:
        multi_label = self.task.outputs(store)[1]
        scores = {
            role: average([member.probabilities(store, role) for member in self.members], multi_label)
            for role in SCORED_ROLES
        }
        self._write(
            store, folder, scores, History(), sum(member.result(store).seconds for member in self.members)
        )

    def has_weights(self, store: Store) -> bool:
        return super().has_weights(store) and all(member.has_weights(store) for member in self.members)

    def ensure_weights(self, store: Store) -> None:
        for member in self.members:
            member.ensure_weights(store)
        super().ensure_weights(store)

    def fitting(self, store: Store) -> Fitting:
        return self.members[0].fitting(store)

    def scorer(self, fitting: Fitting) -> Scorer:
        (own, *others), store = self.members, fitting.store
        members = [own.scorer(fitting), *(other.scorer(other.fitting(store)) for other in others)]
        return Calibrated(Average(members), self.result(store).temperature)

    def _lineage(self, store: Store) -> list[str | None]:
        return [store.fingerprint(member.address) for member in self.members]

    def _spread_nothing(self, store: Store) -> bool:
        return all(member.result(store).spread_nothing for member in self.members)


@dataclass(frozen=True)
class ScoreOnTest(Step):
    """The only step that reads the test labels."""

    kind = "test-score"
    trial: TrialStep
    trial_build: str | None
    """The trial's fingerprint, since training it again may change its probabilities."""
    corpus: Address

    def build(self, store: Store, folder: Path) -> None:
        corpus = load_corpus(store, self.corpus)
        shares, targets, unseen = (
            self.trial.probabilities(store, Role.TEST),
            corpus.targets(Role.TEST),
            corpus.unseen_test_rows,
        )
        decision = self.trial.result(store).decide(corpus.multi_label)
        scores = measure(shares[unseen], targets[unseen], decision)
        if scores and not unseen.all():
            scores |= {ALL_ROWS + name: value for name, value in measure(shares, targets, decision).items()}
        write_json(folder / "test.json", scores)

    def _is_outdated(self, store: Store) -> bool:
        return False

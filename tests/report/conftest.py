import csv

import numpy as np
import pytest

from docgraph.cache.files import write_arrays
from docgraph.cache.keys import Address, digest
from docgraph.cache.store import Store
from docgraph.corpus.corpus import Corpus
from docgraph.corpus.splits import Role
from docgraph.models.hub import Checkpoint
from docgraph.parts.sources import Sources
from docgraph.pipeline.record import SweepRecord
from docgraph.pipeline.result import Result
from docgraph.pipeline.trial import Trial
from docgraph.report.page import write_report
from docgraph.settings import build_settings
from docgraph.steps.data import StoredCorpus
from docgraph.training.metrics import measure

CHECKPOINT = Checkpoint("nowhere", "0", True, "cls", 8, 1, 10)
BASE = {"precision": "fp32", "encoder.name": "org/enc", "data.scoring": "transductive"}


class StagedSweep:
    """A sweep whose trials make the mistakes that a test dictates, with no training."""

    def __init__(self, folder):
        self.folder, self.store = folder / "out", Store.open(folder / "cache")
        self.record = SweepRecord("id", "staged", "frozen", "2 cores", "docgraph sweep", "complete")

    def use(self, name="mail", classes=("a", "b"), sizes=(100, 100, 400), labels=None, texts=None):
        """`sizes` are of the training, validation and test sets, and of any unlabelled rows. The classes take turns."""
        roles = np.repeat(np.arange(len(sizes), dtype=np.int8), sizes)
        rows = range(len(roles))
        labels = labels or [(classes[row % len(classes)],) for row in rows]
        texts = texts or [f"text {row}" for row in rows]
        multi_label = any(len(own) > 1 for own in labels)
        self.corpus = Corpus(name, [f"d{row}" for row in rows], texts, labels, roles, multi_label, (), [])
        self.source = StoredCorpus.save(self.store, self.corpus)
        return self

    def add(self, settings, validation=0, test=0):
        """The first so many documents of each set are wrong, and the earlier ones more confidently."""
        trial = self.plan(settings)
        wrong = {Role.VALIDATION: validation, Role.TEST: test}
        shares = {role: self._probabilities(role, wrong[role]) for role in wrong}
        key = digest([self.corpus.name, trial.settings])
        arrays = {role.name.lower(): array for role, array in shares.items()}
        self.store.ensure(Address("trial", key), lambda folder: write_arrays(folder, **arrays))
        scores = [measure(p, self.corpus.targets(role)) if len(p) else {} for role, p in shares.items()]
        edges = {}
        if trial.settings.graph.edge_rule:
            value = trial.settings.graph.edge_rule[1]
            edges = {"pairs": round(1000 * value), "mean_cosine": 0.5, "same_label_share": min(value, 1)}
        trial.result = Result(key, *scores, [], 0, 1.0, 1.0, edges)
        return trial

    def plan(self, settings, error=None):
        settings = build_settings(BASE, settings)
        sources = Sources({settings.encoder.name: CHECKPOINT})
        self.record.trials.append(
            Trial(self.store, self.source, settings, sources, stages=["grid"], error=error)
        )
        return self.record.trials[-1]

    def report(self):
        self.record.tell_apart()
        return write_report(self.record, self.folder).read_text(encoding="utf-8")

    def table(self, name):
        with (self.folder / "report" / f"{name}.csv").open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    def lose_cache(self):
        for trial in self.record.trials:
            trial.store = Store(self.folder.parent / "deleted")

    def _probabilities(self, role, wrong):
        targets, classes = self.corpus.targets(role), len(self.corpus.classes)
        confidence = np.linspace(0.99, 0.6, len(targets))[:, None]
        guesses = targets.astype(bool) if targets.ndim == 2 else targets[:, None] == np.arange(classes)
        guesses[:wrong] = np.roll(guesses[:wrong], 1, axis=1)
        return np.where(guesses, confidence, (1 - confidence) / (classes - 1))


@pytest.fixture
def sweep(tmp_path):
    return StagedSweep(tmp_path).use()

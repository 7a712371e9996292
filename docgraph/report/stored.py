"""Reading the cache without ever building a step."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from docgraph.cache.files import read_array
from docgraph.cache.keys import Step
from docgraph.cache.store import Store
from docgraph.corpus.splits import Role
from docgraph.pipeline.cell import Cell
from docgraph.pipeline.record import Trial


class NotStored(LookupError):
    """A step is missing from the cache, or damaged."""


@dataclass(frozen=True)
class ReadOnlyStore(Store):
    def find(self, step: Step) -> Path:
        if folder := super().find(step):
            return folder
        raise NotStored(step.kind)

    def ensure(self, step: Step, build: Callable[[Path], object], label: str = "") -> Path:
        return self.find(step)

    def remove(self, step: Step) -> bool:
        """A step is removed in order to be built again."""
        raise NotStored(step.kind)


def read_only(cell: Cell) -> Cell:
    """The same cell, for which the pipeline raises `NotStored` where it would train or encode."""
    return replace(cell, store=ReadOnlyStore(cell.store.root))


def stored_probabilities(trial: Trial, role: Role) -> np.ndarray:
    """Found by the recorded key, since computing the key needs steps that pruning doesn't spare."""
    assert trial.result is not None
    folder = ReadOnlyStore(trial.cell.store.root).find(Step("trial", trial.result.key))
    return read_array(folder, role.name.lower())

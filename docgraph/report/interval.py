"""A paired interval for the difference between two models, over documents and seeds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import stdtrit

from docgraph.report.outcomes import Outcomes

LEVEL = 0.95
RESAMPLES = 1000
_RESAMPLES_AT_ONCE = 50


@dataclass(frozen=True)
class Interval:
    low: float
    high: float


class _Metric:
    """One run's metric as a mean of ratios of sums over documents, so that documents can be reweighted."""

    def __init__(self, outcomes: Outcomes, name: str) -> None:
        if name == "accuracy":
            parts = [outcomes.is_right.astype(float), np.ones(outcomes.truth.shape[0])]
        else:
            parts = [2 * outcomes.hits, outcomes.truth + outcomes.guesses]
            parts = [part.T if name == "macro_f1" else part.sum(axis=1) for part in parts]
        self.above, self.below = (csr_array(part if part.ndim == 2 else part[None]) for part in parts)

    def __call__(self, weights: np.ndarray) -> np.ndarray:
        """From weights [documents, resamples] to scores [resamples]."""
        above, below = self.above @ weights, self.below @ weights
        return (above / below.clip(min=1)).sum(axis=0) / np.count_nonzero(below, axis=0)


def paired_interval(ours: Sequence[Outcomes], theirs: Sequence[Outcomes], metric: str) -> Interval:
    """Each model has one `Outcomes` for each of its seeds, all on the same documents.

    The difference of the mean scores has the variance `V + s₁²/n₁ + s₂²/n₂`. `V` comes from a bootstrap that
    draws the same documents for both models, and `s²` is a model's variance over its `n` seeds. Resampling
    two or three seeds would understate their noise, so it enters through Student's t, with Satterthwaite's
    degrees of freedom. One document's worth is added, as in McNemar's test with continuity correction.
    """
    documents = ours[0].truth.shape[0]
    models = [[_Metric(run, metric) for run in runs] for runs in (ours, theirs)]

    def scores(weights: np.ndarray) -> list[np.ndarray]:
        """For each model, [seeds, resamples]."""
        return [np.array([run(weights) for run in runs]) for runs in models]

    def difference(weights: np.ndarray) -> np.ndarray:
        first, second = scores(weights)
        return first.mean(axis=0) - second.mean(axis=0)

    rng, each_once = np.random.default_rng(0), np.ones((documents, 1))
    resampled = [difference(_resample(documents, rng)) for _ in range(RESAMPLES // _RESAMPLES_AT_ONCE)]
    sources = [(np.concatenate(resampled).var(ddof=1), max(documents - 1, 1))]
    sources += [(runs.var(ddof=1) / len(runs), len(runs) - 1) for runs in scores(each_once) if len(runs) > 1]
    variance, margin = sum(part for part, _ in sources), 1 / documents
    if variance > 0:
        freedom = 1 / sum((part / variance) ** 2 / degrees for part, degrees in sources)
        margin += float(stdtrit(freedom, (1 + LEVEL) / 2) * np.sqrt(variance))
    centre = float(difference(each_once)[0])
    return Interval(max(centre - margin, -1), min(centre + margin, 1))


def _resample(documents: int, rng: np.random.Generator) -> np.ndarray:
    """How often each document is drawn: [documents, resamples]."""
    draws = (rng.integers(documents, size=documents) for _ in range(_RESAMPLES_AT_ONCE))
    return np.stack([np.bincount(drawn, minlength=documents) for drawn in draws], axis=1, dtype=float)

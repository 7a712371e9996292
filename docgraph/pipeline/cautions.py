"""What a reader has to know before trusting a trial's scores."""

import numpy as np

from docgraph.corpus.corpus import Corpus
from docgraph.corpus.splits import Role
from docgraph.models.decision import Decision
from docgraph.pipeline.result import ALL_ROWS
from docgraph.pipeline.trial import Trial
from docgraph.training.metrics import METRIC_NAMES, Metrics, measure


def commonest_class(corpus: Corpus, role: Role) -> tuple[str, Metrics]:
    """The class that training has most of, and the scores of always naming it."""
    known, targets = corpus.targets(Role.TRAIN), corpus.targets(role)[corpus.is_scored(role)]
    number = (known.sum(axis=0) if corpus.multi_label else np.bincount(known)).argmax()
    answer = (np.arange(len(corpus.classes)) == number).astype(np.float32)
    return corpus.classes[number], measure(
        np.tile(answer, (len(targets), 1)), targets, Decision(corpus.multi_label)
    )


def no_better_than_commonest(trial: Trial) -> str | None:
    """A sentence that says so, if it holds on validation. Winning by one document of many is no gain."""
    if not (trial.result and trial.result.validation):
        return None
    metric, (name, scores) = trial.settings.metric, commonest_class(trial.corpus, Role.VALIDATION)
    own, constant = trial.result.validation[metric], scores[metric]
    if own - constant > min(1.5 / trial.source.validated_rows, (1 - constant) / 2):
        return None
    return (
        f"This model is no better than always naming the commonest class, {name!r}: its validation "
        f"{METRIC_NAMES[metric]} is {own:.2%}, against {constant:.2%}."
    )


def _copies(trial: Trial) -> str | None:
    assert trial.result is not None
    is_scored, metric = trial.corpus.is_scored(Role.TEST), trial.settings.metric
    if is_scored.all():
        return None
    if not is_scored.any():
        return (
            f"There is no test score, because all {len(is_scored):,} test texts are copies of training texts."
        )
    with_them, copies = trial.result.test.get(ALL_ROWS + metric), (~is_scored).sum()
    return (
        f"The test scores count the {is_scored.sum():,} texts that training never saw, and leave out "
        + ("one copy of a training text." if copies == 1 else f"{copies:,} copies of training texts.")
    ) + (f" On all the rows, the test {METRIC_NAMES[metric]} is {with_them:.2%}." if with_them else "")


def _nothing_spread(trial: Trial) -> str | None:
    if not (trial.result and trial.result.spread_nothing):
        return None
    return (
        "Similar texts don't share their labels in this data, so no label was spread. "
        "The label spreading in this model's name changed nothing."
    )


def cautions(trial: Trial) -> list[str]:
    """For a finished trial."""
    return list(filter(None, (no_better_than_commonest(trial), _nothing_spread(trial), _copies(trial))))

"""The top of the report, in everyday words: what won, how good it is, and what to run next."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from docgraph.corpus.splits import Role
from docgraph.pipeline.record import SweepRecord
from docgraph.predictions import LABEL_NEXT, SUSPECTS, UNLABELLED
from docgraph.report.interval import LEVEL, score_interval
from docgraph.report.outcomes import Outcomes
from docgraph.report.stored import NotStored, scored_predictions
from docgraph.report.study import Study
from docgraph.report.winner import Winner
from docgraph.training.metrics import METRIC_NAMES


class NextStep(NamedTuple):
    sentence: str
    command: str = ""


def how_good(study: Study) -> str:
    model, role = study.winner, study.winner_role
    if not study.is_scored(model, role):
        return "No labelled row could be spared to score the winner."
    try:
        outcomes = Outcomes.of(*scored_predictions(model.best_trial, role))
    except NotStored:
        return ""
    interval, seeds = score_interval(outcomes, study.metric), len(model.trials)
    subject = (
        f"That is the mean of {seeds} seeds. The saved model, its best seed on validation,"
        if seeds > 1
        else "It"
    )
    caveat = (
        "It never saw their labels." if role == Role.TEST else "They also chose it, which flatters the score."
    )
    return (
        f"{subject} labels {outcomes.is_right.sum():,} of {len(outcomes.is_right):,} {role.name.lower()} documents "
        f"correctly. {caveat} The {LEVEL:.0%} interval of its {METRIC_NAMES[study.metric]} is {interval.low:.1%} "
        f"to {interval.high:.1%}."
    )


def how_chosen(study: Study) -> str:
    source, models = study.winner.trial.source, len(study.ranking)
    if models == 1:
        return "It is the only model that finished."
    if not study.is_scored(study.winner, Role.VALIDATION):
        return f"With no validation scores, it was taken from {models:,} models as the likeliest to do well."
    if study.winner.trial.task.is_cross_validated:
        return (
            f"It was chosen among {models:,} models by cross-validation on {source.validated_rows:,} labelled "
            "documents. So few can't tell close models apart, so it may have won over one that scored a little more."
        )
    on = f" on {source.validated_rows:,} validation documents" if source.validated_rows else " on validation"
    if study.winner.merit < max(model.merit for model in study.ranking):
        return f"It was level with the best of {models:,} models{on}, and its probabilities were nearer the truth."
    return f"It was the best of {models:,} models{on}."


def next_steps(record: SweepRecord, study: Study, winner: Winner) -> Iterator[NextStep]:
    data = study.data
    if data in record.repeats:
        return
    if uri := record.registered.get(data):
        model, where = shlex.quote(uri), "where the sweep ran"
    else:
        model, where = shlex.quote(f"./{data}/model"), "in the sweep's folder"
    yield NextStep(
        f"Label new texts. Run this {where}:", f"docgraph predict {model} new.csv --output labelled.csv"
    )
    yield NextStep("Score it on other labelled rows:", f"docgraph evaluate {model} more.csv")
    if study.winner.trial.source.sizes[Role.UNLABELLED]:
        yield NextStep(
            f"Find its labels for your unlabelled rows in {data}/{UNLABELLED.name}, in the sweep's folder."
        )
    for table, product, advice in (
        ("label_next", LABEL_NEXT, "Label the first rows of"),
        ("suspects", SUSPECTS, "Check the labels that look wrong, in"),
    ):
        if table in winner.tables and winner.tables[table].rows:
            yield NextStep(f"{advice} {data}/{product.name}, and then run the sweep again.")
    if record.space == "quick":
        yield NextStep("For a wider and slower search, run the same sweep with:", "--space auto")
    yield NextStep("Browse every trial in MLflow:", "docgraph ui")

"""Whether the graph helped, and whether its document edges did, in plain sentences."""

from dataclasses import dataclass

from docgraph.corpus.splits import Role
from docgraph.pipeline.cautions import cautions, commonest_class
from docgraph.pipeline.record import SweepRecord
from docgraph.pipeline.selection import Candidate
from docgraph.report.interval import Interval, paired_interval
from docgraph.report.outcomes import Outcomes
from docgraph.report.rivals import Rivals, rivals
from docgraph.report.stored import NotStored, read_only, scored_predictions
from docgraph.report.study import Study
from docgraph.training.metrics import METRIC_NAMES


@dataclass(frozen=True)
class Comparison:
    study: Study
    pair: Rivals
    role: Role
    documents: int | None
    interval: Interval | None
    """Both are None if the cache no longer holds the predictions."""

    @classmethod
    def of(cls, study: Study, pair: Rivals) -> "Comparison":
        role = Role.TEST if pair.ours.results[0].test and pair.theirs.results[0].test else Role.VALIDATION
        try:
            ours, theirs = (
                [Outcomes.of(*scored_predictions(trial, role)) for trial in model.trials]
                for model in (pair.ours, pair.theirs)
            )
        except NotStored:
            return cls(study, pair, role, None, None)
        return cls(study, pair, role, ours[0].truth.shape[0], paired_interval(ours, theirs, study.metric))

    @property
    def models(self) -> tuple[Candidate, Candidate]:
        return self.pair.ours, self.pair.theirs

    @property
    def scores(self) -> list[float]:
        return [self.study.score(model, self.role)[0] for model in self.models]

    @property
    def difference(self) -> float:
        """In percentage points."""
        return self.scores[0] - self.scores[1]

    @property
    def finding(self) -> str:
        if self.pair.is_unused:
            return "was not used"
        if not self.interval:
            return "can't be judged"
        if self.interval.low > 0:
            return "helped"
        return "hurt" if self.interval.high < 0 else "made no clear difference"

    @property
    def headline(self) -> str:
        return f"{self.pair.subject[0].upper()}{self.pair.subject[1:]} {self.finding}."

    @property
    def evidence(self) -> str:
        (ours, theirs), count = self.scores, f"{self.documents:,}" if self.documents else "the"
        rival = f"the best comparable one with no {self.pair.feature.removeprefix('a ')}"
        if self.pair.is_unused:
            return (
                f"No label was spread, so the graph is no cause of a difference. On {count} {self.role.name.lower()} "
                f"documents, the model that asked for it has {ours:.2f}% {METRIC_NAMES[self.study.metric]}, "
                f"and {rival} has {theirs:.2f}%."
            )
        sentence = (
            f"On {count} {self.role.name.lower()} documents, the best model with {self.pair.feature} has "
            f"{ours:.2f}% {METRIC_NAMES[self.study.metric]}, and {rival} has {theirs:.2f}%. "
            f"The difference is {self.difference:+.2f} points"
        )
        if not self.interval:
            return f"{sentence}."
        return f"{sentence} ({self.interval.in_points})."


def verdicts(record: SweepRecord, data: str) -> list[str]:
    """Sentences for each comparison that the sweep has models for, then what qualifies them."""
    study = Study(data, record.of(data))
    found = comparisons(study)
    said = [f"{comparison.headline} {comparison.evidence}" for comparison in found]
    return [*winner_cautions(study), *said, *filter(None, [commonest_class_score(study)]), *caveats(found)]


def commonest_class_score(study: Study) -> str | None:
    try:
        corpus = read_only(study.winner.trial).corpus if study.ranking else None
    except NotStored:
        return None
    if not (corpus and study.is_scored(study.winner, role := study.winner_role)):
        return None
    name, scores = commonest_class(corpus, role)
    return (
        f"Always naming the commonest class, {name!r}, has {scores[study.metric]:.2%} {METRIC_NAMES[study.metric]} "
        f"on the {corpus.is_scored(role).sum():,} {role.name.lower()} documents."
    )


def winner_cautions(study: Study) -> list[str]:
    try:
        return cautions(read_only(study.winner.best_trial)) if study.ranking else []
    except NotStored:
        return []


def comparisons(study: Study) -> list[Comparison]:
    scored = (pair for pair in rivals(study) if pair.ours.results[0].test or pair.ours.results[0].validation)
    return [Comparison.of(study, pair) for pair in scored]


def caveats(found: list[Comparison]) -> list[str]:
    notes = []
    if any(comparison.role == Role.VALIDATION for comparison in found):
        notes.append(
            "Without test scores for both, models are compared on the validation documents that chose them, "
            "which flatters the side that had more models to choose from."
        )
    if any(not comparison.interval for comparison in found):
        notes.append(
            "A difference with no interval may be chance. The cache no longer holds the predictions "
            "that an interval is computed from."
        )
    models = [model for each in found if each.interval for model in each.models]
    if any("seed" in model.trial.parameters and len(model.trials) == 1 for model in models):
        notes.append(
            "With one seed, an interval covers the sampling of documents but not seed noise; "
            "--seeds 3 or more covers both."
        )
    return notes

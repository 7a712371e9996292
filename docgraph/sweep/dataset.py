"""One data set's part of a sweep: its trials, stage by stage."""

from dataclasses import dataclass, field, replace

from docgraph import progress
from docgraph.cache.keys import Step
from docgraph.cache.store import Store
from docgraph.corpus.documents import DataSource
from docgraph.pipeline import trial as trials
from docgraph.pipeline.cell import Cell, Resolved, load_corpus
from docgraph.pipeline.edge_steps import check_size, load_edge_summary
from docgraph.pipeline.record import BASELINE_STAGE, Trial
from docgraph.pipeline.selection import best_of_other_encoders, ranked_with_edges
from docgraph.pipeline.single import with_precision
from docgraph.settings import Flat, Settings
from docgraph.sweep.estimate import Shape
from docgraph.sweep.request import Request
from docgraph.sweep.space import Stage
from docgraph.training.hardware import Hardware


class Resolver:
    """Resolves each name once, so that a file which changes during a sweep doesn't change its keys."""

    def __init__(self) -> None:
        self._known: dict[object, Resolved] = {}

    def __call__(self, settings: Settings) -> Resolved:
        model = settings.model
        names = (
            settings.words,
            model.uses_encoder and settings.encoder.name,
            settings.has_document_edges and settings.similarity.name,
            model.is_plugin and model.gnn,
        )
        if names not in self._known:
            self._known[names] = Resolved.of(settings)
        return self._known[names]


@dataclass
class DataSet:
    request: Request
    source: DataSource
    name: str
    store: Store
    corpus_step: Step
    hardware: Hardware
    resolve: Resolver
    trials: dict[Settings, Trial] = field(default_factory=dict)
    _points: dict[Settings, Flat] = field(default_factory=dict)

    def cell(self, settings: Settings) -> Cell:
        cell = Cell(
            self.store, self.corpus_step, with_precision(settings, self.hardware), self.resolve(settings)
        )
        check_size(cell)
        return cell

    def trial(self, settings: Settings, stage: str, point: Flat) -> Trial:
        """The cell's trial, added if it is new, with its result if that is stored."""
        settings = with_precision(settings, self.hardware)
        if settings not in self.trials:
            cell = self.cell(settings)
            if settings.average > 1:
                partners = best_of_other_encoders(settings, self.trials.values())
                cell = replace(cell, partners=tuple(partner.cell for partner in partners))
            sees_test = self.request.space.test == "all"
            stored = trials.load_result(cell, sees_test) if trials.is_finished(cell) else None
            self.trials[settings] = Trial(
                cell, self.name, [], stored, reused=bool(stored), sees_test=sees_test
            )
        self._points[settings] = self._points.get(settings) or point  # as a baseline, it had none
        trial = self.trials[settings]
        trial.stages = list(dict.fromkeys([*trial.stages, stage]))
        return trial

    def baselines(self, cells: list[Settings]) -> list[Trial]:
        return [
            self.trial(settings, BASELINE_STAGE, {})
            for settings in self.request.baselines(self.source, cells)
        ]

    def grid(self, stage: Stage, start: Flat) -> list[Trial]:
        words = Shape.of(load_corpus(self.store, self.corpus_step)).words
        cells = self.request.grid(self.source, stage, start, words)
        return self.baselines([settings for _, settings in cells]) + [
            self.trial(settings, stage.name, point) for point, settings in cells
        ]

    def start(self, stage: Stage, quiet: bool = False) -> Flat | None:
        """The point that a stage starts from, or None if no earlier trial has succeeded.

        A winner whose graph is too dense for the stage's GNN gives way to the next best.
        """
        if not stage.from_winner:
            return {}
        stages, passed_over = self.request.space.stages, None
        for earlier in reversed(stages[: stages.index(stage)]):
            for candidate in ranked_with_edges(
                trial for trial in self.trials.values() if earlier.name in trial.stages
            ):
                trial = candidate.trials[0]
                if self._fits(trial, stage):
                    if passed_over and not quiet:
                        progress.say(
                            f"{self.name}: {passed_over} is too dense for {stage.name}, which starts from {trial.name}"
                        )
                    return self._points[trial.settings]
                passed_over = passed_over or trial.name
        return None

    def _fits(self, winner: Trial, stage: Stage) -> bool:
        summary = load_edge_summary(winner.cell)
        if not (summary and summary.is_dense):
            return True
        cells = [
            settings for _, settings in self.request.grid(self.source, stage, self._points[winner.settings])
        ]
        return all(
            trials.accepts_dense(settings, self.resolve(settings))
            for settings in cells
            if settings.has_document_edges and settings.graph == winner.settings.graph
        )

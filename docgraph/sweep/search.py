"""A search stage: Optuna proposes points, and a journal in the cache lets it resume."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

from docgraph.cache.files import read_json, write_json
from docgraph.cache.keys import Step, digest
from docgraph.pipeline.cell import load_corpus
from docgraph.pipeline.record import Trial
from docgraph.progress import duration
from docgraph.settings import Flat, Settings, overlay
from docgraph.sweep.dataset import DataSet
from docgraph.sweep.feed import Feed
from docgraph.sweep.space import Budget, Range, Stage

KIND = "search"
_REPEATS_BEFORE_RANDOM = 5
_REPEATS_BEFORE_GIVING_UP = 200


@dataclass(frozen=True)
class Attempt:
    choice: dict[str, float] | None
    """For each axis, a position in its list or a number in its range. None only marks the time spent."""
    score: float | None
    stopped_at: int | None
    elapsed: float


class Journal:
    def __init__(self, data: DataSet, stage: Stage, start: Flat) -> None:
        self._data, self._stage, self._start = data, stage, start
        cells = [settings for _, settings in data.request.grid(data.source, stage, start)]
        sources = [asdict(data.resolve(settings)) for settings in cells]
        corpus = load_corpus(data.store, data.corpus_step)
        self._identity = digest([corpus.task_digest, stage.axes, cells, sources, data.hardware.precision])
        folders = data.store.labelled(KIND, self._identity)
        attempts = [Attempt(**read_json(folder / "attempt.json")) for folder in folders]
        self.attempts = sorted(attempts, key=lambda attempt: attempt.elapsed)

    @property
    def elapsed(self) -> float:
        return self.attempts[-1].elapsed if self.attempts else 0

    def left(self) -> Budget:
        """The budget covers every run of this search, so the same command again trains nothing."""
        budget, tried = (
            self._data.request.budget,
            sum(attempt.choice is not None for attempt in self.attempts),
        )
        if budget.trials is not None:
            return Budget(trials=max(0, budget.trials - tried))
        return Budget(seconds=max(0, (budget.seconds or 0) / len(self._data.request.sources) - self.elapsed))

    def point(self, choice: dict[str, float]) -> Flat:
        axes = self._stage.axes.items()
        values = [
            {name: choice[name]} if isinstance(axis, Range) else axis[int(choice[name])]
            for name, axis in axes
        ]
        return overlay(self._start, self._stage.settings, *values)

    def finished_points(self) -> list[Flat]:
        return [
            self.point(attempt.choice)
            for attempt in self.attempts
            if attempt.choice and attempt.stopped_at is None
        ]

    def add(self, attempt: Attempt) -> None:
        self.attempts.append(attempt)
        step = Step.of(KIND, 1, search=self._identity, choice=attempt.choice or attempt.elapsed)
        self._data.store.ensure(
            step, lambda folder: write_json(folder / "attempt.json", asdict(attempt)), self._identity
        )


@dataclass
class _Proposal:
    asked: Any
    choice: dict[str, float]
    trials: list[Trial]


class Search(Feed):
    stops_poor_trials = True

    def __init__(
        self, data: DataSet, stage: Stage, start: Flat, settle: Callable[[Trial, str | None], None]
    ) -> None:
        self._data, self._stage, self.journal = data, stage, Journal(data, stage, start)
        earlier = [trial for point in self.journal.finished_points() for trial in self._trials(point)]
        super().__init__([trial for trial in earlier if not trial.result], settle)
        self.budget, self._started = self.journal.left(), 0.0
        self._deadline = self.journal.elapsed + (self.budget.seconds or 0) + 1e-6
        self._seen = {self._cell(attempt.choice) for attempt in self.journal.attempts if attempt.choice}
        self._open: list[_Proposal] = []
        self._kept = set(earlier)
        self._proposed, self._study = 0, None
        self.stopped_count = 0

    @property
    def has_work(self) -> bool:
        return bool(self.waiting or self.budget.trials or self.budget.seconds)

    def start_clock(self) -> None:
        self._started = time.monotonic() - self.journal.elapsed

    def status(self) -> str:
        done = self._proposed - len(self._open)
        left = (
            f"/{self.budget.trials}"
            if self.budget.trials
            else f", {duration(max(0, self._deadline - self._elapsed()))} left"
        )
        return f"{self._stage.name} {done}{left}"

    def next(self) -> Trial | None:
        while not self.waiting and self._proposed < (
            self.budget.trials or (float("inf") if self.budget.seconds else 0)
        ):
            if not (proposal := self._propose()):
                break
            self._proposed += 1
            self._open.append(proposal)
            self.waiting.extend(trial for trial in proposal.trials if not trial.result)
            self._close_finished()
        return super().next()

    def may_stop(self, trial: Trial) -> bool:
        """Not one that is only being trained again, for a point that an earlier run finished."""
        return trial not in self._kept

    def ended(self, trial: Trial, error: str | None) -> None:
        super().ended(trial, error)
        self._close_finished()

    def stopped(self, trial: Trial, epoch: int, score: float) -> None:
        from optuna.trial import TrialState

        for proposal in [proposal for proposal in self._open if trial in proposal.trials]:
            self._open.remove(proposal)
            proposal.asked.report(score, epoch)
            self.study.tell(proposal.asked, state=TrialState.PRUNED)
            self.journal.add(Attempt(proposal.choice, score, epoch, self._elapsed()))
            self.stopped_count += 1
            self._forget(proposal)

    def finish(self) -> None:
        """Drop what the end of the time budget cut short, and note the time spent."""
        for proposal in self._open:
            self._forget(proposal)
        if self.budget.seconds:
            self.journal.add(Attempt(None, None, None, max(self._elapsed(), self._deadline)))

    @property
    def study(self) -> Any:
        if self._study is None:
            self._study = self._replay()
        return self._study

    def _replay(self) -> Any:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        seed = self._data.request.base(self._data.source).seed + len(self.journal.attempts)
        study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
        self._random = optuna.samplers.RandomSampler(seed=seed)
        for attempt in self.journal.attempts:
            if attempt.choice and attempt.score is not None:
                how: Any = {"value": attempt.score}
                if attempt.stopped_at:
                    how = {
                        "state": optuna.trial.TrialState.PRUNED,
                        "intermediate_values": {attempt.stopped_at: attempt.score},
                    }
                study.add_trial(
                    optuna.trial.create_trial(
                        params=attempt.choice, distributions=self._distributions(), **how
                    )
                )
        return study

    def _distributions(self) -> dict[str, Any]:
        from optuna import distributions

        def of(axis: list[Flat] | Range) -> Any:
            if isinstance(axis, list):
                return distributions.CategoricalDistribution(range(len(axis)))
            if isinstance(axis.low, int) and isinstance(axis.high, int):
                return distributions.IntDistribution(axis.low, axis.high, axis.log)
            return distributions.FloatDistribution(axis.low, axis.high, axis.log)

        return {name: of(axis) for name, axis in self._stage.axes.items()}

    def _propose(self) -> _Proposal | None:
        """Optuna repeats itself in a discrete space. A repeat is declined, and never trained."""
        from optuna.trial import TrialState

        study, sampler = self.study, self.study.sampler
        for repeats in range(_REPEATS_BEFORE_GIVING_UP):
            study.sampler = sampler if repeats < _REPEATS_BEFORE_RANDOM else self._random
            asked = study.ask(self._distributions())
            study.sampler = sampler
            choice = {name: self._rounded(name, value) for name, value in asked.params.items()}
            if (cell := self._cell(choice)) not in self._seen and self._stage.allows(cell):
                self._seen.add(cell)
                return _Proposal(asked, choice, self._trials(self.journal.point(choice)))
            study.tell(asked, state=TrialState.FAIL)
        return None

    def _rounded(self, name: str, value: float) -> float:
        axis = self._stage.axes[name]
        if isinstance(axis, Range) and isinstance(value, float):
            return min(max(float(f"{value:.3g}"), axis.low), axis.high)
        return value

    def _close_finished(self) -> None:
        from optuna.trial import TrialState

        for proposal in [
            proposal
            for proposal in self._open
            if all(trial.result or trial.error for trial in proposal.trials)
        ]:
            self._open.remove(proposal)
            self._kept.update(proposal.trials)
            scores = [
                trial.result.validation[trial.settings.metric] for trial in proposal.trials if trial.result
            ]
            score = fmean(scores) if len(scores) == len(proposal.trials) else None
            self.study.tell(proposal.asked, score, TrialState.FAIL if score is None else TrialState.COMPLETE)
            self.journal.add(Attempt(proposal.choice, score, None, self._elapsed()))

    def _forget(self, proposal: _Proposal) -> None:
        for trial in set(proposal.trials) - self._kept:  # proposals may share a control
            if trial.stages == [self._stage.name]:
                self._data.trials.pop(trial.settings, None)
            if trial in self.waiting:
                self.waiting.remove(trial)

    def _cell(self, choice: dict[str, float]) -> Settings:
        return self._data.request.cells(self._data.source, self._stage, self.journal.point(choice))[0][1]

    def _trials(self, point: Flat) -> list[Trial]:
        cells = self._data.request.cells(self._data.source, self._stage, point)
        return [self._data.trial(settings, self._stage.name, own_point) for own_point, settings in cells]

    def _elapsed(self) -> float:
        return time.monotonic() - self._started

"""Running stages: build what the cells share, train those that aren't stored, and record each result."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count

from docgraph import progress
from docgraph.cache.keys import Step
from docgraph.errors import UserError
from docgraph.pipeline import trial as trials
from docgraph.pipeline.record import SweepRecord, Trial
from docgraph.pipeline.selection import ranked
from docgraph.settings import Flat
from docgraph.sweep.cluster import Cluster
from docgraph.sweep.dataset import DataSet
from docgraph.sweep.feed import Feed
from docgraph.sweep.output import Output
from docgraph.sweep.preparation import prepare
from docgraph.sweep.request import Request
from docgraph.sweep.search import Search
from docgraph.sweep.space import Stage

ENCODERS_KEPT = 3
"""A `joint` trial's weights hold a whole encoder, so only the best few of a data set stay on disk."""
_SAVE_INTERVAL = 5


@dataclass
class Runner:
    request: Request
    cluster: Cluster
    record: SweepRecord
    data: list[DataSet]
    output: Output
    memory_share: Callable[[Trial], float]
    track: Callable[[Trial], None]
    stopped_early: int = 0
    is_cut_short: bool = False
    _started: float = field(default_factory=time.monotonic)
    _saved: float = 0
    _launched: int = 0
    _evicted: set[Step] = field(default_factory=set)
    _status: Callable[[], str] = str

    def run(self, data: list[DataSet], stage: Stage) -> None:
        starts = [(one, start) for one in data if (start := one.start(stage)) is not None]
        if stage.is_search:
            for one, start in starts:
                self._search(one, stage, start)
        elif not self.is_cut_short:
            self._grid(stage, [trial for one, start in starts for trial in one.grid(stage, start)])
        self.save()
        data[0].store.drop_spent_checkpoints()

    def save(self) -> None:
        self.record.trials = [trial for one in self.data for trial in one.trials.values()]
        self.record.save(self.output.folder)
        self.output.push()
        self._saved = time.monotonic()

    def _grid(self, stage: Stage, listed: list[Trial]) -> None:
        twins: defaultdict[str, list[Trial]] = defaultdict(list)
        for trial in self._prepare(listed):
            twins[trials.trial(trial.cell).step.key].append(trial)
        followers = {first: others for first, *others in twins.values()}

        def settle(trial: Trial, error: str | None) -> None:
            self._settle(trial, error)
            for twin in followers[trial]:
                self._settle(twin, error, reused=True)

        # A search spends the budget where there is one. Otherwise it bounds the grid.
        pending, budget, seconds = _trainings_first(followers), self.request.budget, None
        if not self.request.space.has_search:
            if budget.trials is not None:
                pending = pending[: max(0, budget.trials - self._launched)]
            if budget.seconds is not None:
                seconds = budget.seconds - (time.monotonic() - self._started)
        self._launched += len(pending)
        started = time.monotonic()

        def status() -> str:
            done = sum(bool(trial.result or trial.error) for trial in pending)
            left = (
                f", {progress.duration((time.monotonic() - started) / done * (len(pending) - done))} left"
                if done
                else ""
            )
            return f"{stage.name} {done}/{len(pending)}{left}"

        if pending and (seconds is None or seconds > 0):
            self._tune(Feed(pending, settle), pending, seconds, status)
        self.is_cut_short |= not all(trial.result or trial.error for trial in listed)

    def _search(self, data: DataSet, stage: Stage, start: Flat) -> None:
        sample = [settings for _, settings in self.request.grid(data.source, stage, start)]
        stand_ins = [Trial(data.cell(settings), data.name, []) for settings in sample]
        search = Search(data, stage, start, self._settle)
        self._prepare(data.baselines(sample), also=stand_ins if search.has_work else [])
        if not search.has_work:
            return
        search.start_clock()
        self._tune(search, stand_ins, search.budget.seconds or None, search.status)
        search.finish()
        self.stopped_early += search.stopped_count

    def _prepare(self, listed: list[Trial], also: list[Trial] | None = None) -> list[Trial]:
        """Build the shared steps, and return the trials that are still to train."""
        pending = list(dict.fromkeys(trial for trial in listed if not (trial.result or trial.error)))
        self.save()
        failures = prepare(self.cluster, pending + (also or []))
        graphs = [trial for trial in listed if not trial.is_baseline] or listed
        if (
            graphs
            and all(trial in failures and failures[trial].is_mistake for trial in graphs)
            and not self._launched
        ):
            raise UserError(failures[graphs[0]].cause)
        for trial in pending:
            if trial in failures:
                self._settle(trial, failures[trial].cause)
            elif trials.is_finished(trial.cell):
                self._settle(trial, None, reused=not trial.is_baseline)
        return [trial for trial in pending if not (trial.result or trial.error)]

    def _tune(
        self, feed: Feed, typical: list[Trial], seconds: float | None, status: Callable[[], str]
    ) -> None:
        share = self.cluster.share(
            any(trial.settings.is_joint for trial in typical), max(map(self.memory_share, typical))
        )
        from docgraph.sweep.tuning import run_trials  # only now, since Ray reads its environment on import

        self._status = lambda: f"[{status()}] "
        run_trials(feed, self.cluster, share, seconds, self._note)
        self._status = str

    def _note(self, trial: Trial, message: str, transient: bool = True) -> None:
        progress.say(f"{self._status()}{trial.data} {trial.name}: {message}", transient)

    def _settle(self, trial: Trial, error: str | None, reused: bool = False) -> None:
        trial.error, trial.reused = error, reused and not error
        if error:
            progress.say(f"{trial.data} {trial.name} failed: {error}")
        else:
            trial.result = trials.load_result(trial.cell, trial.sees_test)
            self._note(trial, f"validation {trial.result.validation[trial.settings.metric]:.2%}")
            self._evict(trial)
        self.track(trial)
        if time.monotonic() - self._saved > _SAVE_INTERVAL or trial.settings.is_joint:
            self.save()

    def _evict(self, newest: Trial) -> None:
        if not newest.settings.is_joint:
            return
        joint = [
            trial
            for one in self.data
            if one.name == newest.data
            for trial in one.trials.values()
            if trial.settings.is_joint and not trial.cell.partners
        ]
        # Both rankings, since a cell whose other seeds are still to come may yet win.
        rankings = ranked(joint), ranked(trial for trial in joint if trial.result)
        kept = _weights(candidate.best_trial for ranking in rankings for candidate in ranking[:ENCODERS_KEPT])
        # Each encoder's best may yet join an average.
        best_of = {candidate.settings.encoder.name: candidate for candidate in reversed(rankings[0])}
        kept |= _weights(candidate.best_trial for candidate in best_of.values())
        self._evicted -= _weights([newest])
        unwanted = _weights(joint) - kept - self._evicted
        self._evicted |= {step for step in unwanted if newest.cell.store.remove(step)}


def _trainings_first(listed: Iterable[Trial]) -> list[Trial]:
    """Cells that share a training would wait for one another, so one of each group goes ahead."""
    turns: defaultdict[Step, Iterator[int]] = defaultdict(count)
    return sorted(listed, key=lambda trial: next(turns[trials.trial(trial.cell.as_trained).step]) > 0)


def _weights(finished: Iterable[Trial]) -> set[Step]:
    """By the recorded keys, since computing one reads the store."""
    return {Step("weights", trial.result.key) for trial in finished if trial.result}

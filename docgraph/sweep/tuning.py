"""One Ray Tune run over a feed of trials. Results travel through the cache, so Tune keeps no state."""

import os
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import ConcurrencyLimiter, Searcher

from docgraph import progress
from docgraph.cache.keys import Step
from docgraph.errors import StorageError
from docgraph.pipeline import trial as trials
from docgraph.pipeline.cell import Cell
from docgraph.pipeline.record import Trial
from docgraph.sweep import worker
from docgraph.sweep.cluster import Cluster
from docgraph.sweep.feed import Feed
from docgraph.sweep.nodes import Deaths, Nodes, Vigil
from docgraph.sweep.worker import Share

_RUNG = 20
"""Epochs between two chances for a poor trial to be stopped."""
_NOTE_INTERVAL = 3
_QUEUED_ON_A_CLUSTER = 200
_MOST_AT_ONCE = 10_000

OnNote = Callable[[Trial, str, bool], None]
"""Takes a trial, its message, and whether that is transient."""


def _train(config: dict[str, Any]) -> None:
    tune.report({"node": worker.enter(config["share"])})
    # Tune gives a stopped trial 2 s to let go of its lock, and past that it loses the actor's next trial.
    os.environ["TUNE_FUNCTION_THREAD_TIMEOUT_S"] = "600"
    cell: Cell = config["cell"]
    best, last_note, key = 0.0, time.monotonic(), None

    def report(**news: Any) -> None:
        tune.report(news | {"key": key})

    def note(message: str, transient: bool) -> None:
        nonlocal last_note
        if not transient or time.monotonic() - last_note > _NOTE_INTERVAL:
            report(note=message, transient=transient)
            worker.release_free_memory()
            last_note = time.monotonic()

    def on_epoch(epoch: int, metrics: dict[str, float]) -> None:
        nonlocal best
        best = max(best, metrics[f"val_{cell.settings.metric}"])
        note(f"epoch {epoch}, validation {best:.2%}", True)
        if config["stoppable"] and epoch % _RUNG == 0:
            report(epoch=epoch, score=best)

    try:
        with progress.sent_to(note):
            worker.check_storage(cell)
            cached = trials.trial(cell, on_epoch)
            key = cached.step.key
            cached.folder()
    except Exception as failure:  # reported as a result: only a worker's death is worth another try
        report(ended=True, error=worker.describe(failure), is_fatal=isinstance(failure, StorageError))
    except SystemExit as stop:
        if not stop.code:  # how Tune stops a trial
            raise
        report(ended=True, error=worker.CALLED_EXIT)
    else:
        report(ended=True, error=None)


@dataclass
class _Attempt:
    trial: Trial
    deaths: Deaths
    node: str | None = None
    key: str | None = None

    def drop_checkpoints(self) -> None:
        if self.key:
            self.trial.cell.store.drop_checkpoints(Step("trial", self.key))


@dataclass
class _Run:
    """Tune counts a lost node as a trial's failure, so its own retries are off and these take their place."""

    feed: Feed
    nodes: Nodes
    share: Share
    queued: int
    on_note: OnNote
    vigil: Vigil
    running: dict[str, _Attempt] = field(default_factory=dict)
    retries: deque[_Attempt] = field(default_factory=deque)
    is_fed: bool = False
    failure: Exception | None = None

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Tune would take an exception for the failure of one trial, so it is kept until Tune has stopped."""
        try:
            yield
        except Exception as error:
            self.failure = self.failure or error

    def next(self) -> _Attempt | None:
        if len(self.running) >= max(1, self.nodes.slots(self.share) + self.queued):
            return None
        if self.retries:
            return self.retries.popleft()
        if not self.is_fed and (trial := self.feed.next()):
            return _Attempt(trial, Deaths(self.nodes))
        self.is_fed = True
        return None

    def hear(self, attempt: _Attempt, news: dict[str, Any]) -> None:
        attempt.node, attempt.key = news.get("node", attempt.node), news.get("key") or attempt.key
        if "note" in news:
            self.on_note(attempt.trial, news["note"], news["transient"])

    def end(self, attempt: _Attempt, last: dict[str, Any]) -> None:
        trial, error = attempt.trial, last.get("error")
        if last.get("is_fatal"):
            raise StorageError(error)
        if "score" in last:
            attempt.drop_checkpoints()
            self.feed.stopped(trial, last["epoch"], last["score"])
        elif last.get("ended") or (error := attempt.deaths.add(attempt.node)):
            if error:
                attempt.drop_checkpoints()
            self.feed.ended(trial, error)
        else:
            self.on_note(trial, "its worker was lost, and it resumes on another", False)
            self.retries.append(replace(attempt, node=None))


_runs: dict[int, _Run] = {}
"""Tune copies and pickles its searcher and its stopper, so they hold only a key to this."""


class _FeedSearcher(Searcher):
    def __init__(self, key: int) -> None:
        super().__init__(metric="score", mode="max")
        self._key = key

    def suggest(self, trial_id: str) -> Any:
        run = _runs[self._key]
        with run.guard():
            if not run.failure and (attempt := run.next()):
                run.running[trial_id] = attempt
                return {
                    "cell": attempt.trial.cell,
                    "share": run.share,
                    "stoppable": run.feed.may_stop(attempt.trial),
                }
        # Any trial that still runs may have to be tried again.
        return None if run.running and not run.failure else Searcher.FINISHED

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        run = _runs[self._key]
        if trial_id in run.running:
            run.hear(run.running[trial_id], result)

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        run = _runs[self._key]
        if attempt := run.running.pop(trial_id, None):
            with run.guard():
                run.hear(attempt, result or {})
                run.end(attempt, result or {})


class _Watch(tune.Stopper):
    """Tune asks it at every turn of its loop."""

    def __init__(self, key: int) -> None:
        self._key = key

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        run = _runs[self._key]
        with run.guard():
            run.vigil.check(any(attempt.node for attempt in run.running.values()))
        return run.failure is not None


def run_trials(feed: Feed, cluster: Cluster, share: Share, seconds: float | None, on_note: OnNote) -> None:
    nodes = cluster.nodes
    # Trials wait in a queue for idle actors here, and to show an autoscaler the demand. A search keeps its
    # queue short, so that each proposal knows as many results as it can.
    if cluster.is_local:
        queued = 0 if feed.stops_poor_trials else nodes.slots(share)
    else:
        queued = 1 if feed.stops_poor_trials else _QUEUED_ON_A_CLUSTER
    run = _Run(feed, nodes, share, queued, on_note, Vigil(nodes, share))
    scheduler = ASHAScheduler("epoch", "score", "max", max_t=10**6, grace_period=_RUNG, reduction_factor=2)
    config = tune.TuneConfig(
        search_alg=ConcurrencyLimiter(_FeedSearcher(id(run)), _MOST_AT_ONCE),
        scheduler=scheduler if feed.stops_poor_trials else None,
        num_samples=-1,
        reuse_actors=True,
        time_budget_s=seconds,
        trial_dirname_creator=lambda trial: trial.trial_id,
    )
    _runs[id(run)] = run
    try:
        with tempfile.TemporaryDirectory(dir=cluster.scratch, ignore_cleanup_errors=True) as folder:
            tune.Tuner(
                tune.with_resources(_train, {"cpu": share.cpus, "gpu": share.gpus}),
                tune_config=config,
                run_config=tune.RunConfig(
                    name=Path(folder).name, storage_path=folder, verbose=0, stop=_Watch(id(run))
                ),
            ).fit()
    finally:
        del _runs[id(run)]
    if run.failure:
        raise run.failure
    if feed.stops_poor_trials:  # a search never returns to what its budget cut short
        for attempt in (*run.running.values(), *run.retries):
            attempt.drop_checkpoints()

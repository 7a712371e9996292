"""One Ray Tune run over a feed of trials. Results travel through the cache, so Tune keeps no state."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import ConcurrencyLimiter, Searcher

from docgraph import progress
from docgraph.pipeline import trial as trials
from docgraph.pipeline.cell import Cell
from docgraph.pipeline.record import Trial
from docgraph.sweep import worker
from docgraph.sweep.feed import Feed
from docgraph.sweep.worker import Share

_RUNG = 20
"""Epochs between two chances for a poor trial to be stopped."""
_NOTE_INTERVAL = 3
_WORKER_DEATHS = 3


def _train(config: dict[str, Any]) -> None:
    worker.enter(config["share"])
    cell: Cell = config["cell"]
    best, last_note, error = 0.0, time.monotonic(), None

    def note(message: str, transient: bool) -> None:
        nonlocal last_note
        if time.monotonic() - last_note > _NOTE_INTERVAL:
            tune.report({"note": message})
            worker.release_free_memory()
            last_note = time.monotonic()

    def on_epoch(epoch: int, metrics: dict[str, float]) -> None:
        nonlocal best
        best = max(best, metrics[f"val_{cell.settings.metric}"])
        note(f"epoch {epoch}, validation {best:.2%}", True)
        if config["stoppable"] and epoch % _RUNG == 0:
            tune.report({"epoch": epoch, "score": best})

    try:
        with progress.sent_to(note):
            trials.trial(cell, on_epoch).folder()
    except Exception as failure:  # reported as a result: Tune's retries are for workers that die
        error = worker.describe(failure)
    tune.report({"ended": True, "error": error})


@dataclass
class _Run:
    feed: Feed
    share: Share
    on_note: Callable[[Trial, str], None]
    running: dict[str, Trial] = field(default_factory=dict)


_runs: dict[int, _Run] = {}
"""Tune copies and pickles its searcher, so the searcher holds only a key to this."""


class _FeedSearcher(Searcher):
    def __init__(self, key: int) -> None:
        super().__init__(metric="score", mode="max")
        self._key = key

    def suggest(self, trial_id: str) -> Any:
        run = _runs[self._key]
        if (trial := run.feed.next()) is None:
            return Searcher.FINISHED
        run.running[trial_id] = trial
        return {"cell": trial.cell, "share": run.share, "stoppable": run.feed.stops_poor_trials}

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        run = _runs[self._key]
        if "note" in result and trial_id in run.running:
            run.on_note(run.running[trial_id], result["note"])

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        run, last = _runs[self._key], result or {}
        if (trial := run.running.pop(trial_id, None)) is None:
            return
        if error:
            run.feed.ended(trial, f"its worker died {_WORKER_DEATHS + 1} times, most likely out of memory")
        elif last.get("ended"):
            run.feed.ended(trial, last["error"])
        elif "score" in last:
            run.feed.stopped(trial, last["epoch"], last["score"])


def run_trials(
    feed: Feed,
    share: Share,
    at_once: int,
    storage: Path,
    seconds: float | None,
    on_note: Callable[[Trial, str], None],
) -> None:
    run = _Run(feed, share, on_note)
    scheduler = ASHAScheduler("epoch", "score", "max", max_t=10**6, grace_period=_RUNG, reduction_factor=2)
    config = tune.TuneConfig(
        search_alg=ConcurrencyLimiter(_FeedSearcher(id(run)), at_once),
        scheduler=scheduler if feed.stops_poor_trials else None,
        num_samples=-1,
        reuse_actors=True,
        time_budget_s=seconds,
        trial_dirname_creator=lambda trial: trial.trial_id,
    )
    _runs[id(run)] = run
    try:
        with tempfile.TemporaryDirectory(dir=storage, prefix="tune-", ignore_cleanup_errors=True) as folder:
            failures = tune.FailureConfig(max_failures=_WORKER_DEATHS)
            tune.Tuner(
                tune.with_resources(_train, {"cpu": share.cpus, "gpu": share.gpus}),
                tune_config=config,
                run_config=tune.RunConfig(
                    name=Path(folder).name, storage_path=folder, verbose=0, failure_config=failures
                ),
            ).fit()
    finally:
        del _runs[id(run)]

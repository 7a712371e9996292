"""One Ray Tune run, whose trials are the scheduler's jobs. Results travel through the cache, not through Tune."""

import math
import pickle
import tempfile
import time
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from docgraph.sweep.execution import ray_internals, worker
from docgraph.sweep.execution.scheduler import Job, Scheduler

_MOST_AT_ONCE = 10_000
_IDLE_SECONDS = 10
"""How long an actor waits for another job. Starting one takes seconds, and an idle one holds its node."""


class _JobSource(Searcher):
    """Tune asks it at every turn of its loop. Only there does an exception end the run, so all work is done there."""

    def __init__(self, scheduler: Scheduler) -> None:
        super().__init__()
        self._scheduler = scheduler
        self.jobs: dict[str, Job] = {}

    def suggest(self, trial_id: str) -> Any:
        if not self._scheduler.take_turn():
            return Searcher.FINISHED
        if not (job := self._scheduler.next_job()):
            return None
        self.jobs[trial_id] = job
        work = pickle.dumps(job.work)  # bytes, since Tune copies this often
        return {"work": work, "share": job.share, "resources": self._scheduler.asked_of_ray(job.share)}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        if job := self.jobs.pop(trial_id, None):
            self._scheduler.end(job)


class _ActorControl(FIFOScheduler):
    """Passes on what the actors report, stops them, and keeps those that the next jobs can use."""

    def __init__(self, jobs: dict[str, Job], idle_seconds: float) -> None:
        super().__init__()
        self._jobs, self._idle_seconds, self._freed_at = jobs, idle_seconds, 0.0
        self._newest: Any = None
        self._kept: Any = None

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        job = self._jobs[trial.trial_id]
        job.node, job.outcome = result.get("node", job.node), result.get("outcome")
        if "note" in result:
            job.on_note(*result["note"])
        if "score" in result and job.on_score:
            job.on_score(*result["score"])
        if not (job.outcome or job.is_stopped):
            return self.CONTINUE
        self._freed_at = time.monotonic()
        self._keep(tune_controller, self._newest)
        return self.STOP

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        ray_internals.survive_memory_kills(tune_controller)
        ray_internals.spare_starting_actors(tune_controller)
        self._newest = trial.placement_group_factory

    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """With no choice made, an idle actor goes to a job that has none, before one whose own is starting."""
        is_recent = time.monotonic() - self._freed_at < self._idle_seconds
        self._keep(tune_controller, self._newest if is_recent else None)

    def _keep(self, tune_controller: Any, resources: Any) -> None:
        for each, more in ((self._kept, -_MOST_AT_ONCE), (resources, _MOST_AT_ONCE)):
            if each is not None:
                ray_internals.keep_idle_actors(tune_controller, each, more)
        self._kept = resources


def run_with_tune(scheduler: Scheduler) -> None:
    source = _JobSource(scheduler)
    with tempfile.TemporaryDirectory(dir=scheduler.cluster.scratch, ignore_cleanup_errors=True) as folder:
        tune.run(  # `Tuner` would pickle the searcher, and the whole sweep with it
            tune.with_resources(worker.run_job, lambda config: config["resources"]),
            name=Path(folder).name,
            storage_path=folder,
            search_alg=source,
            scheduler=_ActorControl(source.jobs, math.inf if scheduler.reuses_any_worker else _IDLE_SECONDS),
            num_samples=-1,
            max_concurrent_trials=_MOST_AT_ONCE,
            reuse_actors=True,
            raise_on_failed_trial=False,
            trial_dirname_creator=lambda trial: trial.trial_id,
            verbose=0,
        )

"""Runs: one parent for a sweep, and one child for each trial. They are views of the stored results."""

import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

from docgraph import progress
from docgraph.errors import UserError
from docgraph.pipeline.record import SweepRecord, Trial
from docgraph.settings import flatten
from docgraph.settings.dotted import spell
from docgraph.tracking import registry
from docgraph.tracking.client import connect, import_mlflow

SWEEP_TAG = "docgraph.sweep"
TRIAL_TAG = "docgraph.trial"
PARENT_TAG = "mlflow.parentRunId"
_RETRY_AFTER = 60


class Tracker:
    """Once it has opened, a failure of MLflow never stops training. What it missed is logged later."""

    def __init__(self, record: SweepRecord, data: list[str]) -> None:
        self._record, self._client, self._entities = record, connect(), import_mlflow().entities
        self._experiment = self._open_experiment(os.environ.get("MLFLOW_EXPERIMENT_NAME") or "docgraph")
        parent = next(self._search(SWEEP_TAG, record.identity), None)
        if parent is None:
            name = f"{record.space} on {', '.join(sorted(data))} ({record.recipe})"
            parent = self._client.create_run(
                self._experiment, tags={SWEEP_TAG: record.identity}, run_name=name
            )
        self._parent = parent.info.run_id
        self._client.update_run(self._parent, "RUNNING")
        parameters = {"space": record.space, "recipe": record.recipe, "data": ", ".join(sorted(data))}
        self._write(self._parent, parameters, [], {"command": record.command, "hardware": record.hardware})
        children = self._search(PARENT_TAG, self._parent)
        self._children = {
            run.data.tags.get(TRIAL_TAG): (run.info.run_id, run.info.status) for run in children
        }
        self._failed_at: float | None = None
        self._unregistered: list[tuple[Trial, Path]] = []
        self.registered: dict[str, str] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        ended = "FINISHED" if self._record.status == "complete" else "FAILED"
        self._attempt(
            self._client.set_terminated, self._parent, "KILLED" if kind is KeyboardInterrupt else ended
        )

    def log_or_defer(self, trial: Trial) -> None:
        if self._failed_at is None or time.monotonic() - self._failed_at > _RETRY_AFTER:
            self._attempt(self._log, trial)

    def register_or_defer(self, winner: Trial, model: Path) -> None:
        self._unregistered.append((winner, model))
        self._attempt(self._register)

    def catch_up(self) -> bool:
        """Log every trial that has ended, and register every winner. False if MLflow still fails."""
        ended = (trial for trial in self._record.trials if trial.result or trial.error)
        return all(self._attempt(self._log, trial) for trial in ended) and self._attempt(self._register)

    def log_files(self, report: Path, summary: Path) -> None:
        self._attempt(self._client.log_artifacts, self._parent, str(report), "report")
        self._attempt(self._client.log_artifact, self._parent, str(summary))

    def _attempt(self, action: Callable[..., object], *arguments: Any) -> bool:
        try:
            action(*arguments)
        except Exception as error:
            if self._failed_at is None:
                progress.say(
                    f"MLflow failed ({str(error)[:200]}). Results are kept, and are logged once it works."
                )
            self._failed_at = time.monotonic()
            return False
        self._failed_at = None
        return True

    def _register(self) -> None:
        while self._unregistered:
            winner, model = self._unregistered[0]
            self.registered[winner.data] = registry.register(self._client, self._log(winner), winner, model)
            del self._unregistered[0]

    def _open_experiment(self, name: str) -> str:
        experiment = self._client.get_experiment_by_name(name)
        if experiment and experiment.lifecycle_stage == "deleted":
            raise UserError(
                f"the MLflow experiment {name} was deleted; restore it, or set MLFLOW_EXPERIMENT_NAME"
            )
        # The tag opens the UI on its table of runs rather than on traces.
        tags = {"mlflow.experimentKind": "custom_model_development"}
        return experiment.experiment_id if experiment else self._client.create_experiment(name, tags=tags)

    def _search(self, tag: str, value: str) -> Iterator[Any]:
        token = None
        while True:
            page = self._client.search_runs([self._experiment], f"tags.`{tag}` = '{value}'", page_token=token)
            yield from page
            if not (token := page.token):
                return

    def _log(self, trial: Trial) -> str:
        """The trial's run, written unless it is there. A run that a crash left unfinished is completed."""
        settings, result = trial.settings, trial.result
        identity, status = trial.identity, "FINISHED" if result else "FAILED"
        if identity not in self._children:
            tags = {PARENT_TAG: self._parent, TRIAL_TAG: identity}
            started = int(1000 * (time.time() - (result.seconds if result else 0)))
            run = self._client.create_run(self._experiment, started, tags, f"{trial.data} {trial.name}")
            self._children[identity] = (run.info.run_id, "RUNNING")
        run_id, logged_status = self._children[identity]
        if logged_status != status:
            metrics: list[tuple[str, float, int]] = []
            if result:
                final = result.metrics | {
                    "best_epoch": result.best_epoch,
                    "document_edges": result.document_edges,
                }
                metrics += [
                    (name, value, 0) for name, value in (final | {"train_seconds": result.seconds}).items()
                ]
                # Named apart from the final metrics, which are the best epoch's and not the last one's.
                curves = ("train_loss", "val_loss", f"val_{settings.metric}")
                metrics += [
                    (f"epoch/{name}", epoch[name], step)
                    for step, epoch in enumerate(result.epochs, 1)
                    for name in curves
                ]
            tags = {"stage": trial.stages[0], "error": (trial.error or "")[:2000]}
            self._write(run_id, {"data": trial.data} | flatten(settings), metrics, tags)
            self._client.set_terminated(run_id, status)
            self._children[identity] = (run_id, status)
        return run_id

    def _write(
        self,
        run_id: str,
        parameters: dict[str, Any],
        metrics: list[tuple[str, float, int]],
        tags: dict[str, str],
    ) -> None:
        entities, now = self._entities, int(1000 * time.time())
        self._client.log_batch(
            run_id,
            [entities.Metric(name, value, now, step) for name, value, step in metrics],
            [entities.Param(name, spell(value)) for name, value in parameters.items()],
            [entities.RunTag(name, value) for name, value in tags.items()],
        )

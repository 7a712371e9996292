"""What a sweep costs above its training, for many short trials: docgraph's, and stock Ray Tune's with MLflow."""

import json
import multiprocessing
import tempfile
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import torch

from benchmarks.timing import docgraph, run, seconds, show
from docgraph.cache.store import Store
from docgraph.corpus.documents import DataSource
from docgraph.corpus.splits import Role
from docgraph.parts.part import Fitting
from docgraph.pipeline.from_data import make_trial
from docgraph.pipeline.trial import Trial
from docgraph.sweep.execution.cluster import Cluster
from docgraph.sweep.planning.request import Request
from docgraph.tracking.client import import_mlflow
from docgraph.training.hardware import usable_cores
from docgraph.training.recipes import FullBatch, GraphModel
from docgraph.training.trainer import fit

DATA, TRIALS, STOCK_TRIALS, EPOCHS = "r8", 200, 12, 30
SETTINGS = {"encoder.max_tokens": 32, "train.epochs": EPOCHS, "train.patience": EPOCHS}


@cache
def _untrained(folder: Path) -> tuple[Trial, Fitting, GraphModel]:
    torch.set_num_threads(1)
    trial = make_trial(DataSource(DATA), SETTINGS, store=Store.open(folder / "cache"))
    fitting, gnn = Fitting(trial.store, trial.task), trial.chain.learner
    return trial, fitting, gnn.untrained(fitting, gnn.graph.load(trial.store))


def _train(folder: Path, on_epoch: Callable[[int, Any], None] | None = None) -> float:
    """The seconds of the training loop alone, on a graph that is in memory already."""
    trial, fitting, model = _untrained(folder)
    for layer in model.classifier.gnn.stack.hops:
        layer.project.reset_parameters()
    train, validation = (
        torch.from_numpy(fitting.rows(role).positions) for role in (Role.TRAIN, Role.VALIDATION)
    )
    targets = torch.from_numpy(fitting.targets(Role.TRAIN))
    recipe = FullBatch(model, train, targets, validation, trial.chain.learner.train)
    return seconds(
        lambda: fit(recipe, fitting.targets(Role.VALIDATION), "accuracy", EPOCHS, EPOCHS, "", on_epoch)
    )


def bare(folder: Path) -> float:
    """Projected from a fifth of the trials, with a process on each core."""
    with multiprocessing.get_context("spawn").Pool(usable_cores()) as pool:
        pool.map(_train, [folder] * usable_cores(), 1)
        return 5 * sum(pool.map(_train, [folder] * (TRIALS // 5), 1)) / usable_cores()


def stock(folder: Path, **tuning: Any) -> float:
    """Projected from the pace at which its trials end, so its own start is left out."""
    import_mlflow()
    with Cluster(Request()) as cluster:
        cluster.ray  # noqa: B018 (starts it, on loopback)
        from ray import tune
        from ray.air.integrations.mlflow import MLflowLoggerCallback

        ends = []

        class Clock(tune.Callback):
            def on_trial_complete(self, *_: Any, **__: Any) -> None:
                ends.append(time.monotonic())

        tracking = MLflowLoggerCallback(f"sqlite:///{folder}/mlflow.db", experiment_name="stock")
        tune.Tuner(
            lambda config: _train(folder, lambda _, metrics: tune.report(metrics)) and None,
            param_space={"seed": tune.grid_search(list(range(STOCK_TRIALS)))},
            tune_config=tune.TuneConfig(**tuning),
            run_config=tune.RunConfig(
                storage_path=str(folder / "tune"), verbose=0, callbacks=[tracking, Clock()]
            ),
        ).fit()
    first_round = usable_cores()
    return (ends[-1] - ends[first_round - 1]) / (len(ends) - first_round) * TRIALS


def _sweep(folder: Path, seeds: range, epochs: int = EPOCHS) -> float:
    settings = SETTINGS | {"train.epochs": epochs}
    space = {"data": DATA, "settings": settings, "stages": [{"axes": {"seed": list(seeds)}}]}
    (folder / "short.yaml").write_text(json.dumps(space))
    return seconds(lambda: run(docgraph("sweep", "--space", "short.yaml", "--cpus-per-trial", 1), folder))


def measure() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        _sweep(folder, range(1))  # builds the shared steps
        fixed = _sweep(folder, range(1, 1 + usable_cores()))
        training, whole = bare(folder), _sweep(folder, range(100, 100 + TRIALS))
        show("a sweep of one short trial for each core", seconds=fixed)
        show(f"{TRIALS} short trials", bare=training, docgraph=whole)
        # A machine's speed drifts by as much as those two differ, so the rest is timed with hardly any training.
        rest = _sweep(folder, range(100, 100 + TRIALS), epochs=1) - training / EPOCHS
        show(f"{TRIALS} short trials, above their training", seconds=rest, share=rest / training)
        show(f"{TRIALS} short trials again", seconds=_sweep(folder, range(100, 100 + TRIALS)))
        for name, tuning in (("stock Tune", {}), ("stock Tune with reuse_actors", {"reuse_actors": True})):
            theirs = stock(folder, **tuning)
            show(f"{TRIALS} short trials, {name}", seconds=theirs, times_ours=theirs / whole)

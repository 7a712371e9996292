"""A sweep's driver on a test's cluster, and all that it leaves in the bucket and in MLflow."""

import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from functools import partial

import psutil
import yaml

from docgraph.cache.bucket import Bucket, side_by_side
from docgraph.cache.store import Store
from docgraph.tracking.client import import_mlflow
from tests.cluster.services import BUCKET
from tests.commands import wait_until
from tests.conftest import quick_settings, write_table

PATIENCE = 900
"""For a loaded machine. No test waits this long unless it fails."""


class Driver:
    def __init__(self, process, out, log):
        self.process, self._out, self._log = process, out, log

    @property
    def said(self):
        return self._log.read_text()

    def wait_until(self, condition):
        wait_until(lambda: self.process.poll() is not None or condition(), PATIENCE)
        assert condition(), self.said

    def finish(self, status=0):
        """What it printed as JSON."""
        assert self.process.wait(PATIENCE) == status, self.said
        assert "Traceback" not in self.said, self.said
        return json.loads(self._out.read_text() or "null")

    def kill(self):
        if self.process.poll() is None:
            self.process.kill()


class Sweep(ExitStack):
    """Its data set, prefix and experiment are all called `name`."""

    def __init__(self, name, folder, nodes, mlflow, documents, encoder, space):
        super().__init__()
        self.name, self.folder, self.nodes, self._started = name, folder, nodes, 0
        self.cache, self.out = (Bucket(f"{BUCKET}/{name}/{part}") for part in ("cache", "out"))
        self.client = import_mlflow().MlflowClient(mlflow.url, mlflow.url)
        write_table(folder / f"{name}.csv", documents)
        self.space = space | {"data": f"{name}.csv", "settings": quick_settings(encoder) | space["settings"]}
        self._environment = nodes.environment | {
            "DOCGRAPH_CACHE": str(self.cache),
            "DOCGRAPH_LOCAL_CACHE": str(folder / "local"),
            "MLFLOW_TRACKING_URI": mlflow.url,
            "MLFLOW_EXPERIMENT_NAME": name,
        }

    def command(self, *words, **environment):
        self._started += 1
        out, log = (self.folder / f"{self._started}.{kind}" for kind in ("json", "log"))
        with out.open("w") as stdout, log.open("w") as stderr:
            process = psutil.Popen(
                [sys.executable, "-m", "docgraph", *map(str, words), "--json"],
                cwd=self.folder,
                env=os.environ | self._environment | environment,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                # A shell's background jobs ignore Ctrl-C, and would pass that on.
                preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL),
            )
        self.callback((driver := Driver(process, out, log)).kill)
        return driver

    def start(self, *words, **environment):
        if not (space := self.folder / "space.yaml").exists():
            space.write_text(yaml.safe_dump(self.space, sort_keys=False))
        where = ["--address", self.nodes.address, "--out", self.out]
        return self.command("sweep", "--space", space, *where, *words, **environment)

    def copy_cache(self, other, but=()):
        """Begin with another sweep's steps, to spare the time of building them."""
        names = [found.name for found in (other.cache / "steps").objects()]
        side_by_side(
            lambda name: self.cache.write(f"steps/{name}", other.cache.read(f"steps/{name}")),
            [name for name in names if name.partition("/")[0] not in but],
        )

    def stored(self, kind):
        store = Store(self.cache)
        return [entry.step.key for entry in store.entries(kind) if store.has(entry.step)]

    @property
    def trials(self):
        return json.loads(self.out.read("sweep.json"))["trials"]

    @property
    def results(self):
        """Every figure of every finished trial, but for its time."""
        return [trial["result"] | {"seconds": 0} for trial in self.trials if trial["result"]]

    def runs(self):
        """The parents, and the children."""
        runs = self.client.search_runs([self.client.get_experiment_by_name(self.name).experiment_id])
        children = [run for run in runs if "mlflow.parentRunId" in run.data.tags]
        return [run for run in runs if run not in children], children

    def check_tracking(self):
        """One run for each trial, with its figures; none left running; one version, which is the champion."""
        (parent,), children = self.runs()
        trials = self.trials
        assert parent.info.status == ("FINISHED" if all(trial["result"] for trial in trials) else "FAILED")
        assert len({run.data.tags["docgraph.trial"] for run in children}) == len(children) == len(trials)
        assert {run.data.tags["mlflow.parentRunId"] for run in children} == {parent.info.run_id}
        logged = [
            (
                run.info.status,
                run.data.metrics.get("val_loss", 0),
                len(self.client.get_metric_history(run.info.run_id, "epoch/val_loss")),
            )
            for run in children
        ]
        assert sorted(logged) == sorted(
            ("FINISHED", result["validation"]["loss"], len(result["epochs"])) if result else ("FAILED", 0, 0)
            for result in (trial["result"] for trial in trials)
        )
        (version,) = self.client.search_model_versions(f"name = 'docgraph-{self.name}'")
        assert version.run_id in [run.info.run_id for run in children]
        assert self.client.get_model_version_by_alias(version.name, "champion").version == version.version

"""Running docgraph as users do: in a process of its own, in a working folder of its own."""

import io
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import psutil
import yaml

from docgraph.cli.main import main
from tests.conftest import quick_settings, skip_outside_ci, write_table


@dataclass
class Project:
    folder: Path

    @classmethod
    def create(cls, folder, documents, encoder, stages, **more):
        write_table(folder / "topics.csv", documents)
        space = {"data": "topics.csv", "settings": quick_settings(encoder), "stages": stages} | more
        (folder / "space.yaml").write_text(yaml.safe_dump(space, sort_keys=False))
        return cls(folder)

    @property
    def how(self):
        tools = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        own = {
            "DOCGRAPH_CACHE": str(self.folder / "cache"),
            "PATH": tools,
            "MLFLOW_DISABLE_TELEMETRY": "true",
        }
        return {"cwd": self.folder, "env": os.environ | own, "text": True}

    def _run_here(self, words):
        out, err = io.StringIO(), io.StringIO()
        with (
            chdir(self.folder),
            patch.dict(os.environ, self.how["env"]),
            redirect_stdout(out),
            redirect_stderr(err),
        ):
            status = main(words[1:])
        return subprocess.CompletedProcess(words, status, out.getvalue(), err.getvalue())

    def run(self, *words, status=0, here=False):
        """`here` runs it in the tests' own process, which has paid for the imports already."""
        words = ["docgraph", *map(str, words)]
        done = (
            self._run_here(words)
            if here
            else subprocess.run(words, capture_output=True, timeout=600, **self.how)
        )
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        assert "warning" not in done.stderr.lower(), done.stderr
        return done

    def sweep(self, *words, **how):
        return json.loads(
            self.run("sweep", "--space", "space.yaml", "--out", "out", "--json", *words, **how).stdout
        )

    @property
    def record(self):
        return json.loads((self.folder / "out" / "sweep.json").read_text())

    @property
    def client(self):
        from docgraph.tracking.client import import_mlflow

        uri = f"sqlite:///{self.folder}/mlflow.db"
        return import_mlflow().MlflowClient(uri, uri)

    def runs(self):
        """The parents, and the children."""
        runs = self.client.search_runs([self.client.get_experiment_by_name("docgraph").experiment_id])
        children = [run for run in runs if "mlflow.parentRunId" in run.data.tags]
        return [run for run in runs if run not in children], children

    @contextmanager
    def server(self, *words, stderr=None):
        """Start a command that takes `--port`, and give its address and process once it listens."""
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        process = psutil.Popen(
            [*words, "--port", str(port)], stdout=subprocess.DEVNULL, stderr=stderr, **self.how
        )
        try:
            wait_until(lambda: process.poll() is not None or listeners(process))
            assert process.poll() is None
            yield f"http://127.0.0.1:{port}", process
        finally:
            family = [*process.children(recursive=True), process] if is_alive(process) else []
            for member in family:
                member.kill()
            psutil.wait_procs(family, timeout=10)


def listeners(process):
    found = set()
    for member in [process, *process.children(recursive=True)]:
        try:
            found |= {one.laddr.ip for one in member.net_connections() if one.status == psutil.CONN_LISTEN}
        except psutil.NoSuchProcess:
            continue
    return found


def on_a_small_disk(folder, megabytes):
    """The words to put before a command, for it alone to see a small disk at `folder`."""
    unshare = ["unshare", "--mount", "--map-root-user"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode:
        skip_outside_ci("a mount namespace can't be made here")
    return [*unshare, "sh", "-c", f'mount -t tmpfs -o size={megabytes}m tmpfs "$0" && exec "$@"', folder]


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)

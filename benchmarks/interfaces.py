"""Every feature as users call it: from the command line, from Python and over HTTP. Each table starts with no cache."""

import json
import socket
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from subprocess import DEVNULL
from unittest.mock import patch

import pandas as pd
import psutil
import requests

import docgraph as api
from benchmarks import prediction
from benchmarks.timing import docgraph, run, seconds, show, typical, with_cache
from docgraph.corpus.documents import DataSource
from docgraph.corpus.sources import read_documents
from docgraph.tracking.client import DEFAULT_ENVIRONMENT

BATCH = 1000


def start_up() -> None:
    commands = [("--help", 0), ("sweep --set model.gnn=gta", 2), ("settings", 0), ("k8s --gpu", 0)]
    with tempfile.TemporaryDirectory() as scratch:
        for words, status in commands:
            show(words, seconds=typical(partial(run, docgraph(*words.split()), Path(scratch), status), 5))


@contextmanager
def _server(command: list[str], folder: Path) -> Iterator[tuple[str, float]]:
    """Its address, and how long it took to answer."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address, started = f"http://127.0.0.1:{port}", time.perf_counter()
    environment = {**with_cache(folder), **DEFAULT_ENVIRONMENT, "MLFLOW_TRACKING_URI": "sqlite:///mlflow.db"}
    server = psutil.Popen(
        [*command, "--port", str(port)], cwd=folder, env=environment, stdout=DEVNULL, stderr=DEVNULL
    )
    try:
        while server.poll() is None:
            with suppress(requests.ConnectionError):
                requests.get(f"{address}/health").raise_for_status()
                break
            time.sleep(0.1)
        yield address, time.perf_counter() - started
    finally:
        for process in [*server.children(recursive=True), server]:
            process.kill()


def _command_line(data: str, texts: list[str], folder: Path) -> dict:
    def timed(what: str, *words: object) -> None:
        show(f"  {what}", seconds=seconds(lambda: run(docgraph(*words), folder)))

    timed("sweep --dry-run", "sweep", "--data", data, "--dry-run")
    timed("sweep", "sweep", "--data", data, "--out", "out")
    (best,) = json.loads((folder / "out" / "summary.json").read_text())["best"].values()
    show("  its winner", **{name: best[name] for name in ("val_accuracy", "test_accuracy")})
    timed("sweep again", "sweep", "--data", data, "--out", "out")
    timed("report", "report", "out")
    timed("train, on cached vectors", "train", "--data", data)
    timed("graph, with another window", "graph", "--data", data, "--set", "graph.window=10")
    timed("cache", "cache")
    for count in (1, BATCH):
        pd.DataFrame({"text": texts[:count]}).to_csv(folder / "new.csv", index=False)
        timed(f"predict {count}", "predict", best["model"], "new.csv")
    timed(f"predict {BATCH}, from the registry", "predict", best["registered"], "new.csv")
    with _server(docgraph("ui", "--no-browser"), folder) as (_, waited):
        show("  ui", seconds=waited)
    return best


def _python(data: str, texts: list[str], labels: list[str], best: dict, folder: Path) -> None:
    show("  load", seconds=typical(lambda: api.load(best["model"]), 1))
    model = api.load(best["model"])
    for count in (1, BATCH):
        show(
            f"  predict {count}",
            seconds=typical(partial(model.predict, texts[:count]), 21 if count == 1 else 1),
        )
    with patch.dict("os.environ", with_cache(folder), MLFLOW_TRACKING_URI=f"sqlite:///{folder}/mlflow.db"):
        show(
            "  run_sweep again",
            seconds=seconds(lambda: api.run_sweep(data=data, out=folder / "out", verbose=False)),
        )
        show("  build_graph and to_scipy", seconds=seconds(lambda: api.build_graph(data).to_scipy()))
        classifier = api.DocGraphClassifier()
        show("  DocGraphClassifier.fit", seconds=seconds(lambda: classifier.fit(texts, labels)))
        prediction.measure(DataSource(data))


def _served(texts: list[str], best: dict, folder: Path) -> None:
    serve = [
        sys.executable,
        "-m",
        "mlflow",
        "models",
        "serve",
        "-m",
        best["registered"],
        "--env-manager",
        "local",
    ]
    with _server(serve, folder) as (address, waited), requests.Session() as session:

        def post(count: int) -> None:
            session.post(f"{address}/invocations", json={"inputs": texts[:count]}).raise_for_status()

        show(
            "  served",
            start=waited,
            one=typical(partial(post, 1), 21),
            batch=typical(partial(post, BATCH), 1),
        )


def measure(tables: Sequence[str]) -> None:
    start_up()
    for data in tables:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            documents = read_documents(DataSource(data), folder)
            texts, labels = documents.texts, [labels[0] for labels in documents.labels]
            show(documents.name, documents=len(texts))
            best = _command_line(data, texts, folder)
            _served(texts, best, folder)
            _python(data, texts, labels, best, folder)

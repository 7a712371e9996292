import csv
import io
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pandas as pd
import pytest

from docgraph.cache.store import Store
from docgraph.cli.main import main
from docgraph.corpus.splits import Role
from docgraph.pipeline.export import save_model
from docgraph.pipeline.from_data import make_trial
from docgraph.pipeline.record import SweepRecord
from docgraph.report.page import write_report
from docgraph.settings.presets import preset
from docgraph.tracking.tracker import Tracker
from tests.conftest import TOPICS

pytestmark = pytest.mark.filterwarnings("error")

HOSTILE = {"sport": "<script>alert(1)</script>", "food": "=cmd()", "space": "[$x_1 & 50%\\ 宇宙"}
NOTES = {"topics": ["It isn't UTF-8, and was read as cp1252: '<b>comet'."]}


@pytest.fixture(scope="module")
def trained(tmp_path_factory, documents, tiny_encoder):
    """A real sweep, on data with hostile labels, ids and texts."""
    store = Store.open(tmp_path_factory.mktemp("trained"))
    hostile = replace(
        documents,
        ids=[f"</title><b>{name}" for name in documents.ids],
        texts=[f"{text} <img src=http://127.0.0.1:1/x>" for text in documents.texts],
        labels=[(HOSTILE[label],) for (label,) in documents.labels],
    )
    base = {"encoder.name": tiny_encoder, "train.epochs": 3, "model.hidden": 8, "data.test_fraction": 0.4}
    layers = [preset("tfidf-svm"), preset("encoder"), {}, {"graph.neighbours": 3}, {"graph.neighbours": 6}]
    trials = [make_trial(hostile, base, layer, store=store) for layer in [*layers, {"model.gnn_weight": 0.3}]]
    trials = [replace(trial, stages=["grid"], result=trial.load_result()) for trial in trials]
    return SweepRecord(
        "id", "mine", "frozen", "2 cores", "docgraph sweep --data <x>", "complete", trials, notes=NOTES
    )


@pytest.fixture(scope="module")
def page(trained, tmp_path_factory):
    return write_report(trained, tmp_path_factory.mktemp("out"))


def with_cache_at(record, root):
    trials = [replace(each, store=Store(root)) for each in record.trials]
    return replace(record, trials=trials)


def test_the_page_opens_in_a_browser_and_asks_for_nothing_else(page, browser_page):
    requests, messages = [], []
    browser_page.on("request", lambda request: requests.append(request.url))
    browser_page.on("console", lambda message: messages.append(message.text))
    browser_page.goto(page.as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [page.as_uri()]
    assert messages == []
    for fact in (
        "comparable one with no graph has",
        *NOTES["topics"],
        "docgraph predict ./topics/model new.csv",
    ):
        assert fact in browser_page.inner_text("#verdict")
    for term in ("smoothing", "refitted", "edge budget", "space", "recipe"):
        assert term in browser_page.locator("#terms dt").all_text_contents()
    for fact in ("docgraph sweep --data <x>", "frozen", "tiny-bert", "2 cores", "inductive"):
        assert fact in browser_page.inner_text("#run")
    assert all(label in browser_page.inner_text("#topics-classes") for label in HOSTILE.values())
    assert browser_page.locator("script, b, img:not([src^='data:'])").count() == 0
    assert browser_page.locator(".map circle").count() == 150
    assert browser_page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True, True]
    assert browser_page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    links = browser_page.eval_on_selector_all(".files a", "all => all.map(a => a.getAttribute('href'))")
    browser_page.set_viewport_size({"width": 320, "height": 700})
    assert browser_page.evaluate("document.documentElement.scrollWidth") == 320
    text = browser_page.locator("#topics-mistakes td[data-heading=Text]").first.bounding_box()
    assert text["x"] >= 0 and 200 < text["x"] + text["width"] <= 320
    assert set(links) == {path.name for path in page.parent.iterdir() if path.suffix in (".csv", ".tex")}


def test_labels_are_inert_in_csv_and_latex(page):
    with (page.parent / "topics-confusion.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file))
    assert rows[0][2] == rows[2][0] == "'=cmd()"
    latex = (page.parent / "topics-classes.tex").read_text(encoding="utf-8")
    assert r"{[}\$x\_1 \& 50\%\textbackslash{} 宇宙 & " in latex
    assert r"\textless{}script\textgreater{}" in latex


def test_top_words_are_those_of_the_topic(page):
    words = pd.read_csv(page.parent / "topics-top-words.csv", index_col="Class")["Words"]
    kitchen = {"recipe", "oven", "flour", "butter", "soup", "garlic", "dinner", "spice", "bake", "kitchen"}
    assert set(words["'=cmd()"].split(", ")[:5]) <= kitchen


def test_the_winners_vectors_replace_those_of_an_earlier_winner(trained, tmp_path):
    for trial in trained.trials[:2]:
        write_report(replace(trained, trials=[trial]), tmp_path)
        exported = pd.read_parquet(tmp_path / "topics" / "vectors.parquet")
        assert exported["id"].tolist() == trial.corpus.ids
        assert (exported["split"] == "test").sum() == len(trial.corpus.rows(Role.TEST))
        features = trial.chain.learner.document_vectors(trial.fitting())
        for held_out in (False, True):
            vectors = np.stack(exported["vector"])[trial.task.texts.rows(trial.store, held_out)]
            np.testing.assert_allclose(
                vectors, features.load(trial.store, held_out)[np.arange(len(vectors))], atol=1e-6
            )


def test_a_deleted_cache_leaves_the_tables_of_the_record(trained, page, tmp_path):
    rebuilt = write_report(with_cache_at(trained, tmp_path / "deleted"), tmp_path / "out")
    for name in ("models.csv", "document-edges.csv", "topics-ranking.csv"):
        assert (rebuilt.parent / name).read_bytes() == (page.parent / name).read_bytes()
    assert rebuilt.read_text(encoding="utf-8").count("because the cache doesn") == 4
    assert not (tmp_path / "deleted").exists()


def test_a_pruned_cache_is_not_refilled(trained, tmp_path):
    store = Store(shutil.copytree(trained.trials[0].store.root, tmp_path / "cache"))
    for entry in list(store.entries()):
        if entry.step.kind not in ("corpus", "trial"):
            store.remove(entry.step)
    kept = [entry.step for entry in store.entries()]
    text = write_report(with_cache_at(trained, store.root), tmp_path).read_text(encoding="utf-8")
    assert "95% interval" in text and "Scores by class</h3>" in text
    assert "The map of the documents is left out" in text
    assert [entry.step for entry in store.entries()] == kept


def test_an_unfinished_sweep_shows_its_failures_and_leaves_no_stale_file(sweep):
    sweep.add({})
    sweep.report()
    sweep.record.trials.clear()
    sweep.plan({"graph.threshold": 0.9})
    for seed in range(2):
        sweep.plan({"model.gnn": "gat", "seed": seed}, error="out of <memory>")
    page = sweep.report()
    assert "0 of its 3 trials" in page and "No trial has finished for mail" in page
    assert "out of &lt;memory&gt;" in page
    assert [(row["Cause"], row["Trials"]) for row in sweep.table("failures")] == [("out of <memory>", "2")]
    assert [row["state"] for row in sweep.table("trials")] == ["still to run", "failed", "failed"]
    assert [path.name for path in sweep.folder.iterdir()] == ["report"]
    assert not (sweep.folder / "report" / "models.csv").exists()


def test_a_long_search_keeps_the_page_short(sweep):
    sweep.use(sizes=(10, 10, 10))
    finished = sweep.add({"graph.threshold": 0.5}).result
    for number in range(1000):
        settings = {
            "graph.threshold": 0.5,
            "model.gnn_weight": (1 + number) / 1001,
            "train.lr": 1 / (1 + number),
        }
        sweep.plan(settings).result = finished
    assert len(sweep.report()) < 50_000
    assert len(sweep.table("mail-ranking")) == len(sweep.table("trials")) == 1001


@pytest.mark.parametrize("name", ["report/index.html", "mail/vectors.parquet"])
def test_a_users_own_file_stops_the_report_unless_it_is_forced(sweep, name, capsys):
    sweep.add({})
    mine = sweep.folder / name
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    sweep.record.save(sweep.folder)
    assert main(["report", str(sweep.folder)]) == 2
    assert "something other than" in capsys.readouterr().err
    assert mine.read_text() == "mine"
    assert main(["report", str(sweep.folder), "--force"]) == 0
    (kept,) = sweep.folder.rglob("*.kept-*")
    assert (kept / "index.html" if kept.is_dir() else kept).read_text() == "mine"


@pytest.mark.parametrize(
    ("has_checksums", "edited", "kept"),
    [
        (True, None, []),
        (True, "mail-mistakes.csv", ["mine"]),
        (False, None, []),
        (False, "notes.md", ["mine"]),
    ],
)
def test_an_earlier_report_is_kept_only_if_it_was_edited(sweep, has_checksums, edited, kept):
    sweep.add({}, test=3)
    sweep.report()
    if not has_checksums:  # as earlier versions wrote it
        (sweep.folder / "report" / ".docgraph-checksums").unlink()
    if edited:
        (sweep.folder / "report" / edited).write_text("mine")
    sweep.add({"seed": 1}, test=3)
    sweep.report()
    assert [(folder / edited).read_text() for folder in sweep.folder.glob("report.kept-*")] == kept
    assert len(sweep.table("trials")) == 2


@pytest.mark.parametrize(
    ("uri", "quotes", "is_quoted"),
    [
        ("http://127.0.0.1:1", "", False),
        ("http://127.0.0.1:1", "true", True),
        ("sqlite:///mlflow.db", "", True),
    ],
)
def test_a_servers_copy_has_ids_only(trained, page, uri, quotes, is_quoted, tmp_path, monkeypatch):
    sent, client = {}, MagicMock()
    client.log_artifacts = lambda run, folder: sent.update(
        {path.name: path.read_text(encoding="utf-8") for path in Path(folder).rglob("*.*")}
    )
    monkeypatch.setattr("docgraph.tracking.tracker.open_experiment", lambda: (client, "1"))
    monkeypatch.setattr("docgraph.tracking.tracker.Runs", MagicMock())
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    monkeypatch.setenv("DOCGRAPH_MLFLOW_QUOTES", quotes)
    (tmp_path / "summary.json").write_text(json.dumps({"notes": NOTES}))
    with Tracker(trained, ["topics"]) as tracker:
        tracker.log_files(page.parent, tmp_path / "summary.json")
    assert "<a " not in sent["index.html"]
    words = re.compile(rf"\b({'|'.join(TOPICS['space'].split())})\b")
    quoting = {name for name, text in sent.items() if words.search(text)}
    tables = {f"topics-{table}.{form}" for table in ("mistakes", "top-words") for form in ("csv", "tex")}
    assert quoting == ({"index.html", "summary.json", *tables} if is_quoted else set())
    own = pd.read_csv(page.parent / "topics-mistakes.csv")
    assert pd.read_csv(io.StringIO(sent["topics-mistakes.csv"]))["Id"].tolist() == own["Id"].tolist()
    assert own["Text"].str.contains("<img").all()


@pytest.mark.parametrize("layer", [{"recipe": "joint", "finetune.epochs": 1}, preset("textgcn")])
def test_a_saved_winner_of_any_recipe_gets_every_section(documents, tiny_encoder, tmp_path, layer):
    labels = [(label, "even") if row % 2 else (label,) for row, (label,) in enumerate(documents.labels)]
    tagged = replace(documents, labels=labels, multi_label=True)
    trial = make_trial(tagged, {"encoder.name": tiny_encoder, "train.epochs": 1, "model.hidden": 8}, layer)
    trials = [replace(trial, stages=["only"], result=trial.load_result())]
    save_model(trial, tmp_path / "model")
    page = write_report(SweepRecord("id", "mine", "joint", "2 cores", "", "complete", trials), tmp_path)
    assert "left out" not in page.read_text(encoding="utf-8")
    assert len(pd.read_parquet(tmp_path / "topics" / "vectors.parquet")) == len(labels)

"""One sweep on real Ray and MLflow, and all that a user does with it afterwards."""

import csv
import html
import io
import json
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import requests

import docgraph
from tests.commands import Project, is_alive, listeners, wait_until

STAGES = [
    {"name": "threshold", "axes": {"graph.threshold": [None, 0.8, 1.0]}},
    {"name": "lambda", "from_winner": True, "axes": {"model.gnn_weight": [0.3, 0.7]}},
    {"name": "gat", "from_winner": True, "settings": {"model.gnn": "gat"}, "control": True},
]
CHAMPION = "models:/docgraph-topics@champion"


@pytest.fixture(scope="module")
def project(tmp_path_factory, documents, tiny_encoder):
    unlabelled = replace(documents, labels=[*documents.labels[:-3], (), (), ()])
    project = Project.create(tmp_path_factory.mktemp("sweep"), unlabelled, tiny_encoder, STAGES)
    project.summary = project.sweep()
    return project


def test_the_summary(project, documents):
    # Two baselines, three thresholds of which the last equals the control, one more λ, and two GATs.
    assert project.summary["trials"] == {"total": 8, "trained": 7, "reused": 1, "failed": 0}
    assert project.summary["status"] == "complete"
    assert project.summary == json.loads((project.folder / "out" / "summary.json").read_text())
    trials, best = project.record["trials"], project.summary["best"]["topics"]
    assert best["val_accuracy"] == max(trial["result"]["validation"]["accuracy"] for trial in trials)
    assert best["registered"] == "models:/docgraph-topics/1"
    assert [trial["settings"]["graph.threshold"] for trial in trials if "gat" in trial["stages"]] == [
        0.8,
        None,
    ]
    with Path(best["unlabelled"]).open() as file:
        rows = list(csv.DictReader(file))
    assert [row["id"] for row in rows] == ["d147", "d148", "d149"]
    predicted = docgraph.load(best["model"]).predict_columns(documents.texts[-3:])
    assert list(rows[0]) == ["id", *predicted]
    assert [float(row["familiarity"]) for row in rows] == pytest.approx(predicted["familiarity"], abs=0.01)
    assert project.summary["notes"] == project.record["notes"] != {"topics": []}
    assert project.summary["notes"]["topics"][0] in html.unescape(Path(project.summary["report"]).read_text())


def test_the_runs(project):
    (parent,), children = project.runs()
    assert len(children) == 8
    assert {run.info.status for run in [parent, *children]} == {"FINISHED"}
    assert "report/index.html" in [
        file.path for file in project.client.list_artifacts(parent.info.run_id, "report")
    ]
    assert not any("error" in run.data.tags for run in children)
    (winner,) = [run for run in children if "winner" in run.data.tags]
    assert winner.info.run_id == project.client.get_model_version("docgraph-topics", "1").run_id
    assert parent.data.metrics["test_accuracy"] == project.summary["best"]["topics"]["test_accuracy"]
    trial = project.record["trials"][-1]
    (run,) = [
        run
        for run in children
        if (run.data.params["model.gnn"], run.data.params.get("graph.threshold")) == ("gat", "null")
    ]
    assert run.data.metrics["test_accuracy"] == trial["result"]["test"]["accuracy"]
    curve = sorted(
        project.client.get_metric_history(run.info.run_id, "epoch/val_loss"), key=lambda point: point.step
    )
    assert [point.value for point in curve] == [epoch["val_loss"] for epoch in trial["result"]["epochs"]]
    assert not [
        path
        for path in (project.folder / "mlruns").rglob("*")
        if path.suffix in (".pkl", ".nbc", ".nbi", ".pyc")
    ]


def test_predict_needs_only_the_registry_and_gives_the_reported_accuracy(project, documents, tmp_path):
    from docgraph.corpus.splits import Role
    from docgraph.pipeline.record import SweepRecord

    rows = SweepRecord.load(project.folder / "out").trials[0].corpus.rows(Role.TEST)
    elsewhere = Project(tmp_path)  # with no cache
    shutil.copy(project.folder / "mlflow.db", tmp_path)
    labelled = list(
        csv.DictReader(io.StringIO(elsewhere.run("predict", CHAMPION, project.folder / "topics.csv").stdout))
    )
    assert [row["id"] for row in labelled] == documents.ids
    accuracy = np.mean([(labelled[row]["label"],) == documents.labels[row] for row in rows])
    assert accuracy == pytest.approx(project.summary["best"]["topics"]["test_accuracy"])
    assert not (tmp_path / "cache").exists()


def test_the_model_is_served_over_http(project, documents):
    model, texts = docgraph.load(project.summary["best"]["topics"]["model"]), [*documents.texts[:3], "007"]
    expected = model.predict_proba(texts)
    serve = ["env", "HF_HUB_OFFLINE=1", "mlflow", "models", "serve", "-m", CHAMPION, "--env-manager", "local"]
    with project.server(*serve) as (address, _):
        for body in (
            {"inputs": texts},
            {"inputs": {"text": texts}},
            {"dataframe_records": [{"id": 1, "text": text} for text in texts]},
        ):
            answer = requests.post(f"{address}/invocations", json=body | {"params": {"top_k": 3}}, timeout=60)
            assert answer.ok, answer.text
            served = [
                {row[f"label_{k}"]: row[f"confidence_{k}"] for k in (1, 2, 3)}
                for row in answer.json()["predictions"]
            ]
            np.testing.assert_allclose(
                [[row[label] for label in model.classes] for row in served], expected, atol=1e-4
            )
        refused = requests.post(
            f"{address}/invocations", json={"dataframe_records": [{"a": "x", "b": "y"}]}, timeout=60
        )
        assert refused.status_code == 400
        assert "lacks" in refused.text


@pytest.fixture
def ui(project):
    """The address that `docgraph ui` prints, and its process."""
    with project.server("docgraph", "ui", "--no-browser", stderr=subprocess.PIPE) as (_, process):
        yield (
            next(found[1] for line in process.stderr if (found := re.search(r"UI is at (\S+)", line))),
            process,
        )


def test_a_newcomer_finds_the_runs_the_report_and_the_model_in_the_ui(ui, browser_page):
    from playwright.sync_api import expect

    (address, process), page = ui, browser_page
    assert listeners(process) == {"127.0.0.1"}
    page.set_default_timeout(120_000)
    expect.set_options(timeout=120_000)
    page.goto(address)
    expect(page.get_by_role("link", name=re.compile("^topics "))).to_have_count(8)
    expect(page.get_by_role("gridcell", name="yes", exact=True)).to_have_count(1)

    page.locator(".ag-header-select-all:not(.ag-hidden) input").check()
    page.get_by_role("button", name="Compare", exact=True).click()
    expect(page.locator(".axis-title")).to_have_text(["Document edges", "GNN", "GNN weight", "val_accuracy"])
    assert {"none", "cos>0.8", "cos>1"} <= set(
        page.locator(".y-axis").first.locator(".tick").all_text_contents()
    )

    page.go_back()
    page.get_by_role("link", name="space on topics").click()
    expect(page.get_by_text("The winner on topics is")).to_contain_text("models:/docgraph-topics/1")
    with page.expect_popup() as opened:
        page.get_by_role("link", name="Open the report").click()
    report = opened.value.frame_locator("iframe.mlflow-html-iframe")
    expect(report.get_by_text("What won?")).to_be_visible()
    expect(report.locator("#models")).to_contain_text("models.csv")
    expect(report.locator("a")).to_have_count(0)
    opened.value.close()

    page.go_back()
    page.get_by_role("link", name="Models", exact=True).click()
    page.get_by_role("link", name="docgraph-topics", exact=True).first.click()
    expect(page.locator("pre")).to_contain_text("mlflow.pyfunc.load_model('models:/docgraph-topics/1')")

    family = process.children(recursive=True)
    process.kill()
    wait_until(lambda: not any(map(is_alive, family)), seconds=60)


def test_the_same_command_again_trains_nothing_and_one_more_value_only_its_trials(project, tmp_path):
    before = {run.info.run_id for runs in project.runs() for run in runs}
    page = project.folder / "out" / "report" / "index.html"
    written = page.stat().st_mtime_ns
    again = project.sweep()
    assert page.stat().st_mtime_ns == written
    assert again["trials"] == {"total": 8, "trained": 0, "reused": 8, "failed": 0}
    best, first = again["best"]["topics"], project.summary["best"]["topics"]
    assert best == first | {"champion": best["champion"]}
    assert [(each["champion"]["version"], each["champion"]["moved"]) for each in (first, best)] == [
        (1, True),
        (1, False),
    ]
    assert {run.info.run_id for runs in project.runs() for run in runs} == before
    assert len(project.client.search_model_versions()) == 1
    plan = project.sweep("--set", "model.gnn_weight=[0.3,0.7,0.99]", "--dry-run", here=True)
    assert plan["trials"]["cached"] >= 6
    project.sweep("--set", "model.gnn_weight=[0.3,0.7,0.99]", here=True)
    trained = [trial["settings"] for trial in project.record["trials"] if not trial["reused"]]
    assert {settings["model.gnn_weight"] for settings in trained} == {0.99}
    assert "0.99" in page.read_text()
    assert page.stat().st_mtime_ns > written
    parents, children = project.runs()
    assert (len(parents), len(children)) == (1, 8 + len(trained))


def test_pruning_spares_the_results_and_the_report_is_rebuilt(project):
    pruned = json.loads(project.run("cache", "prune", "--json").stdout)["kinds"]
    assert {"weights", "vectors"} <= set(pruned)
    assert "trial" in json.loads(project.run("cache", "--json").stdout)["kinds"]
    assert project.sweep("--dry-run", here=True)["trials"] == {"total": 8, "cached": 8}
    shutil.rmtree(project.folder / "out" / "report")
    project.run("report", "out")
    assert "topics" in (project.folder / "out" / "report" / "index.html").read_text()

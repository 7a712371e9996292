import json

import numpy as np

import docgraph
from tests.commands import Project


def test_auto_averages_encoders_and_scores_on_the_test_set_only_after_choosing(
    tmp_path, documents, tiny_encoder
):
    project = Project.create(tmp_path, documents, tiny_encoder, [{}])
    words = ["sweep", "--space", "auto", "--data", "topics.csv", "--encoder", tiny_encoder, "--budget", "2"]
    words += ["--set", "data.validation_fraction=0.3", "--set", "finetune.frozen_layers=1"]
    words += ["--set", "finetune.lr=0.001", "--out", "out", "--json"]
    summary = json.loads(project.run(*words, here=True).stdout)
    best, trials = summary["best"]["topics"], project.record["trials"]
    scored = [trial for trial in trials if trial["result"]["test"]]
    assert best["settings"] in [trial["settings"] for trial in scored]
    # The winner, and the pair that the verdict on the graph compares.
    assert len(list(tmp_path.glob("cache/steps/test-score/*"))) == len(scored) <= 3
    assert best["settings"]["average"] > 1 or best["val_accuracy"] == max(
        trial["result"]["validation"]["accuracy"] for trial in trials
    )
    averages = [trial for trial in trials if trial["partners"]]
    recipes = [{each["settings"]["recipe"] for each in (trial, *trial["partners"])} for trial in averages]
    assert recipes == [{"frozen", "cached"}] * 2
    with_test = [
        run.data.metrics["test_accuracy"] for run in project.runs()[1] if "test_accuracy" in run.data.metrics
    ]
    assert sorted(with_test) == sorted(trial["result"]["test"]["accuracy"] for trial in scored)
    predicted = docgraph.load(best["model"]).predict(documents.texts)
    assert (
        np.mean([(label,) == truth for label, truth in zip(predicted, documents.labels, strict=True)]) > 0.85
    )
    page = (tmp_path / "out" / "report" / "index.html").read_text()
    assert f"{best['test_accuracy']:.2%}" in page
    assert "test documents" in page
    again = json.loads(project.run(*words, here=True).stdout)
    assert again["trials"]["trained"] == 0
    assert again["best"]["topics"] | {"champion": best["champion"]} == best

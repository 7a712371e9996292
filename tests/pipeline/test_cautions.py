"""Scores that would mislead are never given without a word."""

import json
from dataclasses import replace

import numpy as np
import pytest

import docgraph
from docgraph.cli.main import main
from docgraph.corpus.splits import Role
from docgraph.errors import TrainingError
from docgraph.pipeline import export
from docgraph.pipeline.cautions import cautions
from docgraph.pipeline.record import SweepRecord
from docgraph.report.page import write_report
from docgraph.settings.presets import preset
from docgraph.tracking.client import connect
from docgraph.tracking.tracker import Tracker
from tests.conftest import make_documents, write_table


def with_test_rows(documents, copies, new):
    """The copies differ in case and punctuation. The new rows have wrong labels, so that few can be right."""
    others = make_documents(new, seed=5)
    texts = [*documents.texts, *(f"{text.upper()}!" for text in documents.texts[:copies]), *others.texts]
    labels = [*documents.labels, *documents.labels[:copies], *others.labels[::-1]]
    parts = ["train"] * 150 + ["test"] * (copies + new)
    return replace(documents, ids=[*map(str, range(len(texts)))], texts=texts, labels=labels, parts=parts)


def test_the_headline_counts_only_test_texts_that_training_never_saw(trial_of, documents, tmp_path):
    trial = trial_of(preset("tfidf-svm"), with_test_rows(documents, copies=60, new=30))
    trial.result = trial.load_result()
    is_right = trial.load_probabilities(Role.TEST).argmax(axis=1) == trial.corpus.targets(Role.TEST)
    assert trial.result.test["accuracy"] == pytest.approx(is_right[60:].mean())
    assert trial.result.test["all_rows_accuracy"] == pytest.approx(is_right.mean())
    assert is_right.mean() > is_right[60:].mean() + 0.2
    (note,) = cautions(trial)
    assert "the 30 texts that training never saw, and leave out 60 copies" in note
    assert f"On all the rows, the test accuracy is {is_right.mean():.2%}" in note
    page = write_report(SweepRecord("id", "own", "frozen", "", "", "complete", [trial]), tmp_path).read_text()
    assert "leave out 60 copies" in page
    assert f"gets {(~is_right[60:]).sum()} of 30 test documents wrong" in page


def test_with_no_unseen_test_text_there_is_no_test_score(documents, tmp_path, capsys):
    for name in ("train", "test"):
        write_table(tmp_path / f"{name}.csv", documents)
    words = [
        "--data",
        tmp_path / "train.csv",
        "--test-data",
        tmp_path / "test.csv",
        "--out",
        tmp_path / "model",
    ]
    assert main(["train", "--preset", "tfidf-svm", "--json", *map(str, words)]) == 0
    said = capsys.readouterr()
    assert json.loads(said.out)["test_accuracy"] is None
    assert "no test score, because all 150 test texts are copies" in said.err


def test_a_model_no_better_than_the_commonest_class_is_called_that_and_is_no_champion(
    trial_of, documents, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    labels = [
        (label,) for label in np.random.default_rng(0).choice(["usual", "rare"], 150, p=[0.8, 0.2]).tolist()
    ]
    trial = trial_of(preset("tfidf-lr"), replace(documents, labels=labels))
    trial.result, trial.stages = trial.load_result(), ["only"]
    assert "no better than always naming the commonest class, 'usual'" in cautions(trial)[0]
    export.save_model(trial, tmp_path / "model")
    with Tracker(SweepRecord("id", "own", "frozen", "", ""), ["topics"]) as tracker:
        tracker.register_or_defer(trial, tmp_path / "model")
        assert tracker.catch_up()
    assert docgraph.load("models:/docgraph-topics/1").classes == ["rare", "usual"]
    assert connect().get_registered_model("docgraph-topics").aliases == {}


def test_a_trial_whose_loss_explodes_without_becoming_nan_fails(trial_of):
    with pytest.raises(TrainingError, match="diverged: the loss reached"):
        trial_of({"train.lr": 1e6}).run()

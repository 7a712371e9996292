"""Choosing by cross-validation, and learning from unlabelled rows."""

import random
from dataclasses import replace

import numpy as np
import pytest

import docgraph
from docgraph.cache.store import Store
from docgraph.corpus.corpus import Corpus
from docgraph.corpus.splits import Role
from docgraph.parts.features.finetuning import Finetuned
from docgraph.parts.refiners.spreading import Spreading
from docgraph.pipeline import export
from docgraph.pipeline.cautions import cautions
from docgraph.pipeline.result import Result
from docgraph.pipeline.selection import ranked
from docgraph.settings.presets import preset
from docgraph.settings.schema import DataSettings
from docgraph.steps.data import StoredCorpus
from tests.conftest import make_documents

FOLDED = {"data.validation_fraction": None}
RECIPE = FOLDED | {"model.gnn": "none", "model.features": "encoder_topics", "labels.spreading": True}


def with_few_labels(labels_a_class, count=600, tested=300):
    documents = make_documents(count + tested)
    hidden = range(3 * labels_a_class, count)
    labels = [() if row in hidden else own for row, own in enumerate(documents.labels)]
    return replace(documents, labels=labels, parts=["train"] * count + ["test"] * tested)


@pytest.mark.parametrize(
    ("rows", "settings", "is_folded"),
    [(900, {}, True), (1300, {}, False), (150, {"validation_fraction": 0.1}, False)],
)
def test_cross_validation_takes_the_place_of_a_small_validation_set(rows, settings, is_folded):
    corpus = Corpus.split(make_documents(rows), DataSettings(**settings))
    assert (corpus.folds is not None, not len(corpus.rows(Role.VALIDATION))) == (is_folded, is_folded)


def test_folds_share_out_each_class_and_keep_copies_together(documents):
    texts = [*documents.texts[:15], f"{documents.texts[0].upper()}!", "alone"]
    labels = [*documents.labels[:15], documents.labels[0], ("rare",)]
    data = replace(documents, ids=[*map(str, range(17))], texts=texts, labels=labels, parts=["train"] * 17)
    folds = Corpus.split(data, DataSettings()).folds
    assert [sorted(folds[first:15:3]) for first in range(3)] == [[0, 1, 2, 3, 4]] * 3
    assert folds[15:] == [folds[0], -1]


def test_a_folds_labels_are_hidden_from_spreading_self_training_and_fine_tuning(trial_of):
    settings = RECIPE | {
        "labels.self_training": 1,
        "labels.smoothing": 0.5,
        "recipe": "cached",
        "finetune.epochs": 1,
    }
    trial = trial_of(settings, with_few_labels(4, count=60, tested=9))
    passes = [step.held_out for step in trial.missing_steps() if step.kind == "vectors"]
    assert (passes.count(False), passes.count(True)) == (6, 1)  # five folds, and the model
    corpus = trial.corpus
    labels = [
        (corpus.classes[0],) if fold == 0 else own
        for own, fold in zip(corpus.labels, corpus.folds, strict=True)
    ]
    assert labels != corpus.labels
    other = replace(trial, source=StoredCorpus.save(trial.store, replace(corpus, labels=labels)))
    for kind in (Finetuned, Spreading):
        first, second = (each.fold_chains[0].find(kind) for each in (trial, other))
        assert first.key != second.key
        files = [sorted(step.folder(trial.store).glob("*.[sn]*[sy]")) for step in (first, second)]
        assert [path.read_bytes() for path in files[0]] == [path.read_bytes() for path in files[1]] != []


@pytest.mark.parametrize(
    "settings", [{"train.epochs": 30}, preset("tfidf-svm"), RECIPE], ids=["gcn", "svm", "recipe"]
)
def test_random_labels_get_a_validation_score_of_chance(settings, trial_of):
    data = with_few_labels(30, count=150, tested=9)
    labels = [*random.Random(0).sample(data.labels[:90], 90), *data.labels[90:]]
    trial = trial_of(FOLDED | settings, replace(data, labels=labels))
    assert trial.load_result().validation["accuracy"] < 0.48  # a third, and three standard errors
    assert len(trial.load_probabilities(Role.VALIDATION)) == 90


def test_a_gnn_is_trained_on_all_labels_for_the_epochs_that_were_best_over_all_folds(trial_of):
    trial = trial_of(
        FOLDED | {"train.epochs": 12, "graph.neighbours": 3}, with_few_labels(5, count=90, tested=30)
    )
    result = trial.load_result()
    best = result.epochs[result.best_epoch - 1]
    assert best["val_accuracy"] == max(epoch["val_accuracy"] for epoch in result.epochs)
    assert result.validation["accuracy"] == pytest.approx(best["val_accuracy"])
    texts = [trial.corpus.texts[row] for row in trial.corpus.rows(Role.TEST)]
    np.testing.assert_allclose(
        export.assemble(trial).predict_proba(texts), trial.load_probabilities(Role.TEST), atol=1e-4
    )


@pytest.mark.parametrize("labels_a_class", [1, 3])
def test_unlabelled_rows_teach_a_model_that_needs_no_graph(labels_a_class, trial_of, tmp_path):
    data = with_few_labels(labels_a_class)
    taught, plain = (trial_of(RECIPE | {"labels.spreading": spreads}, data) for spreads in (True, False))
    assert taught.load_result().test["accuracy"] > plain.load_result().test["accuracy"] + 0.03
    assert bool(taught.load_result().validation) == (labels_a_class > 1)
    export.save_model(taught, tmp_path / "model")
    served = docgraph.load(tmp_path / "model").predict_proba(data.texts[600:])
    np.testing.assert_allclose(served, taught.load_probabilities(Role.TEST), atol=1e-4)
    assert not list((tmp_path / "model").rglob("*links*"))


def test_labels_that_cut_across_topics_are_not_spread(trial_of):
    data = with_few_labels(8)
    moods = [(("glad", "sad")[row % 2],) if own else () for row, own in enumerate(data.labels)]
    trials = [trial_of(RECIPE, each) for each in (data, replace(data, labels=moods))]
    by_topic, by_mood = (trial.chain.find(Spreading).guesses(trial.store, (Role.TRAIN,)) for trial in trials)
    assert len(by_topic[Role.UNLABELLED][0]) > 500
    assert not by_mood
    assert trials[1].load_result().test
    for trial in trials:
        trial.result = trial.load_result()
    assert [any("no label was spread" in said for said in cautions(trial)) for trial in trials] == [
        False,
        True,
    ]


def test_a_gnn_gets_the_same_help(trial_of):
    settings, data = FOLDED | {"model.gnn_weight": 1, "train.epochs": 25}, with_few_labels(1)
    taught, plain = (trial_of(settings | {"labels.spreading": spreads}, data) for spreads in (True, False))
    assert taught.load_result().test["accuracy"] > plain.load_result().test["accuracy"] + 0.05


def test_test_labels_change_no_choice(trial_of, tmp_path):
    data = with_few_labels(4, count=90, tested=30)
    permuted = replace(data, labels=[*data.labels[:90], *random.Random(0).sample(data.labels[90:], 30)])
    outcomes = []
    for name, each in (("honest", data), ("permuted", permuted)):
        store = Store.open(tmp_path / name)
        trials = [
            trial_of(FOLDED | layer, each, store)
            for layer in (RECIPE, preset("encoder"), {"train.epochs": 4})
        ]
        for trial in trials:
            trial.result = trial.load_result()
        outcomes.append([replace(model.results[0], test={}, seconds=0) for model in ranked(trials)])
    assert outcomes[0] == outcomes[1]


@pytest.mark.parametrize(
    ("scores", "winner"),
    [
        ({"recipe": 0.72, "probe": 0.74, "gcn": 0.78}, "recipe"),
        ({"recipe": 0.6, "probe": 0.76, "gcn": 0.78}, "probe"),
        ({"probe": 0.76, "gcn": 0.78}, "probe"),
        ({"probe": 0.7, "gcn": 0.78}, "gcn"),
    ],
)
def test_close_scores_go_to_the_recipe_or_else_to_the_simplest(scores, winner, trial_of):
    """With 120 labels, a standard error is 3.8 points."""
    layers, data = (
        {"recipe": RECIPE, "probe": preset("encoder"), "gcn": {}},
        with_few_labels(40, count=150, tested=9),
    )
    trials = {name: trial_of(FOLDED | layers[name], data) for name in scores}
    for name, trial in trials.items():
        trial.result = Result("", {"accuracy": scores[name], "loss": 1}, {}, [], 0, 1, 0, {})
    assert ranked(trials.values())[0].trial is trials[winner]

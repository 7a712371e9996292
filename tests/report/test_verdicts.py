from dataclasses import replace

import numpy as np
import pytest

from docgraph.cache.store import Store
from docgraph.graph.similarity import Nearest
from docgraph.pipeline.record import SweepRecord
from docgraph.report.verdicts import verdicts
from docgraph.settings.presets import preset
from tests.conftest import make_documents

EDGES = {"graph.threshold": 0.9}
JOINED = {"model.gnn": "none", "model.features": "encoder_tfidf", "model.linear": "svm"}
SMOOTHED = {"labels.smoothing": 0.3}


def said(sweep, about):
    return [sentence for sentence in verdicts(sweep.record, "mail") if sentence.startswith(about)]


def test_each_question_gets_its_answer(sweep):
    sweep.add(preset("encoder"), validation=20, test=80)
    sweep.add(preset("tfidf-svm"), validation=30, test=8)
    sweep.add({}, validation=10, test=41)
    sweep.add(EDGES, validation=5, test=40)
    graph, gnn, edges, commonest, caveat = verdicts(sweep.record, "mail")
    assert graph.startswith(
        "The graph helped. On 400 test documents, the best model with a graph has 90.00% accuracy, and the best "
        "comparable one with no graph has 80.00%. The difference is +10.00 points (95% interval +"
    )
    assert gnn.startswith("The GNN helped.")
    assert edges.startswith("Document edges made no clear difference.")
    assert "+0.25 points (95% interval -0." in edges
    assert (
        commonest == "Always naming the commonest class, 'a', has 50.00% accuracy on the 400 test documents."
    )
    assert "not seed noise" in caveat


def test_the_graph_gets_no_credit_for_more_features(sweep):
    sweep.add(preset("encoder"), validation=30, test=120)
    sweep.add(JOINED | SMOOTHED, validation=4, test=8)
    assert not said(sweep, "The graph")
    sweep.add(JOINED, validation=5, test=8)
    assert said(sweep, "The graph made no clear difference.")


def test_the_graph_gets_no_credit_for_more_labels(sweep):
    refitted = preset("encoder") | {"labels.refit": True}
    sweep.add(preset("encoder"), validation=5, test=60)
    sweep.add(refitted | SMOOTHED, validation=4, test=20)
    assert not said(sweep, "The graph")
    sweep.add(refitted, validation=6, test=22)
    assert "+0.50 points" in said(sweep, "The graph")[0]


def test_the_gnn_is_judged_apart_from_smoothing(sweep):
    sweep.add(preset("encoder"), validation=20, test=60)
    sweep.add(preset("encoder") | SMOOTHED, validation=4, test=10)
    sweep.add({}, validation=25, test=100)
    assert said(sweep, "The graph helped.") and said(sweep, "The GNN hurt.")


def test_the_gnn_gets_no_credit_for_label_spreading(sweep):
    sweep.use(sizes=(100, 100, 400, 50))
    spread, topics = {"labels.spreading": True}, {"model.gnn": "none", "model.features": "encoder_topics"}
    sweep.add(topics, validation=20, test=80)
    sweep.add(spread, validation=4, test=20)
    assert said(sweep, "The graph helped.") and not said(sweep, "The GNN")
    sweep.add(topics | spread, validation=6, test=21)
    assert "comparable one with no GNN has 94.75%" in said(sweep, "The GNN made no clear difference.")[0]


def test_spreading_that_spread_nothing_gets_no_credit(sweep):
    sweep.use(sizes=(100, 100, 400, 50))
    topics = {"model.gnn": "none", "model.features": "encoder_topics"}
    sweep.add(topics, validation=20, test=80)
    idle = sweep.add(topics | {"labels.spreading": True}, validation=6, test=20)
    assert said(sweep, "The graph helped.")
    idle.result = replace(idle.result, spread_nothing=True)
    assert "has 95.00% accuracy" in said(sweep, "The graph was not used.")[0]
    gnn = sweep.add({"labels.spreading": True}, validation=4, test=20)
    gnn.result = replace(gnn.result, spread_nothing=True)
    assert said(sweep, "The graph helped.")


def test_models_are_chosen_on_validation_and_seeds_are_averaged(sweep):
    sweep.add(preset("encoder"), test=40)
    for seed, (validation, test) in enumerate([(4, 50), (6, 54), (5, 52)]):
        sweep.add({"seed": seed}, validation, test)
        sweep.add({"seed": seed, "model.gnn": "gat"}, validation=[0, 9, 9][seed], test=0)
    assert "-3.00 points" in said(sweep, "The graph")[0]


def test_both_sides_of_document_edges_choose_among_the_same_values_of_lambda(sweep):
    sweep.add(EDGES | {"model.gnn_weight": 0.1}, validation=0, test=0)
    sweep.add(EDGES, validation=2, test=20)
    sweep.add({}, validation=30, test=120)
    sweep.add(EDGES | {"model.gnn_weight": 0.3}, validation=9, test=30)
    sweep.add({"model.gnn_weight": 0.3}, validation=6, test=24)
    assert "+1.00 points" in said(sweep, "Document edges")[0]


def test_the_graph_meets_its_own_encoder(sweep):
    sweep.add(preset("encoder") | {"encoder.name": "org/larger"}, validation=0, test=0)
    sweep.add(preset("encoder"), validation=9, test=12)
    sweep.add({}, validation=5, test=8)
    assert "+1.00 points" in said(sweep, "The graph")[0]


def test_without_a_test_set_validation_is_used_and_named(sweep):
    sweep.use(sizes=(100, 100, 0))
    sweep.add(preset("encoder"), validation=30)
    sweep.add({}, validation=10)
    assert "On 100 validation documents" in said(sweep, "The graph")[0]
    assert said(sweep, "Without test scores")


def test_without_the_cache_no_help_is_claimed(sweep):
    sweep.add(preset("encoder"), test=80)
    sweep.add({}, test=40)
    sweep.lose_cache()
    sentence, _, caveat = verdicts(sweep.record, "mail")
    assert sentence.startswith("The graph can't be judged.") and sentence.endswith("+10.00 points.")
    assert "cache" in caveat


def test_nothing_is_said_of_the_graph_before_a_graph_model_finishes(sweep):
    sweep.plan({})
    assert verdicts(sweep.record, "mail") == []
    sweep.add(preset("encoder"))
    assert not said(sweep, "The graph")


@pytest.mark.parametrize("seed", range(3))
def test_a_graph_of_random_edges_is_never_said_to_help(seed, trial_of, tmp_path, monkeypatch):
    search, rng = Nearest.of, np.random.default_rng(seed)

    def at_random(queries, stored, *arguments):
        found = search(queries, stored, *arguments)
        return Nearest(rng.integers(len(stored), size=found.index.shape, dtype=np.int32), found.cosine)

    monkeypatch.setattr(Nearest, "of", at_random)
    data, store, refit = make_documents(500, seed), Store.open(tmp_path), {"labels.refit": True}
    linear = [head | refit | more for head in (preset("encoder"), JOINED) for more in ({}, SMOOTHED)]
    gnns = [{"graph.tfidf_edges": False, "graph.neighbours": count} for count in (None, 10)]
    trials = [
        trial_of(layer, data, store) for layer in (preset("encoder"), preset("tfidf-svm"), *linear, *gnns)
    ]
    for trial in trials:
        trial.result = trial.load_result()
    sentences = verdicts(SweepRecord("id", "own", "frozen", "", "", "complete", trials), "topics")
    assert sum("The difference is" in sentence for sentence in sentences) == 3
    assert not any("helped" in sentence for sentence in sentences)

"""Models against their formulas, written out with dense matrices."""

import numpy as np
import pytest
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics.pairwise import cosine_similarity

from docgraph.corpus.words import Vocabulary
from docgraph.models.dropout import dropout
from docgraph.models.fusion import log_probabilities
from docgraph.models.lexicon import Lexicon
from docgraph.settings import WordSettings
from tests.models.graphs import (
    ADJACENCY,
    DOCUMENTS,
    NORMALISED,
    ROWS,
    VECTORS,
    make_classifier,
    make_graph,
    with_zero_words,
)


def logits(classifier):
    stack = classifier.gnn.stack
    return stack(classifier.gnn.features(VECTORS), stack.edges(make_graph(), "cpu"))


def test_textgcn():
    model = make_classifier(features="one_hot", activation="relu")
    first, second = model.gnn.stack.hops
    hidden = (NORMALISED @ model.gnn.features.table + first.bias).relu()
    torch.testing.assert_close(
        logits(model), (NORMALISED @ hidden @ second.project.weight.T + second.bias)[:DOCUMENTS]
    )


def test_sgc():
    model = make_classifier(gnn="sgc")
    first, second = model.gnn.stack.hops
    expected = NORMALISED @ NORMALISED @ with_zero_words(VECTORS) @ first.project.weight.T + second.bias
    torch.testing.assert_close(logits(model), expected[:DOCUMENTS])


def channel_matrices(layer, normalisation):
    is_word = (torch.arange(len(ADJACENCY)) >= DOCUMENTS).long()
    kinds = (3 - is_word[:, None] - is_word).fill_diagonal_(0)
    for gains in layer.lift.log_gains.exp().T:
        lifted = ADJACENCY * gains[kinds]
        rows = lifted / lifted.sum(1, keepdim=True)
        symmetric = lifted / (lifted.sum(1)[:, None] * lifted.sum(1)).sqrt()
        yield symmetric if normalisation == "symmetric" else rows / rows.sum(0) @ rows.T


@pytest.mark.parametrize("normalisation", ["symmetric", "doubly_stochastic"])
def test_egcn_has_distinct_channels_and_gradients_reach_its_lift(normalisation):
    model = make_classifier(gnn="egcn", features="one_hot", edge_normalisation=normalisation)
    hops = model.gnn.stack.hops
    first, second = hops if normalisation == "symmetric" else (hops[0].layer, hops[2].layer)
    one, other = channel_matrices(first, normalisation)
    assert (one - other).abs().max() > 0.02
    halves = model.gnn.features.table.chunk(2, dim=1)
    hidden = torch.nn.functional.elu(torch.cat([one @ halves[0], other @ halves[1]], dim=1) + first.bias)
    expected = (sum(channel_matrices(second, normalisation)) / 2 @ second.project(hidden) + second.bias)[
        :DOCUMENTS
    ]
    torch.testing.assert_close(logits(model), expected)
    lifts = [first.lift.log_gains, second.lift.log_gains]
    gradients = [torch.autograd.grad(output.square().sum(), lifts) for output in (logits(model), expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)
    assert all(gradient.abs().min() > 0 for gradient in gradients[0])


def test_the_mixture_and_its_losses():
    model, targets = make_classifier(gnn_weight=0.3), ROWS % 3
    scores = model(VECTORS, model.gnn.stack.edges(make_graph(), "cpu"), ROWS)
    mixture = 0.3 * logits(model).softmax(1) + 0.7 * model.head(VECTORS).softmax(1)
    torch.testing.assert_close(scores.mixture.exp(), mixture)
    paper = -mixture[ROWS, targets].log().mean()
    branches = sum(
        torch.nn.functional.cross_entropy(own, targets) for own in (logits(model), model.head(VECTORS))
    )
    for kind, expected in {"mixture": paper, "branches": branches, "both": paper + branches}.items():
        torch.testing.assert_close(scores.loss(targets, kind), expected)


def test_multi_label_outputs_are_sigmoids():
    torch.testing.assert_close(log_probabilities(VECTORS, multi_label=True)[..., 1].exp(), VECTORS.sigmoid())


def test_dropout_drops_its_rate_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = dropout(torch.ones(1001, 333), 0.1, training=True)
    assert (dropped == 0).float().mean() == pytest.approx(0.1, abs=0.003)
    assert dropped.mean() == pytest.approx(1, abs=0.003)


def test_lexical_features_equal_scikit_learns(documents):
    texts = [*documents.texts[:40], ""] * 2  # twice, so that no word pair is too rare to keep
    _, tokens = Vocabulary.fit(texts, WordSettings(stop_words="none"))
    expected = cosine_similarity(TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True).fit_transform(texts))
    lexicon = Lexicon.fit(tokens, word_pairs=True)
    features = lexicon.transform(tokens)
    np.testing.assert_allclose((features @ features.T).toarray(), expected, atol=1e-5)
    assert np.abs(cosine_similarity(lexicon.sketch(features)) - expected).mean() < 0.05

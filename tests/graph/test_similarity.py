import numpy as np
import pytest
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.neighbors import NearestNeighbors

from docgraph.errors import UserError
from docgraph.graph import similarity
from docgraph.graph.similarity import Nearest, SortedPairs, dense_edges, links_above, mean_cosine, unit

VECTORS = np.random.default_rng(0).normal(0.5, 1, (300, 8)).astype(np.float32)
UNITS = unit(VECTORS)
COSINES = cosine_similarity(VECTORS.astype(np.float64)) * (1 - np.eye(300))


@pytest.fixture(autouse=True)
def several_blocks(monkeypatch):
    monkeypatch.setattr(similarity, "_BLOCK_CELLS", 1)


def test_mean_cosine():
    assert mean_cosine(UNITS) == pytest.approx(COSINES.sum() / (300 * 299), abs=1e-6)


@pytest.mark.parametrize("threshold", [0.8, 0.9, 1.0])
def test_a_threshold_is_a_prefix_of_the_sorted_pairs(threshold):
    pairs = SortedPairs.of(UNITS, limit=2000)
    assert len(pairs.cosine) == 2000
    assert pairs.lists(threshold)
    np.testing.assert_allclose(
        pairs.edges(threshold, 300).toarray(), COSINES * (threshold < COSINES), atol=1e-6
    )


def test_a_threshold_under_the_floor_needs_the_dense_block():
    assert not SortedPairs.of(UNITS, limit=2000).lists(0.1)
    np.testing.assert_allclose(dense_edges(UNITS, 0.1), COSINES * (COSINES > 0.1), atol=1e-6)


def test_a_dense_block_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(similarity, "MAX_DENSE_DOCUMENTS", 299)
    with pytest.raises(UserError, match="graph.neighbours"):
        dense_edges(UNITS, 0.1)


def test_an_edge_budget_is_a_quantile():
    pairs = SortedPairs.of(UNITS)
    assert pairs.edges(pairs.threshold_for(500), 300).nnz == 2 * 500
    assert pairs.threshold_for(500) == pytest.approx(np.sort(COSINES.ravel())[-1001], abs=1e-6)


def test_links_from_new_documents():
    expected = COSINES[:100, 100:]
    np.testing.assert_allclose(
        links_above(UNITS[:100], UNITS[100:], 0.7).toarray(), expected * (expected > 0.7), atol=1e-6
    )


@pytest.mark.parametrize("group", [64, 3])
def test_nearest_neighbours_equal_scikit_learns(group, monkeypatch):
    monkeypatch.setattr(similarity, "_GROUP", group)
    search = NearestNeighbors(n_neighbors=5, metric="cosine").fit(VECTORS[1:])
    np.testing.assert_array_equal(Nearest.of(None, UNITS[1:], 5).index, search.kneighbors()[1])
    np.testing.assert_array_equal(
        Nearest.of(UNITS[:1], UNITS[1:], 5).index, search.kneighbors(VECTORS[:1])[1]
    )
    directed = search.kneighbors_graph().toarray() > 0
    np.testing.assert_array_equal(
        Nearest.of(None, UNITS[1:], 9).edges(5).toarray() > 0, directed | directed.T
    )


def test_among_duplicates_the_earliest_are_nearest():
    stored = np.concatenate([UNITS, np.repeat(UNITS[:1], 8, axis=0)])
    assert Nearest.of(UNITS[:1], stored, 3).index.tolist() == [[0, 300, 301]]

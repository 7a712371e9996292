import numpy as np
from scipy.sparse import csr_array
from sklearn.neighbors import NearestNeighbors

from docgraph.graph.similarity import Nearest, unit
from docgraph.graph.smoothing import Neighbourhood


def random_cosines(rng, size):
    return rng.random((size, size)) * (rng.random((size, size)) < 0.3) * (1 - np.eye(size))


def test_spreading_reaches_the_solution_of_the_linear_system():
    rng = np.random.default_rng(0)
    cosines = {"words": 0.05 * random_cosines(rng, 40), "encoder": random_cosines(rng, 40)}
    own, known = rng.dirichlet(np.ones(3), 40), np.arange(40) < 25
    own[known] = np.eye(3)[rng.integers(3, size=25)]
    cubes = {kind: values**3 / (values**3).sum(axis=1, keepdims=True) for kind, values in cosines.items()}
    spread = 0.8 * (0.25 * cubes["words"] + 0.75 * cubes["encoder"])[~known]
    expected = np.linalg.solve(
        np.eye(15) - spread[:, ~known], 0.2 * own[~known] + spread[:, known] @ own[known]
    )
    sparse = {kind: csr_array(values) for kind, values in cosines.items()}
    found = Neighbourhood.of(sparse, {"words": 0.25, "encoder": 0.75}, 0.8).spread(own, known)
    np.testing.assert_allclose(found[~known], expected, atol=1e-5)
    np.testing.assert_array_equal(found[known], own[known])


def test_a_document_without_neighbours_keeps_its_own_prediction():
    links = {"words": csr_array(np.array([[0.0, 0.0], [0.0, 0.2]]))}
    blended = Neighbourhood.of(links, {"words": 1}, 0.5).blend(np.array([[0.9, 0.1], [0.9, 0.1]]), np.eye(2))
    np.testing.assert_allclose(blended, [[0.9, 0.1], [0.45, 0.55]], atol=1e-6)


def test_sparse_neighbours_equal_scikit_learns():
    rng = np.random.default_rng(0)
    rows = csr_array(unit(rng.random((300, 50)) * (rng.random((300, 50)) < 0.4)).astype(np.float32))
    search = NearestNeighbors(n_neighbors=5, metric="cosine").fit(rows[:200])
    np.testing.assert_array_equal(Nearest.of(None, rows[:200], 5).index, search.kneighbors()[1])
    np.testing.assert_array_equal(
        Nearest.of(rows[200:], rows[:200], 5).index, search.kneighbors(rows[200:])[1]
    )

from types import SimpleNamespace

import numpy as np
import pytest

from docgraph.report.document_map import HEIGHT, WIDTH, DocumentMap

pytestmark = pytest.mark.filterwarnings("error")


def draw(vectors, labels):
    corpus = SimpleNamespace(ids=[str(row) for row in range(len(labels))], labels=labels)
    drawn = DocumentMap.of(SimpleNamespace(corpus=corpus, of=vectors.astype(np.float32).__getitem__))
    return drawn, np.array([(point.x, point.y) for point in drawn.points])


def test_a_sample_of_a_large_corpus_keeps_neighbours_together(monkeypatch):
    monkeypatch.setattr("docgraph.report.document_map.MOST_POINTS", 90)
    classes = np.arange(3000) % 3
    vectors = np.eye(8)[classes] + np.random.default_rng(0).normal(0, 0.05, (3000, 8))
    drawn, places = draw(vectors, [(str(number),) for number in classes])
    colours = np.array([point.colour for point in drawn.points])
    nearest = np.linalg.norm(places[:, None] - places, axis=2).argsort(axis=1)[:, 1]
    assert (len(places), drawn.documents, len(set(colours))) == (90, 3000, 3)
    assert (colours[nearest] == colours).all()


@pytest.mark.parametrize("vectors", [np.zeros((40, 8)), np.ones((40, 1)), np.eye(3), np.eye(10)])
def test_few_or_equal_vectors_stay_on_the_canvas(vectors):
    drawn, places = draw(vectors, [(), *[("a",)] * (len(vectors) - 1)])
    assert ((places >= 0) & (places <= (WIDTH, HEIGHT))).all()
    assert list(drawn.legend) == ["a"] and drawn.has_others

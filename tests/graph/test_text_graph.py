import json
import math
from collections import Counter
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from docgraph.cli.main import main
from docgraph.corpus.words import Tokens
from docgraph.errors import UserError
from docgraph.graph import pmi
from docgraph.graph.tfidf import inverse_document_frequency, tfidf_edges

WORDS = 6


def tokens_of(documents, words=WORDS):
    ids = np.array([word for document in documents for word in document], np.int32)
    return Tokens(ids, np.cumsum([0, *map(len, documents)]), words)


def ppmi_by_listing_windows(documents, size, weighting):
    windows = [d[start : start + size] for d in documents for start in range(max(1, len(d) - size + 1))]
    holding = Counter(word for window in windows for word in set(window))
    counted = windows if weighting == "reference" else map(set, windows)
    together = Counter(pair for window in counted for pair in permutations(window, 2) if pair[0] != pair[1])
    log, expected = math.log if weighting == "reference" else math.log2, np.zeros((WORDS, WORDS))
    for (i, j), count in together.items():
        expected[i, j] = max(0, log(count * len(windows) / (holding[i] * holding[j])))
    return expected


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.lists(st.lists(st.integers(0, WORDS - 1), max_size=14), min_size=1, max_size=6),
    st.integers(2, 6),
    st.sampled_from(["reference", "equations"]),
)
def test_closed_form_ppmi_equals_listing_the_windows(documents, size, weighting):
    ppmi, expected = (
        pmi.Ppmi(tokens_of(documents), size, weighting),
        ppmi_by_listing_windows(documents, size, weighting),
    )
    degrees, neighbours = ppmi.degrees()
    np.testing.assert_allclose(ppmi.edges(neighbours).toarray(), expected, atol=1e-6)
    np.testing.assert_allclose(degrees, expected.sum(axis=1), atol=1e-6)
    assert neighbours.tolist() == (expected > 0).sum(axis=1).tolist()


def test_too_many_word_edges_are_refused_before_they_are_listed():
    with pytest.raises(UserError, match="graph.word_edges=false"):
        pmi.Ppmi(tokens_of([[0, 1]]), 2, "reference").edges(np.array([pmi.MAX_WORD_EDGES, 1]))


@pytest.mark.parametrize(
    ("weighting", "first_row"),
    [("reference", [2 * math.log(4), math.log(4 / 3), 0]), ("equations", [2 / 4 * math.log(2), 0, 0])],
)
def test_tfidf_by_hand(weighting, first_row):
    counts = tokens_of([[0, 0, 1, 2], [1, 2], [1, 2], [2]], words=3).counts()
    edges = tfidf_edges(counts, inverse_document_frequency(counts, weighting), weighting)
    np.testing.assert_allclose(edges.toarray()[0], first_row, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "documents", "words", "ppmi_edges", "tfidf"),
    [
        ("20NG", 18_846, 42_757, 22_413_246, 2_276_720),
        ("R8", 7_674, 7_688, 2_841_760, 323_670),
        ("R52", 9_100, 8_892, 3_574_162, 407_084),
        ("Ohsumed", 7_400, 14_157, 6_867_490, 588_958),
        ("MR", 10_662, 18_764, 1_504_598, 196_826),
    ],
)
def test_the_papers_table_7(name, documents, words, ppmi_edges, tfidf, shared_data, monkeypatch, capsys):
    monkeypatch.setenv("DOCGRAPH_DATA", str(shared_data / "textgcn.tar.xz"))
    assert main(["graph", "--data", name, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert [found[key] for key in ("documents", "words", "ppmi_edges", "tfidf_edges")] == [
        documents,
        words,
        ppmi_edges,
        tfidf,
    ]
